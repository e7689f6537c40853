"""Quantizing trained models. ONNX Runtime runs most results, which also spares the compiler."""

import tracemalloc
from collections import Counter

import numpy as np
import onnx
import pytest

import graphc as mx
import graphc_runtime
from graphc.quantization import compare, quantize, quantize_dynamic
from graphc.quantization._observers import Observer
from graphc.quantization._settings import Settings
from onnx_models import normal, parse
from quantized_models import (
    error,
    images,
    in_onnx_runtime,
    integer_weights,
    kinds,
    residual_network,
    session,
    with_weights,
)

X = images(16)


@pytest.fixture(scope="module")
def model():
    return residual_network()


@pytest.fixture(scope="module")
def quantized(model):
    return quantize(model, X)


def imported(folder, text, opset=17, **initializers):
    onnx.save(parse(text, opset, **initializers), folder / "float.onnx")
    return mx.load(folder / "float.onnx")


def test_it_is_close_to_the_float_model_and_survives_saving(model, quantized, tmp_path):
    found = mx.compile(quantized)(X)[0]
    assert 0 < error(found, in_onnx_runtime(model, tmp_path, data=X)) < 0.02
    assert error(found, in_onnx_runtime(quantized, tmp_path, data=X)) < 0.002  # A tie may round the other way.
    assert "BatchNorm" not in kinds(quantized) and [x.name for x in quantized.outputs] == ["fc_output"]
    assert {np.abs(x).reshape(len(x), -1).max(1).min() for x in integer_weights(quantized).values()} == {64}
    quantized.save(tmp_path / "q-symbol.json")
    np.testing.assert_array_equal(mx.compile(mx.load(tmp_path / "q"))(X)[0], found)


@pytest.mark.parametrize("opset", [None, 13, 21])
def test_onnx_runtime_makes_integer_kernels_of_every_layer(quantized, tmp_path, opset):
    quantized.save(tmp_path / "q.onnx", {"data": ("N", 3, 8, 8)}, opset=opset)
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    session(tmp_path / "q.onnx", tmp_path / "optimized.onnx")
    found = Counter(node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node)
    assert found >= Counter(QLinearConv=2, QLinearAdd=1, QLinearGlobalAveragePool=1, QGemm=1)
    assert not found.keys() & {"Conv", "Gemm", "Add", "Relu"}


def test_an_opset_without_scales_for_each_channel_gives_the_same(quantized, tmp_path):
    quantized.save(tmp_path / "old.onnx", {"data": X.shape}, opset=11)
    # Its optimizer would fold the weights to floats, and then round them again.
    found = session(tmp_path / "old.onnx", level="DISABLE_ALL").run(None, {"data": X})[0]
    assert error(found, in_onnx_runtime(quantized, tmp_path, data=X)) < 0.002


def test_every_form_of_data_gives_the_same_model(model):
    forms = [
        X,
        {"data": mx.nd.array(X)},
        (batch for batch in np.split(X, 4)),
        mx.io.NDArrayIter(X, np.zeros(16), 4),
        mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(X, np.zeros(16)), 4),
    ]
    assert len({quantize(model, data, observer="minmax").symbol.tojson() for data in forms}) == 1


@pytest.mark.parametrize("fill", [0, 0.1])
def test_samples_that_are_all_alike(model, fill, tmp_path):
    x = np.full((4, 3, 8, 8), fill, np.float32)
    assert error(*(in_onnx_runtime(m, tmp_path, data=x) for m in (quantize(model, x), model))) < 0.02


