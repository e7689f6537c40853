"""Batches from files of delimited numbers."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc._sources import PathLike
from graphc.io._batch import DataDesc
from graphc.io._files import MXDataIter, Samples, as_sample_shape, optional_path, warn_of_unknown
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray.sparse._rules import Operand

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"

_LINES_AT_ONCE = 1024
_SKIPPED = re.compile(r'#(?![A-Z/0]+[!?]|N/A).*|[\s,;|"]*|sep=.')  # Excel's #N/A and #DIV/0! are no comments.
_NOT_A_NAME = re.compile(rf"(?i:n/?a|null|none|true|false|\?|-|#.*)|\W*[0-9][0-9\W]*|{NUMBER}")


@dataclass
class _Table:
    """Reads one file whose rows have `width` numbers."""

    path: str
    width: int
    shape_name: str
    dtype: np.dtype[Any]
    delimiter: str | None
    decimal: str

    def read(self, header: bool | None, skip_rows: int) -> Iterator[Array[Any]]:
        numbered = _sources.numbered_lines(self.path)
        lines = ((n, line) for n, line in numbered if n > skip_rows and not _SKIPPED.fullmatch(line.strip()))
        first = list(itertools.islice(lines, 2))
        if first and self.delimiter is None:
            marks = (mark for mark in ";\t|," if mark != self.decimal and mark in first[-1][1].strip())
            self.delimiter = next(marks, " ")
        if first and (self._is_header(*first[0]) if header is None else header):
            del first[0]
        rows = itertools.chain(first, lines)
        while chunk := list(itertools.islice(rows, _LINES_AT_ONCE)):
            yield self._checked(self._parsed(chunk), chunk)

    def _fields(self, number: int, line: str) -> list[str]:
        try:
            fields = next(csv.reader([line.strip(" ")], delimiter=self.delimiter or ",", skipinitialspace=True))
        except csv.Error as error:
            raise _sources.line_error(self.path, number, f"it is no row of numbers ({error})") from None
        fields = [field.strip() for field in fields]
        while len(fields) > self.width and not fields[-1]:
            fields.pop()
        return fields

    def _is_header(self, number: int, line: str) -> bool:
        return not any(map(_NOT_A_NAME.fullmatch, self._fields(number, line)))

    def _parsed(self, chunk: Sequence[tuple[int, str]]) -> Array[Any]:
        """numpy reads clean lines quickly. Others are read one field at a time, to name any fault."""
        lines, wide = [line for _, line in chunk], np.int64 if self.dtype.kind == "i" else np.float64
        # Before 2.3, numpy truncates what is no int64.
        if self.decimal == "." and not (wide is np.int64 and re.search("[.a-zA-Z]|[0-9]{19}", "\n".join(lines))):
            try:
                delimiter = None if self.delimiter == " " else self.delimiter
                values = np.loadtxt(lines, wide, comments=None, delimiter=delimiter, ndmin=2)
                if values.shape == (len(chunk), self.width):
                    return values
            except ValueError:
                pass
        return np.array([self._row(number, line) for number, line in chunk], object if self.dtype.kind != "f" else None)

    def _row(self, number: int, line: str) -> list[float]:
        fields = self._fields(number, line)
        if len(fields) != self.width:
            raise _sources.line_error(
                self.path,
                number,
                f"{self.shape_name} needs {self.width} values a line, but {line!r:.60} has {len(fields)} between "
                f"{self.delimiter!r}. Correct it, or give {self.shape_name}, delimiter, decimal or skip_rows",
            )
        if not any(re.search("[0-9]", field) or _NOT_A_NAME.fullmatch(field) for field in fields):
            cause = f"{line!r:.60} has no numbers. If it is a title or a header, pass skip_rows={number}"
            raise _sources.line_error(self.path, number, cause)
        return [self._number(number, column, field) for column, field in enumerate(fields, 1)]

    def _number(self, number: int, column: int, field: str) -> float:
        text = field.translate({ord(self.decimal): ".", ord("."): self.decimal})
        if re.fullmatch(NUMBER, text):
            return int(text) if self.dtype.kind != "f" and re.fullmatch("[-+]?[0-9]{1,20}", text) else float(text)
        if not field:
            cause = "is empty; write a number there, or nan"
        elif re.fullmatch("[-+]?[0-9]*,[0-9]+", field):
            cause = f"is {field!r}; if that is a decimal comma, pass decimal=','"
        else:
            cause = f"is {field!r:.40}, which is no plain number such as -1234.5 or nan; correct it"
        raise _sources.line_error(self.path, number, f"value {column} {cause}")

    def _checked(self, values: Array[Any], chunk: Sequence[tuple[int, str]]) -> Array[Any]:
        with np.errstate(all="ignore"):
            if self.dtype.kind in "iub":
                low, high = (0, 1) if self.dtype.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
                fits = (values >= low) & (values <= high) & (values % 1 == 0)
            else:
                fits = np.isfinite(values.astype(self.dtype)) | ~np.isfinite(values)
        if not fits.all():
            row, column = np.argwhere(~fits)[0]
            cause = f"value {column + 1} is {values[row, column]}, which {self.dtype} cannot hold; give another dtype"
            raise _sources.line_error(self.path, chunk[row][0], cause)
        return values.astype(self.dtype)


class CSVIter(MXDataIter):
    """Batches from a file, or a folder of files, with one sample a line. Without `label_csv` the labels are 0.

    The `delimiter` is found among `;`, tab, `|`, `,` and space unless it is given. Blank lines and `#` comments are
    skipped, and so is a first line of names unless `header` says otherwise. `skip_rows` lines are dropped before that.
    With `num_parts`, it takes only the run of rows that has the number `part_index`.
    """

    def __init__(
        self,
        *,
        data_csv: PathLike,
        data_shape: Sequence[int] | int,
        label_csv: PathLike | None = None,
        label_shape: Sequence[int] | int = (1,),
        batch_size: int,
        round_batch: bool = True,
        dtype: DTypeLike | None = None,
        delimiter: str | None = None,
        decimal: str = ".",
        header: bool | None = None,
        skip_rows: int = 0,
        data_name: str = "data",
        label_name: str = "softmax_label",
        num_parts: int = 1,
        part_index: int = 0,
        **kwargs: Any,
    ) -> None:
        warn_of_unknown(self, kwargs)
        if decimal not in (".", ",") or delimiter == decimal or len(delimiter or ",") != 1:
            raise BadValueError(
                f"decimal {decimal!r} must be '.' or ',', and delimiter {delimiter!r} one other character."
            )
        kind = as_dtype(dtype)

        def read(path: PathLike, shape: Any, shape_name: str) -> Array[Any]:
            extents = as_sample_shape(shape_name, shape)
            files = _sources.files_at(path)
            tables = (_Table(file, math.prod(extents), shape_name, kind, delimiter, decimal) for file in files)
            chunks = [chunk for table in tables for chunk in table.read(header, skip_rows)]
            if not chunks:
                raise BadValueError(f"{path} has no rows of numbers.")
            return np.concatenate(chunks).reshape(-1, *extents)

        self._data = read(data_csv, data_shape, "data_shape")
        if label_path := optional_path(label_csv):
            self._labels = read(label_path, label_shape, "label_shape")
            if len(self._labels) != len(self._data):
                raise BadValueError(
                    f"{data_csv} has {len(self._data):,} rows, but {label_csv} has {len(self._labels):,}. "
                    "If a header consists of numbers, pass header=True."
                )
        else:
            self._labels = np.zeros((len(self._data), *as_sample_shape("label_shape", label_shape)), kind)
        part = _sources.filled_part_of(len(self._data), num_parts, part_index)
        self._data, self._labels = self._data[part.start : part.stop], self._labels[part.start : part.stop]
        described = DataDesc(data_name, self._data.shape[1:], kind), DataDesc(label_name, self._labels.shape[1:], kind)
        super().__init__(len(self._data), batch_size, *described, round_batch=round_batch)

    def _load(self, samples: Samples) -> tuple[Operand, Operand, Samples]:
        return self._data[samples], self._labels[samples], samples
