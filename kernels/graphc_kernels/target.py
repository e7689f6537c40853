"""The facts about a machine from which schedules are chosen."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from graphc_kernels.expr import DType
from graphc_runtime.threads import thread_count

DEFAULT_L2_BYTES = 512 << 10


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    converts_half: bool
    l2_bytes: int
    threads: int

    @property
    def has_masks(self) -> bool:
        """Whether it can load and store some lanes of a vector."""
        return self.vector_bytes >= 32

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


def describe_target(triple: str, cpu: str, features: Collection[str], l2_bytes: int, threads: int) -> Target:
    """`features` are LLVM's, each with its + or -."""
    arm = triple.startswith(("aarch64", "arm64"))
    vector_bytes = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    registers = 32 if arm or vector_bytes == 64 else 16
    converts_half = arm or "+f16c" in features
    return Target(triple, cpu, ",".join(sorted(features)), vector_bytes, registers, converts_half, l2_bytes, threads)


@functools.cache
def host_target() -> Target:
    from graphc_kernels import llvm

    return describe_target(*llvm.host(), _l2_bytes(), thread_count())


def _l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return min(max(int(size.strip().removesuffix("K")), 256), 2048) << 10
    except (OSError, ValueError):
        return DEFAULT_L2_BYTES
