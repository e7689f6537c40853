"""Vocabularies with a vector for each token, read from local files."""

import os as _os
import typing as _t
import warnings as _warnings

import numpy as _np

from graphc import _sources
from graphc import ndarray as _nd
from graphc._exceptions import BadValueError as _BadValueError
from graphc._exceptions import MissingFileError as _MissingFileError
from graphc.base import data_dir as _data_dir
from graphc.contrib.text import _vectors
from graphc.contrib.text.vocab import Vocabulary as _Vocabulary

__all__ = [
    "CompositeEmbedding",
    "CustomEmbedding",
    "FastText",
    "GloVe",
    "Word2Vec",
    "create",
    "get_pretrained_file_names",
    "register",
]

_Kind = _t.TypeVar("_Kind", bound=type)
_Filler: _t.TypeAlias = _t.Callable[..., _t.Any]

_ROOT = _os.path.join(_data_dir(), "embeddings")
_kinds: dict[str, _t.Any] = {}


def register(embedding_cls: _Kind) -> _Kind:
    """Let `create` find a class by its name, in any letter case."""
    _kinds[embedding_cls.__name__.lower()] = embedding_cls
    return embedding_cls


def _kind_of(name: str) -> _t.Any:
    if name.lower() not in _kinds:
        raise KeyError(f"There is no embedding named {name!r}; use one of {', '.join(_kinds)}.")
    return _kinds[name.lower()]


