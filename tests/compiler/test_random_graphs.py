"""Optimized, compiled graphs equal the interpreter, forward and backward, and touch nothing outside their buffers."""

import platform
from dataclasses import replace

import pytest

from everyday import sampled
from graphc._ir import interpret
from graphc._program.build import build_program
from graphc._program.switches import PASS_NAMES
from graphc_kernels.target import describe_target, host_target
from graphc_runtime.extents import Dimension
from guarded import assert_close, assert_matches_interpreter, run_guarded
from random_graphs import RandomGraph


@pytest.mark.parametrize("seed", sampled(range(80), 12))
def test_a_random_graph(seed):
    drawn = RandomGraph(seed)
    assert_matches_interpreter(drawn.graph, drawn.inputs())


@pytest.mark.parametrize("seed", sampled(range(100, 120), 3))
def test_one_program_serves_many_sizes(seed):
    sizes = Dimension("n", 2), Dimension("h", 9), Dimension("w", 12)
    places = {size: ("x0", axis) for size, axis in zip(sizes, (0, 2, 3), strict=True)}
    program = build_program(lambda: RandomGraph(seed, sizes).graph, places)
    shapes = (2, 9, 12), (1, 5, 37), (3, 16, 7), (1, 19, 14)
    served = [shape for shape in shapes if program.serves(dict(zip(sizes, shape, strict=True)))]
    assert len(served) >= 2  # An axis shorter than a stride, say, needs a Program of its own.
    for shape in served:
        drawn = RandomGraph(seed, shape)
        inputs = drawn.inputs()
        want = interpret(drawn.graph, inputs)
        for name, got in run_guarded(program, inputs, want).items():
            assert_close(got, want[name], name)


@pytest.mark.parametrize(("seed", "name"), sampled(enumerate(["all", *reversed(PASS_NAMES)], 200), 4))
def test_each_pass_can_be_switched_off(seed, name, monkeypatch):
    monkeypatch.setenv("GRAPHC_DISABLE", name)
    drawn = RandomGraph(seed)
    assert_matches_interpreter(drawn.graph, drawn.inputs())


@pytest.mark.parametrize("seed", sampled(range(300, 306), 2))
@pytest.mark.parametrize(("vector_bytes", "threads"), [(64, 12), (16, 1)])
def test_the_schedules_of_other_machines(seed, vector_bytes, threads):
    """AVX-512's and NEON's tiles, which LLVM fits to the vectors of this machine."""
    drawn = RandomGraph(seed)
    target = replace(host_target(), vector_bytes=vector_bytes, registers=32, threads=threads)
    assert_matches_interpreter(drawn.graph, drawn.inputs(), target)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
@pytest.mark.parametrize("seed", sampled(range(400, 406), 2))
def test_the_oldest_x86(seed):
    drawn = RandomGraph(seed)
    target = describe_target(host_target().triple, "x86-64", [], 256 << 10, 2)
    assert_matches_interpreter(drawn.graph, drawn.inputs(), target)


@pytest.mark.parametrize("seed", range(4))
def test_the_memory_plan_of_a_huge_graph(seed, monkeypatch):
    monkeypatch.setattr("graphc._program.memory.MOST_FITTED", 2)
    test_a_random_graph(seed)
