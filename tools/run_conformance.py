"""Run every conformance group that graphc has delivered, several at a time, and fail on any case not excused here.

python tools/run_conformance.py ../shared/conformance
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A case's name, and for a script the first result that differs, so that all before it are still checked.
EXCUSED = {
    r"module_data_parallel: push_updates": "it records that MXNet's kvstore loses a weight; see docs/migrating.md",
    r"module_super_resolution: params": "it records MXNet's wrong gradient of PReLU's slope; see docs/migrating.md",
    r"optimizers\.mp_lamb_update_phase2\.01": "it records that MXNet never writes weight32; see docs/migrating.md",
}


def jobs(folder: Path, ctx: str) -> list[list[str]]:
    """The longest come first, so that the cores finish together."""
    families = sorted(folder.glob("ops/*.jsonl"), key=lambda path: -path.stat().st_size)
    models = [["check_models.py", "--tag", tag, "--ctx", ctx] for tag in ("core", "extended")]
    operators = [["check_ops.py", "--family", x.stem, "--ctx", ctx] for x in families]
    return [*models, *([["check_scripts.py"], ["check_files.py"]] if ctx == "cpu" else []), *operators]


def run(folder: Path, job: list[str]) -> tuple[int, int, int]:
    """The numbers of cases that passed, failed and were excused."""
    command = [sys.executable, str(folder / job[0]), *job[1:]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    totals = re.search(r"^(\d+) passed, (\d+) failed$", done.stdout, re.MULTILINE)
    if totals is None:
        print(f"{' '.join(job)} did not finish:\n{done.stdout}{done.stderr}", flush=True)
        return 0, 1, 0
    report, excused = [], 0
    for line in re.findall(r"^FAIL .*", done.stdout, re.MULTILINE):
        name = line.split()[1]
        reason = next((why for names, why in EXCUSED.items() if re.match(rf"FAIL ({names})\b", line)), None)
        excused += reason is not None
        report.append(f"  {name} is left out: {reason}" if reason else f"  {line}")
    print(f"{' '.join(job)}: {totals[1]} of {int(totals[1]) + int(totals[2])}", *report, sep="\n", flush=True)
    return int(totals[1]), int(totals[2]) - excused, excused


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ctx", choices=("cpu", "gpu"), default="cpu", help="a GPU runs the operators and the models")
    options = parser.parse_args()
    folder, chosen = options.folder, jobs(options.folder, options.ctx)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        passed, failed, excused = map(sum, zip(*pool.map(lambda job: run(folder, job), chosen), strict=True))
    print(f"conformance: {passed} passed, {failed} failed, {excused} skipped")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
