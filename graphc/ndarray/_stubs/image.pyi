"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.ndarray import NDArray as _NDArray

def adjust_lighting(
    data: _NDArray | None = None, alpha: _t.Sequence[float] | float | None = None, out: _t.Any = None,
    name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Shift the colours of an RGB picture, on a scale of 255, along the principal components of ImageNet's pixels.

    `alpha` gives the three shifts, in standard deviations.

    Inputs: `data`.

    - `alpha`: tuple of float; required
    """

def crop(
    data: _NDArray | None = None, x: int | None = None, y: int | None = None, width: int | None = None,
    height: int | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Cut `width` by `height` pixels, from column `x` and row `y` on, out of (height, width, channels) or a batch.

    Inputs: `data`.

    - `x`: int (at least 0); required
    - `y`: int (at least 0); required
    - `width`: int (at least 1); required
    - `height`: int (at least 1); required
    """

def flip_left_right(
    data: _NDArray | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Reverse the columns of a (height, width, channels) picture, or of each in a batch.

    Inputs: `data`.
    """

def flip_top_bottom(
    data: _NDArray | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Reverse the rows of a (height, width, channels) picture, or of each in a batch.

    Inputs: `data`.
    """

def normalize(
    data: _NDArray | None = None, mean: _t.Sequence[float] | float = (0.0,), std: _t.Sequence[float] | float = (1.0,),
    out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """`(data - mean) / std` for (channels, height, width) data, or a batch. Each is one number, or one per channel.

    Inputs: `data`.

    - `mean`: tuple of float; default `(0.0,)`
    - `std`: tuple of float; default `(1.0,)`
    """

def random_brightness(
    data: _NDArray | None = None, min_factor: float | None = None, max_factor: float | None = None, out: _t.Any = None,
    name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Multiply a (height, width, channels) picture by a factor between `min_factor` and `max_factor`.

    Inputs: `data`.

    - `min_factor`: float (at least 0); required
    - `max_factor`: float (at least 0); required
    """

def random_color_jitter(
    data: _NDArray | None = None, brightness: float | None = None, contrast: float | None = None,
    saturation: float | None = None, hue: float | None = None, out: _t.Any = None, name: str | None = None,
    **kwargs: _t.Any,
) -> _t.Any:
    """Change the brightness, contrast, saturation and hue of a (height, width, channels) picture, in a random order.

    The first three are scaled by a factor within that distance of 1, and hues move by up to `hue` of a turn either way.

    Inputs: `data`.

    - `brightness`: float (at least 0); required
    - `contrast`: float (at least 0); required
    - `saturation`: float (at least 0); required
    - `hue`: float (at least 0); required
    """

def random_contrast(
    data: _NDArray | None = None, min_factor: float | None = None, max_factor: float | None = None, out: _t.Any = None,
    name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Scale each pixel's distance from the picture's mean grey by a factor between `min_factor` and `max_factor`.

    Inputs: `data`.

    - `min_factor`: float (at least 0); required
    - `max_factor`: float (at least 0); required
    """

def random_flip_left_right(
    data: _NDArray | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """`flip_left_right` each picture with a probability of one half.

    Inputs: `data`.
    """

def random_flip_top_bottom(
    data: _NDArray | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """`flip_top_bottom` each picture with a probability of one half.

    Inputs: `data`.
    """

def random_hue(
    data: _NDArray | None = None, min_factor: float | None = None, max_factor: float | None = None, out: _t.Any = None,
    name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Turn the hues of an RGB picture by between `min_factor` and `max_factor` of a full turn.

    Inputs: `data`.

    - `min_factor`: float (at least 0); required
    - `max_factor`: float (at least 0); required
    """

def random_lighting(
    data: _NDArray | None = None, alpha_std: float = 0.05, out: _t.Any = None, name: str | None = None,
    **kwargs: _t.Any,
) -> _t.Any:
    """`adjust_lighting` with an `alpha` drawn from a normal distribution of mean 0 and deviation `alpha_std`.

    Inputs: `data`.

    - `alpha_std`: float (at least 0); default `0.05`
    """

def random_saturation(
    data: _NDArray | None = None, min_factor: float | None = None, max_factor: float | None = None, out: _t.Any = None,
    name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Scale each RGB pixel's distance from its own grey by a factor between `min_factor` and `max_factor`.

    Inputs: `data`.

    - `min_factor`: float (at least 0); required
    - `max_factor`: float (at least 0); required
    """

def resize(
    data: _NDArray | None = None, size: _t.Sequence[int] | int = (), keep_ratio: bool = False, interp: int = 1,
    out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Resize a (height, width, channels) picture, or a batch, to `size`: (width, height), or one number for both.

    With one number and `keep_ratio`, that is the shorter side. `interp` is a method as OpenCV numbers them: 0 nearest,
    1 bilinear, 2 bicubic, 3 the mean over each new pixel's area, 4 Lanczos. Integers are rounded.

    Inputs: `data`.

    - `size`: tuple of int (at least 1); default `()`
    - `keep_ratio`: bool; default `False`
    - `interp`: int (from 0 to 4); default `1`
    """

def to_tensor(
    data: _NDArray | None = None, out: _t.Any = None, name: str | None = None, **kwargs: _t.Any,
) -> _t.Any:
    """Turn a (height, width, channels) picture, or a batch, into float32 (channels, height, width), divided by 255.

    Inputs: `data`.
    """
