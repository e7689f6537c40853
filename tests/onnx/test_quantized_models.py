"""Models that ONNX Runtime quantized, in each of its forms, run on integer kernels and give its results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import graphc as mx
from graphc_kernels.cpu import staging
from onnx_models import array, normal, parse
from random_networks import lower_thresholds

U8, S8 = QuantType.QUInt8, QuantType.QInt8


def network():
    """The average is of nine levels, since one of four is often a tie, which engines round either way."""
    return parse(
        """g (float[N,3,H,W] x) => (float[N,5] scores, float[N,5] chances) {
            a = Conv<pads=[1,1,1,1]>(x, w1, b1)
            b = Relu(a)
            c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
            d = Conv<pads=[1,1,1,1], group=8>(c, w2)
            e = LeakyRelu<alpha=0.2>(d)
            f = Conv(e, w3)
            g = Add(f, c)
            h = Sigmoid(g)
            i = Mul(g, h)
            j = Concat<axis=1>(i, c)
            k = AveragePool<kernel_shape=[3,3], strides=[2,2]>(j)
            l = GlobalAveragePool(k)
            m = Flatten(l)
            n = MatMul(m, w4)
            scores = Gemm<transB=1>(n, w5, b5)
            chances = Softmax(scores)
        }""",
        w1=normal(8, 3, 3, 3) / 5,
        b1=normal(8),
        w2=normal(8, 1, 3, 3) / 3,
        w3=normal(8, 8, 1, 1) / 3,
        w4=normal(16, 300) / 4,
        w5=normal(5, 300, seed=1) / 17,
        b5=normal(5),
    )


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = ({"x": normal(4, 3, 12, 12, seed=seed)} for seed in range(3))

    def get_next(self):
        return next(self.batches, None)


def assert_alike(found, path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for ours, theirs in zip(found, onnxruntime.InferenceSession(path, options).run(None, {"x": x}), strict=True):
        # A tie that rounds the other way moves a few results by a level or two.
        errors = np.abs(ours - theirs) / (np.ptp(np.append(theirs, 0)) / 255)
        assert errors.max() < 2.5
        assert np.median(errors) < 0.01


def compare(path, products):
    x, (symbol, args, aux) = normal(6, 3, 12, 12, seed=9), mx.onnx.import_model(path)
    executor = mx.sym.load_json(symbol.tojson()).bind(mx.cpu(), args | {"x": array(x)}, aux_states=aux, grad_req="null")
    assert_alike([output.asnumpy() for output in executor.forward()], path, x)
    assert len(products) == 4  # All but the depthwise one.


@pytest.fixture
def products(monkeypatch):
    found, stage = [], staging.stage_bytes
    monkeypatch.setattr(staging, "stage_bytes", lambda *work: found.append(work) or stage(*work))
    monkeypatch.setattr("graphc._program.build.entry_for", lambda *_: None)
    return found


@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        (QuantFormat.QDQ, U8, S8),
        (QuantFormat.QDQ, S8, S8),
        (QuantFormat.QOperator, U8, S8),
        (QuantFormat.QOperator, U8, U8),
    ],
)
def test_static_quantization(form, activations, weights, tmp_path, products):
    path, settings = str(tmp_path / "small.onnx"), {"activation_type": activations, "weight_type": weights}
    quantization.quantize_static(network(), path, Samples(), form, per_channel=True, reduce_range=True, **settings)
    compare(path, products)


def test_dynamic_quantization_and_its_fused_operators(tmp_path, products):
    path, options = str(tmp_path / "small.onnx"), onnxruntime.SessionOptions()
    quantization.quantize_dynamic(network(), path, weight_type=U8)
    options.optimized_model_filepath = fused = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(path, options)
    assert {"ConvInteger", "DynamicQuantizeMatMul"} <= {node.op_type for node in onnx.load(fused).graph.node}
    compare(fused, products)


@pytest.mark.slow("compiles two Programs")
def test_bands_and_free_sizes(tmp_path, monkeypatch):
    lower_thresholds(monkeypatch.setattr)
    path = str(tmp_path / "small.onnx")
    quantization.quantize_static(network(), path, Samples(), per_channel=True, activation_type=U8)
    compiled = mx.compile(mx.load(path))
    for shape in (2, 3, 40, 24), (1, 3, 7, 5), (3, 3, 33, 50):
        assert_alike(compiled(x := normal(*shape)), path, x)
