"""Lowering a network for export. Each operator is written by the first of these that does not decline: the user's
converter, our rule, its primitives.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from graphc._ir import Value, prim
from graphc._ir.value import current_origin
from graphc._network.network import Network
from graphc._network.node import Node
from graphc._network.subgraph import subgraphs_of
from graphc._ops import Lowering, Operator, OperatorError
from graphc._ops.custom import Custom
from graphc._ops.operator import is_annotation
from graphc._ops.questions import Questions, UnansweredError
from graphc.onnx._export import custom, guards, rules  # noqa: F401
from graphc.onnx._export.builder import RULES, Builder, Measured, assume
from graphc.onnx._export.constants import Constants
from graphc_runtime.extents import Dimension, Extent, recording_guards


class _Unanswerable(Questions):
    """The model computes its counts as it runs. Contents can be had only where parameters decide them."""

    def __init__(self, constants: Constants) -> None:
        self._constants, self._counts = constants, dict[Value, Measured]()

    def count(self, value: Value) -> Extent:
        if (contents := self._constants.contents(value)) is not None:
            return max(int(contents.item()), 0)
        if value not in self._counts:
            self._counts[value] = Measured()
            self._counts[value].source = prim.maximum(prim.cast(prim.reshape(value, ()), prim.INDEX), 0)
        return self._counts[value]

    def contents(self, value: Value) -> NDArray[Any]:
        if (contents := self._constants.contents(value)) is None:
            raise UnansweredError(value, is_count=False)
        return contents


def _nodes(network: Network) -> Iterator[Node]:
    for step in network.steps:
        yield step.node
        for subgraph in subgraphs_of(step.node):
            yield from _nodes(subgraph.network)


class Exporting(Lowering):
    def __init__(self, network: Network, opset: int, constants: Constants) -> None:
        super().__init__(is_train=False, key=prim.constant([0, 0], prim.INDEX))
        self.questions = _Unanswerable(constants)
        self.domains: dict[str, int] = {}
        """The versions of the domains that users' converters wrote in."""
        self.titles: dict[str, str] = {}
        """How errors name each layer's operator."""
        self._opset, self._constants = opset, constants
        self._attrs = {(node.name, node.operator): node.attrs for node in _nodes(network)}

    def apply(self, operator: Operator, inputs: Sequence[Value]) -> list[Value]:
        name = current_origin()
        self.titles[name] = f"Custom {operator.op_type!r}" if isinstance(operator, Custom) else operator.name
        attrs = {key: text for key, text in self._attrs.get((name, operator), {}).items() if not is_annotation(key)}
        ways: list[Callable[[Builder], Sequence[Value] | None]] = [
            lambda b: custom.converted(b, operator, inputs, name, attrs, self.domains),
            lambda b: _by_rule(b, operator, inputs),
            lambda b: _by_primitives(b, operator, inputs),
        ]
        fixed: list[Dimension] = []
        for way in ways:
            with recording_guards() as recorded:
                results = way(Builder(self._opset, self, operator, inputs, self._constants.contents))
                fixed = [] if results is None else _fixed(operator, inputs, recorded)
                recorded.clear()
            if results is not None and not fixed:
                return list(results)
        if isinstance(fixed[0], Measured):
            raise OperatorError("it needs to know a size that data decides, so it cannot be exported")
        axes = " and ".join(repr(x.name) for x in fixed if not isinstance(x, Measured))
        raise OperatorError(
            f"it works only for a fixed size of {axes}; give a number for that axis, or change the layer"
        )


def _fixed(operator: Operator, inputs: Sequence[Value], recorded: set[Extent]) -> list[Dimension]:
    """The dimensions that may not vary freely."""
    if not recorded:
        return []
    pinned = sorted(guards.pinned(recorded), key=lambda x: isinstance(x, Measured))
    if operator.is_traced:  # It has no shape rule to ask.
        return pinned
    named = [x for x in pinned if not isinstance(x, Measured)]
    return named or guards.restricted(operator, [x.shape for x in inputs], recorded)


def _by_rule(b: Builder, operator: Operator, inputs: Sequence[Value]) -> Sequence[Value] | None:
    if operator.is_traced:
        from graphc.onnx._export.imported import written_back  # It loads all of ONNX's operators.

        return written_back(b, operator, *inputs)  # type: ignore[arg-type]
    specs = None if isinstance(operator, Custom) else b.outputs  # It also checks the inputs.
    if specs is None or operator.name not in RULES or (found := RULES[operator.name](b, operator, *inputs)) is None:
        return None
    given: Mapping[int, Value | None] = dict(enumerate([found] if isinstance(found, Value) else found))
    return [
        b.lowered[i] if (x := given.get(i)) is None else assume(prim.cast(x, dtype), shape)
        for i, (shape, dtype) in enumerate(specs)
    ]


def _by_primitives(b: Builder, operator: Operator, inputs: Sequence[Value]) -> Sequence[Value]:
    if isinstance(operator, Custom):  # It is refused later, along with all others, and only if an output needs it.
        specs = custom.output_specs(b, operator, inputs)
        return [assume(x, shape) for x, (shape, _) in zip(_unguarded(b), specs, strict=True)]
    try:
        return b.lowered
    except UnansweredError:
        fix = "make that input a parameter, or try the opset that it was imported from"
        raise OperatorError(f"a shape or a setting of it depends on data; {fix}") from None


def _unguarded(b: Builder) -> list[Value]:
    with recording_guards() as recorded:
        results = b.lowered
        recorded.clear()
    return results
