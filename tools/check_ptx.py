"""Assemble every GPU kernel of the conformance models with ptxas, and fail if one is refused or a tiled one spills.

python tools/check_ptx.py ../shared/conformance [MODEL ...]
"""

from __future__ import annotations

import argparse
import gzip
import importlib.metadata
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

import graphc as mx
from graphc._network.lowering import Task, lower, variable_key
from graphc._program.build import build_program
from graphc_kernels.cuda.target import Gpu
from graphc_runtime.cuda.code import DeviceCode
from graphc_runtime.program import Program

GPUS = Gpu(75, 40), Gpu(80, 108), Gpu(90, 132)  # A T4, an A100 and an H100.


def ptxas() -> str:
    """Raises PackageNotFoundError without NVIDIA's wheel."""
    return str(importlib.metadata.distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas"))


@cache  # Models share kernels.
def fault_of(ptx: str, sm: int) -> str | None:
    command = [ptxas(), "--verbose", f"--gpu-name=sm_{sm}", "--output-file", os.devnull, "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, text=True, check=False)
    if done.returncode:
        return done.stderr
    (spilled,) = re.findall(r"(\d+) bytes spill stores", done.stderr + done.stdout)
    return f"a kernel with shared tiles spills {spilled} bytes" if int(spilled) and "bar.sync" in ptx else None


def kernels_of(programs: Iterable[Program]) -> set[str]:
    return {code.ptx for program in programs for code in program.code if isinstance(code, DeviceCode)}


def model_programs(case: Path, gpu: Gpu) -> Iterable[Program]:
    """Inference, and a training step."""
    about = json.loads(case.read_text())
    graph = case.with_name(case.name.replace(".case.json", "-symbol.json.gz"))
    symbol = mx.sym.load_json(gzip.decompress(graph.read_bytes()).decode())
    network = symbol._network
    for is_train, given in (False, about["shapes"]), (True, about.get("train_shapes")):
        if given:
            arguments, _, states = symbol.infer_shape(**{name: tuple(shape) for name, shape in given.items()})
            names = symbol.list_arguments() + symbol.list_auxiliary_states()
            shapes = dict(zip(map(variable_key, names), arguments + states, strict=True))
            requests = tuple((name, "write") for name in symbol.list_arguments() if is_train and name not in given)
            task = Task(is_train, results=tuple(network.outputs), updates_states=True, requests=requests)
            yield build_program(
                partial(lower, network, shapes, dict.fromkeys(names, np.dtype("float32")), task), {}, gpu
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="by default, all")
    options = parser.parse_args()
    folder, failed = options.folder / "models", 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case in [folder / f"{name}.case.json" for name in options.models] or sorted(folder.glob("*.case.json")):
            for gpu in GPUS:
                kernels = kernels_of(model_programs(case, gpu))
                faults = [fault for fault in pool.map(partial(fault_of, sm=gpu.sm), kernels) if fault]
                name = case.name.removesuffix(".case.json")
                print(
                    f"{name}, sm_{gpu.sm}: {len(kernels) - len(faults)} of {len(kernels)}",
                    *faults,
                    sep="\n",
                    flush=True,
                )
                failed += len(faults)
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
