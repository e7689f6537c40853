"""Sparse batches from files in LibSVM's format."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc._sources import PathLike
from graphc.io._batch import DataDesc
from graphc.io._csv import NUMBER
from graphc.io._files import MXDataIter, Samples, as_sample_shape, optional_path, warn_of_unknown
from graphc.ndarray import _compressed
from graphc.ndarray._compressed import Compressed
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray.sparse._rules import Operand, stack_rows

_LINES_AT_ONCE = 4096
_ENTRY = rf"[0-9]{{1,15}}:{NUMBER}"
_LINE = re.compile(rf"({NUMBER})(?:\s+qid:[0-9]+)?((?:\s+{_ENTRY})*+)")
_HEADER = re.compile(r"[^\W\d_][^:]*")


def _fault(line: str) -> str:
    label, *entries = line.split()
    if not re.fullmatch(NUMBER, label):
        return f"it starts with {label!r:.40}, but must start with one number, the label, and then a space"
    wrong = next(entry for i, entry in enumerate(entries) if not re.fullmatch(_ENTRY + "|qid:[0-9]+" * (i == 0), entry))
    return f"{wrong!r:.40} is not index:value, such as 3:0.5, with spaces between entries"


def _rows(path: str) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, label and entries."""
    lines = ((number, text) for number, line in _sources.numbered_lines(path) if (text := line.split("#")[0].strip()))
    for position, (number, line) in enumerate(lines):
        if found := _LINE.fullmatch(line):
            yield number, found[1], found[2]
        elif position or not _HEADER.fullmatch(line):
            raise _sources.line_error(path, number, _fault(line))


def _parsed(path: str, rows: Sequence[tuple[int, str, str]], width: int, what: str) -> tuple[Compressed, Array[Any]]:
    numbers, labels, texts = zip(*rows, strict=True)
    owners = np.repeat(np.arange(len(rows)), [text.count(":") for text in texts])
    pairs = np.array("".join(texts).replace(":", " ").split(), np.float64).reshape(-1, 2)
    columns = pairs[:, 0].astype(np.int64)
    if len(beyond := np.flatnonzero(columns >= width)):
        cause = f"the index {columns[beyond[0]]} does not fit {what} ({width},). Indices count from 0, so raise {what}"
        raise _sources.line_error(path, numbers[owners[beyond[0]]], cause)
    matrix = _compressed.checked_entries((len(rows), width), pairs[:, 1].copy(), owners, columns)
    if len(matrix.values) < len(columns):
        keys = np.sort(owners * width + columns)
        row, column = divmod(keys[1:][np.diff(keys) == 0][0], width)
        raise _sources.line_error(path, numbers[row], f"the index {column} is there twice")
    return matrix, np.array(labels, np.float64)


def _read(path: PathLike, shape: Any, what: str, dtype: np.dtype[Any]) -> tuple[Compressed, Array[Any]]:
    extents, matrices, labels = as_sample_shape(what, shape), [], []
    if len(extents) != 1:
        raise BadValueError(f"{what} is {extents}, but a LibSVM row is a vector; give (length,).")
    for file in _sources.files_at(path):
        rows = _rows(file)
        while chunk := list(itertools.islice(rows, _LINES_AT_ONCE)):
            matrix, numbers = _parsed(file, chunk, extents[0], what)
            matrices.append(matrix.with_values(matrix.values.astype(dtype)))
            labels.append(numbers.astype(dtype))
    if not matrices:
        raise BadValueError(f"{path} has no rows.")
    return stack_rows(matrices), np.concatenate(labels)


class LibSVMIter(MXDataIter):
    """csr batches from a file, or a folder of files, of lines like `label 0:0.5 3:1.5`. Indices count from 0.

    With `label_libsvm`, the labels are that file's entries, also as csr. `#` starts a comment.
    """

    def __init__(
        self,
        *,
        data_libsvm: PathLike,
        data_shape: Sequence[int] | int,
        label_libsvm: PathLike | None = None,
        label_shape: Sequence[int] | int = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        batch_size: int,
        round_batch: bool = True,
        dtype: DTypeLike | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **kwargs: Any,
    ) -> None:
        warn_of_unknown(self, kwargs)
        if (kind := as_dtype(dtype)).kind != "f":
            raise BadValueError(f"LibSVMIter gives floats, not {kind}; convert the batches with astype.")
        self._labels: Operand
        self._data, self._labels = _read(data_libsvm, data_shape, "data_shape", kind)
        count = self._data.shape[0]
        if label_path := optional_path(label_libsvm):
            labels, _ = _read(label_path, label_shape, "label_shape", kind)
            self._labels = labels if labels.shape[1] > 1 else labels.dense()
            if labels.shape[0] != count:
                raise BadValueError(f"{data_libsvm} has {count:,} rows, but {label_libsvm} has {labels.shape[0]:,}.")
        elif as_sample_shape("label_shape", label_shape) != (1,):
            raise BadValueError(f"A line has one label, so label_shape {label_shape} needs a file label_libsvm.")
        self._part = _sources.part_of(count, num_parts, part_index)
        described = DataDesc(data_name, self._data.shape[1:], kind), DataDesc(label_name, self._labels.shape[1:], kind)
        super().__init__(len(self._part), batch_size, *described, round_batch=round_batch)

    def _load(self, samples: Samples) -> tuple[Operand, Operand, Samples]:
        rows, labels = samples + self._part.start, self._labels
        return (
            self._data.take_rows(rows),
            labels.take_rows(rows) if isinstance(labels, Compressed) else labels[rows],
            rows,
        )
