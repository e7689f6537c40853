"""Find the first layer that makes NaN or infinity, or differs from the interpreter.

The model runs once, with the kernels that `run` uses. Inputs are random unless
--input gives them. To check a script, run it with GRAPHC_CHECK=nan,interpreter.
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from graphc._checks import INTERPRETER, KINDS, NAN, CheckError
from graphc._checks.comparing import logging_comparisons
from graphc._cli import feeding, options
from graphc._cli.console import Report, shape_text, shortened, table, working

EXAMPLES = """
graphc check model.onnx --input batch.npz
graphc check resnet-symbol.json --shape 1,3,224,224 --only interpreter --tolerance 1e-5
"""

_ROWS_SHOWN, _WIDEST_TEXT = 5, 70


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    feeding.add_input_option(parser, feeding.IN_PLACE_OF_RANDOM)
    parser.add_argument("--only", choices=KINDS, help="make one of the two checks")
    share = "the difference allowed, as a share of a tensor's largest value (default: 0.001; for float16, 0.02)"
    parser.add_argument("--tolerance", type=options.positive_number, metavar="T", help=share)
    parser.add_argument("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")


@contextmanager
def _environment(**settings: str) -> Iterator[None]:
    before = {name: os.environ.get(name, "") for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        os.environ.update(before)


def execute(args: argparse.Namespace) -> Report:
    model = options.load_model(args)
    arrays = feeding.arrays_for(options.stated_inputs(model, args), args)
    report: Report = {"checks": [args.only] if args.only else list(KINDS)}
    tolerance = {"GRAPHC_CHECK_TOLERANCE": str(args.tolerance)} if args.tolerance else {}
    with _environment(GRAPHC_CHECK=",".join(report["checks"]), **tolerance), logging_comparisons() as compared:
        compiled = feeding.compile_for(model, arrays, args, args.threads)
        try:
            with working("Checking"):
                compiled(arrays)
        except CheckError as error:
            report |= {"error": str(error), "layer": error.layer}
    return report | {"compared": [comparison._asdict() for comparison in compared]}


def describe(report: Report) -> list[str]:
    if "error" in report:
        return [f"The first fault is in {report['layer']!r}."]
    lines = ["No layer makes a NaN or an infinity that reaches an output."] if NAN in report["checks"] else []
    if INTERPRETER in report["checks"]:
        largest = sorted(report["compared"], key=lambda x: -x["difference"])[:_ROWS_SHOWN]
        rows = [
            (f"{x['difference']:.1e}", shape_text(x["shape"]), shortened(", ".join(x["layers"]), _WIDEST_TEXT))
            for x in largest
        ]
        lines.append(f"All {len(report['compared']):,} stored tensors agree with the interpreter. The farthest:")
        lines += table([("difference", "shape", "layers"), *rows])
    return lines
