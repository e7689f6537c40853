"""The routines and host calls that many operators share, as ONNX nodes. Each is known by its name."""

from collections.abc import Callable, Sequence

import numpy as np

from graphc._ir import Value, prim
from graphc.onnx._export.builder import like, node, vector
from graphc.onnx._export.elementwise import computed_in
from graphc.onnx._export.rules.routines import ROUTINES


def _best(call: Value, descending: bool) -> Value:
    """TopK keeps equal elements in order, as we do, but leaves NaN's place open. So NaN is given the largest key."""
    (rows,), (shape, _) = call.inputs, call.attrs.specs[0]
    if rows.dtype.kind == "f":
        finite = prim.minimum(rows, float(np.finfo(rows.dtype).max))
        keys = prim.select(prim.equal(rows, rows), finite, np.inf)
    elif rows.dtype == np.uint64:
        keys = prim.cast(rows, prim.INDEX)
    else:
        keys = prim.cast(rows, computed_in(rows.dtype))
    specs = [(shape, keys.dtype), (shape, prim.INDEX)]
    return node("TopK", [keys, vector(shape[1:])], specs, axis=1, largest=int(descending))[1]


def _cumsum(call: Value, reverse: bool) -> Value:
    (x,) = call.inputs
    wide = prim.cast(x, prim.INDEX if x.dtype == np.uint64 else computed_in(x.dtype))
    return prim.cast(like(wide, "CumSum", wide, np.int64(1), reverse=int(reverse)), x.dtype)


def _true_positions(call: Value) -> Value:
    shape, dtype = call.attrs.specs[0]
    return prim.reshape(node("NonZero", call.inputs, [((1, *shape), dtype)])[0], shape)


def _refuse_index(call: Value) -> Value:
    """Make the runtime fail too, with an index that is out of range."""
    return like(call.inputs[0], "Gather", [0], prim.maximum(prim.absolute(call.inputs[0]), 1))


_SHARED: dict[str, Callable[..., Value]] = {
    "argsort": _best,
    "top k": _best,
    "cumsum": _cumsum,
    "true positions": _true_positions,
}


def results_of(call: Value) -> Sequence[Value] | None:
    """The results of a "routine" or a "host_call", or None if ONNX cannot express it."""
    name = call.attrs.name
    if call.op == "host_call":
        return [_refuse_index(call)] if name == "refuse an index" else None
    if name in _SHARED:
        return [_SHARED[name](call, **call.attrs.settings)]
    return ROUTINES[name](*call.inputs, **call.attrs.settings) if name in ROUTINES else None
