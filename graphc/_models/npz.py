"""numpy's `.npz`: a zip archive with one `.npy` file for each array."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.ndarray._dtypes import NAMES
from graphc_runtime import Tensor

_CHUNK = 16 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError, SyntaxError, TypeError)


def read(stream: BinaryIO, source: str) -> dict[str, Tensor]:
    try:
        with zipfile.ZipFile(stream) as archive:
            tensors = {}
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                if name == member.filename:
                    raise ValueError(
                        f"it is a zip archive with {name!r:.80}, which is no numpy array; unpack it, "
                        "or if it is a PyTorch checkpoint, save that as safetensors"
                    )
                if name in tensors:
                    raise ValueError(f"two arrays are named {name!r}, so one would be lost")
                with archive.open(member) as contents:
                    tensors[name] = _read_array(contents, name)
            return tensors
    except ValueError as error:
        raise MXNetError(f"Cannot load {source}: {str(error).splitlines()[0]:.300}.") from None
    except _DAMAGE as error:
        raise MXNetError(f"Cannot load {source}: it is a truncated or damaged zip archive ({error!s:.100}).") from None


def _read_array(stream: IO[bytes], name: str) -> Tensor:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.name not in NAMES:
        raise ValueError(f"{name!r} has the dtype {dtype}, and only arrays of numbers are read")
    # Memory grows only as bytes arrive, whatever the header claims.
    raw, size = bytearray(), math.prod(shape) * dtype.itemsize
    while len(raw) <= size and (chunk := stream.read(_CHUNK)):
        raw += chunk
    if len(raw) != size:
        raise ValueError(f"it is damaged: {name!r} does not have the {size:,} bytes that its shape {shape} needs")
    array = np.frombuffer(raw, np.uint8) != 0 if dtype == np.bool_ else np.frombuffer(raw, dtype)
    return Tensor.copy_of(array.reshape(shape, order="F" if is_fortran else "C"))


def write(stream: BinaryIO, arrays: Mapping[str, Array[Any]]) -> None:
    """`numpy.savez` would take an array named "file" for its own argument."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            if array.dtype.name == "bfloat16":
                raise BadValueError(f"{name!r} is bfloat16, which an .npz file cannot hold; use .safetensors.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
