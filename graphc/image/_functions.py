"""Reading, resizing, cropping and rotating images. Sizes are (width, height), and draws come from Python's `random`."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from graphc import _pixels, _sources, ndarray
from graphc._exceptions import BadValueError
from graphc._pixels import Picture
from graphc.context import current_context
from graphc.ndarray import NDArray
from graphc.ndarray._dtypes import converted
from graphc.ndarray.sparse._array import wrap

Size: TypeAlias = Sequence[int]
Box: TypeAlias = tuple[int, int, int, int]
"""Left, top, width and height."""

_BORDERS = {1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}


def picture_of(src: Any) -> Picture:
    """The memory of an image, not to be written."""
    picture = src._tensor.array if isinstance(src, NDArray) else np.asarray(src)
    if picture.ndim != 3:
        raise BadValueError(f"An image has the shape (height, width, channels), but this one has {picture.shape}.")
    return picture


def image_of(picture: Picture, model: Any = None, out: NDArray | None = None) -> NDArray:
    """Wrap new memory, on the context of `model`."""
    image = wrap(picture, model.context if isinstance(model, NDArray) else current_context())
    return image if out is None else image.copyto(out)


def _decoded(contents: bytes, flag: int, to_rgb: bool, out: NDArray | None, source: str) -> NDArray:
    picture = _pixels.decode(contents, 3 if flag else 1, source)
    return image_of(picture if to_rgb else _pixels.swap_red_and_blue(picture), out=out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """A uint8 (height, width, channels) image from a file's bytes. `flag=0` gives grey, and `to_rgb=False` BGR."""
    if isinstance(buf, NDArray | np.ndarray):
        buf = np.asarray(buf, np.uint8).tobytes()
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise TypeError(f"imdecode takes a file's bytes, not a {type(buf).__name__}; for a path use imread.")
    return _decoded(bytes(buf), flag, to_rgb, out, "the image")


