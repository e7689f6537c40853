"""Operators that rearrange, join or repeat elements."""

from itertools import accumulate

from graphc._ir import Value, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import (
    common_shape,
    named_axes,
    require_one_dtype,
    required_numbers,
    sizes,
)
from graphc._ops.onnx.fitting import choice
from graphc._ops.slots import replaced
from graphc_runtime.extents import Extent, ceil_divide, product, same, total


@onnx_operator("Reshape")
def reshape(node: OnnxNode, x: Value, shape: Value) -> Value:
    wanted = required_numbers(node, "the shape", shape)
    misfit = f"the shape {x.shape} cannot become {tuple(wanted)}"
    result, copies_zeros = list(wanted), not node.get("allowzero")
    for axis, n in enumerate(wanted):
        if copies_zeros and same(n, 0):
            if axis >= x.ndim:
                raise node.error(f"{misfit}: 0 copies the extent of axis {axis}, which the input lacks")
            result[axis] = x.shape[axis]
    if open_axes := [axis for axis, n in enumerate(result) if n < 0]:
        if len(open_axes) > 1 or not same(result[open_axes[0]], -1):
            raise node.error(f"{misfit}: the only negative extent allowed is a single -1")
        rest = product(replaced(result, open_axes[0]))
        if same(rest, 0):
            raise node.error(f"{misfit}: beside an extent of 0, -1 could stand for any number")
        result[open_axes[0]] = x.size // rest
    if not same(product(result), x.size):
        raise node.error(f"{misfit}, which has another number of elements")
    return prim.reshape(x, result)


@onnx_operator("Flatten")
def flatten(node: OnnxNode, x: Value) -> Value:
    axis = x.ndim if node["axis"] == x.ndim else node.axis(node["axis"], x.ndim)
    return prim.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@onnx_operator("Squeeze")
def squeeze(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    dropped = named_axes(node, axes, x.ndim)
    if dropped is None:
        dropped = [axis for axis, n in enumerate(x.shape) if same(n, 1)]
    for axis in dropped:
        if not same(x.shape[axis], 1):
            raise node.error(f"axis {axis} of the shape {x.shape} cannot be removed, because its extent is not 1")
    return prim.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in dropped])


@onnx_operator("Unsqueeze")
def unsqueeze(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    rank = x.ndim + len(required_numbers(node, "axes", axes))
    added, kept = named_axes(node, axes, rank) or [], iter(x.shape)
    return prim.reshape(x, [1 if axis in added else next(kept) for axis in range(rank)])


@onnx_operator("Transpose")
def transpose(node: OnnxNode, x: Value) -> Value:
    order = [node.axis(axis, x.ndim) for axis in node.get("perm", range(x.ndim)[::-1])]
    if sorted(order) != list(range(x.ndim)):
        raise node.error(f"perm is {order}, but must name each axis of the shape {x.shape} once")
    return prim.transpose(x, order)


@onnx_operator("Expand")
def expand(node: OnnxNode, x: Value, shape: Value) -> Value:
    return prim.broadcast_to(x, common_shape(node, x.shape, sizes(node, "the shape", shape)))


@onnx_operator("Tile")
def tile(node: OnnxNode, x: Value, repeats: Value) -> Value:
    counts = sizes(node, "repeats", repeats)
    if len(counts) != x.ndim:
        raise node.error(f"repeats is {list(counts)}, but needs one number for each axis of the shape {x.shape}")
    pairs = list(zip(counts, x.shape, strict=True))
    spaced = prim.reshape(x, [extent for n in x.shape for extent in (1, n)])
    copies = prim.broadcast_to(spaced, [extent for pair in pairs for extent in pair])
    return prim.reshape(copies, [count * n for count, n in pairs])


@onnx_operator("Concat")
def concat(node: OnnxNode, first: Value, *others: Value) -> Value:
    require_one_dtype(node, first, *others)
    axis = node.axis(node["axis"], first.ndim)
    for x in others:
        if x.ndim != first.ndim or not prim.same_shape(replaced(x.shape, axis), replaced(first.shape, axis)):
            raise node.error(f"the shapes {first.shape} and {x.shape} may differ only on axis {axis}")
    return prim.concat([first, *others], axis)


def _even_parts(node: OnnxNode, extent: Extent) -> list[Extent]:
    count = node.get("num_outputs", node.outputs)
    if count != node.outputs:
        raise node.error(f"num_outputs is {count}, but the node has {node.outputs} outputs")
    if same(extent % count, 0):
        return [extent // count] * node.outputs
    part = ceil_divide(extent, count)
    if "num_outputs" not in node or part * (count - 1) > extent:
        raise node.error(f"{extent} elements cannot be cut into {count} equal parts; give their sizes in split")
    return [*[part] * (count - 1), extent - part * (count - 1)]


@onnx_operator("Split")
def split(node: OnnxNode, x: Value, lengths: Value | None = None) -> list[Value]:
    axis = node.axis(node["axis"], x.ndim)
    is_even = "split" not in node if lengths is None else lengths.size == 0
    parts = _even_parts(node, x.shape[axis]) if is_even else list(sizes(node, "split", lengths))
    if len(parts) != node.outputs or not same(total(parts), x.shape[axis]):
        raise node.error(f"split is {parts}, but needs {node.outputs} sizes that add up to {x.shape[axis]}")
    return [prim.slice_axis(x, axis, end - n, end) for n, end in zip(parts, accumulate(parts), strict=True)]


def _block_size(node: OnnxNode, x: Value) -> int:
    block: int = node["blocksize"]
    if x.ndim != 4 or block < 1:
        raise node.error(
            f"it needs (batch, channels, height, width) and a positive blocksize, not {x.shape} and {block}"
        )
    return block


@onnx_operator("DepthToSpace")
def depth_to_space(node: OnnxNode, x: Value) -> Value:
    block = _block_size(node, x)
    batch, depth, height, width = x.shape
    if not same(depth % block**2, 0):
        raise node.error(f"{depth} channels do not fill blocks of {block} by {block}")
    channels = depth // block**2
    if choice(node, "mode", "DCR", "CRD") == "DCR":
        x = prim.transpose(prim.reshape(x, (batch, block, block, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        x = prim.transpose(prim.reshape(x, (batch, channels, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return prim.reshape(x, (batch, channels, height * block, width * block))


@onnx_operator("SpaceToDepth")
def space_to_depth(node: OnnxNode, x: Value) -> Value:
    block = _block_size(node, x)
    batch, channels, height, width = x.shape
    if not same(height % block, 0) or not same(width % block, 0):
        raise node.error(f"an image of {height} by {width} does not divide into blocks of {block} by {block}")
    x = prim.reshape(x, (batch, channels, height // block, block, width // block, block))
    x = prim.transpose(x, (0, 3, 5, 1, 2, 4) if choice(node, "mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4))
    return prim.reshape(x, (batch, channels * block**2, height // block, width // block))
