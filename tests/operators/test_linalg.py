"""Linear algebra and Fourier transforms against numpy, on easy and on hard inputs."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, integers, normal, outputs
from graphc import _ir
from graphc._ir import prim
from graphc._ops.linalg import matrices

A, B = mx.sym.var("a"), mx.sym.var("b")
linalg = mx.sym.linalg


def doubles(*shape):
    return normal(*shape).astype(np.float64)


def positive_definite(n):
    x = doubles(2, n, n)
    return x @ x.mT + np.eye(n)


def eigh(a):
    values, columns = np.linalg.eigh(a)
    peaks = np.take_along_axis(columns, np.abs(columns).argmax(-2)[..., None, :], -2)
    return [(columns * np.sign(peaks)).mT, values]


def lq(a):
    return [x.mT for x in np.linalg.qr(a.mT)]


@pytest.mark.parametrize(
    ("name", "reference", "make"),
    [
        ("potrf", np.linalg.cholesky, positive_definite),
        ("potri", lambda a: np.linalg.inv(np.tril(a) @ np.tril(a).mT), positive_definite),
        ("syevd", eigh, lambda n: doubles(2, n, n)),
        ("gelqf", lq, lambda n: doubles(2, n, n + n % 3)),
        ("inverse", np.linalg.inv, lambda n: doubles(n, 1, n, n)),
        ("det", np.linalg.det, lambda n: doubles(3, n, n)),
        ("slogdet", np.linalg.slogdet, lambda n: doubles(3, n, n)),
        ("sumlogdiag", lambda a: np.log(np.diagonal(a, 0, 1, 2)).sum(1), positive_definite),
        ("syrk", lambda a: a @ a.mT, lambda n: doubles(2, n, 3)),
    ],
)
def test_functions_of_one_matrix(name, reference, make):
    symbol = getattr(linalg, name)(A)
    check_at_sizes(symbol, reference, lambda n: [make(n)], 1e-9)


@pytest.mark.parametrize(("transpose", "rightside", "lower"), [(0, 0, 1), (1, 0, 1), (0, 1, 0), (1, 1, 0)])
def test_triangular_products_and_solutions(transpose, rightside, lower):
    def reference(a, b):
        a = np.tril(a) if lower else np.triu(a)
        a = a.mT if transpose else a
        return [2 * (b @ m if rightside else m @ b) for m in (a, np.linalg.inv(a))]

    symbol = mx.sym.Group([f(A, B, transpose, rightside, lower, 2) for f in (linalg.trmm, linalg.trsm)])
    sides = (lambda n: (3, n)) if rightside else (lambda n: (n, 3))
    check_at_sizes(symbol, reference, lambda n: [positive_definite(n), doubles(2, *sides(n))], 1e-9)


def test_products():
    symbol = linalg.gemm(A, B, mx.sym.var("c"), transpose_b=True, alpha=2, beta=3, axis=0)
    check_at_sizes(
        symbol,
        lambda a, b, c: 2 * np.einsum("ixyk,jxyk->ixyj", a, b) + 3 * c,
        lambda n: [doubles(n, 2, 3, 4), doubles(6, 2, 3, 4), doubles(n, 2, 3, 6)],
        1e-12,
    )
    symbol = mx.sym.khatri_rao(A, B)
    check_at_sizes(symbol, lambda a, b: (a[:, None] * b).reshape(-1, 3), lambda n: [normal(n, 3), normal(2, 3)])


@pytest.mark.parametrize("offset", [-2, 0, 1])
def test_diagonals_and_triangles(offset):
    def reference(a):
        diagonal, triangle = np.diagonal(a, offset), np.tril(a, offset) if offset < 0 else np.triu(a, offset)
        packed = (a if offset < 0 else a.T)[np.tril_indices(len(a), -abs(offset))]
        return [diagonal, np.diag(diagonal, offset), packed, triangle]

    diagonal, packed = linalg.extractdiag(A, offset), linalg.extracttrian(A, offset, lower=False)
    symbol = mx.sym.Group(
        [diagonal, linalg.makediag(diagonal, offset), packed, linalg.maketrian(packed, offset, False)]
    )
    check_at_sizes(symbol, reference, lambda n: [normal(n, n)])


def hard_matrices(n):
    ramp, band = np.arange(n), np.eye(n, k=1) + np.eye(n, k=-1)
    graded = positive_definite(n)[0] * np.outer(10.0**-ramp, 10.0**-ramp)
    wilkinson, hilbert = np.diag(np.abs(ramp - n // 2)) + band, 1 / (1 + ramp + ramp[:, None])
    plain = [np.zeros((n, n)), np.eye(n), np.ones((n, n)), band, wilkinson, hilbert, graded, graded[::-1, ::-1]]
    return np.stack([*plain, hilbert * 1e300, hilbert * 1e-300])


@pytest.mark.parametrize("n", [1, 2, 21, 60])
def test_orthogonal_factorizations_are_backward_stable(n):
    a = hard_matrices(n)
    scale = np.maximum(np.abs(a).max((1, 2), keepdims=True), 1e-300)
    vectors, values, basis, factor = outputs(mx.sym.Group([linalg.syevd(A), linalg.gelqf(A)]), a)
    assert (np.diff(values) >= 0).all()
    for rows, rebuilt in ((vectors, vectors.mT * values[:, None] @ vectors), (basis, factor @ basis)):
        np.testing.assert_allclose(rows @ rows.mT - np.eye(n), 0, atol=1e-13)
        np.testing.assert_allclose((rebuilt - a) / scale, 0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("potrf", [[1, 2], [2, 1]]),
        ("potrf", [[1, 1], [1, 1]]),
        ("potri", [[1, 0], [2, 0]]),
        ("inverse", [[1, 2], [2, 4]]),
        ("inverse", [[0, 1], [np.nan, 4]]),
        ("det", [[0, 1], [np.nan, 4]]),
        ("syevd", [[1, 0], [np.nan, 1]]),
        ("syevd", [[np.inf, 0], [0, 1]]),
    ],
)
def test_a_matrix_with_no_answer_gives_nan_and_spares_its_batch(name, bad):
    for result in outputs(getattr(linalg, name)(A), np.array([bad, [[2, 1], [1, 3]]], np.float32)):
        assert np.isnan(result[0]).all() and np.isfinite(result[1]).all()


def test_the_determinant_of_a_singular_matrix_has_its_cofactors_as_gradient():
    a = np.array([[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[0, 3], [0, 5]]], np.float32)
    (grad,) = gradients(linalg.det(A), np.ones(3, np.float32), a)
    np.testing.assert_allclose(grad, a[:, ::-1, ::-1].astype(float) * [[1, -1], [-1, 1]], atol=1e-6)
    sign, logarithm = outputs(linalg.slogdet(A), a)
    assert (sign == 0).all() and (logarithm == -np.inf).all()


@pytest.mark.parametrize(
    "function", [matrices.cholesky, matrices.inverse, matrices.determinant, matrices.lq, matrices.eigh]
)
def test_first_and_second_derivatives(function):
    a, start, step = prim.placeholder("a", (3, 3), np.float64), positive_definite(3)[0], positive_definite(3)[1] * 1e-7
    results = function(a)
    for _ in range(2):
        results = results if isinstance(results, tuple) else (results,)
        heads = [np.random.default_rng(0).normal(size=x.shape) for x in results]
        (grad,) = _ir.gradients(results, [prim.constant(head) for head in heads], [a])
        ends = (_ir.evaluate(results, {"a": start + sign * step}) for sign in (1, -1))
        change = sum(((high - low) * head).sum() for high, low, head in zip(*ends, heads, strict=True))
        np.testing.assert_allclose((_ir.evaluate([grad], {"a": start})[0] * step).sum(), change / 2, rtol=1e-5)
        results = grad


@pytest.mark.parametrize(
    ("symbol", "shape", "message"),
    [
        (linalg.potrf(A), (2, 3), "must be equal"),
        (linalg.det(A), (3,), "must be a matrix"),
        (linalg.gelqf(A), (3, 2), "more rows than columns"),
        (linalg.maketrian(A), (4,), "do not fill a triangle"),
        (linalg.extractdiag(A, 3), (3, 3), "outside"),
        (mx.sym.contrib.ifft(A), (2, 3), "pairs"),
    ],
)
def test_misuse_is_refused(symbol, shape, message):
    with pytest.raises(mx.MXNetError, match=message):
        symbol.infer_shape(a=shape)


@pytest.mark.parametrize("n", [1, 12, 131, 1000, 2 * 257])
def test_fourier_transforms(n):
    x, pairs = doubles(3, n), doubles(3, 2 * n)
    forward, back = outputs(mx.sym.Group([mx.sym.contrib.fft(A), mx.sym.contrib.ifft(B)]), x, pairs)
    np.testing.assert_allclose(forward.view(complex), np.fft.fft(x), atol=1e-10)
    np.testing.assert_allclose(back, np.fft.ifft(pairs.view(complex)).real * n, atol=1e-10)


def test_count_sketch():
    symbol = mx.sym.contrib.count_sketch(A, out_dim=4)
    check_at_sizes(
        symbol,
        lambda x, h, s: (x * s) @ (np.arange(4) == h.T),
        lambda n: [normal(3, n), integers(0, 4, 1, n), np.sign(normal(1, n))],
        1e-5,
    )
