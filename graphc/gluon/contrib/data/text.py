"""Datasets for language models, from local files."""

import typing as _t
from collections import Counter as _Counter

import numpy as _np

from graphc import _sources
from graphc import ndarray as _nd
from graphc._exceptions import BadValueError as _BadValueError
from graphc.contrib.text.vocab import Vocabulary as _Vocabulary
from graphc.gluon.data import _local
from graphc.gluon.data.dataset import Dataset as _Dataset

__all__ = ["WikiText2", "WikiText103"]

_END_OF_LINE = "<eos>"
_SMALL, _LARGE = map(_local.default_root, ("wikitext-2", "wikitext-103"))
_SEGMENTS = {"train": "train", "validation": "valid", "test": "test"}


class _WikiText(_Dataset):
    def __init__(self, root: _sources.PathLike, segment: str, vocab: _Vocabulary | None, seq_len: int) -> None:
        if segment not in _SEGMENTS or seq_len < 1:
            raise _BadValueError(f"segment must be one of {', '.join(_SEGMENTS)}, and seq_len at least 1.")
        path = _local.find(root, [f"wiki.{_SEGMENTS[segment]}.tokens"])
        self._frequencies = _Counter(token for _, line in _sources.numbered_lines(path) for token in line.split())
        self._vocabulary = _Vocabulary(self._frequencies, reserved_tokens=[_END_OF_LINE]) if vocab is None else vocab
        lines = (
            self._vocabulary.to_indices([*line.split(), _END_OF_LINE]) for _, line in _sources.numbered_lines(path)
        )
        indices = _np.fromiter((index for line in lines for index in line), _np.int32)
        used = max(len(indices) - 1, 0) // seq_len * seq_len
        self._data, self._label = (_nd.array(indices[i : i + used].reshape(-1, seq_len), dtype="int32") for i in (0, 1))

    @property
    def vocabulary(self) -> _Vocabulary:
        return self._vocabulary

    @property
    def frequencies(self) -> "_Counter[str]":
        return self._frequencies

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: _t.Any) -> tuple[_nd.NDArray, _nd.NDArray]:
        return self._data[idx], self._label[idx]


class WikiText2(_WikiText):
    """Runs of `seq_len` token indices, each with the run one token later, from the unpacked files in `root`.

    `segment` is "train", "validation" or "test". Without a `vocab`, `vocabulary` is made from the text.
    """

    def __init__(
        self,
        root: _sources.PathLike = _SMALL,
        segment: str = "train",
        vocab: _Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        super().__init__(root, segment, vocab, seq_len)


class WikiText103(_WikiText):
    """`WikiText2` for the larger corpus."""

    def __init__(
        self,
        root: _sources.PathLike = _LARGE,
        segment: str = "train",
        vocab: _Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        super().__init__(root, segment, vocab, seq_len)
