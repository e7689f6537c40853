"""Small ONNX models from text, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
import pytest

import graphc as mx
from graphc.onnx import backend
from graphc_runtime import Tensor


def require_opset(opset):
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip(f"onnx {onnx.__version__} lacks opset {opset}")


def parse(text, opset=17, domains="", **initializers):
    """`text` is a graph in ONNX's own syntax, and any functions after it."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def reference(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def array(values):
    """An NDArray of exactly this shape and dtype, even a scalar."""
    return mx.nd.NDArray(Tensor.copy_of(np.asarray(values)))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def check(model, *feeds):
    """Compare one prepared model on each feed in turn, and then its symbol after a trip through JSON on the last."""
    prepared = backend.prepare(model)
    for feed in feeds:
        assert_same(prepared.run(feed), reference(model, **feed))
    symbol, args, aux = mx.onnx.import_model(model)
    args |= {name: array(values) for name, values in feeds[-1].items()}
    outputs = mx.sym.load_json(symbol.tojson()).bind(mx.cpu(), args, aux_states=aux).forward()
    assert_same([output.asnumpy() for output in outputs], reference(model, **feeds[-1]))
