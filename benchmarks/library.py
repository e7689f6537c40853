"""Exported libraries beside the JIT: ResNet-50's build, size, start-up and speed, and one MiniLM library at many sizes.

It needs `cc`, `size`, and the packages that `make bench` installs. With GRAPHC_NUM_THREADS=1, it reports CPU time.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import graphc
import graphc_runtime
import model_files
from harness import print_header, print_row, report_target

MOST_BUILD_SECONDS, MOST_CODE_BYTES, MOST_FIRST_RESULT_SECONDS = 10, 1_000_000, 0.3
MOST_STATIC_SLOWDOWN, MOST_FREE_SLOWDOWN = 1.03, 1.10
SENTENCES = (1, 8), (1, 13), (1, 37), (1, 128), (1, 512), (4, 21), (8, 128), (32, 16)
ROUND_SECONDS, PAUSE_SECONDS = 0.03, 0.005

ON_ONE_THREAD = os.environ.get("GRAPHC_NUM_THREADS") == "1"


def clock() -> float:
    """On one thread it is CPU time, with that of finished children, which other work on the machine disturbs less."""
    return time.thread_time() + sum(os.times()[2:4]) if ON_ONE_THREAD else time.perf_counter()


def seconds_of(*command: str | Path, **settings: str) -> float:
    start = clock()
    subprocess.run(command, env=os.environ | settings, stdout=subprocess.DEVNULL, check=True)
    return clock() - start


def build(model: Path, library: Path, *flags: str) -> float:
    """The whole command, with its check and an empty kernel cache."""
    with tempfile.TemporaryDirectory() as cache:
        return seconds_of(
            sys.executable, "-m", "graphc", "compile", model, "-o", library, *flags, GRAPHC_CACHE_DIR=cache
        )


def compare(
    name: str, library: Callable[..., Any], jit: Callable[..., Any], inputs: Mapping[str, Any], rounds: int
) -> float:
    """The library's time over the JIT's. A shared machine drifts, so it is the median over short, adjacent rounds."""
    got, wanted = library(inputs)[0], jit(inputs)[0]
    if not np.linalg.norm(got - wanted) <= 1e-4 * np.linalg.norm(wanted):
        sys.exit(f"{name}: the library's output differs from the JIT's")

    def quickest(call: Callable[..., Any]) -> float:
        time.sleep(PAUSE_SECONDS)  # Until the other one's threads have stopped spinning.
        times: list[float] = []
        while len(times) < 2 or sum(times) < ROUND_SECONDS:
            start = clock()
            call(inputs)
            times.append(clock() - start)
        return min(times)

    pairs = [(quickest(library), quickest(jit)) for _ in range(rounds)]
    ratio = statistics.median(ours / theirs for ours, theirs in pairs)
    print_row(name, *(1000 * statistics.median(times) for times in zip(*pairs, strict=True)), f"{ratio:.3f}")
    return ratio


def resnet(path: Path, folder: Path, rounds: int) -> list[bool]:
    library, program = folder / "libnet.so", folder / "first_result"
    building = build(path, library, "--shape", "1,3,224,224")
    sections = subprocess.check_output(["size", "-A", library], text=True).split()
    code, source = int(sections[sections.index(".text") + 1]), Path(__file__).with_name("first_result.c")
    seconds_of("cc", source, "-o", program, f"-I{folder}", f"-L{folder}", "-lnet", f"-Wl,-rpath,{folder}")
    starting = statistics.median(seconds_of(program) for _ in range(9))
    print_header("ResNet-50", "build, s", "code, kB", "file, MB", "first result, s")
    print_row("batch 1", building, code // 1000, library.stat().st_size // 10**6, f"{starting:.3f}")

    print_header("ResNet-50", "library, ms", "JIT, ms", "ratio")
    inputs = {"input": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    jit = graphc.compile(graphc.load(path), {"input": (1, 3, 224, 224)})
    ratio = compare("batch 1", graphc_runtime.load(library), jit, inputs, rounds)
    return [
        report_target(f"Builds in under {MOST_BUILD_SECONDS} s", building < MOST_BUILD_SECONDS),
        report_target(f"Under {MOST_CODE_BYTES:,} bytes of code", code < MOST_CODE_BYTES),
        report_target(f"First result within {MOST_FIRST_RESULT_SECONDS} s", starting <= MOST_FIRST_RESULT_SECONDS),
        report_target(f"At most {MOST_STATIC_SLOWDOWN} times the JIT's time", ratio <= MOST_STATIC_SLOWDOWN),
    ]


def minilm(path: Path, folder: Path, rounds: int) -> list[bool]:
    """The JIT is at its best: it compiles each shape on its own."""
    build(path, folder / "libminilm.so")
    library, model, ratios = graphc_runtime.load(folder / "libminilm.so"), graphc.load(path), []
    print_header("MiniLM, batch x length", "library, ms", "JIT, ms", "ratio")
    for shape in SENTENCES:
        words, ones = np.random.default_rng(0).integers(1000, 20000, shape), np.ones(shape, np.int64)
        inputs = {"input_ids": words, "attention_mask": ones, "token_type_ids": 0 * ones}
        jit = graphc.compile(model, dict.fromkeys(inputs, shape))
        ratios.append(compare("{} x {}".format(*shape), library, jit, inputs, rounds))
    return [report_target(f"Each at most {MOST_FREE_SLOWDOWN} times the JIT's time", max(ratios) <= MOST_FREE_SLOWDOWN)]


def main() -> None:
    workloads = {"resnet50": resnet, "minilm": minilm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", choices=workloads, help="only this model")
    parser.add_argument("--rounds", type=int, default=21, help="for each comparison (default: %(default)s)")
    parser.add_argument("--models", type=Path, metavar="FOLDER", help="where model_files.py has put the ONNX files")
    args, met = parser.parse_args(), []
    for name in [args.k] if args.k else workloads:
        with tempfile.TemporaryDirectory() as folder:
            path = args.models / f"{name}.onnx" if args.models else model_files.path_of(name)
            met += workloads[name](path, Path(folder), args.rounds)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
