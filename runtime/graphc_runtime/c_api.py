"""The C API of an exported library, for ctypes. The library's own header explains it."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import struct
from ctypes import POINTER, c_char, c_char_p, c_double, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

API_VERSION = 1
BAD_SHAPE, UNSUPPORTED_CPU, NO_GPU = 3, 7, 10

MARK = "graphc_library"
_CPU = 1
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
DTYPE_CODES = {kind: code for code, kind in _KINDS.items()}
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}
_loads = itertools.count(1)


class LibraryError(RuntimeError):
    """A library cannot be loaded, or refuses a call. `status` is the C API's code, if the library gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Error(ctypes.Structure):
    _fields_ = ("status", c_int32), ("message", c_char * 508)


class DType(ctypes.Structure):
    _fields_ = ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)

    def for_numpy(self) -> np.dtype[Any]:
        return np.dtype(f"{_KINDS[self.code]}{self.bits // 8}")


class Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32), ("dtype", DType)),
        *(("shape", POINTER(c_int64)), ("strides", c_void_p), ("byte_offset", c_uint64)),
    )


class Port(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("dtype", DType), ("ndim", c_int32)),
        *(("shape", POINTER(c_int64)), ("dimensions", POINTER(c_int32))),
    )


class Model(ctypes.Structure):
    _fields_ = (
        ("api_version", c_int32),
        *((f"{kind}_count", c_int32) for kind in ("dimension", "input", "output", "label", "variable")),
        ("dimensions", POINTER(c_char_p)),
        *((f"{kind}s", POINTER(Port)) for kind in ("input", "output", "label", "variable")),
        ("description", c_char_p),
    )


class Size(ctypes.Structure):
    _fields_ = ("dimension", c_char_p), ("size", c_int64)


class Options(ctypes.Structure):
    _fields_ = (
        *(("api_version", c_int32), ("threads", c_int32), ("largest", POINTER(Size)), ("largest_count", c_int32)),
        *(("seed", c_int64), ("weights", c_char_p), ("target", c_char_p)),
    )


_TENSORS = POINTER(Tensor), c_int32
_FALLIBLE: dict[str, tuple[Any, ...]] = {
    "create": (POINTER(Options), POINTER(c_void_p)),
    "create_on": (c_int32, POINTER(Options), POINTER(c_void_p)),
    "output_shape": (c_void_p, *_TENSORS, c_int32, POINTER(c_int64)),
    "run": (c_void_p, *_TENSORS, *_TENSORS),
    "step": (c_void_p, *_TENSORS, *_TENSORS, POINTER(c_double)),
    "read": (c_void_p, c_char_p, POINTER(Tensor)),
    "write": (c_void_p, c_char_p, POINTER(Tensor)),
}


def dtype_of(dtype: np.dtype[Any]) -> tuple[int, int, int]:
    """The fields of a `DType`."""
    return DTYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1


def tensors(arrays: list[NDArray[Any]]) -> ctypes.Array[Tensor]:
    """The caller keeps the arrays alive, which are C-ordered."""
    return (Tensor * len(arrays))(
        *(Tensor(x.ctypes.data, _CPU, 0, x.ndim, dtype_of(x.dtype), (c_int64 * x.ndim)(*x.shape)) for x in arrays)
    )


def is_binary(path: str) -> bool:
    """Whether the file is a shared library or an archive, graphc's or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(8).startswith((b"\x7fELF", b"!<arch>\n"))


class SharedObject:
    """A library in this process, until `close`."""

    def __init__(self, path: str) -> None:
        _check_file(path)
        # The system takes a path that it has loaded to mean that file still, so each load spells the path anew.
        folder, file = os.path.split(os.path.abspath(path))
        detour = "".join("/." if bit == "1" else "//" for bit in f"{next(_loads):b}")
        try:
            self._code = ctypes.CDLL(f"{folder}{detour}/{file}")
            mark = ctypes.string_at(ctypes.addressof(c_char.in_dll(self._code, MARK))).decode()
        except (OSError, ValueError) as error:
            raise LibraryError(f"Cannot load {path}: {str(error).rpartition(f'{file}: ')[2]}.") from None
        _, _, version, self.name = mark.split(" ")[:4]
        if version != "1":
            raise LibraryError(
                f"Cannot load {path}: it has version {version}, and this release reads 1; upgrade graphc."
            )
        self.model: Model = self._function("describe", POINTER(Model))().contents
        self.destroy = self._function("destroy", None, c_void_p)
        self.target = self._function("target", c_char_p, c_void_p)
        self._fallible = {
            name: self._function(name, c_int32, *arguments, POINTER(Error))
            for name, arguments in _FALLIBLE.items()
            if hasattr(self._code, f"{self.name}_{name}")
        }

    @property
    def is_for_gpu(self) -> bool:
        return "create_on" in self._fallible

    def call(self, name: str, *arguments: Any) -> None:
        if status := self._fallible[name](*arguments, error := Error()):
            raise LibraryError(error.message.decode(errors="replace"), status)

    def close(self) -> None:
        ctypes.CDLL(None).dlclose(c_void_p(self._code._handle))

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self._code[f"{self.name}_{name}"]
        function.restype, function.argtypes = result, arguments
        return function


def _check_file(path: str) -> None:
    """Loading runs a library's code, and one that is cut short kills the process."""
    with open(path, "rb") as file:
        header, size = file.read(64), os.fstat(file.fileno()).st_size
        if header.startswith(b"!<arch>\n"):
            raise LibraryError(f"Cannot load {path}: it is a static archive; compile the model to a .so instead.")
        if len(header) < 64 or not header.startswith(b"\x7fELF\2\1"):
            raise LibraryError(f"Cannot load {path}: it is no shared library; make one with `graphc compile`.")
        machine, sections, section_size, count = struct.unpack("<18xH20xQ10xHH2x", header)
        if sections + section_size * count > size:
            raise LibraryError(f"Cannot load {path}: it is cut short; copy it again.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            if contents.find(f"{MARK}\0".encode()) < 0:
                raise LibraryError(f"Cannot load {path}: it is no library that `graphc compile` made.")
    built_for = next((name for name, code in ELF_MACHINES.items() if code == machine), "another CPU")
    if built_for != os.uname().machine:
        raise LibraryError(
            f"Cannot load {path}: it is for {built_for}, and this machine is {os.uname().machine}.", UNSUPPORTED_CPU
        )
