"""Quantization against numpy, and against results of MXNet 1.9.1."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import SIZES, normal, outputs

contrib = mx.sym.contrib
DATA = mx.sym.var("data")


def floats(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("out_type", "levels", "low"), [("int8", [-128, -4, 0, 2, 2, 127], -127), ("uint8", [0, 0, 0, 2, 2, 255], -1)]
)
def test_levels_round_to_even_and_saturate(out_type, levels, low):
    x, high = floats(-300, -4, 0.5, 1.5, 2.5, 300), np.iinfo(out_type).max
    got = outputs(contrib.quantize(DATA, out_type=out_type), x, floats(-1), floats(high))
    assert got[0].dtype == out_type
    assert [y.tolist() for y in got] == [levels, [low], [high]]


@pytest.mark.parametrize(("out_type", "top"), [("int8", 127.5), ("uint8", 255.5)])
def test_a_round_trip_is_within_half_a_level(out_type, top):
    symbol = contrib.dequantize(*contrib.quantize_v2(DATA, out_type=out_type))
    for n in SIZES:
        x = normal(n, 3) if out_type == "int8" else np.abs(normal(n, 3))
        np.testing.assert_allclose(outputs(symbol, x)[0], x, atol=np.abs(x).max() / top * 0.501)
    assert not outputs(symbol, np.zeros((5, 3), np.float32))[0].any()


def test_requantize_takes_its_range_from_the_data():
    levels, low, high = outputs(contrib.requantize(DATA), np.int32([-(2**30), 2**28]), floats(-4), floats(4))
    assert (levels.tolist(), low.item(), high.item()) == ([-127, 32], -2, 2)


def test_asymmetric_levels_span_the_range():
    got = outputs(contrib.quantize_asym(DATA), floats(-1, 0, 4))
    assert [y.tolist() for y in got] == [[0, 51, 255], [51], [51]]


@pytest.mark.parametrize(
    ("bins", "levels", "threshold", "divergence"),
    [(41, 11, 4.390244, 0.054465), (101, 15, 4.158416, 0.069571), (2001, 255, 7.634183, 0.083242)],
)
def test_entropy_calibration_agrees_with_mxnet(bins, levels, threshold, divergence):
    edges = np.linspace(-12, 12, bins + 1, dtype=np.float32)
    hist = np.floor(3000 / (1 + np.linspace(-12, 12, bins) ** 2) ** 2 * (1 + np.arange(bins) % 3)).astype(np.float32)
    got = outputs(contrib.calibrate_entropy(num_quantized_bins=levels), hist, edges)
    np.testing.assert_allclose(np.concatenate(got), [threshold, divergence], rtol=1e-4)


def test_levels_must_be_integers():
    with pytest.raises(mx.MXNetError, match="int8 or uint8"):
        contrib.dequantize(DATA).infer_type(data="float32")
