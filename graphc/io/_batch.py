"""A batch, the description of its arrays, and the protocol of iterators."""

from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from graphc.ndarray import NDArray
from graphc_runtime import tracing


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """One input's name, shape, dtype and layout. It unpacks and compares as `(name, shape)`."""

    dtype: DTypeLike
    layout: str | None

    def __new__(
        cls, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32, layout: str | None = "NCHW"
    ) -> Self:
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of "N" in `layout`: 0 with no layout, and -1 when it has no batch axis."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, tuple[int, ...]]], types: Iterable[tuple[str, DTypeLike]] | None
    ) -> "list[DataDesc]":
        """Join `(name, shape)` pairs with `(name, dtype)` pairs."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of data and label arrays, in the order of the iterator's `provide_data` and `provide_label`.

    The last `pad` samples only fill the batch up.
    """

    def __init__(
        self,
        data: Sequence[NDArray] | None,
        label: Sequence[NDArray] | None = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Sequence[Any] | None = None,
        provide_label: Sequence[Any] | None = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            if arrays is not None and not isinstance(arrays, list | tuple):
                raise TypeError(f"DataBatch takes a list of arrays as {name}; write {name}=[array].")
        self.data = data
        self.label = label
        self.pad = pad
        self.index = index
        self.bucket_key = bucket_key
        self.provide_data = provide_data
        self.provide_label = provide_label

    def __str__(self) -> str:
        data, label = ([array.shape for array in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of iterators. A subclass defines `next`, or else `iter_next` and the `get` methods.

    To serve `Module.fit` it also needs `reset`, `provide_data` and `provide_label`.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __init_subclass__(cls, **settings: Any) -> None:
        """The profiler counts a subclass's batches as data, whichever method a script asks for them."""
        super().__init_subclass__(**settings)
        for name in "next", "__next__":
            if isinstance(method := vars(cls).get(name), FunctionType):
                setattr(cls, name, tracing.timed(tracing.DATA)(method))

    def __iter__(self) -> Self:
        return self

    @tracing.timed(tracing.DATA)
    def __next__(self) -> DataBatch:
        return self.next()

    def reset(self) -> None:
        """Start the next epoch."""

    def next(self) -> DataBatch:
        """Return the next batch, or raise `StopIteration` at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        return False

    def getdata(self) -> Sequence[NDArray] | None:
        return None

    def getlabel(self) -> Sequence[NDArray] | None:
        return None

    def getindex(self) -> Any:
        return None

    def getpad(self) -> int | None:
        return None
