"""ONNX models in a server: large weights, and sizes that keep changing."""

import sys

import numpy as np
import onnx
import pytest

import graphc as mx
from graphc._network.network import Step
from onnx_models import assert_same, normal, parse, reference

ENCODER = """encoder (float[N, L, 8] x, float[N, L] mask) => (float[N, L, 8] y, int64[3] shape) {
    shape = Shape(x)
    length = Shape<start=1, end=2>(x)
    zero = Constant<value_ints=[0]>()
    last = Constant<value_ints=[2]>()
    places = Slice(table, zero, length)
    placed = Add(x, places)
    product = MatMul(placed, w)
    column = Unsqueeze(mask, last)
    y = Mul(product, column)
}"""


def saved(folder, model):
    onnx.save(model, path := folder / "model.onnx")
    return path


def feed(batch, length):
    return {"x": normal(batch, length, 8), "mask": normal(batch, length, seed=1)}


@pytest.fixture
def encoder(tmp_path):
    model = parse(ENCODER, table=normal(40, 8), w=normal(8, 8))
    compiled = mx.compile(mx.load(saved(tmp_path, model)))
    compiled(**feed(2, 9))
    return model, compiled


def test_new_sizes_trace_nothing(encoder, monkeypatch):
    model, compiled = encoder
    monkeypatch.setattr(Step, "lower", None)
    for sizes in (2, 5), (3, 40), (7, 17), (2, 5):
        assert_same(compiled(**feed(*sizes)), reference(model, **feed(*sizes)))


def test_sizes_that_fail_a_guard_get_another_program_or_an_error(encoder):
    model, compiled = encoder
    with pytest.raises(mx.MXNetError, match=r"'x' has the shape \(2, 41, 8\)(?s:.*)\(2, 41, 8\) and \(40, 8\)"):
        compiled(**feed(2, 41))
    with pytest.raises(mx.MXNetError, match=r"'mask' has the shape \(2, 6\)"):
        compiled(x=normal(2, 5, 8), mask=normal(2, 6))
    for inputs in {"x": normal(3, 5, 8), "mask": normal(1, 5)}, feed(0, 5), feed(3, 5):
        assert_same(compiled(**inputs), reference(model, **inputs))


def test_compiling_leaves_the_switch_interval_as_it_was(tmp_path):
    before = sys.getswitchinterval()
    mx.compile(mx.load(saved(tmp_path, parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"))))
    assert sys.getswitchinterval() == before


def large_model():
    text = "g (float[300] x) => (float[300] y, int64[9000] z) { h = MatMul(x, a) y = MatMul(h, b) z = Neg(c) }"
    return parse(text, a=normal(300, 70), b=normal(70, 300, seed=1), c=np.arange(9000))


def test_large_weights_are_read_whole_and_can_be_written(tmp_path):
    params = mx.load(saved(tmp_path, model := large_model())).params
    for tensor in model.graph.initializer:
        np.testing.assert_array_equal(params[tensor.name].asnumpy(), onnx.numpy_helper.to_array(tensor), strict=True)
    params["a"][:] = 0
    assert params["b"].asnumpy().all()


@pytest.mark.parametrize("kept", [0.001, 0.2, 0.5, 0.9])
def test_a_file_that_ends_inside_a_weight_is_refused(tmp_path, kept):
    contents = large_model().SerializeToString()
    (tmp_path / "cut.onnx").write_bytes(contents[: int(kept * len(contents))])
    with pytest.raises(mx.MXNetError, match="truncated"):
        mx.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize("extra", [b"x", b"four"])
def test_a_weight_whose_bytes_do_not_fit_its_shape_is_refused(tmp_path, extra):
    model = large_model()
    model.graph.initializer[1].raw_data += extra
    with pytest.raises(mx.MXNetError, match="the tensor 'b' is damaged"):
        mx.load(saved(tmp_path, model))
