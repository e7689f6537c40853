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
from graphc_runtime import Tensor

_SPECIALIZED = 16  # One operator serves many layers, and each deserves code for its own sizes.
_INSTANCES_KEPT = 64
_IDLE_LEASES = 64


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
        self._program = program = family.program_for({f"input{i}": shape for i, (shape, _) in enumerate(signature)})
        self._specs, self._grad_specs = specs, [signature[i] for i in wanted]
        self._idle: list[_Lease] = shared.setdefault(_Lease, []) if wanted or computation.is_network else _idle

        inputs = [f"input{i}" for i in range(len(signature))]
        self._names = [*inputs, *(f"output{i}" for i in range(len(specs))), RANDOM_KEY]
        self._backward_names = [*(f"head{i}" for i in range(len(specs))), *(f"grad{i}" for i in range(len(wanted)))]
        self._parameters = [i for i, name in enumerate(inputs) if name in program.parameters]
        self.updated = tuple(i for i, name in enumerate(inputs) if name in program.destinations["forward"])
        self.is_random = RANDOM_KEY in program.inputs

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Update the states and return the outputs. Those with an entry in `out` go there; it may overlap inputs."""
        outputs, kept = self.start(inputs, key, out)
        kept.release()
        return outputs

    def start(
        self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()
    ) -> tuple[list[Tensor], Kept]:
        if self.updated:
            inputs = _apart_from_states(inputs, self.updated)
        outputs = [_fresh(spec) for spec in self._specs]
        for i, target in enumerate(out):
            if target is not None and not any(np.may_share_memory(target.array, x.array) for x in (*inputs, *outputs)):
                outputs[i] = target
        try:
            lease = self._idle.pop()
        except IndexError:
            lease = _Lease()
        kept = Kept(self, lease, [*inputs, *outputs, key])
        self._run("forward", lease, dict(zip(self._names, kept.tensors, strict=True)))
        for i, target in enumerate(out):
            if target is not None and target is not outputs[i]:
                target.array[...] = outputs[i].array
                target.touch()
                outputs[i] = target
        return outputs, kept

    def _run(self, stage: str, lease: _Lease, tensors: dict[str, Any]) -> None:
        parameters = [tensors[self._names[i]] for i in self._parameters]
        instance, prepared = lease.instances.get(self, (None, None))
        if instance is None or prepared != parameters:
            if len(lease.instances) >= _INSTANCES_KEPT:
                lease.instances.clear()
            later = dict(zip(self._backward_names, map(_fresh, [*self._specs, *self._grad_specs]), strict=True))
            instance = instantiate(self._program, later | tensors, lease.host_state, memory=lease.memory)
            lease.instances[self] = instance, parameters
        else:
            for name, tensor in tensors.items():
                if name not in self._program.parameters:
                    instance.rebind(name, tensor)
        with _tape.Scope(False, None):  # Host calls are not recorded.
            instance.run(stage)


class Kept:
    """The values that one forward pass left for its gradient."""

    def __init__(self, runner: Compiled, lease: _Lease, tensors: list[Any]) -> None:
        self._runner, self.tensors = runner, tensors
        self._lease: _Lease | None = lease

    def backward(self, heads: Sequence[Tensor | None], out: Sequence[Tensor | None]) -> list[Tensor]:
        """The gradients, each in its entry of `out` if it has one. Those overlap nothing else."""
        runner = self._runner
        assert self._lease is not None
        given = [head or Tensor(np.zeros(*spec)) for head, spec in zip(heads, runner._specs, strict=True)]
        grads = [target or _fresh(spec) for target, spec in zip(out, runner._grad_specs, strict=True)]
        names = [*runner._names, *runner._backward_names]
        runner._run("backward", self._lease, dict(zip(names, [*self.tensors, *given, *grads], strict=True)))
        return grads

    def release(self) -> None:
        lease, self._lease = self._lease, None
        if lease is not None and len(self._runner._idle) < _IDLE_LEASES:
            lease.host_state.clear()
            self._runner._idle.append(lease)

    __del__ = release


def _fresh(spec: Spec) -> Tensor:
    return Tensor(np.empty(*spec))


def _apart_from_states(inputs: Sequence[Tensor], updated: Sequence[int]) -> Sequence[Tensor]:
    """A Program assumes that what it writes is nothing else that it reads."""
    if len({tensor.version for tensor in inputs}) == len(inputs):
        return inputs
    apart = list(inputs)
    for state in updated:
        for i, tensor in enumerate(apart):
            if i != state and np.may_share_memory(tensor.array, apart[state].array):
                apart[i] = Tensor.copy_of(tensor.array)
    return apart
