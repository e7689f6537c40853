"""The functions and methods of arrays that prepare their arguments before they call an operator."""

from collections.abc import Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._ops.slicing import split_attributes
from graphc._ops.slots import axis_of
from graphc.ndarray._array import NDArray
from graphc.ndarray._operators import function_for

Bounds = Sequence[int | None]


def histogram(a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None) -> list[NDArray]:
    """The int64 count of elements in each bin, and the bins' edges.

    `bins` is an array of rising edges, or a number of equal bins over `range`. With no `range` they span the data, and
    both results are float32.
    """
    count = function_for("_histogram")
    if isinstance(bins, NDArray):
        return list(count(a, bins))
    if range is not None:
        return list(count(a, bin_cnt=bins, range=range))
    span = (float(a.min()), float(a.max())) if a.size else (0, 1)
    return [x.astype("float32") for x in count(a.astype("float64"), bin_cnt=bins, range=span)]


def split_v2(ary: NDArray, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> Any:
    """Cut `axis` into a number of equal parts, or before each of some places. A single part is not put in a list."""
    attributes = split_attributes(indices_or_sections)
    extent = ary.shape[axis_of(axis, ary.ndim)]
    if attributes["sections"] and extent % attributes["sections"]:
        raise BadValueError(f"An axis of extent {extent} has no {indices_or_sections} equal parts; give the places.")
    return function_for("_split_v2")(ary, axis=axis, squeeze_axis=squeeze_axis, **attributes)


def moveaxis(tensor: NDArray, source: int | Sequence[int], destination: int | Sequence[int]) -> NDArray:
    """A copy with the axes `source` at the places `destination`. The other axes keep their order."""
    old, new = (
        [axis_of(axis, tensor.ndim) for axis in (axes if isinstance(axes, Sequence) else [axes])]
        for axes in (source, destination)
    )
    if not len(set(old)) == len(old) == len(new) == len(set(new)):
        raise BadValueError(f"source {source} and destination {destination} must name as many axes, and each once.")
    moved, others = dict(zip(new, old, strict=True)), (axis for axis in range(tensor.ndim) if axis not in old)
    order = [moved[place] if place in moved else next(others) for place in range(tensor.ndim)]
    result: NDArray = function_for("transpose")(tensor, order)
    return result


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill the matrix `out` with `one_hot` of the vector `indices`."""
    function_for("one_hot")(indices, out.shape[-1], dtype=out.dtype, out=out)
    return out


def broadcast_to(self: NDArray, shape: Sequence[int]) -> NDArray:
    """A copy whose axes of extent 1 are repeated to give `shape`, which may add leading axes."""
    padded = self._view_as((1,) * (len(shape) - self.ndim) + self.shape)
    result: NDArray = function_for("broadcast_to")(padded, shape)
    return result


def broadcast_like(self: NDArray, other: NDArray) -> NDArray:
    """`broadcast_to` the shape of `other`."""
    return broadcast_to(self, other.shape)


def slice_assign(self: NDArray, rhs: NDArray, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
    """Write `rhs` over the part that `slice` would take, and return this array."""
    function_for("_slice_assign")(self, rhs, begin, end, step, out=self)
    return self


def slice_assign_scalar(self: NDArray, value: float, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
    """Write `value` all over the part that `slice` would take, and return this array."""
    function_for("_slice_assign_scalar")(self, value, begin, end, step, out=self)
    return self


for _method in (broadcast_to, broadcast_like, slice_assign, slice_assign_scalar, split_v2):
    setattr(NDArray, _method.__name__, _method)
