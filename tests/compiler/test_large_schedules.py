"""The schedules that only large tensors get stay within their memory, at any size and for any machine."""

import random
from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pytest

from everyday import sampled
from graphc._ir import Graph, Window, composites, interpret, prim
from graphc._library.targets import levels_for
from graphc._program.build import build_program
from graphc_kernels.target import host_target
from graphc_runtime.extents import Dimension
from guarded import assert_close, assert_matches_interpreter, run_guarded
from random_networks import check_network, lower_thresholds
from random_products import RandomProduct

POINTWISE, THREE_BY_THREE = Window(*[(1, 1)] * 3, (0, 0), (0, 0)), Window((3, 3), *[(1, 1)] * 4)


def machine(threads, l2_bytes=1 << 20):
    return replace(host_target(), vector_bytes=64, registers=32, threads=threads, l2_bytes=l2_bytes)


def tensor(name, *shape):
    return prim.placeholder(name, shape, np.float32)


def channels_last(name, *shape):
    return prim.transpose(tensor(name, *shape), (0, 3, 1, 2))


def computing(*values):
    return Graph({"run": {f"y{i}": value for i, value in enumerate(values)}})


def random_inputs(graph):
    draw = np.random.default_rng(0).standard_normal
    return {x.attrs: draw(x.shape, np.float32) for x in graph.values() if x.op == "input"}


def check(value, target):
    graph = computing(value)
    return assert_matches_interpreter(graph, random_inputs(graph), target, parts=3)


def check_sizes(make, typical, sizes, target):
    n = Dimension("n", typical)
    program = build_program(lambda: make(n), {n: ("x", 0)}, target)
    for size in sizes:
        inputs = random_inputs(graph := make(size))
        want = interpret(graph, inputs)
        for name, got in run_guarded(program, inputs, want, parts=3).items():
            assert_close(got, want[name], f"{name} at {size}")


def test_a_packed_block_fits_when_the_lines_of_an_image_merge():
    check(prim.conv_weight_grad(tensor("x", 4, 8, 112, 112), tensor("g", 4, 64, 112, 112), POINTWISE), machine(2))


def test_a_packed_block_fits_when_a_sum_is_split_unevenly():
    x, grad = channels_last("x", 3, 27, 27, 8), tensor("g", 3, 640, 27, 27)
    check(prim.conv_weight_grad(x, grad, POINTWISE), machine(2))


def test_more_bands_than_slabs():
    def make(n):
        x = tensor("x", n, 21)
        weights = prim.exp(x)
        mixed = prim.matmul(weights, tensor("w", 21, 21)) / prim.reduce_sum(weights, [1], True)
        return computing(mixed, composites.softmax(prim.tanh(x) * weights, [1]))

    check_sizes(make, 64, [1, 3, 9, 17], machine(8))


def test_a_typical_band_that_lies_in_the_padding():
    wide = composites.relu(prim.conv(channels_last("x", 1, 260, 8, 256), tensor("up", 128, 256, 1, 1), POINTWISE))
    y = prim.conv(wide, tensor("own", 128, 1, 3, 3), Window((3, 3), (1, 1), (1, 1), (400, 1), (0, 1)), 128)
    graph = replace(computing(y), parameters=frozenset(["up", "own"]))
    assert_matches_interpreter(graph, random_inputs(graph), machine(1, 256 << 10))


def test_a_band_is_not_mistaken_for_a_loop_of_its_phases():
    x, grad = (channels_last(name, 4, 32, 32, 64) for name in "xg")
    grad = prim.conv(grad, tensor("w", 64, 64, 1, 1), POINTWISE)
    check(prim.conv_weight_grad(x, grad, THREE_BY_THREE, 64), machine(2, 256 << 10))


def test_a_band_at_the_largest_size_that_its_program_serves():
    def make(n):
        x = prim.transpose(tensor("x", n, 3, 8), (1, 2, 0))
        weights = composites.softmax(prim.matmul(tensor("q", 3, 5, 8), x), [2])
        return computing(composites.log_softmax(weights * 1000, [2]))

    n, target = Dimension("n", 7), machine(2)
    program = build_program(lambda: make(n), {n: ("x", 0)}, target)
    largest = bisect_left(range(1, 1 << 20), True, key=lambda size: not program.serves({n: size}))
    assert 8192 <= largest < 1 << 19
    check_sizes(make, 7, [largest], target)


def test_masked_rows_of_attention():
    scores = prim.matmul(tensor("q", 2, 301, 24), tensor("k", 2, 24, 301)) + tensor("mask", 301, 301)
    graph = computing(prim.matmul(composites.softmax(scores, [2]), tensor("v", 2, 301, 24)))
    mask = (inputs := random_inputs(graph))["mask"]
    mask[3], mask[5, 7:], mask[9], mask[11, -1], mask[12, 0] = -np.inf, -np.inf, np.finfo("f").min, np.nan, np.inf
    assert_matches_interpreter(graph, inputs, machine(2), parts=3)


def drawn_machine(seed):
    """Every third has AVX2's instructions, where this CPU does."""
    target, choose = host_target(), random.Random(seed).choice
    if seed % 3 == 0 and "+avx2" in target.features:
        target = levels_for("x86-64-v3", None)[0].target
    else:
        target = replace(target, vector_bytes=choose([16, 64]), registers=32)
    return replace(target, threads=choose([1, 2, 3, 8, 12]), l2_bytes=choose([16, 64, 256, 1024]) << 10)


@pytest.mark.parametrize("seed", sampled(range(24), 3))
def test_a_random_product(seed):
    sizes = random.Random(seed).choice([(9, 2500, 70), (130, 700, 300), (401, 33, 129), (40, 4100, 19)])
    drawn = RandomProduct(seed, sizes)
    assert_matches_interpreter(drawn.graph, drawn.inputs(), drawn_machine(seed), parts=3)


@pytest.mark.parametrize("seed", sampled(range(16), 2))
def test_a_random_network(seed, monkeypatch):
    lower_thresholds(monkeypatch.setattr)
    sizes = [[(2, 13, 9)], [(2, 9, 12), (1, 2, 1), (3, 17, 5)], [(1, 70), (5, 3)], [(3, 4, 5, 3)]][seed % 4]
    assert check_network(seed, drawn_machine(seed), *sizes) == len(sizes)
