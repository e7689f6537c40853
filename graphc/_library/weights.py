"""All the constant bytes of a library, and running a Program's stage `prepare` here to get them."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._library.kernels import untiled
from graphc._library.targets import on_this_machine
from graphc._program import instantiate
from graphc_kernels.cpu import compiler
from graphc_kernels.cpu.emitting import ENTRY
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.spec import Call
from graphc_kernels.target import Target
from graphc_runtime import Tensor
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.program import PREPARE, Binding, HostCall, Launch, Operand, Plan, Pointer, Program
from graphc_runtime.tensor import ALIGNMENT

FILE_MAGIC = b"graphc weights\0\1"
FILE_HEADER_BYTES = 4096

_MIXER, _WORDS_AT_ONCE = np.uint64(0x9E3779B97F4A7C15), 1 << 14
_BYTE = np.dtype(np.uint8)


def bytes_of(array: Array[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(_BYTE).data


class Weights:
    """Blocks that are equal are stored once, so Programs and levels share those whose layout they agree on."""

    def __init__(self) -> None:
        self.size = 0
        self.chunks: list[bytes | memoryview] = []
        self._offsets: dict[bytes, int] = {}

    def add(self, array: Array[Any]) -> int:
        """Returns its offset. The array must not change afterwards."""
        contents = bytes_of(array)
        if (digest := hashlib.sha256(contents).digest()) not in self._offsets:
            self._offsets[digest] = self.size
            self.chunks += contents, bytes(-len(contents) % ALIGNMENT)
            self.size += len(contents) + len(self.chunks[-1])
        return self._offsets[digest]

    def file_header(self, total: int) -> bytes:
        return (FILE_MAGIC + struct.pack("<QQ", self.size, total)).ljust(FILE_HEADER_BYTES, b"\0")


def checksum(chunks: Iterable[bytes | memoryview]) -> int:
    """Of the chunks joined. It finds damage and mix-ups at the speed of memory, and is no defence against forgery."""
    total, size, rest = 0, 0, b""
    for chunk in chunks:
        for start in range(0, len(chunk), 8 * _WORDS_AT_ONCE):
            piece = rest + bytes(chunk[start : start + 8 * _WORDS_AT_ONCE])
            whole = len(piece) // 8 * 8
            total, size, rest = total + _mixed(piece[:whole], size), size + whole, piece[whole:]
    return (total + size + len(rest) + (_mixed(rest.ljust(8, b"\0"), size) if rest else 0)) % 2**64


def _mixed(piece: bytes, offset: int) -> int:
    words = np.frombuffer(piece, "<u8") + np.arange(offset + 8, offset + 8 + len(piece), 8, dtype=np.uint64) * _MIXER
    words = (words ^ words >> np.uint64(32)) * _MIXER
    return int((words ^ words >> np.uint64(29)).sum())


def prepare(
    program: Program,
    calls: Sequence[Call],
    target: Target | Gpu,
    parameters: Mapping[str, Tensor],
    blocks: Iterable[int],
) -> dict[int, Array[Any]]:
    """The contents of those blocks of the prepared memory. A launch's address is its position in `calls`."""
    steps, plan, found = program.stages.get(PREPARE, ()), program.plans[PREPARED_SLOT], dict[int, Array[Any]]()
    own = {step.address: calls[step.address] for step in steps if isinstance(step, Launch)}
    own = {address: untiled(call) for address, call in own.items()} if isinstance(target, Gpu) else own
    code = compiler.load_kernels(own.values(), on_this_machine(target))
    entries = {address: code[call.signature].addresses[ENTRY] for address, call in own.items()}
    operands = {block: Operand(Pointer(PREPARED_SLOT, block, 0), (plan.sizes[block],), _BYTE) for block in blocks}
    collect = HostCall(
        lambda _, arrays, __: found.update(zip(operands, map(np.copy, arrays), strict=True)),
        tuple(operands.values()),
        (),
        "collect",
    )
    loaded = tuple(replace(step, address=entries[step.address]) if isinstance(step, Launch) else step for step in steps)
    unused = Binding("", (0,), _BYTE, Tensor.zeros((0,), _BYTE))
    alone = replace(
        program,
        bindings=tuple(b if b.constant or b.name in program.parameters else unused for b in program.bindings),
        inputs=program.parameters,
        stages={PREPARE: loaded, "collect": (collect,)},
        destinations={"collect": ()},
        plans={ARENA_SLOT: Plan((), ()), PREPARED_SLOT: plan},
        dimensions={},
        derived={},
        guards=frozenset(),
    )
    if operands:
        instantiate(alone, parameters).run("collect")
    return found