def test_layers_have_their_own_settings(model, tmp_path):
    layers = {"conv*": {"weight_bits": 4}, "conv1": {"weight_bits": 8, "activations": "int8"}}
    quantized = quantize(model, X, exclude="fc", layers=layers)
    assert {name: np.abs(x).max() for name, x in integer_weights(quantized).items()} == {
        "conv1_weight": 127,
        "conv2_weight": 8,
    }
    assert quantized.params["fc_weight"] is model.params["fc_weight"]
    levels = quantized.cut(["data_quantize", "pool_quantize"]).outputs
    assert [x.dtype for x in levels] == [np.int8, np.uint8]
    assert error(*(in_onnx_runtime(x, tmp_path, data=X) for x in (quantized, model))) < 0.1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_compensation_keeps_the_means_and_gains_from_correlated_inputs(layout, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((32, 4, 1, 1)) + rng.standard_normal((32, 4, 5, 5)) / 10 + np.arange(4)[:, None, None]
    x = np.float32(x.transpose(["NCHW".index(axis) for axis in layout]))
    conv = mx.sym.Convolution(
        mx.sym.var("data"), kernel=(3, 2), num_filter=64, num_group=2, no_bias=True, layout=layout
    )
    model = with_weights(conv, data=x.shape)
    expected, others = in_onnx_runtime(model, tmp_path, data=x), tuple(map(layout.index, "NHW"))
    better, plain = (
        in_onnx_runtime(quantize(model, x, weight_bits=4, compensate=compensate), tmp_path, data=x) - expected
        for compensate in (True, False)
    )
    assert np.abs(better.mean(others)).max() < np.abs(plain.mean(others)).max() / 10
    assert better.std(others).mean() < 0.6 * plain.std(others).mean()


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_equalizing_gives_small_channels_more_levels(layout, tmp_path):
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=4, layout=layout, name="first")
    x = mx.sym.BatchNorm(x, fix_gamma=False, axis=layout.index("C"), name="norm").relu()
    x = mx.sym.Pooling(x, kernel=(2, 2), layout=layout)
    x = mx.sym.Convolution(x, kernel=(1, 1), num_filter=6, num_group=2, no_bias=True, layout=layout, name="second")
    data, sizes = normal(4, 5, 5, 5), np.float32([1, 0.02, 0.1, 0.02])
    model = with_weights(x, data=data.shape)
    for name in ("norm_gamma", "norm_beta"):
        model.params[name] *= mx.nd.array(sizes)
    model.params["second_weight"] /= mx.nd.array(sizes.reshape(2, 2).repeat(3, 0)).reshape_like(
        model.params["second_weight"]
    )
    expected, (better, plain) = (
        in_onnx_runtime(model, tmp_path, data=data),
        (quantize(model, data, equalize=x) for x in (True, False)),
    )
    assert error(in_onnx_runtime(better, tmp_path, data=data), expected) < 0.4 * error(
        in_onnx_runtime(plain, tmp_path, data=data), expected
    )
    if layout == "NCHW":
        assert all(layer.alone < 0.04 for layer in compare(model, better, data).layers)


@pytest.mark.parametrize("norm", ["x = LayerNormalization(z, gamma, beta)", "u = Mul(z, gamma) x = Add(u, beta)"])
def test_dynamic_quantization_evens_out_the_features_of_a_layer_norm(norm, tmp_path):
    gamma, z = np.float32([30] + [1] * 15), normal(20, 16)
    weights = {"gamma": gamma, "beta": normal(16), "w": normal(16, 8, seed=1) / gamma[:, None]}
    model = imported(tmp_path, f"g (float[N, 16] z) => (float[N, 8] y) {{ {norm} y = MatMul(x, w) }}", **weights)
    found = error(*(in_onnx_runtime(x, tmp_path, z=z) for x in (quantize_dynamic(model), model)))
    assert found < 0.04
    if "Mul" in norm:
        assert compare(model, quantize_dynamic(model), [z]).layers[0].alone == pytest.approx(found, rel=0.05)


def test_dynamic_quantization_evens_out_the_features_of_a_feed_forward_block(tmp_path):
    x = mx.sym.FullyConnected(mx.sym.LayerNorm(mx.sym.var("data")), num_hidden=16, name="first")
    x = mx.sym.FullyConnected(mx.sym.LeakyReLU(x, act_type="gelu"), num_hidden=8, name="second")
    model, data, sizes = with_weights(x, data=(1, 16)), normal(20, 16), mx.nd.array([30] + [1] * 15)
    model.params["first_weight"] *= sizes.reshape(16, 1)
    model.params["second_weight"] /= sizes
    assert error(*(in_onnx_runtime(x, tmp_path, data=data) for x in (quantize_dynamic(model), model))) < 0.04


