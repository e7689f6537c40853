"""From a kernel call to PTX, through the cache."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakValueDictionary

from graphc_kernels import arithmetic, cache, llvm
from graphc_kernels.builder import Module, Reg
from graphc_kernels.cuda.loops import Loops
from graphc_kernels.cuda.product import Product
from graphc_kernels.cuda.runs import LONGEST_RUN
from graphc_kernels.cuda.target import THREADS, Gpu
from graphc_kernels.cuda.thread import GLOBAL, Thread
from graphc_kernels.spec import Call
from graphc_kernels.version import cache_key
from graphc_runtime.cuda.code import ENTRY, DeviceCode
from graphc_runtime.extents import Atom

_made: WeakValueDictionary[str, DeviceCode] = WeakValueDictionary()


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
    return [start % LONGEST_RUN for _, start in call.pointers]


def _schedule(call: Call, gpu: Gpu) -> Loops | Product:
    kernel = replace(call.kernel, stores=tuple(arithmetic.legalize(call.kernel.stores, converts_half=True)))
    return Loops(kernel) if kernel.product is None else Product(kernel, gpu)


def _module(call: Call, schedule: Loops | Product) -> Module:
    module, pointers = Module(), len(call.parameters)
    fn = module.function(ENTRY, [GLOBAL] * pointers + ["i64"] * len(call.dimensions))
    fn.convention, fn.attributes = "ptx_kernel ", f'nounwind "nvvm.maxntid"="{THREADS}"'
    buffers = dict(zip(call.parameters, fn.parameters, strict=False))
    sizes = dict[Atom, Reg](zip(call.dimensions, fn.parameters[pointers:], strict=True))
    schedule.emit(Thread(fn, buffers, sizes, starts=dict(zip(call.parameters, _starts(call), strict=True))))
    return module
