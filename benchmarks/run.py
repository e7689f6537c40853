"""Measure graphc beside its peers, and print each figure beside its target. Exits with 1 if one is missed.

A workload's name is its section, any table, and its model, as in "inference batch16 resnet50". -k takes parts of it:

  inference  single, batch16, onethread, others, zoo
  training   mlp, lenet, resnet20, lstm
  gluon      hybridized, eager; the models of training
  eager      calls
  quantized  resnet50, minilm, mobilenetv2
  matmul     square, skinny, odd, transposed, batched
  startup    resnet50, minilm, zoo, import, call
  memory     the models of inference and training
  serving    mixed_lengths, compiling, subnormal, busy, idle
  sizes      images, unrolled
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import harness
from report import MOST_DISTURBANCE, Report
from sections import eager, gluon, inference, matmul, memory, quantized, serving, sizes, startup, training

SECTIONS = inference, training, matmul, startup, memory, serving, sizes
ON_REQUEST = gluon, eager, quantized  # They would take a run past twelve minutes.
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torch": "PyTorch", "numpy": "numpy"}


def versions(args: argparse.Namespace) -> str:
    found = []
    for package, name in PEERS.items():
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(package)}")
    if not args.alone:
        code = "from importlib import metadata; print(metadata.version('mxnet'))"
        asked = subprocess.run([args.mxnet_python, "-c", code], capture_output=True, text=True, check=False)
        found += [f"MXNet {asked.stdout.strip()}"] * (asked.returncode == 0)
    return ", ".join(found)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--json", type=Path, default=harness.KEPT / "results.json", help="(default: %(default)s)")
    parser.add_argument(
        "--all", action="store_true", help="also run gluon, eager and quantized, which otherwise need -k"
    )
    args = harness.parse_arguments(__doc__, parser)
    args.json.parent.mkdir(parents=True, exist_ok=True)
    about = {"method": harness.describe_method(args), "versions": versions(args), "chosen": args.k, "alone": args.alone}
    reports: dict[str, Report] = {}
    for section in (*SECTIONS, *ON_REQUEST) if args.k or args.all else SECTIONS:
        report, start, others = Report(), time.monotonic(), harness.cpu_seconds_of_others()
        try:
            section.measure(args, report)
        except SystemExit as failure:  # An engine failed or gave a wrong result. The other sections may still work.
            report.error = str(failure)
            print(f"\n{failure}", file=sys.stderr)
        report.tables, report.seconds = [table for table in report.tables if table.rows], time.monotonic() - start
        report.disturbance = (harness.cpu_seconds_of_others() - others) / (report.seconds * harness.CORES)
        if report.tables or report.targets or report.error:
            reports[section.__name__.rpartition(".")[2]] = report
            sections = {name: asdict(report) for name, report in reports.items()}
            args.json.write_text(json.dumps(about | {"sections": sections}, indent=1))
    if not reports:
        print(f"No workload matches {args.k!r}; --help lists them.")
        return

    targets = [target for report in reports.values() for target in report.targets]
    print()
    for target in targets:
        figure, bound, verdict = target.cells()
        print(f"{target.name:<62} {figure:>8}   {bound:<16} {verdict}")
    failed = [name for name, report in reports.items() if report.error]
    print(*(f"{name}: FAILED, see above" for name in failed), "", about["method"], about["versions"], sep="\n")
    print(", ".join(f"{name} took {report.seconds:.0f} s" for name, report in reports.items()) + f". Wrote {args.json}")
    for name, report in reports.items():
        if report.disturbance > MOST_DISTURBANCE:
            print(f"Warning: other processes took {report.disturbance:.0%} of the cores during {name}.")
    sys.exit(bool(failed) or not all(target.met for target in targets))


if __name__ == "__main__":
    main()
