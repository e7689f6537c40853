"""Sampling images on grids, and comparing displaced ones."""

from typing import Annotated, Literal

from graphc._ir import Value, Window, prim
from graphc._ops.attributes import Count, Ints, Sizes, Within
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.sampling import bilinear, channels_last
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, exceeds
from graphc._ops.windows import image_of, keep_batch_and_channels
from graphc_runtime.extents import Extent, maximum


def _normalized(pixels: Value, extent: Extent) -> Value:
    """From -1 at the first pixel to 1 at the last."""
    return pixels * 2 / maximum(extent - 1, 1) - 1


def affine_grid(matrices: Value, size: Ints) -> Value:
    entries = prim.reshape(matrices, (matrices.shape[0], 2, 3, 1))
    by_x, by_y, shift = (prim.slice_axis(entries, 2, i, i + 1) for i in range(3))
    y, x = (_normalized(prim.iota(size, axis, matrices.dtype), n) for axis, n in enumerate(size))
    return by_x * x + by_y * y + shift


def _sample_grid(images: Value, grid: Value) -> Value:
    points = (grid.shape[0], *grid.shape[2:])
    x, y = (prim.reshape(prim.slice_axis(grid, 1, i, i + 1), points) + 1 for i in range(2))
    height, width = images.shape[2:]
    samples = bilinear(images, prim.iota(points, 0, prim.INDEX), y * (height - 1) / 2, x * (width - 1) / 2)
    return prim.transpose(samples, (0, 3, 1, 2))


def _check_target(target_shape: Ints) -> None:
    if len(target_shape) != 2 or 0 in target_shape:
        raise OperatorError(f"target_shape is {target_shape}, but must be the output's (height, width)")


class GridGenerator(Operator, name="GridGenerator"):
    """Make the (batch, 2, height, width) grid that `BilinearSampler` takes.

    For "affine", `data` is (batch, 6): 2 x 3 matrices, which map each point (x, y, 1) of an even grid of
    `target_shape`, from -1 to 1. For "warp", `data` is (batch, 2, height, width): a shift in x and y, in pixels.
    """

    transform_type: Literal["affine", "warp"]
    target_shape: Sizes = (0, 0)

    floats_only = True

    def check(self) -> None:
        if self.transform_type == "affine":
            _check_target(self.target_shape)

    def infer_shapes(self, shapes: Shapes) -> None:
        if self.transform_type == "warp":
            shapes.require("data", (UNKNOWN, 2, UNKNOWN, UNKNOWN), "give a shift in x and y for each pixel")
            shapes.unify()
        else:
            shapes.require("data", (image_of(shapes, "output")[0], 6), "give a 2 x 3 matrix in each row")
            shapes["output"] = (shapes.of_rank("data", 2)[0], 2, *self.target_shape)

    def lower(self, context: Lowering, data: Value) -> Value:
        wide = widened(data)
        if self.transform_type == "affine":
            return prim.cast(affine_grid(wide, self.target_shape), data.dtype)
        x, y = (_normalized(wide + prim.iota(data.shape, axis, wide.dtype), data.shape[axis]) for axis in (3, 2))
        return prim.cast(prim.select(prim.iota(data.shape, 1) < 1, x, y), data.dtype)


class BilinearSampler(Operator, name="BilinearSampler"):
    """Interpolate (batch, channels, height, width) data at the points of `grid`, which is (batch, 2, rows, columns).

    Its two channels are x and y, from -1 at the centre of the first pixel to 1 at that of the last. Zeros surround
    the image. `cudnn_off` has no effect.
    """

    cudnn_off: bool | None = None

    inputs = ("data", "grid")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        keep_batch_and_channels(shapes, *image_of(shapes, "grid")[2:])
        batch, _, *size = image_of(shapes, "output")
        shapes.require("grid", (batch, 2, *size), "give an x and a y channel for each image")

    def lower(self, context: Lowering, data: Value, grid: Value) -> Value:
        return prim.cast(_sample_grid(widened(data), widened(grid)), data.dtype)


