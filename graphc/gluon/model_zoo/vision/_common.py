"""Parts that the networks share. Layers are numbered as they are made, so the order of making is part of the format."""

from typing import Any, TypeVar

from graphc.gluon import nn
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.contrib.nn import HybridConcurrent
from graphc.gluon.model_zoo.model_store import get_model_file

Network = TypeVar("Network", bound=nn.HybridBlock)


class Classifier(nn.HybridBlock):
    """`output(features(x))`. Replace `output` to fine-tune it on other classes."""

    _features_prefix = ""
    output: nn.HybridBlock

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = nn.HybridSequential(prefix=self._features_prefix)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*blocks: nn.HybridBlock) -> nn.HybridSequential:
    series = nn.HybridSequential(prefix="")
    series.add(*blocks)
    return series


def side_by_side(*blocks: nn.HybridBlock) -> HybridConcurrent:
    branches = HybridConcurrent(axis=1, prefix="")
    branches.add(*blocks)
    return branches


def norm_and_relu(**settings: Any) -> list[nn.HybridBlock]:
    return [nn.BatchNorm(**settings), nn.Activation("relu")]


def stem(channels: int) -> list[nn.HybridBlock]:
    """Shrinks an image to a quarter of its height and width."""
    return [nn.Conv2D(channels, 7, 2, 3, use_bias=False), *norm_and_relu(), nn.MaxPool2D(3, 2, 1)]


def with_weights(network: Network, name: str, pretrained: bool, ctx: Contexts, root: File | None) -> Network:
    if isinstance(pretrained, str):
        raise TypeError(f"{name} takes pretrained=True or False, and its weights from the folder given as root.")
    if pretrained:
        network.load_parameters(get_model_file(name, root), ctx)
    return network
