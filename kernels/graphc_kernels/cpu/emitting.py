"""From a kernel call to LLVM IR, by the schedule that suits it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from graphc_kernels import arithmetic, expr
from graphc_kernels.axes import coordinates, volume
from graphc_kernels.builder import Module, Reg, integer
from graphc_kernels.cpu.float_mode import flushes_subnormals, subnormals_as_zero
from graphc_kernels.cpu.loops import emit_loops
from graphc_kernels.cpu.nest import Stream
from graphc_kernels.cpu.prefetching import streams_of
from graphc_kernels.cpu.product import emit_product
from graphc_kernels.cpu.sharing import PART, PARTS, in_turn, my_units
from graphc_kernels.point import Point
from graphc_kernels.spec import Call, Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import Atom

ENTRY = "graphc_kernel"


def kernel_module(call: Call, target: Target) -> Module:
    """The kernel as a function with the signature that `graphc_runtime.abi` describes."""
    module = Module()
    fn = module.function(ENTRY, ["ptr", "ptr", "i64", "i64", "ptr"])
    arguments, bases, part, parts, own_memory = fn.parameters

    def word(position: int) -> Reg:
        return fn.here("i64", f"load i64, {fn.advance(arguments, 'i64', integer(position))}")

    buffers = {expr.scratch(x.dtype): own_memory for x in call.kernel.exprs}
    for i, buffer in enumerate(call.parameters):
        base = fn.here("ptr", f"load ptr, {fn.advance(bases, 'ptr', word(2 * i))}")
        buffers[buffer] = fn.advance(base, "i8", word(2 * i + 1))
    bindings: dict[Atom, Reg] = {size: word(i) for i, size in enumerate(call.dimensions, 2 * len(call.parameters))}
    if call.is_rare:  # It waits for memory anyway, and wide transposes take LLVM three times as long.
        target = replace(target, vector_bytes=16)
    _emit(call.kernel, Point(fn, buffers, bindings | {PART: part, PARTS: parts}), target)
    return module


def _emit(kernel: Kernel, entry: Point, target: Target, streams: Sequence[Stream] = ()) -> None:
    if kernel.phases:
        with my_units(entry, volume(kernel.axes)) as (point, unit):
            band = point.at(coordinates(unit, kernel.axes))
            streams = streams_of(kernel, point, unit)
            for phase in kernel.phases:
                with in_turn(band) as alone:
                    _emit(phase, alone, replace(target, threads=1), streams)
                streams = streams if phase.product is None else ()
        return
    legal = replace(kernel, stores=tuple(arithmetic.legalize(kernel.stores, target.converts_half)))
    with subnormals_as_zero(entry.fn, target.triple) if flushes_subnormals(kernel) else nullcontext():
        if kernel.product is None:
            emit_loops(legal, entry, target)
        else:
            emit_product(legal, entry, target, streams)
