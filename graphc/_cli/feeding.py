"""From files, or from nothing, to the arrays that a model is called with."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

import graphc
from graphc._cli import files, options
from graphc._cli.console import UsageError, note, shape_text, working
from graphc._cli.files import Array
from graphc._cli.options import IMAGE_CHANNELS
from graphc._models.feeds import as_feed
from graphc._models.interface import TensorInfo, unknown_input

if TYPE_CHECKING:
    from PIL.Image import Image

IN_PLACE_OF_RANDOM = "a .npy, .npz or image file in place of random numbers"


def add_input_option(parser: argparse._ActionsContainer, purpose: str) -> None:
    parser.add_argument("-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help=purpose)


def read_inputs(words: Sequence[str], inputs: Sequence[TensorInfo], args: argparse.Namespace) -> dict[str, Array]:
    """Each word is NAME=FILE or FILE. Arrays that have no name go to the remaining inputs, in order."""
    infos = {info.name: info for info in inputs}
    named: list[tuple[str, str, Array | Image]] = []
    for word in words:
        name, path = ("", word) if os.path.exists(word) or "=" not in word else word.split("=", 1)
        if name and name not in infos:
            raise UsageError(f"{word}: {unknown_input(name, infos)}")
        if path.isdigit() and args.shape and not os.path.exists(path):
            raise UsageError("Put commas between the sizes, as in --shape 1,3,224,224")
        data = files.read_data(path)
        found = _select(path, data, name, list(infos)) if isinstance(data, dict) else [(name, data)]
        named += [(name, path, item) for name, item in found]

    free, arrays = iter([name for name in infos if all(name != taken for taken, _, _ in named)]), {}
    for name, path, item in named:
        if not (name := name or next(free, "")) or name in arrays:
            raise UsageError(f"{path} is one array too many; give one for each of the inputs {', '.join(infos)}.")
        arrays[name] = item if isinstance(item, np.ndarray) else from_image(path, item, infos[name], args)
    for name, stated in options.by_input("--shape", args.shape, inputs).items():
        shape = arrays[name].shape if name in arrays else stated
        if len(shape) != len(stated) or any(isinstance(m, int) and m != n for m, n in zip(stated, shape, strict=True)):
            raise UsageError(f"--shape says {shape_text(stated)} for {name!r}, but its file gives {shape_text(shape)}.")
    return arrays


def _select(path: str, arrays: Mapping[str, Array], name: str, inputs: Sequence[str]) -> list[tuple[str, Array]]:
    """The arrays of a .npz that are for the model. Others, such as labels, are left alone."""
    if matching := [key for key in ([name] if name else inputs) if key in arrays]:
        return [(key, arrays[key]) for key in matching]
    if len(arrays) == 1 or (arrays and not name and list(arrays) == [f"arr_{i}" for i in range(len(arrays))]):
        return [(name, array) for array in arrays.values()]
    held, wanted = ", ".join(list(arrays)[:10]) or "nothing", name or ", ".join(inputs)
    raise graphc.MXNetError(f"{path} holds {held}, but the model takes {wanted}; name its arrays after the inputs.")


def from_image(path: str, image: "Image", info: TensorInfo, args: argparse.Namespace, quiet: bool = False) -> Array:
    shape = [n if isinstance(n, int) else None for n in ((None,) * 4 if info.shape is None else info.shape)]
    problem = f"{path} is an image, but {info.name!r} takes {info.dtype} {shape_text(info.shape)}"
    if len(shape) not in (3, 4):
        raise UsageError(f"{problem}; pass a .npy file.")
    channels_last = args.uint8_nhwc or (shape[-1] in IMAGE_CHANNELS and shape[-3] not in IMAGE_CHANNELS)
    channels, height, width = (shape[-1], *shape[-3:-1]) if channels_last else shape[-3:]
    if channels not in (*IMAGE_CHANNELS, None):
        raise UsageError(f"{problem}, which has no axis of 1, 3 or 4 channels; pass a .npy file.")
    if not (height or width or quiet):
        note(f"{path} keeps its size, {image.width}x{image.height}. To resize it, pass {options.shape_flag(info)}")
    if info.dtype != np.uint8 and not (options.is_preprocessed(args) or quiet):
        note("Pixels are passed as 0 to 255. If the model does not scale them itself, pass --mean and --std.")
    pixels = files.pixels(image, channels or 3, height, width)
    pixels = pixels if channels_last else pixels.transpose(2, 0, 1)
    return pixels[None] if len(shape) == 4 else pixels


def with_random_inputs(inputs: Sequence[TensorInfo], given: Mapping[str, Array]) -> dict[str, Array]:
    """Integers are 0 or 1, which will do for any index, and a mask lets everything through."""
    rng, arrays = np.random.default_rng(0), dict(given)
    for info in options.with_shapes(inputs, {name: array.shape for name, array in given.items()}):
        if info.name in given:
            continue
        if not options.is_sized(info):
            raise UsageError(options.missing_shape(info))
        shape, dtype = tuple(int(n or 0) for n in info.shape or ()), np.dtype(info.dtype or np.float32)
        if "mask" in info.name.lower():
            arrays[info.name] = np.ones(shape, dtype)
        elif dtype.kind == "f":
            arrays[info.name] = np.asarray(rng.random(shape, np.float32), dtype)
        else:
            arrays[info.name] = np.asarray(rng.integers(256 if dtype == np.uint8 else 2, size=shape), dtype)
    return arrays


def arrays_for(inputs: Sequence[TensorInfo], args: argparse.Namespace) -> dict[str, Array]:
    """Those of --input, and random ones for the rest, in a form that a call need not convert."""
    arrays = with_random_inputs(inputs, read_inputs(args.input, inputs, args))
    return {x.name: as_feed(x.name, arrays[x.name], np.dtype(x.dtype)) for x in inputs}


def compile_for(
    model: graphc.Model, arrays: Mapping[str, Array], args: argparse.Namespace, threads: int | None = None
) -> graphc.Compiled:
    shapes = {name: array.shape for name, array in arrays.items()}
    with working("Compiling"):
        return graphc.compile(
            model, shapes, dtypes=options.by_input("--dtype", args.dtype, model.inputs), threads=threads
        )
