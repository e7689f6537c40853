"""A sampler that strides."""

import typing as _t

from graphc._exceptions import BadValueError as _BadValueError
from graphc.gluon.data.sampler import Sampler as _Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(_Sampler):
    """Every `interval`-th index below `length`. With `rollover` it starts again from 1, from 2, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 0 < interval <= length:
            raise _BadValueError(f"interval is {interval}, but must be from 1 to the length, {length}.")
        self._runs = [range(start, length, interval) for start in range(interval if rollover else 1)]

    def __iter__(self) -> _t.Iterator[int]:
        return (index for run in self._runs for index in run)

    def __len__(self) -> int:
        return sum(map(len, self._runs))
