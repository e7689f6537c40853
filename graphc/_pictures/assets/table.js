// The table of layers. Only the rows in sight exist, so its length costs nothing.
class TableView {
  static ROW = 24;

  constructor(section, { layers, seconds }, onChoose) {
    const orBlank = (format) => (number) => (number === 0 ? "" : format(number));
    this.columns = [
      { title: "#", key: "position", width: 7, format: (n) => n + 1, isNumber: true },
      { title: "Layer", key: "name", width: 24 },
      { title: "Operator", key: "operator", width: 14 },
      { title: "Output", key: "output", width: 14 },
      { title: "Parameters", key: "parameters", width: 12, format: orBlank(quantity), isNumber: true },
      { title: "FLOPs", key: "flops", width: 9, format: orBlank(quantity), isNumber: true },
      { title: "Time", key: "seconds", width: 10, format: orBlank(duration), isNumber: true },
      { title: "Share", key: "seconds", width: 10, format: orBlank((s) => percent(s / seconds)), isNumber: true },
    ];
    Object.assign(this, { layers, onChoose, rows: [...layers], chosen: null, linked: [] });
    this.slowest = largest(layers.map((layer) => layer.seconds)) || 1;
    this.view = section.querySelector(".view");
    this.body = section.querySelector("tbody");
    for (const column of this.columns) {
      const button = element("button", { onclick: () => this.sortBy(column) }, column.title);
      column.head = element("th", { class: column.isNumber ? "number" : "", style: `width:${column.width}%` }, button);
      section.querySelector("thead tr").append(column.head);
    }
    this.view.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.view);
    this.sortBy(this.columns[0]);
  }

  sortBy(column) {
    const firstOrder = column.isNumber && column.key !== "position" ? -1 : 1;
    this.order = column === this.column ? -this.order : firstOrder;
    this.column?.head.removeAttribute("aria-sort");
    this.column = column;
    column.head.setAttribute("aria-sort", this.order > 0 ? "ascending" : "descending");
    this.arrange();
  }

  filter(matches) {
    this.rows = this.layers.filter((_, i) => matches(i));
    this.arrange();
  }

  arrange() {
    const { key, isNumber } = this.column;
    const compare = isNumber ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    this.rows.sort((a, b) => this.order * compare(a[key], b[key]) || a.position - b.position);
    this.view.scrollTop = 0;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / TableView.ROW) - 10);
    const shown = this.rows.slice(first, first + 20 + Math.ceil(this.view.clientHeight / TableView.ROW));
    const spacer = (rows) => element("tr", { style: `height:${Math.max(rows, 0) * TableView.ROW}px`, "aria-hidden": true });
    const rest = this.rows.length - first - shown.length;
    this.body.replaceChildren(spacer(first), ...shown.map((layer) => this.row(layer)), spacer(rest));
  }

  row(layer) {
    const cells = this.columns.map(({ key, format, isNumber }) => (isNumber
      ? element("td", { class: "number" }, format(layer[key]))
      : element("td", { class: key, title: layer[key] }, element("bdi", {}, layer[key]))));
    cells.at(-1).classList.add("bar");
    cells.at(-1).style.setProperty("--share", percent(layer.seconds / this.slowest));
    const state = layer.position === this.chosen ? "chosen" : this.linked.includes(layer.position) ? "linked" : "";
    return element("tr", { class: state, onclick: () => this.onChoose(layer.position) }, cells);
  }

  show(chosen, linked) {
    Object.assign(this, { chosen, linked });
    const top = this.rows.indexOf(this.layers[chosen ?? linked[0]]) * TableView.ROW;
    const { scrollTop, clientHeight } = this.view;
    if (top >= 0 && (top < scrollTop || top + 2 * TableView.ROW > scrollTop + clientHeight)) {
      this.view.scrollTop = top - clientHeight / 3;
    }
    this.draw();
  }
}
