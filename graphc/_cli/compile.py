"""Compile a model to a shared library or a static archive, and its C header.

A name in a shape, as in --shape N,3,H,W, leaves that size free. If the library
runs on this machine, it must give the model's outputs, on random inputs or on
those of --input, before any file is written.
"""

import argparse
import ast
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import graphc
import graphc_runtime
from graphc._cli import feeding, options
from graphc._cli.console import Report, UsageError, quantity, shape_text, table, working
from graphc._cli.files import Array
from graphc._models.interface import TensorInfo
from graphc_runtime.c_api import BAD_SHAPE, UNSUPPORTED_CPU

if TYPE_CHECKING:  # It loads LLVM, which most commands can do without.
    from graphc._library.assembly import Interface

EXAMPLES = """
graphc compile resnet-symbol.json --shape data=1,3,224,224 -o libresnet.so
graphc compile bert.onnx --typical batch=8,sequence=64 --target x86-64 -o libbert.so
graphc compile net.onnx --target aarch64 --glibc 2.28 --weights net.weights -o libnet.a
graphc compile mlp-symbol.json --shape N,784 --train --optimizer adam -o libmlp.so
"""

_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2  # Of the largest output. Another CPU level sums in another order.


def _pairs(text: str) -> dict[str, str]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(key.strip() and value.strip() for key, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not like NAME=VALUE,NAME=VALUE")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _sizes(text: str) -> dict[str, int]:
    return {name: options.whole_number(1)(size) for name, size in _pairs(text).items()}


def _settings(text: str) -> dict[str, Any]:
    settings = {}
    for name, value in _pairs(text).items():
        with suppress(ValueError, SyntaxError):
            settings[name] = ast.literal_eval(value.capitalize())
        if not isinstance(settings.get(name), int | float):
            raise argparse.ArgumentTypeError(f"{name} is {value!r}; give a number, true or false")
    return settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="libNAME.so, or libNAME.a for an archive")
    options.add_model_options(parser)
    add = parser.add_argument_group("the library").add_argument
    add("--name", help="what its functions' names start with (default: the file's NAME)")
    levels = "host (the default), x86-64-v1 to x86-64-v4, several to choose from at load, x86-64 for those, or aarch64"
    add("--target", default="host", metavar="LEVEL[,LEVEL]", help=levels)
    add("--typical", type=_sizes, action="append", metavar="N=8[,L=64]", help="free sizes to be fastest at; repeatable")
    add("--threads", type=options.whole_number(1), metavar="N", help="the thread count to be fastest at")
    add("--weights", metavar="FILE", help="put the weights in this file, which the library maps")
    add("--glibc", metavar="2.17", help="the oldest glibc to load with")
    add("--mxpred", action="store_true", help="also export MXNet's MXPred calls")
    checking = parser.add_mutually_exclusive_group()
    checking.add_argument(
        "-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help="data for the check"
    )
    checking.add_argument("--no-check", action="store_true", help="do not compare the library with the model")
    add = parser.add_argument_group("training").add_argument
    add("--train", action="store_true", help="add a training step, and calls to read and write parameters")
    add("--optimizer", metavar="NAME", help="as for Module (default: sgd)")
    add("--optimizer-params", type=_settings, metavar="learning_rate=0.1[,wd=1e-4]", help="its settings")
    add("--loss", metavar="KIND", help="for a model with no loss head: cross-entropy, squared-error or output")
    add("--freeze", action="append", default=[], metavar="NAME", help="parameters to leave alone; * matches any text")


