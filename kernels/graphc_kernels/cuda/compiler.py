"""From a kernel call to PTX, through the cache."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol
from weakref import WeakValueDictionary

from graphc_kernels import arithmetic, cache, llvm
from graphc_kernels.builder import Module, Reg
from graphc_kernels.cuda.attention import Attention
from graphc_kernels.cuda.loops import Loops
from graphc_kernels.cuda.product import Product
from graphc_kernels.cuda.rows import Rows
from graphc_kernels.cuda.runs import longest_run
from graphc_kernels.cuda.target import THREADS, Gpu
from graphc_kernels.cuda.thread import GLOBAL, Thread
from graphc_kernels.cuda.transposing import transposing
from graphc_kernels.spec import Call
from graphc_kernels.version import cache_key
from graphc_runtime.cuda.code import ENTRY, DeviceCode
from graphc_runtime.extents import Atom, Extent

_made: WeakValueDictionary[str, DeviceCode] = WeakValueDictionary()


class _Schedule(Protocol):
    blocks: Extent

    def emit(self, entry: Thread) -> None:
        """Write the code of one thread."""


def signature(call: Call) -> str:
    """Text that is equal for two calls only if the same code serves both. On a GPU that depends on alignment too."""
    return f"{call.signature}\nstarts {_starts(call)}"


def device_code(call: Call, gpu: Gpu) -> DeviceCode:
    if code := _made.get(key := cache_key(signature(call), gpu)):
        return code
    schedule = _schedule(call, gpu)
    ptx = cache.cached(key, lambda: llvm.assembly(str(_module(call, schedule)), *gpu.machine).encode())
    return _made.setdefault(key, DeviceCode(ptx.decode(), call.dimensions, schedule.blocks, THREADS))


def kernel_module(call: Call, gpu: Gpu) -> Module:
    return _module(call, _schedule(call, gpu))


def _starts(call: Call) -> list[int]:
    return [start % longest_run(buffer.dtype) for buffer, start in call.pointers]


def _schedule(call: Call, gpu: Gpu) -> _Schedule:
    kernel = replace(call.kernel, stores=tuple(arithmetic.legalize(call.kernel.stores, converts_half=True)))
    if kernel.phases:
        return Rows(kernel)
    if kernel.product is None:
        return transposing(kernel) or Loops(kernel)
    return Product(kernel, gpu) if len(kernel.sums) == 1 else Attention(kernel, gpu)


def _module(call: Call, schedule: _Schedule) -> Module:
    module, pointers = Module(), len(call.parameters)
    fn = module.function(ENTRY, [GLOBAL] * pointers + ["i64"] * len(call.dimensions))
    fn.convention, fn.attributes = "ptx_kernel ", f'nounwind "nvvm.maxntid"="{THREADS}"'
    if call.kernel.product is not None:
        fn.attributes += ' "nvvm.minctasm"="1"'  # Or the assembler may spill registers to fit one more block.
    buffers = dict(zip(call.parameters, fn.parameters, strict=False))
    sizes = dict[Atom, Reg](zip(call.dimensions, fn.parameters[pointers:], strict=True))
    schedule.emit(Thread(fn, buffers, sizes, starts=dict(zip(call.parameters, _starts(call), strict=True))))
    return module
