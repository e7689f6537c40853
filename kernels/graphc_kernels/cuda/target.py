"""The facts about a GPU from which schedules are chosen."""

from __future__ import annotations

from dataclasses import dataclass

from graphc_runtime.settings import is_on

TRIPLE = "nvptx64-nvidia-cuda"
ARCHITECTURES = 75, 80, 86, 89, 90  # LLVM aborts the process over one that it does not know.
PTX_VERSION = "+ptx78"  # The oldest that has them all. Drivers read it from release 520 on.
AMPERE = 80  # The first with `cp.async`, and with tensor cores for bfloat16 and TF32.
WARP, THREADS = 32, 256  # Every block has this many threads.
BUSY_THREADS = 1024  # On each multiprocessor.


@dataclass(frozen=True)
class Gpu:
    sm: int
    multiprocessors: int
    tf32: bool = False  # Whether products of float32 may round their operands to 10 bits, for tensor cores.

    @property
    def machine(self) -> tuple[str, str, str]:
        """LLVM's triple, CPU and features."""
        return TRIPLE, f"sm_{self.sm}", PTX_VERSION


def describe_gpu(sm: int, multiprocessors: int) -> Gpu:
    """A newer card gets the PTX of the newest architecture before it, which its driver compiles."""
    if sm < ARCHITECTURES[0]:
        raise ValueError(f"its compute capability is {sm / 10}, and graphc needs {ARCHITECTURES[0] / 10} or later")
    tf32 = is_on("GRAPHC_TF32") and sm >= AMPERE
    return Gpu(max(known for known in ARCHITECTURES if known <= sm), multiprocessors, tf32)
