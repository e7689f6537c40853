"""ResNet (He and others, 2015), and as version 2 with normalization before each convolution (2016)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphc.gluon import nn
from graphc.gluon._errors import require_choice
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.model_zoo import _hub
from graphc.gluon.model_zoo.vision._common import Classifier, chain, norm_and_relu, stem, with_weights

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]

_BlockMaker = Callable[..., nn.HybridBlock]


def _conv(channels: int, size: int, stride: int = 1, in_channels: int = 0, use_bias: bool = False) -> nn.Conv2D:
    return nn.Conv2D(channels, size, stride, size // 2, use_bias=use_bias, in_channels=in_channels)


class _BlockV1(nn.HybridBlock):
    _shortcut_first = False
    """The order of the sum decides that of an exported graph's arguments."""

    def _join(self, body: list[nn.HybridBlock], downsample: bool, channels: int, stride: int, inputs: int) -> None:
        self.body = chain(*body, nn.BatchNorm())
        self.downsample = chain(_conv(channels, 1, stride, inputs), nn.BatchNorm()) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        terms = self.body(x), x if self.downsample is None else self.downsample(x)
        return F.Activation(terms[1] + terms[0] if self._shortcut_first else terms[0] + terms[1], act_type="relu")


class BasicBlockV1(_BlockV1):
    """Two 3x3 convolutions, added to the input; with `downsample`, to a 1x1 convolution of it."""

    _shortcut_first = True

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        body = [_conv(channels, 3, stride, in_channels), *norm_and_relu(), _conv(channels, 3, 1, channels)]
        self._join(body, downsample, channels, stride, in_channels)


class BottleneckV1(_BlockV1):
    """Like `BasicBlockV1`, with a 3x3 convolution between two 1x1 ones, at a quarter of the width.

    With `late_stride` it is PyTorch's variant: the 3x3 convolution has the stride, and the others have no bias.
    """

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        *,
        late_stride: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        narrow, (first, second) = channels // 4, (1, stride) if late_stride else (stride, 1)
        body = [_conv(narrow, 1, first, use_bias=not late_stride), *norm_and_relu()]
        body += [_conv(narrow, 3, second, narrow), *norm_and_relu(), _conv(channels, 1, use_bias=not late_stride)]
        self._join(body, downsample, channels, stride, in_channels)


class _BlockV2(nn.HybridBlock):
    def _join(self, convolutions: list[nn.Conv2D], downsample: bool, channels: int, stride: int, inputs: int) -> None:
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self.downsample = _conv(channels, 1, stride, inputs) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(self._children[f"bn{number}"](x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = self._children[f"conv{number}"](x)
        return x + shortcut


class BasicBlockV2(_BlockV2):
    """`BasicBlockV1` with BatchNorm and ReLU before each convolution, and nothing after the sum."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        convolutions = [_conv(channels, 3, stride, in_channels), _conv(channels, 3, 1, channels)]
        self._join(convolutions, downsample, channels, stride, in_channels)


class BottleneckV2(_BlockV2):
    """`BottleneckV1` with BatchNorm and ReLU before each convolution, and the stride in the middle."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        narrow = channels // 4
        convolutions = [_conv(narrow, 1), _conv(narrow, 3, stride, narrow), _conv(channels, 1)]
        self._join(convolutions, downsample, channels, stride, in_channels)


class _ResNet(Classifier):
    def _add_stages(self, block: _BlockMaker, layers: Sequence[int], channels: Sequence[int], thumbnail: bool) -> None:
        self.features.add(*([_conv(channels[0], 3)] if thumbnail else stem(channels[0])))
        for number, (depth, inputs, width) in enumerate(zip(layers, channels[:-1], channels[1:], strict=True), 1):
            stage = nn.HybridSequential(prefix=f"stage{number}_")
            with stage.name_scope():
                stage.add(block(width, 1 if number == 1 else 2, width != inputs, in_channels=inputs, prefix=""))
                stage.add(*(block(width, 1, False, in_channels=width, prefix="") for _ in range(depth - 1)))
            self.features.add(stage)


class ResNetV1(_ResNet):
    """Stages of `layers[i]` blocks with `channels[i + 1]` channels. A `thumbnail` is not shrunk at the start."""

    def __init__(
        self,
        block: _BlockMaker,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self._add_stages(block, layers, channels, thumbnail)
            self.features.add(nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV2(_ResNet):
    """Like `ResNetV1`, for the blocks of version 2. It standardizes its input itself."""

    def __init__(
        self,
        block: _BlockMaker,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features.add(nn.BatchNorm(scale=False, center=False))
            self._add_stages(block, layers, channels, thumbnail)
            self.features.add(*norm_and_relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes, in_units=channels[-1])


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
resnet_net_versions: list[Callable[..., _ResNet]] = [ResNetV1, ResNetV2]
resnet_block_versions: list[dict[str, _BlockMaker]] = [
    {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1},
    {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2},
]


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool | str = False,
    ctx: Contexts = None,
    root: File | None = None,
    *,
    late_stride: bool = False,
    **kwargs: Any,
) -> _ResNet:
    """For version 1, `pretrained` may also name a repository on Hugging Face, such as "timm/resnet50.a1_in1k".

    Such weights imply `late_stride`, which `BottleneckV1` describes.
    """
    require_choice("version", version, 1, 2)
    require_choice("num_layers", num_layers, *resnet_spec)
    name, (kind, layers, channels) = f"resnet{num_layers}_v{version}", resnet_spec[num_layers]
    block, repository = resnet_block_versions[version - 1][kind], _hub.repository_for(name, pretrained, root)
    if block is BottleneckV1 and (late_stride or repository):
        block = partial(BottleneckV1, late_stride=True)
    network = resnet_net_versions[version - 1](block, layers, channels, **kwargs)
    if repository is None:
        return with_weights(network, name, bool(pretrained), ctx, root)
    _hub.load_resnet(network, repository, ctx)
    return network


def resnet18_v1(**kwargs: Any) -> _ResNet:
    return get_resnet(1, 18, **kwargs)


def resnet34_v1(**kwargs: Any) -> _ResNet:
    return get_resnet(1, 34, **kwargs)


def resnet50_v1(**kwargs: Any) -> _ResNet:
    return get_resnet(1, 50, **kwargs)


def resnet101_v1(**kwargs: Any) -> _ResNet:
    return get_resnet(1, 101, **kwargs)


def resnet152_v1(**kwargs: Any) -> _ResNet:
    return get_resnet(1, 152, **kwargs)


def resnet18_v2(**kwargs: Any) -> _ResNet:
    return get_resnet(2, 18, **kwargs)


def resnet34_v2(**kwargs: Any) -> _ResNet:
    return get_resnet(2, 34, **kwargs)


def resnet50_v2(**kwargs: Any) -> _ResNet:
    return get_resnet(2, 50, **kwargs)


def resnet101_v2(**kwargs: Any) -> _ResNet:
    return get_resnet(2, 101, **kwargs)


def resnet152_v2(**kwargs: Any) -> _ResNet:
    return get_resnet(2, 152, **kwargs)
