"""Operators that read or write at positions which are data."""

import math

import numpy as np

from operator_cases.table import Case, fixed, generates

_INDICES = "it makes indices"


@generates("take")
def take(d):
    x = d.data(1, 3)
    axis = d.axis(x.ndim)
    indices = d.indices(-2, x.shape[axis] + 1, *d.ints(d.int(1, 2), 1, 4))
    return Case(x, indices, axis=axis, **d.some(mode=d.pick("clip", "wrap")))


@generates("Embedding", "_contrib_SparseEmbedding")
def embedding(d):
    words, width = d.shape(2, 2)
    indices = d.indices(0, words - 1, *d.shape(1, 2))
    return Case(indices, d.normal(words, width), input_dim=words, output_dim=width)


@generates("_sparse_retain")
def retain(d):
    x = d.data(2, 3)
    return Case(x, np.array(d.indices(0, len(x) - 1, 2), np.int64))


@generates("_contrib_getnnz", no_gradient="it counts")
def count_stored(d):
    return Case(fixed(np.rint(d.data(2, 2))), **d.some(axis=1))


@generates("batch_take")
def batch_take(d):
    x = d.data(2, 2)
    return Case(x, np.array(d.indices(0, x.shape[1] - 1, len(x)), np.int32))


@generates("pick")
def pick(d):
    x = d.data(2)
    axis = d.axis(x.ndim)
    indices = d.indices(-2, x.shape[axis] + 1, *x.sum(axis, keepdims=d.flag()).shape)
    return Case(x, indices, axis=axis, **d.some(keepdims=d.flag(), mode=d.pick("clip", "wrap")))


@generates("fill_element_0index")
def fill_element(d):
    x = d.data(2, 2)
    return Case(x, d.normal(len(x)), d.indices(0, x.shape[1] - 1, len(x)))


@generates("one_hot")
def one_hot(d):
    depth = d.int(1, 5)
    values = d.some(on_value=d.real(0, 3), off_value=d.real(-3, 0))
    return Case(d.indices(-1, depth, *d.shape(1, 3)), depth=depth, **values)


@generates("gather_nd")
def gather_nd(d):
    x, places = d.data(), d.ints(d.int(1, 2), 1, 4)
    return Case(x, fixed([d.indices(0, n - 1, *places) for n in x.shape[: d.int(1, x.ndim)]]))


@generates("scatter_nd", "_scatter_set_nd")
def scatter_nd(d):
    shape = d.shape()
    indexed = shape[: d.int(1, len(shape))]
    distinct = d.sample(d.int(1, min(math.prod(indexed), 6)), math.prod(indexed))
    inputs = d.normal(len(distinct), *shape[len(indexed) :]), fixed(np.unravel_index(distinct, indexed))
    return Case(*[d.normal(*shape)] * ("set" in d.name), *inputs, shape=shape)


@generates("_contrib_index_copy")
def index_copy(d):
    x = d.data(2)
    rows = d.sample(d.int(1, len(x)), len(x))
    return Case(x, np.array(rows, np.int64), d.normal(len(rows), *x.shape[1:]))


@generates("_contrib_boolean_mask")
def boolean_mask(d):
    x = d.data(2)
    mask = d.indices(0, 1, len(x))
    mask[d.int(0, len(x) - 1)] = 1
    return Case(x, mask)


@generates("_contrib_index_array", no_gradient=_INDICES)
def index_array(d):
    x = fixed(d.data(1, 3))
    return Case(x, **d.some(axes=d.axes(x.ndim)))


@generates("_ravel_multi_index", "_unravel_index", no_gradient=_INDICES)
def ravel(d):
    shape = d.shape()
    flat = d.rng.integers(0, math.prod(shape), d.int(1, 6))
    return Case(fixed(flat if "unravel" in d.name else np.unravel_index(flat, shape)), shape=shape)


@generates("SequenceLast", "SequenceMask", "SequenceReverse")
def sequence(d):
    x, axis = d.data(3), 0 if d.name == "SequenceReverse" else d.int(0, 1)
    attrs = d.some(value=d.real(-2, 2)) if d.name == "SequenceMask" else {}
    if not d.int(0, 3):
        return Case(x, axis=axis, **attrs)
    return Case(x, d.indices(1, x.shape[axis], x.shape[1 - axis]), axis=axis, use_sequence_length=True, **attrs)