def imread(filename: _sources.PathLike, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """`imdecode` of a file."""
    path = _sources.local_path(filename)
    return _decoded(Path(path).read_bytes(), flag, to_rgb, out, path)


def get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """The method that 9 or 10 stands for, where `sizes` are the old and new height and width."""
    return _pixels.method_for(interp, tuple(sizes[:2]), tuple(sizes[2:]), random.randrange)


def _resized(picture: Picture, width: int, height: int, interp: int) -> Picture:
    return _pixels.resize(picture, width, height, get_interp_method(interp, (*picture.shape[:2], height, width)))


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """`interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area), 4 (Lanczos), 9 (by size) or 10 (at random)."""
    return image_of(_resized(picture_of(src), w, h, interp), src, out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize so that the shorter side is `size`."""
    return imresize(src, *_pixels.short_side_size(picture_of(src), size), interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """`size`, shrunk in proportion until it fits into `src_size`."""
    width: float = size[0]
    height: float = size[1]
    if height > src_size[1]:
        width, height = width * src_size[1] / height, src_size[1]
    if width > src_size[0]:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Add margins. `type` 0 fills them with `value`, or a channel's entry in `values`.

    1 repeats the edge, 2 mirrors, 3 wraps round, and 4 mirrors without repeating the edge.
    """
    picture = picture_of(src)
    if min(top, bot, left, right) < 0 or type not in range(5):
        raise BadValueError(f"The margins {(top, bot, left, right)} must not be negative, and type {type} is 0 to 4.")
    if type:
        return image_of(np.pad(picture, ((top, bot), (left, right), (0, 0)), _BORDERS[type]), src, out)  # type: ignore[call-overload]
    height, width, channels = picture.shape
    fill = [*np.ravel(values), *[0] * channels][:channels] if np.size(values) else value
    return image_of(_pixels.placed(picture, left, top, left + width + right, top + height + bot, fill), src, out)


def fixed_crop(src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> NDArray:
    """The `w` by `h` pixels from column `x0` and row `y0` on, resized to `size` if that is given."""
    part = picture_of(src)[y0 : y0 + h, x0 : x0 + w]
    if min(x0, y0) < 0 or not part.size:
        raise BadValueError(f"The crop of {w} by {h} at ({x0}, {y0}) has no pixel of the image of shape {src.shape}.")
    return image_of(part.copy() if size is None else _resized(part, size[0], size[1], interp), src)


def central_box(src_size: Size, size: Size) -> Box:
    width, height = scale_down(src_size, size)
    return (src_size[0] - width) // 2, (src_size[1] - height) // 2, width, height


def random_box(src_size: Size, size: Size) -> Box:
    width, height = scale_down(src_size, size)
    return random.randint(0, src_size[0] - width), random.randint(0, src_size[1] - height), width, height


def random_sized_box(src_size: Size, size: Size, area: Any, ratio: Sequence[float]) -> Box:
    least, most = (area, 1) if np.ndim(area) == 0 else area
    for _ in range(10):
        pixels = random.uniform(least, most) * src_size[0] * src_size[1]
        stretch = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        width, height = round(math.sqrt(pixels * stretch)), round(math.sqrt(pixels / stretch))
        if 0 < width <= src_size[0] and 0 < height <= src_size[1]:
            return random_box(src_size, (width, height))
    return central_box(src_size, size)


def size_of(src: Any) -> Size:
    return picture_of(src).shape[1::-1]


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """The centre, and its left, top, width and height. From too small an image, less is cut and then enlarged."""
    box = central_box(size_of(src), size)
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """`center_crop`, at a random place."""
    box = random_box(size_of(src), size)
    return fixed_crop(src, *box, size, interp), box


def random_size_crop(
    src: NDArray,
    size: Size,
    area: Any = None,
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interp: int = 2,
    *,
    min_area: Any = None,
) -> tuple[NDArray, Box]:
    """A random part resized to `size`, and its box. `area` is its least share of the image, or a range of shares.

    `ratio` is the range of its width over its height. `min_area` is the older name of `area`.
    """
    box = random_sized_box(size_of(src), size, area if min_area is None else min_area, ratio)
    return fixed_crop(src, *box, size, interp), box


def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """`(src - mean) / std` as a new array of floats. Either may be None."""
    values = np.array(src, np.promote_types(src.dtype, np.float32))
    if mean is not None:
        values -= np.asarray(mean, values.dtype)
    if std is not None:
        values /= np.asarray(std, values.dtype)
    return image_of(converted(values, np.dtype(src.dtype)) if src.dtype == np.float16 else values, src)


def rotation_grid(height: int, width: int, degrees: Any, zoom_in: bool, zoom_out: bool) -> Picture:
    """For each angle, the column and the row that each new pixel comes from: (angles, 2, height, width)."""
    if zoom_in and zoom_out:
        raise BadValueError("zoom_in and zoom_out exclude each other; choose one.")
    angles = np.radians(np.asarray(degrees, np.float64)).reshape(-1, 1, 1)
    cos, sin = np.cos(angles), np.sin(angles)
    growth = np.abs(cos) + np.abs(sin) * max(height / width, width / height)
    zoom = growth if zoom_out else 1 / growth if zoom_in else 1
    x, y = np.arange(width) - (width - 1) / 2, np.arange(height)[:, None] - (height - 1) / 2
    return np.stack([(x * cos - y * sin) * zoom + (width - 1) / 2, (x * sin + y * cos) * zoom + (height - 1) / 2], 1)


def imrotate(src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """Turn (channels, height, width) floats, or a batch with one angle or one for each, anticlockwise.

    `zoom_in` enlarges until no empty corner shows, and `zoom_out` shrinks until the whole image does.
    """
    if np.dtype(src.dtype).kind != "f" or src.ndim not in (3, 4):
        raise TypeError(
            f"imrotate takes (channels, height, width) floats or a batch, not {np.dtype(src.dtype)} {src.shape}."
        )
    batch = src if src.ndim == 4 else src.expand_dims(0)
    count, _, height, width = batch.shape
    places = rotation_grid(height, width, rotation_degrees, zoom_in, zoom_out)
    if len(places) not in (1, count):
        raise BadValueError(f"Got {len(places)} angles for {count} images; give one, or one for each.")
    grid = places * 2 / np.maximum([width - 1, height - 1], 1).reshape(2, 1, 1) - 1
    grids = ndarray.array(np.broadcast_to(grid, (count, 2, height, width)), src.context, src.dtype)
    turned: NDArray = ndarray.BilinearSampler(batch, grids)
    return turned.reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate` each image by an angle that `numpy.random` draws between the limits."""
    return imrotate(src, np.random.uniform(*angle_limits, len(src) if src.ndim == 4 else 1), zoom_in, zoom_out)  # type: ignore[call-overload]
