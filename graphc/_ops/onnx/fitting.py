"""The checks that the layers make of their inputs and attributes."""

from __future__ import annotations

from collections.abc import Sequence

from graphc._ir import Value
from graphc._ops.onnx.base import OnnxNode
from graphc_runtime.extents import Extent, same


def require_floats(node: OnnxNode, **inputs: Value | None) -> None:
    """The inputs that are present have one floating-point type."""
    (first, dtype), *others = ((name, x.dtype) for name, x in inputs.items() if x is not None)
    if dtype.kind != "f":
        raise node.error(f"{first} is {dtype}, but must be floating point; cast it")
    for name, other in others:
        if other != dtype:
            raise node.error(f"{name} is {other}, but {first} is {dtype}; cast one of them")


def require_integers(node: OnnxNode, **inputs: Value | None) -> None:
    for name, x in inputs.items():
        if x is not None and x.dtype.kind not in "iu":
            raise node.error(f"{name} is {x.dtype}, but must hold integers; cast it")


def require_rank(node: OnnxNode, name: str, x: Value, least: int, most: int | None, layout: str) -> None:
    if not least <= x.ndim <= (most or x.ndim):
        raise node.error(f"{name} has shape {x.shape}, but must be {layout}")


def require_shape(node: OnnxNode, name: str, x: Value | None, shape: Sequence[Extent | None]) -> None:
    """An extent of None may be any. An absent input fits."""
    if x is None:
        return
    if x.ndim != len(shape) or not all(m is None or same(n, m) for n, m in zip(x.shape, shape, strict=True)):
        needed = ", ".join("any" if n is None else str(n) for n in shape)
        raise node.error(f"{name} has shape {x.shape}, but the other inputs and the attributes need ({needed})")


def require_broadcast(node: OnnxNode, name: str, x: Value | None, shape: Sequence[Extent]) -> None:
    if x is None:
        return
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or not all(n == 1 or same(n, m) or same(n, 1) for n, m in pairs):
        raise node.error(f"{name} has shape {x.shape}, which does not broadcast to {tuple(shape)}")


def require_scalar(node: OnnxNode, name: str, x: Value) -> None:
    if not same(x.size, 1):
        raise node.error(f"{name} has shape {x.shape}, but must be one number")


def size_from(node: OnnxNode, name: str, x: Value, least: int = 1) -> Extent:
    """An input that is one integer, as an extent."""
    require_integers(node, **{name: x})
    require_scalar(node, name, x)
    (size,) = node.extents(x)
    if size < least:
        raise node.error(f"{name} is {size}, but must be at least {least}")
    return size


def choice(node: OnnxNode, name: str, *options: str) -> str:
    """A string attribute, which is the first of `options` by default."""
    chosen: str = node.get(name, options[0])
    if chosen not in options:
        raise node.error(f"{name} is {chosen!r}, but must be one of {', '.join(options)}")
    return chosen


def positive(node: OnnxNode, name: str) -> int:
    number: int = node[name]
    if number < 1:
        raise node.error(f"{name} is {number}, but must be at least 1")
    return number


def share(node: OnnxNode, whole: Extent, parts: Extent, what: str) -> Extent:
    """`whole / parts`, which must be exact. `what` names both, with {} for the numbers."""
    if parts < 1 or not same(whole % parts, 0):
        raise node.error(f"{what.format(whole, parts)}, which does not divide that")
    return whole // parts


def refuse_inputs(node: OnnxNode, **inputs: Value | None) -> None:
    for name, x in inputs.items():
        if x is not None:
            raise node.error(f"the input {name} is not supported; export the model without it")


def refuse_attributes(node: OnnxNode, **defaults: object) -> None:
    """Only the default of each is supported."""
    for name, default in defaults.items():
        if (given := node.get(name, default)) != default:
            raise node.error(f"{name}={given!r} is not supported; export the model with {name}={default!r}")
