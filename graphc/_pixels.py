"""Decoding, encoding and resizing pictures, which are numpy arrays of (height, width, channels)."""

import functools
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc._ir import DType, Graph, Shape, prim
from graphc._ops.images import resized
from graphc._program import ProgramFamily, instantiate
from graphc.base import MXNetError
from graphc_runtime import Tensor

Picture: TypeAlias = Array[Any]

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)
AUTOMATIC, RANDOM = 9, 10

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# The principal components of ImageNet's colours, from Krizhevsky, Sutskever and Hinton (2012).
EIGENVALUES = np.array([55.46, 4.794, 1.148])
EIGENVECTORS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])

_FORMATS = "JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000"
_ORIENTATION = 0x112


def pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise MXNetError("Reading and writing images needs Pillow: pip install '.[image]' in graphc's clone.") from None
    return Image


@contextmanager
def opened(contents: bytes, source: str) -> Iterator[Any]:
    """A Pillow image. `source` names it in errors, which may come late, as Pillow decodes on demand."""
    images = pillow()
    try:
        with images.open(io.BytesIO(contents), formats=_FORMATS) as image:
            yield image
    except images.UnidentifiedImageError:
        start = f"it starts with the bytes {contents[:8].hex(' ')}" if contents else "it is empty"
        raise BadValueError(f"Cannot decode {source}: it is no JPEG, PNG or other known image ({start}).") from None
    except (OSError, ValueError, SyntaxError, EOFError, images.DecompressionBombError) as error:
        raise BadValueError(f"Cannot decode {source}: {str(error).rstrip('.')}.") from None


def decode(contents: bytes, channels: int | None, source: str) -> Picture:
    """Upright bytes: grey, RGB or RGBA for 1, 3 or 4 `channels`. With None, the channels and depth that are stored."""
    with opened(contents, source) as image:
        if channels and image.getexif().get(_ORIENTATION, 1) != 1:
            from PIL import ImageOps

            image = ImageOps.exif_transpose(image)
        if image.mode in ("I", "F") or image.mode.startswith("I;16"):
            if channels is None:
                return np.array(image)[..., None]
            if image.mode == "F" or image.getextrema()[1] >> 16:
                raise ValueError("its pixels have 32 bits, so their range is unknown")
            image = pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))  # Pillow would clip at 255.
        if channels is None:
            channels = 1 if image.mode in ("1", "L") else 4 if image.has_transparency_data else 3
        mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]
        if channels == 1:
            image.draft(mode, image.size)  # A JPEG file holds its grey as it is.
        if image.mode == "P" and image.has_transparency_data:
            image = image.convert("RGBA")
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    return pixels.reshape(*pixels.shape[:2], channels)


def to_pillow(picture: Picture) -> Any:
    return pillow().fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def swap_red_and_blue(picture: Picture) -> Picture:
    return picture.take([2, 1, 0, 3][: picture.shape[2]], axis=2) if picture.shape[2] >= 3 else picture


def method_for(interp: int, old: tuple[int, ...] = (), new: tuple[int, ...] = (), draw: Any = None) -> int:
    """Resolve `AUTOMATIC` by the sizes, and `RANDOM` by `draw(5)`."""
    if interp == RANDOM:
        return int(draw(5))
    if interp == AUTOMATIC:
        changes = {int(np.sign(after - before)) for before, after in zip(old, new, strict=True)}
        return CUBIC if changes <= {1} else AREA if changes == {-1} else LINEAR
    if interp not in range(5):
        raise BadValueError(
            f"The interpolation {interp!r} is unknown; use 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area), "
            "4 (Lanczos), 9 (by size) or 10 (at random)."
        )
    return interp


@functools.cache
def _resizer(method: int, dtype: DType) -> ProgramFamily:
    def build(shapes: Mapping[str, Shape]) -> Graph:
        picture = prim.placeholder("picture", shapes["picture"], dtype)
        return Graph({"forward": {"result": resized(picture, shapes["result"], method)}})

    return ProgramFamily(build)


_SIDES = {(name, axis): f"{name}{axis}" for name in ("picture", "result") for axis in (0, 1)}


def resize(picture: Picture, width: int, height: int, method: int) -> Picture:
    """A new picture. Both sizes are symbolic, so photographs of every size share a few Programs."""
    if min(width, height, *picture.shape) < 1:
        raise BadValueError(f"Cannot resize a picture of shape {picture.shape} to width {width} and height {height}.")
    if picture.shape[:2] == (height, width):
        return picture.copy()
    result = np.empty((int(height), int(width), picture.shape[2]), picture.dtype)
    program = _resizer(method, picture.dtype).program_for({"picture": picture.shape, "result": result.shape}, _SIDES)
    tensors = {"picture": Tensor(np.require(picture, requirements=["C", "A"])), "result": Tensor(result)}
    instantiate(program, tensors, threads=1).run("forward")  # Callers work on several pictures at once.
    return result


def short_side_size(picture: Picture, size: int) -> tuple[int, int]:
    """The width and height that make the shorter side `size`."""
    height, width = picture.shape[:2]
    return (size, size * height // width) if height > width else (size * width // height, size)


def placed(picture: Picture, left: int, top: int, width: int, height: int, fill: Any) -> Picture:
    """A canvas of `fill`, with the picture on it."""
    canvas = np.empty((height, width, picture.shape[2]), picture.dtype)
    canvas[...] = np.resize(fill, picture.shape[2])
    canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return canvas


def box_areas(boxes: Array[Any]) -> Array[Any]:
    """Of boxes given as left, top, right and bottom in the last axis."""
    areas: Array[Any] = np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
    return areas


def objects_of(label: Any, source: str) -> Array[np.float32]:
    """A row for each object of a detection label: the header's length, a row's length, the rest of it, the rows."""
    numbers = np.asarray(label, np.float32).ravel()
    start, width = np.nan_to_num(numbers[:2]).clip(0, 1e9).astype(int) if numbers.size >= 2 else (0, 0)
    if not 2 <= start <= numbers.size or width < 5 or (numbers.size - start) % width:
        raise BadValueError(
            f"The label of {source} has {numbers.size} numbers and starts with {numbers[:2].tolist()}. It must be: the "
            "header's length (2 or more), an object's length (5 or more), the header's rest, and whole objects."
        )
    return numbers[start:].reshape(-1, width)
