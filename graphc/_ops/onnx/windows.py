"""The attributes that ONNX's convolutions and pools describe their windows with."""

from collections.abc import Sequence

from graphc._ir import Shape, Value, Window
from graphc._ops.onnx.base import OnnxNode
from graphc._ops.onnx.fitting import choice, require_rank
from graphc_runtime.extents import Extent, concrete, maximum


def require_images(node: OnnxNode, x: Value) -> None:
    require_rank(node, "X", x, 3, None, "(batch, channels and at least one spatial axis)")


def per_axis(node: OnnxNode, name: str, count: int, default: int) -> tuple[int, ...]:
    """A list attribute of `count` entries, none of them below `default`."""
    entries = tuple(node.get(name) or (default,) * count)
    if len(entries) != count or min(entries) < default:
        raise node.error(f"{name} is {list(entries)}, but this input needs {count} numbers of at least {default}")
    return entries


def stated_window(node: OnnxNode, kernel: Sequence[int]) -> Window:
    """The window without regard to `auto_pad`."""
    rank = len(kernel)
    if min(kernel) < 1:
        raise node.error(f"the kernel has shape {tuple(kernel)}, but must not be empty")
    strides, dilations = (per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * rank, 0)
    return Window(tuple(kernel), strides, dilations, pads[:rank], pads[rank:])


def spans(window: Window) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window.size, window.dilation, strict=True)]


def auto_pad(node: OnnxNode) -> str:
    return choice(node, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def padded_by(window: Window, totals: Sequence[Extent], mode: str) -> Window:
    """Share the padding of each axis between its ends. An odd one goes last for SAME_UPPER, and otherwise first."""
    pads = [concrete(maximum(total, 0)) for total in totals]
    low = tuple((total + (mode != "SAME_UPPER")) // 2 for total in pads)
    high = tuple(total - before for total, before in zip(pads, low, strict=True))
    return Window(window.size, window.stride, window.dilation, low, high)


def window_over(node: OnnxNode, image: Shape, kernel: Sequence[int]) -> Window:
    """The window for these spatial extents. SAME padding depends on them only by their remainders of the strides."""
    window, mode = stated_window(node, kernel), auto_pad(node)
    if mode == "NOTSET":
        return window
    axes = zip(image, spans(window), window.stride, strict=True)
    return padded_by(window, [0 if mode == "VALID" else span - 1 - (n - 1) % step for n, span, step in axes], mode)


def positions(node: OnnxNode, window: Window, image: Shape) -> Shape:
    """How often the window fits along each axis, which must be once at least."""
    counts = window.positions(image)
    if not all(n > 0 for n in counts):
        raise node.error(
            f"the window spans {tuple(spans(window))}, which exceeds the input's {image} and its padding; "
            "use a larger input"
        )
    return counts
