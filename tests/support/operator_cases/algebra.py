"""Matrix products, factorizations and attention."""

import numpy as np

import graphc as mx
from operator_cases.table import Case, fixed, generates


def _batch(d):
    return d.ints(d.int(0, 2), 1, 3)


def _swapped(x, wanted=True):
    return np.swapaxes(x, -1, -2).copy() if wanted else x


def _regular(d, n):
    """Square matrices that are far from singular, with diagonals of either sign."""
    batch = _batch(d)
    return d.normal(*batch, n, n) * 0.3 + np.eye(n) * np.sign(d.normal(*batch, n, 1)) * 2


def _symmetric(x, rank):
    """These operators read one triangle and share the gradient between both, so only symmetric changes count."""
    return (x + x.swapaxes(rank - 1, rank - 2)) * 0.5


@generates("dot")
def dot(d):
    n, flip_a, flip_b = d.int(1, 6), d.flag(), d.flag()
    if not d.int(0, 5):
        return Case(d.normal(n), d.normal(n))
    left, right = d.shape(1, 2), d.shape(1, 2)
    a, b = d.normal(*((n, *left) if flip_a else (*left, n))), d.normal(*((*right, n) if flip_b else (n, *right)))
    return Case(a, b, transpose_a=flip_a, transpose_b=flip_b)


@generates("batch_dot", "_linalg_gemm", "_linalg_gemm2")
def product(d):
    (m, k, n), flip_a, flip_b = d.ints(3, 1, 6), d.flag(), d.flag()
    batch = _batch(d) or (2,) * (d.name == "batch_dot")
    inputs = [_swapped(d.normal(*batch, m, k), flip_a), _swapped(d.normal(*batch, k, n), flip_b)]
    attrs = {} if d.name == "batch_dot" else d.some(alpha=d.real(-2, 2))
    if d.name == "_linalg_gemm":
        inputs.append(d.normal(*batch, m, n))
        attrs |= d.some(beta=d.real(-2, 2))
    if d.name != "batch_dot" and batch and d.flag():
        attrs["axis"] = d.int(0, len(batch) - 1)
        inputs = [np.moveaxis(x, -2, attrs["axis"]).copy() for x in inputs]
    return Case(*inputs, transpose_a=flip_a, transpose_b=flip_b, **attrs)


@generates("khatri_rao")
def khatri_rao(d):
    columns = d.int(1, 4)
    return Case(*(d.normal(d.int(1, 4), columns) for _ in range(d.int(2, 3))))


@generates("_linalg_det", "_linalg_slogdet", "_linalg_inverse")
def square(d):
    x = _regular(d, d.int(1, 5))
    return Case(x[..., d.sample(x.shape[-1], x.shape[-1]), :].copy())  # Rows out of order need pivots.


@generates("_linalg_potrf")
def cholesky(d):
    root = _regular(d, d.int(1, 5))
    case = Case(root @ _swapped(root))
    return case.having(build=lambda x: mx.sym.linalg.potrf(_symmetric(x, root.ndim)))


@generates("_linalg_syevd")
def eigenvectors(d):
    n = d.int(1, 5)
    x = d.normal(*_batch(d), n, n) * 0.3 + np.diag(np.arange(n) * 2.0)

    def build(variable):
        vectors, values = mx.sym.linalg.syevd(_symmetric(variable, x.ndim))
        return mx.sym.Group([vectors.square(), values])  # A vector's sign is a convention.

    return Case(x).having(build=build)


@generates("_linalg_gelqf")
def lq(d):
    rows = d.int(1, 4)
    columns = rows + d.int(0, 2)
    return Case(d.normal(*_batch(d), rows, columns) * 0.5 + np.eye(rows, columns) * d.pick(2, -2))


@generates("_linalg_potri", "_linalg_sumlogdiag")
def of_a_factor(d):
    x = np.tril(np.abs(_regular(d, d.int(1, 5))))
    return Case(x)


@generates("_linalg_trmm", "_linalg_trsm")
def triangular(d):
    n, right, lower = d.int(1, 5), d.flag(), d.flag()
    a = (np.tril if lower else np.triu)(_regular(d, n))
    b = _swapped(d.normal(*a.shape[:-1], d.int(1, 5)), right)
    return Case(a, b, rightside=right, lower=lower, **d.some(transpose=d.flag(), alpha=d.real(-2, 2)))


@generates("_linalg_syrk")
def syrk(d):
    return Case(d.data(2), **d.some(transpose=d.flag(), alpha=d.real(-2, 2)))


@generates("_linalg_extractdiag", "_linalg_extracttrian", "_linalg_makediag", "_linalg_maketrian")
def parts(d):
    n = d.int(1, 4)
    attrs = {"offset": d.int(1 - n, n - 1)} | (d.some(lower=d.flag()) if "trian" in d.name else {})
    last = (n, n) if "extract" in d.name else (n * (n + 1) // 2,)
    return Case(d.normal(*_batch(d), *last), **attrs)


@generates(
    *(f"_contrib_interleaved_matmul_{kind}_{step}" for kind in ("selfatt", "encdec") for step in ("qk", "valatt"))
)
def attention(d):
    length, queries, batch, heads, width = d.ints(5, 1, 4)
    is_self = "selfatt" in d.name
    packed = d.normal(length, batch, heads * width * (3 if is_self else 2))
    if d.name.endswith("valatt"):
        return Case(packed, d.normal(batch * heads, length if is_self else queries, length), heads=heads)
    return Case(*[d.normal(queries, batch, heads * width)] * (not is_self), packed, heads=heads)


@generates("_contrib_count_sketch")
def count_sketch(d):
    x, size = d.data(2, 2), d.int(1, 5)
    return Case(x, d.indices(0, size - 1, 1, x.shape[1]), fixed(np.sign(x[:1])), out_dim=size)


@generates("_contrib_fft", "_contrib_ifft")
def fourier(d):
    return Case(d.normal(*d.ints(d.pick(1, 3), 1, 3), 2 * d.int(1, 5)))
