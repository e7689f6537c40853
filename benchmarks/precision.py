"""The accuracy of examples/digits.py in mixed precision, beside float32. Exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Report

EXAMPLE = Path(__file__).parents[1] / "examples" / "digits.py"
MOST_POINTS = 0.5


def accuracy(precision: str, seed: int) -> float:
    """In percent."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(EXAMPLE), f"--precision={precision}", f"--seed={seed}", f"--prefix={folder}/net"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode or not (found := re.search(r"digits: ([\d.]+)%", done.stdout)):
        sys.exit(f"{EXAMPLE.name} failed in {precision}:\n{done.stderr[-2000:]}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="runs in each precision (default: %(default)s)")
    seeds, report = range(parser.parse_args().seeds), Report()
    table = report.table("accuracy (%)", *(f"seed {seed}" for seed in seeds), "mean")
    for precision in "float32", "float16", "bfloat16":
        runs = [accuracy(precision, seed) for seed in seeds]
        table.add(precision, *runs, statistics.mean(runs))
    plain, *others = table.column("mean")
    print()
    for precision, mean in zip(("float16", "bfloat16"), others, strict=True):
        report.target(f"{precision}: points from float32", abs(mean - plain), "at most", MOST_POINTS)
        print(report.targets[-1].name, *report.targets[-1].cells(), sep="   ")
    sys.exit(not all(target.met for target in report.targets))


if __name__ == "__main__":
    main()
