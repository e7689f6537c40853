"""Convert between MXNet's format and ONNX, and compare the results.

Both models then run on the same inputs, an ONNX file in ONNX Runtime where that
is installed. The command fails if their outputs differ by more than --tolerance.
"""

import argparse
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import numpy as np

import graphc
from graphc._cli import classes, feeding, options, saving
from graphc._cli.comparing import deviation
from graphc._cli.console import Report, note, shape_text, table, working
from graphc._cli.files import Array
from graphc._models.feeds import as_feed
from graphc._models.interface import TensorInfo

EXAMPLES = """
graphc convert resnet-symbol.json resnet.onnx --shape data=N,3,224,224
graphc convert resnet.onnx resnet-symbol.json
graphc convert resnet features.onnx --epoch 90 --outputs pool1 --shape 1,3,224,224
graphc convert resnet.onnx weights.safetensors
"""

_TRIAL_BATCH, _TRIAL_SIZES = 2, (32, 224)  # For open dimensions. The first size that the model takes is used.


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    formats = "NAME.onnx or NAME-symbol.json; .safetensors, .npz or .params for the parameters alone"
    saving.add_options(parser, formats)
    parser.add_argument("--labels", metavar="FILE", help="store these class names, one on each line, in the model")
    feeding.add_input_option(parser, "compare on this .npy, .npz or image file (default: random numbers)")
    share = "the largest difference, as a share of each output's largest value (default: 0.001)"
    parser.add_argument("--tolerance", type=options.positive_number, default=1e-3, metavar="T", help=share)
    parser.add_argument("--no-check", action="store_true", help="do not compare")


def execute(args: argparse.Namespace) -> Report:
    written = saving.files_to_write(args)
    path, model = written[0], options.load_model(args)
    if args.labels:
        model.metadata[classes.METADATA_KEY] = classes.read_names(args.labels)
    inputs = options.stated_inputs(model, args)
    given = feeding.read_inputs(args.input, inputs, args)
    report: Report = {"files": saving.save(model, written, inputs, args), "comparison": None}
    if args.no_check or not saving.has_graph(path):
        return report | {
            "not_compared": "--no-check was given" if saving.has_graph(path) else "the file holds no graph"
        }
    with working("Comparing the outputs"):
        return report | _check(model, written, inputs, given, args)


def _check(
    model: graphc.Model,
    written: Sequence[str],
    inputs: Sequence[TensorInfo],
    given: Mapping[str, Array],
    args: argparse.Namespace,
) -> Report:
    if unknown := [info for info in inputs if info.shape is None and info.name not in given]:
        return {"not_compared": options.missing_shape(unknown[0])}
    compiled = graphc.compile(model, dtypes=options.by_input("--dtype", args.dtype, inputs))
    inputs = options.with_shapes(inputs, {name: array.shape for name, array in given.items()})
    for size in _TRIAL_SIZES:
        arrays = feeding.with_random_inputs([_sized(info, size) for info in inputs], given)
        arrays = {info.name: as_feed(info.name, arrays[info.name], np.dtype(info.dtype)) for info in inputs}
        try:
            expected: Sequence[Array] = compiled(arrays)
            break
        except graphc.MXNetError as error:
            cause = str(error).splitlines()[0]
    else:
        return {"not_compared": f"the source does not run on the inputs tried; pass --shape or --input ({cause})"}
    if not all(np.array_equal(x, y, equal_nan=True) for x, y in zip(expected, compiled(arrays), strict=True)):
        return {"not_compared": "the model draws random numbers"}

    engines = ["graphc", "graphc"]
    is_whole = not (args.outputs or args.params or args.dtype or options.is_preprocessed(args))
    if is_whole and (theirs := _in_onnx_runtime(args.model, arrays)) is not None:
        expected, engines[0] = theirs, "ONNX Runtime"
    if (found := _in_onnx_runtime(written[0], arrays)) is not None:
        engines[1] = "ONNX Runtime"
    else:
        found = graphc.compile(graphc.load(*written))(arrays)

    outputs = [_difference(info.name, x, y) for info, x, y in zip(model.outputs, expected, found, strict=True)]
    worst = max(outputs, key=lambda output: output["relative"])
    shapes = {name: array.shape for name, array in arrays.items()}
    comparison = {"source": engines[0], "destination": engines[1], "inputs": shapes, "outputs": outputs}
    report: Report = {"comparison": comparison | {"tolerance": args.tolerance}}
    if worst["relative"] > args.tolerance:
        report["error"] = (
            f"{worst['name']!r} differs by {worst['relative']:.2g} of its scale, more than --tolerance "
            f"{args.tolerance:g}. {written[0]} was written, but check it on real data with --input before using it."
        )
    return report


def _sized(info: TensorInfo, size: int) -> TensorInfo:
    shape = (n if isinstance(n, int) else size if axis else _TRIAL_BATCH for axis, n in enumerate(info.shape or ()))
    return info._replace(shape=tuple(shape))


def _in_onnx_runtime(path: str, arrays: Mapping[str, Array]) -> list[Array] | None:
    if not (saving.is_onnx(path) and find_spec("onnxruntime")):
        return None
    try:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4  # Its errors are reported below.
        session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        return list(session.run(None, {info.name: arrays[info.name] for info in session.get_inputs()}))
    except Exception as error:  # noqa: BLE001  # Its exceptions have no base class of their own.
        note(f"ONNX Runtime cannot run {path}, so graphc does: {' '.join(str(error).split()):.300}")
        return None


def _difference(name: str, expected: Array, found: Array) -> Report:
    absolute, scale = deviation(expected, found)
    return {
        "name": name,
        "shape": expected.shape,
        "absolute": absolute,
        "scale": scale,
        "relative": absolute / (scale or 1),
    }


def describe(report: Report) -> list[str]:
    lines = saving.describe(report["files"])
    if (comparison := report["comparison"]) is None:
        return [*lines, f"The outputs were not compared: {report['not_compared']}"]
    shapes = ", ".join(f"{name} {shape_text(shape)}" for name, shape in comparison["inputs"].items()) or "no inputs"
    lines.append(
        f"Compared the source in {comparison['source']} with the new file in {comparison['destination']}, on {shapes}:"
    )
    rows = [
        (x["name"], f"differs by at most {x['absolute']:.2g}", f"({x['relative']:.2g} of its scale)")
        for x in comparison["outputs"]
    ]
    return lines + table(rows)
