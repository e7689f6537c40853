"""Label every pixel with a fully convolutional network (Long and others, 2015): discs, squares and background.

The pictures are drawn at random. The shapes share their colours, so only their outlines tell them apart.
"""

import argparse
from typing import Any

import numpy as np

import graphc as mx
from graphc import gluon
from graphc.gluon import nn

CLASSES = "background", "disc", "square"
SIDE, BATCH = 32, 8


def draw(count: int) -> tuple[mx.nd.NDArray, mx.nd.NDArray]:
    """Noisy pictures of two shapes each, and the class of each pixel."""
    pictures, labels = np.random.normal(0, 0.15, (count, 3, SIDE, SIDE)), np.zeros((count, SIDE, SIDE))
    rows, columns = np.mgrid[:SIDE, :SIDE]
    for picture, label in zip(pictures, labels, strict=True):
        for middle in (SIDE // 4, 3 * SIDE // 4):
            kind, radius = np.random.randint(1, 3), np.random.uniform(4, 7)
            dy, dx = np.abs(rows - np.random.uniform(8, SIDE - 8)), np.abs(columns - middle)
            inside = (np.hypot(dy, dx) if CLASSES[kind] == "disc" else np.maximum(dy, dx)) < radius
            picture[:, inside] += np.random.uniform(0.5, 1, (3, 1))
            label[inside] = kind
    return mx.nd.array(pictures), mx.nd.array(labels)


def stage(channels: int, stride: int, depth: int) -> nn.HybridSequential:
    layers = nn.HybridSequential()
    for place in range(depth):
        layers.add(nn.Conv2D(channels, 3, 1 if place else stride, 1, use_bias=False), nn.BatchNormReLU())
    return layers


class FCN(nn.HybridBlock):
    """Coarse scores, which see whole shapes, are enlarged and added to fine ones, which see edges."""

    def __init__(self) -> None:
        super().__init__()
        count = len(CLASSES)
        self.fine, self.coarse = stage(8, 1, 1), nn.HybridSequential()
        self.coarse.add(stage(16, 2, 1), stage(32, 2, 3), nn.Conv2D(count, 1))
        self.coarse.add(nn.Conv2DTranspose(count, 8, 4, 2, groups=count, weight_initializer=mx.init.Bilinear()))
        self.fine_scores = nn.Conv2D(count, 1)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        features = self.fine(x)
        return self.coarse(features) + self.fine_scores(features)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, help="default: %(default)s")
    steps = parser.parse_args().steps
    mx.random.seed(0)
    np.random.seed(0)

    net, loss = FCN(), gluon.loss.SoftmaxCrossEntropyLoss(axis=1)
    net.initialize(mx.init.Xavier())
    net.hybridize()
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=0.03)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})
    for _ in range(steps):
        pictures, labels = draw(BATCH)
        with mx.autograd.record():
            losses = loss(net(pictures), labels)
        losses.backward()
        trainer.step(BATCH)

    pictures, labels = draw(64)
    found, truth = net(pictures).argmax(axis=1).asnumpy(), labels.asnumpy()
    for number, name in enumerate(CLASSES):
        shared, either = (found == number) & (truth == number), (found == number) | (truth == number)
        print(f"Intersection over union of {name}: {shared.sum() / either.sum():.2f}")


if __name__ == "__main__":
    main()
