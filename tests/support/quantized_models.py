"""Small networks to quantize, and ONNX Runtime as the judge of what they compute."""

import numpy as np
import onnxruntime

import graphc as mx


def images(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 3, 8, 8), np.float32)


def with_weights(symbol, **shapes):
    rng, params = np.random.default_rng(0), {}
    arguments, _, states = symbol.infer_shape(**shapes)
    for name, shape in zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states, strict=True):
        if name.endswith(("gamma", "var")):
            params[name] = rng.uniform(0.5, 1.5, shape).astype(np.float32)
        elif name not in shapes and not name.endswith("label"):
            params[name] = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:] or 16)) ** 0.5
    return mx.Model(symbol, params)


def residual_network():
    def unit(x, name, **settings):
        x = mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=8, name=name, **settings)
        return mx.sym.BatchNorm(x, fix_gamma=name == "conv1", name=f"{name}_norm")

    x = mx.sym.relu(unit(mx.sym.var("data"), "conv1", no_bias=True), name="relu1")
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), name="pool")
    x = mx.sym.Activation(mx.sym.elemwise_add(x, unit(x, "conv2", num_group=2), name="sum"), "relu", name="relu2")
    x = mx.sym.Pooling(x, pool_type="avg", global_pool=True, name="mean")
    return with_weights(mx.sym.FullyConnected(x, num_hidden=5, name="fc"), data=(1, 3, 8, 8))


def session(path, optimized=None, level="ENABLE_EXTENDED"):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    settings.optimized_model_filepath = str(optimized or "")
    return onnxruntime.InferenceSession(str(path), settings)


def in_onnx_runtime(model, folder, **inputs):
    model.save(folder / "judged.onnx", {name: x.shape for name, x in inputs.items()})
    return session(folder / "judged.onnx").run(None, inputs)[0]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def kinds(model):
    return [step.operator.name.removeprefix("_onnx_") for step in model.symbol._network.steps]


def integer_weights(model):
    """By the name of the float weight."""
    found = {name.removesuffix("_quantized"): x.asnumpy() for name, x in model.params.items() if "_quantized" in name}
    return {name: x for name, x in found.items() if x.dtype == np.int8}
