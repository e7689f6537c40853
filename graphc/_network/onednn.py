"""Graphs that MXNet quantized, or fused for oneDNN, restated in ordinary operators as they are read.

Such a layer takes levels, followed by the two ends of their range, and gives the same. Here it becomes its float
operator on what the levels stand for, and its result is rounded where the file has a calibrated range for that.
"""

from collections.abc import Mapping, Sequence

from graphc._network.network import Network, substitute
from graphc._network.node import Entry, Node, describe_source
from graphc._ops import REGISTRY, OperatorError

_FUSED = {"_sg_mkldnn_conv": "Convolution", "_sg_mkldnn_fully_connected": "FullyConnected"}
_QUANTIZED = {
    "_contrib_quantized_act": "Activation",
    "_contrib_quantized_batch_norm": "BatchNorm",
    "_contrib_quantized_concat": "Concat",
    "_contrib_quantized_conv": "Convolution",
    "_contrib_quantized_elemwise_add": "elemwise_add",
    "_contrib_quantized_elemwise_mul": "elemwise_mul",
    "_contrib_quantized_embedding": "Embedding",
    "_contrib_quantized_flatten": "Flatten",
    "_contrib_quantized_fully_connected": "FullyConnected",
    "_contrib_quantized_pooling": "Pooling",
}
OPERATORS = frozenset([*_FUSED, *_QUANTIZED])

_CONVERSIONS = "_contrib_dequantize", "_contrib_requantize"
_RANGE = "min_calib_range", "max_calib_range"
_ONLY_LEVELS = {"BatchNorm": [0], "Embedding": [1]}  # Other operators take all their inputs as levels.
_INT8_CODE = "5"


def _is_set(attrs: Mapping[str, str], key: str) -> bool:
    return attrs.get(key, "").lower() in ("true", "1")


class Restater:
    def __init__(self, source: str) -> None:
        self._source = source
        self._unrounded: set[Entry] = set()
        """Real numbers, where the file has levels or the ends of their range."""

    def handles(self, op: str, inputs: Sequence[Entry]) -> bool:
        return op in OPERATORS or (op in _CONVERSIONS and not self._unrounded.isdisjoint(inputs[:1]))

    def ordinary(self, entries: list[Entry]) -> list[Entry]:
        """The inputs of a node that it does not handle, or the graph's outputs."""
        for entry in self._unrounded.intersection(entries):
            raise entry.node.error("its levels are read as they are, which is not supported; dequantize them first")
        return entries

    def outputs(
        self, op: str, name: str, attrs: dict[str, str], inputs: list[Entry], subgraphs: Sequence[tuple[Entry, ...]]
    ) -> list[Entry]:
        try:
            return self._outputs(op, name, attrs, inputs, subgraphs)
        except OperatorError as error:
            raise OperatorError(f"{op} {name!r}: {error}.\n  {describe_source(self._source)}") from None

    def _outputs(
        self, op: str, name: str, attrs: dict[str, str], inputs: list[Entry], subgraphs: Sequence[tuple[Entry, ...]]
    ) -> list[Entry]:
        if op == "_contrib_dequantize":
            return [self._node("_copy", name, {}, inputs[:1])]
        if op in _FUSED:
            result = self._fused(_FUSED[op], name, attrs, inputs, subgraphs)
            if not _is_set(attrs, "quantized"):
                return [result]
        elif op in _QUANTIZED:
            result = self._layer(_QUANTIZED[op], name, attrs, inputs)
        else:
            result = inputs[0]
        if _is_set(attrs, "enable_float_output"):
            return [result]
        if attrs.keys() >= {*_RANGE}:
            settings = {key: attrs[key] for key in _RANGE} | {"out_type": attrs.get("out_type", "auto")}
            levels = self._node("_contrib_quantize_v2", f"{name}_levels", settings, [result]).node
            result = self._node("_contrib_dequantize", f"{name}_rounded", {}, levels.outputs)
        self._unrounded.add(result)
        return [result] * 3

    def _node(self, op: str, name: str, attrs: dict[str, str], inputs: Sequence[Entry]) -> Entry:
        node = Node(REGISTRY[op].parse(attrs), name, attrs, tuple(inputs), self._source)
        node.check_states()
        return Entry(node, 0)

    def _real(self, inputs: list[Entry], count: int, levels: Sequence[int]) -> list[Entry]:
        """The first `count` inputs as real numbers. The others are the ranges of those at the positions `levels`."""
        if len(inputs) != count + 2 * len(levels):
            raise OperatorError(f"it has {len(inputs)} inputs, but needs {count + 2 * len(levels)}")
        real = inputs[:count]
        for position, low, high in zip(levels, inputs[count::2], inputs[count + 1 :: 2], strict=True):
            if (x := real[position]) in self._unrounded:
                continue
            real[position] = self._node("_contrib_dequantize", f"{x.node.name}_real", {}, [x, low, high])
            if x.node.operator is None:  # Parameters were stored by `quantize`, whose top is half a level lower.
                x.node.attrs.setdefault("__dtype__", _INT8_CODE)
                factor = {"scalar": str(127.5 / 127)}
                real[position] = self._node("_mul_scalar", f"{x.node.name}_scaled", factor, [real[position]])
        return real

    def _layer(self, op: str, name: str, attrs: dict[str, str], inputs: list[Entry]) -> Entry:
        settings = {key: text for key, text in attrs.items() if key not in (*_RANGE, "enable_float_output")}
        count = REGISTRY[op].parse(settings).input_count
        return self._node(op, name, settings, self._real(inputs, count, _ONLY_LEVELS.get(op, range(count))))

    def _fused(
        self, op: str, name: str, attrs: dict[str, str], inputs: list[Entry], subgraphs: Sequence[tuple[Entry, ...]]
    ) -> Entry:
        network = Network(subgraphs[0] if len(subgraphs) == 1 else ())
        first = next((node for node, operator, _ in network.steps if operator.name == op), None)
        if first is None or len(network.heads) != 1:
            raise OperatorError(f"it needs one subgraph, with a {op} and one output")
        # The layer's inputs come first, then those of its BatchNorm, and last what is added to the result.
        nodes = [first, *(step.node for step in network.steps)]
        names = list(dict.fromkeys(x.node.name for node in nodes for x in node.inputs if x.node.operator is None))
        count = len(names)
        has_addend = _is_set(attrs, "with_sum") and not _is_set(attrs, "dedup_sum")
        levels = [0, count - 1] if has_addend else [0]
        if op == "FullyConnected" and not _is_set(attrs, "channel_wise_quantize"):
            levels = list(range(count))
        real = self._real(inputs, count, levels if _is_set(attrs, "quantized") else [])
        return substitute(network, dict(zip(names, real, strict=True)), {network.heads[0].node: name})[0]
