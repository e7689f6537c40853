"""The schedules that only large tensors get stay within their memory, at any size and for any machine."""

from dataclasses import replace

import numpy as np

from graphc._ir import Graph, Window, interpret, prim
from graphc._program.build import build_program
from graphc_kernels.target import host_target
from graphc_runtime.extents import Dimension
from guarded import assert_close, assert_matches_interpreter, run_guarded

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
        return computing(mixed, prim.softmax(prim.tanh(x) * weights, [1]))

    check_sizes(make, 64, [1, 3, 9, 17], machine(8))


def test_a_band_is_not_mistaken_for_a_loop_of_its_phases():
    x, grad = (channels_last(name, 4, 32, 32, 64) for name in "xg")
    grad = prim.conv(grad, tensor("w", 64, 64, 1, 1), POINTWISE)
    check(prim.conv_weight_grad(x, grad, THREE_BY_THREE, 64), machine(2, 256 << 10))
