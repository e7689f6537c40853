"""Fine-tune a pretrained ResNet-18 on a folder that has a subfolder of pictures for each class.

Needs `pip install ".[examples]"` in the checkout. The first run downloads timm's weights (47 MB) from Hugging Face.
With no folder, it learns to tell apart tiles of three textures that scikit-image ships.
"""

import argparse
import itertools
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
from PIL import Image

import graphc as mx
from graphc import gluon
from graphc.gluon.data.vision import ImageFolderDataset, transforms

WEIGHTS = "timm/resnet18.a1_in1k"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH, TILE = 12, 128


def write_tiles(folder: Path) -> Path:
    for name in ("brick", "grass", "gravel"):
        (folder / name).mkdir()
        with Image.open(str(metadata.distribution("scikit-image").locate_file(f"skimage/data/{name}.png"))) as photo:
            for x, y in itertools.product(range(0, 512, TILE), repeat=2):
                photo.crop((x, y, x + TILE, y + TILE)).save(folder / name / f"{x}-{y}.png")
    return folder


def fine_tune(folder: Path, side: int, epochs: int, prefix: Path) -> None:
    pictures = ImageFolderDataset(str(folder))
    steps = [transforms.Resize(side), transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
    samples, order = pictures.transform_first(transforms.Compose(steps)), np.random.permutation(len(pictures)).tolist()
    held_out, training = order[: len(order) // 4], order[len(order) // 4 :]

    net = gluon.model_zoo.vision.resnet18_v1(pretrained=WEIGHTS)
    net.features[:7].collect_params().setattr("grad_req", "null")  # Only the last stage learns, and slowly.
    net.features[7].collect_params().setattr("lr_mult", 0.1)
    net.output = gluon.nn.Dense(len(pictures.synsets))
    net.output.initialize(mx.init.Xavier())
    net.hybridize()

    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003})
    for epoch in range(1, epochs + 1):
        for images, labels in gluon.data.DataLoader(samples, BATCH, sampler=np.random.permutation(training).tolist()):
            with mx.autograd.record(train_mode=False):  # So few pictures would spoil BatchNorm's statistics.
                losses = loss(net(images), labels)
            losses.backward()
            trainer.step(len(images))
        accuracy = mx.metric.Accuracy()
        for images, labels in gluon.data.DataLoader(samples, BATCH, sampler=held_out):
            accuracy.update([labels], [net(images)])
        print(f"Epoch {epoch}: accuracy on held-out pictures {accuracy.get()[1]:.0%}")

    prefix.parent.mkdir(parents=True, exist_ok=True)
    net.export(prefix)
    print(f"Saved {prefix}-symbol.json, whose outputs are {', '.join(pictures.synsets)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--side", type=int, default=96, help="of the pictures, in pixels (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--prefix", type=Path, default="build/fine-tuned", help="default: %(default)s")
    args = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        fine_tune(args.folder or write_tiles(Path(scratch)), args.side, args.epochs, args.prefix)


if __name__ == "__main__":
    main()
