// A drawn graph that scrolls, drags and zooms.
class GraphView {
  constructor(section, items, onChoose) {
    this.view = section.querySelector(".view");
    this.svg = section.querySelector("svg");
    this.boxes = [...this.svg.querySelectorAll(".box")];
    this.edges = this.svg.querySelectorAll(".edges path");
    this.size = this.svg.viewBox.baseVal;
    this.scale = 1;
    this.places = this.boxes.map((box) => {
      const [x, y] = box.getAttribute("transform").match(/\d+/g), shape = box.querySelector("rect");
      return new DOMRect(x, y, shape.getAttribute("width"), shape.getAttribute("height"));
    });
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
    this.view.onscroll = () => this.cull();
    new ResizeObserver(() => this.cull()).observe(this.view);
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
    this.cull();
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
    this.reveal(this.places.reduce((top, place, i) => (place.y < this.places[top].y ? i : top), 0));
  }

  // The part of the picture that is in sight, in its own units.
  sight() {
    const frame = this.view.getBoundingClientRect(), picture = this.svg.getBoundingClientRect();
    const sides = [frame.x - picture.x, frame.y - picture.y, this.view.clientWidth, this.view.clientHeight];
    return new DOMRect(...sides.map((pixels) => pixels / this.scale));
  }

  // Only the boxes near that part are displayed, since laying out thousands of texts takes seconds.
  cull() {
    const { top, bottom, height } = this.sight();
    this.boxes.forEach((box, i) => box.classList.toggle("near", top - height < this.places[i].y && this.places[i].y < bottom + height));
  }

  reveal(position) {
    const sight = this.sight(), box = this.places[position];
    if (!box) return;
    const shift = (start, size) => {
      const isInside = box[start] >= sight[start] && box[start] + box[size] <= sight[start] + sight[size];
      return isInside ? 0 : this.scale * (box[start] + box[size] / 2 - sight[start] - sight[size] / 2);
    };
    this.view.scrollBy(shift("x", "width"), shift("y", "height"));
    this.cull();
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
