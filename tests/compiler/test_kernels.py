"""Kernels against their definitions, at sizes that take several tiles and blocks and fit none of them."""

import math
import platform
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from graphc._ir import Graph, Window, composites, gradients, prim
from graphc._program.build import build_program
from graphc_kernels.target import describe_target, host_target
from guarded import assert_close, assert_matches_interpreter, run_guarded


def check(function, want, target=None, **inputs):
    """`function` of placeholders gives the arrays `want`."""
    results = function(*(prim.placeholder(name, x.shape, x.dtype) for name, x in inputs.items()))
    graph = Graph({"run": {f"out{i}": x for i, x in enumerate(results)}})
    want = {name: np.asarray(w, x.dtype) for (name, x), w in zip(graph.stages["run"].items(), want, strict=True)}
    found = run_guarded(build_program(lambda: graph, {}, target), inputs, want)
    for name, got in found.items():
        assert_close(got, want[name], name)
    return list(found.values())


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("batch", "size", "ins", "outs", "kernel", "step", "gap", "pad", "groups"),
    [
        (2, 39, 3, 19, 7, 2, 1, 3, 1),
        (1, 7, 400, 70, 3, 1, 1, 1, 1),  # Blocks of the depth, and prefetching.
        (9, 17, 16, 16, 3, 1, 1, 1, 1),  # The weight gradient is split among threads.
        (1, 3, 2051, 9, 1, 1, 1, 1, 1),  # Uneven halves of the depth, with rows in the padding.
        (2, 15, 150, 131, 1, 2, 1, 0, 1),
        (2, 14, 24, 30, 3, 3, 2, 2, 3),
        (2, 37, 43, 43, 3, 1, 1, 1, 43),
        (3, 30, 20, 20, 5, 2, 2, 3, 20),
        (2, 9, 6, 12, 2, 1, 1, 3, 6),
        (2, 9, 10, 1, 3, 1, 1, 1, 1),
    ],
)
def test_convolution_and_both_gradients(batch, size, ins, outs, kernel, step, gap, pad, groups):
    x, w = normal(batch, ins, size, size + 1), normal(outs, ins // groups, kernel, kernel)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    padded = padded.reshape(batch, groups, -1, *padded.shape[2:])
    spread, reach = np.zeros_like(padded), ((kernel - 1) * gap + 1,) * 2
    windows, spread_windows = (
        sliding_window_view(image, reach, (3, 4), writeable=True)[:, :, :, ::step, ::step, ::gap, ::gap]
        for image in (padded, spread)
    )
    filters = w.reshape(groups, -1, *w.shape[1:])
    y = np.einsum("ngcyxij,gocij->ngoyx", windows, filters, optimize=True)
    head = normal(*y.shape)
    for i, j in np.ndindex(kernel, kernel):
        spread_windows[..., i, j] += np.einsum("ngoyx,goc->ngcyx", head, filters[..., i, j], optimize=True)
    x_grad = spread[..., pad : pad + size, pad : pad + size + 1].reshape(x.shape)
    w_grad = np.einsum("ngcyxij,ngoyx->gocij", windows, head, optimize=True).reshape(w.shape)

    def convolve(x, w, head):
        y = prim.conv(x, w, Window(*((n, n) for n in (kernel, step, gap, pad, pad))), groups)
        return y, *gradients([y], [head], [x, w])

    shape = batch, outs, *y.shape[3:]
    check(convolve, [y.reshape(shape), x_grad, w_grad], x=x, w=w, head=head.reshape(shape))


@pytest.mark.parametrize("shape", [(1, 1000, 77), (49, 3000, 50), (301, 70, 203), (13, 5000, 9), (200, 300, 1)])
@pytest.mark.parametrize("transposed", [(False, False), (True, False), (False, True)])
def test_matmul(shape, transposed):
    a, b = normal(*shape[:2]), normal(*shape[1:])
    stored = [x.T.copy() if flip else x for x, flip in zip((a, b), transposed, strict=True)]

    def multiply(*operands):
        pairs = zip(operands, transposed, strict=True)
        return [prim.matmul(*(prim.swap_last_axes(x) if flip else x for x, flip in pairs))]

    check(multiply, [a.astype(float) @ b], a=stored[0], b=stored[1])


@pytest.mark.parametrize(("shape", "axes"), [((300_007,), (0,)), ((70, 1001, 21), (0, 1)), ((5, 3, 40_001), (0, 2))])
def test_long_reductions(shape, axes):
    x = normal(*shape) + 1
    want = x.sum(axes, float), x.max(axes)
    check(lambda x: [prim.reduce_sum(x, axes), prim.reduce_max(x, axes)], want, x=x)


def test_a_sum_of_many_ones_is_exact():
    check(lambda x: [prim.reduce_sum(prim.broadcast_to(x, (2**25, 2)), [0])], [[2**25] * 2], x=np.ones(2, np.float32))


def test_the_variance_survives_a_large_mean():
    x = normal(500, 3) + 10_000
    check(lambda x: composites.moments(x, [0])[1:], [x.astype(float).var(0, keepdims=True)], x=x)


def test_nan_and_infinity_propagate():
    x = normal(1, 9, 4, 4)
    x[0, 0, 0, 0], x[0, 1, 3, 3], x[0, 8, 1, 0] = np.nan, np.nan, np.inf
    pooled = x.reshape(1, 9, 2, 2, 2, 2).max((3, 5))
    window = Window((2, 2), (2, 2), (1, 1), (0, 0), (0, 0))
    with np.errstate(invalid="ignore"):
        want = np.maximum(x, 0), np.minimum(0, x), x * 0, pooled, x.max((2, 3))
    check(
        lambda x: [
            composites.relu(x),
            prim.minimum(0, x),
            x * 0,
            prim.pool("maximum", x, window),
            prim.reduce_max(x, (2, 3)),
        ],
        want,
        x=x,
    )


def test_integer_division_never_traps():
    least = np.iinfo(np.int32).min
    a, b = np.array([7, -7, 7, least, 5], np.int32), np.array([2, 2, 0, -1, -1], np.int32)
    check(lambda a, b: [a / b, prim.remainder(a, b)], [[3, -3, 0, least, -5], [1, -1, 0, 0, 0]], a=a, b=b)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float16_without_hardware_for_it(dtype):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    ties = (halves[:-1].astype(dtype) + halves[1:]) / 2
    x = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.array([65520, 1e30], dtype)])
    target = describe_target(host_target().triple, "x86-64", [], 256 << 10, 2)
    with np.errstate(over="ignore"):
        want = x.astype(np.float16), halves.astype(dtype)
    got = check(lambda x, h: [prim.cast(x, np.float16), prim.cast(h, dtype)], want, target, x=x, h=halves)
    assert [array.tobytes() for array in got] == [array.tobytes() for array in want]


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"])
def test_casts_between_all_dtypes(source):
    numbers = np.array([0, 1, -1.5, 2.5, 200, -300, 3e9, -1e30, np.nan, np.inf, 65504] * 2)
    with np.errstate(all="ignore"):
        data = numbers.astype(source)
    x = prim.placeholder("x", data.shape, source)
    dtypes = "float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"
    assert_matches_interpreter(Graph({"run": {dtype: prim.cast(x, dtype) for dtype in dtypes}}), {"x": data})


