"""From a network to the Programs that an executor runs."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from graphc._checks import wanted_checks
from graphc._ir import DType, Graph, Shape, Value, gradients, prim
from graphc._ir.value import Budget
from graphc._network.inference import survey
from graphc._network.network import Network
from graphc._ops import Lowering
from graphc._ops.precision import scaled
from graphc._ops.questions import Answer, DivergedError, Questions, UnansweredError
from graphc._ops.slots import complete
from graphc._program import ProgramFamily
from graphc_runtime.extents import concrete
from graphc_runtime.forking import new_lock

LOSS_SCALE_KEY = "loss scale"

_FAMILIES_KEPT = 32
_families: OrderedDict[Hashable, tuple[ProgramFamily, Network]] = OrderedDict()
_lock = new_lock()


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
    answers: tuple[prim.Literal | None, ...] = ()
    """Those to the lowering's questions. None stands for a count, which arrives as a size under its `count_key`."""
    askers: tuple[int, ...] | None = None
    """The steps that asked them at concrete sizes, and the next one if it `asks`."""
    asks: bool = False
    """Whether all that it does is to write the value of the next question, as its first output."""
    budget: Budget = None
    scales_loss: bool = False
    """Whether gradients carry the factor under LOSS_SCALE_KEY on their way, and lose it at the end."""


def family_for(
    network: Network, dtypes: Mapping[str, DType], task: Task, device: int | None = None
) -> tuple[ProgramFamily, Network]:
    """The Programs of a task, shared with every network of the same structure bound lately, and the first of those."""
    names = tuple(step.node.name for step in network.steps) if wanted_checks() else ()  # A check reports them.
    marks = network.marks if task.requests else ()
    key = network.structure, names, marks, tuple(dtypes[name] for name in network.variables), task, device
    with _lock:
        if key not in _families:
            _families[key] = ProgramFamily(lambda shapes: lower(network, shapes, dtypes, task), device), network
            if len(_families) > _FAMILIES_KEPT:
                _families.popitem(last=False)
        _families.move_to_end(key)
        return _families[key]


def lower(network: Network, shapes: Mapping[str, Shape], dtypes: Mapping[str, DType], task: Task) -> Graph:
    """`shapes` go by `variable_key` and `count_key`. Binding has checked them, and checking again would cost guards."""
    inputs = {name: prim.placeholder(variable_key(name), shapes[variable_key(name)], dtypes[name]) for name in dtypes}
    context, requests = Lowering(task.is_train), dict(task.requests)
    context.requests = {value: requests.get(name, "null") for name, value in inputs.items()}
    answers = [shapes[count_key(i)][0] if answer is None else answer for i, answer in enumerate(task.answers)]
    context.questions = Questions(answers, task.askers)
    parameters = frozenset() if task.is_train else frozenset(map(variable_key, network.parameters))
    scale = prim.placeholder(LOSS_SCALE_KEY, (), "float32") if task.scales_loss else None
    try:
        values = lower_steps(network, inputs, context, answers, scale)
    except DivergedError:
        fixed = {key: tuple(map(concrete, shape)) for key, shape in shapes.items()}
        return lower(network, fixed, dtypes, replace(task, askers=None))
    except UnansweredError as question:
        if not task.asks:
            raise
        return Graph({"forward": {output_key(0): question.value}}, parameters)
    stages: dict[str, dict[str, Value]] = {}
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
        heads = heads if scale is None else [scaled(head, scale) for head in heads]
        found = gradients(outputs + losses, heads + [prim.zeros_like(loss) for loss in losses], sources)
        found = found if scale is None else [scaled(grad, 1 / scale) for grad in found]
        stages["backward"] = {
            gradient_key(name): grad if request == "write" else _added_to(gradient_key(name), grad)
            for (name, request), grad in zip(task.requests, found, strict=True)
        }
    return Graph(stages, parameters, task.budget, network.recomputed if task.requests else {})


def _added_to(key: str, grad: Value) -> Value:
    return prim.placeholder(key, grad.shape, grad.dtype) + grad


def lower_steps(
    network: Network,
    inputs: Mapping[str, Value],
    context: Lowering,
    answers: Sequence[Answer] = (),
    loss_scale: Value | None = None,
) -> dict[int, Value]:
    """The Value of each tensor. That of an auxiliary state is its contents after the last update."""
    values = {tensor: inputs[name] for name, tensor in network.variables.items()}
    deduced = None
    if any(step.operator.deduces_shape for step in network.steps):
        shapes, dtypes = {name: x.shape for name, x in inputs.items()}, {name: x.dtype for name, x in inputs.items()}
        deduced = survey(network, shapes, dtypes if network.may_ask else None, answers, context.is_train)
    for step in network.steps:
        shape = deduced.shapes[step.tensors[step.operator.input_count]] if deduced else None
        context.deduced_shape = shape if complete(shape) else None
        if step.operator.deduces_shape and not complete(shape) and not (deduced and deduced.question):
            raise step.node.error("its shape cannot be deduced from its consumers; state every extent")
        step.lower(context, values, loss_scale)
    return values
