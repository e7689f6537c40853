"""How much resident memory grows after a warm-up, over many calls, many input shapes and many bindings.

    python benchmarks/leaks.py [-k SUBSTRING]

Each row is measured in a new process. The warm-up starts with the largest shape. It is long enough for eager calls
to load the compiler, and to fill the 256 plans that each operator keeps.
"""

import argparse
import gc
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import graphc as mx

TARGET = 0.05
COUNTS = {"shapes": (300, 1000), "bindings": (300, 1000), "calls": (1000, 100_000)}  # To warm up, and to measure.
OPEN_SHAPE = {"data": ("N", 3, "H", "W")}

Run = Callable[[NDArray[np.float32]], object]


def network() -> mx.gluon.HybridBlock:
    layers, block = mx.gluon.nn, mx.gluon.nn.HybridSequential(prefix="net_")
    with block.name_scope():
        block.add(layers.Conv2D(4, 3, padding=1, activation="relu"), layers.GlobalAvgPool2D(), layers.Dense(2))
    block.initialize()
    return block


def save_models(folder: Path) -> None:
    (block := network()).hybridize()
    block(mx.nd.ones((1, 3, 4, 4)))
    block.export(folder / "net")
    mx.load(folder / "net-symbol.json").save(folder / "net.onnx", OPEN_SHAPE)


def compiled(file: Path) -> Run:
    return mx.compile(mx.load(file), OPEN_SHAPE)


def executor(file: Path) -> Run:
    """It is bound again for each new shape, and runs backward too."""
    model = mx.load(file)
    bound: mx.executor.Executor | None = None

    def run(x: NDArray[np.float32]) -> None:
        nonlocal bound
        if bound is None or bound.arg_dict["data"].shape != x.shape:
            arrays = {**model.params, "data": mx.nd.array(x)}
            bound = model.symbol.bind(mx.cpu(), arrays, {name: array.copy() for name, array in arrays.items()})
        bound.backward(bound.forward(is_train=True, data=x))

    return run


def training(block: mx.gluon.HybridBlock) -> Run:
    trainer = mx.gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 1e-4})

    def run(x: NDArray[np.float32]) -> None:
        with mx.autograd.record():
            y = block(mx.nd.array(x))
        y.backward()
        trainer.step(1)

    return run


def hybridized() -> Run:
    (block := network()).hybridize()
    return training(block)


SUBJECTS: dict[str, Callable[[Path], Run]] = {
    "Compiled, MXNet graph": lambda folder: compiled(folder / "net-symbol.json"),
    "Compiled, ONNX graph": lambda folder: compiled(folder / "net.onnx"),
    "executor, MXNet graph": lambda folder: executor(folder / "net-symbol.json"),
    "executor, ONNX graph": lambda folder: executor(folder / "net.onnx"),
    "eager training": lambda _: training(network()),
    "hybridized training": lambda _: hybridized(),
}


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(subject: str, what: str, folder: Path, warm_up: int, count: int) -> tuple[int, int]:
    """Resident bytes after the warm-up, and at the end."""
    shapes = [(n, 3, h, w) for n in range(1, 7) for h in range(4, 20) for w in range(4, 20)]
    np.random.default_rng(0).shuffle(shapes)
    shapes.insert(0, (7, 3, 20, 20))
    run, before = SUBJECTS[subject](folder), 0
    for turn in range(warm_up + count):
        if turn == warm_up:
            before = resident_bytes()
        if what == "bindings":
            run = SUBJECTS[subject](folder)
        run(np.ones(shapes[turn] if what == "shapes" else (1, 3, 4, 4), np.float32))
    return before, resident_bytes()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", help="only the rows whose names have this")
    wanted, missed = parser.parse_args().k, False
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        save_models(Path(folder))
        for what, (warm_up, count) in COUNTS.items():
            for subject in SUBJECTS:
                if wanted in (name := f"{count:,} {what}: {subject}"):
                    before, after = pool.submit(measure, subject, what, Path(folder), warm_up, count).result()
                    missed |= (growth := after / before - 1) >= TARGET
                    sizes = f"{before / 2**20:6.1f} to {after / 2**20:6.1f} MiB"
                    print(f"{name:42} {sizes} {growth:+7.1%}   target: under {TARGET:.0%}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
