"""SqueezeNet (Iandola and others, 2016)."""

from typing import Any

from graphc.gluon import nn
from graphc.gluon._errors import require_choice
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.model_zoo.vision._common import Classifier, chain, side_by_side, with_weights

__all__ = ["SqueezeNet", "get_squeezenet", "squeezenet1_0", "squeezenet1_1"]

_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}
"""The first convolution's channels and size, then after each pooling the squeezed widths of the fire modules."""


def _rectified(channels: int, size: int) -> nn.HybridSequential:
    return chain(nn.Conv2D(channels, size, padding=size // 2), nn.Activation("relu"))


def _fire(squeezed: int) -> nn.HybridSequential:
    return chain(_rectified(squeezed, 1), side_by_side(_rectified(4 * squeezed, 1), _rectified(4 * squeezed, 3)))


class SqueezeNet(Classifier):
    """Version "1.0", or "1.1", which pools earlier and so computes less. For images of 224 pixels."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_choice("version", version, *_VERSIONS)
        channels, size, stages = _VERSIONS[version]
        with self.name_scope():
            self.features.add(nn.Conv2D(channels, size, strides=2), nn.Activation("relu"))
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), nn.Activation("relu"), nn.AvgPool2D(13), nn.Flatten())


def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any
) -> SqueezeNet:
    return with_weights(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


def squeezenet1_0(**kwargs: Any) -> SqueezeNet:
    return get_squeezenet("1.0", **kwargs)


def squeezenet1_1(**kwargs: Any) -> SqueezeNet:
    return get_squeezenet("1.1", **kwargs)
