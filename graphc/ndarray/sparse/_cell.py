"""What a sparse array holds, and how code that knows only dense memory reads and writes it."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc.ndarray._compressed import Compressed, Indices, compress
from graphc_runtime.tensor import Tensor, Version


class _Mirror(NamedTuple):
    tensor: "weakref.ref[Tensor]"
    array: Array[Any]
    version: Version


class Cell:
    """Compressed entries, and a dense mirror of them for as long as someone, such as an executor, holds its Tensor.

    A write to either side shows on the other. No two cells share their values, which `write_rows` changes in place.
    """

    def __init__(self, stored: Compressed) -> None:
        self.shape, self.dtype, self.stype = stored.shape, stored.dtype, stored.stype
        self._stored, self._seen = stored, 0
        self._mirror: _Mirror | None = None

    def get(self) -> Compressed:
        if (mirror := self._mirror) and mirror.version.count != self._seen:
            self._stored, self._seen = compress(mirror.array, self.stype), mirror.version.count
        return self._stored

    def set(self, stored: Compressed) -> None:
        self._stored = stored
        if mirror := self._mirror:
            mirror.array[...] = 0
            self._show(mirror, stored.places, stored.values)

    def write_rows(self, rows: Indices, values: Array[Any]) -> None:
        """Replace some rows of a row-sparse array, and store those that were missing."""
        stored = self.get()
        if not stored.find(rows)[1].all():
            keys = np.union1d(stored.indices, rows)
            stored = self._stored = stored.with_entries(keys, stored.values_at(keys))
        stored.values[stored.find(rows)[0]] = values
        if mirror := self._mirror:
            self._show(mirror, (rows,), values)

    def _show(self, mirror: _Mirror, places: tuple[Indices, ...], values: Array[Any]) -> None:
        mirror.array[places] = values
        self._seen = mirror.version.count = mirror.version.count + 1

    def tensor(self) -> Tensor:
        if self._mirror and (tensor := self._mirror.tensor()) is not None:
            return tensor
        stored, tensor = self.get(), Tensor.zeros(self.shape, self.dtype)
        tensor.array[stored.places] = stored.values
        self._seen = tensor.version.count
        self._mirror = _Mirror(weakref.ref(tensor, self._drop_mirror), tensor.array, tensor.version)
        return tensor

    def _drop_mirror(self, _: object) -> None:
        self.get()
        self._mirror = None
