"""VGG (Simonyan and Zisserman, 2014). The number in a name counts the layers with weights."""

from collections.abc import Sequence
from typing import Any

from graphc import initializer
from graphc.gluon import nn
from graphc.gluon._errors import require_choice
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.model_zoo.vision._common import Classifier, with_weights

__all__ = ["VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn"]

_WIDTHS = [64, 128, 256, 512, 512]
vgg_spec = {
    11: ([1, 1, 2, 2, 2], _WIDTHS),
    13: ([2, 2, 2, 2, 2], _WIDTHS),
    16: ([2, 2, 3, 3, 3], _WIDTHS),
    19: ([2, 2, 4, 4, 4], _WIDTHS),
}


class VGG(Classifier):
    """Stages of `layers[i]` convolutions with `filters[i]` channels, each stage then halved; and three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        first_weights = initializer.Xavier("gaussian", "out", 2)
        with self.name_scope():
            for depth, width in zip(layers, filters, strict=True):
                for _ in range(depth):
                    self.features.add(nn.Conv2D(width, 3, padding=1, weight_initializer=first_weights))
                    if batch_norm:
                        self.features.add(nn.BatchNorm())
                    self.features.add(nn.Activation("relu"))
                self.features.add(nn.MaxPool2D())
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


def get_vgg(
    num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any
) -> VGG:
    require_choice("num_layers", num_layers, *vgg_spec)
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return with_weights(VGG(*vgg_spec[num_layers], **kwargs), name, pretrained, ctx, root)


def vgg11(**kwargs: Any) -> VGG:
    return get_vgg(11, **kwargs)


def vgg11_bn(**kwargs: Any) -> VGG:
    kwargs["batch_norm"] = True
    return get_vgg(11, **kwargs)


def vgg13(**kwargs: Any) -> VGG:
    return get_vgg(13, **kwargs)


def vgg13_bn(**kwargs: Any) -> VGG:
    kwargs["batch_norm"] = True
    return get_vgg(13, **kwargs)


def vgg16(**kwargs: Any) -> VGG:
    return get_vgg(16, **kwargs)


def vgg16_bn(**kwargs: Any) -> VGG:
    kwargs["batch_norm"] = True
    return get_vgg(16, **kwargs)


def vgg19(**kwargs: Any) -> VGG:
    return get_vgg(19, **kwargs)


def vgg19_bn(**kwargs: Any) -> VGG:
    kwargs["batch_norm"] = True
    return get_vgg(19, **kwargs)
