"""A network without the labels that only its loss heads read."""

from graphc._ir import Value
from graphc._network.network import Network, rewritten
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

    def rule(node: Node, _: Node) -> list[Entry]:
        if (head := node.operator) is not None and head.is_loss and head.slots == ("data", "label", "output"):
            return Node(_Prediction(head), node.name, node.attrs, node.inputs[:1], node.source).outputs
        return node.outputs

    heads = rewritten(network, rule)
    return network if heads == network.heads else Network(heads)