def test_a_dead_channel_keeps_its_bias(tmp_path):
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
    model = mx.Model(symbol, {"fc_weight": [[0, 0], [1e-12, 0], [1, 1]], "fc_bias": [0, 7, 0]})
    x = normal(4, 2)
    np.testing.assert_allclose(in_onnx_runtime(quantize(model, x), tmp_path, data=x)[:, :2], [[0, 7]] * 4, rtol=1e-6)


def test_an_imported_model_with_a_fixed_batch(tmp_path):
    text = """g (float[3, 3, 8, 8] x) => (float[3, 5] y) {
        c = Conv<strides=[4, 4]>(x, w)
        n = BatchNormalization<epsilon=0.1>(c, gamma, beta, mean, variance)
        both = Concat<axis=1>(n, n)
        shape = Constant<value=int64[2] {3, 32}>()
        rows = Reshape(both, shape)
        hidden = Gemm(rows, first, bias)
        turned = Transpose(second)
        y = MatMul(hidden, turned)
    }"""
    norm = {"gamma": normal(4), "beta": normal(4, seed=1), "mean": normal(4, seed=2), "variance": normal(4) ** 2}
    weights = {"w": normal(4, 3, 3, 3), "first": normal(32, 9), "bias": normal(1, 9), "second": normal(5, 9)}
    model = imported(tmp_path, text, 11, **norm, **weights)
    quantized = quantize(model, X)
    assert integer_weights(quantized).keys() == {"w", "first", "second"}
    assert "BatchNormalization" not in kinds(quantized)
    assert (quantized.inputs, quantized.outputs) == (model.inputs, model.outputs)
    assert error(*(in_onnx_runtime(x, tmp_path, x=X[:3]) for x in (quantized, model))) < 0.04


@pytest.mark.slow("its report compiles three networks")
def test_dynamic_quantization_of_an_imported_model(tmp_path):
    text = """g (int64[N, T] ids) => (float[N, T, 12] y) {
        x = Gather(table, ids)
        a = MatMul(x, first)
        b = MatMul(x, second)
        y = Add(a, b)
    }"""
    model = imported(tmp_path, text, table=normal(30, 16), first=normal(16, 12, seed=1), second=normal(16, 12, seed=2))
    quantized, ids = quantize_dynamic(model), np.arange(14).reshape(2, 7)
    assert integer_weights(quantized).keys() == {"table", "first", "second"}
    assert kinds(quantized).count("DynamicQuantizeLinear") == 1
    found, expected = in_onnx_runtime(quantized, tmp_path, ids=ids), in_onnx_runtime(model, tmp_path, ids=ids)
    report = compare(model, quantized, ids)
    assert report.outputs == {"y": pytest.approx(error(found, expected), rel=0.01)} and report.outputs["y"] < 0.02
    assert [layer.name for layer in report.layers] == ["x", "a", "b"]

    def rounded(x, step):
        return np.rint(x / step) * step

    table, first = normal(30, 16)[ids], normal(16, 12, seed=1)
    alone = rounded(table, np.ptp(table) / 255) @ rounded(first, np.abs(first).max(0) / 64)
    assert report.layers[1].alone == pytest.approx(error(alone, table @ first), rel=0.01)
    assert 0 < report.layers[0].alone == report.layers[0].accumulated


def test_dynamic_quantization_keeps_shared_weights_shared(tmp_path):
    x, weight = mx.sym.Embedding(mx.sym.var("data"), input_dim=9, output_dim=4, name="embed"), mx.sym.var("weight")
    for name in ("first", "second"):
        x = mx.sym.FullyConnected(x, weight, num_hidden=12, name=name)
    model, ids = with_weights(x, data=(2, 3)), np.float32([[0, 8, 3], [1, 1, 20]])
    quantized = quantize_dynamic(model)
    assert sorted(x.shape for x in quantized.params.values() if x.ndim == 2) == [(9, 1), (9, 4), (12, 12)]
    assert error(*(in_onnx_runtime(x, tmp_path, data=ids) for x in (quantized, model))) < 0.03


