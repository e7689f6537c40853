"""Compiles the conformance models and operator cases to libraries, and runs those.

    python tools/check_libraries.py CONFORMANCE_FOLDER [-k SUBSTRING] [--every N] [--target LEVEL] [--jobs N]
    GRAPHC_CUDA=simulator python tools/check_libraries.py CONFORMANCE_FOLDER --target cuda --every 10 --models lenet,mlp

A model must give the outputs recorded from MXNet. A `value` case of the operator corpus must give the JIT's inference
result, and the recorded one if that is from inference too. Only a case whose shapes depend on data may be refused.
Twenty cases share one library. They are named `models.lenet` and `pooling.Pooling.01`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import graphc
import graphc_runtime
from conformance_cases import (
    Arrays,
    RefusedError,
    Verdict,
    helper,
    model_case,
    new_parser,
    operator_case,
    run_all,
    verdict,
)

Case = dict[str, Any]


def compiled_for(symbol: Any, params: Arrays, inputs: Arrays) -> graphc.Compiled:
    shapes, dtypes = ({name: getattr(x, field) for name, x in inputs.items()} for field in ("shape", "dtype"))
    return graphc.compile(graphc.Model(symbol, params), shapes, dtypes=dtypes)


def run_exported(options: argparse.Namespace, compiled: graphc.Compiled, inputs: Arrays) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        compiled.export_library(path := Path(folder, "libcase.so"), target=options.target)
        with graphc_runtime.load(path) as library:
            return library(inputs)


def check_model(options: argparse.Namespace, name: str) -> None:
    symbol, params, inputs, judge = model_case(options, name)
    judge(run_exported(options, compiled_for(symbol, params, inputs), inputs))


def check_operators(options: argparse.Namespace, cases: list[Case], archive: Any) -> None:
    symbols, inputs, states = [], {}, {}
    for case in cases:
        graph = case["symbol"] | {"nodes": [x | {"name": f"{case['id']} {x['name']}"} for x in case["symbol"]["nodes"]]}
        symbols.append(graphc.sym.load_json(json.dumps(graph)))
        for merged, arrays in zip((inputs, states), operator_case(case, archive), strict=True):
            merged |= {f"{case['id']} {name}": x for name, x in arrays.items()}
    if options.prepared:
        inputs, states = {}, states | inputs
    compiled = compiled_for(graphc.sym.Group(symbols), states, inputs)
    try:
        outputs = run_exported(options, compiled, inputs)
    except NotImplementedError as error:
        raise (error if any(case["infer_shape"] for case in cases) else RefusedError(error)) from None
    expect_close = helper(options, "check_ops").expect_close
    owners = [(case, i) for case in cases for i in range(len(case["outputs"]))]
    for (case, i), got, own in zip(owners, outputs, compiled(inputs), strict=True):
        expect_close(f"output {i} beside the JIT's", got, own, **case["tolerance"])
        if not case["is_train"]:
            expect_close(f"output {i} beside MXNet's", got, archive[f"{case['id']}/out/{i}"], **case["tolerance"])


def model_task(options: argparse.Namespace, name: str) -> list[Verdict]:
    is_chosen = options.models is None or name in options.models.split(",")
    return [verdict(f"models.{name}", check_model, options, name)] if is_chosen else []


def operator_task(options: argparse.Namespace, family: Path, cases: list[Case]) -> list[Verdict]:
    """A batch that fails is halved until its culprits stand alone."""
    with np.load(family.with_suffix(".npz")) as archive:
        whole = verdict(cases[0]["id"], check_operators, options, cases, archive)
    if whole.outcome == "ok" or len(cases) == 1:
        return [whole._replace(name=case["id"]) for case in cases]
    middle = len(cases) // 2
    halves = operator_task(options, family, cases[:middle]) + operator_task(options, family, cases[middle:])
    if all(x.outcome == "ok" for x in halves):
        halves[0] = whole._replace(detail=f"with the {len(cases) - 1} cases after it: {whole.detail}")
    return halves


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--target", default="host", help="a level that this machine runs, or cuda")
    parser.add_argument("--models", help="only these models, with commas between; the simulator is slow on large ones")
    parser.add_argument("--prepared", action="store_true", help="make operators' inputs parameters, as weights are")
    counts, _ = run_all(parser, parser.parse_args(), model_task, operator_task)
    print(f"{counts['ok']} passed, {counts['FAIL']} failed, {counts['refused']} refused for shapes that data decides")
    return int(counts["FAIL"] > 0)


if __name__ == "__main__":
    sys.exit(main())