def test_empty_tensors():
    def compute(nothing, x):
        return prim.reduce_sum(nothing, [0]), prim.concat([nothing, x], 0), prim.matmul(nothing, prim.swap_last_axes(x))

    x = normal(2, 3)
    check(compute, [np.zeros(3), x, np.zeros((0, 2))], nothing=np.zeros((0, 3), np.float32), x=x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("shape", [(2, 64, 64), (3, 19, 77), (1, 44, 33)])
def test_large_transposes(shape, dtype):
    x, y = (normal(*shape) * 9).astype(dtype), normal(shape[2], shape[1]).astype(dtype)
    want = x.transpose(0, 2, 1) + y, np.pad(x, [(0, 0), (1, 2), (3, 0)]).transpose(2, 0, 1)

    def compute(x, y):
        return prim.swap_last_axes(x) + y, prim.transpose(prim.pad(x, (0, 1, 3), (0, 2, 0)), (2, 0, 1))

    check(compute, want, x=x, y=y)


def test_a_floor_sees_the_rounded_product():
    x = np.arange(10, 2000, 10, dtype=np.float32)
    check(lambda x: [prim.floor(x * 0.7 - 7)], [np.floor(x * np.float32(0.7) - 7)], x=x)


def test_a_long_chain_of_shuffles():
    def shuffled(x, reshape, transpose):
        for shape in [(6, 35), (10, 21), (2, 7, 15)] * 10:
            x = transpose(reshape(x, shape), range(len(shape))[::-1])
        return [x]

    x = normal(210)
    check(lambda x: shuffled(x, prim.reshape, prim.transpose), shuffled(x, np.reshape, np.transpose), x=x)


@pytest.mark.parametrize(
    "shape", [(3000, 8, 8), (197, 300, 70), (150, 2500, 100), (33, 1031, 117), (1, 203, 1301), (5, 515, 217)]
)
def test_matmul_however_threads_share_it(shape):
    a, b = normal(*shape[:2]), normal(*shape[1:])
    for threads in 2, 3:
        target = replace(host_target(), threads=threads, l2_bytes=256 << 10)
        check(lambda a, b: [prim.matmul(a, b) + 1], [a.astype(float) @ b + 1], target, a=a, b=b)


def test_gelu_is_as_exact_as_its_formula():
    x = np.float32(
        [
            *np.linspace(-9, 9, 20001),
            *np.geomspace(1e-30, 1e38, 999),
            *-np.geomspace(1e-30, 1e38, 999),
            np.inf,
            -np.inf,
            np.nan,
        ]
    )
    want = np.array([math.erfc(-n / math.sqrt(2)) for n in x.astype(float)])
    (got,) = check(lambda x: [prim.erf(x / math.sqrt(2)) + 1], [want], x=x)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-7)
    assert (got[x < -12] == 0).all()
