"""Primitives, written as ONNX and run by ONNX Runtime, against their numpy interpreter."""

import numpy as np
import onnx
import onnxruntime
import pytest

from graphc._ir import Window, control, evaluate, indexing, prim
from graphc._ops import sorting
from graphc.onnx._export import document
from graphc.onnx._export.builder import extent_of
from graphc.onnx._export.constants import Constants
from graphc.onnx._export.driver import _empty_model
from graphc.onnx._export.primitives import Target
from graphc.onnx._export.writer import Writer
from graphc_runtime.extents import Dimension
from random_graphs import RandomGraph

NEWEST = min(26, onnx.defs.onnx_opset_version())  # That ONNX Runtime runs.
opsets = pytest.mark.parametrize("opset", [11, NEWEST])


def session(results, sources, opset):
    axes = {n: extent_of(x, i) for x in sources[:1] for i, n in enumerate(x.shape) if isinstance(n, Dimension)}
    writer = Writer(Target(opset, axes), Constants({}), {})
    for i, x in enumerate(results):
        writer.add_output(x, f"out{i}")
    writer.main.inputs += [(writer.tensor(x), x) for x in sources]
    writer.main.prune()
    model = _empty_model(opset, {})
    model.graph.name = "test"
    document.fill(model.graph, writer.main)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check(function, *arrays, opset, rtol=0.0, atol=0.0):
    inputs = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    sources = [prim.placeholder(name, array.shape, array.dtype) for name, array in inputs.items()]
    results = function(*sources)
    for i, (got, want) in enumerate(
        zip(session(results, sources, opset).run(None, inputs), evaluate(results, inputs), strict=True)
    ):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if rtol:
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=f"result {i}")
        else:
            np.testing.assert_array_equal(got, want, err_msg=f"result {i}")


def check_graph(runner, concrete):
    inputs = concrete.inputs()
    for got, want in zip(runner.run(None, inputs), evaluate(concrete.graph.results, inputs), strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-4 * max(1, np.abs(want).max()))


@opsets
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_with_their_gradients(seed, opset):
    graph = RandomGraph(seed)
    check_graph(session(graph.graph.results, list(graph.sources.values()), opset), graph)


@opsets
@pytest.mark.parametrize("seed", range(100, 108))
def test_random_graphs_with_named_axes(seed, opset):
    graph = RandomGraph(seed, (Dimension("N", 4), Dimension("H", 20), Dimension("W", 24)))
    sources = list(graph.sources.values())
    runner = session(graph.graph.results, sources, opset)
    for shape in ((3, 11, 14), (2, 21, 10)):
        check_graph(runner, RandomGraph(seed, shape))


@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 2e-3), ("float32", 2e-5), ("float64", 1e-11)])
@pytest.mark.parametrize("name", sorted(prim.FLOAT_FUNCTIONS - {"pow", "hypot"}))
def test_functions(name, dtype, rtol):
    x = np.array([1e-9, 1e-4, 0.03, 0.4, 0.5, 0.75, 0.999, 1, 1.3, 1.99, 2.5, 3, 7.25, 20.5])
    x = np.concatenate([x, -x, [0, np.nan]]).astype(dtype)
    atol = rtol / 100 if name in ("lgamma", "erf", "tanh") else 0  # At their zeros, as the runtime computes them.
    check(lambda x: [prim.elementwise(name, x)], x, opset=11, rtol=rtol, atol=atol)


@opsets
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64"])
def test_integer_arithmetic_is_exact(dtype, opset):
    limits = np.iinfo(dtype)
    numbers = np.array([limits.min, limits.max, limits.max - 2, 0, 1, 7, 100]).astype(dtype)
    numbers = np.concatenate([numbers, np.array([-1, -7]).astype(dtype)])
    names = "add", "sub", "mul", "div", "rem", "maximum", "minimum", "and", "or", "less", "less_equal", "not_equal"

    def results(a, b):
        return [*(prim.elementwise(name, a, b) for name in names), -a, a & 15, prim.reduce_max(a, [0])]

    check(results, numbers[:, None], numbers, opset=opset)


@opsets
def test_extrema_propagate_nan(opset):
    x = np.array([[1, np.nan, 3], [-np.inf, 2, np.inf]], np.float32)
    check(lambda x: [prim.reduce_max(x, [1]), prim.reduce_min(x, [0], keepdims=True)], x, opset=opset)


@opsets
def test_booleans(opset):
    def results(a, b):
        return [a & b, a | b, a < b, prim.select(a, b, a), prim.reduce_max(a, [0]), prim.pad(b, [1], [0], True)]

    check(results, [[True], [False]], [True, False], opset=opset)


@opsets
def test_casts_to_integers_saturate(opset):
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e30, -2.7, 300.5], np.float32)
    check(lambda x: [prim.cast(x, dtype) for dtype in ("int32", "int64", "uint8", "int8", "bool")], x, opset=opset)


@opsets
def test_coordinates_are_clipped(opset):
    at = np.array([np.nan, 1e20, -np.inf, -1, 2.9, 3], np.float32)
    check(lambda x, at: [indexing.take(x, prim.cast(at, "int32"), 1)], np.arange(8.0).reshape(2, 4), at, opset=opset)


@opsets
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_and_puts_nan_last(descending, opset):
    x = np.tile(np.array([2, np.nan, 1, np.inf, 2, -np.inf, 1, np.nan, 0], np.float32), (2, 2))

    def results(x):
        return [sorting.argsort(x, 1, descending), sorting.top_k_indices(x, 2, 1, descending)]

    check(results, x, opset=opset)
    check(lambda x: [sorting.cumsum(x, 0, descending)], np.arange(12, dtype="int8").reshape(4, 3), opset=opset)


@opsets
def test_zero_padding_takes_part_in_a_maximum(opset):
    window = Window((3, 3), (1, 1), (1, 1), (0, 0), (0, 0))
    x = -np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    check(lambda x: [prim.pool("maximum", prim.pad(x, [0, 0, 1, 1], [0, 0, 1, 1]), window)], x, opset=opset)


@opsets
@pytest.mark.parametrize("turns", [0, 2, 4])
def test_a_loop_that_stops_early_leaves_zeros(turns, opset):
    def results(x, stop):
        def turn(position, carries, items):
            return control.Turn([carries[0] + items[0]], [items[0] * 2], position + 1 < stop)

        done = control.loop(turn, 4, [prim.full((3,), 0, x.dtype)], [x], start=stop > 0)
        return [*done.carries, *done.stacks]

    check(results, np.arange(12.0).reshape(4, 3), np.int64(turns), opset=opset)


@opsets
def test_reshaping_an_axis_that_may_be_empty(opset):
    x = prim.placeholder("x", (2, count := Dimension("count", 5, least=0), 3), "float32")
    runner = session([prim.reshape(x, (count, 3, 2)), prim.reshape(x, (count * 6, 1))], [x], opset)
    for n in (0, 4):
        assert [y.shape for y in runner.run(None, {"x": np.ones((2, n, 3), "float32")})] == [(n, 3, 2), (n * 6, 1)]
