"""Folding the usual preparation of an image into a graph, with operators that MXNet has too."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from numpy.typing import NDArray as Array

from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc._models.interface import Pattern, TensorInfo
from graphc.symbol import Symbol


class Stem(NamedTuple):
    symbol: Symbol
    """It takes the place of the input, and reads a new variable of the same name."""
    params: dict[str, Array[Any]]
    takes: TensorInfo
    gives: TensorInfo


def stem_for(
    old: TensorInfo, taken: Container[str], mean: ArrayLike | None, scale: ArrayLike | None, bgr: bool, uint8_nhwc: bool
) -> Stem:
    """`old` is all that is known of the input, and `taken` the names that the graph has."""
    name, shape, dtype = old.name, old.shape, np.dtype(np.float32) if old.dtype is None else old.dtype
    if dtype.kind != "f":
        raise BadValueError(f"The input {name!r} is {dtype}, and only a floating-point input can be preprocessed.")
    steps = {what: _checked(what, given) for what, given in (("mean", mean), ("scale", scale)) if given is not None}
    if shape is None and (bgr or uint8_nhwc or any(values.size > 1 for values in steps.values())):
        shape = (None,) * 4
    shape = _with_channels(name, shape, {what: values.size for what, values in steps.items()}, bgr, uint8_nhwc)

    def fresh(role: str) -> str:
        unique = f"{name}_{role}"
        while unique in taken:
            unique += "_"
        return unique

    takes = TensorInfo(name, shape, dtype)
    if uint8_nhwc and shape is not None:
        takes = TensorInfo(name, (shape[0], *shape[2:], shape[1]), np.dtype(np.uint8))
    declared = None if takes.shape is None else tuple(n if isinstance(n, int) else 0 for n in takes.shape)
    x, params = sym.var(name, shape=declared, dtype=takes.dtype), {}
    if uint8_nhwc:
        x = sym.transpose(sym.Cast(x, dtype=dtype.name, name=fresh("cast")), axes=(0, 3, 1, 2), name=fresh("nchw"))
    if bgr:
        x = sym.reverse(x, axis=1, name=fresh("reverse"))
    for what, values in steps.items():
        extents = (1,) if values.size == 1 or shape is None else (1, values.size, *[1] * (len(shape) - 2))
        params[fresh(what)] = values.astype(dtype).reshape(extents)
        frozen = sym.var(fresh(what), shape=extents, dtype=dtype, lr_mult=0, wd_mult=0)
        apply = sym.broadcast_sub if what == "mean" else sym.broadcast_mul
        x = apply(x, frozen, name=fresh(f"apply_{what}"))
    return Stem(x, params, takes, TensorInfo(name, shape, dtype))


def _checked(what: str, given: Any) -> Array[np.float64]:
    try:
        values = np.asarray(given, np.float64).squeeze()
        if values.ndim <= 1 and values.size and np.isfinite(values).all():
            return values
    except (TypeError, ValueError):
        pass
    raise BadValueError(f"{what} is {given!r:.80}; give one finite number, or one for each channel.")


def _with_channels(name: str, shape: Pattern | None, sizes: dict[str, int], bgr: bool, nhwc: bool) -> Pattern | None:
    """The input's shape, with the number of channels that the options imply."""
    if nhwc and len(shape or ()) != 4:
        raise BadValueError(f"uint8_nhwc needs an input of 4 axes (N, C, H, W), but {name!r} has the shape {shape}.")
    for what, size in (sizes | {"bgr": 3 if bgr else 1}).items():
        if size > 1 and shape is not None:
            if len(shape) < 2 or (isinstance(shape[1], int) and shape[1] != size):
                raise BadValueError(f"{what} needs {size} channels on axis 1, but {name!r} has the shape {shape}.")
            shape = (shape[0], size, *shape[2:])
    return shape
