"""From a kernel call to code in this process, through the caches."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from weakref import WeakValueDictionary

from graphc_kernels import cache, llvm, parallel
from graphc_kernels.cpu import pool
from graphc_kernels.cpu.emitting import ENTRY, kernel_module
from graphc_kernels.llvm import LoadedCode
from graphc_kernels.spec import Call
from graphc_kernels.target import Target, host_target
from graphc_kernels.version import cache_key
from graphc_runtime.threads import ThreadPool

_loaded: WeakValueDictionary[tuple[str, Target], LoadedCode] = WeakValueDictionary()


def load_kernels(calls: Iterable[Call], target: Target) -> dict[str, LoadedCode]:
    """The code for each signature."""
    distinct = {call.signature: call for call in calls}
    loaded = {signature: code for signature in distinct if (code := _loaded.get((signature, target)))}
    objects = kernel_objects((call for signature, call in distinct.items() if signature not in loaded), target)
    jit = llvm.Jit() if objects else None
    for signature, found in objects.items():
        loaded[signature] = _loaded[signature, target] = LoadedCode(found, [ENTRY], jit)
    return loaded


def kernel_objects(calls: Iterable[Call], target: Target) -> dict[str, bytes]:
    """For each signature, an object file that defines ENTRY. What no cache has is compiled on several cores."""
    distinct = {call.signature: call for call in calls}
    objects = {signature: cache.find(cache_key(signature, target)) for signature in distinct}
    missing = [signature for signature, code in objects.items() if code is None]
    texts = [functools.partial(_kernel_text, distinct[signature], target) for signature in missing]
    made = iter(parallel.object_codes(texts, (target.triple, target.cpu, target.features), host_target().threads))
    return {
        signature: cache.keep(cache_key(signature, target), next(made)) if found is None else found
        for signature, found in objects.items()
    }


def _kernel_text(call: Call, target: Target) -> str:
    return str(kernel_module(call, target))


def pool_object(target: Target) -> bytes:
    def compiled() -> bytes:
        return llvm.object_code(str(pool.pool_module(target.triple)), target.triple, target.cpu, target.features)

    return cache.cached(cache_key("thread pool", target), compiled)


def kernel_assembly(call: Call, target: Target) -> str:
    return llvm.assembly(_kernel_text(call, target), target.triple, target.cpu, target.features)


@functools.cache
def thread_pool() -> ThreadPool:
    target = host_target()
    code = LoadedCode(pool_object(target), pool.SYMBOLS)
    start, run = (code.addresses[symbol] for symbol in pool.SYMBOLS)
    return ThreadPool(start, run, target.threads, code)
