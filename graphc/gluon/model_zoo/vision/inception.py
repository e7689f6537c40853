"""Inception v3 (Szegedy and others, 2015)."""

from collections.abc import Iterator
from typing import Any

from graphc.gluon import nn
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.contrib.nn import HybridConcurrent
from graphc.gluon.model_zoo.vision._common import Classifier, chain, norm_and_relu, side_by_side, with_weights

__all__ = ["Inception3", "inception_v3", "make_aux"]

_Branches = Iterator[nn.HybridBlock]


def _conv(channels: int, height: int, width: int = 0, stride: int = 1, padded: bool = True) -> nn.HybridSequential:
    """It keeps the image's size, unless it has a stride or is not `padded`."""
    size = height, width or height
    padding = [extent // 2 for extent in size] if padded and stride == 1 else 0
    return chain(nn.Conv2D(channels, size, stride, padding, use_bias=False), *norm_and_relu(epsilon=0.001))


def _averaged(channels: int) -> nn.HybridSequential:
    return chain(nn.AvgPool2D(3, 1, 1), _conv(channels, 1))


def _mix_of_35(pooled: int) -> _Branches:
    yield chain(_conv(64, 1))
    yield chain(_conv(48, 1), _conv(64, 5))
    yield chain(_conv(64, 1), _conv(96, 3), _conv(96, 3))
    yield _averaged(pooled)


def _shrink_to_17() -> _Branches:
    yield chain(_conv(384, 3, stride=2))
    yield chain(_conv(64, 1), _conv(96, 3), _conv(96, 3, stride=2))
    yield chain(nn.MaxPool2D(3, 2))


def _mix_of_17(inner: int) -> _Branches:
    yield chain(_conv(192, 1))
    yield chain(_conv(inner, 1), _conv(inner, 1, 7), _conv(192, 7, 1))
    yield chain(_conv(inner, 1), _conv(inner, 7, 1), _conv(inner, 1, 7), _conv(inner, 7, 1), _conv(192, 1, 7))
    yield _averaged(192)


def _shrink_to_8() -> _Branches:
    yield chain(_conv(192, 1), _conv(320, 3, stride=2))
    yield chain(_conv(192, 1), _conv(192, 1, 7), _conv(192, 7, 1), _conv(192, 3, stride=2))
    yield chain(nn.MaxPool2D(3, 2))


def _mix_of_8() -> _Branches:
    def forked(*trunk: nn.HybridBlock) -> nn.HybridSequential:
        return chain(chain(*trunk), side_by_side(chain(_conv(384, 1, 3)), chain(_conv(384, 3, 1))))

    yield chain(_conv(320, 1))
    yield forked(_conv(384, 1))
    yield forked(_conv(448, 1), _conv(384, 3))
    yield _averaged(192)


def _module(name: str, branches: _Branches) -> HybridConcurrent:
    """The branches come from a generator, so that they are made, and named, inside the module's scope."""
    module = HybridConcurrent(axis=1, prefix=f"{name}_")
    with module.name_scope():
        module.add(*branches)
    return module


def make_aux(classes: int) -> nn.HybridSequential:
    """The auxiliary classifier for the features of side 17, which `Inception3` does not include."""
    pool, narrow, wide = nn.AvgPool2D(5, 3), _conv(128, 1), _conv(768, 5, padded=False)
    return chain(pool, narrow, wide, nn.Flatten(), nn.Dense(classes))


class Inception3(Classifier):
    """For images of 299 pixels."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        add = self.features.add
        with self.name_scope():
            add(_conv(32, 3, stride=2), _conv(32, 3, padded=False), _conv(64, 3), nn.MaxPool2D(3, 2))
            add(_conv(80, 1), _conv(192, 3, padded=False), nn.MaxPool2D(3, 2))
            add(*(_module(f"A{number}", _mix_of_35(width)) for number, width in enumerate([32, 64, 64], 1)))
            add(_module("B", _shrink_to_17()))
            add(*(_module(f"C{number}", _mix_of_17(width)) for number, width in enumerate([128, 160, 160, 192], 1)))
            add(_module("D", _shrink_to_8()), _module("E1", _mix_of_8()), _module("E2", _mix_of_8()))
            add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def inception_v3(pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any) -> Inception3:
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
