"""Exports the conformance models and operator cases to ONNX, and runs them in ONNX Runtime and again after import.

    python tools/check_onnx_round_trip.py CONFORMANCE_FOLDER [-k SUBSTRING] [--opset N] [--jobs N]

Every file must pass `onnx.checker` with `full_check`. A model must give the outputs recorded from MXNet. A `value` case
of the operator corpus must give graphc's own inference result, to the case's tolerance, or else be refused by an error
that names its operator; one case in ten may be. Cases are named `models.lenet` and `pooling.Pooling.01`.
"""

import argparse
import functools
import importlib
import json
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

import graphc
from graphc._ops import REGISTRY

MOST_REFUSED = 0.1
CASES_PER_TASK = 20

Arrays = dict[str, np.ndarray]
Judge = Callable[[list[np.ndarray]], None]


class Verdict(NamedTuple):
    name: str
    outcome: str  # "ok", "refused" or "FAIL".
    detail: str = ""


class RefusedError(Exception):
    """The exporter said which operator it cannot write."""


def helper(options: argparse.Namespace, module: str) -> Any:
    """One of the conformance folder's own modules."""
    if str(options.folder) not in sys.path:
        sys.path.append(str(options.folder))
    return importlib.import_module(module)


def run_in_onnx_runtime(path: str, inputs: Arrays) -> list[np.ndarray]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})


def run_imported(path: str, inputs: Arrays) -> list[np.ndarray]:
    compiled = graphc.compile(graphc.load(path))
    return compiled(**{x.name: inputs[x.name] for x in compiled.inputs})


def operators_in(graph: dict[str, Any]) -> set[str]:
    """As graphc spells them."""
    names = {REGISTRY[node["op"]].name for node in graph["nodes"] if node["op"] != "null"}
    return names.union(*(operators_in(inner) for node in graph["nodes"] for inner in node.get("subgraphs", ())))


def round_trip(options: argparse.Namespace, symbol: Any, params: Arrays, inputs: Arrays, judge: Judge) -> None:
    stage = helper(options, "check_ops").stage
    shapes, dtypes = ({name: getattr(x, field) for name, x in inputs.items()} for field in ("shape", "dtype"))
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        try:
            graphc.Model(symbol, params).save(path, shapes, dtypes=dtypes, opset=options.opset)
        except graphc.MXNetError as error:
            named = str(error).partition("cannot be exported to ONNX")[2]
            if any(name in named for name in operators_in(json.loads(symbol.tojson()))):
                raise RefusedError(error) from None
            raise
        with stage("onnx.checker"):
            onnx.checker.check_model(path, full_check=True)
        for where, run in (("in ONNX Runtime", run_in_onnx_runtime), ("after import", run_imported)):
            try:
                judge(run(path, inputs))
            except Exception as error:
                raise AssertionError(f"{where}: {error}") from error


def check_model(options: argparse.Namespace, name: str) -> None:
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

    try:
        round_trip(options, symbol, params, inputs, judge)
    except RefusedError as error:
        raise AssertionError(f"no model may be refused: {error}") from None


def check_operator(options: argparse.Namespace, case: dict[str, Any], archive: Any) -> None:
    runner = helper(options, "check_ops")
    inputs, states = (
        {name: archive[f"{case['id']}/in/{name}"] for name in case[listing]}
        for listing in ("arguments", "auxiliary_states")
    )
    symbol = graphc.sym.load_json(json.dumps(case["symbol"]))
    args, aux = ({name: graphc.nd.array(x, dtype=x.dtype) for name, x in group.items()} for group in (inputs, states))
    own = [y.asnumpy() for y in symbol.bind(graphc.cpu(), args, grad_req="null", aux_states=aux).forward()]

    def judge(outputs: list[np.ndarray]) -> None:
        for i, (got, want) in enumerate(zip(outputs, own, strict=True)):
            runner.expect_close(f"output {i}", got, want, **case["tolerance"])

    round_trip(options, symbol, states, inputs, judge)


def verdict(name: str, check: Callable[..., None], *arguments: Any) -> Verdict:
    try:
        check(*arguments)
    except RefusedError as error:
        return Verdict(name, "refused", str(error))
    except Exception as error:  # noqa: BLE001  # Whatever it is, it fails this case alone.
        return Verdict(name, "FAIL", f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
    return Verdict(name, "ok")


def model_task(options: argparse.Namespace, name: str) -> list[Verdict]:
    return [verdict(f"models.{name}", check_model, options, name)]


def operator_task(options: argparse.Namespace, family: Path, cases: list[dict[str, Any]]) -> list[Verdict]:
    with np.load(family.with_suffix(".npz")) as archive:
        return [verdict(case["id"], check_operator, options, case, archive) for case in cases]


def tasks(options: argparse.Namespace) -> Iterator[Callable[[], list[Verdict]]]:
    """The models come first, because they take longest."""

    def chosen(name: str) -> bool:
        return any(part in name for part in options.k or [""])

    for file in sorted(options.folder.glob("models/*.case.json")):
        if chosen(f"models.{(name := file.name.removesuffix('.case.json'))}"):
            yield functools.partial(model_task, options, name)
    for family in sorted(options.folder.glob("ops/*.jsonl")):
        cases = map(json.loads, family.read_text("utf-8").splitlines())
        values = [case for case in cases if case["kind"] == "value" and chosen(case["id"])]
        for first in range(0, len(values), CASES_PER_TASK):
            yield functools.partial(operator_task, options, family, values[first : first + CASES_PER_TASK])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the conformance folder")
    parser.add_argument(
        "-k", action="append", metavar="SUBSTRING", help="only cases with this in their name; repeatable"
    )
    parser.add_argument("--opset", type=int, help="by default the exporter's own")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="how many processes to use")
    options = parser.parse_args()
    if not (work := list(tasks(options))):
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
    too_many = not options.k and counts["refused"] > MOST_REFUSED * operator_cases
    print(f"{counts['refused']} of {operator_cases} operator cases refused by name{', too many' * too_many}")
    failed = counts["FAIL"] + counts["refused"] * too_many
    print(f"{counts['ok']} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
