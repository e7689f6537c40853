"""The flags that say which model to open, and the shapes of its inputs."""

import argparse
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

import graphc
from graphc._cli.console import UsageError, shape_text, working
from graphc._ir import DType
from graphc._models.interface import Pattern, TensorInfo, as_pattern, unknown_input
from graphc_runtime.c_api import is_binary

T = TypeVar("T")

IMAGE_CHANNELS = (1, 3, 4)
_OPEN_IMAGE = (None,) * 4
_LARGEST_SIZE = 2**40


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}")
        return int(text)

    return read


def positive_number(text: str) -> float:
    number, *others = _numbers(text)
    if others or number <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not one number above 0")
    return number


def _numbers(text: str) -> list[float]:
    try:
        fractions = [part.partition("/") for part in text.strip("()[] ").split(",")]
        numbers = [float(top) / float(bottom if slash else 1) for top, slash, bottom in fractions]
        if all(map(math.isfinite, numbers)):
            return numbers
    except (ValueError, ZeroDivisionError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number or a list of them, like 1/255 or 123.7,116.3,103.5")


def _shape(text: str) -> tuple[str, Pattern]:
    name, equals, sizes = text.rpartition("=")
    sizes = sizes.strip().strip("()[]").rstrip(", ")
    times = re.fullmatch(r"[A-Z0-9]+(x[A-Z0-9]+)+", sizes)
    words = [word.strip() for word in sizes.split("x" if times else ",")] if sizes else []
    pattern = tuple(int(word) if re.fullmatch("[0-9]{1,18}", word) else word for word in words)
    if not (words or equals) or not all(n.isidentifier() if isinstance(n, str) else n > 0 for n in pattern):
        raise argparse.ArgumentTypeError(f"{text!r} is not like data=1,3,224,224; use sizes from 1, or names such as N")
    if math.prod(n for n in pattern if isinstance(n, int)) > _LARGEST_SIZE:
        raise argparse.ArgumentTypeError(f"{text!r} has more elements than memory can hold")
    return name, pattern


def _dtype(text: str) -> tuple[str, DType]:
    name, _, dtype = text.rpartition("=")
    if not re.fullmatch("bool|float(16|32|64)|u?int(8|16|32|64)", dtype):
        raise argparse.ArgumentTypeError(f"{text!r} is not like data=float32; use a dtype such as float16 or int64")
    return name, np.dtype(dtype)


def add_model_options(parser: argparse.ArgumentParser, also: str = "") -> None:
    kinds = "a .onnx file, NAME-symbol.json, or a checkpoint's prefix"
    parser.add_argument("model", metavar="MODEL", help=kinds + also)
    add = parser.add_argument_group("the model").add_argument
    add("--shape", type=_shape, action="append", metavar="[NAME=]1,3,224,224", help="an input's shape; repeatable")
    add("--dtype", type=_dtype, action="append", metavar="[NAME=]TYPE", help="an input's dtype; repeatable")
    add("--params", metavar="FILE", help="read the parameters from this .params, .safetensors or .npz file")
    add("--epoch", type=whole_number(0), metavar="N", help="the checkpoint's epoch (default: the last)")
    add("--outputs", action="append", metavar="LAYER[,LAYER]", help="cut the model at these layers")
    group = parser.add_argument_group("preprocessing, folded into the graph as (x - mean) * scale")
    group.add_argument("--mean", type=_numbers, metavar="M[,M,M]", help="one number, or one for each channel")
    scaling = group.add_mutually_exclusive_group()
    scaling.add_argument("--scale", type=_numbers, metavar="S[,S,S]", help="likewise; a fraction like 1/255 will do")
    scaling.add_argument("--std", type=_numbers, metavar="D[,D,D]", help="the same as --scale 1/D")
    group.add_argument("--bgr", action="store_true", help="reverse the three channels first")
    group.add_argument("--uint8-nhwc", action="store_true", help="take uint8 images with the channels last")


def listed_names(words: Sequence[str]) -> list[str]:
    """The names in a repeated flag, each of whose words may have several with commas between."""
    return [name.strip() for word in words for name in word.split(",")]


def cut_layers(args: argparse.Namespace) -> list[str] | None:
    return args.outputs and listed_names(args.outputs)


def is_preprocessed(args: argparse.Namespace) -> bool:
    return any((args.mean, args.scale, args.std, args.bgr, args.uint8_nhwc))


def load_model(args: argparse.Namespace) -> graphc.Model:
    if is_binary(args.model):
        raise UsageError(f"{args.model} is compiled code, which only `run` and `bench` take; name its model instead.")
    if args.std and 0 in args.std:
        raise UsageError("--std divides the input, so it cannot be 0.")
    scale = [1 / deviation for deviation in args.std] if args.std else args.scale
    stem = {"mean": args.mean, "scale": scale, "bgr": args.bgr, "uint8_nhwc": args.uint8_nhwc}
    with working(f"Loading {args.model}"):
        return graphc.load(args.model, args.params, epoch=args.epoch, outputs=cut_layers(args), **stem)


def by_input(flag: str, given: Sequence[tuple[str, T]] | None, inputs: Sequence[TensorInfo]) -> dict[str, T]:
    """The values of a repeated flag. One without a name is for the only input."""
    names, found = [info.name for info in inputs], {}
    for name, value in given or ():
        if not name and len(names) != 1:
            raise UsageError(f"Say which input is meant, as in {flag} NAME=...; the model has {', '.join(names)}.")
        if (name := name or names[0]) not in names:
            raise UsageError(f"{flag}: {unknown_input(name, names)}")
        if name in found:
            raise UsageError(f"{flag} is given twice for {name!r}.")
        found[name] = value
    return found


def stated_inputs(model: graphc.Model, args: argparse.Namespace, without: Container[str] = ()) -> list[TensorInfo]:
    """The model's inputs, with what the flags say and what its weights imply."""
    inputs, variables = [info for info in model.inputs if info.name not in without], model._network.variables
    shapes, dtypes = by_input("--shape", args.shape, inputs), by_input("--dtype", args.dtype, inputs)
    inputs = [info._replace(dtype=dtypes.get(info.name, info.dtype)) for info in inputs]
    for position, info in enumerate(inputs):
        if info.name in variables and info.name not in shapes and info.shape in (None, _OPEN_IMAGE):
            inputs[position] = info._replace(shape=_implied_shape(model, info, args.uint8_nhwc))
    return with_shapes(inputs, shapes)


def _implied_shape(model: graphc.Model, info: TensorInfo, channels_last: bool) -> Pattern | None:
    """An image's shape, if the weights take just one number of channels. Otherwise what inference finds."""
    fitting = []
    for channels in IMAGE_CHANNELS:
        shape = (None, None, None, channels) if channels_last else (None, channels, None, None)
        with suppress(graphc.MXNetError):
            model._survey([info._replace(shape=shape)])
            fitting.append(shape)
    if len(fitting) == 1:
        return fitting[0]
    return as_pattern(model._survey([info]).shapes[model._network.variables[info.name]])


def with_shapes(inputs: Sequence[TensorInfo], shapes: Mapping[str, Pattern]) -> list[TensorInfo]:
    """What `shapes` puts in place of a named dimension holds for the other inputs too."""
    sizes: dict[object, int | str | None] = {}
    for name, declared, _ in inputs:
        if name in shapes and declared is not None and len(declared) == len(shapes[name]):
            sizes |= {old: new for old, new in zip(declared, shapes[name], strict=True) if isinstance(old, str)}
    return [
        TensorInfo(name, shapes.get(name, shape and tuple(sizes.get(n, n) for n in shape)), dtype)
        for name, shape, dtype in inputs
    ]


def is_sized(info: TensorInfo) -> bool:
    return info.shape is not None and all(isinstance(n, int) for n in info.shape)


def shape_flag(info: TensorInfo) -> str:
    """A --shape that the user can paste and then adjust."""
    shape = _OPEN_IMAGE if info.shape is None else info.shape
    usual = (1, 3, 224, 224) if len(shape) == 4 else (1, *[128] * len(shape))
    if len(shape) == 4 and shape[3] in IMAGE_CHANNELS:
        usual = (1, 224, 224, 3)
    sizes = ",".join(str(n if isinstance(n, int) else size) for n, size in zip(shape, usual, strict=False))
    return f"--shape {info.name}={sizes}"


def missing_shape(info: TensorInfo) -> str:
    known = "is not stored in the model" if info.shape is None else f"is {shape_text(info.shape)}"
    return f"The shape of {info.name!r} {known}; pass --shape, as in {shape_flag(info)}"
