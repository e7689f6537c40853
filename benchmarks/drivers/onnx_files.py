"""An ONNX file in graphc, ONNX Runtime or OpenVINO. FRAMEWORK names the module."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import numpy as np

from drivers.workloads import Started, feeds_of

FRAMEWORK, THREADS = os.environ["FRAMEWORK"], int(os.environ["OMP_NUM_THREADS"])
engine: Any = importlib.import_module(FRAMEWORK)

Feeds = Mapping[str, Any]
Run = Callable[[Feeds], Any]  # Gives the first output.

_served: Run


def in_graphc(path: str, shapes: Mapping[str, Sequence[int]]) -> Run:
    compiled = engine.compile(engine.load(path), shapes or None, target=os.environ.get("DEVICE", "cpu"))
    return lambda feeds: compiled(**feeds)[0]


def in_onnxruntime(path: str, shapes: Mapping[str, Sequence[int]]) -> Run:
    options = engine.SessionOptions()
    options.intra_op_num_threads = THREADS
    for shape in shapes.values():  # With its sizes known, it folds the graph's arithmetic on shapes.
        for name, size in zip(["batch_size", "sequence_length"] if len(shape) == 2 else ["batch"], shape, strict=False):
            options.add_free_dimension_override_by_name(name, size)
    session = engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)[0]


def in_openvino(path: str, shapes: Mapping[str, Sequence[int]]) -> Run:
    core = engine.Core()
    model = core.read_model(path)
    model.reshape({name: list(shape) for name, shape in shapes.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True)[0]


load = {"graphc": in_graphc, "onnxruntime": in_onnxruntime, "openvino": in_openvino}[FRAMEWORK]


def inference(path: str, shape: Sequence[int]) -> Started:
    """The engine knows all sizes."""
    feeds, start = feeds_of(shape), perf_counter()
    if FRAMEWORK == "graphc":  # It imports these when first needed.
        for module in "graphc._models", "graphc._program.build", "graphc.onnx", "onnx":
            importlib.import_module(module)
    imported = perf_counter()
    run = load(path, {name: x.shape for name, x in feeds.items()})
    output = run(feeds)
    times = {"import_seconds": imported - start, "seconds_from_file": perf_counter() - imported}
    return {"output": output, **times}, lambda: run(feeds)


def server(path: str, shapes: Sequence[Sequence[int]]) -> Started:
    """The engine has named sizes. It meets each of `shapes` once, and the first is the one to be timed."""
    global _served
    _served, feeds = load(path, {}), feeds_of(shapes[0])
    return {"output": np.concatenate([_served(feeds_of(shape)).ravel() for shape in shapes])}, lambda: _served(feeds)


def latencies(lengths: Sequence[int], callers: int) -> list[float]:
    """The seconds of each request to the `server`. A caller takes the next request as soon as it has its answer."""

    def request(feeds: Feeds) -> float:
        start = perf_counter()
        _served(feeds)
        return perf_counter() - start

    requests = [feeds_of((1, length)) for length in lengths]
    with ThreadPoolExecutor(callers) as pool:
        return list(pool.map(request, requests))
