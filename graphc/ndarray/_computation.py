"""What a call on arrays computes, stated as primitives: an operator, a network, or the gradient of any of these."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphc._ir import DType, Shape, Value, gradients, prim, topological_order
from graphc._ir.value import Budget, substituted
from graphc._ops import Lowering, Operator, apply
from graphc._ops.updates.base import SETTINGS_KEY, Update

Spec: TypeAlias = tuple[tuple[int, ...], DType]
Signature: TypeAlias = tuple[Spec, ...]


class Trace(NamedTuple):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    updates: Mapping[int, Value]
    """The new contents of inputs, by position."""
    losses: Sequence[Value] = ()

    def gradients(self, heads: Mapping[int, Value], wanted: Sequence[int]) -> list[Value]:
        """By the `wanted` inputs, given those of some outputs. A loss counts wherever it stands."""
        results = [*(self.outputs[i] for i in heads), *self.losses]
        sources = [self.inputs[i] for i in wanted]
        return gradients(results, [*heads.values(), *map(prim.zeros_like, self.losses)], sources)


def placeholders(specs: Sequence[tuple[Shape, DType]]) -> list[Value]:
    return [prim.placeholder(f"input{i}", shape, dtype) for i, (shape, dtype) in enumerate(specs)]


class Computation:
    """A pure function of arrays and of the random key. It holds what has been planned and compiled for it."""

    name = ""
    is_network = False
    """Whether it always runs as generated code, and a recorded call keeps its values for the gradient."""
    takes_images = True
    """Whether its tensors may be channels-last."""
    parameters: frozenset[int] = frozenset()
    """The inputs that seldom change in inference."""
    device: int | None = None
    """The number of the GPU that runs it, always as generated code."""
    budget: Budget = None
    recomputed: Mapping[str, int] = {}
    """As in a Graph."""

    def __init__(self) -> None:
        self.plans: dict[Signature, Any] = {}
        self.shared: dict[Hashable, Any] = {}
        """What its plans have in common."""
        _everything.add(self)

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        """`wanted` are the inputs whose gradients will be asked for."""
        raise NotImplementedError

    def on(self, device: int | None) -> Computation:
        """The same function, with plans of its own for that device. None leaves it where it is."""
        if device is None or device == self.device:
            return self
        if (twin := self.shared.get(("on", device))) is None:
            twin = copy.copy(self)
            Computation.__init__(twin)
            twin.device, twin.takes_images = device, False
            self.shared["on", device] = twin
        return twin

    def outline(self, signature: Signature) -> list[Spec] | None:
        """The outputs' shapes and dtypes, where there is a quicker way to them than tracing."""
        return None


_everything: weakref.WeakSet[Computation] = weakref.WeakSet()


def forget_plans() -> None:
    """Plan every call anew, which is when GRAPHC_EAGER is read."""
    for computation in list(_everything):
        computation.plans.clear()


def lowering_for(is_train: bool, inputs: Sequence[Value], wanted: Sequence[int]) -> Lowering:
    context = Lowering(is_train)
    context.requests = dict.fromkeys(inputs, "null") | {inputs[i]: "write" for i in wanted}
    return context


class Applied(Computation):
    """One operator. An update operator takes its settings as a last input."""

    def __init__(self, operator: Operator, is_train: bool) -> None:
        super().__init__()
        self.operator, self.is_train, self.name = operator, is_train, operator.name

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        is_fed = isinstance(self.operator, Update)
        context = lowering_for(self.is_train, inputs, wanted)
        outputs = apply(self.operator, inputs[:-1] if is_fed else inputs, context)
        updated = [i for i, value in enumerate(inputs) if value in context.updates]
        results = [*outputs, *(context.updates[inputs[i]] for i in updated)]
        if is_fed:
            settings = (x for x in topological_order(results) if x.op == "input" and x.attrs == SETTINGS_KEY)
            results = substituted(results, dict.fromkeys(settings, inputs[-1]))
        losses = [*context.losses, *outputs[-1:] * self.operator.is_loss]
        return Trace(inputs, results[: len(outputs)], dict(zip(updated, results[len(outputs) :], strict=True)), losses)


applied = functools.lru_cache(maxsize=2048)(Applied)


class Reshaped(Computation):
    """Another shape, taken literally."""

    name = "reshape"

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        return Trace(inputs, [prim.reshape(inputs[0], self.shape)], {})


reshaped = functools.lru_cache(maxsize=1024)(Reshaped)


class Gradient(Computation):
    """From a call's inputs, its outputs and the gradients of some of those, to the gradients of some inputs.

    It is a computation like any other, so recording it gives gradients of any order.
    """

    def __init__(self, forward: Computation, count: int, headed: Sequence[int], wanted: Sequence[int]) -> None:
        super().__init__()
        self.name, self.is_network = f"_backward_{forward.name}", forward.is_network
        self._forward, self._count, self._headed, self._wanted = forward, count, headed, wanted

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        forward = self._forward.trace(inputs[: self._count], self._wanted)
        like = [*forward.inputs, *forward.outputs, *(forward.outputs[i] for i in self._headed)]
        rest = placeholders([(x.shape, x.dtype) for x in like])[self._count :]
        outputs, heads = rest[: len(forward.outputs)], rest[len(forward.outputs) :]
        found = forward.gradients(dict(zip(self._headed, heads, strict=True)), self._wanted)
        known = {value: given for value, given in zip(forward.outputs, outputs, strict=True) if value.inputs}
        return Trace([*forward.inputs, *rest], substituted(found, known), {})


def gradient_of(forward: Computation, count: int, headed: tuple[int, ...], wanted: tuple[int, ...]) -> Computation:
    key = Gradient, count, headed, wanted
    found: Computation = forward.shared.get(key) or forward.shared.setdefault(key, Gradient(forward, *key[1:]))
    return found.on(forward.device)
