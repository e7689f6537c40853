"""Where commands may write, and writing the model that one made."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import graphc
from graphc._cli import options
from graphc._cli.console import Report, UsageError, note, quantity, working
from graphc._models import checkpoints
from graphc._models.interface import TensorInfo

_GRAPHS, _PARAMETERS = (".onnx", ".json"), (".safetensors", ".npz", ".params")


def add_options(parser: argparse.ArgumentParser, formats: str) -> None:
    parser.add_argument("destination", nargs="?", metavar="DESTINATION", help=formats)
    parser.add_argument("-o", "--output", metavar="DESTINATION", help="another way to give it")
    parser.add_argument("--opset", type=options.whole_number(1), metavar="N", help="the ONNX opset to write")


def is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def has_graph(path: str) -> bool:
    return path.lower().endswith(_GRAPHS)


def check_destination(path: str, args: argparse.Namespace) -> None:
    """Fail before the work, rather than after it, and never replace a file of the model that `args` names."""
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder; name a file to write.")
    if not Path(path).parent.is_dir():
        raise UsageError(f"The folder {Path(path).parent} does not exist; create it first.")
    read = [args.model, args.params]
    if not is_onnx(args.model):
        prefix = checkpoints.prefix_of(args.model) if os.path.isfile(args.model) else args.model
        if graph := checkpoints.graph_for(prefix):
            read += [graph, checkpoints.parameters_for(prefix, None), *checkpoints.epochs_of(prefix).values()]
    if os.path.realpath(path) in map(os.path.realpath, filter(None, read)):
        raise UsageError(f"That would replace {path}, which belongs to the source; choose another name.")


def files_to_write(args: argparse.Namespace, needs_graph: bool = False) -> list[str]:
    """The destination, and then any file that goes with it."""
    if (args.destination is None) == (args.output is None):
        raise UsageError("Name one file to write after the model, such as new.onnx.")
    path = args.destination or args.output or ""
    if needs_graph and not has_graph(path):
        raise UsageError(f"{path} cannot hold a graph; end it in .onnx or -symbol.json.")
    if not path.lower().endswith(_GRAPHS + _PARAMETERS):
        raise UsageError(f"Cannot tell a format from {path}; end it in .onnx, -symbol.json, .safetensors or .npz.")
    if args.opset and not is_onnx(path):
        raise UsageError(f"--opset is for writing ONNX, but {path} is another format.")
    written = [path, f"{checkpoints.prefix_of(path)}-0000.params"] if path.lower().endswith(".json") else [path]
    for file in written:
        check_destination(file, args)
    return written


def check_shapes(model: graphc.Model, path: str, inputs: Sequence[TensorInfo], args: argparse.Namespace) -> None:
    stated = options.by_input("--shape", args.shape, inputs)
    declared = {info.name for info in model.inputs if info.shape is not None}
    for info in inputs if is_onnx(path) else ():
        if not (info.name in stated or info.name in declared or options.is_sized(info)):
            raise UsageError(f"{options.missing_shape(info)} (a name such as N leaves a size open)")


def save(
    model: graphc.Model, written: Sequence[str], inputs: Sequence[TensorInfo], args: argparse.Namespace
) -> list[Report]:
    path = written[0]
    with working(f"Writing {path}"):
        _save(model, path, inputs, args)
    last = checkpoints.parameters_for(checkpoints.prefix_of(path), None)
    if len(written) > 1 and last and not os.path.samefile(last, written[1]):
        note(f"{last} was there before, and loads by default. Pass --epoch 0 for the new parameters.")
    return [{"path": file, "bytes": os.path.getsize(file)} for file in written]


def _save(model: graphc.Model, path: str, inputs: Sequence[TensorInfo], args: argparse.Namespace) -> None:
    stated, dtypes = options.by_input("--shape", args.shape, inputs), options.by_input("--dtype", args.dtype, inputs)
    if not has_graph(path):
        model.save(path)
        return
    check_shapes(model, path, inputs, args)
    shapes = {name: shape for name, shape, _ in inputs if shape is not None and (stated or is_onnx(path))}
    try:
        model.save(path, shapes, dtypes=dtypes, opset=args.opset)
    except graphc.MXNetError as error:
        if unsized := [info for info in inputs if None in (info.shape or ()) and is_onnx(path)]:
            raise graphc.MXNetError(f"{error}\n{options.missing_shape(unsized[0])}") from error
        raise


def describe(saved: Sequence[Report]) -> list[str]:
    return [f"Wrote {file['path']} ({quantity(file['bytes'], 'B')})" for file in saved]
