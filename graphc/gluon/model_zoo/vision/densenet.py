"""DenseNet (Huang and others, 2016)."""

from collections.abc import Sequence
from typing import Any

from graphc.gluon import nn
from graphc.gluon._errors import require_choice
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File
from graphc.gluon.contrib.nn import Identity
from graphc.gluon.model_zoo.vision._common import Classifier, chain, norm_and_relu, side_by_side, stem, with_weights

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "get_densenet"]

densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def _growing(growth_rate: int, bn_size: int, dropout: float) -> nn.HybridBlock:
    """Its input, followed by `growth_rate` new channels."""
    new = chain(*norm_and_relu(), nn.Conv2D(bn_size * growth_rate, 1, use_bias=False))
    new.add(*norm_and_relu(), nn.Conv2D(growth_rate, 3, padding=1, use_bias=False))
    if dropout:
        new.add(nn.Dropout(dropout))
    return side_by_side(Identity(), new)


class DenseNet(Classifier):
    """Stages of `block_config[i]` layers, each adding `growth_rate` channels through `bn_size` times as many."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features.add(*stem(width := num_init_features))
            for number, depth in enumerate(block_config, 1):
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    stage.add(*(_growing(growth_rate, bn_size, dropout) for _ in range(depth)))
                self.features.add(stage)
                if number < len(block_config):
                    width = (width + depth * growth_rate) // 2
                    self.features.add(chain(*norm_and_relu(), nn.Conv2D(width, 1, use_bias=False), nn.AvgPool2D(2)))
            self.features.add(*norm_and_relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: File | None = None, **kwargs: Any
) -> DenseNet:
    require_choice("num_layers", num_layers, *densenet_spec)
    return with_weights(DenseNet(*densenet_spec[num_layers], **kwargs), f"densenet{num_layers}", pretrained, ctx, root)


def densenet121(**kwargs: Any) -> DenseNet:
    return get_densenet(121, **kwargs)


def densenet161(**kwargs: Any) -> DenseNet:
    return get_densenet(161, **kwargs)


def densenet169(**kwargs: Any) -> DenseNet:
    return get_densenet(169, **kwargs)


def densenet201(**kwargs: Any) -> DenseNet:
    return get_densenet(201, **kwargs)
