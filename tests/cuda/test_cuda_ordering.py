"""Scans, sorts, colliding scatters and transposes, which take many threads for one line, against numpy."""

import operator

import numpy as np
import pytest

from graphc._ir import indexing, prim
from graphc._ops import sorting
from on_gpu import check, check_sizes, launches, normal, ptx_of

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow("simulates many kernels")


@pytest.mark.parametrize(
    ("shape", "axis", "reverse", "dtype", "kernels"),
    [
        ((5, 77), 1, False, np.float32, 1),
        ((2, 2503), 1, True, np.int64, 3),
        ((2, 135, 9), 1, False, np.float64, 3),
        pytest.param((70_001, 2), 0, False, np.int32, 3, marks=slow),
        pytest.param((3, 4), 0, True, np.uint8, 1, marks=slow),
    ],
)
def test_running_sums(shape, axis, reverse, dtype, kernels):
    x = np.abs(normal(*shape) * 50).astype(dtype)
    want = np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)
    program, _ = check(lambda x: [sorting.cumsum(x, axis, reverse)], [want], x=x)
    assert sum("routine" in launch.label for launch in program.stages["run"]) == kernels


def test_a_running_product_keeps_its_order():
    x = np.full((70, 3), 1e30, np.float32)
    x[0] = 0
    check(lambda x: [sorting.running("cumprod", operator.mul, 1, [x], 0)], [np.zeros_like(x)], x=x)


def with_ties(*shape):
    x = np.round(normal(*shape) * 20)
    x.flat[3::17], x.flat[5::31] = np.nan, -np.inf
    return x


@pytest.mark.parametrize(
    "shape", [(3, 301), *(pytest.param(shape, marks=slow) for shape in ((40, 7), (1, 2100), (2, 32), (3, 1)))]
)
def test_sorting_is_stable(shape):
    x = with_ties(*shape)
    program, _ = check(lambda x: [sorting.argsort(x, 1)], [x.argsort(1, kind="stable")], x=x)
    assert launches(program) <= 6


@pytest.mark.parametrize(("count", "dtype"), [(5, np.int64), pytest.param(70, np.float64, marks=slow)])
def test_the_best_few(count, dtype):
    x = (normal(700, 2) * 30).round().astype(dtype)
    check(lambda x: [sorting.top_k_indices(x, count, 0)], [(-x).argsort(0, kind="stable")[:count]], x=x)


@slow
def test_one_sort_and_scan_serve_every_length():
    check_sizes(
        lambda x: [sorting.argsort(x, 1), sorting.cumsum(x, 1)],
        lambda x: [x.argsort(1, kind="stable"), x.cumsum(1)],
        *({"x": (normal(2, n) * 20).astype(np.int32)} for n in (2100, 1, 33, 4500)),
    )


@pytest.mark.parametrize("kind", ["add", "set"])
@pytest.mark.parametrize("each_column", [False, pytest.param(True, marks=slow)])
def test_colliding_updates_keep_their_order(kind, each_column):
    base, updates = normal(23, 5), normal(3, 67, 5) * 10 ** normal(3, 67, 1)
    places = (normal(3, 67, 5 if each_column else 1) * 8 + 10).astype(np.int32)
    want = base.copy()
    for at in np.ndindex(updates.shape):
        to = np.broadcast_to(places, updates.shape)[at].clip(0, 22), at[2]
        want[to] = updates[at] + (want[to] if kind == "add" else 0)

    def scatter(base, places, updates):
        return [indexing.scatter(kind, base, [places, prim.iota(updates.shape, 2, prim.INDEX)], updates)]

    program, (got,) = check(scatter, [want], base=base, places=places, updates=updates)
    np.testing.assert_array_equal(got, want)
    assert launches(program) > 3


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((70, 45), (1, 0), np.float32),
        ((2, 3, 19, 21), (0, 2, 3, 1), np.float16),
        pytest.param((2, 300, 3), (0, 2, 1), np.bool_, marks=slow),
        pytest.param((33, 3, 35), (2, 1, 0), np.int64, marks=slow),
    ],
)
def test_transposes_turn_in_shared_memory(shape, axes, dtype):
    x = (normal(*shape) * 3).astype(np.int32).astype(dtype)
    program, _ = check(lambda x: [prim.transpose(x, axes)], [x.transpose(axes)], x=x)
    assert "st.shared" in ptx_of(program)


def test_one_kernel_turns_what_it_reads_and_what_it_writes():
    def compute(x, y):
        total = prim.exp(x + prim.swap_last_axes(y))
        return [total, prim.swap_last_axes(total)]

    cases = ({"x": normal(m, n), "y": normal(n, m)} for m, n in ((40, 50), (1, 3), (67, 33)))
    program = check_sizes(compute, lambda x, y: [np.exp(x + y.T), np.exp(x.T + y)], *cases)
    assert launches(program) == 1
    assert ptx_of(program).count("bar.sync") == 2
