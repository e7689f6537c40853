"""What is measured of graphc alone: the cost of a call, its memory plans, and its manners in a server."""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import Any

import numpy as np

import graphc as mx
from drivers.workloads import Started, feeds_of, seeded
from graphc_runtime import tracing
from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.extents import evaluate
from graphc_runtime.instance import Instance
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Pointer

SUBNORMAL = 1e-40
LARGEST_ARENA_RUN = 32 << 20  # Small Programs run, since sizes may depend on their results. Large ones need not.


def tiny_call() -> Started:
    x, weight = seeded("data", (1, 8)), seeded("weight", (4, 8))
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, no_bias=True, name="fc").relu()
    compiled = mx.compile(mx.Model(symbol, {"fc_weight": weight}), {"data": x.shape})
    return {"output": compiled(data=x)[0], "expected": (x @ weight.T).clip(0)}, lambda: compiled(data=x)


def with_small_weights(path: str, shape: Sequence[int]) -> Started:
    """A tenth of the weights are subnormal if SUBNORMAL=1, and otherwise zero."""
    model, feeds, random = mx.load(path), feeds_of(shape), np.random.default_rng(0)
    for array in (array for _, array in sorted(model.params.items()) if array.ndim > 1):
        small = np.float32(SUBNORMAL * (os.environ.get("SUBNORMAL") == "1"))
        array[:] = np.where(random.random(array.shape) < 0.1, small, array.asnumpy())
    compiled = mx.compile(model, {name: x.shape for name, x in feeds.items()})
    return {"output": compiled(**feeds)[0]}, lambda: compiled(**feeds)


def keeps_subnormals() -> bool:
    """Whether this thread still reads them, and still makes them."""
    return bool(np.float32(SUBNORMAL) * np.float32(1e10) > 0 and np.float32(1e-30) * np.float32(1e-10) > 0)


def calls_while_compiling(path: str, shape: Sequence[int], new_shape: Sequence[int]) -> dict[str, float]:
    """One thread keeps calling a model, while another calls it with a shape that it must be compiled for."""
    feeds = feeds_of(shape)
    compiled = mx.compile(mx.load(path), {name: x.shape for name, x in feeds.items()})

    def call(feeds: Mapping[str, Any]) -> float:
        start = time.perf_counter()
        compiled(**feeds)
        return time.perf_counter() - start

    usual = float(np.median([call(feeds) for _ in range(10)]))
    with ThreadPoolExecutor(1) as pool:
        # From answer to answer, since a wait for the interpreter's lock may fall between two calls.
        answered, compiling = [time.perf_counter()], pool.submit(call, feeds_of(new_shape))
        while len(answered) < 2 or not compiling.done():
            call(feeds)
            answered.append(time.perf_counter())
    meanwhile = np.diff(answered).tolist()
    median = float(np.median(meanwhile))
    return {"compiling": compiling.result(), "usual": usual, "median": median, "longest": max(meanwhile)}


class _Collector:
    """In the profiler's place, it sees each Program that runs."""

    def __init__(self) -> None:
        self.instances: set[Instance] = set()

    def span(self, activity: str, name: str) -> AbstractContextManager[object]:
        return nullcontext()

    def walk(self, instance: Instance, stage: str) -> None:
        self.instances.add(instance)
        if _arena(instance) < LARGEST_ARENA_RUN:
            instance.walk(instance.table(instance.program.stages[stage]))

    def walk_on_gpu(self, instance: Any, stage: str) -> None:
        instance.walk(stage)


def arena_and_live_set(driver: str, job: str, settings: Mapping[str, Any]) -> tuple[int, int, int]:
    """The bytes of a job's largest arena, of its live set, and of that if no stage could run twice."""
    tracing.recorder = collector = _Collector()
    getattr(importlib.import_module(driver), job)(**settings)
    tracing.recorder = None
    largest = max(collector.instances, key=_arena)
    return _arena(largest), _largest_live_set(largest, repeatable=True), _largest_live_set(largest, repeatable=False)


def _arena(instance: Instance) -> int:
    return instance.program.plans[ARENA_SLOT].lay_out(instance.sizes)[1]


def _largest_live_set(instance: Instance, *, repeatable: bool) -> int:
    """Counted from the steps, not by the planner: a block lives from its first use to its last.

    `backward` may be called again, so what a `repeatable` stage takes from an earlier one is used until it ends.
    """
    lives: dict[int, list[int]] = {}
    now = 0
    for steps in (steps for stage, steps in instance.program.stages.items() if stage != PREPARE):
        began = now
        for position, step in enumerate(steps):
            now += 1
            for pointer in _pointers(step):
                if pointer.slot == ARENA_SLOT and pointer.block is not None:
                    lives.setdefault(pointer.block, [now, now])[1] = now
            if isinstance(step, Jump) and step.position <= position:  # What a loop reads from outside outlives it.
                start = now - position + step.position
                for life in lives.values():
                    life[1] = now if life[0] < start <= life[1] else life[1]
        for life in lives.values() if repeatable else ():
            life[1] = now if life[0] <= began < life[1] else life[1]
    changes = [0] * (now + 2)
    for block, (first, last) in lives.items():
        size = evaluate(instance.program.plans[ARENA_SLOT].sizes[block], instance.sizes)
        changes[first] += size
        changes[last + 1] -= size
    return max(accumulate(changes))


def _pointers(step: Launch | Jump | HostCall) -> Sequence[Pointer]:
    if isinstance(step, HostCall):
        return [operand.pointer for operand in (*step.inputs, *step.outputs)]
    return step.pointers if isinstance(step, Launch) else [step.flag]
