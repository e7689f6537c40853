"""What the tools share that send the conformance models and operator cases through one of graphc's exports."""

import argparse
import functools
import importlib
import json
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import graphc

CASES_PER_TASK = 20

Arrays = dict[str, np.ndarray]
Judge = Callable[[list[np.ndarray]], None]


class Verdict(NamedTuple):
    name: str
    outcome: str  # "ok", "refused" or "FAIL".
    detail: str = ""


Task = Callable[..., list[Verdict]]


class RefusedError(Exception):
    """The exporter said which operator it cannot write."""


def helper(options: argparse.Namespace, module: str) -> Any:
    """One of the conformance folder's own modules."""
    if str(options.folder) not in sys.path:
        sys.path.append(str(options.folder))
    return importlib.import_module(module)


def model_case(options: argparse.Namespace, name: str) -> tuple[Any, Arrays, Arrays, Judge]:
    """The symbol, its parameters, its inputs, and what compares its outputs with those recorded from MXNet."""
    models, weights = helper(options, "check_models"), helper(options, "model_weights")
    case = weights.load_case(options.folder / "models", name)
    symbol = graphc.sym.load_json(models.graph_for(case, training=False))
    params = weights.make_arrays(case, symbol, case["shapes"])
    inputs = {key: params.pop(key) for key in case["shapes"]}
    with np.load(options.folder / "models" / f"{name}.npz") as archive:
        recorded = {key: archive[key] for key in archive if {"output", "detections"} & set(key.split("/"))}

    def judge(outputs: list[np.ndarray]) -> None:
        # The runner summarizes an executor's outputs, so these stand in for one.
        arrays = [SimpleNamespace(asnumpy=output.copy) for output in outputs]
        bound = SimpleNamespace(case=case, executor=SimpleNamespace(forward=lambda is_train: arrays))
        models.judge(models.errors(recorded, models.Model.infer(bound)), case["tolerances"], 0)

    return symbol, params, inputs, judge


def operator_case(case: dict[str, Any], archive: Any) -> list[Arrays]:
    """The arguments and the auxiliary states."""
    return [{name: archive[f"{case['id']}/in/{name}"] for name in case[x]} for x in ("arguments", "auxiliary_states")]


def verdict(name: str, check: Callable[..., None], *arguments: Any) -> Verdict:
    try:
        check(*arguments)
    except RefusedError as error:
        return Verdict(name, "refused", str(error))
    except Exception as error:  # noqa: BLE001  # Whatever it is, it fails this case alone.
        return Verdict(name, "FAIL", f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
    return Verdict(name, "ok")


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the conformance folder")
    parser.add_argument(
        "-k", action="append", metavar="SUBSTRING", help="only cases with this in their name; repeatable"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth operator case of a family")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="how many processes to use")
    return parser


def _tasks(options: argparse.Namespace, model_task: Task, operator_task: Task) -> Iterator[Task]:
    """The models come first, because they take longest."""

    def chosen(name: str) -> bool:
        return any(part in name for part in options.k or [""])

    for file in sorted(options.folder.glob("models/*.case.json")):
        if chosen(f"models.{(name := file.name.removesuffix('.case.json'))}"):
            yield functools.partial(model_task, options, name)
    for family in sorted(options.folder.glob("ops/*.jsonl")):
        cases = map(json.loads, family.read_text("utf-8").splitlines())
        values = [case for case in cases if case["kind"] == "value" and chosen(case["id"])][:: options.every]
        for first in range(0, len(values), CASES_PER_TASK):
            yield functools.partial(operator_task, options, family, values[first : first + CASES_PER_TASK])


def run_all(
    parser: argparse.ArgumentParser, options: argparse.Namespace, model_task: Task, operator_task: Task
) -> tuple[Counter[str], int]:
    """Print each model and each case that is not ok. Returns how many had each outcome, and how many were operators."""
    if not (work := list(_tasks(options, model_task, operator_task))):
        parser.error(f"{options.folder} holds no such case")
    os.environ["GRAPHC_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # The processes fill the cores.
    counts: Counter[str] = Counter()
    operator_cases = 0
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for future in [pool.submit(task) for task in work]:
            for name, outcome, detail in future.result():
                counts[outcome] += 1
                operator_cases += not name.startswith("models.")
                if outcome != "ok" or name.startswith("models."):
                    print(f"{outcome:7} {name}  {detail}".rstrip(), flush=True)
    return counts, operator_cases
