"""What numpy does for arrays on the host, as kernels: converting, broadcasting, and reading and writing parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._ir import Value, prim
from graphc.ndarray._computation import Computation, Trace
from graphc.ndarray._dtypes import converted
from graphc.ndarray._layout import Absent
from graphc.ndarray._plans import plan_for, signature_of
from graphc.ndarray._positions import PICKED, PLACED, flat_positions
from graphc_runtime import Tensor, placing
from graphc_runtime.tensor import address_of


class Spread(Computation):
    """Values under the shape and dtype of a second input, which is not read."""

    name = "assignment"

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        values, like = inputs
        return Trace(inputs, [prim.broadcast_to(prim.cast(values, like.dtype), like.shape)], {})


_SPREAD = Spread()


def _terms(tensor: Tensor, key: Any, part: Array[Any]) -> list[Tensor]:
    """Offsets and steps are data, so that other ones compile nothing."""
    if not np.may_share_memory(part, tensor.form):
        return [flat_positions(tensor.shape, key, part.shape)]
    steps = (stride // part.itemsize for stride in part.strides)
    lines = [np.arange(n, dtype=np.int64) * step for n, step in zip(part.shape, steps, strict=True)]
    lines[0] += (address_of(part) - address_of(tensor.form)) // part.itemsize
    return list(map(Tensor, lines))


def _run(computation: Computation, device: int | None, inputs: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
    return plan_for(computation.on(device), signature_of(inputs)).runner.run(inputs, None, [out])[0]


def pick(tensor: Tensor, key: Any, part: Array[Any]) -> Tensor:
    """`part` is `tensor.form[key]`, with at least one axis."""
    if not part.size:
        return placing.empty(part.shape, part.dtype, tensor.device)
    return _run(PICKED, tensor.device, [tensor, *_terms(tensor, key, part)])


def place(tensor: Tensor, key: Any, part: Array[Any], values: Tensor | Array[Any]) -> None:
    """`part` is `tensor.form[key]`, to which `values` broadcast once their surplus axes are dropped."""
    if not part.size:
        return
    if np.may_share_memory(part, tensor.form) and part.flags.c_contiguous:
        spread(tensor.view(part), values)
    else:
        inputs = [tensor, *_terms(tensor, key, part), _fitted(values, tensor, part.ndim)]
        _run(PLACED, tensor.device, inputs, tensor)


def spread(target: Tensor, values: Tensor | Array[Any]) -> None:
    """Fill all of `target`."""
    source = _fitted(values, target, target.form.ndim)
    if source.device is None and source.form.size == 1:
        target.fill(source.array.flat[0])
    elif source.form.size == target.form.size and source.dtype == target.dtype:
        target.assign(source)
    else:
        _run(_SPREAD, target.device, [source, Absent(target.shape, target.dtype)], target)


def _fitted(values: Tensor | Array[Any], target: Tensor, ndim: int) -> Tensor:
    """With at most `ndim` axes, and if it is on the host, in the target's dtype."""
    if isinstance(values, Tensor) and values.device is None and values.dtype != target.dtype:
        values = values.array
    if not isinstance(values, Tensor):
        values = Tensor(np.require(converted(values, target.dtype), requirements=["C", "A"]))
    surplus = values.form.ndim - ndim
    return values.reshaped(values.shape[surplus:]) if surplus > 0 else values
