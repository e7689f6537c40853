"""ONNX's layers against ONNX Runtime and finite differences, at symbolic sizes, and on bad input."""

import numpy as np
import pytest
from onnx import numpy_helper

import graphc
from graphc._ir import evaluate, gradients, prim
from graphc.base import MXNetError
from graphc_runtime.extents import Dimension, recording_guards, substitute
from layer_nodes import (
    IMAGES,
    LAYERS,
    REGIONS,
    ROWS,
    TOKENS,
    Fused,
    constants,
    floats,
    ints,
    positives,
    reals,
    recurrent,
)
from single_nodes import Node


def placeholders(feeds):
    return {name: prim.placeholder(name, x.shape, x.dtype) for name, x in feeds.items()}


def assert_alike(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=5e-5, strict=True)


@pytest.mark.parametrize("node", LAYERS, ids=repr)
def test_lowering_agrees_with_onnxruntime(node):
    assert_alike(evaluate(node.lowered(placeholders(node.feeds))[: node.outputs], node.feeds), node.in_onnxruntime())


@pytest.mark.slow(reason="compiles some hundreds of kernels")
@pytest.mark.parametrize("node", LAYERS, ids=repr)
def test_generated_code_agrees_with_onnxruntime(node):
    assert_alike(node.in_graphc(), node.in_onnxruntime())


def test_softmax_before_opset_13_spans_all_later_axes():
    (result,) = Node("Softmax", 11, ROWS, axis=1).in_graphc()
    np.testing.assert_allclose(result.sum((1, 2)), [1, 1], rtol=1e-6)


def test_group_normalization_18_scales_whole_groups():
    scale, bias = reals(2), reals(2)
    per_channel = Node("GroupNormalization", 21, IMAGES, scale.repeat(2), bias.repeat(2), num_groups=2)
    per_group = Node("GroupNormalization", 18, IMAGES, scale, bias, num_groups=2)
    assert_alike(
        evaluate(per_group.lowered(placeholders(per_group.feeds)), per_group.feeds), per_channel.in_onnxruntime()
    )


def test_batch_normalization_in_training_mode_moves_its_statistics():
    mean, variance = reals(4), positives(4)
    node = Node("BatchNormalization", 15, IMAGES, reals(4), reals(4), mean, variance, outputs=3, training_mode=1)
    model = node.model()
    del model.graph.input[3:]
    model.graph.initializer.extend([numpy_helper.from_array(mean, "x3"), numpy_helper.from_array(variance, "x4")])
    symbol, _, states = graphc.onnx.import_model(model)
    arguments = {name: graphc.nd.array(node.feeds[name]) for name in symbol.list_arguments()}
    symbol.bind(graphc.cpu(), arguments, aux_states=states).forward(is_train=True)
    np.testing.assert_allclose(states["x3"].asnumpy(), 0.9 * mean + 0.1 * IMAGES.mean((0, 2, 3)), atol=1e-6)
    np.testing.assert_allclose(states["x4"].asnumpy(), 0.9 * variance + 0.1 * IMAGES.var((0, 2, 3)), atol=1e-6)


def test_fourier_transform_of_a_large_prime_length():
    node = Node("DFT", 17, reals(2, 150, 2), np.int64(131))
    want = np.fft.fft(node.inputs[0] @ [1, 1j], 131)
    (got,) = evaluate(node.lowered(placeholders(node.feeds)), node.feeds)
    np.testing.assert_allclose(got @ [1, 1j], want, atol=1e-4)


@pytest.mark.parametrize(("most", "least_score"), [(5, -9), (5, 1.5), (5, 9), (0, 0), (2**63 - 1, 0)])
def test_suppression_of_many_images_and_classes(most, least_score):
    node = Node("NonMaxSuppression", 11, reals(2, 30, 4), reals(2, 3, 30), [most], floats(0.2), floats(least_score))
    assert_alike(node.in_graphc(), node.in_onnxruntime())


_STATED_CONSTANT = {"BatchNormalization": ("x3", "x4"), "RoiAlign": ("x1",), "MaxRoiPool": ("x1",)}


@pytest.mark.parametrize("node", [node for node in LAYERS if node.inputs[0].dtype.itemsize == 4], ids=repr)
def test_gradients_agree_with_finite_differences(node):
    rng = np.random.default_rng(0)
    feeds = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in node.feeds.items()}
    fed = placeholders(feeds)
    result = node.lowered(fed)[0]
    names = [name for name, x in feeds.items() if x.dtype == float and name not in _STATED_CONSTANT.get(node.op, ())]
    head, nudges = rng.standard_normal(result.shape), {name: rng.standard_normal(feeds[name].shape) for name in names}
    grads = evaluate(gradients([result], [prim.constant(head)], [fed[name] for name in names]), feeds)
    above, below = (
        evaluate([result], feeds | {name: feeds[name] + step * nudges[name] for name in names})[0]
        for step in (1e-7, -1e-7)
    )
    slope = sum((grad * nudges[name]).sum() for grad, name in zip(grads, names, strict=True))
    assert slope == pytest.approx(((above - below) * head).sum() / 2e-7, rel=1e-5, abs=1e-6)