def execute(args: argparse.Namespace) -> Report:
    from graphc._library import Options, export

    model = options.load_model(args)
    known = {"", *(info.name for info in model.inputs)}
    labels = {name: shape for name, shape in args.shape or () if args.train and name not in known}
    args.shape = [(name, shape) for name, shape in args.shape or () if name not in labels]
    stated = options.stated_inputs(model, args)
    if unsized := [x for x in stated if x.shape is None and x.name in model._network.variables]:
        raise UsageError(options.missing_shape(unsized[0]))
    shapes = {name: shape for name, shape, _ in stated if shape is not None}
    inputs = model._inputs_with(shapes, options.by_input("--dtype", args.dtype, stated))
    given = feeding.read_inputs(args.input, inputs, args)

    report: Report = {"difference": None, "not_checked": "--no-check" if args.no_check else "it is for another CPU"}

    def check(library: Path, weights: Path | None, interface: "Interface") -> None:
        report.update(difference=_largest_difference(model, given, library, weights, interface))

    freeze = [name.strip() for names in args.freeze for name in names.split(",")]
    building = args.name, args.target, args.threads, args.typical, args.weights, args.glibc, args.mxpred
    chosen = Options(*building, args.train, args.optimizer, args.optimizer_params, args.loss, freeze, labels)
    with working("Compiling"):
        done = export(model, inputs, args.output, chosen, None if args.no_check else check)
    files = filter(None, (done.library, done.header, done.weights))
    ports = {kind: getattr(done.interface, kind) for kind in ("inputs", "labels", "outputs")}
    return {
        "files": [{"path": str(file), "bytes": file.stat().st_size} for file in files],
        **{key: getattr(done, key) for key in ("name", "targets", "glibc", "linker", "limits", "weight_bytes")},
        **{kind: [x._asdict() | {"dtype": x.dtype.name} for x in found] for kind, found in ports.items()},
        "typical": done.interface.typical,
        "difference": report["difference"],
        "not_checked": report["not_checked"] if report["difference"] is None else None,
    }


def _largest_difference(
    model: graphc.Model,
    given: Mapping[str, Array],
    path: Path,
    weights: Path | None,
    interface: "Interface",
) -> float | None:
    """As a share of the largest output. None if this CPU cannot run the library."""
    try:
        library = graphc_runtime.load(path, weights=weights, seed=0)
    except graphc_runtime.LibraryError as error:
        if error.status != UNSUPPORTED_CPU:
            raise
        return None
    library.close()
    ports = {port.name: port for port in interface.inputs}
    shapes, dtypes = ({name: port[field] for name, port in ports.items()} for field in (1, 2))
    compiled = graphc.compile(model, shapes, dtypes=dtypes)  # type: ignore[arg-type]
    infos = options.with_shapes([TensorInfo(*port) for port in ports.values()], {k: x.shape for k, x in given.items()})
    typical, worst = interface.typical, 0.0
    for sizes in [typical, {name: size + 1 for name, size in typical.items()}][: 1 if given or not typical else 2]:
        sized = [x._replace(shape=tuple(sizes.get(str(n), n) for n in x.shape or ())) for x in infos]
        arrays = feeding.with_random_inputs(sized, given)
        try:
            with graphc_runtime.load(path, weights=weights, seed=0) as library:
                outputs = library(arrays)
        except graphc_runtime.LibraryError as error:
            if sizes is not typical and error.status == BAD_SHAPE:
                break
            raise graphc.MXNetError(
                f"The check failed: {error} Give it data with --input, or pass --no-check."
            ) from None
        graphc.random.seed(0)
        for port, got, wanted in zip(interface.outputs, outputs, compiled(arrays), strict=True):
            worst = max(worst, difference := _difference(got, wanted))
            if difference > (_HALF_TOLERANCE if np.float16 in (got.dtype, *dtypes.values()) else _TOLERANCE):
                raise graphc.MXNetError(
                    f"The library's {port.name!r} differs from the model's by {difference:.2g} of its largest value, "
                    "so nothing was written. If it ranks or rounds, try real data with --input, or pass --no-check."
                )
    return worst


def _difference(got: Array, wanted: Array) -> float:
    a, b = got.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(b)
    if a.shape != b.shape or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return np.inf
    error = np.nan_to_num(np.abs(a[finite] - b[finite]), nan=np.inf, posinf=np.inf).max(initial=0)
    return float(error and error / max(np.abs(b[finite]).max(), 1e-30))


def describe(report: Report) -> list[str]:
    rows = [("wrote", f"{file['path']} ({quantity(file['bytes'], 'B')})") for file in report["files"]]
    for kind in "input", "label", "output":
        rows += [(kind, f"{x['name']}: {x['dtype']} {shape_text(x['shape'])}") for x in report[f"{kind}s"]]
    rows += [("needs", ", ".join(report["limits"]))] * bool(report["limits"])
    rows += [("fastest at", ", ".join(f"{k} = {n}" for k, n in report["typical"].items()))] * bool(report["typical"])
    system = f"; glibc {report['glibc']} or later" if report["glibc"] else ""
    rows += [("runs on", f"{', '.join(report['targets'])}{system}"), ("functions", f"{report['name']}_*")]
    if report["difference"] is None:
        rows.append(("not checked", report["not_checked"]))
    else:
        rows.append(("checked", f"differs from the model by {report['difference']:.2g} of the largest output"))
    return [line.removeprefix("  ") for line in table(rows)]
