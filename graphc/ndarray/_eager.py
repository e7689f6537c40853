"""Running one operator at once: on the numpy interpreter while that is quick, and otherwise as generated code."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphc import _seeds
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir import DType, Graph, Shape, Value, evaluate, prim, topological_order
from graphc._ops import RANDOM_KEY, REGISTRY, Lowering, Operator, apply, parse_call, sized
from graphc._ops.updates.base import SETTINGS_KEY, Update
from graphc._program import ProgramFamily, instantiate
from graphc_runtime import Tensor

# Past either bound, a handful of calls repay the time that compiling takes.
_MOST_INTERPRETED_ELEMENTS = 1 << 20
_MOST_INTERPRETED_PRODUCTS = 1 << 26
_MOST_COSTLY_ELEMENTS = 1 << 11
_COSTLY = {"philox", "erf", "erfinv", "gamma", "lgamma"}

Signature = tuple[tuple[tuple[int, ...], DType], ...]


class _Plan(NamedTuple):
    """An operator lowered for inputs of certain shapes and dtypes."""

    outputs: list[Value]
    """The operator's own, and then the new contents of the inputs in `updated`."""
    shapes: list[tuple[int, ...]]
    updated: list[int]
    is_random: bool
    is_heavy: bool


def _mode_is_compiled() -> bool:
    mode = os.environ.get("GRAPHC_EAGER") or "auto"
    if mode not in ("auto", "compiled"):
        raise BadValueError(f"GRAPHC_EAGER is {mode!r}; use 'auto' or 'compiled'.")
    return mode == "compiled"


def parse(name: str, attributes: Mapping[str, Any]) -> Operator:
    return parse_call(REGISTRY[name], attributes, Tensor).operator


@functools.cache
def plain(name: str) -> Operator:
    """The operator with default attributes."""
    return parse(name, {})


def _lower(operator: Operator, signature: Sequence[tuple[Shape, DType]]) -> tuple[list[Value], list[int], Lowering]:
    inputs = [prim.placeholder(f"input{i}", shape, dtype) for i, (shape, dtype) in enumerate(signature)]
    context = Lowering(is_train=False)
    outputs = apply(operator, inputs, context)
    updated = [position for position, value in enumerate(inputs) if value in context.updates]
    return [*outputs, *(context.updates[inputs[position]] for position in updated)], updated, context


def _concrete(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape))


def _products(value: Value) -> int:
    """The multiplications of a contraction."""
    if value.op == "matmul":
        return math.prod(_concrete((*value.shape, value.inputs[0].shape[-1])))
    result = value if value.op == "conv" else value.inputs[0]
    return math.prod(_concrete((*result.shape, *value.inputs[1].shape[1:])))


@functools.lru_cache(maxsize=2048)
def _plan(operator: Operator, signature: Signature) -> _Plan:
    if any(dtype.name == "bfloat16" for _, dtype in signature):
        raise UnsupportedError(f"{operator.name} does not support bfloat16 yet; convert with x.astype('float32').")
    outputs, updated, context = _lower(operator, signature)
    values = topological_order(outputs)
    elements = max(math.prod(_concrete(value.shape)) for value in values) if values else 0
    products = sum(_products(value) for value in values if value.op in prim.CONTRACTIONS)
    is_heavy = elements > _MOST_INTERPRETED_ELEMENTS or products > _MOST_INTERPRETED_PRODUCTS
    is_heavy |= any(value.op in ("routine", "loop") for value in values)  # The interpreter crawls through these.
    is_heavy |= elements > _MOST_COSTLY_ELEMENTS and any(value.op in _COSTLY for value in values)
    return _Plan(outputs, [_concrete(value.shape) for value in outputs], updated, context.streams > 0, is_heavy)


@functools.lru_cache(maxsize=256)
def _family(operator: Operator, ranks_and_dtypes: tuple[tuple[int, DType], ...]) -> ProgramFamily:
    def build(shapes: Mapping[str, Shape]) -> Graph:
        signature = [(shapes[f"input{i}"], dtype) for i, (_, dtype) in enumerate(ranks_and_dtypes)]
        outputs, _, _ = _lower(operator, signature)
        return Graph({"forward": {f"output{i}": value for i, value in enumerate(outputs)}})

    return ProgramFamily(build)


def _signature(inputs: Sequence[Tensor]) -> Signature:
    return tuple((tensor.array.shape, tensor.array.dtype) for tensor in inputs)


def output_shapes(operator: Operator, inputs: Sequence[Tensor]) -> list[tuple[int, ...]]:
    """What `call` would return, without running. Dtypes play no part."""
    return _plan(operator, tuple((tensor.array.shape, np.dtype(np.float32)) for tensor in inputs)).shapes


def call(operator: Operator, inputs: Sequence[Tensor], out: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
    """Update the operator's states and return its outputs, in `out` if that is given. It may overlap the inputs."""
    if operator.counted_axis is not None:
        operator, inputs = sized.resolved(operator, inputs, call)
    tensors = {f"input{i}": tensor for i, tensor in enumerate(inputs)}
    if isinstance(operator, Update):
        operator, settings = operator.fed()
        tensors[SETTINGS_KEY] = Tensor(settings)
    plan = _plan(operator, _signature(inputs))
    if out is not None:
        _check_destinations(operator, plan, out)
    if plan.is_random:
        tensors[RANDOM_KEY] = Tensor(_seeds.next_key())
    results: Sequence[Tensor]
    if plan.is_heavy or _mode_is_compiled():
        overlaps = any(np.may_share_memory(a.array, b.array) for a in out or () for b in inputs)
        if out is not None and not overlaps and not plan.updated:
            return _run_compiled(operator, inputs, tensors, out)
        fresh = [Tensor(np.empty(shape, value.dtype)) for shape, value in zip(plan.shapes, plan.outputs, strict=True)]
        results = _run_compiled(operator, inputs, tensors, fresh)
    else:
        arrays = evaluate(plan.outputs, {name: tensor.array for name, tensor in tensors.items()})
        results = [Tensor(array.copy()) for array in arrays]  # They may be views of the inputs.
    results, states = results[: operator.output_count], results[operator.output_count :]
    for target, result in zip([*(inputs[i] for i in plan.updated), *(out or ())], [*states, *results], strict=False):
        target.array[...] = result.array
        target.touch()
    return results if out is None else out


def _check_destinations(operator: Operator, plan: _Plan, out: Sequence[Tensor]) -> None:
    made = tuple((shape, value.dtype) for shape, value in zip(plan.shapes, plan.outputs, strict=True))
    made = made[: operator.output_count]
    if made != _signature(out):
        wanted, given = (", ".join(f"{dtype} {shape}" for shape, dtype in side) for side in (made, _signature(out)))
        raise BadValueError(f"{operator.name} gives {wanted}, which cannot be written into {given}.")


def _run_compiled(
    operator: Operator, inputs: Sequence[Tensor], tensors: Mapping[str, Tensor], outputs: Sequence[Tensor]
) -> Sequence[Tensor]:
    family = _family(operator, tuple((tensor.array.ndim, tensor.array.dtype) for tensor in inputs))
    program = family.program_for({f"input{i}": tensor.array.shape for i, tensor in enumerate(inputs)})
    instantiate(program, {**tensors, **{f"output{i}": tensor for i, tensor in enumerate(outputs)}}).run("forward")
    return outputs
