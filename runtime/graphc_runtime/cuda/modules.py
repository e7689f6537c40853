"""Loading PTX, and packing a kernel's arguments."""

from __future__ import annotations

import ctypes
import itertools
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from graphc_runtime.cuda.driver import Context, CudaError, api

Argument = int | float | bytes

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")
_PARAMETER = re.compile(r"\.[bsuf](\d+)\b[^,\[]*(?:\[(\d+)\])?")
_FLOATS = {2: "<e", 4: "<f", 8: "<d"}
_LOG_BYTES = 4096
_SHARED_BYTES_WITHOUT_ASKING = 48 << 10


class Module:
    """PTX, compiled by the driver."""

    def __init__(self, context: Context, ptx: str) -> None:
        self.context = context
        log, option = bytearray(_LOG_BYTES), api().CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            self.handle = context.call("cuModuleLoadDataEx", ptx.encode() + b"\0", 2, options, [log, _LOG_BYTES])
        except CudaError as error:
            details = log.partition(b"\0")[0].decode(errors="replace")
            raise type(error)(f"{error}\n{details}".strip()) from None
        context.release_when_idle(self, partial(context.call, "cuModuleUnload", self.handle))
        self._parameters: dict[str, str] = dict(_ENTRY.findall(ptx))

    def kernel(self, name: str) -> Kernel:
        if name not in self._parameters:
            raise CudaError(f"the PTX has no kernel {name!r}; it has {', '.join(self._parameters) or 'none'}")
        sizes = [int(bits) // 8 * int(count or 1) for bits, count in _PARAMETER.findall(self._parameters[name])]
        return Kernel(self, name, sizes)


class Kernel:
    def __init__(self, module: Module, name: str, sizes: Sequence[int]) -> None:
        self.module, self.name, self.sizes = module, name, sizes
        self.handle = module.context.call("cuModuleGetFunction", module.handle, name.encode())
        self._offsets = list(itertools.accumulate(sizes, initial=8 * len(sizes)))[:-1]
        self._takes_words = set(sizes) == {8}  # As generated kernels do, whose eager launches must be quick.
        self._shared_limit = _SHARED_BYTES_WITHOUT_ASKING - self._attribute("SHARED_SIZE_BYTES")

    def _attribute(self, name: str) -> int:
        which = getattr(api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(self.module.context.call("cuFuncGetAttribute", which, self.handle))

    def allow_shared(self, size: int) -> None:
        """Let launches have `size` bytes of dynamic shared memory."""
        if size > self._shared_limit:
            which = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self.module.context.call("cuFuncSetAttribute", self.handle, which, size)
            self._shared_limit = size

    def pack(self, arguments: Sequence[Argument]) -> ctypes.Array[ctypes.c_char]:
        """What `cuLaunchKernel` takes, a pointer to each argument, followed by the arguments."""
        if len(arguments) != len(self.sizes):
            raise TypeError(f"the kernel {self.name} takes {len(self.sizes)} arguments, not {len(arguments)}")
        packed = ctypes.create_string_buffer(bytes(8 * len(arguments)) + self._values(arguments))
        start = ctypes.addressof(packed)
        struct.pack_into(f"{len(arguments)}P", packed, 0, *(start + offset for offset in self._offsets))
        return packed

    def _values(self, arguments: Sequence[Argument]) -> bytes:
        if self._takes_words:
            with suppress(struct.error):
                return struct.pack(f"{len(arguments)}q", *arguments)
        return b"".join(map(self._encode, arguments, self.sizes))

    def _encode(self, value: Argument, size: int) -> bytes:
        if isinstance(value, int | np.integer) and -(1 << 8 * size - 1) <= int(value) < 1 << 8 * size:
            return int(value).to_bytes(size, "little", signed=bool(value < 0))
        if isinstance(value, float | np.floating) and size in _FLOATS:
            with np.errstate(over="ignore"):
                return np.array(value, _FLOATS[size]).tobytes()
        if isinstance(value, bytes) and len(value) == size:
            return value
        raise TypeError(f"{value!r} does not fit a parameter of {size} bytes of the kernel {self.name}")
