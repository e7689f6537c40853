"""Double the size of photographs with a small convolutional network and a pixel shuffle (Shi and others, 2016).

Needs `pip install ".[examples]"` in the checkout. It trains on photographs that scikit-image ships.
"""

import argparse
from importlib import metadata
from typing import Any

import numpy as np
from PIL import Image

import graphc as mx
from graphc import gluon
from graphc.gluon import nn

SCALE, PATCH, BATCH = 2, 16, 16
TRAINING, HELD_OUT = ("astronaut.png", "coffee.png", "brick.png", "text.png"), "camera.png"


class Enlarger(nn.HybridBlock):
    """Works at the small size, and predicts for each pixel how its `SCALE` by `SCALE` parts differ from it."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.HybridSequential()
        self.body.add(nn.Conv2D(24, 5, padding=2, activation="relu"), nn.Conv2D(16, 3, padding=1, activation="relu"))
        self.body.add(nn.Conv2D(SCALE**2, 3, padding=1, weight_initializer="zeros"))
        self.shuffle = gluon.contrib.nn.PixelShuffle2D(SCALE)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.shuffle(F.broadcast_add(self.body(x - 0.5), x))


def small_and_large(name: str) -> tuple[Image.Image, Image.Image]:
    with Image.open(str(metadata.distribution("scikit-image").locate_file(f"skimage/data/{name}"))) as photo:
        large = photo.convert("L").crop((0, 0, photo.width // SCALE * SCALE, photo.height // SCALE * SCALE))
    return large.reduce(SCALE), large


def as_batch(images: list[Image.Image]) -> mx.nd.NDArray:
    return mx.nd.array(np.stack([np.asarray(image) for image in images])[:, None] / 255)


def random_patches(pairs: list[tuple[Image.Image, Image.Image]]) -> tuple[mx.nd.NDArray, mx.nd.NDArray]:
    inputs, targets = [], []
    for small, large in (pairs[n] for n in np.random.randint(len(pairs), size=BATCH)):
        x, y = np.random.randint(small.width - PATCH), np.random.randint(small.height - PATCH)
        inputs.append(small.crop((x, y, x + PATCH, y + PATCH)))
        targets.append(large.crop((x * SCALE, y * SCALE, (x + PATCH) * SCALE, (y + PATCH) * SCALE)))
    return as_batch(inputs), as_batch(targets)


def psnr(image: mx.nd.NDArray, truth: mx.nd.NDArray) -> float:
    return float(-10 * np.log10((image - truth).square().mean().asscalar()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600, help="default: %(default)s")
    steps = parser.parse_args().steps
    mx.random.seed(0)
    np.random.seed(0)

    net, loss, pairs = Enlarger(), gluon.loss.L2Loss(), [small_and_large(name) for name in TRAINING]
    net.initialize(mx.init.MSRAPrelu())
    net.hybridize()
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=0.005)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})
    for _ in range(steps):
        inputs, targets = random_patches(pairs)
        with mx.autograd.record():
            losses = loss(net(inputs), targets)
        losses.backward()
        trainer.step(BATCH)

    small, large = small_and_large(HELD_OUT)  # The network that saw only patches takes any size.
    bicubic, truth = small.resize(large.size, Image.Resampling.BICUBIC), as_batch([large])
    print(f"Bicubic: {psnr(as_batch([bicubic]), truth):.2f} dB")
    print(f"Network: {psnr(net(as_batch([small])), truth):.2f} dB")


if __name__ == "__main__":
    main()
