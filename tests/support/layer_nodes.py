"""Nodes of ONNX's layers that its own cases leave out: older opsets, rarer settings, and the domain com.microsoft."""

import itertools

import numpy as np
from onnx import helper

from graphc._ir import prim
from graphc._ops.onnx.base import OnnxNode, lowering_of
from graphc._ops.operator import Lowering
from single_nodes import Node

_seeds = itertools.count()


def reals(*shape):
    return np.random.default_rng(next(_seeds)).standard_normal(shape, dtype=np.float32)


def positives(*shape):
    return np.abs(reals(*shape)) + 0.5


def levels(dtype, *shape):
    return np.random.default_rng(next(_seeds)).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def ints(numbers, dtype=np.int32):
    return np.array(numbers, dtype)


def floats(*numbers):
    return np.array(numbers, np.float32)


def constants(*numbers):
    """A float vector that `Node` does not feed."""
    return tuple(map(np.float32, numbers))


class Fused(Node):
    """A node that only ONNX Runtime has a schema for."""

    def __init__(self, op, *inputs, domain="com.microsoft", **attributes):
        super().__init__(op, 1 if domain else 14, *inputs, **attributes)
        self.domain = domain

    def model(self):
        model = super().model()
        model.graph.node[-1].domain = self.domain
        model.opset_import[0].version = 14
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def lowered(self, fed, is_train=False):
        node = OnnxNode(self.op, self.opset, self.attributes, {}, self.outputs, Lowering(is_train))
        inputs = [x if x is None else fed.get(f"x{i}", prim.constant(x)) for i, x in enumerate(self.inputs)]
        results = lowering_of(self.domain, self.op, self.opset)(node, *inputs)
        return results if isinstance(results, list) else [results]


IMAGES, ROWS = reals(2, 4, 7, 6), reals(2, 3, 4)
REGIONS = floats([0.5, 1, 4.2, 5], [2, 2, 2.3, 2.4], [-3, -2, 9, 11])

