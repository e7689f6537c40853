// All that is known of the chosen layer or kernel, with links to its neighbours.
class DetailsView {
  constructor(section, model, chooseLayer, chooseKernel) {
    Object.assign(this, { model, chooseLayer, chooseKernel, view: section.querySelector(".view") });
  }

  fill(title, ...parts) {
    this.view.replaceChildren(element("div", {}, element("h3", {}, title), parts.flat()));
    this.view.scrollTop = 0;
  }

  pairs(rows) {
    return element("dl", {}, rows.flatMap(([key, value]) => (value ? [element("dt", {}, key), element("dd", {}, value)] : [])));
  }

  part(heading, items, make = (all) => all) {
    return items.length ? [element("h4", {}, heading), make(items)].flat() : [];
  }

  link(item, text, remark, choose) {
    const attributes = { class: `link ${item.kind}`, onclick: () => choose(item.position) };
    return element("button", attributes, element("span", { title: text }, text), element("small", {}, remark));
  }

  layerLinks(heading, positions) {
    const layers = [...new Set(positions)].map((i) => this.model.layers[i]);
    return this.part(heading, layers.map((x) => this.link(x, x.name, x.operator, this.chooseLayer)));
  }

  kernelLinks(heading, positions) {
    const kernels = positions.map((i) => this.model.kernels[i]);
    const text = (kernel) => `${kernel.position + 1}. ${this.model.layers[kernel.layers[0]]?.name ?? ""} · ${kernel.name}`;
    return this.part(heading, kernels.map((x) => this.link(x, text(x), duration(x.seconds), this.chooseKernel)));
  }

  time(seconds) {
    return seconds && `${duration(seconds)}, ${percent(seconds / this.model.seconds)} of all kernels`;
  }

  showModel() {
    const { kernels, inputs, outputs, notes } = this.model;
    const slowest = [...kernels].sort((a, b) => b.seconds - a.seconds).slice(0, 8);
    this.fill(
      "The model",
      notes.map((note) => element("p", {}, note)),
      this.part("Inputs", inputs, this.pairs),
      this.part("Outputs", outputs, this.pairs),
      this.kernelLinks("Slowest kernels", slowest.map((kernel) => kernel.position)),
      element("h4", {}, "Click a layer, a kernel or a buffer. Drag to move, and Ctrl+scroll to zoom. ↑ and ↓ step, and Esc comes back here."),
    );
  }

  showLayer(layer) {
    const isFree = !layer.kernels.length && layer.kind !== "data";
    this.fill(
      layer.name,
      this.pairs([
        ["operator", layer.operator],
        ["output", layer.output],
        ["parameters", layer.parameters?.toLocaleString("en").replace(/^0$/, "")],
        ["FLOPs", layer.flops && quantity(layer.flops)],
        ["time", isFree ? "no kernel of its own: it is a view, or was folded away" : this.time(layer.seconds)],
      ]),
      this.kernelLinks("Runs in", layer.kernels),
      this.part("Attributes", layer.attributes, this.pairs),
      this.part("Parameters", layer.weights, this.pairs),
      this.layerLinks("Reads", layer.sources),
      this.layerLinks("Read by", this.model.layers.filter((x) => x.sources.includes(layer.position)).map((x) => x.position)),
    );
  }

  showKernel(kernel) {
    const { memory } = this.model;
    const withRate = (amount, unit) => amount && kernel.seconds
      && `${quantity(amount, unit)} at ${quantity(amount / kernel.seconds, `${unit}/s`)}`;
    const written = memory.buffers.filter((buffer) => buffer.born === kernel.position);
    this.fill(
      `Kernel ${kernel.position + 1}: ${kernel.name}`,
      this.pairs([
        ["time", this.time(kernel.seconds)],
        ["arithmetic", withRate(kernel.flops, "FLOP")],
        ["traffic", withRate(kernel.bytes, "B")],
        ["loops", kernel.loops],
        ["arena in use", quantity(memory.live[kernel.position], "B")],
      ]),
      this.layerLinks("Computes", kernel.layers),
      this.part("Writes", written.map((x) => [x.name, `${quantity(x.bytes, "B")}, kept until kernel ${x.dies + 1}`]), this.pairs),
      this.kernelLinks("Reads", kernel.sources),
      this.part("Code", kernel.code, (lines) => element("pre", {}, lines.join("\n"))),
    );
  }
}
