"""Check the installation: versions, CPU, GPU and linker.

It ends by compiling and running a small network, and fails if that does not
work. Include its output in a bug report.
"""

import argparse
import ctypes
import os
import platform
import tempfile
from contextlib import suppress
from importlib import metadata

import numpy as np

import graphc
from graphc._cli import cache
from graphc._cli.console import Report, table, working

EXAMPLES = """
graphc doctor
graphc doctor --json
"""

_REQUIRED = ("numpy", "llvmlite", "ml-dtypes", "networkx", "onnx")
_OPTIONAL = {"onnxruntime": "`convert` checks against it", "pillow": "`run` reads images with it"}
_VECTOR_FEATURES = ("sse2", "sse4", "avx", "fma", "f16c", "amx", "neon", "sve", "dotprod", "i8mm", "bf16", "fullfp16")


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cpu() -> Report:
    from graphc_kernels import llvm
    from graphc_kernels.target import host_target

    target = host_target()
    return {
        "name": target.cpu,
        "triple": target.triple,
        "features": [feature[1:] for feature in target.features.split(",") if feature.startswith("+")],
        "vector_bits": 8 * target.vector_bytes,
        "threads": target.threads,
        "llvm": ".".join(map(str, llvm.binding.llvm_version_info)),  # type: ignore[attr-defined]
    }


def _gpu_names() -> list[str]:
    """What NVIDIA's driver lists, if there is one."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    return [
        name.value.decode(errors="replace")
        for number in range(count.value)
        if not (driver.cuDeviceGet(ctypes.byref(device), number) or driver.cuDeviceGetName(name, len(name), device))
    ]


def _linker() -> str | None:
    from graphc._library import linking, targets

    with suppress(graphc.MXNetError):
        return linking.find_toolchain(targets.host_architecture() or targets.X86, None).name
    return None


def _cache() -> Report:
    summary = cache.summary()
    os.makedirs(summary["folder"], mode=0o700, exist_ok=True)
    tempfile.TemporaryFile(dir=summary["folder"]).close()
    return summary


def _self_test() -> bool:
    x, weight = np.random.default_rng(0).standard_normal((2, 19, 37), np.float32)
    net = graphc.sym.FullyConnected(graphc.sym.var("x"), num_hidden=19, no_bias=True, name="fc").tanh()
    (found,) = graphc.compile(graphc.Model(net, {"fc_weight": weight}), {"x": x.shape})(x=x)
    if not np.allclose(found, np.tanh(x @ weight.T), rtol=0, atol=1e-4):
        raise graphc.MXNetError("the compiled code gave a wrong result")
    return True


def execute(args: argparse.Namespace) -> Report:
    versions = {"graphc": graphc.__version__, "python": platform.python_version()}
    report: Report = {
        "versions": versions | {package: _version(package) for package in (*_REQUIRED, *_OPTIONAL)},
        "system": platform.platform(),
        "gpu": {"devices": _gpu_names(), "usable": graphc.num_gpus()},
        "environment": {k: v for k, v in sorted(os.environ.items()) if k.startswith(("GRAPHC_", "OMP_NUM_THREADS"))},
    }
    problems = [f"{name} is missing; reinstall graphc" for name in _REQUIRED if not report["versions"][name]]
    for name, check in {"cpu": _cpu, "linker": _linker, "cache": _cache, "self_test": _self_test}.items():
        try:
            with working(f"Checking: {name}"):
                report[name] = check()
        except Exception as error:  # noqa: BLE001  # However one check fails, the others still help.
            report[name] = None
            problems.append(f"{name}: {error}" + "; set GRAPHC_CACHE_DIR to a writable folder" * (name == "cache"))
    return report | ({"error": "\n".join(problems)} if problems else {})


def describe(report: Report) -> list[str]:
    rows = [
        (name, version or "not installed" + (f" (optional: {_OPTIONAL[name]})" if name in _OPTIONAL else ""))
        for name, version in report["versions"].items()
    ]
    rows.append(("system", report["system"]))
    if cpu := report["cpu"]:
        rows += [
            ("LLVM", cpu["llvm"]),
            ("CPU", f"{cpu['name']} ({cpu['triple']}), {cpu['vector_bits']}-bit vectors"),
            ("features", " ".join(name for name in cpu["features"] if name.startswith(_VECTOR_FEATURES))),
            ("threads", cpu["threads"]),
        ]
    devices, usable = report["gpu"]["devices"], report["gpu"]["usable"]
    rows += [
        ("GPU", f"{', '.join(devices)}; graphc can use {usable}" if devices else "none found"),
        ("linker", report["linker"] or "none found (running and training need none; `compile` does)"),
        ("cache", cache.describe(report["cache"])[0] if report["cache"] else "FAILED"),
        *report["environment"].items(),
        ("self-test", "passed" if report["self_test"] else "FAILED"),
    ]
    return [line.removeprefix("  ") for line in table(rows)]