N, H, W = Dimension("N", 2), Dimension("H", 7), Dimension("W", 6)
VARYING = (N, 4, H, W)


@pytest.mark.parametrize(
    ("node", "shapes", "wanted"),
    [
        (Node("Conv", 11, IMAGES, reals(3, 4, 3, 3), auto_pad="SAME_UPPER"), [VARYING], (5, 3, 20, 33)),
        (Node("ConvTranspose", 11, IMAGES, reals(4, 1, 3, 3), strides=[2, 2]), [VARYING], (5, 1, 41, 67)),
        (Node("MaxPool", 12, IMAGES, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1), [VARYING], (5, 4, 10, 16)),
        (Node("AveragePool", 11, IMAGES, kernel_shape=[3, 3], pads=[1] * 4), [VARYING], (5, 4, 20, 33)),
        (Node("Resize", 13, IMAGES, None, constants(1, 1, 2, 2)), [VARYING], (5, 4, 40, 66)),
        (Node("Resize", 13, IMAGES, None, constants(1, 1, 0.5, 1.5), mode="linear"), [VARYING], (5, 4, 10, 49)),
        (Node("Resize", 18, IMAGES, None, None, [8, 8], axes=[2, 3], mode="cubic"), [VARYING], (5, 4, 8, 8)),
        (Node("GroupNormalization", 21, IMAGES, reals(4), reals(4), num_groups=2), [VARYING], (5, 4, 20, 33)),
        (Node("LSTM", 14, ROWS, reals(1, 8, 4), reals(1, 8, 2), hidden_size=2), [(H, N, 4)], (20, 1, 5, 2)),
        (
            Node("Attention", 23, ROWS, ROWS, ROWS, q_num_heads=2, kv_num_heads=2, is_causal=1),
            [(N, H, 4)] * 3,
            (5, 20, 4),
        ),
        (
            Fused("Attention", TOKENS, reals(8, 24), reals(24), ints([1]), num_heads=2),
            [(N, H, 8), (8, 24), (24,), (N,)],
            (5, 20, 8),
        ),
        (Node("STFT", 17, ROWS, np.int64(2), reals(4)), [(N, H, 1)], (5, 9, 3, 2)),
    ],
    ids=lambda value: repr(value) if isinstance(value, Node) else "",
)
def test_one_lowering_serves_other_sizes(node, shapes, wanted):
    fed = placeholders(node.feeds)
    fed |= {name: prim.placeholder(name, shape, fed[name].dtype) for name, shape in zip(fed, shapes, strict=False)}
    with recording_guards() as guards:
        result = node.lowered(fed)[0]
    sizes = {N: 5, H: 20, W: 33}
    assert tuple(substitute(n, sizes) for n in result.shape) == wanted
    assert all(substitute(guard, sizes) >= 0 for guard in guards)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("Conv", 11, IMAGES, reals(2, 3, 3, 3)), "needs 3 channels"),
        (Node("Conv", 11, IMAGES, reals(2, 4, 9, 3)), "exceeds the input"),
        (Node("Conv", 11, IMAGES, reals(2, 4, 3, 3), strides=[0, 1]), "strides is"),
        (Node("Conv", 11, IMAGES, reals(2, 4, 3, 3), auto_pad="SAME"), "SAME_UPPER"),
        (Node("ConvTranspose", 11, IMAGES, reals(4, 1, 1, 1), pads=[5] * 4), "less padding"),
        (Node("MaxPool", 12, IMAGES, kernel_shape=[2]), "kernel_shape is"),
        (Node("Softmax", 13, ROWS, axis=3), "axis 3"),
        (Node("BatchNormalization", 15, ROWS, reals(3), reals(3), reals(4), positives(3)), "mean has shape"),
        (Node("LayerNormalization", 17, ROWS, reals(3)), "does not broadcast"),
        (Node("Attention", 23, ROWS, ROWS, ROWS, q_num_heads=3, kv_num_heads=3), "does not divide"),
        (Node("Resize", 13, IMAGES, None, constants(1, 1, 0, 2)), "must be positive"),
        (Node("Resize", 13, IMAGES), "either scales or sizes"),
        (recurrent("RNN", activations=["Swish", "Tanh"]), "activations is"),
        (Node("RoiAlign", 16, IMAGES, REGIONS, ints([0], np.int64)), "batch_indices has shape"),
        (Node("DFT", 17, ROWS), "1 if real"),
        (Fused("Attention", TOKENS, reals(8, 24), reals(24), num_heads=2, do_rotary=1), "do_rotary=1 is not supported"),
    ],
    ids=lambda value: repr(value) if isinstance(value, Node) else "",
)
def test_a_misfit_is_explained(node, words):
    with pytest.raises(MXNetError, match=f"{node.op} .*{words}"):
        node.in_graphc()
