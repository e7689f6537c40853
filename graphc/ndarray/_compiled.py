"""Running a computation as generated code, on other tensors at every call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphc._ir import DType, Graph, Shape, prim
from graphc._ops import RANDOM_KEY
from graphc._program import Instance, ProgramFamily, Workspace, instantiate
from graphc.ndarray import _tape
from graphc.ndarray._computation import Computation, Signature, Spec, placeholders
from graphc.ndarray._writing import require_writable, write
from graphc_runtime import Tensor
from graphc_runtime.program import HostCall
from graphc_runtime.recycling import empty

_SPECIALIZED = 16  # One operator serves many layers, and each deserves code for its own sizes.
_INSTANCES_KEPT = 2048
_IDLE_LEASES = 256
_NO_KEY = Tensor(np.zeros(2, np.int64))


def _graph(
    computation: Computation, dtypes: Sequence[DType], wanted: Sequence[int], shapes: Mapping[str, Shape]
) -> Graph:
    trace = computation.trace(placeholders([(shapes[f"input{i}"], x) for i, x in enumerate(dtypes)]), wanted)
    forward = {f"output{i}": value for i, value in enumerate(trace.outputs)}
    stages = {"forward": forward | {f"input{i}": value for i, value in trace.updates.items()}}
    if not wanted:
        return Graph(stages, frozenset(f"input{i}" for i in computation.parameters))
    heads = {i: prim.placeholder(f"head{i}", x.shape, x.dtype) for i, x in enumerate(trace.outputs)}
    return Graph(stages | {"backward": {f"grad{i}": x for i, x in enumerate(trace.gradients(heads, wanted))}})


def _named(prefix: str, specs: Sequence[Spec]) -> dict[str, tuple[int, ...]]:
    return {f"{prefix}{i}": shape for i, (shape, _) in enumerate(specs)}


class _Lease:
    """An arena, the state of host calls, and the Programs bound to them. One call at a time holds it."""

    def __init__(self) -> None:
        self.memory = Workspace()
        self.host_state: dict[Any, Any] = {}
        self.instances: dict[Compiled, tuple[Instance, list[Tensor]]] = {}


_idle: list[_Lease] = []


class Compiled:
    """With `wanted` inputs, `start` takes the place of `run`, and leaves what their gradients need."""

    def __init__(
        self, computation: Computation, signature: Signature, specs: Sequence[Spec], wanted: tuple[int, ...] = ()
    ) -> None:
        dtypes, shared = tuple(dtype for _, dtype in signature), computation.shared
        family = ProgramFamily(partial(_graph, computation, dtypes, wanted))
        shared[Compiled] = shared.get(Compiled, 0) + 1
        if computation.is_network or shared[Compiled] > _SPECIALIZED:
            family = shared.setdefault((dtypes, tuple(len(shape) for shape, _ in signature), wanted), family)
        self._program = program = family.program_for(_named("input", signature))
        self._specs, self._grad_specs = specs, [signature[i] for i in wanted]
        self._idle: list[_Lease] = shared.setdefault(_Lease, []) if wanted or computation.is_network else _idle

        inputs = _named("input", signature)
        self._parameters = {name: i for i, name in enumerate(inputs) if name in program.parameters}
        self._lent_inputs = [i for i, name in enumerate(inputs) if name not in program.parameters]
        self._lent = {name: shape for name, shape in inputs.items() if name not in program.parameters}
        self._lent |= _named("output", specs) | {RANDOM_KEY: (2,)}
        self._lent |= _named("head", specs) | _named("grad", self._grad_specs)
        self._calls_host = any(isinstance(step, HostCall) for stage in program.stages.values() for step in stage)
        self.updated = tuple(i for i, name in enumerate(inputs) if name in program.destinations["forward"])
        self.is_random = RANDOM_KEY in program.inputs

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Update the states and return the outputs. Those with an entry in `out` go there; it may overlap inputs."""
        if self.updated:
            inputs = self._with_states_apart(inputs)
        targets: list[Tensor | None] = [None] * len(self._specs)
        for i, target in enumerate(out):
            if target is not None:
                require_writable(target)
                if not any(x and np.may_share_memory(x.array, target.array) for x in (*inputs, *targets)):
                    targets[i] = target
                    target.touch()
        outputs = [target or Tensor(empty(*spec)) for target, spec in zip(targets, self._specs, strict=True)]
        lease = self._take_lease()
        self._run("forward", lease, inputs, [*outputs, key or _NO_KEY])
        self._give_back(lease)
        for i, target in enumerate(out):
            if target is not None and target is not outputs[i]:
                outputs[i] = write(target, outputs[i].array)
        return outputs

    def start(self, inputs: Sequence[Tensor], key: Tensor | None) -> tuple[list[Tensor], Kept]:
        if self.updated:
            inputs = self._with_states_apart(inputs)
        outputs, lease = [Tensor(empty(*spec)) for spec in self._specs], self._take_lease()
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
        parameters = [inputs[i] for i in self._parameters.values()]
        bound = lease.instances.get(self)
        if bound is None or bound[1] != parameters:
            named = dict(zip(self._parameters, parameters, strict=True))
            instance = instantiate(self._program, named, lease.host_state, memory=lease.memory, lent=self._lent)
            if len(lease.instances) >= _INSTANCES_KEPT:
                del lease.instances[next(iter(lease.instances))]
            bound = lease.instances[self] = instance, parameters
        arrays = [inputs[i].array for i in self._lent_inputs] + [tensor.array for tensor in others]
        if self._calls_host:
            with _tape.Scope(False, None):
                bound[0].run_on(stage, arrays)
        else:
            bound[0].run_on(stage, arrays)

    def _with_states_apart(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """A Program assumes that what it writes is nothing else that it reads."""
        for state in self.updated:
            require_writable(inputs[state])
            inputs[state].touch()
        if len({tensor.version for tensor in inputs}) == len(inputs):
            return inputs
        apart = list(inputs)
        for state in self.updated:
            for i, tensor in enumerate(apart):
                if i != state and np.may_share_memory(tensor.array, apart[state].array):
                    apart[i] = Tensor.copy_of(tensor.array)
        return apart


class Kept:
    """The values that one forward pass left for its gradient. `tensors` are its inputs, its outputs and its key."""

    def __init__(self, runner: Compiled, lease: _Lease, tensors: list[Tensor]) -> None:
        self._runner, self._lease, self.tensors = runner, lease, tensors

    def backward(self, heads: Sequence[Tensor | None], out: Sequence[Tensor | None]) -> list[Tensor]:
        """The gradients, each in its entry of `out` if it has one. Those overlap nothing else."""
        runner = self._runner
        given = [head or Tensor(np.zeros(*spec)) for head, spec in zip(heads, runner._specs, strict=True)]
        grads = [target or Tensor(empty(*spec)) for target, spec in zip(out, runner._grad_specs, strict=True)]
        for grad in grads:
            grad.version.count += 1
        runner._run("backward", self._lease, self.tensors, [*self.tensors[-len(heads) - 1 :], *given, *grads])
        return grads

    def __del__(self) -> None:
        self._runner._give_back(self._lease)
