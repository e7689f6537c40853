// A drawn graph that scrolls, drags and zooms.
class GraphView {
  constructor(section, items, onChoose) {
    this.view = section.querySelector(".view");
    this.svg = section.querySelector("svg");
    this.boxes = [...this.svg.querySelectorAll(".box")];
    this.edges = this.svg.querySelectorAll(".edges path");
    this.size = this.svg.viewBox.baseVal;
    this.scale = 1;
    const slowest = largest(items.map((item) => item.seconds)) || 1;
    items.forEach((item, i) => {
      item.kind = this.boxes[i].classList[1];
      item.title = this.boxes[i].querySelector("text").textContent;
      this.boxes[i].style.setProperty("--heat", percent(0.8 * Math.sqrt(item.seconds / slowest)));
    });
    addButton(section, "−", "Zoom out", () => this.zoom(1 / 1.4));
    addButton(section, "+", "Zoom in", () => this.zoom(1.4));
    addButton(section, "Fit", "Fit the width, then the whole graph", () => this.fit());
    this.listen(onChoose);
  }

  listen(onChoose) {
    let dragged = 0;
    this.view.onpointerdown = () => (dragged = 0);
    this.view.onpointermove = (event) => {
      if (event.buttons !== 1 || event.pointerType !== "mouse") return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.view.scrollBy(-event.movementX, -event.movementY);
    };
    this.view.onclick = (event) => {
      const box = event.target.closest(".box");
      if (box && dragged < 5) onChoose(this.boxes.indexOf(box));
    };
    this.view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), event);
    }, { passive: false });
  }

  // What is under the pointer, or else in the middle, stays there.
  zoom(factor, pointer) {
    const frame = this.view.getBoundingClientRect(), before = this.svg.getBoundingClientRect();
    const x = pointer?.clientX ?? frame.x + frame.width / 2, y = pointer?.clientY ?? frame.y + frame.height / 2;
    const old = this.scale;
    this.scale = Math.min(3, Math.max(old * factor, Math.min(0.5, this.wholeScale())));
    this.svg.style.width = `${this.size.width * this.scale}px`;
    this.svg.style.height = `${this.size.height * this.scale}px`;
    this.svg.classList.toggle("far", this.scale < 0.3);
    const after = this.svg.getBoundingClientRect(), grown = this.scale / old;
    this.view.scrollBy(after.x + (x - before.x) * grown - x, after.y + (y - before.y) * grown - y);
  }

  widthScale() {
    return Math.min(1, (this.view.clientWidth - 12) / this.size.width);
  }

  wholeScale() {
    return Math.min(this.widthScale(), this.view.clientHeight / this.size.height);
  }

  fit() {
    const fitsWidth = Math.abs(this.scale - this.widthScale()) < 0.03;
    this.zoom((fitsWidth ? this.wholeScale() : this.widthScale()) / this.scale);
  }

  start() {
    this.zoom(Math.max(0.75, this.widthScale()));
    this.view.scrollTo(0, 0);
    this.reveal(this.boxes.reduce((top, box, i) => (this.depth(i) < this.depth(top) ? i : top), 0));
  }

  depth(position) {
    return this.boxes[position].transform.baseVal[0].matrix.f;
  }

  reveal(position) {
    const frame = this.view.getBoundingClientRect(), box = this.boxes[position]?.getBoundingClientRect();
    if (!box) return;
    const shift = (start, size) => {
      const isInside = box[start] >= frame[start] && box[start] + box[size] <= frame[start] + frame[size];
      return isInside ? 0 : box[start] + box[size] / 2 - frame[start] - frame[size] / 2;
    };
    this.view.scrollBy(shift("x", "width"), shift("y", "height"));
  }

  show(chosen, linked) {
    mark(this.svg, "chosen", chosen === null ? [] : [this.boxes[chosen], this.edges[chosen]]);
    mark(this.svg, "linked", linked.map((i) => this.boxes[i]));
    this.reveal(chosen ?? linked[0]);
  }

  filter(matches) {
    mark(this.svg, "unmatched", this.boxes.filter((_, i) => !matches(i)));
  }
}
