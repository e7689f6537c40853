"""Feeding a `Module` from a Gluon `DataLoader`."""

import typing as _t

import numpy as _np

from graphc import ndarray as _nd
from graphc.io import DataDesc as _DataDesc
from graphc.io import DataIter as _DataIter

__all__ = ["DataLoaderIter"]


class DataLoaderIter(_DataIter):
    """An iterator over a loader of (data, label) batches, converted to `dtype`. Zeros fill a short batch up."""

    def __init__(
        self, loader: _t.Any, data_name: str = "data", label_name: str = "softmax_label", dtype: _t.Any = "float32"
    ) -> None:
        data, label = next(iter(loader))
        super().__init__(len(data))
        self._loader, self.dtype = loader, dtype
        self.provide_data = [_DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [_DataDesc(label_name, label.shape, dtype)]
        self.reset()

    def reset(self) -> None:
        self._batches: _t.Any = None
        self._batch: _t.Any = None

    def iter_next(self) -> bool:
        if self._batches is None:
            self._batches = iter(self._loader)
        self._batch = next(self._batches, None)
        return self._batch is not None

    def _filled(self, array: _nd.NDArray) -> list[_nd.NDArray]:
        if pad := self.getpad():
            array = _nd.array(_np.pad(array.asnumpy(), [(0, pad), *[(0, 0)] * (array.ndim - 1)]), dtype=array.dtype)
        return [array.astype(self.dtype, copy=False)]

    def getdata(self) -> list[_nd.NDArray]:
        return self._filled(self._batch[0])

    def getlabel(self) -> list[_nd.NDArray]:
        return self._filled(self._batch[1])

    def getpad(self) -> int:
        return self.batch_size - len(self._batch[0])
