"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018). `multiplier` scales all widths."""

from typing import Any

from graphc.gluon import nn
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.model_zoo.vision._common import Classifier, with_weights

__all__ = [
    "RELU6",
    "LinearBottleneck",
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_STAGES_V2 = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
"""Each stage's channels, its number of blocks, and the stride of the first of them."""


class RELU6(nn.HybridBlock):
    """Clips to between 0 and 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


def _normalized(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[nn.HybridBlock]:
    return [nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False), nn.BatchNorm()]


def _blocks(stages: list[tuple[int, int, int]], multiplier: float) -> list[tuple[int, int, int]]:
    """Each block's input channels, output channels and stride."""
    widths = [int(width * multiplier) for width, depth, _ in [(32, 1, 1), *stages] for _ in range(depth)]
    strides = [1 if place else stride for _, depth, stride in stages for place in range(depth)]
    return list(zip(widths, widths[1:], strides, strict=False))


class LinearBottleneck(nn.HybridBlock):
    """Widens `t` times, filters each channel, and narrows again. It adds its input where the shapes allow."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_normalized(wide), RELU6(), *_normalized(wide, 3, stride, wide), RELU6())
            self.out.add(*_normalized(channels))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Pairs of a depthwise and a pointwise convolution."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features.add(*_normalized(int(32 * multiplier), 3, 2), nn.Activation("relu"))
            for inputs, outputs, stride in _blocks(_STAGES, multiplier):
                self.features.add(*_normalized(inputs, 3, stride, inputs), nn.Activation("relu"))
                self.features.add(*_normalized(outputs), nn.Activation("relu"))
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """A series of `LinearBottleneck`."""

    _features_prefix = "features_"

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.features.name_scope():
            self.features.add(*_normalized(int(32 * multiplier), 3, 2), RELU6())
            for place, (inputs, outputs, stride) in enumerate(_blocks(_STAGES_V2, multiplier)):
                self.features.add(LinearBottleneck(inputs, outputs, 6 if place else 1, stride))
            self.features.add(*_normalized(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())
        with self.name_scope():
            self.output = head = nn.HybridSequential(prefix="output_")
        with head.name_scope():
            head.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())


def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any
) -> MobileNet:
    return with_weights(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any
) -> MobileNetV2:
    return with_weights(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


def mobilenet1_0(**kwargs: Any) -> MobileNet:
    return get_mobilenet(1.0, **kwargs)


def mobilenet0_75(**kwargs: Any) -> MobileNet:
    return get_mobilenet(0.75, **kwargs)


def mobilenet0_5(**kwargs: Any) -> MobileNet:
    return get_mobilenet(0.5, **kwargs)


def mobilenet0_25(**kwargs: Any) -> MobileNet:
    return get_mobilenet(0.25, **kwargs)


def mobilenet_v2_1_0(**kwargs: Any) -> MobileNetV2:
    return get_mobilenet_v2(1.0, **kwargs)


def mobilenet_v2_0_75(**kwargs: Any) -> MobileNetV2:
    return get_mobilenet_v2(0.75, **kwargs)


def mobilenet_v2_0_5(**kwargs: Any) -> MobileNetV2:
    return get_mobilenet_v2(0.5, **kwargs)


def mobilenet_v2_0_25(**kwargs: Any) -> MobileNetV2:
    return get_mobilenet_v2(0.25, **kwargs)
