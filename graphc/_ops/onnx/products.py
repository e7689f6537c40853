"""Matrix products, Einsum and the determinant."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import widened
from graphc._ops.linalg.matrices import determinant
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import common_shape, require_kind, require_one_dtype, stretched
from graphc_runtime.extents import Extent, product, same, typical


@onnx_operator("MatMul")
def matmul(node: OnnxNode, a: Value, b: Value) -> Value:
    """As `numpy.matmul`."""
    require_kind(node, "fiu", a)
    require_one_dtype(node, a, b)
    if not a.ndim or not b.ndim or not same(a.shape[-1], b.shape[-min(b.ndim, 2)]):
        raise node.error(
            f"the shapes {a.shape} and {b.shape} cannot be multiplied: the columns of A must be the rows of B"
        )
    columns = b.shape[-1:] if b.ndim > 1 else ()
    if b.ndim <= 2:  # All rows meet the same matrix, so they make one product, and so does that matrix's gradient.
        rows = prim.reshape(a, (product(a.shape[:-1]), a.shape[-1]))
        result = prim.matmul(rows, prim.reshape(b, (b.shape[0], product(columns))))
        return prim.reshape(result, (*a.shape[:-1], *columns))
    batch = common_shape(node, a.shape[:-2], b.shape[:-2])
    result = prim.matmul(a if a.ndim > 1 else prim.reshape(a, (1, a.size)), b)
    return prim.reshape(result, (*batch, *a.shape[-2:-1], *columns))


def _scaled(x: Value, factor: float) -> Value:
    if x.dtype.kind == "f" or factor.is_integer():
        return x if factor == 1 else x * (factor if x.dtype.kind == "f" else int(factor))
    return prim.cast(prim.cast(x, np.float64) * factor, x.dtype)


@onnx_operator("Gemm")
def gemm(node: OnnxNode, a: Value, b: Value, c: Value | None = None) -> Value:
    require_one_dtype(node, a, b, c)
    if b.ndim != 2 or (a.ndim != 2 and node.opset < 29):
        raise node.error(f"A and B must be matrices, but have the shapes {a.shape} and {b.shape}")
    a = prim.swap_last_axes(a) if node["transA"] and a.ndim > 1 else a
    b = prim.swap_last_axes(b) if node["transB"] else b
    result, beta = _scaled(matmul(node, a, b), float(node["alpha"])), float(node["beta"])
    return result if c is None or beta == 0 else result + stretched(node, "C", _scaled(c, beta), result.shape)


@onnx_operator("Det")
def det(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "f", x)
    if x.ndim < 2 or not same(*x.shape[-2:]):
        raise node.error(f"its input must hold square matrices, but has the shape {x.shape}")
    return prim.cast(determinant(widened(x)), x.dtype)


class _Term(NamedTuple):
    """A tensor with a label for each axis. An ellipsis's axes are labelled ".0", ".1" and so on, from the right."""

    value: Value
    labels: list[str]

    def extents(self, labels: Iterable[str]) -> list[Extent]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: Sequence[str]) -> Value:
        """With one axis for each group of labels."""
        moved = prim.transpose(self.value, [self.labels.index(label) for group in groups for label in group])
        return prim.reshape(moved, [product(self.extents(group)) for group in groups])

    def summed(self, needed: set[str]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Term(prim.reduce_sum(self.value, axes), [label for label in self.labels if label in needed])


_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"


def _labels(text: str, unnamed: int) -> list[str]:
    before, ellipsis, after = text.partition("...")
    return [*before, *(f".{i}" for i in reversed(range(unnamed if ellipsis else 0))), *after]


def _parsed(node: OnnxNode, operands: Sequence[Value]) -> tuple[list[_Term], list[str]]:
    equation = node["equation"].replace(" ", "")
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    if not all(re.fullmatch(_TERM, text) for text in (*texts, right)) or len(texts) != len(operands):
        raise node.error(f"the equation {equation!r:.100} needs one term of letters for each of {len(operands)} inputs")
    terms = [_Term(x, _labels(text, x.ndim - len(text) + 3)) for x, text in zip(operands, texts, strict=True)]
    for (x, labels), text in zip(terms, texts, strict=True):
        if len(labels) != x.ndim:
            raise node.error(f"the term {text!r:.100} does not fit the shape {x.shape}")
    uses = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in uses.items() if count == 1 and label.isalpha()))
    wanted = _labels(right, sum(not label.isalpha() for label in uses))
    if len(set(wanted)) < len(wanted) or not uses.keys() >= set(wanted):
        raise node.error(f"the result {right!r:.100} may only have letters of the inputs, and each once")
    return terms, wanted


def _label_extents(node: OnnxNode, terms: Sequence[_Term]) -> dict[str, Extent]:
    extents: dict[str, Extent] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape, strict=True):
            try:
                (extents[label],) = prim.broadcast_shapes((extents.get(label, 1),), (n,))
            except ValueError:
                name = repr(label) if label.isalpha() else "an axis of '...'"
                raise node.error(f"{name} is {extents[label]} in one place and {n} in another") from None
    return extents


def _distinct(term: _Term, extents: dict[str, Extent]) -> _Term:
    """Take the diagonal of repeated labels, and drop the axes that are only broadcast."""
    pairs = zip(term.labels, term.value.shape, strict=True)
    labels = [label for label, n in pairs if same(n, extents[label])]
    x, once = prim.reshape(term.value, [extents[label] for label in labels]), list(dict.fromkeys(labels))
    if once != labels:
        shape = [extents[label] for label in once]
        x = indexing.gather(x, [prim.iota(shape, once.index(label), prim.INDEX) for label in labels])
    return _Term(x, once)


def _contracted(a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = a.summed(needed | set(b.labels)), b.summed(needed | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    leading = [[label] for label in batch]
    left, right = a.grouped(*leading, rows, inner), b.grouped(*leading, inner, columns)
    result = prim.matmul(left, right) if inner else left * right
    return _Term(prim.reshape(result, a.extents(batch + rows) + b.extents(columns)), batch + rows + columns)


@onnx_operator("Einsum")
def einsum(node: OnnxNode, first: Value, *others: Value) -> Value:
    require_kind(node, "fiu", first)
    require_one_dtype(node, first, *others)
    terms, wanted = _parsed(node, [first, *others])
    extents = _label_extents(node, terms)
    terms = [_distinct(term, extents) for term in terms]

    def needed_beside(pair: tuple[int, int]) -> set[str]:
        return set(wanted).union(*(term.labels for i, term in enumerate(terms) if i not in pair))

    def result_size(pair: tuple[int, int]) -> int:
        kept = needed_beside(pair).intersection(label for i in pair for label in terms[i].labels)
        return typical(product(extents[label] for label in kept))

    while len(terms) > 1:  # The pair with the smallest product goes first.
        i, j = pair = min(combinations(range(len(terms)), 2), key=result_size)
        terms[i] = _contracted(terms[i], terms[j], needed_beside(pair))
        del terms[j]
    return terms[0].summed(set(wanted)).grouped(*([label] for label in wanted))