class SpatialTransformer(Operator, name="SpatialTransformer"):
    """`BilinearSampler` on the affine grid that `GridGenerator` makes from `loc`, which is (batch, 6).

    `cudnn_off` has no effect.
    """

    target_shape: Sizes = (0, 0)
    transform_type: Literal["affine"]
    sampler_type: Literal["bilinear"]
    cudnn_off: bool | None = None

    inputs = ("data", "loc")
    floats_only = True

    def check(self) -> None:
        _check_target(self.target_shape)

    def infer_shapes(self, shapes: Shapes) -> None:
        keep_batch_and_channels(shapes, *self.target_shape)
        shapes.require("loc", (image_of(shapes, "data")[0], 6), "give a 2 x 3 matrix for each image")

    def lower(self, context: Lowering, data: Value, loc: Value) -> Value:
        return prim.cast(_sample_grid(widened(data), affine_grid(widened(loc), self.target_shape)), data.dtype)


def _displaced(x: Value, axis: int, count: int, gap: int) -> Value:
    """A view in which `axis` becomes two, and the element at (d, i) is the one at `i + d * gap`.

    Copies of the axis, laid end to end and read in rows that are `gap` longer, each start `gap` further on. Unlike a
    gather this is never stored, and its gradient is a plain sum.
    """
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    gap, enough = (gap, count + 2) if count > 1 else (0, 1)
    copies = prim.broadcast_to(prim.reshape(x, (*before, 1, n, *after)), (*before, enough, n, *after))
    line = prim.slice_axis(prim.reshape(copies, (*before, enough * n, *after)), axis, 0, count * (n + gap))
    rows = prim.reshape(line, (*before, count, n + gap, *after))
    return prim.slice_axis(rows, axis + 1, 0, n - (count - 1) * gap)


class Correlation(Operator, name="Correlation"):
    """Compare each patch of `data1` with the nearby patches of `data2`, as in FlowNet.

    Both are (batch, channels, height, width), and are padded with `pad_size` zeros. Patches are `kernel_size` wide,
    which is odd, and lie `stride1` apart. The output has a channel for each displacement in y and x that is a multiple
    of `stride2` and at most `max_displacement`. It holds the mean, over the patch and all channels, of the products,
    or without `is_multiply` of the absolute differences.
    """

    kernel_size: Count = 1
    max_displacement: Annotated[int, Within(0)] = 1
    stride1: Count = 1
    stride2: Count = 1
    pad_size: Annotated[int, Within(0)] = 0
    is_multiply: bool = True

    inputs = ("data1", "data2")
    floats_only = True

    def check(self) -> None:
        if self.kernel_size % 2 == 0:
            raise OperatorError(f"kernel_size is {self.kernel_size}, but must be odd")

    def _displacements(self) -> int:
        """How many there are along each axis."""
        return self.max_displacement // self.stride2 * 2 + 1

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data1", "data2")
        batch, _, *image = image_of(shapes, "data1")
        least = self.kernel_size + 2 * (self.max_displacement - self.pad_size)
        if any(exceeds(least, n) for n in image):
            raise OperatorError(
                f"its inputs are {tuple(image)}, but must be at least {least} each way; "
                "use more pad_size, or less max_displacement or kernel_size"
            )
        shapes["output"] = (batch, self._displacements() ** 2, *((n - least) // self.stride1 + 1 for n in image))

    def _with_margin(self, images: Value, margin: int) -> Value:
        """Channels last, and with `margin` more pixels on each side, which may be negative."""
        cut = max(-margin, 0)
        inner = prim.slice(images, (0, 0, cut, cut), (*images.shape[:2], *(n - 2 * cut for n in images.shape[2:])))
        return channels_last(widened(inner), max(margin, 0))

    def lower(self, context: Lowering, data1: Value, data2: Value) -> Value:
        count, margin = self._displacements(), self.pad_size - self.max_displacement
        first = self._with_margin(data1, margin)
        batch, height, width, channels = first.shape
        second = self._with_margin(data2, margin + count // 2 * self.stride2)
        second = _displaced(_displaced(second, 2, count, self.stride2), 1, count, self.stride2)
        first = prim.reshape(first, (batch, 1, height, 1, width, channels))
        terms = first * second if self.is_multiply else prim.select(first >= second, first - second, second - first)
        costs = prim.transpose(prim.reduce_sum(terms, [5]), (0, 1, 3, 2, 4))
        patch = Window((self.kernel_size,) * 2, (self.stride1,) * 2, (1, 1), (0, 0), (0, 0))
        total = prim.pool("add", prim.reshape(costs, (batch, count * count, height, width)), patch)
        return prim.cast(total / (self.kernel_size**2 * channels), data1.dtype)
