"""Kernels that run band by band give what they give one after another."""

from dataclasses import replace

import numpy as np
import pytest

from everyday import sampled
from graphc._ir import Graph, Window, composites, interpret, prim
from graphc._program.build import build_program
from graphc_kernels.target import host_target
from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.extents import Dimension
from guarded import assert_close, assert_matches_interpreter, run_guarded
from random_graphs import RandomGraph


def random_inputs(graph):
    draw = np.random.default_rng(0).standard_normal
    return {x.attrs: draw(x.shape, np.float32) for x in graph.values() if x.op == "input"}


def attention(batch, length):
    q, k, v = (prim.placeholder(name, (batch, 4, length, 24), np.float32) for name in "qkv")
    weights = composites.softmax(prim.matmul(q, prim.swap_last_axes(k)) * 0.2, [3])
    return Graph({"run": {"y": prim.matmul(weights, v)}})


def test_attention_never_stores_its_scores():
    graph = attention(1, 601)
    program = assert_matches_interpreter(graph, random_inputs(graph), replace(host_target(), threads=2))
    assert program.plans[ARENA_SLOT].lay_out({})[1] < 601 * 601 * 4


def test_attention_of_any_length():
    n, length = Dimension("n", 1), Dimension("length", 7)
    program = build_program(lambda: attention(n, length), {n: ("q", 0), length: ("q", 2)})
    assert program.serves({n: 1000, length: 10_000})
    assert program.plans[ARENA_SLOT].lay_out({n: 1, length: 1000})[1] < 1000 * 1000 * 4
    for sizes in (1, 2), (3, 50), (1, 777):
        inputs = random_inputs(graph := attention(*sizes))
        want = interpret(graph, inputs)
        assert_close(run_guarded(program, inputs, want)["y"], want["y"])


def test_windows_that_reach_into_other_slabs():
    x, w = prim.placeholder("x", (1, 8, 60, 50), np.float32), prim.placeholder("w", (8, 8, 1, 1), np.float32)
    pointwise, window = Window(*[(1, 1)] * 3, (0, 0), (0, 0)), Window((3, 3), *[(1, 1)] * 4)
    pooled = prim.pool("maximum", prim.conv(x, w, pointwise), window)
    graph = Graph({"run": {"y": prim.conv(pooled, w, pointwise)}})
    assert_matches_interpreter(graph, random_inputs(graph))


@pytest.mark.parametrize("seed", sampled(range(500, 512), 3))
def test_a_random_graph_in_small_bands(seed, monkeypatch):
    monkeypatch.setattr("graphc._program.banding.SMALLEST_BYTES", 0)
    monkeypatch.setattr("graphc._program.winograd.LEAST_COST", 0)
    monkeypatch.setattr("graphc._program.winograd.LEAST_GAIN", 0)
    drawn = RandomGraph(seed)
    target = replace(host_target(), l2_bytes=4 << 10 + seed % 5, threads=1 + seed % 3)
    assert_matches_interpreter(drawn.graph, drawn.inputs(), target)


@pytest.mark.parametrize(("size", "step", "gap", "pad"), [(3, 1, 1, 1), (3, 2, 1, 0), (2, 3, 1, 1), (2, 1, 2, 3)])
def test_an_inverted_residual_never_stores_its_wide_image(size, step, gap, pad):
    x = prim.placeholder("x", (2, 3, 101, 9), np.float32)
    up, own, down = (
        prim.placeholder(*w, np.float32)
        for w in {"up": (40, 3, 1, 1), "own": (40, 1, size, size), "down": (2, 40, 1, 1)}.items()
    )
    pointwise, window = Window(*[(1, 1)] * 3, (0, 0), (0, 0)), Window(*((n, n) for n in (size, step, gap, pad, pad)))
    wide = composites.relu(prim.conv(x, up, pointwise))
    graph = Graph({"run": {"y": prim.conv(prim.conv(wide, own, window, 40), down, pointwise)}})
    program = assert_matches_interpreter(
        graph, random_inputs(graph), replace(host_target(), l2_bytes=68 << 10, threads=2)
    )
    assert program.plans[ARENA_SLOT].lay_out({})[1] < wide.size * 4
