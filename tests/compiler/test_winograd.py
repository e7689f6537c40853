"""Winograd's convolution equals the direct one, forward and backward, and is chosen only where it pays."""

from dataclasses import replace

import numpy as np
import pytest

from graphc._ir import Graph, Window, gradients, interpret, prim
from graphc._program.build import build_program
from graphc_kernels.target import host_target
from graphc_runtime.extents import Dimension
from guarded import assert_close, run_guarded


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr("graphc._program.winograd.LEAST_COST", 0)
    monkeypatch.setattr("graphc._program.winograd.LEAST_GAIN", 0)


def layer(image, outs, size, low, high, dtype=np.float32, backward=True):
    x, w = prim.placeholder("x", image, dtype), prim.placeholder("w", (outs, image[1], *size), dtype)
    y = prim.conv(x, w, Window(size, (1,) * len(size), (1,) * len(size), low, high))
    y = prim.tanh(y * 0.125 + prim.placeholder("bias", (outs, *(1,) * len(size)), dtype))
    grads = gradients([y], [y], [x, w]) if backward else ()
    return Graph({"run": dict(zip(("y", "x_grad", "w_grad"), (y, *grads), strict=False))})


def random_inputs(graph):
    draw = np.random.default_rng(0).standard_normal
    return {x.attrs: draw(x.shape, np.float32) for x in graph.values() if x.op == "input"}


def check(program, *description):
    inputs = random_inputs(layer(*description))
    exact = interpret(layer(*description, np.float64), {name: x.astype(float) for name, x in inputs.items()})
    want = {name: x.astype(np.float32) for name, x in exact.items()}
    for name, got in run_guarded(program, inputs, want).items():
        assert_close(got, want[name], name)


def products(program):
    return sum(step.flops for step in program.stages["run"] if "conv" in step.label)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize(
    "description",
    [
        ((5, 19, 13, 18), 21, (3, 3), (1, 1), (1, 1)),  # Tiles overhang the image, and the last part.
        ((1, 8, 5, 4), 3, (3, 3), (0, 3), (2, 0)),
        ((2, 4, 9, 8), 5, (5, 2), (2, 0), (1, 1)),
        ((1, 3, 6, 30), 16, (1, 3), (1, 1), (0, 1)),
        ((2, 5, 31), 4, (4,), (2,), (1,)),
    ],
)
def test_any_window(description):
    target = replace(host_target(), l2_bytes=256 << 10, threads=2)
    check(build_program(lambda: layer(*description), {}, target), *description)


@pytest.mark.usefixtures("always")
def test_one_program_serves_many_sizes():
    n, h, w = Dimension("n", 4), Dimension("h", 14), Dimension("w", 12)
    rest = 16, (3, 3), (1, 1), (1, 1)
    program = build_program(lambda: layer((n, 16, h, w), *rest), {n: ("x", 0), h: ("x", 2), w: ("x", 3)})
    for image in (4, 16, 14, 12), (1, 16, 2, 3), (7, 16, 33, 41):
        check(program, image, *rest)


@pytest.mark.usefixtures("always")
def test_threads_share_the_channels_of_a_small_image():
    description = (1, 9, 7, 6), 128, (3, 3), (1, 1), (1, 1)
    check(build_program(lambda: layer(*description), {}, replace(host_target(), threads=2)), *description)


def test_it_is_chosen_by_cost_and_has_a_switch(monkeypatch):
    def work(channels):
        return products(
            build_program(lambda: layer((2, channels, 24, 24), 64, (3, 3), (1, 1), (1, 1), backward=False), {})
        )

    chosen = work(64), work(2)
    monkeypatch.setenv("GRAPHC_DISABLE", "winograd")
    assert chosen[0] < work(64) / 2
    assert chosen[1] == work(2)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_it_hides_no_number_that_is_not_finite(number):
    x, w = prim.placeholder("x", (2, 4, 9, 9), np.float32), prim.placeholder("w", (4, 4, 3, 3), np.float32)
    graph = Graph({"run": {"y": prim.conv(x, w, Window((3, 3), *[(1, 1)] * 4))}})
    program, inputs = build_program(lambda: graph, {}), random_inputs(graph)
    inputs["x"][1, 2, 4, 8] = number
    want = interpret(graph, inputs)
    got = run_guarded(program, inputs, want)["y"]
    assert not np.isfinite(got[~np.isfinite(want["y"])]).any()
    assert_close(got[0], want["y"][0])


def test_products_are_counted_in_every_band(monkeypatch):
    graph = layer((8, 64, 32, 32), 64, (3, 3), (1, 1), (1, 1), backward=False)
    target = replace(host_target(), threads=2, l2_bytes=1 << 20)  # These decide whether there are bands.
    banded = build_program(lambda: graph, {}, target)
    monkeypatch.setenv("GRAPHC_DISABLE", "band")
    apart = build_program(lambda: graph, {}, target)
    assert len(banded.stages["run"]) < len(apart.stages["run"])
    counts = [sum(step.flops for step in program.stages["run"]) for program in (banded, apart)]
    assert counts[0] == pytest.approx(counts[1], rel=0.05)
    assert counts[0] > 2 * 64 * 64 * 36 * (8 * 8 * 8)  # Each tile of 4x4 results has 36 points.
