"""Saving a model, with its weights in a second file where they outgrow the protobuf format."""

import hashlib
import os
import re
from pathlib import Path

import onnx

from graphc_runtime.files import write_atomically

_MOST_BYTES = 2**31 - 2**26  # Protobuf's limit, less room for the nodes.
_SMALL_BYTES = 1024  # Shape inference reads such tensors, and only from the model itself.
_ALIGNMENT = 4096


def write(model: onnx.ModelProto, path: str | os.PathLike[str], *, most_bytes: int = _MOST_BYTES) -> None:
    """Replace `path` in one step. Above `most_bytes`, the weights leave `model` for `PATH.DIGEST.data`.

    That name follows the contents, so an interrupted save leaves the old model with its old weights.
    """
    path, kept = Path(path), None
    if sum(map(_size, model.graph.initializer)) > most_bytes:
        kept = _move_weights(model, path)
    with write_atomically(path) as file:
        file.write(model.SerializeToString())
    for old in path.parent.iterdir() if kept else ():
        if old.name != kept and re.fullmatch(re.escape(path.name) + r"\.[0-9a-f]{12}\.data", old.name):
            old.unlink()


def _size(tensor: onnx.TensorProto) -> int:
    size = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    for extent in tensor.dims:
        size *= extent
    return size


def _move_weights(model: onnx.ModelProto, path: Path) -> str:
    large = [x for x in model.graph.initializer if x.HasField("raw_data") and _size(x) > _SMALL_BYTES]
    digest, places = hashlib.sha256(), []
    for tensor in large:
        digest.update(f"{_size(tensor)},".encode())
        digest.update(tensor.raw_data)
    name = f"{path.name}.{digest.hexdigest()[:12]}.data"
    with write_atomically(path.with_name(name)) as file:
        for tensor in large:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            places.append((file.tell(), file.write(tensor.raw_data)))
    for tensor, (offset, length) in zip(large, places, strict=True):
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", name), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(value))
    return name
