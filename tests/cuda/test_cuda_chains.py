"""Softmax, normalization and attention as single kernels, against numpy in float64."""

import re
from dataclasses import replace

import numpy as np
import pytest

from graphc._ir import composites, control, gradients, indexing, prim
from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.cuda import CudaError
from on_gpu import (
    LARGE,
    LONE,
    SMALL,
    TF32,
    assert_matches_interpreter,
    check,
    check_sizes,
    graph_of,
    launches,
    normal,
    ptx_of,
    run_on_gpu,
)

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow("simulates many kernels")


def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.exp(x.astype(float) - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def stores_nothing_between(program):
    return launches(program) == 1 and not program.plans[ARENA_SLOT].sizes


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((37, 3, 5), np.float32),  # Several rows to a warp.
        ((5, 772), np.float32),  # Four warps to a row, in vectors.
        pytest.param((19, 131), np.float64, marks=slow),
        pytest.param((3, 4099), np.float32, marks=slow),  # Too long for registers.
        pytest.param((1, 1000), np.float32, marks=slow),
    ],
)
def test_softmax_is_one_kernel(shape, dtype):
    x = normal(*shape, dtype=dtype) * 3
    program, _ = check(lambda x: [composites.softmax(x, [x.ndim - 1]) * 50], [softmax(x) * 50], x=x)
    assert stores_nothing_between(program)
    assert "shfl.sync" in ptx_of(program)


def test_a_short_row_is_read_once():
    x = normal(9, 128)
    program, _ = check(lambda x: [composites.softmax(x, [1])], [softmax(x)], x=x)
    assert re.findall(r"(?:ld|st)\.global\.v?\d?", ptx_of(program)) == ["ld.global.v4", "st.global.v4"]


def test_layer_normalization_is_one_kernel_each_way():
    x, scale, shift, grad = normal(3, 7, 300) + 2, normal(300), normal(1, 300)[0], normal(21, 300).reshape(3, 7, 300)
    deviation = np.sqrt(x.var(-1, float, keepdims=True) + 1e-5)
    unit, back = (x - x.mean(-1, float, keepdims=True)) / deviation, grad * scale
    back = (back - back.mean(-1, keepdims=True) - unit * (back * unit).mean(-1, keepdims=True)) / deviation

    def forward(x, scale, shift):
        return [
            composites.normalize(x, *(prim.full((3, 7, 1), n, x.dtype) for n in (1, 0)), [2], 1e-5)[0] * scale + shift
        ]

    def backward(x, scale, shift, grad):
        return gradients(forward(x, scale, shift), [grad], [x])

    assert stores_nothing_between(check(forward, [unit * scale + shift], x=x, scale=scale, shift=shift)[0])
    assert stores_nothing_between(check(backward, [back], x=x, scale=scale, shift=shift, grad=grad)[0])


def test_what_others_need_of_a_chain_is_stored():
    def compute(x, labels):
        logs = composites.log_softmax(x, [1])
        return [logs, prim.reduce_max(x, [1]), indexing.take_along(logs, labels, 1), prim.reduce_sum(logs, [0])]

    x, labels = normal(21, 21), np.arange(21)[::-1].reshape(21, 1).copy()
    logs = np.log(softmax(x))
    check(compute, [logs, x.max(1), np.take_along_axis(logs, labels, 1), logs.sum(0)], x=x, labels=labels)


def test_kernels_that_leave_their_row_stay_apart():
    def compute(x):
        top = prim.reduce_max(x, [1], True)
        return [x - prim.swap_last_axes(top), prim.slice(prim.exp(x - top), [0, 23], x.shape, [1, -1]) * top]

    x = normal(24, 24)
    top = x.max(1, keepdims=True)
    check(compute, [x - top.T, np.exp(x - top)[:, ::-1] * top], x=x)


def test_one_softmax_serves_every_length():
    cases = ({"x": normal(*shape)} for shape in ((6, 40), (1, 1), (11, 333)))
    program = check_sizes(lambda x: [composites.softmax(x, [1])], lambda x: [softmax(x)], *cases)
    assert stores_nothing_between(program)


def attend(q, k, v, mask):
    scores = prim.cast(prim.matmul(q, prim.swap_last_axes(k)), np.float32) / 6 + mask
    return [prim.matmul(prim.cast(composites.softmax(scores, [q.ndim - 1]), v.dtype), v)]


