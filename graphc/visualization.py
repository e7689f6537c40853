"""A network as a table of its layers, or as a picture."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphc._network.node import Entry, Node
from graphc._pictures.networks import in_frame, kind_of, layer_boxes
from graphc._pictures.svg import FILLS, draw, visible
from graphc.base import MXNetError
from graphc.symbol import Symbol
from graphc_runtime.files import write_atomically

__all__ = ["Drawing", "draw_network", "plot_network", "print_summary"]

_SHOWN_ATTRIBUTES = ("act_type", "pool_type", "mode", "op_type", "kernel", "stride", "num_filter", "num_hidden")


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer's output shape without the batch, its number of learned parameters, and its inputs.

    `shape` has those of the inputs; what does not follow from it is left blank. `positions` are where the columns end,
    in characters or as shares of `line_length`. A shared parameter counts at its first layer.
    """
    nodes, parameters = _parts(symbol, shape)
    shapes = _by_entry(nodes, symbol.get_internals().infer_shape_partial(**shape or {})[1])
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]
    uncounted = set(parameters.intersection(symbol.list_arguments()))

    def row(*cells: object) -> str:
        line = ""
        for cell, end in zip(cells, ends, strict=True):
            line = f"{line}{visible(str(cell))}"[:end].ljust(end)
        return line

    layers, total = [], 0
    for node in nodes:
        if node.operator or node.name not in parameters:
            own = {x.name: shapes.get(x) for x in node.inputs if x.name in uncounted}
            uncounted -= own.keys()
            count = sum(math.prod(extents) for extents in own.values() if extents)
            first, *others = [x.node.name for x in node.inputs if x.name not in parameters] or [""]
            head = row(f"{node.name}({_kind(node)})", _text(shapes.get(node.outputs[0]), 1), count, first)
            layers.append("\n".join([head, *(row("", "", "", name) for name in others)]))
            total += count
    thin, thick = "_" * line_length, "=" * line_length
    heading = row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print(thin, heading, thick, f"\n{thin}\n".join(layers), thick, f"Total params: {total}", thin, sep="\n")


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Return a `graphviz.Digraph`, which draws itself in Jupyter and has `render` and `view`.

    With the inputs' `shape` or `dtype`, the edges show theirs. `node_attrs` are Graphviz's attributes for every node.
    """
    try:
        import graphviz
    except ImportError:
        raise MXNetError("plot_network needs the graphviz package: pip install '.[viz]' in graphc's clone.") from None
    (nodes, parameters), internals = _parts(symbol, shape), symbol.get_internals()
    shapes = _by_entry(nodes, internals.infer_shape_partial(**shape)[1] if shape else None)
    dtypes = _by_entry(nodes, internals.infer_type_partial(**dtype)[1] if dtype else None)
    picture = graphviz.Digraph(graphviz.escape(visible(title)), format=save_format, graph_attr={"rankdir": "BT"})
    shown = [node for node in nodes if node.operator or not (hide_weights and node.name in parameters)]
    keys = {node: str(i) for i, node in enumerate(shown)}  # Graphviz would read a colon in a name as a port.
    for node, key in keys.items():
        details = (f"{name}={node.attrs[name]}" for name in _SHOWN_ATTRIBUTES if name in node.attrs)
        lines = [node.name, _kind(node), *details] if node.operator else [node.name]
        label = graphviz.nohtml(r"\n".join(graphviz.escape(visible(line)).replace("&", "&amp;") for line in lines))
        look = {"shape": "box" if node.operator else "oval", "fillcolor": FILLS[kind_of(node)]}
        picture.node(key, label, **{"style": "filled", **look, **(node_attrs or {})})
        for x in (x for x in node.inputs if x.node in keys):
            suffix = f" ({np.dtype(dtypes[x])})" if dtypes.get(x) else ""
            picture.edge(keys[x.node], key, _text(shapes.get(x), x.name not in parameters) + suffix)
    return picture


class Drawing:
    """What `draw_network` returns. It shows itself in Jupyter, and `svg` is its text."""

    def __init__(self, svg: str, caption: str = "") -> None:
        self.svg, self._caption = svg, caption

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG file."""
        with write_atomically(path) as file:
            file.write(self.svg.encode())

    def _repr_html_(self) -> str:
        return in_frame(self.svg, self._caption)


def draw_network(
    symbol: Symbol, shape: Mapping[str, Sequence[int]] | None = None, hide_weights: bool = True
) -> Drawing:
    """A picture that needs no Graphviz. With the inputs' `shape`, each layer shows that of its output."""
    _, parameters = _parts(symbol, shape)
    network = symbol._network
    shapes = _by_entry(network.nodes, symbol.get_internals().infer_shape_partial(**shape)[1] if shape else None)
    known = [[n or None for n in shapes.get(entry) or ()] for entry in network.entries]
    return Drawing(draw(list(layer_boxes(network, parameters if hide_weights else (), known).values())), repr(symbol))


def _parts(symbol: Symbol, inputs: Mapping[str, object] | None) -> tuple[list[Node], frozenset[str]]:
    """The nodes, and the names of the parameters among them."""
    if not isinstance(symbol, Symbol):
        raise TypeError(f"Expected a Symbol, not a {type(symbol).__name__}; a block gives one for mx.sym.var('data').")
    return symbol._network.nodes, symbol._network.parameters.difference(inputs or ())


def _by_entry(nodes: Sequence[Node], facts: Sequence[Any] | None) -> dict[Entry, Any]:
    """`facts` are about the symbol's internals."""
    return dict(zip((entry for node in nodes for entry in node.outputs), facts or (), strict=False))


def _kind(node: Node) -> str:
    return node.operator.name if node.operator else "null"


def _text(shape: Sequence[int] | None, first_axis: int) -> str:
    return "x".join(map(str, shape[first_axis:])) if shape and all(shape[first_axis:]) else ""
