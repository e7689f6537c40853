"""The small datasets that fit in memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _sources, ndarray
from graphc._exceptions import BadValueError
from graphc._sources import PathLike
from graphc.gluon.data._local import default_root, find
from graphc.gluon.data.dataset import Dataset

Transform: TypeAlias = Callable[..., Any] | None

_MNIST, _FASHION, _CIFAR10, _CIFAR100 = map(default_root, ("mnist", "fashion-mnist", "cifar10", "cifar100"))
_CIFAR_IMAGE = 3, 32, 32


class _InMemory(Dataset):
    def __init__(self, images: Array[Any], labels: Array[Any], transform: Transform) -> None:
        self._data, self._label = ndarray.array(images, dtype=np.uint8), labels.astype(np.int32)
        self._transform = transform

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx], self._label[idx]
        return sample if self._transform is None else self._transform(*sample)


class MNIST(_InMemory):
    """Handwritten digits, from the four original files, gzipped or not. `transform` gets image and label."""

    def __init__(self, root: PathLike = _MNIST, train: bool = True, transform: Transform = None) -> None:
        part = "train" if train else "t10k"
        files = (
            find(root, [f"{part}-{what}{mark}idx{axes}-ubyte{end}" for mark in "-." for end in (".gz", "")])
            for what, axes in (("images", 3), ("labels", 1))
        )
        images, labels = _sources.read_mnist(*files)
        super().__init__(images[..., None], labels, transform)


class FashionMNIST(MNIST):
    """Pictures of clothes, in MNIST's format."""

    def __init__(self, root: PathLike = _FASHION, train: bool = True, transform: Transform = None) -> None:
        super().__init__(root, train, transform)


def _read_cifar(root: PathLike, names: Sequence[str], labels: int) -> tuple[Array[Any], Array[Any]]:
    """Each record has `labels` bytes and then an image, one channel after the other."""
    width, parts = labels + math.prod(_CIFAR_IMAGE), []
    for name in names:
        path = find(root, [name], " It is in the binary version's archive, which must be unpacked.")
        contents = np.fromfile(path, np.uint8)
        if contents.size % width or not contents.size:
            raise BadValueError(
                f"{path} is truncated or no CIFAR file: {contents.size:,} bytes are no records of {width}."
            )
        parts.append(contents.reshape(-1, width))
    records = np.concatenate(parts)
    return records[:, labels:].reshape(-1, *_CIFAR_IMAGE).transpose(0, 2, 3, 1), records[:, :labels]


class CIFAR10(_InMemory):
    """Small photographs of 10 classes, from the unpacked binary version. `transform` gets image and label."""

    def __init__(self, root: PathLike = _CIFAR10, train: bool = True, transform: Transform = None) -> None:
        names = [f"data_batch_{number}.bin" for number in range(1, 6)] if train else ["test_batch.bin"]
        images, labels = _read_cifar(root, names, 1)
        super().__init__(images, labels[:, 0], transform)


class CIFAR100(CIFAR10):
    """Small photographs of 20 classes, or with `fine_label` of 100."""

    def __init__(
        self, root: PathLike = _CIFAR100, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        images, labels = _read_cifar(root, ["train.bin" if train else "test.bin"], 2)
        _InMemory.__init__(self, images, labels[:, int(fine_label)], transform)
