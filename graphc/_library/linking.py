"""From objects and C to one file, with the system's C compiler or with Zig's."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from graphc._exceptions import BadValueError
from graphc._library import elf, tables, targets, weights
from graphc.base import MXNetError
from graphc_kernels import cache as disk
from graphc_kernels.cpu import compiler
from graphc_kernels.cpu.emitting import ENTRY
from graphc_runtime import abi, tensor
from graphc_runtime import tables as sharing
from graphc_runtime.c_api import MARK
from graphc_runtime.cuda.code import ENTRY as PTX_ENTRY

NATIVE = Path(__file__).with_name("native")
OLDEST_GLIBC = (2, 17)

_SHARED_NAMES = {
    abi: ("MOST_THREADS", "SCRATCH_BYTES", "STEP_WORDS", "SCRATCH_SLOT", "ARENA_SLOT", "PREPARED_SLOT"),
    sharing: ("MOST_PARTS_PER_THREAD", "WORK_PER_PART", "WORK_PER_THREAD"),
    tables: ("WEIGHTS_SLOT", "STATE_SLOT", "FIRST_TENSOR_SLOT", "KEY_OFFSET", "LOSS_OFFSET"),
    tensor: ("ALIGNMENT", "HUGE_PAGE"),
    weights: ("FILE_HEADER_BYTES",),
}
_OWN_ARITHMETIC = re.compile("(fmod|rint|floor|ceil)f?")


class Toolchain(NamedTuple):
    architecture: str
    cc: tuple[str, ...]
    ar: tuple[str, ...]
    version: str

    @property
    def name(self) -> str:
        return "zig cc" if "ziglang" in self.cc else shlex.join(self.cc)


def glibc_version(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not (isinstance(text, str) and re.fullmatch(r"2\.[0-9]{1,3}", text)) or int(text[2:]) < OLDEST_GLIBC[1]:
        raise BadValueError(f"glibc is {text!r}; give a version from '{dotted(OLDEST_GLIBC)}' on, as text.")
    return 2, int(text[2:])


def constant_flags() -> list[str]:
    """What the C shares with Python, as macros."""
    constants = {name: getattr(module, name) for module, names in _SHARED_NAMES.items() for name in names}
    constants |= {"POOL_BYTES_PER_THREAD": abi.pool_bytes(1), "ROW_JUMP": abi.JUMP, "ROW_STOP": abi.STOP}
    return [f"-D{name}={value}" for name, value in constants.items()]


def system_flags(for_gpu: bool) -> list[str]:
    """What a library needs of a glibc before 2.34."""
    return ["-pthread", *["-ldl"] * for_gpu]


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def find_toolchain(architecture: str, glibc: tuple[int, ...] | None) -> Toolchain:
    """`CC` or `cc` if it builds for that architecture, unless a glibc is chosen, which only Zig can aim at."""
    cc = os.environ.get("CC") or next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    system = _system_toolchain(cc, os.environ.get("AR") or "ar", os.environ.get("PATH"))
    if system is not None and system.architecture != architecture:
        system = None
    if (zig := importlib.util.find_spec("ziglang")) is not None and (system is None or glibc is not None):
        command, triple = (sys.executable, "-m", "ziglang"), f"{architecture}-linux-gnu.{dotted(glibc or OLDEST_GLIBC)}"
        version = f"zig {os.stat(str(zig.origin)).st_mtime}"
        return Toolchain(architecture, (*command, "cc", "-target", triple), (*command, "ar"), version)
    if system is None:
        raise MXNetError(
            f"Linking a library needs a C compiler for {architecture} Linux, and there is none; "
            "run `pip install '.[ziglang]'` in graphc's clone, or name one in CC."
        )
    return system


@cache
def _system_toolchain(cc: str, ar: str, path: str | None) -> Toolchain | None:
    command = tuple(shlex.split(cc))
    if not command or shutil.which(command[0], path=path) is None:
        return None
    machine, version = (
        subprocess.run([*command, flag], capture_output=True, text=True, check=False).stdout
        for flag in ("-dumpmachine", "--version")
    )
    is_linux = "linux" in machine
    return Toolchain(machine.split("-")[0], command, tuple(shlex.split(ar)), machine + version) if is_linux else None


class Build:
    """The objects of one library, in a folder of their own. Every symbol of theirs starts with the library's name."""

    def __init__(self, folder: Path, name: str, toolchain: Toolchain, *, for_gpu: bool) -> None:
        self.folder, self._name, self._toolchain, self._for_gpu = folder, name, toolchain, for_gpu
        self._objects: list[str] = []

    def add_kernel(self, number: int, code: bytes) -> None:
        if self._for_gpu:
            self.add_data(f"kernel{number}", len(code), [code])
        else:
            self._add(f"kernel{number}.o", code, {ENTRY: f"MODEL__kernel{number}"})

    def add_runtime(self, *, training: bool, mxpred: bool) -> None:
        flags = ["-O2", *constant_flags()]
        flags += ["-DWITH_TRAINING"] * training + ["-DWITH_MXPRED"] * mxpred
        if self._for_gpu:
            flags += ["-DWITH_CUDA", f'-DKERNEL_NAME="{PTX_ENTRY}"']
        else:
            self._add("pool.o", compiler.pool_object(targets.baseline(self._toolchain.architecture)))
        sources = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(NATIVE.glob("*.[ch]")))).hexdigest()
        key = f"library runtime\n{self._toolchain}\n{flags}\n{sources}"
        self._add("runtime.o", disk.cached(key, partial(self._compile, NATIVE / "library.c", flags)))

    def add_tables(self, source: str) -> None:
        (path := self.folder / "tables.c").write_text(source)
        self._add("tables.o", self._compile(path, ["-O1", f"-I{NATIVE}"]))

    def add_data(self, part: str, size: int, chunks: Sequence[bytes | memoryview]) -> None:
        self._objects.append(f"{part}.o")
        symbol, architecture = f"{self._name}__{part}", self._toolchain.architecture
        elf.write_data(self.folder / f"{part}.o", architecture, symbol, size, chunks, is_hidden=True)

    def shared_library(self, file_name: str) -> Path:
        """The symbol `graphc_library` tells a loader the format and the name. Archives lack it, as two would clash."""
        mark, architecture = f"graphc library 1 {self._name}\0".encode(), self._toolchain.architecture
        elf.write_data(self.folder / "mark.o", architecture, MARK, len(mark), [mark], is_hidden=False)
        options = ["-soname", file_name, "-z", "defs", "-z", "noexecstack", "-Bsymbolic", "--as-needed"]
        options.append("--build-id=none")  # It would hash all the weights.
        flags = ["-shared", "-s", *(word for option in options for word in ("-Xlinker", option))]
        self._run(
            self._toolchain.cc, *flags, "-o", "library.so", "mark.o", self._listed(), *system_flags(self._for_gpu)
        )
        return self.folder / "library.so"

    def archive(self) -> Path:
        self._run(self._toolchain.ar, "rcsD", "library.a", self._listed())
        return self.folder / "library.a"

    def _listed(self) -> str:
        (self.folder / "objects").write_text("\n".join(self._objects))
        return "@objects"

    def _add(self, file_name: str, code: bytes, names: dict[str, str] | None = None) -> None:
        def rename(symbol: str) -> tuple[str, bool]:
            symbol = (names or {}).get(symbol, symbol)
            if symbol.startswith("graphc_") or _OWN_ARITHMETIC.fullmatch(symbol):
                symbol = f"MODEL__{symbol}"
            return re.sub("^MODEL(?=_)", self._name, symbol), symbol.startswith("MODEL__")

        (self.folder / file_name).write_bytes(elf.renamed(code, rename))
        self._objects.append(file_name)

    def _compile(self, source: Path, flags: Sequence[str]) -> bytes:
        common = "-std=gnu11", "-fPIC", "-g0", "-fno-lto", "-fno-strict-aliasing", "-DNDEBUG"
        is_zig_or_arm = "ziglang" in self._toolchain.cc or self._toolchain.architecture == targets.ARM
        floor = [] if is_zig_or_arm else ["-march=x86-64"]  # Some systems' compilers assume a later level.
        self._run(self._toolchain.cc, *common, *floor, *flags, "-c", str(source), "-o", "compiled.o")
        return (self.folder / "compiled.o").read_bytes()

    def _run(self, tool: Sequence[str], *arguments: str) -> None:
        try:
            done = subprocess.run([*tool, *arguments], cwd=self.folder, capture_output=True, check=False)
        except OSError as error:
            raise MXNetError(f"Cannot run {tool[0]}: {error.strerror}; install it, or Zig.") from None
        if done.returncode:
            complaint = "\n".join(done.stderr.decode(errors="replace").strip().splitlines()[:12])
            raise MXNetError(f"`{shlex.join(tool)}` failed to build the library:\n{complaint}")
