// Ties the views together: one choice and one search hold in all of them.
const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const { layers, kernels, memory } = model;
for (const items of [layers, kernels]) items.forEach((item, i) => (item.position = i));
model.seconds = kernels.reduce((sum, kernel) => sum + kernel.seconds, 0);

const layerGraph = new GraphView(byId("layers"), layers, chooseLayer);
const kernelGraph = new GraphView(byId("kernels"), kernels, chooseKernel);
const memoryPlan = new MemoryView(byId("memory"), model, chooseKernel);
const table = new TableView(byId("table"), model, chooseLayer);
const details = new DetailsView(byId("details"), model, chooseLayer, chooseKernel);
let choice;

function show(layer, kernel, linkedLayers, linkedKernels) {
  choice = { layer, kernel };
  layerGraph.show(layer, linkedLayers);
  table.show(layer, linkedLayers);
  kernelGraph.show(kernel, linkedKernels);
  memoryPlan.show(linkedKernels);
}

function chooseLayer(position) {
  const layer = layers[position];
  show(position, null, layer.kernels.flatMap((i) => kernels[i].layers), layer.kernels);
  details.showLayer(layer);
}

function chooseKernel(position) {
  show(null, position, kernels[position].layers, [position]);
  details.showKernel(kernels[position]);
}

function chooseNothing() {
  show(null, null, [], []);
  details.showModel();
}

// Through the kernels if one is chosen, and otherwise through the table's rows.
function step(direction) {
  if (choice.kernel !== null && !byId("search").value) {
    chooseKernel((choice.kernel + direction + kernels.length) % kernels.length);
  } else if (table.rows.length) {
    const now = table.rows.indexOf(layers[choice.layer]);
    chooseLayer(table.rows.at((now < 0 ? Math.min(direction, 0) : now + direction) % table.rows.length).position);
  }
}

function search() {
  const words = byId("search").value.toLowerCase().split(" ").filter(Boolean);
  const found = layers.map((x) => words.every((word) => `${x.name} ${x.operator} ${x.title}`.toLowerCase().includes(word)));
  layerGraph.filter((i) => found[i]);
  kernelGraph.filter((i) => !words.length || kernels[i].layers.some((layer) => found[layer]));
  table.filter((i) => found[i]);
  byId("matches").value = words.length ? `${table.rows.length} found` : "";
  if (words.length && table.rows.length) chooseLayer(table.rows[0].position);
}

function onKey(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && event.target === byId("search")) step(event.shiftKey ? -1 : 1);
  else if (direction) step(direction);
  else if (event.key === "/" && event.target !== byId("search")) byId("search").select();
  else if (event.key === "Escape") {
    byId("search").value = "";
    mark(document, "enlarged", []);
    search();
    chooseNothing();
  } else return;
  event.preventDefault();
}

function showTotals() {
  const peak = largest(memory.live), operators = layers.filter((layer) => layer.kind !== "data").length;
  const totals = [
    ["time in kernels", duration(model.seconds)],
    ["FLOPs", quantity(model.flops)],
    ["parameters", quantity(model.parameters)],
    ["weights", quantity(model.weightBytes, "B")],
    ["packed weights", quantity(memory.prepared, "B")],
    ["arena", quantity(memory.arena, "B")],
  ];
  byId("totals").append(...totals.map(([key, text]) => element("div", {}, element("dt", {}, key), element("dd", {}, text))));
  byId("about").append(model.about);
  const captions = {
    layers: counted(operators, "layer"),
    kernels: counted(kernels.length, "kernel"),
    memory: `${counted(memory.buffers.length, "buffer")}, at most ${quantity(peak, "B")} in use`,
    table: "a fused kernel's time is shared by FLOPs",
  };
  for (const [id, text] of Object.entries(captions)) byId(id).querySelector("small").append(text);
}

const root = document.documentElement, prefersDark = matchMedia("(prefers-color-scheme: dark)");
(prefersDark.onchange = () => root.classList.toggle("dark", prefersDark.matches))();
byId("theme").onclick = () => root.classList.toggle("dark");
byId("heat").onclick = () => byId("heat").setAttribute("aria-pressed", root.classList.toggle("heat"));
byId("search").oninput = search;
document.onkeydown = onKey;
for (const section of document.querySelectorAll("section")) {
  addButton(section, "⤢", "Enlarge or restore", () => section.classList.toggle("enlarged"));
}
showTotals();
layerGraph.start();
kernelGraph.start();
chooseNothing();
