"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.symbol import Symbol as _Symbol

def det(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The determinant of `A`. One matrix gives shape (1,).

    Inputs: `A`.
    """

def extractdiag(
    A: _Symbol | None = None, offset: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The diagonal of a square matrix, or the one `offset` places above it (below, if negative).

    Inputs: `A`.

    - `offset`: int; default `0`
    """

def extracttrian(
    A: _Symbol | None = None, offset: int = 0, lower: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """A triangle of a square matrix, packed into a vector: a lower one by rows, an upper one by columns.

    It is the one that begins `offset` places above the diagonal (below, if negative). With `offset=0`, `lower` chooses.

    Inputs: `A`.

    - `offset`: int; default `0`
    - `lower`: bool; default `True`
    """

def gelqf(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`Q` with orthonormal rows, and a lower triangular `L`, with `L @ Q = A`. `A` has no more rows than columns.

    Inputs: `A`.
    """

def gemm(
    A: _Symbol | None = None, B: _Symbol | None = None, C: _Symbol | None = None, transpose_a: bool = False,
    transpose_b: bool = False, alpha: float = 1, beta: float = 1, axis: int = -2, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B + beta * C`, with `A` and `B` transposed if asked. Rows lie along `axis`, as in `linalg_gemm2`.

    Inputs: `A`, `B`, `C`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `alpha`: float; default `1`
    - `beta`: float; default `1`
    - `axis`: int; default `-2`
    """

def gemm2(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose_a: bool = False, transpose_b: bool = False,
    alpha: float = 1, axis: int = -2, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B`, with `A` and `B` transposed if asked. Rows lie along `axis`, and columns along the last.

    Inputs: `A`, `B`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `alpha`: float; default `1`
    - `axis`: int; default `-2`
    """

def inverse(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse of `A`. It is NaN where elimination meets a zero pivot.

    Inputs: `A`.
    """

def makediag(
    A: _Symbol | None = None, offset: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The square matrix with `A` on its diagonal, or on the one `offset` places above it, and zeros elsewhere.

    Inputs: `A`.

    - `offset`: int; default `0`
    """

def maketrian(
    A: _Symbol | None = None, offset: int = 0, lower: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The reverse of `linalg_extracttrian` with the same attributes. The rest of the matrix is zeros.

    Inputs: `A`.

    - `offset`: int; default `0`
    - `lower`: bool; default `True`
    """

def potrf(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The Cholesky factor: the lower triangular `L` with `L @ L.T = A`. It is NaN unless `A` is positive definite.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric.

    Inputs: `A`.
    """

def potri(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse of `A @ A.T`, where `A` is a lower Cholesky factor. A zero on its diagonal gives NaN.

    Inputs: `A`.
    """

def slogdet(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sign of the determinant, and the logarithm of its magnitude: 0 and -inf for a singular matrix.

    Inputs: `A`.
    """

def sumlogdiag(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sum of the logarithms of the diagonal. One matrix gives shape (1,).

    Inputs: `A`.
    """

def syevd(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Eigenvectors as the rows of `U`, and ascending eigenvalues `L`, with `U.T @ diag(L) @ U = A`.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric. The largest element
    of each eigenvector is positive. Eigenvectors have a gradient only where the eigenvalues differ.

    Inputs: `A`.
    """

def syrk(
    A: _Symbol | None = None, transpose: bool = False, alpha: float = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`.

    Inputs: `A`.

    - `transpose`: bool; default `False`
    - `alpha`: float; default `1`
    """

def trmm(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose: bool = False, rightside: bool = False,
    lower: bool = True, alpha: float = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B`, or with `rightside`, `alpha * B @ A`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one.

    Inputs: `A`, `B`.

    - `transpose`: bool; default `False`
    - `rightside`: bool; default `False`
    - `lower`: bool; default `True`
    - `alpha`: float; default `1`
    """

def trsm(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose: bool = False, rightside: bool = False,
    lower: bool = True, alpha: float = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The `X` with `A @ X = alpha * B`, or with `rightside`, `X @ A = alpha * B`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one. A zero on its diagonal gives NaN.

    Inputs: `A`, `B`.

    - `transpose`: bool; default `False`
    - `rightside`: bool; default `False`
    - `lower`: bool; default `True`
    - `alpha`: float; default `1`
    """
