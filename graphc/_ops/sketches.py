"""Fourier transforms and the count sketch, which together make compact bilinear pooling.

A transform is matrix products: a long axis is split into short ones (Cooley and Tukey), and one of a large prime length
becomes a convolution of a length that does split (Bluestein). So its gradient follows by itself.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Value, indexing, prim
from graphc._ops.attributes import Count
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, divides
from graphc_runtime.extents import concrete, product

_LONGEST_DIRECT = 128  # Up to here one product with the transform's matrix is quickest.


class Complex(NamedTuple):
    real: Value
    imaginary: Value

    def times(self, factors: NDArray[Any], multiply: Any = Value.__mul__) -> "Complex":
        a, b = self
        c, d = (prim.constant(part, a.dtype) for part in (factors.real, factors.imag))
        return Complex(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))

    def moved(self, view: Any, *arguments: Any) -> "Complex":
        return Complex(view(self.real, *arguments), view(self.imaginary, *arguments))

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)


def _roots(steps: NDArray[Any], n: int) -> NDArray[Any]:
    return np.asarray(np.exp(-2j * np.pi * (steps % n) / n))


def transform(x: Complex, n: int) -> Complex:
    """The discrete Fourier transform of rows of length `n`."""
    rows = x.real.shape[0]
    if n <= _LONGEST_DIRECT:
        return x.times(_roots(np.outer(range(n), range(n)), n), prim.matmul)
    divisors = [d for d in range(2, _LONGEST_DIRECT + 1) if n % d == 0]
    if not divisors:
        return _by_convolution(x, n)
    short = min(divisors, key=lambda d: abs(d * d - n))
    long = n // short

    def across(x: Complex, length: int) -> Complex:
        """Transform the middle axis, which then comes last."""
        flat = x.moved(prim.swap_last_axes).moved(prim.reshape, (rows * (n // length), length))
        return transform(flat, length).moved(prim.reshape, (rows, n // length, length))

    halfway = across(x.moved(prim.reshape, (rows, short, long)), short)
    result = across(halfway.times(_roots(np.outer(range(long), range(short)), n)), long)
    return result.moved(prim.swap_last_axes).moved(prim.reshape, (rows, n))


def _by_convolution(x: Complex, n: int) -> Complex:
    size = 1 << (2 * n - 2).bit_length()
    chirp = _roots(np.arange(n) ** 2, 2 * n)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    spectrum = transform(x.times(chirp).moved(prim.pad, (0, 0), (0, size - n)), size).times(np.fft.fft(kernel) / size)
    return transform(spectrum.conjugate(), size).conjugate().moved(prim.slice_axis, 1, 0, n).times(chirp)


def _rows(shapes: Shapes) -> Dims | None:
    if (data := shapes["data"]) == ():
        raise OperatorError("data is a scalar; reshape it to (1, 1)")
    return data


class Fourier(Operator, name="_contrib_fft"):
    """The discrete Fourier transform along the last axis, which doubles: real and imaginary parts alternate.

    `compute_size` has no effect.
    """

    compute_size: int = 128

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := _rows(shapes)) is not None:
            shapes["output"] = (*data[:-1], data[-1] * 2)

    def lower(self, context: Lowering, data: Value) -> Value:
        n = concrete(data.shape[-1])
        x = prim.reshape(widened(data), (product(data.shape[:-1]), n))
        pairs = transform(Complex(x, prim.zeros_like(x)), n).moved(prim.reshape, (*x.shape, 1))
        return prim.cast(prim.reshape(prim.concat(pairs, 2), self.output_shape(data)), data.dtype)


class InverseFourier(Operator, name="_contrib_ifft"):
    """The real part of the inverse of `fft`, not divided by the length: `ifft(fft(x))` is `x * x.shape[-1]`.

    `compute_size` has no effect.
    """

    compute_size: int = 128

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := _rows(shapes)) is not None:
            if not divides(2, data[-1]):
                raise OperatorError(f"data has shape {data}, but its last axis holds pairs of real and imaginary parts")
            shapes["output"] = (*data[:-1], data[-1] // 2)

    def lower(self, context: Lowering, data: Value) -> Value:
        rows, n = product(data.shape[:-1]), concrete(data.shape[-1]) // 2
        x = prim.reshape(widened(data), (rows, 2 * n))
        numbers = Complex(*(prim.slice(x, (0, part), (rows, n), (1, 2)) for part in range(2)))
        return prim.cast(prim.reshape(transform(numbers.conjugate(), n).real, self.output_shape(data)), data.dtype)


class CountSketch(Operator, name="_contrib_count_sketch"):
    """Project the last axis to `out_dim` numbers: element `i`, times its sign `s[i]`, is added to place `h[i]`.

    `h` and `s` are (1, features) or (features,), and get no gradient. A place out of range is clipped.
    `processing_batch_size` has no effect.
    """

    out_dim: Count
    processing_batch_size: int = 32

    inputs = ("data", "h", "s")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := _rows(shapes)) is not None:
            shapes["output"] = (*data[:-1], self.out_dim)
            for slot in ("h", "s"):
                wanted = data[-1:] if len(shapes[slot] or ()) == 1 else (1, data[-1])
                shapes.require(slot, wanted, "give it one element for each of the data's features")

    def lower(self, context: Lowering, data: Value, h: Value, s: Value) -> Value:
        places, signs = (prim.reshape(prim.stop_gradient(x), data.shape[-1:]) for x in (h, s))
        terms = widened(data * signs)
        coordinates = indexing.along(prim.broadcast_to(prim.cast(places, np.int64), data.shape), -1)
        zeros = prim.full(self.output_shape(data, h, s), 0, terms.dtype)
        return prim.cast(indexing.scatter("add", zeros, coordinates, terms), data.dtype)
