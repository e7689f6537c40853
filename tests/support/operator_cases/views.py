"""Operators that rearrange elements, and those that make them from nothing."""

import math

from operator_cases.table import Case, fixed, generates

_NO_INPUT = "it has no input"


@generates("Reshape")
def reshape(d):
    x = d.data(2)
    first, rank = x.shape[0], x.ndim
    factor = d.pick(*(n for n in range(1, first + 1) if first % n == 0))
    codes = [(0, -1), (-1, 0), (-3, -2), (-1,), (-2, 1), (-4, factor, -1, -2), (-4, -1, factor, -2), x.shape[::-1]]
    codes += [(0, -3, -2), (-3, -1)] * (rank > 2)
    if d.int(0, 3):
        return Case(x, shape=d.pick(*codes))
    return Case(x, shape=d.pick((-1, 0), (0, -1), (-2, -3), (-1, 1, 0)), reverse=True)


@generates("reshape_like")
def reshape_like(d):
    x = d.data()
    if d.flag():
        return Case(x, fixed(x.T))
    begin = d.int(0, x.ndim - 1)
    end = d.int(begin + 1, x.ndim)
    like = fixed(d.normal(2, math.prod(x.shape[begin:end]), 1, 3))
    return Case(x, like, lhs_begin=d.signed(begin, x.ndim), lhs_end=end, rhs_begin=1, rhs_end=d.pick(2, 3, -1))


@generates("Flatten", "shape_array", "size_array")
def plain(d):
    return Case(d.data() if d.name == "Flatten" else fixed(d.data()))


@generates("expand_dims")
def expand_dims(d):
    x = d.data()
    return Case(x, axis=d.axis(x.ndim + 1))


@generates("squeeze")
def squeeze(d):
    x = d.data(2)
    x = x if 1 in x.shape else x[:, None]
    return Case(x, **d.some(axis=d.signed(x.shape.index(1), x.ndim)))


@generates("transpose")
def transpose(d):
    x = d.data()
    return Case(x, **d.some(axes=d.sample(x.ndim, x.ndim)))


@generates("SwapAxis")
def swap_axes(d):
    x = d.data(2)
    return Case(x, dim1=d.axis(x.ndim), dim2=d.axis(x.ndim))


def _ranges(d, shape):
    """Slices that are not empty, as attributes and as an index."""
    slices = []
    for n in shape[: d.int(1, len(shape))]:
        low, step = d.int(0, n - 1), d.pick(1, 1, 2, 3, -1, -2)
        high = d.int(low + 1, n)
        begin, end = (low, high) if step > 0 else (high - 1, low - 1)
        end = None if end in (-1, n) else d.signed(end, n)
        slices.append(slice(d.pick(None, d.signed(begin, n), begin), end, step))
    begin, end, step = zip(*((s.start, s.stop, s.step) for s in slices), strict=True)
    return {"begin": begin, "end": end} | ({"step": step} if set(step) != {1} else {}), tuple(slices)


@generates("slice", "_slice_assign", "_slice_assign_scalar")
def strided(d):
    x = d.data()
    attrs, index = _ranges(d, x.shape)
    if d.name == "_slice_assign":
        return Case(x, d.normal(*x[index].shape), **attrs)
    return Case(x, **attrs, **({} if d.name == "slice" else {"scalar": d.real(-2, 2)}))


@generates("slice_axis")
def slice_axis(d):
    x = d.data()
    axis = d.axis(x.ndim)
    n = x.shape[axis]
    begin = d.int(0, n - 1)
    end = d.int(begin + 1, n)
    return Case(x, axis=axis, begin=d.signed(begin, n), end=d.pick(end, end - n or None))


@generates("slice_like")
def slice_like(d):
    x = d.data()
    return Case(x, fixed(d.normal(*(d.int(1, n) for n in x.shape))), **d.some(axes=d.axes(x.ndim)))


@generates("SliceChannel")
def split(d):
    x = d.data(2)
    axis = d.axis(x.ndim)
    parts = d.pick(*(n for n in range(1, 7) if x.shape[axis] % n == 0))
    return Case(x, axis=axis, num_outputs=parts, squeeze_axis=parts == x.shape[axis] and d.flag())


@generates("_split_v2")
def split_v2(d):
    x = d.data(2)
    axis = d.axis(x.ndim)
    n = x.shape[axis]
    if d.flag():
        parts = d.pick(*(k for k in range(1, 7) if n % k == 0))
        return Case(x, axis=axis, indices=(), sections=parts, squeeze_axis=parts == n and d.flag())
    return Case(x, axis=axis, indices=(0, *sorted(1 + cut for cut in d.sample(d.int(0, min(n - 1, 3)), n - 1))))


