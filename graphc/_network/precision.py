"""The pass for mixed precision: it puts `amp_cast` and `amp_multicast` between a network's operators.

Dtypes are unknown until binding, so the pass follows which tensors may have 16 bits. Those casts leave integers alone,
and cost nothing where the dtype is already right.
"""

from collections.abc import Collection

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._ir.dtypes import is_half
from graphc._network.declarations import code_of, declared_dtype
from graphc._network.network import Network, rewritten
from graphc._network.node import Entry, Node
from graphc._ops.casts import AmpCast, AmpMulticast, Cast
from graphc._ops.operator import suggest
from graphc._ops.precision import Policy, Treatment, convertible

_HALVES = ("float16", "bfloat16")


def in_active_precision(network: Network) -> Network:
    """The network as `amp.init` wants it run."""
    return network if Policy.active is None else Network(with_casts(network, Policy.active))


def with_casts(
    network: Network, policy: Policy, excluded: Collection[str] = (), parameters: Collection[str] = ()
) -> tuple[Entry, ...]:
    """The `excluded` nodes run in float32. Those `parameters` that are only read in 16 bits are declared so."""
    names = [step.node.name for step in network.steps]
    for name in excluded:
        if name not in names and name not in network.variables:
            raise BadValueError(f"The graph has no layer {name!r:.80}{suggest(str(name), names)} to exclude.")
    treatments = {
        node: Treatment.WIDE if node.name in excluded else policy.treatment(operator)
        for node, operator, _ in network.steps
    }
    narrowed = _only_read_narrow(network, treatments).intersection(parameters)
    casts = _Casts()

    def rule(node: Node, old: Node) -> list[Entry]:
        if node.operator is None:
            if node.name in narrowed:
                node = Node(None, node.name, node.attrs | {"__dtype__": code_of(policy.dtype)}, (), node.source)
            casts.note(node, _stated_dtype(node) in _HALVES)
            return node.outputs
        inputs, positions = list(node.inputs), convertible(node.operator)
        converted = casts.for_inputs(node, [inputs[i] for i in positions], treatments[old], policy.dtype)
        for position, entry in zip(positions, converted, strict=True):
            inputs[position] = entry
        node, stated = node.with_inputs(inputs), _stated_dtype(node)
        casts.note(node, stated in _HALVES if stated else any(map(casts.may_be_half, inputs)))
        return node.outputs

    return rewritten(network, rule)


def cast_of(entry: Entry, dtype: str, reader: Node) -> Entry:
    attrs, name = {"dtype": dtype}, f"{entry.name}_amp_cast_{dtype}"
    return Entry(Node(AmpCast.parse(attrs), name, attrs | _marks_of(reader), (entry,), reader.source), 0)


def without_casts(network: Network) -> Network:
    """Casts stay where they are outputs. All stay if a variable is declared in 16 bits, as it needs them."""
    has_casts = any(_is_cast(node) for node in network.nodes)
    if not has_casts or any(_stated_dtype(node) in _HALVES for node in network.nodes if node.operator is None):
        return network

    def rule(node: Node, _: Node) -> list[Entry]:
        return node.with_inputs(x.node.inputs[x.output] if _is_cast(x.node) else x for x in node.inputs).outputs

    return Network(rewritten(network, rule))


def _is_cast(node: Node) -> bool:
    return isinstance(node.operator, AmpCast | AmpMulticast)


class _Casts:
    def __init__(self) -> None:
        self._halves: set[Node] = set()
        self._made: dict[tuple[Entry, str], Entry] = {}

    def note(self, node: Node, may_be_half: bool) -> None:
        if may_be_half:
            self._halves.add(node)

    def may_be_half(self, entry: Entry) -> bool:
        return entry.node in self._halves

    def for_inputs(self, reader: Node, inputs: list[Entry], treatment: Treatment, half: DType) -> list[Entry]:
        if treatment is Treatment.NARROW:
            return [self._cast(x, half.name, reader) for x in inputs]
        if treatment is Treatment.WIDE:
            return [self._cast(x, "float32", reader) if self.may_be_half(x) else x for x in inputs]
        if treatment is Treatment.AS_GIVEN or len({x.node for x in inputs}) < 2:
            return inputs
        if not any(map(self.may_be_half, inputs)):
            return inputs
        attrs = {"num_outputs": str(len(inputs))}
        operator, name = AmpMulticast.parse(attrs), f"{reader.name}_amp_multicast"
        self._halves.add(node := Node(operator, name, attrs | _marks_of(reader), tuple(inputs), reader.source))
        return node.outputs

    def _cast(self, entry: Entry, dtype: str, reader: Node) -> Entry:
        if _stated_dtype(entry.node) == dtype:
            return entry
        if (entry, dtype) not in self._made:
            self._made[entry, dtype] = cast_of(entry, dtype, reader)
            self.note(self._made[entry, dtype].node, dtype in _HALVES)
        return self._made[entry, dtype]


def _stated_dtype(node: Node) -> str | None:
    """That of a cast, or the one that a variable declares."""
    if node.operator is None:
        return dtype.name if (dtype := declared_dtype(node)) is not None and is_half(dtype) else None
    return node.operator.dtype if isinstance(node.operator, Cast | AmpCast) else None


def _only_read_narrow(network: Network, treatments: dict[Node, Treatment]) -> set[str]:
    others = {head.node.name for head in network.heads}
    for node, operator, _ in network.steps:
        narrow = convertible(operator) if treatments[node] is Treatment.NARROW else ()
        others.update(x.node.name for i, x in enumerate(node.inputs) if i not in narrow and not x.node.operator)
    return network.variables.keys() - others


def _marks_of(reader: Node) -> dict[str, str]:
    """A cast is recomputed with its reader, but does not end a stage."""
    marks = {key: text for key, text in reader.attrs.items() if key in ("__mirror_stage__", "__force_mirroring__")}
    return {key: text for key, text in marks.items() if (key, text) != ("__mirror_stage__", "True")}
