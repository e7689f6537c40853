"""Batches from MNIST's files."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc.io._batch import DataDesc
from graphc.io._files import MXDataIter, Samples, warn_of_unknown
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray.sparse._rules import Operand


class MNISTIter(MXDataIter):
    """Batches from MNIST's files, which may be gzipped. Pixels are divided by 256, and a last short batch is dropped.

    `shuffle` draws one order from `seed`, for all epochs. `flat` makes each image a vector.
    """

    def __init__(
        self,
        *,
        image: _sources.PathLike = "./train-images-idx3-ubyte",
        label: _sources.PathLike = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        num_parts: int = 1,
        part_index: int = 0,
        dtype: DTypeLike | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **kwargs: Any,
    ) -> None:
        warn_of_unknown(self, kwargs)
        pixels, labels = _sources.read_mnist(image, label)
        chosen = np.array(_sources.part_of(len(pixels), num_parts, part_index), np.int64)
        chosen = np.random.default_rng(seed).permutation(chosen) if shuffle else chosen
        if not 0 < batch_size <= len(chosen):
            raise BadValueError(f"Cannot make batches of {batch_size} from the {len(chosen)} images in {image}.")
        self._chosen = chosen[: len(chosen) - len(chosen) % batch_size]
        self._pixels = pixels.reshape(len(pixels), -1) if flat else pixels[:, None]
        self._labels, self._dtype = labels, as_dtype(dtype)
        if self._dtype.kind != "f":
            raise BadValueError(f"MNISTIter gives pixels between 0 and 1, which {self._dtype} cannot hold.")
        described = DataDesc(data_name, self._pixels.shape[1:], self._dtype), DataDesc(label_name, (), self._dtype)
        super().__init__(len(self._chosen), batch_size, *described)

    def _load(self, samples: Samples) -> tuple[Operand, Operand, Samples]:
        index = self._chosen[samples]
        return self._pixels[index].astype(self._dtype) / 256, self._labels[index].astype(self._dtype), index
