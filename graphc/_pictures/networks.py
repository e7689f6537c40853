"""A network's layers as boxes. Parameters and constants get none."""

import re
from collections.abc import Container, Sequence
from html import escape

from graphc._network.network import Network
from graphc._network.node import Node
from graphc._ops.operator import ONNX_PREFIX
from graphc._pictures.svg import Box, draw, visible

LITERAL = f"{ONNX_PREFIX}Literal"
MOST_IN_A_NOTEBOOK = 3000

_KINDS = {
    "data": "^input$",
    "product": "conv(?!ert)|fullyconnected|fully_connected|gemm|matmul|dot|rnn|lstm|gru|einsum|attention|embedding",
    "norm": "norm|lrn",
    "activation": "activation|elu|sigmoid|tanh|softmax|swish|erf|clip|softplus|mish",
    "reduction": "pool|reduce|^(sum|mean|max|min)$",
}

Shape = Sequence[object] | None


def operator_name(node: Node) -> str:
    return node.operator.name.removeprefix(ONNX_PREFIX) if node.operator else "input"


def kind_of(node: Node) -> str:
    """Which colour it gets."""
    name = operator_name(node).lower()
    return next((kind for kind, words in _KINDS.items() if re.search(words, name)), "other")


def shape_label(shape: Shape) -> str:
    return "×".join(str(n) if isinstance(n, int | str) else "?" for n in shape or ())  # noqa: RUF001


def layer_boxes(network: Network, hidden: Container[str], shapes: Sequence[Shape] | None = None) -> dict[Node, Box]:
    """`hidden` are the variables to leave out, and `shapes` those of the network's tensors."""
    boxes: dict[Node, Box] = {}
    positions: dict[int, int] = {}
    reads = {step.node: step.tensors[: step.operator.input_count] for step in network.steps}
    for tensor, (node, output) in enumerate(network.entries):
        if node.operator.name == LITERAL if node.operator else node.name in hidden:
            continue
        if output == 0:
            sources = [positions[x] for x in reads.get(node, ()) if x in positions]
            title = node.attrs.get("act_type") or node.attrs.get("op_type") or operator_name(node)
            boxes[node] = Box(title, shape_label(shapes and shapes[tensor]), node.name, kind_of(node), sources)
        positions[tensor] = len(boxes) - 1
    return boxes


def in_frame(svg: str, caption: str) -> str:
    """HTML for a notebook, in which a long picture scrolls."""
    return f'<div><code>{escape(visible(caption))}</code><div style="max-height:520px;overflow:auto">{svg}</div></div>'


def for_notebook(
    network: Network, hidden: Container[str], caption: str, shapes: Sequence[Shape] | None = None
) -> str | None:
    """None leaves a huge network to its `repr`, so that showing one by accident does not swell the notebook."""
    if len(network.steps) > MOST_IN_A_NOTEBOOK:
        return None
    return in_frame(draw(list(layer_boxes(network, hidden, shapes).values())), caption)