def attended(q, k, v, mask):
    return [softmax(q.astype(float) @ k.astype(float).swapaxes(-1, -2) / 6 + mask) @ v.astype(float)]


def heads(queries, keys, depth, width, dtype=np.float32):
    """The mask hides the first keys from each query, up to all but one."""
    q, k, v = normal(2, queries, depth, dtype=dtype), normal(2, keys, depth, dtype=dtype), normal(1, 2, keys, width)[0]
    mask = np.where(np.arange(keys) < np.arange(queries)[:, None] * 7 % keys, -np.inf, normal(queries, keys))
    return {"q": q, "k": k, "v": v.astype(dtype), "mask": mask.astype(np.float32)}


@pytest.mark.parametrize(
    ("sizes", "dtype", "target"),
    [
        ((70, 150, 36, 35), np.float32, LONE),
        pytest.param((70, 150, 40, 40), np.float16, LONE, marks=slow),
        pytest.param((37, 131, 19, 100), np.float16, SMALL, marks=slow),
        pytest.param((21, 64, 32, 128), np.float32, SMALL, marks=slow),
        pytest.param((5, 700, 8, 12), np.float32, LARGE, marks=slow),  # Alone, the second product would be split.
    ],
)
def test_attention_never_stores_its_scores(sizes, dtype, target):
    inputs = heads(*sizes, dtype)
    program, _ = check(attend, attended(**inputs), target, **inputs)
    assert stores_nothing_between(program)
    assert ("mma.sync" in ptx_of(program)) == (dtype == np.float16)
    assert dtype == np.float16 or ptx_of(program).count("bar.sync") == 2  # One pass, through two products.


def test_attention_is_joined_across_a_loop_that_makes_its_mask():
    def compute(q, k, v, mask):
        (doubled,) = control.loop(
            lambda _, carries, __: control.Turn([carries[0] * 2], [], None), 1, [mask], []
        ).carries
        return attend(q, k, v, doubled)

    inputs = heads(9, 20, 8, 8)
    program, _ = check(compute, attended(**inputs | {"mask": inputs["mask"] * 2}), **inputs)
    assert sum("matmul" in step.label for step in program.stages["run"]) == 1


@slow
def test_attention_in_tf32():
    inputs = heads(70, 150, 36, 64)
    program, _ = check(attend, attended(**inputs), TF32, tolerance=np.float16, **inputs)
    assert stores_nothing_between(program)
    assert "tf32" in ptx_of(program)


@slow
def test_one_attention_serves_every_length_and_keeps_nan():
    odd = heads(70, 131, 16, 24)
    odd["mask"][1], odd["mask"][2, 130], odd["mask"][3, 70] = -np.inf, np.nan, np.inf
    assert np.isnan(attended(**odd)[0][0, :, 0]).nonzero()[0].tolist() == [1, 2, 3]
    assert stores_nothing_between(check_sizes(attend, attended, heads(20, 33, 16, 24), heads(1, 1, 16, 24), odd))


@slow
def test_any_chain_between_products_is_one_kernel():
    def compute(q, k, v, mask):
        scores = prim.maximum(prim.matmul(q, prim.swap_last_axes(k)), mask)
        spread = scores - prim.reduce_min(scores, [2], True)
        return [
            prim.matmul(spread / prim.reduce_sum(spread * spread, [2], True), v) * prim.reduce_max(spread, [2], True)
        ]

    inputs = heads(21, 70, 12, 9)
    assert stores_nothing_between(assert_matches_interpreter(graph_of(compute, **inputs), inputs))


@slow
@pytest.mark.parametrize("sizes", [None, (9, 70, 8, 8)], ids=["softmax", "attention"])
def test_a_chain_without_its_barriers_is_caught(simulated_gpu, sizes):
    inputs = heads(*sizes) if sizes else {"x": normal(3, 600)}
    graph = graph_of(attend if sizes else lambda x: [composites.softmax(x, [1])], **inputs)
    program = assert_matches_interpreter(graph, inputs)
    (code,) = program.code
    damaged = replace(program, code=(replace(code, ptx=re.sub(r"bar\.sync\s+0;", "", code.ptx), _loaded={}),))
    with pytest.raises(CudaError, match="race"):
        run_on_gpu(damaged, inputs, {"out0": normal(*graph.results[0].shape)})
