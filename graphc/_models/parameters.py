"""Files of parameters, in any of the three formats."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from graphc._exceptions import BadValueError
from graphc._models import description, safetensors
from graphc._models.description import Description
from graphc.base import MXNetError
from graphc.ndarray import NDArray, _format
from graphc.ndarray._dtypes import as_dtype
from graphc_runtime import Tensor

SUFFIXES = (".params", ".safetensors", ".npz")
_TAGS = ("arg:", "aux:")


def read(path: str) -> tuple[dict[str, NDArray], Mapping[str, Any]]:
    """The arrays and the metadata. The contents tell the format, whatever the file's name."""
    about = Description({})
    with open(path, "rb") as stream:
        start = stream.read(16)
        stream.seek(0)
        if start.startswith(b"PK"):
            from graphc._models import npz  # zipfile is slow to import.

            tensors = npz.read(stream, path)
            if description.KEY in tensors:
                about = description.from_json(tensors.pop(description.KEY).array.tobytes(), path)
        elif safetensors.is_start(start):
            tensors, texts = safetensors.read(stream, path)
            about = description.from_texts(texts, path)
        else:
            arrays, names = _format.read(stream, path)
            if arrays and not names:
                raise MXNetError(f"Cannot load {path}: its arrays have no names; save a dict of them.")
            tensors = dict(zip(_untagged(names), arrays, strict=True))
    return {name: NDArray(tensor) for name, tensor in tensors.items()}, about.metadata


def _untagged(names: Sequence[str]) -> Sequence[str]:
    """A checkpoint tags every name, and no tag must be taken for the start of some variable's own name."""
    plain = [name[4:] for name in names if name.startswith(_TAGS)]
    return plain if len(set(plain)) == len(names) else names


def write(
    stream: BinaryIO, suffix: str, params: Mapping[str, NDArray], states: Container[str], metadata: Mapping[str, Any]
) -> None:
    """A `.params` file gets no metadata, as Gluon would refuse the extra array. Its graph holds that."""
    arrays = {name: array._tensor.array for name, array in params.items()}
    texts = description.to_texts(Description(metadata))
    if suffix == ".safetensors":
        safetensors.write(stream, arrays, texts)
    elif suffix == ".npz":
        from graphc._models import npz

        for name in arrays:
            if "\0" in name or name == description.KEY:  # A zip file's names end at a NUL.
                raise BadValueError(f"An .npz file cannot hold an array named {name!r}; rename it, or use .params.")
        extra = {description.KEY: np.frombuffer(json.dumps(texts).encode(), np.uint8)} if texts else {}
        npz.write(stream, arrays | extra)
    else:
        _format.write(stream, list(arrays.values()), [_TAGS[name in states] + name for name in arrays])


def for_variables(params: Mapping[str, Any], variables: Container[str]) -> dict[str, NDArray]:
    """Those of `params` that a graph uses, without a checkpoint's tags. NDArrays are shared, and the rest copied."""
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict of arrays by name, not a {type(params).__name__}.")
    found: dict[str, NDArray] = {}
    for key, value in params.items():
        name = key[4:] if key not in variables and isinstance(key, str) and key.startswith(_TAGS) else key
        if name in found:
            raise BadValueError(f"The parameters have {name!r} twice, under different tags; keep one.")
        if name in variables:
            found[name] = value if isinstance(value, NDArray) else _copied(name, value)
    return found


def _copied(name: str, value: Any) -> NDArray:
    try:
        array = np.asarray(value, None if hasattr(value, "dtype") else np.float32)
        as_dtype(array.dtype.newbyteorder("="))
    except (TypeError, ValueError) as error:
        raise BadValueError(f"The parameter {name!r} is no array of numbers: {error}") from None
    return NDArray(Tensor.copy_of(array))