@generates("Concat")
def concat(d):
    x = d.data()
    axis = d.int(0, x.ndim - 1)
    others = [d.normal(*x.shape[:axis], d.pick(1, 2, x.shape[axis]), *x.shape[axis + 1 :]) for _ in range(d.int(0, 3))]
    return Case(x, *others, dim=d.signed(axis, x.ndim))


@generates("_rnn_param_concat")
def parameter_concat(d):
    return Case(*(d.data(1, 1) for _ in range(d.int(1, 4))), dim=0)


@generates("stack")
def stack(d):
    shape = d.shape(1, 3)
    return Case(*(d.normal(*shape) for _ in range(d.int(1, 3))), **d.some(axis=d.axis(len(shape) + 1)))


@generates("reverse")
def reverse(d):
    x = d.data()
    return Case(x, axis=d.sample(d.int(1, x.ndim), x.ndim))


@generates("tile")
def tile(d):
    return Case(d.data(1, 3), reps=d.ints(d.int(1, 4), 1, 2))


@generates("repeat")
def repeat(d):
    x = d.data()
    return Case(x, repeats=d.int(1, 3), **d.some(axis=d.axis(x.ndim)))


@generates("Pad")
def pad(d):
    x, mode = d.data(4, 5), d.pick("constant", "edge", "reflect")
    widths = [width for n in x.shape[2:] for width in d.ints(2, 0, min(n - 1, 3) if mode == "reflect" else 3)]
    return Case(x, mode=mode, pad_width=(0, 0, 0, 0, *widths), **d.some(constant_value=d.real(-2, 2)))


@generates("broadcast_axis", "broadcast_to", "broadcast_like")
def broadcast(d):
    x = d.data()
    x = x if 1 in x.shape else x[:, None]
    axis, size = x.shape.index(1), d.int(1, 4)
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    if d.name == "broadcast_axis":
        return Case(x, axis=axis, size=size)
    if d.name == "broadcast_to":
        return Case(x, shape=tuple(n if i == axis else d.pick(0, n) for i, n in enumerate(shape)))
    if d.flag():
        return Case(x, fixed(d.normal(*shape)))
    return Case(x, fixed(d.normal(2, size)), lhs_axes=(d.signed(axis, x.ndim),), rhs_axes=(d.pick(1, -1),))


@generates("depth_to_space", "space_to_depth")
def blocks(d):
    (n, c, h, w), size = d.shape(4, 4), d.int(1, 3)
    deep, wide = (n, c * size**2, h, w), (n, c, h * size, w * size)
    return Case(d.normal(*(deep if d.name == "depth_to_space" else wide)), block_size=size)


@generates("diag")
def diag(d):
    x = d.data()
    if x.ndim == 1:
        return Case(x, k=d.int(-2, 2))
    first, second = d.sample(2, x.ndim) if x.ndim > 2 else (0, 1)
    k = d.int(1 - x.shape[first], x.shape[second] - 1)
    return Case(x, k=k, axis1=d.signed(first, x.ndim), axis2=d.signed(second, x.ndim))


@generates("Crop")
def crop(d):
    x = d.data(4, 4)
    size = tuple(d.int(1, n) for n in x.shape[2:])
    offset = tuple(d.int(0, n - kept) for n, kept in zip(x.shape[2:], size, strict=True))
    place = d.pick({"offset": offset}, {"center_crop": True})
    return Case(x, h_w=size, **place) if d.flag() else Case(x, fixed(d.normal(1, 2, *size)), **place)


@generates("_zeros", "_ones", "_full", "_zeros_without_dtype", no_gradient=_NO_INPUT)
def constant(d):
    value = {"value": d.int(0, 9)} if d.name == "_full" else {}
    dtype = {} if "without" in d.name else d.some(dtype=d.pick("float64", "int32", "uint8"))
    return Case(shape=d.shape(), **value, **dtype)


@generates("_arange", no_gradient=_NO_INPUT)
def arange(d):
    start, step = d.int(-3, 3), d.pick(1, 0.5, -2, 0.75)
    return Case(start=start, stop=start + step * d.real(1, 9), step=step, **d.some(repeat=d.int(1, 3)))


@generates("_linspace", no_gradient=_NO_INPUT)
def linspace(d):
    return Case(start=d.real(-3, 3), stop=d.real(-3, 3), num=d.int(2, 9), endpoint=d.flag())


@generates("_eye", no_gradient=_NO_INPUT)
def eye(d):
    return Case(N=d.int(1, 5), **d.some(M=d.int(1, 5), k=d.int(-2, 2)))


@generates("_contrib_arange_like")
def arange_like(d):
    x = fixed(d.data())
    return Case(x, **d.some(start=d.real(-2, 2), step=d.real(0.5, 2), axis=d.axis(x.ndim)))
