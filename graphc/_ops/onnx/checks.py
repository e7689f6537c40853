"""Reading the operands of tensor operators, with errors in the user's terms. The basic checks are in `fitting`."""

from graphc._ir import Shape, Value, prim
from graphc._ops.onnx.base import OnnxNode
from graphc._ops.onnx.fitting import require_broadcast, require_scalar
from graphc_runtime.extents import Extent, concrete

_KINDS = {"f": "floating-point", "iu": "integer", "b": "bool", "fiu": "numeric"}


def require_kind(node: OnnxNode, kinds: str, *values: Value) -> None:
    """`kinds` are numpy's letters for the allowed dtypes."""
    for x in values:
        if x.dtype.kind not in kinds:
            raise node.error(f"it needs {_KINDS[kinds]} data, not {x.dtype}; insert a Cast")


def require_one_dtype(node: OnnxNode, *values: Value | None) -> None:
    dtypes = dict.fromkeys(str(x.dtype) for x in values if x is not None)
    if len(dtypes) > 1:
        raise node.error(f"its inputs must have one element type, but are {' and '.join(dtypes)}; insert a Cast")


def common_shape(node: OnnxNode, *shapes: Shape) -> Shape:
    """The shape that all broadcast to."""
    try:
        return prim.broadcast_shapes(*shapes)
    except ValueError:
        raise node.error(f"the shapes {' and '.join(map(str, shapes))} do not broadcast together") from None


def require_alike(node: OnnxNode, kinds: str, *values: Value) -> None:
    """The operands of an element-wise function have one dtype, and broadcast together."""
    require_kind(node, kinds, *values)
    require_one_dtype(node, *values)
    common_shape(node, *(x.shape for x in values))


def stretched(node: OnnxNode, name: str, x: Value, shape: Shape) -> Value:
    """`x`, broadcast in one direction only."""
    require_broadcast(node, name, x, shape)
    return prim.broadcast_to(x, shape)


def single(node: OnnxNode, name: str, x: Value) -> Value:
    """The one element of `x`, with no axes. Exporters often write a scalar as a vector of one."""
    require_scalar(node, name, x)
    return prim.reshape(x, ())


def whole_numbers(node: OnnxNode, name: str, given: Value | None) -> list[Extent] | None:
    """A list that is an input in newer opsets, and the attribute `name` in older ones."""
    if given is None:
        return list(node[name]) if name in node else None
    if given.dtype.kind not in "iu" or given.ndim > 1:
        raise node.error(f"{name} must be a vector of integers, not {given.dtype} with the shape {given.shape}")
    return node.extents(given)


def required_numbers(node: OnnxNode, name: str, given: Value | None) -> list[Extent]:
    if (numbers := whole_numbers(node, name, given)) is None:
        raise node.error(f"{name} is missing")
    return numbers


def sizes(node: OnnxNode, name: str, given: Value | None) -> Shape:
    """As `required_numbers`, and none is negative."""
    numbers = required_numbers(node, name, given)
    if any(n < 0 for n in numbers):
        raise node.error(f"{name} is {numbers}, but cannot hold a negative number")
    return tuple(numbers)


def named_axes(node: OnnxNode, given: Value | None, rank: int) -> list[int] | None:
    """The input or attribute `axes`, counted from the front."""
    if (numbers := whole_numbers(node, "axes", given)) is None:
        return None
    axes = [node.axis(concrete(n), rank) for n in numbers]
    if len(set(axes)) < len(axes):
        raise node.error(f"axes is {numbers}, which names an axis twice")
    return axes
