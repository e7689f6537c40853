"""From fake-quantize nodes to integer parameters between ONNX's QuantizeLinear and DequantizeLinear."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir import evaluate, prim
from graphc._models.model import Model
from graphc._network.network import Network
from graphc._network.node import Entry, Node
from graphc._ops.fake_quantization import scale_and_zero_point, top_weight_level
from graphc.quantization._compensation import Moments
from graphc.quantization._feature_sizes import feature_sizes
from graphc.quantization._graph import (
    FAKE,
    FAKE_WEIGHT,
    Array,
    Builder,
    Graph,
    kind_of,
    model_like,
    setting,
    title_of,
)
from graphc.quantization._layers import Layer, layers_of
from graphc.quantization._placing import keeps_levels

_TOP_BIAS_LEVEL = 2**30  # The other half of int32 is for the products.
_FLOAT32_CODE = 1


class _Grid(NamedTuple):
    """The levels of an activation."""

    step: float
    dtype: str
    scale: Entry
    zero_point: Entry


class _Weights(NamedTuple):
    name: str
    levels: Array
    """As (channels, ...)."""
    scales: Array
    bias: Array | None


def converted(model: Model, moments: Mapping[str, Moments] | None = None, *, dynamic: bool = False) -> Model:
    """`moments` goes by the name of a weight's node. With `dynamic`, each call measures the layers' inputs."""
    converter = _Converter(Graph.of(model), moments or {}, dynamic)
    return model_like(model, converter.heads(), converter.build.arrays)


class _Converter:
    def __init__(self, graph: Graph, moments: Mapping[str, Moments], dynamic: bool) -> None:
        self.build = Builder(graph.network)
        self._graph, self._moments, self._dynamic = graph, moments, dynamic
        self._layers = {x.node: x for x in layers_of(graph) if kind_of(x.weight.node) == FAKE_WEIGHT}
        self._grids: dict[Entry, _Grid] = {}
        """Of the new graph's dequantized activations."""
        self._measured: dict[tuple[Entry, bool, bool], Node] = {}

    def heads(self) -> list[Entry]:
        graph, layers = self._graph, self._layers
        if not layers:
            raise BadValueError("The model has no layer with a fake-quantized weight; make one with prepare.")
        norms = {layer.norm for layer in layers.values()}
        new: dict[Entry, Entry] = {}
        requantized: dict[Entry, Entry] = {}
        for node in graph.network.nodes:
            inputs, first = [requantized.get(x, new[x]) for x in node.inputs], Entry(node, 0)
            if node in layers:
                new[first] = self._layer(layers[node], inputs[1 - layers[node].weight_position])
            elif node in norms:
                new[first] = inputs[0]
            elif kind_of(node) == FAKE:
                new[first] = self._rounded(inputs[0], self._grid(node))
            else:
                new.update(zip(node.outputs, node.with_inputs(inputs).outputs, strict=True))
                if keeps_levels(node) and inputs[0] in self._grids:
                    requantized[first] = self._rounded(new[first], self._grids[inputs[0]])
        return [new[head] for head in graph.network.heads]

    # Activations

    def _grid(self, fake: Node) -> _Grid:
        (source, state), dtype = fake.inputs, setting(fake, "level_type")
        if state.name not in self._graph.arrays:
            raise BadValueError(f"The parameters lack {state.name!r}; include the auxiliary states.")
        low, high, batches = held = self._graph.array(state)
        if not (batches > 0 and np.isfinite(held).all()):
            cause = "is not finite; training has diverged" if batches else "is empty; train on at least one batch first"
            raise BadValueError(f"The range {state.name!r} {cause}.")
        scale, zero_point = evaluate(scale_and_zero_point(prim.constant(low), prim.constant(high), dtype), {})
        name, literal = source.node.name, self.build.literal
        entries = literal(f"{name}_scale", scale), literal(f"{name}_zero_point", zero_point.astype(dtype))
        return _Grid(float(scale), dtype, *entries)

    def _rounded(self, x: Entry, grid: _Grid) -> Entry:
        name, numbers = x.node.name, (grid.scale, grid.zero_point)
        levels = self.build.onnx("QuantizeLinear", f"{name}_quantize", x, *numbers, gives=[grid.dtype])
        self._grids[result := self.build.onnx("DequantizeLinear", f"{name}_dequantize", levels, *numbers)] = grid
        return result

    def _measure(self, x: Entry, flattens: bool = False, sizes: Array | None = None) -> list[Entry]:
        """The levels, scale and zero point of `x / sizes`, for the range that it has in each call."""
        build, name = self.build, x.node.name
        if (key := (x, flattens, sizes is None)) not in self._measured:
            if flattens:
                x = build.mxnet("Flatten", f"{name}_flatten", x)
            if sizes is not None:
                x = build.onnx("Mul", f"{name}_evened", x, build.parameter(f"{name}_gains", 1 / sizes))
            types = "uint8", "float32", "uint8"
            self._measured[key] = build.onnx("DynamicQuantizeLinear", f"{name}_quantize", x, gives=types).node
        return self._measured[key].outputs

    # Layers

    def _weights(self, layer: Layer, grid: _Grid | None, sizes: Array | None) -> _Weights:
        fake, source = layer.weight.node, layer.weight.node.inputs[0]
        weight, bias = layer.folded(self._graph, self._graph.array(source))
        weight = weight if sizes is None else weight * sizes
        if not (np.isfinite(weight).all() and (bias is None or np.isfinite(bias).all())):
            raise BadValueError(f"The parameters of {title_of(layer.node)!r} are not all finite; exclude that layer.")
        axis = setting(fake, "axis")
        if axis is not None and axis % weight.ndim != layer.weight_axis:
            raise fake.error(f"axis is {axis}, but a scale can vary only along axis {layer.weight_axis} of this weight")
        top = top_weight_level(setting(fake, "bits"))
        scales = np.abs(weight).reshape(len(weight), -1).max(1) / top
        if grid is not None and bias is not None:  # BatchNorm leaves dead channels with a bias but almost no weights.
            scales = np.maximum(scales, np.abs(bias) / (grid.step * _TOP_BIAS_LEVEL))
        scales = np.full_like(scales, scales.max()) if axis is None else scales
        scales = np.where(scales > 1e-30, scales, 1).astype(np.float32)
        exact = (weight.T / scales).T
        if (moments := self._moments.get(fake.name)) is None:
            levels = np.rint(exact)
        else:
            levels, shortfall = moments.rounded(exact, top)
            bias = (0 if bias is None else bias) + shortfall * scales if layer.takes_bias else None
        return _Weights(Network((source,)).nodes[0].name, levels.astype(np.int8), scales, bias)

    def _stored(self, name: str, levels: Array, scales: Array, axis: int = 0) -> Entry:
        inputs = [self.build.parameter(f"{name}_quantized", levels), self.build.parameter(f"{name}_scale", scales)]
        if levels.dtype == np.int8:  # Some runtimes need it stated. As a literal, it costs nothing to ours.
            inputs.append(self.build.literal(f"{name}_zero_point", np.zeros(len(scales), np.int8)))
        return self.build.onnx("DequantizeLinear", f"{name}_dequantize", *inputs, axis=axis)

    def _layer(self, layer: Layer, data: Entry) -> Entry:
        grid, name = self._grids.get(data), layer.node.name
        sizes = feature_sizes(self._graph, layer, self._layers) if self._dynamic and layer.kind == "dense" else None
        weights = self._weights(layer, grid, sizes)
        if layer.kind == "table":
            return _named_as(layer.node, self._looked_up(layer, data, weights))
        if self._dynamic and layer.kind == "dense":
            measured = self._measure(data, layer.flattens, sizes)
            return _named_as(layer.node, self._measured_product(layer, measured, weights))
        if self._dynamic:
            data = self.build.onnx("DequantizeLinear", f"{data.node.name}_dequantize", *self._measure(data))
        elif grid is not None and layer.flattens and _is_image(layer.data):
            # The exported Gemm must follow its dequantizer directly for ONNX Runtime to fuse them.
            data = self._rounded(self.build.mxnet("Flatten", f"{name}_flatten", data), grid)
        levels = np.ascontiguousarray(np.moveaxis(weights.levels, 0, layer.weight_axis))
        inputs = [data, self._stored(weights.name, levels, weights.scales, layer.weight_axis)]
        if weights.bias is not None and grid is not None:
            scales = np.maximum(weights.scales * np.float32(grid.step), np.finfo(np.float32).tiny)
            inputs.append(self._stored(f"{name}_bias", np.rint(weights.bias / scales).astype(np.int32), scales))
        elif weights.bias is not None:
            inputs.append(self.build.parameter(f"{name}_bias_float", weights.bias.astype(np.float32)))
        return Entry(layer.reading(inputs), 0)

    def _measured_product(self, layer: Layer, measured: list[Entry], weights: _Weights) -> Entry:
        """In the form that ONNX Runtime fuses."""
        build, name = self.build, layer.node.name
        levels, scale, zero_point = measured
        matrix = build.parameter(f"{weights.name}_quantized", np.ascontiguousarray(weights.levels.T))
        sums = build.onnx("MatMulInteger", f"{name}_sums", levels, matrix, zero_point, gives=["int32"])
        scales = build.onnx("Mul", f"{name}_scales", scale, build.parameter(f"{weights.name}_scale", weights.scales))
        result = build.onnx("Mul", f"{name}_scaled", build.onnx("Cast", f"{name}_cast", sums, to=_FLOAT32_CODE), scales)
        if weights.bias is None:
            return result
        bias = build.parameter(f"{name}_bias_float", weights.bias.astype(np.float32))
        return build.onnx("Add", f"{name}_biased", result, bias)

    def _looked_up(self, layer: Layer, indices: Entry, weights: _Weights) -> Entry:
        """Only the rows that are read are converted."""
        build, name = self.build, layer.node.name

        def rows(role: str, array: Array) -> Entry:
            table, wish = build.parameter(f"{weights.name}_{role}", array), f"{name}_{role}_rows"
            if kind_of(layer.node) == "Embedding":
                return build.mxnet("take", wish, table, indices)
            return build.onnx("Gather", wish, table, indices, gives=[array.dtype.name], axis=0)

        levels = build.onnx("Cast", f"{name}_cast", rows("quantized", weights.levels), to=_FLOAT32_CODE)
        return build.onnx("Mul", f"{name}_scaled", levels, rows("scale", weights.scales[:, None]))


def _is_image(entry: Entry) -> bool:
    """A guess, on which only speed depends."""
    node = entry.node
    while node.inputs and kind_of(node) not in ("Convolution", "Flatten", "FullyConnected", "Reshape"):
        node = node.inputs[0].node
    return kind_of(node) == "Convolution"


def _named_as(old: Node, entry: Entry) -> Entry:
    node = entry.node
    return Entry(Node(node.operator, old.name, node.attrs | {"__layer__": title_of(old)}, node.inputs, old.source), 0)
