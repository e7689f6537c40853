"""AlexNet (Krizhevsky, 2014)."""

from typing import Any

from graphc.gluon import nn
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.model_zoo.vision._common import Classifier, with_weights

__all__ = ["AlexNet", "alexnet"]


class AlexNet(Classifier):
    """Five convolutions and three dense layers, for images of 224 pixels."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features.add(nn.Conv2D(64, 11, strides=4, padding=2, activation="relu"), nn.MaxPool2D(3, 2))
            self.features.add(nn.Conv2D(192, 5, padding=2, activation="relu"), nn.MaxPool2D(3, 2))
            self.features.add(*(nn.Conv2D(width, 3, padding=1, activation="relu") for width in (384, 256, 256)))
            self.features.add(nn.MaxPool2D(3, 2), nn.Flatten())
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def alexnet(pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any) -> AlexNet:
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
