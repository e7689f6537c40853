"""Builds and loads the fake `libcuda.so.1`: the interpreter, and a C function that calls each one of `FakeDriver`."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from graphc_runtime.cuda.driver import CudaError
from graphc_runtime.cuda.simulator.fake_driver import FUNCTIONS, FakeDriver, argument_types, callback
from graphc_runtime.files import write_atomically
from graphc_runtime.settings import cache_folder

SONAME = "libcuda.so.1"
_NATIVE = Path(__file__).parent / "native"
_FLAGS = (
    *("-O2", "-ftree-vectorize", "-march=native", "-fno-strict-aliasing"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-shared", "-fPIC", "-fvisibility=hidden", f"-Wl,-soname,{SONAME}"),
)

_callbacks: list[object] = []  # C holds their addresses for as long as the process lives.


@functools.cache
def install() -> FakeDriver:
    """From now on, whoever in this process opens the driver by its name gets the simulator."""
    if sys.platform != "linux":
        raise CudaError("the GPU simulator runs on Linux only")
    with suppress(OSError):
        if not hasattr(ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD), "simulate"):
            raise CudaError("GRAPHC_CUDA is 'simulator', but this process has already loaded NVIDIA's driver")
    library = _load()
    driver = FakeDriver(library)
    table = (ctypes.c_void_p * len(FUNCTIONS)).in_dll(library, "answers")
    for index, function in enumerate(FUNCTIONS.values()):
        _callbacks.append(answer := callback(driver, function))
        table[index] = ctypes.cast(answer, ctypes.c_void_p)
    return driver


def _entry_points() -> str:
    lines = ['#include "machine.h"', f"EXPORT void *answers[{len(FUNCTIONS)}];"]
    for index, (name, function) in enumerate(FUNCTIONS.items()):
        kinds = ["int" if kind is ctypes.c_int else "u64" for kind in argument_types(function)]
        parameters = ", ".join(f"{kind} a{i}" for i, kind in enumerate(kinds)) or "void"
        arguments = ", ".join(f"a{i}" for i in range(len(kinds)))
        body = f"{{ return ((int (*)({parameters}))answers[{index}])({arguments}); }}"
        lines += [f"EXPORT int {name}{version}({parameters}) {body}" for version in ("", "_v2")]
    return "\n".join(lines)


def _load() -> ctypes.CDLL:
    entry_points, sources = _entry_points(), sorted(_NATIVE.glob("*.[ch]"))
    key = "\n".join([entry_points, *_FLAGS, _host(), *(source.read_text() for source in sources)])
    kept = cache_folder() / f"simulator-{hashlib.sha256(key.encode()).hexdigest()[:20]}.kernel"
    with tempfile.TemporaryDirectory(prefix="graphc-simulator-") as folder:
        with suppress(OSError):
            contents = kept.read_bytes()
            if hashlib.sha256(contents[:-32]).digest() == contents[-32:]:  # Loading a damaged library can crash.
                return ctypes.CDLL(str(kept))
        built = _build(Path(folder), entry_points, [source for source in sources if source.suffix == ".c"])
        with suppress(OSError):
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with write_atomically(kept, durable=False) as file:
                file.write(built.read_bytes() + hashlib.sha256(built.read_bytes()).digest())
            return ctypes.CDLL(str(kept))
        return ctypes.CDLL(str(built))


def _host() -> str:
    """The library is built for this CPU and C library, and machines may share a cache."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return f"{platform.machine()} {os.confstr('CS_GNU_LIBC_VERSION')} {features}"


def _compiler() -> list[str]:
    if (chosen := shlex.split(os.environ.get("CC") or "cc")) and shutil.which(chosen[0]):
        return chosen
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise CudaError(
        "the GPU simulator needs a C compiler: install one as `cc`, or pip install '.[ziglang]' in graphc's clone"
    )


def _build(folder: Path, entry_points: str, sources: list[Path]) -> Path:
    whole, library = folder / "simulator.c", folder / SONAME
    whole.write_text("".join(f'#include "{source.name}"\n' for source in sources) + entry_points)
    command = [*_compiler(), *_FLAGS, "-I", str(_NATIVE), str(whole), "-o", str(library), "-lm"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise CudaError(f"the GPU simulator could not be built with {command[0]}:\n{done.stderr[-2000:]}")
    return library
