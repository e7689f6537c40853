"""Local rewrites. None changes a result, not even a NaN or the sign of a zero, except by rounding less often."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from graphc._ir import Graph, Value, prim
from graphc._passes.analysis import after_products, behind_views, uniform_number, use_counts

Rewrite = Callable[[Value], Value | None]
_REWRITES: defaultdict[str, list[Rewrite]] = defaultdict(list)


def _rewrite(ops: Iterable[str]) -> Callable[[Rewrite], Rewrite]:
    def register(rule: Rewrite) -> Rewrite:
        for op in ops:
            _REWRITES[op].append(rule)
        return rule

    return register


def simplify(graph: Graph) -> Graph:
    uses = use_counts(graph)

    def rule(value: Value, old: Value) -> Value:
        value = _simplest(value)
        return _transpose_inside_matmul(value) if value.op == "transpose" and uses[old.inputs[0]] == 1 else value

    return graph.rewritten(rule)


def _simplest(value: Value) -> Value:
    for rule in _REWRITES[value.op]:
        if (simpler := rule(value)) is not None:
            return _simplest(simpler)
    return value


@_rewrite(["reshape", "transpose", "broadcast"])
def _join_views(view: Value) -> Value | None:
    """Two views of one kind are one, and often none."""
    (inner,) = view.inputs
    if inner.op != view.op:
        return None
    (source,) = inner.inputs
    if view.op == "transpose":
        return prim.transpose(source, [inner.attrs[axis] for axis in view.attrs])
    return (prim.reshape if view.op == "reshape" else prim.broadcast_to)(source, view.shape)


@_rewrite(["reshape", "transpose", "slice"])
def _view_of_one_element(view: Value) -> Value | None:
    """However a repeated element is viewed, it is a repeated element."""
    source = behind_views(view)
    return prim.broadcast_to(prim.reshape(source, ()), view.shape) if source.size == 1 and view.size != 1 else None


@_rewrite(prim.ELEMENTWISE)
def _compute_before_repeating(value: Value) -> Value | None:
    """Work on the small tensors, and broadcast the result."""
    if any(x.op != "broadcast" for x in value.inputs):
        return None
    sources = [x.inputs[0] for x in value.inputs]
    shape = tuple(n if any(x.shape[axis] != 1 for x in sources) else 1 for axis, n in enumerate(value.shape))
    if shape == value.shape:
        return None
    inputs = tuple(prim.broadcast_to(x, shape) for x in sources)
    return prim.broadcast_to(_simplest(Value(value.op, inputs, value.attrs, shape, value.dtype)), value.shape)


@_rewrite(["add", "sub", "mul", "div", "pow"])
def _drop_identity(value: Value) -> Value | None:
    for kept, other in (value.inputs, value.inputs[::-1])[: 2 if value.op in ("add", "mul") else 1]:
        number = uniform_number(other)
        if value.op in ("mul", "div", "pow"):
            if number == 1:
                return kept
        # -0.0 + 0.0 is 0.0, so for floats only subtracting 0.0 and adding -0.0 change nothing.
        elif number == 0 and (value.dtype.kind != "f" or (math.copysign(1, number) < 0) == (value.op == "add")):
            return kept
    return None


@_rewrite(["pow"])
def _square_by_multiplying(value: Value) -> Value | None:
    base, exponent = value.inputs
    return base * base if uniform_number(exponent) == 2 else None


@_rewrite(["neg"])
def _negate_twice(value: Value) -> Value | None:
    return value.inputs[0].inputs[0] if value.inputs[0].op == "neg" else None


@_rewrite(["select"])
def _select_by_constant(value: Value) -> Value | None:
    condition, if_true, if_false = value.inputs
    return None if (number := uniform_number(condition)) is None else if_true if number else if_false


def _transpose_inside_matmul(value: Value) -> Value:
    """(a @ b).T is b.T @ a.T, which stores whole vectors. The gradient of a dense layer's weight has this form."""
    (product,) = value.inputs
    if (
        product.op != "matmul"
        or product.dtype != product.inputs[0].dtype
        or value.attrs != prim.swap_last_axes(product).attrs
    ):
        return value
    return prim.matmul(*(_simplest(prim.swap_last_axes(x)) for x in reversed(product.inputs)))


def merge_duplicates(graph: Graph) -> Graph:
    """Compute each repeated value once."""
    seen: dict[Hashable, Value] = {}
    return graph.rewritten(lambda x, _: seen.setdefault((x.op, x.inputs, x.attrs, x.shape, x.dtype), x))


def extend_concatenations(graph: Graph) -> Graph:
    """A concatenation that starts with all the parts of an earlier one is made from that, as in a DenseNet.

    Otherwise each part would be written to every one of them at once, in short runs that miss the cache.
    """
    latest: dict[Hashable, tuple[Value, tuple[Value, ...]]] = {}  # With its parts, by the axis and the first two.

    def rule(value: Value, _: Value) -> Value:
        if value.op != "concat":
            return value
        axis, parts = value.attrs, value.inputs
        earlier, shared = latest.get(key := (axis, parts[:2]), (None, ()))
        if earlier is not None and parts[: len(shared)] == shared:
            value = prim.concat([earlier, *parts[len(shared) :]], axis)
        latest[key] = value, parts
        return value

    return graph.rewritten(rule)


def contract_fma(graph: Graph) -> Graph:
    """Fuse a product into its only sum. Left to LLVM, a recomputed value could round differently in two kernels.

    Arithmetic that ends in a whole number is left as written: there the last bit can move a result by a pixel.
    Behind a product there is no such bit to keep.
    """
    uses, exact = use_counts(graph), set[Value]()
    for value in reversed(graph.values()):
        is_whole = value.op in ("floor", "rint") or (value.op == "cast" and value.dtype.kind in "iu")
        if is_whole or (value in exact and value.op in prim.ELEMENTWISE | prim.VIEWS):
            exact.update(value.inputs)

    exact -= after_products(graph) if exact else set()

    def rule(value: Value, old: Value) -> Value:
        if value.op in ("add", "sub") and value.dtype.kind == "f" and old not in exact:
            for side, term in enumerate(value.inputs):
                if term.op == "mul" and uses[old.inputs[side]] == 1:
                    (a, b), other = term.inputs, value.inputs[1 - side]
                    if value.op == "sub":
                        a, other = (-a, other) if side else (a, -other)
                    return prim.elementwise("fma", a, b, other)
        return value

    return graph.rewritten(rule)
