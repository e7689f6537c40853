"""A graph that an operator holds, and applies like a function."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from graphc._ir import Value
from graphc._network import inference
from graphc._network.lowering import lower_steps
from graphc._network.network import Network, substitute
from graphc._network.node import Entry, Node
from graphc._ops import Lowering, OperatorError
from graphc._ops.slots import Shapes, Slots
from graphc_runtime.extents import Symbolic

MOST_NESTING = 32
_ANSWERS_KEPT = 64


class Subgraph:
    """Its inputs go by position: `variables` if given, of which some may be unused, or else its own, depth first."""

    def __init__(self, heads: tuple[Entry, ...], variables: Sequence[Node] | None = None) -> None:
        network = Network(heads)
        if variables is None:
            variables = [node for node in network.nodes if node.operator is None]
        names = _distinct(node.name for node in variables)
        if len(network.variables) < len(network.inputs):
            network = Network(substitute(network, {}, dict(zip(variables, names, strict=True))))
        self.network, self.names = network, names
        self.depth: int = 1 + max((inner.depth for node in network.nodes for inner in subgraphs_of(node)), default=0)
        if self.depth > MOST_NESTING:
            raise OperatorError(f"its subgraphs are nested more than {MOST_NESTING} deep")
        for step in network.counted:
            raise OperatorError(f"the size of {step.node.name!r} depends on data, which is not supported in a subgraph")
        if network.is_traced:
            raise OperatorError("imported ONNX operators are not supported in a subgraph")
        self.states = [i for i, name in enumerate(names) if name in network.states]
        """The positions of the inputs that it updates."""
        self.learned = [i for i, name in enumerate(names) if name in network.parameters]
        self._answers: dict[object, list[Any]] = {}

    @property
    def structure(self) -> Hashable:
        return self.network.structure, tuple(self.names)

    def infer(
        self, kind: type[Slots[Any]], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """All that follows from what is known of the shapes, or the dtypes, of the inputs and outputs."""
        key = kind, repr(inputs), repr(outputs)
        # An outer rule is applied several times, so without a memory the cost would be exponential in the depth.
        if (values := self._answers.get(key)) is None:
            given = dict(zip(self.names, inputs, strict=True))
            values = inference.infer_between(self.network, kind, given, zip(self.network.outputs, outputs, strict=True))
            if kind is not Shapes or not any(isinstance(n, Symbolic) for dims in values for n in dims or ()):
                self._answers = dict([*self._answers.items(), (key, values)][-_ANSWERS_KEPT:])
        tensors = self.network.variables
        found = [
            values[tensors[name]] if name in tensors else old for name, old in zip(self.names, inputs, strict=True)
        ]
        return found, [values[tensor] for tensor in self.network.outputs]

    def infer_slots(self, slots: Slots[Any], inputs: Sequence[str], outputs: Sequence[str], fix: str = "") -> None:
        """`infer`, where its inputs and outputs are those slots of an operator."""
        found = self.infer(type(slots), [slots[slot] for slot in inputs], [slots[slot] for slot in outputs])
        for slot, value in zip((*inputs, *outputs), (*found[0], *found[1]), strict=True):
            slots.require(slot, value, fix)

    def lower(self, context: Lowering, inputs: Sequence[Value]) -> tuple[list[Value], dict[int, Value]]:
        """The outputs, and the new contents of the inputs that were updated, by position."""
        network = self.network
        values = lower_steps(network, dict(zip(self.names, inputs, strict=True)), context)
        states = {i: values[network.variables[self.names[i]]] for i in self.states}
        return [values[tensor] for tensor in network.outputs], {i: x for i, x in states.items() if x is not inputs[i]}


def subgraphs_of(node: Node) -> tuple[Subgraph, ...]:
    return getattr(node.operator, "subgraphs", ())


def _distinct(names: Iterable[str]) -> list[str]:
    """Variables of one name are one tensor in a Network, but two inputs here."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names):
        unique = name
        while unique in taken:
            unique += f"-{position}"
        taken[unique] = None
    return list(taken)
