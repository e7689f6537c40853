"""Runs the node cases of onnx's backend suite through `graphc.onnx.backend`.

    python tests/support/node_cases.py [-k REGEX] [-j PROCESSES] [--trace] [--table docs/onnx-operators.md]

onnx generates the cases, which takes a while, so they are kept in `build/`.
"""

import argparse
import functools
import json
import multiprocessing
import os
import re
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from graphc._ops.onnx.base import DEFINITIONS, DTYPES
from graphc.base import MXNetError
from graphc.onnx import backend
from graphc_runtime.files import write_atomically

STORE = Path(__file__).parents[2] / "build" / f"node-cases-{onnx.__version__}.npz"


def _plain(value):
    """A numpy array of an ordinary type, or None for a sequence, a string, a float8 and the like."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) and value.dtype in DTYPES.values() else None


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    index, arrays = {}, {}
    for case in cases:
        ((inputs, outputs),) = case.data_sets
        values = [_plain(value) for value in (*inputs, *outputs)]
        ordinary = all(value is not None for value in values)
        nodes = case.model.graph.node
        index[case.name] = {"inputs": len(inputs), "outputs": len(outputs), "ordinary": ordinary}
        index[case.name] |= {"rtol": case.rtol, "atol": case.atol, "op": nodes[0].op_type if len(nodes) == 1 else None}
        arrays[case.name] = np.frombuffer(case.model.SerializeToString(), np.uint8)
        arrays |= {f"{case.name} {i}": value for i, value in enumerate(values) if ordinary}
    STORE.parent.mkdir(exist_ok=True)
    with write_atomically(STORE) as stream:
        np.savez(stream, index=np.array(json.dumps(index)), **arrays)


@functools.cache
def _store():
    if not STORE.exists():
        _generate()
    return np.load(STORE)


@functools.cache
def cases():
    return json.loads(_store()["index"].item())


def load(name):
    """The model, its inputs and the outputs that it must give."""
    case = cases()[name]
    values = [_store()[f"{name} {i}"] for i in range(case["inputs"] + case["outputs"])]
    return onnx.load_from_string(_store()[name].tobytes()), values[: case["inputs"]], values[case["inputs"] :]


def failure(name, trace=False):
    """Why a case fails by the suite's own comparison, or None."""
    case = cases()[name]
    if not case["ordinary"]:
        return "it has sequences, optionals, strings or narrow number formats"
    model, inputs, expected = load(name)
    try:
        for found, wanted in zip(backend.prepare(model).run(inputs), expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (
                f"got {found.dtype} {found.shape} instead of {wanted.dtype} {wanted.shape}"
            )
            np.testing.assert_allclose(found, wanted, rtol=case["rtol"], atol=case["atol"])
    except Exception as error:  # noqa: BLE001  # One case must not end the run.
        kind = (
            "refused" if isinstance(error, MXNetError) else "wrong" if isinstance(error, AssertionError) else "crashed"
        )
        return f"{kind}: {traceback.format_exc() if trace else ' '.join(str(error).split())[:300]}"
    return None


def run(pattern="", processes=1, trace=False):
    """The failure of each case whose name matches, or None."""
    names = [name for name in cases() if re.search(pattern, name)]
    check = functools.partial(failure, trace=trace)
    if processes == 1:
        return {name: check(name) for name in names}
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        return dict(zip(names, pool.map(check, names, chunksize=16), strict=True))


def table(results):
    """The support table in Markdown."""
    tried = Counter(cases()[name]["op"] for name in results if cases()[name]["ordinary"])
    passed = Counter(cases()[name]["op"] for name, why in results.items() if why is None)
    rows, missing = [], []
    for schema in sorted(onnx.defs.get_all_schemas(), key=lambda schema: (schema.domain, schema.name)):
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        direct = (schema.domain, schema.name) in DEFINITIONS or name == "Constant"
        if direct or passed[schema.name]:  # A function body counts only if it is seen to work.
            how = "directly" if direct else "by its function body"
            rows.append(f"| {name} | {how} | {passed[schema.name]} of {tried[schema.name]} |")
        else:
            missing.append(name)
    microsoft = sorted(name for domain, name in DEFINITIONS if domain == "com.microsoft")
    ordinary = sum(tried.values())
    summary = (
        f"**{sum(passed.values()):,} of the {len(results):,}** node cases in the backend suite of onnx "
        f"{onnx.__version__} pass, at the suite's own\ntolerances, with inputs fed at run time to generated code. "
        f"{ordinary:,} of the cases have only tensors of ordinary types\n(booleans, integers of 8 to 64 bits, float16, "
        "float32 and float64); the others count as failures. The table counts\nthe cases of one node with such types."
    )
    lines = [
        "# ONNX operators that graphc imports",
        "",
        "Generated by `python tests/support/node_cases.py --table docs/onnx-operators.md`.",
        "",
        summary,
        "",
        "| operator | lowered | cases passed |",
        "|---|---|---|",
        *rows,
        "",
        f"From `com.microsoft`: {', '.join(microsoft)}.",
        "",
        f"Not supported: {', '.join(missing)}.",
    ]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", metavar="REGEX", help="run the cases whose names match")
    parser.add_argument("-j", default=1, type=int, metavar="PROCESSES")
    parser.add_argument("--trace", action="store_true", help="show tracebacks")
    parser.add_argument("--table", type=Path, help="write the support table here")
    options = parser.parse_args()
    os.environ.setdefault("GRAPHC_NUM_THREADS", "1")
    results = run(options.k, options.j, options.trace)
    for name, why in results.items():
        if why and cases()[name]["ordinary"]:
            print(f"{name}: {why}")
    ordinary = sum(cases()[name]["ordinary"] for name in results)
    print(f"{list(results.values()).count(None)} of {len(results)} pass; {ordinary} have only ordinary types")
    if options.table:
        options.table.write_text(table(results))


if __name__ == "__main__":
    main()
