"""Compile a model to a shared library or a static archive, and its C header.

A name in a shape, as in --shape N,3,H,W, leaves that size free. If the library
runs on this machine, it must give the model's outputs, on random inputs or on
those of --input, before any file is written.
"""

import argparse
import ast
from contextlib import suppress
from dataclasses import fields
from typing import Any

from graphc._cli import feeding, options, saving
from graphc._cli.console import Report, UsageError, quantity, shape_text, table, working

EXAMPLES = """
graphc compile resnet-symbol.json --shape data=1,3,224,224 -o libresnet.so
graphc compile bert.onnx --typical batch=8,sequence=64 --target x86-64 -o libbert.so
graphc compile net.onnx --target aarch64 --glibc 2.28 --weights net.weights -o libnet.a
graphc compile net.onnx --target cuda -o libnet.so
graphc compile mlp-symbol.json --shape N,784 --train --optimizer adam -o libmlp.so
"""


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
    levels = "host (the default), x86-64-v1 to x86-64-v4, aarch64, sm_75 to sm_90, several to choose from at load, "
    levels += "or x86-64 or cuda for the usual ones"
    add("--target", default="host", metavar="LEVEL[,LEVEL]", help=levels)
    add("--typical", type=_sizes, action="append", metavar="N=8[,L=64]", help="free sizes to be fastest at; repeatable")
    add("--threads", type=options.whole_number(1), metavar="N", help="the thread count to be fastest at")
    add("--weights", metavar="FILE", help="put the weights in this file, which the library maps")
    add("--glibc", metavar="2.17", help="the oldest glibc to load with")
    add("--mxpred", action="store_true", help="also export MXNet's MXPred calls")
    checking = parser.add_mutually_exclusive_group()
    feeding.add_input_option(checking, "data for the check")
    checking.add_argument("--no-check", action="store_true", help="do not compare the library with the model")
    add = parser.add_argument_group("training").add_argument
    add("--train", action="store_true", help="add a training step, and calls to read and write parameters")
    add("--optimizer", metavar="NAME", help="as for Module (default: sgd)")
    add("--optimizer-params", type=_settings, metavar="learning_rate=0.1[,wd=1e-4]", help="its settings")
    add("--loss", metavar="KIND", help="for a model with no loss head: cross-entropy, squared-error or output")
    add("--freeze", action="append", default=[], metavar="NAME", help="parameters to leave alone; * matches any text")


def execute(args: argparse.Namespace) -> Report:
    from graphc._cli.library_check import LibraryCheck
    from graphc._library import Options, export  # It loads LLVM, which most commands can do without.

    if args.weights:
        saving.check_destination(args.weights, args)
    model = options.load_model(args)
    known = {"", *(info.name for info in model.inputs)}
    labels = {name: shape for name, shape in args.shape or () if args.train and name not in known}
    args.shape = [(name, shape) for name, shape in args.shape or () if name not in labels]
    stated = options.stated_inputs(model, args)
    if unsized := [x for x in stated if x.shape is None and x.name in model._network.variables]:
        raise UsageError(options.missing_shape(unsized[0]))
    shapes = {name: shape for name, shape, _ in stated if shape is not None}
    inputs = model._inputs_with(shapes, options.by_input("--dtype", args.dtype, stated))
    check = LibraryCheck(model, feeding.read_inputs(args.input, inputs, args))

    flags: dict[str, Any] = vars(args) | {"freeze": options.listed_names(args.freeze), "label_shapes": labels}
    chosen = Options(**{field.name: flags[field.name] for field in fields(Options)})
    with working("Compiling"):
        done = export(model, inputs, args.output, chosen, None if args.no_check else check)
    files = filter(None, (done.library, done.header, done.weights))
    ports = {kind: getattr(done.interface, kind) for kind in ("inputs", "labels", "outputs")}
    return {
        "files": [{"path": str(file), "bytes": file.stat().st_size} for file in files],
        **{key: getattr(done, key) for key in ("name", "targets", "glibc", "linker", "limits", "weight_bytes")},
        **{kind: [x._asdict() | {"dtype": x.dtype.name} for x in found] for kind, found in ports.items()},
        "typical": done.interface.typical,
        "differences": check.differences,
    }


def describe(report: Report) -> list[str]:
    rows = [("wrote", f"{file['path']} ({quantity(file['bytes'], 'B')})") for file in report["files"]]
    for kind in "input", "label", "output":
        rows += [(kind, f"{x['name']}: {x['dtype']} {shape_text(x['shape'])}") for x in report[f"{kind}s"]]
    rows += [("needs", ", ".join(report["limits"]))] * bool(report["limits"])
    rows += [("fastest at", ", ".join(f"{k} = {n}" for k, n in report["typical"].items()))] * bool(report["typical"])
    system = f"; glibc {report['glibc']} or later" if report["glibc"] else ""
    rows += [("runs on", f"{', '.join(report['targets'])}{system}"), ("functions", f"{report['name']}_*")]
    for level in report["targets"]:
        if (difference := report["differences"].get(level)) is None:
            rows.append(("not checked", level))
        else:
            rows.append(("checked", f"{level} differs from the model by {difference:.2g} of the largest output"))
    return [line.removeprefix("  ") for line in table(rows)]
