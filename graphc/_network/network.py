"""A graph of nodes, numbered for the passes that walk it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from graphc._ir import Value, prim
from graphc._network.node import Entry, Node, depth_first
from graphc._network.recomputation import recomputed_stages
from graphc._ops import Lowering, Operator, OperatorError
from graphc._ops.casts import AmpCast
from graphc._ops.precision import convertible, with_scaled_gradient
from graphc_runtime.forking import cached_property

PARAMETER_MARK = "__parameter__"
"""The annotation of a variable that is a parameter, whatever its name."""

_PARAMETER_SUFFIXES = ("weight", "bias", "gamma", "beta", "parameters", "_mean", "_var")
_MAY_ADD_GRADIENTS = ("Custom", "IdentityAttachKLSparseReg", "_cond", "_foreach", "_while_loop")


class Step(NamedTuple):
    node: Node
    operator: Operator
    tensors: tuple[int, ...]
    """The number of the tensor in each of the operator's slots, inputs first."""

    def lower(self, context: Lowering, values: dict[int, Value], loss_scale: Value | None = None) -> None:
        """Add the outputs to `values`, and replace the states that it updates. Gradients carry `loss_scale`."""
        node, operator, tensors = self
        reads, writes = tensors[: operator.input_count], tensors[operator.input_count :]
        inputs = [values[tensor] for tensor in reads]
        scale = loss_scale if operator.is_loss or operator.name in _MAY_ADD_GRADIENTS else None
        if scale is not None:  # It works on true gradients, between others that are scaled.
            for position in convertible(operator):
                inputs[position] = with_scaled_gradient(inputs[position], scale)
        context.questions.step = tensors[-1]
        try:
            with prim.origin(node.name):
                if operator.counted_axis is not None:
                    context.count = context.questions.count(operator.count(*inputs))
                results = operator.lowered(context, inputs)
        except OperatorError as error:
            shown = [f"{entry.name!r} {x.dtype} {x.shape}" for entry, x in zip(node.inputs[:12], inputs, strict=False)]
            details = [f"inputs: {', '.join(shown)}"] if operator.is_traced and shown else []
            raise node.error(error, *details) from error.__cause__
        outputs = results if scale is None else [with_scaled_gradient(x, 1 / scale) for x in results]
        values.update(zip(writes, outputs, strict=True))
        if operator.is_loss:
            context.losses.append(results[-1])
        for slot in (*operator.auxiliary, *operator.updated):
            state = reads[operator.positions[slot]]
            values[state] = context.updates.pop(values[state], values[state])


class Network:
    """All that `heads` depend on. Every tensor has a number, and variables of one name are one tensor."""

    def __init__(self, heads: tuple[Entry, ...]) -> None:
        self.heads = heads
        self.nodes = depth_first(heads)
        self.steps: list[Step] = []
        self.variables: dict[str, int] = {}
        self.entries: list[Entry] = []
        """What makes each tensor."""

        first: dict[Node, int] = {}
        for node in self.nodes:
            start = len(self.entries)
            first[node] = start if node.operator else self.variables.setdefault(node.name, start)
            if first[node] == start:
                self.entries += node.outputs
            if node.operator:
                inputs = [first[source] + output for source, output in node.inputs]
                self.steps.append(Step(node, node.operator, (*inputs, *range(start, len(self.entries)))))
        self.outputs = [first[node] + output for node, output in heads]

        states = {node.name for step in self.steps for node in step.node.inputs_in(step.operator.auxiliary)}
        self.inputs = [node.name for node in self.nodes if node.operator is None]
        self.arguments = [name for name in self.inputs if name not in states]
        self.auxiliary_states = [name for name in self.inputs if name in states]
        self.states = states | {node.name for step in self.steps for node in step.node.inputs_in(step.operator.updated)}
        """The variables that operators write to."""
        self.counted = [step for step in self.steps if step.operator.counted_axis is not None]
        """The steps whose outputs have a size that depends on data."""
        self.is_traced = any(step.operator.is_traced for step in self.steps)
        self.may_ask = self.is_traced or bool(self.counted)
        """Whether its lowering may need values that depend on its inputs."""

    @cached_property
    def parameters(self) -> frozenset[str]:
        """The variables that seldom change in inference. A wrong guess costs time, never correctness."""
        learned = (node for step in self.steps for node in step.node.inputs_in(step.operator.learned))
        named = (name for name in self.arguments if name.endswith(_PARAMETER_SUFFIXES))
        marked = (node.name for node in self.nodes if node.operator is None and PARAMETER_MARK in node.attrs)
        uncast = (node.inputs[0].node if isinstance(node.operator, AmpCast) else node for node in learned)
        variables = (node.name for node in uncast if node.operator is None)
        return frozenset([*self.auxiliary_states, *named, *marked, *variables])

    @cached_property
    def structure(self) -> Hashable:
        """Equal for networks that compute the same from variables of the same names."""
        steps = tuple((step.operator, step.tensors) for step in self.steps)
        return steps, tuple(self.variables.items()), tuple(self.outputs)

    @property
    def marks(self) -> tuple[int | None, ...]:
        """The stage that each step is recomputed with. Annotations can change, so it is not kept."""
        return recomputed_stages(step.node for step in self.steps)

    @property
    def recomputed(self) -> dict[str, int]:
        return {step.node.name: stage for step, stage in zip(self.steps, self.marks, strict=True) if stage is not None}

    @cached_property
    def steps_around(self) -> list[list[int]]:
        """For each tensor, the steps that make or read it."""
        around: list[list[int]] = [[] for _ in self.entries]
        for number, step in enumerate(self.steps):
            for tensor in step.tensors:
                around[tensor].append(number)
        return around


def rewritten(network: Network, rule: Callable[[Node, Node], Sequence[Entry]]) -> tuple[Entry, ...]:
    """The heads, once each node's outputs are replaced by `rule(node on its rewritten inputs, node as it was)`."""
    new: dict[Node, Sequence[Entry]] = {}
    for node in network.nodes:
        new[node] = rule(node.with_inputs(new[source][output] for source, output in node.inputs), node)
    return tuple(new[node][output] for node, output in network.heads)


def substitute(network: Network, replacements: Mapping[str, Entry], renamed: Mapping[Node, str]) -> tuple[Entry, ...]:
    """The heads of a graph with variables replaced and nodes renamed. Nodes that stay as they were are shared."""

    def rule(node: Node, old: Node) -> list[Entry]:
        if old.operator is None and old.name in replacements:
            return [replacements[old.name]]
        if renamed.get(old, old.name) != old.name:
            node = _copy(node, renamed[old])
        if node is not old:
            node.check_states()
        return node.outputs

    return rewritten(network, rule)


def duplicate(network: Network) -> tuple[Entry, ...]:
    """The heads of an equal graph that shares no node."""
    return rewritten(network, lambda node, old: _copy(node, old.name).outputs)


def _copy(node: Node, name: str) -> Node:
    return Node(node.operator, name, dict(node.attrs), node.inputs, node.source)
