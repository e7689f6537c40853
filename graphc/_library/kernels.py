"""The code of a library's launches: objects for a CPU, or PTX for a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_kernels.cpu.compiler import kernel_objects
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.expr import Expr, cast, reduce, rewrite
from graphc_kernels.spec import Call
from graphc_kernels.target import Target
from graphc_runtime.extents import Extent, substitute
from graphc_runtime.program import PREPARE, Jump, Launch, Program


class Code(NamedTuple):
    """A `Kernel` of native/tables.h."""

    contents: bytes
    pointer_count: int = 0
    size_count: int = 0
    threads: int = 0


def compile_launches(
    launches: Sequence[Launch], calls: Sequence[Call], target: Target | Gpu
) -> list[tuple[Code, Extent]]:
    """The code of each, and its work on a CPU or its blocks on a GPU. An address is a position in `calls`."""
    if isinstance(target, Gpu):
        return [_for_gpu(launch, calls[launch.address], target) for launch in launches]
    objects = kernel_objects((calls[launch.address] for launch in launches), target)
    return [(Code(objects[calls[launch.address].signature]), launch.work) for launch in launches]


def _for_gpu(launch: Launch, call: Call, gpu: Gpu) -> tuple[Code, Extent]:
    from graphc_kernels.cuda.compiler import device_code

    code = device_code(call, gpu)
    blocks = substitute(code.blocks, dict(zip(code.dimensions, launch.sizes, strict=True)))
    return Code(code.ptx.encode() + b"\0", len(launch.pointers), len(launch.sizes), code.threads), blocks


def needs_gpu_to_prepare(program: Program) -> bool:
    """The stage `prepare` is kept to kernels that a CPU can run too, but the body of a loop in it is not."""
    return any(isinstance(step, Jump) for step in program.stages.get(PREPARE, ()))


def untiled(call: Call) -> Call:
    """A GPU's kernel of the stage `prepare`, as one that a CPU can run."""

    def as_sum(x: Expr) -> Expr:
        if x.op != "product":
            return x
        left, right = (cast(operand, x.dtype) for operand in x.operands)
        return reduce("add", x.indices, left * right)

    return replace(call, kernel=replace(call.kernel, stores=tuple(rewrite(call.kernel.stores, as_sum))))
