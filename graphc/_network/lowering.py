"""From a network to the Programs that an executor runs."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from graphc._ir import DType, Graph, Shape, Value, gradients, prim
from graphc._network.inference import infer_shapes
from graphc._network.network import Network
from graphc._ops import Lowering, OperatorError
from graphc._ops.slots import complete
from graphc._program import ProgramFamily
from graphc_runtime.extents import Extent

_FAMILIES_KEPT = 32
_families: OrderedDict[Hashable, tuple[ProgramFamily, Network]] = OrderedDict()
_lock = threading.Lock()


# The prefixes keep users' names apart from each other's gradients and from our own names.
def variable_key(name: str) -> str:
    return f"var:{name}"


def gradient_key(name: str) -> str:
    return f"grad:{name}"


def output_key(position: int) -> str:
    return f"out:{position}"


def head_key(position: int) -> str:
    return f"head:{position}"


def count_key(position: int) -> str:
    return f"count:{position}"


@dataclass(frozen=True)
class Task:
    """What a Program does with a network."""

    is_train: bool
    results: tuple[int, ...] | None = None
    """The tensors that the stage "forward" writes. With None there is no such stage."""
    updates_states: bool = False
    requests: tuple[tuple[str, str], ...] = ()
    """The arguments whose gradients the stage "backward" gives, each with "write" or "add"."""
    counts: int | None = None
    """If given, all that it does is to write the count of that one of `network.counted`, as its first output."""


def family_for(network: Network, dtypes: Mapping[str, DType], task: Task) -> tuple[ProgramFamily, Network]:
    """The Programs of a task, shared with every network of the same structure bound lately, and the first of those."""
    key = network.structure, tuple(dtypes[name] for name in network.variables), task
    with _lock:
        if key not in _families:
            _families[key] = ProgramFamily(lambda shapes: lower(network, shapes, dtypes, task)), network
            if len(_families) > _FAMILIES_KEPT:
                _families.popitem(last=False)
        _families.move_to_end(key)
        return _families[key]


def lower(network: Network, shapes: Mapping[str, Shape], dtypes: Mapping[str, DType], task: Task) -> Graph:
    """`shapes` go by `variable_key` and `count_key`. Binding has checked them, and checking again would cost guards."""
    inputs = {name: prim.placeholder(variable_key(name), shapes[variable_key(name)], dtypes[name]) for name in dtypes}
    context, requests = Lowering(task.is_train), dict(task.requests)
    context.requests = {value: requests.get(name, "null") for name, value in inputs.items()}
    counts = [shapes[count_key(i)][0] for i in range(len(network.counted[: task.counts]))]
    values = lower_steps(network, inputs, context, counts)
    stages: dict[str, dict[str, Value]] = {}
    if task.counts is not None:
        _, operator, tensors = network.counted[task.counts]
        stages["forward"] = {output_key(0): operator.count(*(values[t] for t in tensors[: operator.input_count]))}
    if task.results is not None:
        stages["forward"] = {output_key(position): values[tensor] for position, tensor in enumerate(task.results)}
    if task.updates_states:
        states = {name: values[tensor] for name, tensor in network.variables.items()}
        stages["forward"] |= {variable_key(name): new for name, new in states.items() if new is not inputs[name]}
    if task.requests:
        outputs = [values[tensor] for tensor in network.outputs]
        heads = [prim.placeholder(head_key(position), x.shape, x.dtype) for position, x in enumerate(outputs)]
        losses = context.losses  # A loss counts wherever it stands, even behind BlockGrad.
        sources = [inputs[name] for name, _ in task.requests]
        found = gradients(outputs + losses, heads + [prim.zeros_like(loss) for loss in losses], sources)
        stages["backward"] = {
            gradient_key(name): grad if request == "write" else _added_to(gradient_key(name), grad)
            for (name, request), grad in zip(task.requests, found, strict=True)
        }
    return Graph(stages, frozenset() if task.is_train else frozenset(map(variable_key, network.parameters)))


def _added_to(key: str, grad: Value) -> Value:
    return prim.placeholder(key, grad.shape, grad.dtype) + grad


def lower_steps(
    network: Network, inputs: Mapping[str, Value], context: Lowering, counts: Sequence[Extent] = ()
) -> dict[int, Value]:
    """The Value of each tensor. That of an auxiliary state is its contents after the last update.

    It stops before the first step that needs one more of `counts`.
    """
    values = {tensor: inputs[name] for name, tensor in network.variables.items()}
    deduced, remaining = None, iter(counts)
    if any(step.operator.deduces_shape for step in network.steps):
        deduced = infer_shapes(network, {name: value.shape for name, value in inputs.items()}, counts)
    for node, operator, tensors in network.steps:
        reads, writes = tensors[: operator.input_count], tensors[operator.input_count :]
        context.deduced_shape = shape if deduced and complete(shape := deduced[writes[0]]) else None
        if operator.counted_axis is not None:
            context.count = next(remaining, None)
            if context.count is None:
                break
        if operator.deduces_shape and context.deduced_shape is None and len(counts) == len(network.counted):
            raise node.error("its shape cannot be deduced from its consumers; state every extent")
        try:
            with prim.origin(node.name):
                results = operator.lowered(context, [values[tensor] for tensor in reads])
        except OperatorError as error:
            raise node.error(error) from None
        values.update(zip(writes, results, strict=True))
        if operator.is_loss:
            context.losses.append(results[-1])
        for slot in (*operator.auxiliary, *operator.updated):
            state = reads[operator.positions[slot]]
            values[state] = context.updates.pop(values[state], values[state])
    return values