WINDOWS = [
    Node("Conv", 7, IMAGES, reals(6, 2, 3, 2), reals(6), group=2, pads=[2, 0, 1, 1], dilations=[2, 1]),
    Node("Conv", 11, IMAGES, reals(3, 4, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    Node("Conv", 11, IMAGES, reals(3, 4, 2, 3), auto_pad="SAME_LOWER", strides=[3, 2]),
    Node("Conv", 11, ROWS, reals(2, 3, 2), auto_pad="VALID"),
    Node("ConvTranspose", 7, IMAGES, reals(4, 3, 3, 2), reals(6), group=2, strides=[2, 3], output_padding=[1, 2]),
    Node("ConvTranspose", 11, IMAGES, reals(4, 1, 3, 3), strides=[2, 2], pads=[1, 2, 1, 0], output_padding=[1, 1]),
    Node("ConvTranspose", 11, IMAGES, reals(4, 1, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
    Node("ConvTranspose", 11, IMAGES, reals(4, 1, 3, 4), strides=[2, 2], output_shape=[14, 11]),
    Node("ConvTranspose", 11, ROWS, reals(3, 2, 2), strides=[2], dilations=[2]),
    Node("ConvInteger", 10, levels(np.uint8, 1, 40, 4, 4), levels(np.uint8, 2, 40, 3, 3), np.uint8(3), pads=[1] * 4),
    Node("MaxPool", 8, IMAGES, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 0, 1], strides=[2, 1]),
    Node("MaxPool", 12, IMAGES, outputs=2, kernel_shape=[2, 2], dilations=[2, 1], storage_order=1),
    Node("MaxPool", 12, IMAGES, kernel_shape=[2, 2], strides=[3, 3], pads=[1] * 4, ceil_mode=1),
    Node("MaxPool", 12, levels(np.int8, 1, 2, 5), kernel_shape=[3], pads=[1, 1]),
    Node("AveragePool", 7, IMAGES, kernel_shape=[3, 3], pads=[1, 0, 2, 1]),
    Node("AveragePool", 7, IMAGES, kernel_shape=[3, 2], auto_pad="SAME_UPPER", count_include_pad=1),
    Node(
        "AveragePool", 19, IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1
    ),
    Node("LpPool", 11, IMAGES, kernel_shape=[2, 2], p=3),
    Node("GlobalLpPool", 7, IMAGES, p=1),
    Node("MaxRoiPool", 7, IMAGES, floats([1, 0, 1, 8, 9], [0, 3, 3, 5, 12]), pooled_shape=[2, 3], spatial_scale=0.5),
    Node("RoiAlign", 10, IMAGES, REGIONS, ints([1, 0, 1], np.int64), output_height=2, output_width=3),
    Node("RoiAlign", 16, IMAGES, REGIONS, ints([1, 0, 1], np.int64), output_height=2, sampling_ratio=2),
    Node("RoiAlign", 16, IMAGES, REGIONS, ints([1, 0, 1], np.int64), output_width=2, sampling_ratio=2, mode="max"),
]

NORMALIZATIONS = [
    *(Node(op, opset, ROWS, axis=1) for op in ("Softmax", "LogSoftmax", "Hardmax") for opset in (11, 13)),
    Node("Softmax", 7, ROWS),
    Node("BatchNormalization", 7, ROWS, reals(3, 4), reals(3, 4), reals(3, 4), positives(3, 4), spatial=0),
    Node("BatchNormalization", 9, IMAGES, reals(4), reals(4), reals(4), positives(4), epsilon=0.1),
    Node("InstanceNormalization", 7, IMAGES, reals(4), reals(4)),
    Node("LayerNormalization", 17, ROWS, reals(3, 4), outputs=3, axis=1),
    Node("GroupNormalization", 21, IMAGES, reals(4), reals(4), num_groups=2),
    Node("MeanVarianceNormalization", 9, IMAGES, axes=[2, 3]),
    Node("LpNormalization", 7, ROWS, p=1, axis=1),
    Node("LRN", 7, IMAGES, size=3, alpha=0.5),
    Node("SoftmaxCrossEntropyLoss", 12, ROWS, ints([[0, 2, -100, 1]] * 2), positives(3), ignore_index=-100),
]

_MAPPINGS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
RESIZES = [
    *(Node("Upsample", 7, IMAGES, scales=[1.0, 1.0, 2.0, 1.5], mode=mode) for mode in ("nearest", "linear")),
    Node("Upsample", 9, IMAGES, constants(1, 1, 2, 3)),
    *(Node("Resize", 10, IMAGES, constants(1, 1, 0.6, 1.7), mode=mode) for mode in ("nearest", "linear")),
    Node("Resize", 13, reals(1, 1, 10, 10), None, constants(1, 1, 0.7, 0.9), mode="linear"),
    Node(
        "Resize", 11, IMAGES, floats(), floats(), [2, 4, 3, 12], coordinate_transformation_mode="tf_half_pixel_for_nn"
    ),
    *(
        Node("Resize", 13, IMAGES, None, None, size, coordinate_transformation_mode=mapping, nearest_mode=rounding)
        for size in ([2, 4, 14, 18], [2, 4, 4, 1])
        for mapping in _MAPPINGS
        for rounding in ("round_prefer_floor", "floor")
    ),
    Node("Resize", 18, IMAGES, None, None, [3, 9], axes=[2, 3], mode="linear", antialias=1),
    Node("Resize", 13, IMAGES, None, None, [2, 4, 9, 4], mode="cubic", exclude_outside=1),
    *(
        Node("GridSample", 16, IMAGES, reals(2, 3, 5, 2) * 1.5, mode=mode, padding_mode=padding, align_corners=corners)
        for mode in ("bilinear", "nearest", "bicubic")
        for padding, corners in (("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1))
    ),
    Node("DFT", 20, reals(2, 5, 3, 1), np.int64(8), np.int64(1), onesided=1),
    Node("STFT", 17, reals(2, 40, 1), np.int64(7), reals(10)),
]


def recurrent(op, *, peepholes=False, **attributes):
    rows, states = 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if op == "LSTM" else 1
    inputs = [reals(5, 2, 4), reals(2, rows, 4), reals(2, rows, 3), reals(2, 2 * rows), ints([3, 5])]
    inputs += [reals(2, 2, 3) for _ in range(states)] + [reals(2, 9)] * peepholes
    return Node(op, 7, *inputs, outputs=1 + states, hidden_size=3, direction="bidirectional", **attributes)


RECURRENCES = [
    recurrent("RNN", activations=["Relu", "Tanh"]),
    recurrent("RNN", activations=["LeakyRelu", "Softsign"], activation_alpha=[0.3, 0.0], activation_beta=[0.0, 0.0]),
    recurrent("GRU"),
    recurrent("GRU", linear_before_reset=1),
    recurrent("GRU", linear_before_reset=1, clip=0.8),
    recurrent("LSTM"),
    recurrent("LSTM", peepholes=True, clip=1.5),
    recurrent("LSTM", input_forget=1),
    recurrent("LSTM", activations=["HardSigmoid", "Elu", "Softplus"] * 2),
]

TOKENS, PADDING = reals(2, 3, 8), ints([[1, 1, 0], [1, 1, 1]])
_ANGLES = reals(9, 8)


def grouped(length, past, last_places, *more, **attributes):
    inputs = [reals(2, length, 64), reals(2, length, 32), reals(2, length, 32)]
    inputs += [reals(2, 2, past, 16) if past else None for _ in range(2)]
    inputs += [ints(last_places), np.int32(max(last_places) + 1), *more]
    return Fused("GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, **attributes)


FUSED = [
    Fused("Gelu", TOKENS),
    Fused("BiasGelu", TOKENS, reals(8)),
    Fused("FastGelu", TOKENS, reals(8)),
    Fused("QuickGelu", TOKENS, alpha=1.2),
    Fused("FusedMatMul", reals(2, 4, 3), reals(5, 4), transA=1, transB=1, alpha=0.5),
    Fused("FusedMatMul", reals(3, 2, 4), reals(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    Fused("LayerNormalization", TOKENS, reals(8), reals(8), domain="", axis=-1, epsilon=0.01),
    Fused("SimplifiedLayerNormalization", TOKENS, reals(8), domain="", axis=-1, epsilon=0.01),
    Fused("SkipLayerNormalization", TOKENS, reals(1, 3, 8), reals(8), reals(8), reals(8)),
    Fused("SkipSimplifiedLayerNormalization", TOKENS, reals(2, 3, 8), reals(8), epsilon=0.01),
    Fused(
        "EmbedLayerNormalization",
        *(ints([[4, 0, 2], [1, 1, 3]]), PADDING, reals(5, 8), reals(4, 8), reals(2, 8), reals(8), reals(8), PADDING),
        outputs=3,
    ),
    *(
        Fused("Attention", TOKENS, reals(8, 24), reals(24), mask, num_heads=2)
        for mask in (None, ints([2, 3]), ints([2, 3, 0, 1]), PADDING, np.stack([PADDING] * 3, 1))
    ),
    Fused(
        "Attention",
        TOKENS,
        reals(8, 20),
        reals(20),
        None,
        None,
        reals(1, 2, 3, 3),
        num_heads=2,
        scale=0.3,
        qkv_hidden_sizes=[8, 8, 4],
    ),
    Fused(
        "Attention",
        TOKENS,
        reals(8, 24),
        reals(24),
        None,
        reals(2, 2, 2, 4, 4),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    Fused(
        "MultiHeadAttention", TOKENS, reals(2, 3, 8), reals(2, 3, 4), reals(20), PADDING, reals(2, 1, 3, 3), num_heads=2
    ),
    Fused("MultiHeadAttention", TOKENS, reals(2, 2, 5, 4), reals(2, 2, 5, 4), reals(24), num_heads=2),
    Fused("MultiHeadAttention", TOKENS, reals(2, 5, 8), reals(2, 5, 8), None, ints([4, 2]), num_heads=2),
    Fused(
        "MultiHeadAttention",
        *(TOKENS, reals(2, 3, 8), reals(2, 3, 8), None, None, None, reals(2, 2, 2, 4), reals(2, 2, 2, 4)),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    Fused("RotaryEmbedding", reals(2, 3, 32), ints([2], np.int64), np.cos(_ANGLES), np.sin(_ANGLES)),
    Fused(
        "RotaryEmbedding",
        *(reals(2, 2, 3, 20), ints([[4, 0, 2], [1, 1, 3]], np.int64), np.cos(_ANGLES), np.sin(_ANGLES)),
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    ),
    grouped(4, 0, [3, 3], np.cos(_ANGLES), np.sin(_ANGLES), do_rotary=1, local_window_size=2),
    grouped(4, 0, [3, 1], softcap=2.0, smooth_softmax=1),
    grouped(1, 4, [4, 2], np.cos(_ANGLES), np.sin(_ANGLES), do_rotary=1, rotary_interleaved=1),
    grouped(1, 7, [4, 2], None, None, None, reals(2, 1, 1, 5), reals(4)),
    Fused(
        "GroupQueryAttention",
        reals(1, 2, 64),
        None,
        None,
        reals(1, 1, 3, 16),
        reals(1, 1, 3, 16),
        ints([4]),
        np.int32(5),
        outputs=3,
        num_heads=2,
        kv_num_heads=1,
    ),
]

LAYERS = WINDOWS + NORMALIZATIONS + RESIZES + RECURRENCES + FUSED
