"""Counting tokens, and padding sequences of them."""

import re as _re
import typing as _t
from collections import Counter as _Counter

import numpy as _np

from graphc import ndarray as _nd
from graphc._exceptions import BadValueError as _BadValueError

__all__ = ["count_tokens_from_str", "pad_sequences"]


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: "_Counter[str] | None" = None,
) -> "_Counter[str]":
    """Count what lies between the delimiters, which are regular expressions, into `counter_to_update` if given."""
    counter = _Counter() if counter_to_update is None else counter_to_update
    tokens = filter(None, _re.split(f"{token_delim}|{seq_delim}", source_str))
    counter.update(map(str.lower, tokens) if to_lower else tokens)
    return counter


def pad_sequences(
    sequences: _t.Iterable[_t.Sequence[float]],
    length: int | None = None,
    pad_val: float = 0,
    side: str = "right",
    dtype: _t.Any = "float32",
) -> _nd.NDArray:
    """A matrix with a row of `length` for each sequence; by default of the longest's length.

    `side` is where `pad_val` is added, and where a longer sequence is cut.
    """
    if side not in ("left", "right"):
        raise _BadValueError(f"side is {side!r}; use 'left' or 'right'.")
    rows = [_np.asarray(sequence) for sequence in sequences]
    width = max(map(len, rows), default=0) if length is None else length
    matrix = _np.full((len(rows), width), pad_val, dtype)
    for target, row in zip(matrix, rows, strict=True):
        count = min(len(row), width)
        if side == "right":
            target[:count] = row[:count]
        else:
            target[width - count :] = row[len(row) - count :]
    return _nd.array(matrix, dtype=dtype)
