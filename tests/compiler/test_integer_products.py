"""Products of bytes are exact, with every family of instructions."""

import platform
from dataclasses import replace

import numpy as np
import pytest

from everyday import sampled
from graphc._ir import Graph, composites, interpret, prim
from graphc._passes import legalize
from graphc._passes.quantized import DEEPEST, multiply_levels
from graphc._program import instantiate
from graphc._program.build import build_program
from graphc_kernels.cpu.compiler import kernel_assembly
from graphc_kernels.target import describe_target, host_target
from graphc_runtime import Tensor
from graphc_runtime.extents import Dimension
from guarded import assert_close, assert_matches_interpreter, run_guarded
from random_levels import RandomLevels

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


def has_byte_product(graph):
    specialized = multiply_levels(legalize(graph), np.dtype(np.uint8))
    return any(x.op in ("matmul", "conv") and x.inputs[1].dtype == np.int8 for x in specialized.values())


def dense(depth, columns=32):
    x, w = prim.placeholder("x", (9, depth), np.uint8), prim.placeholder("w", (depth, columns), np.int8)
    return Graph({"run": {"y": prim.matmul(prim.cast(x, np.int32), prim.cast(w, np.int32))}}, frozenset({"w"}))


@pytest.mark.parametrize("seed", sampled(range(20), 8))
def test_a_random_product(seed):
    drawn = RandomLevels(seed, extreme=seed % 3 == 0)
    assert has_byte_product(drawn.graph)
    assert_matches_interpreter(drawn.graph, drawn.inputs, parts=3)


@pytest.mark.parametrize("seed", range(20, 24))
def test_a_product_of_symbolic_size(seed):
    rows = Dimension("rows", 8)
    drawn = RandomLevels(seed, rows)
    place = next(axis for x in drawn.graph.values() if x.attrs == "x" for axis, n in enumerate(x.shape) if n == rows)
    program = build_program(lambda: drawn.graph, {rows: ("x", place)})
    for size in 5, 53:
        other = RandomLevels(seed, size)
        want = interpret(other.graph, other.inputs)
        assert_close(run_guarded(program, other.inputs, want)["y"], want["y"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="These instructions are x86's.")
@pytest.mark.parametrize("features", [[], ["+ssse3"], ["+avx"], ["+avx", "+avx2"], ["+avx", "+avx2", "+avxvnni"]])
@pytest.mark.parametrize("seed", [30, 31])
def test_the_instructions_of_other_machines(features, seed):
    if missing := set(features).difference(host_target().features.split(",")):
        pytest.skip(f"This CPU lacks {missing}.")
    drawn = RandomLevels(seed, extreme=True)
    assert_matches_interpreter(drawn.graph, drawn.inputs, describe_target(X86, "x86-64", features, 256 << 10, 2))


def test_weights_that_outgrow_seven_bits_are_noticed():
    x, w, y = np.full((9, 64), 255, np.uint8), np.zeros((64, 32), np.int8), np.zeros((9, 32), np.int32)
    tensors = {name: Tensor.copy_of(array) for name, array in {"x": x, "w": w, "y": y}.items()}
    instance = instantiate(build_program(lambda: dense(64), {}), tensors)
    for weight in 64, 65, -64, -65, 127, -128:
        w[-2:, -1] = tensors["w"].array[-2:, -1] = weight
        tensors["w"].touch()
        instance.run("run")
        np.testing.assert_array_equal(tensors["y"].array, x.astype(np.int32) @ w)


def test_a_sum_that_outgrows_the_cache_is_cut_into_blocks():
    rng = np.random.default_rng(0)
    inputs = {"x": rng.integers(0, 256, (9, 9000), np.uint8), "w": rng.integers(-64, 65, (9000, 70), np.int8)}
    assert_matches_interpreter(dense(9000, 70), inputs, replace(host_target(), l2_bytes=256 << 10))


def test_a_sum_that_could_leave_int32_is_left_as_written():
    assert has_byte_product(dense(DEEPEST))
    assert not has_byte_product(dense(DEEPEST + 1))


@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        (X86, "+avx,+avx2", "vpmaddubsw"),
        (X86, "+avx,+avx2,+avxvnni", "{vex}\tvpdpbusd"),
        (X86, "+avx512f,+avx512bw,+avx512vnni", "vpdpbusd"),
        (ARM, "+neon", "sadalp"),
        (ARM, "+neon,+dotprod", "sdot"),
    ],
)
def test_each_target_uses_its_own_instruction(triple, features, instruction):
    target, calls = (
        describe_target(triple, "generic" if triple == ARM else "x86-64", features.split(","), 1 << 20, 1),
        [],
    )
    build_program(lambda: dense(64), {}, target, lambda call: calls.append(call) or 0)
    (product,) = (call for call in calls if call.kernel.product is not None)
    assert instruction in kernel_assembly(product, target)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("zero", [0, 3, 100])
def test_rounding_to_levels_goes_to_even_and_saturates(dtype, zero):
    limits, special = np.iinfo(dtype), [np.nan, np.inf, -np.inf, 1e30, -1e30, 32767.5, 65535.5, -32768.5, 0.49999997]
    x = np.concatenate([np.arange(-300, 300, 0.25), special]).astype(np.float32)
    whole = prim.rint(prim.placeholder("x", x.shape, np.float32)) + prim.cast(prim.placeholder("z", (), dtype), "f")
    graph = Graph({"run": {"y": prim.cast(composites.clip(whole, limits.min, limits.max), dtype)}})
    want = np.nan_to_num(np.clip(np.rint(x) + zero, limits.min, limits.max)).astype(dtype)
    found = run_guarded(build_program(lambda: graph, {}), {"x": x, "z": np.array(zero, dtype)}, {"y": want})
    np.testing.assert_array_equal(found["y"], want)


def test_a_product_in_a_narrow_dtype_still_wraps():
    inputs = {"x": np.full((3, 8), 100, np.uint8), "w": np.full((8, 5), 7, np.int8)}
    x, w = (prim.cast(prim.placeholder(name, a.shape, a.dtype), np.int32) for name, a in inputs.items())
    y = prim.cast(prim.matmul(prim.cast(x, np.int8), prim.cast(w, np.int8)), np.int32)
    assert_matches_interpreter(Graph({"run": {"y": y}}, frozenset({"w"})), inputs)
