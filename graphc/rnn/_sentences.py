"""Sentences as batches for a language model."""

import bisect
import random
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.io import DataBatch, DataDesc, DataIter


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Turn words into numbers, and return those with the vocabulary.

    With no `vocab`, words are numbered from `start_label` as they come, and `invalid_key` has `invalid_label`. A given
    one gains no words but `unknown_token`, which stands for all that it lacks.
    """
    words = {invalid_key: invalid_label} if vocab is None else vocab
    fresh = start_label if vocab is None else max(start_label, max(vocab.values(), default=-1) + 1)

    def number(word: Hashable) -> int:
        nonlocal fresh
        if word not in words and vocab is not None:
            if unknown_token is None:
                raise BadValueError(f"The word {word!r} is not in the vocabulary; pass an unknown_token.")
            word = unknown_token
        if word not in words:
            fresh += fresh == invalid_label
            words[word], fresh = fresh, fresh + 1
        return words[word]

    return [[number(word) for word in sentence] for sentence in sentences], words


class BucketSentenceIter(DataIter):
    """Shuffled batches of sentences, each padded with `invalid_label` to the shortest of `buckets` that holds it.

    A word's label is the next word. By default, every length that fills a batch is a bucket. Sentences that fit no
    bucket are left out, as is each bucket's last part of a batch. `layout` is "NT", or "TN" for time first.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout.find("N") not in (0, 1):
            raise BadValueError(f"layout is {layout!r}; use 'NT' or 'TN'.")
        lengths = Counter(map(len, sentences))
        limits = sorted(buckets or (length for length, count in lengths.items() if length and count >= batch_size))
        members: dict[int, list[Sequence[int]]] = {limit: [] for limit in limits}
        for sentence in sentences:
            if (place := bisect.bisect_left(limits, len(sentence))) < len(limits):
                members[limits[place]].append(sentence)
        self.buckets = [limit for limit, group in members.items() if group]
        if not self.buckets:
            raise BadValueError(f"No sentence fits the buckets {limits}; give longer ones, or a smaller batch_size.")
        if left_out := len(sentences) - sum(map(len, members.values())):
            warnings.warn(f"{left_out} sentences are longer than {limits[-1]} words, and are left out.", stacklevel=2)
        self.data = [np.full((len(members[limit]), limit), invalid_label, dtype) for limit in self.buckets]
        for table, limit in zip(self.data, self.buckets, strict=True):
            for row, sentence in zip(table, members[limit], strict=True):
                row[: len(sentence)] = sentence
        self.data_name, self.label_name, self.invalid_label = data_name, label_name, invalid_label
        self.dtype, self.layout, self.major_axis = dtype, layout, layout.find("N")
        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        self.idx = [
            (bucket, start)
            for bucket, table in enumerate(self.data)
            for start in range(0, len(table) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> tuple[list[DataDesc], ...]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return tuple([DataDesc(name, shape, layout=self.layout)] for name in (self.data_name, self.label_name))

    def __length_hint__(self) -> int:
        return len(self.idx) - self.curr_idx

    def reset(self) -> None:
        """Shuffle the batches with `random`, and each bucket's sentences with `numpy.random`."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for table in self.data:
            np.random.shuffle(table)

    def next(self) -> DataBatch:
        if self.curr_idx == len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = np.full_like(words, self.invalid_label)
        following[:, :-1] = words[:, 1:]
        data, label = (nd.array(x.T if self.major_axis else x, dtype=self.dtype) for x in (words, following))
        return DataBatch([data], [label], 0, None, self.buckets[bucket], *self._described(self.buckets[bucket]))
