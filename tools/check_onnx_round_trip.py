"""Exports the conformance models and operator cases to ONNX, and runs them in ONNX Runtime and again after import.

    python tools/check_onnx_round_trip.py CONFORMANCE_FOLDER [-k SUBSTRING] [--opset N] [--jobs N]

Every file must pass `onnx.checker` with `full_check`. A model must give the outputs recorded from MXNet. A `value` case
of the operator corpus must give graphc's own inference result, to the case's tolerance, or else be refused by an error
that names its operator; one case in ten may be. Cases are named `models.lenet` and `pooling.Pooling.01`.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import graphc
from conformance_cases import (
    Arrays,
    Judge,
    RefusedError,
    Verdict,
    helper,
    model_case,
    new_parser,
    operator_case,
    run_all,
    verdict,
)
from graphc._ops import REGISTRY

MOST_REFUSED = 0.1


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
    try:
        round_trip(options, *model_case(options, name))
    except RefusedError as error:
        raise AssertionError(f"no model may be refused: {error}") from None


def check_operator(options: argparse.Namespace, case: dict[str, Any], archive: Any) -> None:
    runner = helper(options, "check_ops")
    inputs, states = operator_case(case, archive)
    symbol = graphc.sym.load_json(json.dumps(case["symbol"]))
    args, aux = ({name: graphc.nd.array(x, dtype=x.dtype) for name, x in group.items()} for group in (inputs, states))
    own = [y.asnumpy() for y in symbol.bind(graphc.cpu(), args, grad_req="null", aux_states=aux).forward()]

    def judge(outputs: list[np.ndarray]) -> None:
        for i, (got, want) in enumerate(zip(outputs, own, strict=True)):
            runner.expect_close(f"output {i}", got, want, **case["tolerance"])

    round_trip(options, symbol, states, inputs, judge)


def model_task(options: argparse.Namespace, name: str) -> list[Verdict]:
    return [verdict(f"models.{name}", check_model, options, name)]


def operator_task(options: argparse.Namespace, family: Path, cases: list[dict[str, Any]]) -> list[Verdict]:
    with np.load(family.with_suffix(".npz")) as archive:
        return [verdict(case["id"], check_operator, options, case, archive) for case in cases]


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--opset", type=int, help="by default the exporter's own")
    options = parser.parse_args()
    counts, operator_cases = run_all(parser, options, model_task, operator_task)
    too_many = not options.k and counts["refused"] > MOST_REFUSED * operator_cases
    print(f"{counts['refused']} of {operator_cases} operator cases refused by name{', too many' * too_many}")
    failed = counts["FAIL"] + counts["refused"] * too_many
    print(f"{counts['ok']} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
