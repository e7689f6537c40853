// The arena: kernels from left to right, and addresses from the bottom up.
class MemoryView {
  constructor(section, { memory, kernels }, onChoose) {
    const HEIGHT = 1000, y = (bytes) => HEIGHT * (1 - bytes / (memory.arena || 1));
    this.view = section.querySelector(".view");
    this.buffers = memory.buffers;
    this.blocks = memory.buffers.map(({ name, dtype, bytes, offset, born, dies }) => element(
      "svg:rect",
      {
        class: `buffer ${kernels[born].kind}`, onclick: () => onChoose(born),
        x: born, width: dies - born + 1, y: y(offset + bytes), height: HEIGHT - y(bytes),
      },
      element("svg:title", {}, `${name}: ${quantity(bytes, "B")} of ${dtype}, kernels ${born + 1} to ${dies + 1}`),
    ));
    this.now = element("svg:path", { class: "now" });
    const live = memory.live.map((bytes, time) => `V${y(bytes)}H${time + 1}`).join("");
    this.svg = element(
      "svg:svg", { viewBox: `0 0 ${kernels.length || 1} ${HEIGHT}`, preserveAspectRatio: "none", width: "100%" },
      this.blocks, this.now, element("svg:path", { class: "live", d: `M0 ${HEIGHT}${live}` }),
    );
    this.view.append(this.svg);
    const ticks = [1, 0.75, 0.5, 0.25, 0].map((share) => quantity(Math.round(memory.arena * share), "B"));
    section.querySelector(".axis").append(...ticks.map((text) => element("span", {}, text)));
    this.scale = 1;
    addButton(section, "−", "Zoom out", () => this.zoom(1 / 2));
    addButton(section, "+", "Zoom in", () => this.zoom(2));
  }

  zoom(factor) {
    const middle = (this.view.scrollLeft + this.view.clientWidth / 2) / this.scale;
    this.scale = Math.max(1, Math.min(256, this.scale * factor));
    this.svg.setAttribute("width", `${100 * this.scale}%`);
    this.view.scrollLeft = middle * this.scale - this.view.clientWidth / 2;
  }

  show(kernels) {
    this.now.setAttribute("d", kernels.map((time) => `M${time} 0h1V1000h-1z`).join(""));
    mark(this.svg, "linked", this.blocks.filter((_, i) => kernels.includes(this.buffers[i].born)));
    if (kernels.length) {
      const middle = (kernels[0] + 0.5) / this.svg.viewBox.baseVal.width;
      this.view.scrollLeft = middle * this.view.scrollWidth - this.view.clientWidth / 2;
    }
  }
}
