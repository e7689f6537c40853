"""Reading an ONNX file, and the tensors in it and beside it."""

import math
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from numpy.typing import NDArray

from graphc._exceptions import MissingFileError
from graphc._ir import DType
from graphc._ops.onnx.base import DTYPES
from graphc.onnx._import_weights import Weights, split_weights
from graphc_runtime.tensor import Tensor, allocate

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto

_OTHER_FORMATS = {
    b"\x12\x01\0\0\0\0\0\0": "it is a .params file of arrays, not ONNX; load the -symbol.json beside it",
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "it is HTML or XML, probably the error page of a failed download; download it again",
    b"{": "it is JSON, not ONNX; read a -symbol.json with graphc.load",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; unpack it, or export the model to ONNX",
    b"\x80": "it is a pickle, such as a PyTorch checkpoint; export the model to ONNX",
    b"\x93NUMPY": "it is a numpy array, not a model",
}


class ModelError(Exception):
    """What is wrong with a model, whose name the importer adds."""


def title_of(source: ModelSource) -> str:
    return "an ONNX model" if isinstance(source, bytes | onnx.ModelProto) else os.fspath(source)


def _contents(path: Path) -> tuple[bytes, Weights]:
    if path.is_dir() or not path.exists():
        cause = "it is a folder; name the model in it" if path.is_dir() else "there is no such file"
        raise MissingFileError(f"Cannot import {path}: {cause}.")
    return split_weights(path)


def read_model(source: ModelSource) -> tuple[onnx.ModelProto, Weights]:
    """Only a TensorReader with these weights can read the model's tensors. External data stays where it is."""
    weights: Weights = {}
    if isinstance(source, onnx.ModelProto):
        model = source
    else:
        model = onnx.ModelProto()
        contents, weights = (source, {}) if isinstance(source, bytes) else _contents(Path(source))
        if not contents:
            raise ModelError("it is empty; save or download it again")
        try:
            model.ParseFromString(contents)
        except DecodeError:
            model.Clear()
        if not model.HasField("graph"):
            found = (why for mark, why in _OTHER_FORMATS.items() if contents[:256].lstrip().startswith(mark))
            raise ModelError(next(found, "it is truncated, or no ONNX file; save or download it again"))
    if not model.opset_import:
        raise ModelError("it names no opset, so it is truncated or older than ONNX 1.0; save or download it again")
    if not model.graph.output:
        raise ModelError("its graph has no output")
    _check_text(model)
    return model, weights


def _check_text(model: Message) -> None:
    """protobuf hands over text that is no UTF-8 as bytes."""
    pending = [model]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):  # Listing its fields would copy its data.
            contents = [message.name, *message.external_data]
        else:
            fields = (x for field, x in message.ListFields() if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE))
            contents = [item for x in fields for item in ([x] if isinstance(x, str | bytes | Message) else x)]
        for item in contents:
            if isinstance(item, bytes):
                raise ModelError(f"the name {item!r:.60} is damaged; save or download the model again")
            if isinstance(item, Message):
                pending.append(item)


def tensor_type(declared: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    """An optional tensor is read as one that is present."""
    return (declared.optional_type.elem_type if declared.HasField("optional_type") else declared).tensor_type


def dtype_of(code: int, owner: str) -> DType:
    if code not in DTYPES:
        name = onnx.TensorProto.DataType.Name(code).lower() if code in onnx.TensorProto.DataType.values() else code
        raise ModelError(f"{owner} has the element type {name}, which is not supported; convert it to another")
    return DTYPES[code]


class TensorReader:
    """External data must lie in the model's folder. If the model is a link, its target's folder counts too."""

    def __init__(self, source: ModelSource, weights: Weights | None = None) -> None:
        self._path = None if isinstance(source, bytes | onnx.ModelProto) else Path(source)
        self._weights = weights or {}
        self._fresh: dict[int, NDArray[Any]] = {}

    def own(self, array: NDArray[Any]) -> Tensor:
        """A tensor of an array that `read` gave. One that already lies in fit memory is not copied."""
        is_fresh = self._fresh.pop(id(array), None) is not None
        return Tensor(array) if is_fresh and array.dtype.isnative else Tensor.copy_of(array)

    def _typed(self, memory: NDArray[np.uint8], tensor: onnx.TensorProto, dtype: DType) -> NDArray[Any]:
        array = memory.view(dtype.newbyteorder("<")).reshape(tuple(tensor.dims))
        self._fresh[id(array)] = array
        return array

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> NDArray[Any]:
        try:
            if isinstance(tensor, onnx.SparseTensorProto):
                return self._densified(tensor)
            dtype = dtype_of(tensor.data_type, f"the tensor {tensor.name!r}")
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a negative extent")
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._external(tensor, dtype)
            if self._weights and (memory := self._weights.get(tensor.raw_data)) is not None:
                if tensor.HasField("segment"):
                    raise ValueError("it is a segment of a tensor")
                return self._typed(memory, tensor, dtype)
            return np.asarray(onnx.numpy_helper.to_array(tensor), dtype)
        except (ValueError, IndexError) as error:
            name = tensor.values.name if isinstance(tensor, onnx.SparseTensorProto) else tensor.name
            raise ModelError(f"the tensor {name!r} is damaged ({error}); save or download the model again") from None

    def _densified(self, tensor: onnx.SparseTensorProto) -> NDArray[Any]:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = (
            values
        )
        return dense

    def _external(self, tensor: onnx.TensorProto, dtype: DType) -> NDArray[Any]:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location, offset, count = fields.get("location", ""), int(fields.get("offset", 0)), math.prod(tensor.dims)
        where = f"the tensor {tensor.name!r} is stored in {location!r}"
        if self._path is None:
            raise ModelError(f"{where}; pass the model's path, so that this file can be found")
        path = Path(os.path.realpath(self._path.parent / location))
        folders = self._path.parent.resolve(), self._path.resolve().parent
        climbs = Path(location).is_absolute() or ".." in Path(os.path.normpath(location)).parts
        if climbs or not any(map(path.is_relative_to, folders)):
            raise ModelError(f"{where}, which is outside the model's folder; copy it there")
        if not path.is_file():
            raise ModelError(f"{where}, which is missing; put it beside the model")
        size = count * dtype.itemsize
        if offset < 0 or int(fields.get("length", size)) != size:
            raise ValueError("its offset or length does not fit its shape")
        if offset + size > path.stat().st_size:
            raise ModelError(f"{where}, which is truncated; save or download it again")
        memory = allocate(size)
        with open(path, "rb") as file:
            file.seek(offset)
            if file.readinto(memory.data) != size:
                raise ValueError("its file has changed")
        return self._typed(memory, tensor, dtype)
