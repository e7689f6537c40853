"""Running a computation as generated code, on other tensors at every call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphc._checks import wanted_checks
from graphc._ir import DType, Graph, Shape, prim
from graphc._ops import RANDOM_KEY
from graphc._program import BoundProgram, ProgramFamily, Workspace, instantiate
from graphc.ndarray import _tape
from graphc.ndarray._computation import Computation, Signature, Spec, placeholders
from graphc.ndarray._layout import ChannelsLast, logical_shape, stored_shape, with_channels_last
from graphc.ndarray._writing import assign, require_writable
from graphc_runtime import Tensor, placing
from graphc_runtime.program import HostCall

_MOST_LAYERS = 24
_FIXED_SIZES_PER_LAYER = 2
_IDLE_LEASES = 4096  # A recurrent cell holds one for each step of a sequence.
_NO_KEY = Tensor(np.zeros(2, np.int64))


def _graph(
    computation: Computation,
    dtypes: Sequence[DType],
    wanted: Sequence[int],
    images: frozenset[str],
    shapes: Mapping[str, Shape],
) -> Graph:
    logical = [logical_shape(shape) if name in images else shape for name, shape in shapes.items()]
    with prim.origin(computation.name if wanted_checks() else ""):
        trace = computation.trace(placeholders(list(zip(logical, dtypes, strict=True))), wanted)
    forward = {f"output{i}": value for i, value in enumerate(trace.outputs)}
    stages = {"forward": forward | {f"input{i}": value for i, value in trace.updates.items()}}
    if not wanted:
        budget = None if computation.budget == "auto" else computation.budget
        graph = Graph(stages, frozenset(f"input{i}" for i in computation.parameters), budget)
        return with_channels_last(graph, images) if images else graph
    heads = {i: prim.placeholder(f"head{i}", x.shape, x.dtype) for i, x in enumerate(trace.outputs)}
    stages["backward"] = {f"grad{i}": x for i, x in enumerate(trace.gradients(heads, wanted))}
    return Graph(stages, budget=computation.budget, recomputed=computation.recomputed)


def _family_for(
    computation: Computation, signature: Signature, wanted: tuple[int, ...], images: frozenset[str]
) -> ProgramFamily:
    """One operator serves many layers, and each deserves code for its own sizes; but batches and images vary.

    Layers are told apart by their channels. Once one has had a few sizes, those that vary become symbolic.
    """
    dtypes, shapes = tuple(dtype for _, dtype in signature), [shape for shape, _ in signature]
    new = ProgramFamily(partial(_graph, computation, dtypes, wanted, images), computation.device)
    layers = computation.shared.setdefault((dtypes, tuple(map(len, shapes)), wanted, images), {})
    channels = tuple(shape[2:] if len(shape) == 3 else shape[1:2] for shape in shapes)
    if computation.is_network or (channels not in layers and len(layers) >= _MOST_LAYERS):
        channels = ()
    families: list[ProgramFamily] = layers.setdefault(channels, [])
    if len(families) < (_FIXED_SIZES_PER_LAYER if channels else 1):
        families.append(new)
    return families[-1]


def _named(prefix: str, specs: Sequence[Spec], images: Collection[str] = ()) -> dict[str, tuple[int, ...]]:
    shapes = {f"{prefix}{i}": shape for i, (shape, _) in enumerate(specs)}
    return {name: stored_shape(shape) if name in images else shape for name, shape in shapes.items()}


class _Lease:
    """An arena, the state of host calls, and the Programs bound to them. One call at a time holds it."""

    def __init__(self) -> None:
        self.memory = Workspace()
        self.host_state: dict[Any, Any] = {}
        self.instances: WeakKeyDictionary[Compiled, tuple[BoundProgram, list[Tensor]]] = WeakKeyDictionary()


_idle: list[_Lease] = []


class Compiled:
    """With `wanted` inputs, `start` takes the place of `run`, and leaves what their gradients need.

    `images` names the inputs and outputs that are channels-last.
    """

    def __init__(
        self,
        computation: Computation,
        signature: Signature,
        specs: Sequence[Spec],
        wanted: tuple[int, ...] = (),
        images: frozenset[str] = frozenset(),
    ) -> None:
        shared = computation.shared
        family = _family_for(computation, signature, wanted, images)
        inputs = _named("input", signature, images)
        self._program = program = family.program_for(inputs)
        self._device = computation.device
        self._specs, self._grad_specs = specs, [signature[i] for i in wanted]
        self._makers: list[Callable[[], Tensor]] = [
            partial(ChannelsLast, *spec) if f"output{i}" in images else partial(placing.empty, *spec, self._device)
            for i, spec in enumerate(specs)
        ]
        self._idle: list[_Lease] = shared.setdefault(_Lease, []) if wanted or computation.is_network else _idle

        # Of a tensor that is elsewhere, a GPU keeps a copy if it is bound, and makes one at every call if it is lent.
        bound = program.parameters | {f"input{i}" for i in computation.parameters if self._device is not None}
        self._parameters = {name: i for i, name in enumerate(inputs) if name in bound}
        self._lent_inputs = [i for i, name in enumerate(inputs) if name not in bound]
        self._lent = {name: shape for name, shape in inputs.items() if name not in bound}
        self._lent |= _named("output", specs, images) | {RANDOM_KEY: (2,)}
        self._lent |= _named("head", specs) | _named("grad", self._grad_specs)
        self._calls_host = any(isinstance(step, HostCall) for stage in program.stages.values() for step in stage)
        self.updated = tuple(i for i, name in enumerate(inputs) if name in program.destinations["forward"])
        self.is_random = RANDOM_KEY in program.inputs

    def reads(self, position: int) -> bool:
        return f"input{position}" in self._program.inputs

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Update the states and return the outputs. Those with an entry in `out` go there; it may overlap inputs."""
        if self.updated:
            inputs = self._with_states_apart(inputs)
        outputs = self._destinations(inputs, out) if out else [make() for make in self._makers]
        lease = self._take_lease()
        self._run("forward", lease, inputs, [*outputs, key or _NO_KEY])
        self._give_back(lease)
        for i, target in enumerate(out):
            if target is not None and target is not outputs[i]:
                outputs[i] = assign(target, outputs[i])
        return outputs

    def _destinations(self, inputs: Sequence[Tensor], out: Sequence[Tensor | None]) -> list[Tensor]:
        outputs: list[Tensor] = []
        for target, make in zip(out, self._makers, strict=True):
            if target is None or target.device != self._device or any(map(target.overlaps, (*inputs, *outputs))):
                outputs.append(make())
            else:
                require_writable(target)
                target.version.count += 1
                outputs.append(target)
        return outputs

    def start(self, inputs: Sequence[Tensor], key: Tensor | None) -> tuple[list[Tensor], Kept]:
        if self.updated:
            inputs = self._with_states_apart(inputs)
        outputs, lease = [make() for make in self._makers], self._take_lease()
        self._run("forward", lease, inputs, [*outputs, key or _NO_KEY])
        return outputs, Kept(self, lease, [*inputs, *outputs, key or _NO_KEY])

    def _take_lease(self) -> _Lease:
        try:
            return self._idle.pop()
        except IndexError:
            return _Lease()

    def _give_back(self, lease: _Lease) -> None:
        lease.host_state.clear()
        if len(self._idle) < _IDLE_LEASES:
            self._idle.append(lease)

    def _run(self, stage: str, lease: _Lease, inputs: Sequence[Tensor], others: Sequence[Tensor]) -> None:
        parameters = [inputs[i] for i in self._parameters.values()] if self._parameters else []
        bound = lease.instances.get(self)
        if bound is None or bound[1] != parameters:
            named = dict(zip(self._parameters, parameters, strict=True))
            instance = instantiate(self._program, named, lease.host_state, None, lease.memory, self._lent, self._device)
            bound = lease.instances[self] = instance, parameters
        lent = [inputs[i] for i in self._lent_inputs] if parameters else inputs
        on_cpu = self._device is None
        arrays: list[Any] = [tensor.array for tensor in (*lent, *others)] if on_cpu else [*lent, *others]
        if self._calls_host:
            with _tape.Scope(False, None):
                bound[0].run_on(stage, arrays)
        else:
            bound[0].run_on(stage, arrays)
        if self.updated and on_cpu and stage == "forward":
            for state in self.updated:  # One of them may belong on a GPU.
                inputs[state].touch()

    def _with_states_apart(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """A Program assumes that what it writes is nothing else that it reads."""
        for state in self.updated:
            require_writable(inputs[state])
            inputs[state].version.count += 1
        if len({tensor.version for tensor in inputs}) == len(inputs):
            return inputs
        apart = list(inputs)
        for state in self.updated:
            for i, tensor in enumerate(apart):
                if i == state or not tensor.overlaps(apart[state]):
                    continue
                if type(tensor) is ChannelsLast:
                    apart[i] = assign(ChannelsLast(tensor.shape, tensor.dtype), tensor)
                else:
                    apart[i] = placing.copy_on(tensor, tensor.device)
        return apart


class Kept:
    """The values that one forward pass left for its gradient. `tensors` are its inputs, its outputs and its key."""

    def __init__(self, runner: Compiled, lease: _Lease, tensors: list[Tensor]) -> None:
        self._runner, self._lease, self.tensors = runner, lease, tensors

    def backward(self, heads: Sequence[Tensor | None], out: Sequence[Tensor | None]) -> list[Tensor]:
        """The gradients, each in its entry of `out` if that is on this device. Those overlap nothing else."""
        runner, tensors, grads = self._runner, self.tensors, []
        others, device = tensors[-len(heads) - 1 :], runner._device
        inputs = tensors[: -len(others)]
        for i, head in enumerate(heads):
            others.append(head or placing.zeros(*runner._specs[i], device))
        for i, target in enumerate(out):
            grads.append(
                grad := target if target and target.device == device else placing.empty(*runner._grad_specs[i], device)
            )
            grad.version.count += 1
        runner._run("backward", self._lease, inputs, others + grads)
        return grads

    def __del__(self) -> None:
        self._runner._give_back(self._lease)