def create(embedding_name: str, **kwargs: _t.Any) -> _t.Any:
    """An instance of "glove", "fasttext", "word2vec" or a registered class."""
    return _kind_of(embedding_name)(**kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> _t.Any:
    """The names of well-known files of one kind, or a dict of them by kind. Files of other names can be read too."""
    if embedding_name is None:
        return {name: get_pretrained_file_names(name) for name in _kinds}
    return list(getattr(_kind_of(embedding_name), "_file_names", ()))


class _TokenEmbedding(_Vocabulary):
    _idx_to_vec: _nd.NDArray

    @property
    def vec_len(self) -> int:
        return self._idx_to_vec.shape[1]

    @property
    def idx_to_vec(self) -> _nd.NDArray:
        """A row for each index."""
        return self._idx_to_vec

    def _adopt(self, vocabulary: _Vocabulary) -> None:
        self._number(vocabulary.idx_to_token)
        self._reserved_tokens = vocabulary.reserved_tokens and list(vocabulary.reserved_tokens)

    def _load(
        self, entries: _t.Iterable[_vectors.Entry], path: str, init_unknown_vec: _Filler, vocabulary: _Vocabulary | None
    ) -> None:
        """With a `vocabulary`, only its tokens' vectors are kept in memory."""
        unknown, width, repeated = self.unknown_token, 0, []
        if vocabulary is not None:
            self._adopt(vocabulary)
        vectors: dict[str, _t.Any] = {}
        for token, vector in entries:
            width = len(vector)
            if token in vectors:
                repeated.append(token)
            elif vocabulary is None or token in self or token == unknown:
                vectors[token] = vector
        if not width:
            raise _BadValueError(f"{path} has no vectors.")
        if repeated:
            _warnings.warn(
                f"{path} repeats {len(repeated)} tokens, such as {repeated[0]!r}; the first counts.", stacklevel=3
            )
        if vocabulary is None:
            self._number(dict.fromkeys([*self._idx_to_token, *vectors]))
        filler = vectors[unknown] if unknown in vectors else _np.asarray(init_unknown_vec(shape=width))
        self._idx_to_vec = _nd.zeros((len(self), width))
        tensor = self._idx_to_vec._tensor
        for row, token in zip(tensor.array, self._idx_to_token, strict=True):
            row[:] = vectors.get(token, filler)

    def get_vecs_by_tokens(self, tokens: _t.Any, lower_case_backup: bool = False) -> _nd.NDArray:
        """A token's vector, or a matrix for a list. `lower_case_backup` tries an unknown token in lower case."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            listed = [token if token in self else token.lower() for token in listed]
        rows = self._idx_to_vec[_np.array(self.to_indices(listed), _np.int64)]
        return rows if isinstance(tokens, list) else rows[0]

    def update_token_vectors(self, tokens: _t.Any, new_vectors: _nd.NDArray) -> None:
        """Replace the vector of a known token, or of each in a list."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if missing := [token for token in listed if token not in self]:
            raise _BadValueError(
                f"The token {missing[0]!r} is unknown; to change all such, name {self.unknown_token!r}."
            )
        if _np.atleast_2d(_np.empty(new_vectors.shape, bool)).shape != (len(listed), self.vec_len):
            raise _BadValueError(f"new_vectors has shape {new_vectors.shape}, but needs {(len(listed), self.vec_len)}.")
        self._idx_to_vec[_np.array(self.to_indices(listed), _np.int64)] = new_vectors.reshape(len(listed), self.vec_len)


def _find(kind: type, name: _sources.PathLike, root: _sources.PathLike) -> str:
    folder, file = _sources.local_path(root), _sources.local_path(name)
    places = [_os.path.join(folder, kind.__name__.lower(), file), _os.path.join(folder, file), file]
    if found := next(filter(_os.path.isfile, places), None):
        return found
    raise _MissingFileError(f"There is no {places[0]}. graphc downloads nothing: put it there, or give embedding_root.")


@register
class GloVe(_TokenEmbedding):
    """Vectors from a GloVe file, which is in `embedding_root` or its folder `glove`, or is named by its path.

    `init_unknown_vec(shape=...)` makes the vector of unknown tokens. With a `vocabulary`, the indices are its.
    """

    _file_names = (
        "glove.42B.300d.txt",
        *(f"glove.6B.{width}d.txt" for width in (50, 100, 200, 300)),
        "glove.840B.300d.txt",
        *(f"glove.twitter.27B.{width}d.txt" for width in (25, 50, 100, 200)),
    )

    def __init__(
        self,
        pretrained_file_name: _sources.PathLike = "glove.840B.300d.txt",
        embedding_root: _sources.PathLike = _ROOT,
        init_unknown_vec: _Filler = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _t.Any,
    ) -> None:
        super().__init__(**kwargs)
        path = _find(GloVe, pretrained_file_name, embedding_root)
        self._load(_vectors.read_text(path, " ", "utf-8"), path, init_unknown_vec, vocabulary)


@register
class FastText(_TokenEmbedding):
    """Vectors from a fastText `.vec` file, found as `GloVe` finds its own."""

    _file_names = (
        "crawl-300d-2M.vec",
        "wiki-news-300d-1M-subword.vec",
        "wiki-news-300d-1M.vec",
        "wiki.en.vec",
        "wiki.simple.vec",
    )

    def __init__(
        self,
        pretrained_file_name: _sources.PathLike = "wiki.simple.vec",
        embedding_root: _sources.PathLike = _ROOT,
        init_unknown_vec: _Filler = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _t.Any,
    ) -> None:
        super().__init__(**kwargs)
        path = _find(FastText, pretrained_file_name, embedding_root)
        self._load(_vectors.read_text(path, " ", "utf-8"), path, init_unknown_vec, vocabulary)


@register
class Word2Vec(_TokenEmbedding):
    """Vectors from a word2vec file. Unless `binary` says, it is binary if its name ends in `.bin` or `.bin.gz`."""

    def __init__(
        self,
        pretrained_file_path: _sources.PathLike,
        binary: bool | None = None,
        encoding: str = "utf8",
        init_unknown_vec: _Filler = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _t.Any,
    ) -> None:
        super().__init__(**kwargs)
        path = _sources.local_path(pretrained_file_path)
        is_binary = path.endswith((".bin", ".bin.gz")) if binary is None else binary
        entries = _vectors.read_binary(path, encoding) if is_binary else _vectors.read_text(path, " ", encoding)
        self._load(entries, path, init_unknown_vec, vocabulary)


class CustomEmbedding(_TokenEmbedding):
    """Vectors from any text file with a token and its numbers on each line."""

    def __init__(
        self,
        pretrained_file_path: _sources.PathLike,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: _Filler = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _t.Any,
    ) -> None:
        super().__init__(**kwargs)
        path = _sources.local_path(pretrained_file_path)
        self._load(_vectors.read_text(path, elem_delim, encoding), path, init_unknown_vec, vocabulary)


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, its vectors in one or more embeddings, end to end."""

    def __init__(self, vocabulary: _Vocabulary, token_embeddings: _t.Any) -> None:
        self._adopt(vocabulary)
        parts = token_embeddings if isinstance(token_embeddings, list | tuple) else [token_embeddings]
        self._idx_to_vec = _nd.concatenate([part.get_vecs_by_tokens(self.idx_to_token) for part in parts], axis=1)
