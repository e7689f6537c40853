"""Quantize a model to 8-bit integers, and report each layer's error.

Ranges come from sample data: arrays whose first axis counts samples, or a folder
of images, which are read as by `graphc run`. --dynamic, for transformers, needs
none. An error is the root mean square of the difference from the float model,
over that of the float values.
"""

import argparse
import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any

import graphc
from graphc._cli import feeding, files, options, saving
from graphc._cli.console import Report, UsageError, table, working
from graphc._cli.files import Array
from graphc._models.interface import TensorInfo

EXAMPLES = """
graphc quantize resnet.onnx resnet-int8.onnx --calibration samples.npy
graphc quantize resnet-symbol.json int8-symbol.json --calibration photos/ \\
    --shape N,3,224,224 --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4 --exclude conv0
graphc quantize bert.onnx bert-int8.onnx --dynamic --calibration tokens.npz
"""

_IMAGE_SUFFIXES = ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"
_FOR_RANGES = "observer", "percentile", "activations"


def _layer_setting(text: str) -> tuple[str, str, object]:
    target, _, value = text.rpartition("=")
    name, _, key = target.rpartition(":")
    readers = {"weight-bits": int, "percentile": float, "observer": str, "activations": str}
    try:
        return name, key.replace("-", "_"), readers[key.replace("_", "-")](value)
    except (KeyError, ValueError):
        problem = f"{text!r} is not like conv1:weight-bits=8; the settings are {', '.join(readers)}"
        raise argparse.ArgumentTypeError(problem) from None


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    saving.add_options(parser, "NAME.onnx or NAME-symbol.json")
    add = parser.add_argument_group("quantization").add_argument
    data = ".npy or .npz arrays, or a folder of images; repeat it for several inputs"
    add("-c", "--calibration", action="append", default=[], metavar="[NAME=]PATH", help=data)
    add("--dynamic", action="store_true", help="measure ranges in each call; data then serves only the report")
    observers = "minmax", "moving_average", "percentile", "entropy", "mse"
    add("--observer", choices=observers, help="how a range is chosen (default: mse)")
    add("--percentile", type=options.positive_number, metavar="P", help="for that observer (default: 99.999)")
    add("--activations", choices=("uint8", "int8"), help="with a zero point, or symmetric (default: uint8)")
    add("--weight-bits", type=options.whole_number(2), metavar="N", help="from 2 to 8 (default: 7)")
    add("--exclude", action="append", default=[], metavar="LAYER[,LAYER]", help="leave these float32; * is any text")
    add("--layer", type=_layer_setting, action="append", default=[], metavar="LAYER:KEY=VALUE", help="its own setting")
    add("--no-report", action="store_true", help="do not measure the errors")


class _Images:
    """A batch for each image under a folder. Only one is in memory at a time."""

    def __init__(self, folder: str, inputs: Sequence[TensorInfo], args: argparse.Namespace) -> None:
        if len(inputs) != 1 or len(args.calibration) != 1:
            raise UsageError(f"The folder {folder} must be all the data of a model with one input; pass a .npz file.")
        names = glob.iglob("**", root_dir=folder, recursive=True)  # It skips hidden files and folders.
        found = (os.path.join(folder, name) for name in names)
        self._paths = sorted(path for path in found if path.lower().endswith(_IMAGE_SUFFIXES))
        self._input, self._args = inputs[0], args
        if not self._paths:
            raise UsageError(f"The folder {folder} has no images; name a .npy or .npz file itself.")

    def __iter__(self) -> Iterator[dict[str, Array]]:
        size = (shape := self._input.shape) and len(shape) == 4 and shape[0]
        for path in self._paths:
            x = feeding.from_image(path, files.read_image(path), self._input, self._args, quiet=path != self._paths[0])
            yield {self._input.name: x.repeat(size, 0) if isinstance(size, int) and size > 1 else x}


def _data(inputs: Sequence[TensorInfo], args: argparse.Namespace) -> Any:
    for word in args.calibration:
        if os.path.isdir(folder := word if os.path.exists(word) else word.partition("=")[2]):
            return _Images(folder, inputs, args)
    # --shape is that of a batch, and the files hold many.
    return feeding.read_inputs(args.calibration, inputs, argparse.Namespace(**vars(args) | {"shape": None})) or None


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    chosen = {key: value for key in (*_FOR_RANGES, "weight_bits") if (value := getattr(args, key)) is not None}
    if args.dynamic and (idle := [key for key in _FOR_RANGES if key in chosen]):
        raise UsageError(f"--{idle[0]} has no meaning with --dynamic; leave it out.")
    if not (args.dynamic or args.calibration):
        raise UsageError("Pass sample data, as in --calibration samples.npy, or --dynamic for a transformer.")
    layers: dict[str, dict[str, object]] = {}
    for name, key, value in args.layer:
        layers.setdefault(name, {})[key] = value
    for settings in (chosen, *layers.values()):
        if "percentile" in settings and settings.setdefault("observer", "percentile") != "percentile":
            raise UsageError(f"A percentile has no meaning for the observer {settings['observer']}; leave it out.")
    return chosen | {"layers": layers, "exclude": [name.strip() for names in args.exclude for name in names.split(",")]}


def execute(args: argparse.Namespace) -> Report:
    written, settings = saving.files_to_write(args, needs_graph=True), _settings(args)
    model, quantization = options.load_model(args), graphc.quantization
    inputs = options.stated_inputs(model, args)
    saving.check_shapes(model, written[0], inputs, args)
    data = _data(inputs, args)
    with working("Quantizing"):
        if args.dynamic:
            quantized = quantization.quantize_dynamic(model, **settings)
        else:
            quantized = quantization.quantize(model, data, **settings)
    report: Report = {"files": saving.save(quantized, written, inputs, args), "layers": None, "outputs": None}
    if data is None or args.no_report:
        return report
    with working("Measuring the errors"):
        errors = quantization.compare(model, quantized, data)
    return report | {"layers": [layer._asdict() for layer in errors.layers], "outputs": errors.outputs}


def describe(report: Report) -> list[str]:
    lines = saving.describe(report["files"])
    if report["layers"] is None:
        return lines
    rows = [("layer", "alone", "accumulated")]
    rows += [(x["name"], f"{x['alone']:.2%}", f"{x['accumulated']:.2%}") for x in report["layers"]]
    rows += [(f"output {name}", "", f"{error:.2%}") for name, error in report["outputs"].items()]
    return [*lines, "Errors on the sample data:", *table(rows, right=(1, 2))]
