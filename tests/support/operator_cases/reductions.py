"""Operators that combine or order the elements along axes."""

import numpy as np

from operator_cases.table import Case, fixed, generates


@generates("sum", "mean", "prod", "max", "min", "nansum", "nanprod", "_square_sum")
def reduction(d):
    x = d.data()
    if "prod" in d.name:
        x = np.sign(x) * d.within(0.8, 1.25, *x.shape)
    axes = d.axes(x.ndim)
    return Case(x, **d.some(axis=axes, keepdims=d.flag(), exclude=len(axes) < x.ndim and d.flag()))


@generates("norm")
def norm(d):
    x = d.data()
    return Case(x, **d.some(ord=d.int(1, 2), axis=d.axes(x.ndim)[:2], keepdims=d.flag()))


@generates("moments")
def moments(d):
    x = d.data(2)
    return Case(x, axes=d.axes(x.ndim), **d.some(keepdims=d.flag()))


@generates("argmax", "argmin")
def arg_extreme(d):
    x = d.data()
    return Case(x, **d.some(axis=d.axis(x.ndim), keepdims=d.flag()))


@generates("argmax_channel")
def argmax_channel(d):
    return Case(d.data(2, 2))


@generates("cumsum")
def cumsum(d):
    x = d.data()
    return Case(x, **d.some(axis=d.axis(x.ndim)))


@generates("sort", "argsort")
def sort(d):
    x = d.data()
    return Case(x, axis=d.pick(d.axis(x.ndim), d.axis(x.ndim), None), **d.some(is_ascend=d.flag()))


@generates("topk")
def topk(d):
    x = d.data()
    axis = d.pick(d.axis(x.ndim), d.axis(x.ndim), None)
    k = d.int(1, x.size if axis is None else x.shape[axis])
    returned = d.pick("value", "value", "indices", "mask", "both")
    return Case(x, axis=axis, k=k, ret_typ=returned, **d.some(is_ascend=d.flag()))


@generates("softmax", "log_softmax", "softmin")
def softmax(d):
    x = d.data()
    axis, attrs = d.axis(x.ndim), d.some(temperature=d.real(0.5, 3))
    if d.name != "softmax" or x.ndim == 1 or d.flag():
        return Case(x, axis=axis, **attrs)
    lengths = np.array(d.indices(1, x.shape[axis], *x.sum(axis).shape), np.int32)
    return Case(x, lengths, axis=axis, use_length=True, **attrs)


@generates("SoftmaxActivation")
def softmax_activation(d):
    x = d.data(2)
    return Case(x, mode=d.pick("instance", "channel") if x.ndim > 2 else "instance")


@generates("_histogram", no_gradient="it counts")
def histogram(d):
    x = d.data()
    if d.flag():
        return Case(x, bin_cnt=d.int(1, 6), range=(d.real(-2, -0.5), d.real(0.5, 2)))
    return Case(x, fixed(np.sort(d.normal(d.int(2, 6)))))


@generates("_contrib_allclose", no_gradient="it gives a truth value")
def allclose(d):
    x = d.data()
    return Case(x, x + d.normal(*x.shape) * d.pick(1e-4, 1), **d.some(rtol=0.01, atol=0.01))
