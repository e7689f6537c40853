"""Arrays to test with, drawn from `numpy.random`, and numpy references."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.context import Context
from graphc.ndarray import NDArray

Shape: TypeAlias = tuple[int, ...]
Modifier: TypeAlias = Callable[..., Any] | None


def default_dtype() -> Any:
    return np.float32


def random_arrays(*shapes: Shape) -> Any:
    """Standard normal float32 numpy arrays: one, or a list for several shapes."""
    arrays = [np.asarray(np.random.standard_normal(shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(*shapes: Shape, **kwargs: Any) -> list[Array[Any]]:
    """Numpy arrays of `dtype` between `low` and `high`, by default float32 between 0 and 1."""
    low, high, dtype = kwargs.pop("low", 0.0), kwargs.pop("high", 1.0), kwargs.pop("dtype", np.float32)
    if kwargs:
        raise TypeError(f"random_uniform_arrays takes low, high and dtype, but not {sorted(kwargs)}.")
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` members in a random order, none twice."""
    return [population[i] for i in np.random.permutation(len(population))[:k]]


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """Extents up to `dim`."""
    return _shape_within([dim] * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    return _shape_within([dim0, dim1], allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> Shape:
    return _shape_within([dim0, dim1, dim2], allow_zero_size)


def _shape_within(limits: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, limit + 1)) for limit in limits)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """The upper bounds are left out."""
    return int(np.random.randint(x_low, x_high)), int(np.random.randint(y_low, y_high))


def assign_each(the_input: Any, function: Modifier) -> Array[Any]:
    """`function` of each element, as float64; None copies."""
    return np.array(the_input) if function is None else np.vectorize(function, [np.float64])(the_input)


def assign_each2(input1: Any, input2: Any, function: Modifier) -> Array[Any]:
    """`function` of each pair of elements, as float64; None copies the first array."""
    return np.array(input1) if function is None else np.vectorize(function, [np.float64])(input1, input2)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Shuffle the columns within each row of a scipy matrix."""
    for start, end in zip(csr.indptr[:-1], csr.indptr[1:], strict=True):
        csr.indices[start:end] = random.sample(list(csr.indices[start:end]), end - start)


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: DTypeLike | None = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """A sparse array with its parts: `(values, rows)` if row-sparse, and `(indptr, columns, values)` if csr.

    Values are `data_init`, or between 0 and 1, and then go through `modifier_func`. `rsp_indices` chooses the rows.
    With the `distribution` "powerlaw", each row of a csr matrix is about half as full as the next. A csr array keeps
    its columns in order, so `shuffle_csr_indices` has nothing to change.
    """
    density, dtype = np.random.rand() if density is None else density, dtype or np.float32
    if stype not in ("csr", "row_sparse") or distribution not in (None, "uniform", "powerlaw"):
        raise BadValueError(
            f"Expected 'csr' or 'row_sparse', 'uniform' or 'powerlaw', not {stype!r}, {distribution!r}."
        )

    def values(size: Shape) -> Array[Any]:
        drawn = np.random.random_sample(size) if data_init is None else np.full(size, data_init)
        return assign_each(drawn, modifier_func).astype(dtype)

    if stype == "row_sparse":
        rows = np.flatnonzero(np.random.rand(shape[0]) < density) if rsp_indices is None else np.unique(rsp_indices)
        parts = values((len(rows), *shape[1:])), rows.astype(np.int64)
        return nd.sparse.row_sparse_array(parts, shape, ctx, dtype), parts
    count = round(density * shape[0] * shape[1])
    keys = _power_law(shape, count) if distribution == "powerlaw" else _evenly(shape[0] * shape[1], count)
    matrix: Any = nd.sparse.csr_matrix((values(keys.shape), np.divmod(keys, shape[1])), shape, ctx, dtype)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def _evenly(size: int, count: int) -> Array[np.int64]:
    """Unlike `numpy.random.choice`, a Generator needs no memory for all of `size`."""
    return np.random.default_rng(np.random.randint(2**31)).choice(size, count, replace=False)


def _power_law(shape: Shape, count: int) -> Array[np.int64]:
    """Every row gets one entry, and then the rows in turn get 2, 4, 8 and so on, while entries are left."""
    lengths = np.minimum(2.0 ** np.minimum(np.arange(1, shape[0] + 1), 62), shape[1]).astype(np.int64) - 1
    lengths = 1 + np.diff(np.minimum(np.cumsum(lengths), max(0, count - shape[0])), prepend=0)
    return np.concatenate([row * shape[1] + np.arange(length) for row, length in enumerate(lengths)])


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> Any:
    """Standard normal numbers if dense, and otherwise the array of `rand_sparse_ndarray`."""
    if stype == "default":
        return nd.array(assign_each(random_arrays(shape), modifier_func), ctx, dtype)
    return rand_sparse_ndarray(shape, stype, density, dtype, distribution, modifier_func=modifier_func, ctx=ctx)[0]


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: DTypeLike | None = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array of `rand_sparse_ndarray`."""
    return rand_sparse_ndarray(shape, stype, density, dtype, None, data_init, rsp_indices, modifier_func)[0]


