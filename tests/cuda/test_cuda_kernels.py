"""GPU kernels against numpy and the interpreter, at sizes that take several tiles and blocks and fit none of them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from graphc._ir import Window, composites, control, gradients, interpret, prim
from graphc._program.build import build_program
from graphc_kernels.cuda.target import describe_gpu
from graphc_runtime.cuda import CudaError
from graphc_runtime.cuda.instance import DeviceInstance
from graphc_runtime.extents import Dimension
from guarded import assert_close
from on_gpu import LARGE, LONE, SMALL, TF32, assert_matches_interpreter, check, graph_of, normal, ptx_of, run_on_gpu
from random_graphs import RandomGraph

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow("simulates many kernels")


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=slow) for seed in range(4, 40))])
def test_a_random_graph(seed):
    drawn = RandomGraph(seed)
    assert_matches_interpreter(drawn.graph, drawn.inputs(), *((SMALL, DeviceInstance) if seed % 2 else ()))


@pytest.mark.parametrize("seed", [100, *(pytest.param(seed, marks=slow) for seed in range(101, 110))])
def test_one_program_serves_many_sizes(seed):
    sizes = Dimension("n", 2), Dimension("h", 9), Dimension("w", 12)
    places = {size: ("x0", axis) for size, axis in zip(sizes, (0, 2, 3), strict=True)}
    program = build_program(lambda: RandomGraph(seed, sizes).graph, places, LARGE)
    shapes = (2, 9, 12), (1, 5, 37), (3, 16, 7)
    served = [shape for shape in shapes if program.serves(dict(zip(sizes, shape, strict=True)))]
    assert len(served) >= 2
    for shape in served:
        drawn = RandomGraph(seed, shape)
        want = interpret(drawn.graph, inputs := drawn.inputs())
        for name, got in run_on_gpu(program, inputs, want).items():
            assert_close(got, want[name], name)


@pytest.mark.parametrize(
    ("shape", "transposed", "dtype", "target"),
    [
        ((250, 37, 251), (False, False), np.float32, SMALL),
        ((132, 36, 68), (True, True), np.float32, SMALL),  # Everything moves in vectors.
        ((70, 21, 69), (False, True), np.float64, SMALL),
        ((13, 1100, 9), (True, False), np.float32, LARGE),  # The depth is split.
        ((1, 300, 77), (False, True), np.float32, LARGE),
        ((200, 30, 1), (False, False), np.float32, LARGE),
        ((250, 70, 123), (False, False), np.float16, SMALL),
        ((68, 72, 100), (True, True), np.float16, LARGE),
        pytest.param((132, 36, 68), (False, False), np.float32, LONE, marks=slow),
        pytest.param((136, 72, 200), (False, True), np.float16, LONE, marks=slow),
        pytest.param((136, 72, 200), (True, False), np.float16, LONE, marks=slow),
    ],
)
def test_matmul_with_an_epilogue(shape, transposed, dtype, target):
    a, b, bias = normal(*shape[:2], dtype=dtype), normal(*shape[1:], dtype=dtype), normal(shape[2], dtype=dtype)
    stored = [x.T.copy() if flip else x for x, flip in zip((a, b), transposed, strict=True)]

    def layer(a, b, bias):
        operands = (prim.swap_last_axes(x) if flip else x for x, flip in zip((a, b), transposed, strict=True))
        return [composites.relu(prim.matmul(*operands) + bias)]

    program, _ = check(layer, [np.maximum(a.astype(float) @ b + bias, 0)], target, a=stored[0], b=stored[1], bias=bias)
    assert "matmul+add+maximum" in program.stages["run"][-1].label
    assert ("mma.sync" in ptx_of(program)) == (dtype == np.float16)


@pytest.mark.parametrize("transposed", [False, pytest.param(True, marks=slow)])
def test_tf32_rounds_its_operands_to_ten_bits(transposed):
    def rounded(x):
        return (x.view(np.uint32) + 0x1000 & 0xFFFFE000).view(np.float32).astype(float)

    def product(a, b):
        return [prim.matmul(*(map(prim.swap_last_axes, (a, b)) if transposed else (a, b)))]

    a, b = normal(70, 36), normal(36, 131)
    stored = {name: x.T.copy() if transposed else x for name, x in (("a", a), ("b", b))}
    program, _ = check(product, [rounded(a) @ rounded(b)], TF32, **stored)
    assert "mma.sync.aligned.m16n8k8.row.col.f32.tf32" in ptx_of(program)


@pytest.mark.parametrize("target", [LONE, pytest.param(SMALL, marks=slow)])
def test_bfloat16_uses_tensor_cores_where_they_take_it(target):
    a, b = normal(2, 70, 72, dtype=bfloat16), normal(1, 72, 136, dtype=bfloat16)
    program = build_program(lambda: graph_of(lambda a, b: [prim.matmul(a, b)], a=a, b=b), {}, target)
    want = a.astype(float) @ b.astype(float)
    (got,) = run_on_gpu(program, {"a": a, "b": b}, {"out0": want.astype(bfloat16)}).values()
    np.testing.assert_allclose(got.astype(float), want, rtol=2**-8, atol=1e-4)  # The result's own rounding.
    assert ("m16n8k16.row.col.f32.bf16" in ptx_of(program)) == (target.sm >= 80)


def test_tf32_is_used_only_when_asked(monkeypatch):
    monkeypatch.delenv("GRAPHC_TF32", raising=False)
    exact = describe_gpu(80, 1)
    monkeypatch.setenv("GRAPHC_TF32", "1")
    assert [gpu.tf32 for gpu in (exact, describe_gpu(80, 1), describe_gpu(75, 1))] == [False, True, False]
    graph = graph_of(lambda a: [prim.matmul(a, a)], a=normal(32, 32))
    programs = [build_program(lambda: graph, {}, gpu) for gpu in (exact, describe_gpu(80, 1))]
    assert ["mma.sync" in ptx_of(program) for program in programs] == [False, True]
    monkeypatch.setenv("GRAPHC_TF32", "yes")
    with pytest.raises(ValueError, match="set it to 1 or 0"):
        describe_gpu(80, 1)


@pytest.mark.parametrize("target", [SMALL, LONE])
def test_padded_images_are_copied_without_registers_where_the_card_can(target):
    inputs = {"x": normal(1, 24, 7, 6), "w": normal(28, 24, 3, 3)}
    window = Window(*((n, n) for n in (3, 1, 1, 1, 1)))
    graph = graph_of(
        lambda x, w: [prim.conv(prim.conv(x, w, window), prim.transpose(w, [1, 0, 2, 3]), window)], **inputs
    )
    program = assert_matches_interpreter(graph, inputs, target)
    assert any("cp.async" in code.ptx and "st.shared" not in code.ptx for code in program.code) == (target.sm >= 80)


@pytest.mark.parametrize(
    ("batch", "size", "ins", "outs", "kernel", "step", "gap", "pad", "groups", "dtype", "target"),
    [
        (2, 9, 20, 36, 3, 1, 1, 1, 1, np.float32, SMALL),
        (2, 9, 12, 40, 3, 2, 1, 1, 1, np.float16, LARGE),
        pytest.param(2, 23, 3, 19, 7, 2, 1, 3, 1, np.float32, LARGE, marks=slow),
        pytest.param(5, 12, 16, 16, 3, 1, 1, 1, 1, np.float32, LARGE, marks=slow),  # The weight's gradient is split.
        pytest.param(2, 15, 150, 131, 1, 2, 1, 0, 1, np.float32, SMALL, marks=slow),
        pytest.param(2, 14, 24, 30, 3, 3, 2, 2, 3, np.float64, SMALL, marks=slow),
        pytest.param(2, 13, 21, 21, 3, 2, 1, 1, 21, np.float32, LARGE, marks=slow),
        pytest.param(2, 11, 35, 70, 3, 1, 1, 1, 1, np.float16, SMALL, marks=slow),
    ],
)
def test_convolution_and_both_gradients(batch, size, ins, outs, kernel, step, gap, pad, groups, dtype, target):
    def convolve(x, w):
        y = prim.conv(composites.relu(x), w, Window(*((n, n) for n in (kernel, step, gap, pad, pad))), groups)
        return y, *gradients([y], [prim.tanh(y / 16)], [x, w])

    x, w = normal(batch, ins, size, size + 1, dtype=dtype), normal(outs, ins // groups, kernel, kernel, dtype=dtype)
    program = assert_matches_interpreter(graph_of(convolve, x=x, w=w), {"x": x, "w": w}, target)
    assert ("mma.sync" in ptx_of(program)) == (dtype == np.float16)


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attention_and_its_gradients(dtype):
    def attend(q, k, v):
        scores = prim.matmul(q, prim.swap_last_axes(k)) / 6
        weights = prim.exp(scores - prim.reduce_max(scores, [2], True))
        y = prim.matmul(weights / prim.reduce_sum(weights, [2], True), v)
        return y, *gradients([y], [y], [q, k, v])

    inputs = {
        name: normal(3, length, width, dtype=dtype)
        for name, length, width in zip("qkv", (70, 45, 45), (36, 36, 35), strict=True)
    }
    assert_matches_interpreter(graph_of(attend, **inputs), inputs)


@pytest.mark.parametrize(("shape", "axes"), [((30_007,), (0,)), ((7, 101, 21), (0, 1)), ((5, 3, 401), (0, 2))])
def test_long_reductions(shape, axes):
    x = normal(*shape) + 1
    program, _ = check(
        lambda x: [prim.reduce_sum(x, axes), prim.reduce_max(x, axes)], [x.sum(axes, float), x.max(axes)], x=x
    )
    assert "shfl.sync" in ptx_of(program) or len(program.stages["run"]) > 1


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int8, np.bool_])
def test_a_warp_shuffles_every_dtype(dtype):
    x = (normal(11, 45) * 40 * (1 + 2**40 * (dtype == np.int64))).astype(dtype)
    program, _ = check(lambda x: [prim.reduce_min(x, [1]), prim.reduce_max(x, [1])], [x.min(1), x.max(1)], x=x)
    assert "shfl.sync" in ptx_of(program)


@pytest.mark.parametrize("start", [0, 1, 4])
def test_only_aligned_elements_move_in_vectors(start):
    x = normal(4104)
    program, _ = check(lambda x: [prim.slice(x, [start], [4100]) * 2], [x[start : start + 4100] * 2], x=x)
    assert "st.global.v4" in ptx_of(program)
    assert ("ld.global.v4" in ptx_of(program)) == (start % 4 == 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinity_propagate(dtype):
    x = normal(3, 40, dtype=dtype)
    x[0, 0], x[1, 39], x[2, 5] = np.nan, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        want = np.maximum(x, 0), np.minimum(0, x), x * 0, x.max(1), x.min(0), np.tanh(x)

    def compute(x):
        return (
            composites.relu(x),
            prim.minimum(0, x),
            x * 0,
            prim.reduce_max(x, [1]),
            prim.reduce_min(x, [0]),
            prim.tanh(x),
        )

    check(compute, want, x=x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    numbers = np.array([0, -0.0, 0.1, -7.5, 3, 1e10, np.finfo(dtype).max, 3 * tiny, np.inf, np.nan], dtype)
    a, b = (grid.copy() for grid in np.meshgrid(numbers, numbers))
    with np.errstate(invalid="ignore"):
        want = np.fmod(a, b)
    _, (got,) = check(lambda a, b: [prim.remainder(a, b)], [want], a=a, b=b)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int8", "int64", "bool"])
def test_casts_between_all_dtypes(source):
    with np.errstate(all="ignore"):
        x = np.array([0, 1, -1.5, 2.5, 200, -300, 3e9, -1e30, np.nan, np.inf, 65504]).astype(source)
    dtypes = "float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"
    assert_matches_interpreter(graph_of(lambda x: [prim.cast(x, dtype) for dtype in dtypes], x=x), {"x": x})


def test_a_loop_that_ends_early():
    def recur(xs, w, h):
        def turn(position, carries, items):
            new = prim.tanh(prim.matmul(carries[0], w) + items[0])
            return control.Turn([new], [new * 2], position < 3)

        finished = control.loop(turn, 6, [h], [xs])
        return [*finished.carries, *finished.stacks]

    inputs = {"xs": normal(6, 2, 5), "w": normal(5, 5), "h": normal(2, 5)}
    assert_matches_interpreter(graph_of(recur, **inputs), inputs)


@pytest.mark.parametrize(
    ("removed", "fault"),
    [(r"bar\.sync\s+0;", "race"), (r"@!?%p\d+ bra\s+\$L__BB0_2;", "bounds")],
    ids=["barrier", "bounds"],
)
def test_a_damaged_product_is_caught(simulated_gpu, removed, fault):
    inputs = {"a": normal(21, 37), "b": normal(37, 19)}
    program = build_program(lambda: graph_of(lambda a, b: [prim.matmul(a, b)], **inputs), {}, LARGE)
    (code,) = program.code
    ptx, count = re.subn(removed, "", code.ptx, count=1)
    assert count == 1
    damaged = replace(program, code=(replace(code, ptx=ptx, _loaded={}),))
    with pytest.raises(CudaError, match=fault):
        run_on_gpu(damaged, inputs, {"out0": normal(21, 19)})


def test_each_card_gets_an_architecture_that_llvm_knows():
    assert [describe_gpu(sm, 1).sm for sm in (75, 87, 90, 120)] == [75, 86, 90, 90]
    with pytest.raises(ValueError, match=r"7\.0, and graphc needs 7\.5"):
        describe_gpu(70, 1)
