"""Compares graphc with a live MXNet 1.9.1 on random attributes and shapes.

    python tools/compare_with_mxnet.py PYTHON_WITH_MXNET [--draws 10] [-k SUBSTRING]

Each case comes from tests/support/operator_cases. graphc saves it as JSON, and both frameworks load that file and run
it in float32; optimizer steps are called through `nd` instead. Names, inferred shapes, outputs, gradients and states
must agree, but for the faults of MXNet's that mxnet_faults.py names.
"""

import argparse
import json
import os
import select
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import graphc
from mxnet_faults import RUNNING, excuse_for
from mxnet_worker import run
from operator_cases import GENERATORS, NOT_DIFFERENTIABLE, Case, draw_case
from operator_cases.updates import OPTIMIZER_STEP

NOT_COMPARED = "Custom", "_contrib_fake_quantize", "_contrib_fake_quantize_weight"
# Without these, MXNet's fusion, its threads and oneDNN add faults of their own.
REFERENCE_SETTINGS = {
    "MXNET_SUBGRAPH_BACKEND": "NONE",
    "MXNET_ENGINE_TYPE": "NaiveEngine",
    "MXNET_MKLDNN_ENABLED": "0",
    "MXNET_USE_MKLDNN_RNN": "0",
    "OMP_NUM_THREADS": "1",
}
PATIENCE = 60  # Seconds.


class Reference:
    """MXNet in a child process, which is replaced when it crashes or hangs."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._child: subprocess.Popen[str] | None = None

    def _answer(self) -> Any:
        assert self._child and self._child.stdout
        if not select.select([self._child.stdout], [], [], PATIENCE)[0]:
            return "it hangs"
        return json.loads(self._child.stdout.readline() or '"it crashes"')

    def run(self, folder: Path) -> tuple[dict[str, Any], str | None]:
        if self._child is None:
            self._child = subprocess.Popen(
                [self._python, str(Path(__file__).with_name("mxnet_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=os.environ | REFERENCE_SETTINGS,
            )
            if (version := self._answer()) != "1.9.1":
                raise SystemExit(f"{self._python} must be able to import MXNet 1.9.1, but its answer is: {version}")
        (saved := folder / "results.npz").unlink(missing_ok=True)
        print(folder, file=self._child.stdin, flush=True)
        if (error := self._answer()) in ("it hangs", "it crashes"):
            self.close()
        return dict(np.load(saved)) if saved.exists() else {}, error

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()
            self._child = None


def mismatch(ours: Any, theirs: Any, case: Case) -> str | None:
    if ours.dtype.kind == "U":
        return None if np.array_equal(ours, theirs) else f"{ours} against {theirs}"
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{ours.dtype} {ours.shape} against {theirs.dtype} {theirs.shape}"
    if case.is_random:
        return None
    has_halves = any(x.dtype == np.float16 for x in case.inputs)  # MXNet keeps some partial results in float16.
    tolerance = 0 if ours.dtype.kind != "f" else 1e-3 if has_halves else 1e-4
    scale = max(1.0, float(np.abs(ours[np.isfinite(ours)]).max(initial=0)))
    wrong = ~np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} differ, such as {ours[wrong][:3]} against {theirs[wrong][:3]}"


def differences(case: Case, is_train: bool, reference: Reference, folder: Path) -> Iterator[tuple[str, str]]:
    """What differs, and how, with graphc's side first."""
    job = {"is_train": is_train, "differentiated": case.differentiated() if is_train else [], "live": case.live_outputs}
    if NOT_DIFFERENTIABLE.get(case.name) == OPTIMIZER_STEP:  # MXNet cannot bind most of these.
        job["call"] = case.name, case.attrs, [f"x{i}" for i in case.weights]
    (folder / "job.json").write_text(json.dumps(job))
    np.savez(folder / "inputs.npz", **case.arrays(np.float32))
    ours: dict[str, Any] = {}
    try:
        case.symbol().save(folder / "symbol.json")
        run(graphc, folder, ours)
    except Exception as problem:  # noqa: BLE001 - reported as a difference
        yield "graphc's error", f"{type(problem).__name__}: {problem}"
        return
    theirs, error = reference.run(folder)
    if error and job["differentiated"]:
        (folder / "job.json").write_text(json.dumps(job | {"differentiated": []}))
        theirs, forward_error = reference.run(folder)
        if not forward_error:
            yield "MXNet's error in backward", error
        error = forward_error
    for what in [what for what in ours if what in theirs]:
        if how := mismatch(ours[what], theirs[what], case):
            yield what, how
    if error:
        yield "MXNet's error", error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has MXNet 1.9.1")
    parser.add_argument("--draws", type=int, default=10, help="cases for each operator; every fourth is inference")
    parser.add_argument("--seed", type=int, default=0, help="the seed of each operator's first case")
    parser.add_argument("-k", action="append", help="only the operators whose names hold this; may be repeated")
    options = parser.parse_args()
    names = [
        name for name in GENERATORS if name not in NOT_COMPARED and any(part in name for part in options.k or [""])
    ]
    reference, tally, known = Reference(options.python), Counter[str](), Counter[str]()
    try:
        for name in names:
            for seed in range(options.seed, options.seed + options.draws):
                case = draw_case(name, seed)
                if fault := excuse_for(case, RUNNING):
                    known[fault] += 1
                    tally["cannot run in MXNet"] += 1
                    continue
                with tempfile.TemporaryDirectory() as folder:
                    found = list(differences(case, seed % 4 != 3, reference, Path(folder)))
                faults = [excuse_for(case, what) for what, _ in found]
                known.update({fault for fault in faults if fault})
                tally["differ" if None in faults else "show a known fault of MXNet's" if found else "agree"] += 1
                if None in faults:
                    lines = (f"  {what}: {how}" for (what, how), fault in zip(found, faults, strict=True) if not fault)
                    print(f"seed {seed} of {case}", *lines, sep="\n", flush=True)
    finally:
        reference.close()
    for fault, count in sorted(known.items()):
        print(f"known, in {count} cases: {fault}")
    print(f"{len(names)} operators, {tally.total()} cases:", ", ".join(f"{n} {kind}" for kind, n in tally.items()))
    return int(tally["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
