"""A network without the labels that only its loss heads read."""

from graphc._ir import Value
from graphc._network.network import Network
from graphc._network.node import Entry, Node
from graphc._ops import Lowering, Operator


class _Prediction(Operator):
    """What a loss head outputs, which has its data's shape and dtype and does not depend on its label."""

    def __init__(self, head: Operator) -> None:
        super().__init__()
        self._head = head
        self._identity += (head,)
        vars(self).update(name=head.name, floats_only=head.floats_only)

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        return self._head.lowered(context, [data, data])


def without_labels(network: Network) -> Network:
    """Whatever only prepares a label, such as a Reshape, goes with it."""
    new: dict[Node, Node] = {}
    for node in network.nodes:
        operator, inputs = node.operator, tuple(Entry(new[source], output) for source, output in node.inputs)
        if operator is not None and operator.is_loss and operator.slots == ("data", "label", "output"):
            operator, inputs = _Prediction(operator), inputs[:1]
        new[node] = node if inputs == node.inputs else Node(operator, node.name, node.attrs, inputs, node.source)
    heads = tuple(Entry(new[node], output) for node, output in network.heads)
    return network if heads == network.heads else Network(heads)