def test_the_report_points_at_the_layer_that_is_to_blame(model, tmp_path):
    quantized = quantize(model, X, layers={"conv2": {"weight_bits": 2}})
    report = compare(model, quantized, X)
    first, second, last = report.layers
    assert (first.name, second.name, last.name) == ("conv1", "conv2", "fc")
    assert second.alone > 10 * max(first.alone, last.alone) and last.accumulated > 3 * last.alone
    expected = error(*(in_onnx_runtime(x, tmp_path, data=X) for x in (quantized, model)))
    assert report.outputs["fc_output"] == pytest.approx(expected, rel=0.02)
    assert f"{second.alone:.2%}" in str(report).splitlines()[2]


def observed(batches, **settings):
    observer = Observer("x", Settings(**settings))
    for batch in batches:
        observer.add(np.float32(batch))
    return observer.range()


def test_simple_observers_match_their_definitions():
    x = np.random.default_rng(0).laplace(1, 2, (4, 50_000)).astype(np.float32)
    assert observed(x, observer="minmax") == (x.min(), x.max())
    assert observed(x, observer="percentile", percentile=99) == pytest.approx(np.percentile(x, [1, 99]), rel=0.005)
    assert observed([[-2, 4], [-4, 8], [0, 2]], observer="moving_average", momentum=0.5) == (-1.5, 4)


@pytest.mark.parametrize("observer", ["entropy", "mse"])
def test_searching_observers_clip_an_outlier_but_not_the_bulk(observer):
    x = np.random.default_rng(0).standard_normal(2_000_000).clip(0)
    low, high = observed([x, [15]], observer=observer)
    assert low == 0 and 3 < high < 13


@pytest.mark.parametrize("observer", ["minmax", "moving_average", "percentile", "entropy", "mse"])
def test_observers_of_constants(observer):
    assert observed([[0, 0]], observer=observer) == (0, 0)
    assert observed([[-3, -3]], observer=observer) == pytest.approx((-3, 0), rel=0.01)


def test_an_observer_keeps_no_data():
    tracemalloc.start()
    observed(np.full(100_000, n) for n in range(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000_000  # The data is 40 MB.


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {"exclude": ["conv3"]}, "no such layer .did you mean 'conv"),
        (X, {"exclude": "*"}, "nothing to quantize"),
        (X, {"layers": {"fc": {"bits": 8}}}, "sets 'bits' for 'fc'"),
        (X, {"layers": {"fc": {"weight_bits": 9}}}, "weight_bits is 9"),
        (X, {"observer": "kl"}, "observer is 'kl'"),
        (X[:0], {}, "empty"),
        ({"image": X}, {}, "no input named 'image'"),
        (X * np.nan, {}, "'data' holds NaN"),
        (X[:, :2], {}, "cannot run on these inputs"),
    ],
)
def test_bad_arguments(model, data, options, message):
    with pytest.raises(ValueError, match=message):
        quantize(model, data, **options)


def test_a_model_is_quantized_once(quantized):
    with pytest.raises(ValueError, match="quantized already"):
        quantize(quantized, X)


def test_excluding_a_batch_norm_excludes_its_layer(model, tmp_path):
    quantized = quantize(model, X, exclude="conv2_norm")
    assert integer_weights(quantized).keys() == {"conv1_weight", "fc_weight"}
    assert error(*(in_onnx_runtime(x, tmp_path, data=X) for x in (quantized, model))) < 0.02


@pytest.mark.slow("it links a library")
def test_it_compiles_to_a_library(quantized, tmp_path):
    compiled = mx.compile(quantized, {"data": ("N", 3, 8, 8)})
    compiled.export_library(tmp_path / "libint8.so")
    assert error(graphc_runtime.load(tmp_path / "libint8.so")(X)[0], compiled(X)[0]) < 0.002
