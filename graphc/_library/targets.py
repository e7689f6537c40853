"""The levels of CPUs and GPUs that a library can be built for, and how it recognizes them."""

from __future__ import annotations

import platform
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ops.operator import suggest
from graphc_kernels.cuda.target import Gpu, describe_gpu
from graphc_kernels.target import DEFAULT_L2_BYTES, Target, describe_target, host_target

X86, ARM = "x86_64", "aarch64"
DEFAULT_THREADS = 4


class Feature(NamedTuple):
    """A bit of CPUID, and the bits of XCR0 for the registers that it uses. On Arm, a bit of AT_HWCAP."""

    name: str
    leaf: int
    subleaf: int
    word: int
    bit: int
    states: int


def _features(leaf: int, subleaf: int, word: str, states: int, bits: dict[str, int]) -> list[Feature]:
    return [Feature(name, leaf, subleaf, "abcd".index(word), bit, states) for name, bit in bits.items()]


_YMM, _ZMM, _APX, _EXTENDED = 0x6, 0xE6, 1 << 19, 0x8000_0001

# All that LLVM uses without being asked by an intrinsic.
_X86_FEATURES = [
    *_features(1, 0, "c", 0, {"sse3": 0, "pclmul": 1, "ssse3": 9, "cx16": 13, "sse4.1": 19, "sse4.2": 20}),
    *_features(1, 0, "c", 0, {"movbe": 22, "popcnt": 23}),
    *_features(1, 0, "c", _YMM, {"avx": 28, "fma": 12, "f16c": 29}),
    *_features(_EXTENDED, 0, "c", 0, {"sahf": 0, "lzcnt": 5, "sse4a": 6, "prfchw": 8, "tbm": 21}),
    *_features(_EXTENDED, 0, "c", _YMM, {"xop": 11, "fma4": 16}),
    *_features(7, 0, "b", 0, {"bmi": 3, "bmi2": 8, "adx": 19}),
    *_features(7, 0, "b", _YMM, {"avx2": 5}),
    *_features(7, 0, "b", _ZMM, {"avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}),
    *_features(7, 0, "b", _ZMM, {"avx512bw": 30, "avx512vl": 31}),
    *_features(7, 0, "c", 0, {"gfni": 8}),
    *_features(7, 0, "c", _ZMM, {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11, "avx512bitalg": 12}),
    *_features(7, 0, "c", _ZMM, {"avx512vpopcntdq": 14}),
    *_features(7, 0, "d", _ZMM, {"avx512fp16": 23}),
    *_features(7, 1, "a", _YMM, {"avxvnni": 4, "avxifma": 23}),
    *_features(7, 1, "a", _ZMM, {"avx512bf16": 5}),
    *_features(7, 1, "d", _YMM, {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10}),
    *_features(7, 1, "d", _ZMM, {"avx10.1": 19, "avx10.2": 19}),
    *_features(7, 1, "d", _APX, {"egpr": 21}),
]

_FEATURES = {X86: _X86_FEATURES, ARM: _features(0, 0, "a", 0, {"dotprod": 20})}

_V2 = ("sse3", "ssse3", "cx16", "sse4.1", "sse4.2", "popcnt", "sahf")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# The architecture, LLVM's name for the CPU, its features, and the usual size of its L2 cache. The best comes first.
_LEVELS = {
    "x86-64-vnni": (X86, "x86-64-v4", (*_V4, "avx512vnni"), 1 << 20),
    "x86-64-v4": (X86, "x86-64-v4", _V4, 1 << 20),
    "x86-64-v3": (X86, "x86-64-v3", _V3, DEFAULT_L2_BYTES),
    "x86-64-v2": (X86, "x86-64-v2", _V2, 256 << 10),
    "x86-64-v1": (X86, "x86-64", (), 256 << 10),
    "aarch64-dotprod": (ARM, "generic", ("neon", "dotprod"), DEFAULT_L2_BYTES),
    "aarch64": (ARM, "generic", ("neon",), DEFAULT_L2_BYTES),
}
# A compute capability, and the multiprocessors of a usual card that has it: H100, L4, A10, A100 and T4.
_GPU_LEVELS = {"sm_90": (90, 132), "sm_89": (89, 58), "sm_86": (86, 72), "sm_80": (80, 108), "sm_75": (75, 40)}
_ALIASES = {"x86-64": ("x86-64-v4", "x86-64-v3", "x86-64-v1"), "arm64": ("aarch64",), "cuda": ("sm_80", "sm_75")}
NAMES = ("host", *_LEVELS, *_GPU_LEVELS, *_ALIASES)


class Level(NamedTuple):
    name: str
    architecture: str
    """For a GPU, that of its host."""
    target: Target | Gpu

    @property
    def capability(self) -> int:
        """The least that a GPU needs, or 0 for a CPU's level."""
        return self.target.sm if isinstance(self.target, Gpu) else 0

    @property
    def features(self) -> list[Feature]:
        enabled = [] if isinstance(self.target, Gpu) else self.target.features.split(",")
        return [feature for feature in _FEATURES[self.architecture] if f"+{feature.name}" in enabled]


def levels_for(names: str | Sequence[str], threads: int | None) -> list[Level]:
    """The best comes first. Work is divided for `threads`, though a library runs on any number."""
    words = [word.strip() for text in ([names] if isinstance(names, str) else names) for word in text.split(",")]
    wanted = {name for word in words for name in _ALIASES.get(_plain(word), [_plain(word)])}
    if any(word.startswith("cuda:") for word in words):
        raise BadValueError("A library's GPU is chosen when it is loaded; use the target 'cuda'.")
    if unknown := sorted(wanted.difference(NAMES)) or [""] * (not wanted):
        raise BadValueError(f"There is no target {unknown[0]!r}{suggest(unknown[0], NAMES)}; use {', '.join(NAMES)}.")
    if gpus := [name for name in _GPU_LEVELS if name in wanted]:
        if len(gpus) < len(wanted):
            raise BadValueError(f"One file cannot hold both CPU and GPU code; compile {', '.join(words)} apart.")
        return [Level(name, host_architecture() or X86, describe_gpu(*_GPU_LEVELS[name])) for name in gpus]
    levels = [_host(threads)] if "host" in wanted else []
    levels += (_named(name, threads or DEFAULT_THREADS) for name in _LEVELS if name in wanted)
    if len({level.architecture for level in levels}) > 1:
        raise BadValueError(f"One file cannot hold both x86-64 and aarch64 code; compile {', '.join(words)} apart.")
    return sorted(levels, key=lambda level: -len(level.features))


def baseline(architecture: str) -> Target:
    """What every CPU of that architecture runs."""
    return _target("x86-64-v1" if architecture == X86 else "aarch64", 1)


def on_this_machine(target: Target | Gpu) -> Target:
    """The same layouts, in instructions that run here."""
    host = host_target()
    if isinstance(target, Gpu):
        return host
    return replace(target, triple=host.triple, cpu=host.cpu, features=host.features, converts_half=host.converts_half)


def host_architecture() -> str | None:
    """None unless this machine can load a library."""
    return platform.machine() if sys.platform == "linux" and platform.machine() in (X86, ARM) else None


def _plain(word: str) -> str:
    """Triples are understood too."""
    if word.startswith("sm_"):
        return word
    return word.lower().removesuffix("-gnu").removesuffix("-linux").removesuffix("-unknown").replace("_", "-")


def _named(name: str, threads: int) -> Level:
    return Level(name, _LEVELS[name][0], _target(name, threads))


def _target(name: str, threads: int) -> Target:
    architecture, cpu, features, l2_bytes = _LEVELS[name]
    triple, enabled = f"{architecture}-unknown-linux-gnu", [f"+{feature}" for feature in features]
    return describe_target(triple, cpu, enabled, l2_bytes, threads)


def _host(threads: int | None) -> Level:
    host, architecture = host_target(), host_architecture()
    if architecture is None:
        raise UnsupportedError("Libraries are for Linux on x86-64 or aarch64; name a target, such as 'x86-64'.")
    if architecture == ARM:  # Schedules use no other extension.
        return _named("aarch64-dotprod" if "+dotprod" in host.features else "aarch64", threads or host.threads)
    return Level("host", X86, replace(host, threads=threads or host.threads))
