"""Real inputs for pretrained models: crops of the photographs that scikit-image, scikit-learn and Matplotlib ship."""

from importlib import metadata

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PHOTOGRAPHS = {
    "scikit-image": [
        f"skimage/data/{name}"
        for name in ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
    ],
    "scikit-learn": ["sklearn/datasets/images/china.jpg", "sklearn/datasets/images/flower.jpg"],
    "matplotlib": ["matplotlib/mpl-data/sample_data/grace_hopper.jpg"],
}
SIZE = 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def crops(count: int, seed: int) -> NDArray[np.float32]:
    """Squares of half to all of a photograph's shorter side, from each in turn, scaled as for ImageNet models."""
    photos = []
    for package, names in PHOTOGRAPHS.items():
        for name in names:
            with Image.open(str(metadata.distribution(package).locate_file(name))) as opened:
                photos.append(opened.convert("RGB"))
    random, squares = np.random.default_rng(seed), []
    for number in range(count):
        photo = photos[number % len(photos)]
        side = random.uniform(0.5, 1) * min(photo.size)
        left, top = (random.uniform(0, extent - side) for extent in photo.size)
        squares.append(photo.resize((SIZE, SIZE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
    scaled = (np.array(squares) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)


def calibration_crops() -> NDArray[np.float32]:
    return crops(36, seed=1)


def scored_crops() -> NDArray[np.float32]:
    return crops(200, seed=2)