def create_sparse_array_zd(
    shape: Shape,
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: DTypeLike | None = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """`create_sparse_array`, where a row-sparse array has only the rows of `rsp_indices`."""
    density = 0 if stype == "row_sparse" else density
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density)


def create_vector(size: int, dtype: DTypeLike = np.int64) -> NDArray:
    """0, 1, 2 and so on."""
    return nd.array(np.arange(size), dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: DTypeLike = np.int64) -> NDArray:
    """A matrix in which each element is its row's number."""
    return nd.array(np.broadcast_to(np.arange(rows)[:, None], (rows, columns)), dtype=dtype)


def get_identity_mat(size: int) -> NDArray:
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> NDArray:
    """Two identity matrices."""
    return nd.array(np.stack([np.eye(size)] * 2))


def new_orthonormal_matrix_2d(n: int) -> Array[Any]:
    return np.linalg.qr(np.random.randn(n, n))[0]


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Array[Any]:
    """A symmetric matrix whose eigenvalues lie apart, so that its eigenvectors are well defined."""
    basis = new_orthonormal_matrix_2d(n)
    return np.asarray(basis * _eigenvalues(n) @ basis.T)


def new_matrix_with_real_eigvals_2d(n: int) -> Array[Any]:
    """A matrix with real, distinct eigenvalues and well-conditioned eigenvectors."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return np.asarray(basis * _eigenvalues(n) @ np.linalg.inv(basis))


def _eigenvalues(n: int) -> Array[Any]:
    sizes = np.random.permutation(np.arange(1, n + 1) + np.random.uniform(0, 0.5, n))
    return np.asarray(sizes * np.random.choice([-1, 1], n))


def _stack_of(make: Callable[[int], Array[Any]], shape: Shape) -> Array[Any]:
    return np.reshape([make(shape[-1]) for _ in np.ndindex(*shape[:-2])], shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> Array[Any]:
    return _stack_of(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> Array[Any]:
    return _stack_of(new_sym_matrix_with_real_eigvals_2d, shape)


def np_reduce(dat: Array[Any], axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce along one axis, several, or with None all, by a function that takes one `axis` at a time."""
    axes = sorted(int(i) % dat.ndim for i in (range(dat.ndim) if axis is None else np.atleast_1d(axis)))
    for one in reversed(axes):
        dat = numpy_reduce_func(dat, axis=one)
    return np.expand_dims(dat, axes) if keepdims else dat


def collapse_sum_like(a: Array[Any], shape: Shape) -> Array[Any]:
    """Sum `a` down to a shape that broadcasts to its own."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return np.reshape(a.sum(tuple(i for i, n in enumerate(padded) if n != a.shape[i])), shape)
