"""Loops and branches in a graph. A Python function is called once, and the nodes that it made become a subgraph."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._nesting import checked_limit, flatten, outputs_and_states, regroup
from graphc._network.flow import Cond, Flow, Foreach, WhileLoop
from graphc._network.node import Entry, Node, caller, depth_first, describe_source, stored_form
from graphc._network.subgraph import Subgraph
from graphc._ops import REGISTRY, OperatorError
from graphc._ops.attributes import as_text
from graphc._ops.operator import is_annotation
from graphc.attribute import AttrScope
from graphc.name import NameManager
from graphc.symbol._symbol import Symbol

_MARK = "__subgraph_name__"
_numbers = itertools.count()


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """A loop that runs `body(item, states)` on each item along the first axis of `data`.

    `body` returns `(outputs, new_states)`, and may use any other symbol. The result is the outputs stacked along a new
    first axis, and the last states. Each of these may be a symbol or nested lists of symbols.
    """
    sequences, data_nesting = flatten(_ungrouped(data), Symbol, "data")
    states, state_nesting = flatten(_ungrouped(init_states), Symbol, "init_states")
    if not sequences:
        raise BadValueError("foreach needs at least one symbol in data.")
    tracer = _Tracer(name, sequences + states)
    with tracer.scope:
        items, held = tracer.arguments[: len(sequences)], tracer.arguments[len(sequences) :]
        result = body(regroup(items, data_nesting), regroup(held, state_nesting))
    outputs, output_nesting, new, new_nesting = outputs_and_states(_ungrouped(result), len(states), Symbol)
    subgraph, sources = tracer.cut(outputs, new, reading_all=True)
    others = [source for source in sources if isinstance(source, Entry)]
    places = {source: place for place, source in enumerate(sources)}
    attributes = {
        "in_data_locs": [places[i] for i in range(len(sequences))],
        "in_state_locs": [places[i] for i in range(len(sequences), len(tracer.arguments))],
        "remain_locs": [places[source] for source in others],
        "num_out_data": (count := len(subgraph.network.outputs) - len(states)),
    }
    results = _add_node(Foreach, [subgraph], [*tracer.starts, *others], attributes)
    return regroup(results, output_nesting), regroup(results[count:], new_nesting)


def while_loop(
    cond: Callable[..., Symbol],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """A loop that runs `func(*loop_vars)` for as long as the one element of `cond(*loop_vars)` is not zero.

    `func` returns `(outputs, new_loop_vars)`. The result is the outputs stacked along a new first axis, with zeros up
    to `max_iterations`, and the last `loop_vars`. Each of these may be a symbol or nested lists of symbols.
    """
    limit, (variables, nesting) = checked_limit(max_iterations), flatten(_ungrouped(loop_vars), Symbol, "loop_vars")
    if not variables:
        raise BadValueError("while_loop needs at least one symbol in loop_vars.")
    test, tracer = _Tracer(f"{name}_cond", variables), _Tracer(f"{name}_func", variables)
    with test.scope:
        condition = cond(*(test.arguments if nesting is None else regroup(test.arguments, nesting)))
    with tracer.scope:
        result = func(*(tracer.arguments if nesting is None else regroup(tracer.arguments, nesting)))
    outputs, output_nesting, new, _ = outputs_and_states(_ungrouped(result), len(variables), Symbol)
    tester, tested = test.cut([_checked_condition(condition)])
    body, read = tracer.cut(outputs, new, reading_all=True)
    positions = _numbered(tested, read)
    attributes = {
        "cond_input_locs": [positions[source] for source in tested],
        "func_input_locs": [positions[source] for source in read],
        "func_var_locs": [read.index(i) for i in range(len(variables))],
        "max_iterations": limit,
        "num_out_data": (count := len(body.network.outputs) - len(variables)),
    }
    results = _add_node(WhileLoop, [tester, body], tracer.resolved(positions), attributes)
    return regroup(results, output_nesting), regroup(results[count:], nesting)


def cond(pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """What `then_func()` gives if the one element of `pred` is not zero, and otherwise what `else_func()` gives.

    Both return a symbol, or nested lists of symbols, of the same shapes and dtypes. Only the chosen side is run.
    """
    test = _Tracer(f"{name}_pred", [])
    cuts, nestings = [test.cut([_checked_condition(pred)])], []
    for side, function in ("then", then_func), ("else", else_func):
        tracer = _Tracer(f"{name}_{side}", [])
        with tracer.scope:
            outputs, nesting = flatten(_ungrouped(function()), Symbol, f"What {side}_func returns")
        nestings.append(nesting)
        if not outputs or (len(cuts) > 1 and len(outputs) != len(cuts[1][0].network.outputs)):
            raise BadValueError("then_func and else_func must return equally many symbols, and at least one.")
        cuts.append(tracer.cut(outputs))
    subgraphs, sources = zip(*cuts, strict=True)
    positions = _numbered(*sources)
    attributes = {
        f"{side}_input_locs": [positions[source] for source in read]
        for side, read in zip(("cond", "then", "else"), sources, strict=True)
    }
    return regroup(_add_node(Cond, subgraphs, test.resolved(positions), attributes), nestings[0])


class _Tracer:
    """Gives stand-ins for `symbols`, marks the nodes made in its scope, and cuts them out of the graph."""

    def __init__(self, name: str, symbols: Sequence[Symbol]) -> None:
        self._mark, self.starts = f"{name}{next(_numbers)}", [symbol._heads[0] for symbol in symbols]
        self.scope = AttrScope(**{_MARK: self._mark})
        self._stand_ins = [Entry(Node(None, f"{x.name}-{i}", {}, (), caller()), 0) for i, x in enumerate(self.starts)]
        self.arguments = [Symbol((entry,)) for entry in self._stand_ins]

    def cut(
        self, outputs: Sequence[Symbol], states: Sequence[Symbol] = (), *, reading_all: bool = False
    ) -> tuple[Subgraph, list[int | Entry]]:
        """The subgraph, and what each of its inputs stands for: an argument's position, or an entry outside."""
        heads = [symbol._heads[0] for symbol in (*outputs, *states)]
        nodes = depth_first(heads)
        if reading_all:  # A file can name only the inputs that a subgraph reads. Nothing reads these outputs.
            reached = set(nodes)
            heads[len(outputs) : len(outputs)] = [entry for entry in self._stand_ins if entry.node not in reached]
        inside = {entry.node: entry.node for entry in self._stand_ins}
        sources: dict[Node, int | Entry] = {entry.node: i for i, entry in enumerate(self._stand_ins)}
        borrowed: dict[Entry, Entry] = {}

        def moved(entry: Entry) -> Entry:
            if entry.node in inside:
                return Entry(inside[entry.node], entry.output)
            if entry not in borrowed:
                attrs = {} if entry.node.operator else dict(entry.node.attrs)
                borrowed[entry] = Entry(Node(None, entry.name, attrs, (), entry.node.source), 0)
                sources[borrowed[entry].node] = entry
            return borrowed[entry]

        for node in nodes:
            if node.operator and (node.attrs.get(_MARK) == self._mark or any(x.node in inside for x in node.inputs)):
                inside[node] = Node(node.operator, node.name, node.attrs, tuple(map(moved, node.inputs)), node.source)
        ends = self._distinct_operators(map(moved, heads))
        return Subgraph(ends), [sources[node] for node in depth_first(ends) if node.operator is None]

    def _distinct_operators(self, heads: Iterable[Entry]) -> tuple[Entry, ...]:
        """MXNet needs memory of its own for each output of a subgraph."""
        ends: dict[Entry, None] = {}
        for i, head in enumerate(heads):
            shares = head.node.operator is None or head in ends
            copy = Node(REGISTRY["_copy"].parse({}), f"{self._mark}_copy{i}", {}, (head,), head.node.source)
            ends[Entry(copy, 0) if shares else head] = None
        return tuple(ends)

    def resolved(self, sources: Iterable[int | Entry]) -> list[Entry]:
        return [self.starts[source] if isinstance(source, int) else source for source in sources]


def _numbered(*groups: Iterable[int | Entry]) -> dict[int | Entry, int]:
    return {source: i for i, source in enumerate(dict.fromkeys(itertools.chain(*groups)))}


def _ungrouped(nested: Any) -> Any:
    """A symbol with several outputs counts as the list of them."""
    if isinstance(nested, list | tuple) or (isinstance(nested, Symbol) and len(nested) > 1):
        return [_ungrouped(part) for part in nested]
    return nested


def _checked_condition(condition: Any) -> Symbol:
    if not isinstance(condition, Symbol) or len(condition) > 1:
        raise TypeError(f"A condition must be a Symbol with one output, not {condition!r}.")
    return condition


def _add_node(
    kind: type[Flow], subgraphs: Sequence[Subgraph], inputs: Sequence[Entry], attributes: Mapping[str, Any]
) -> list[Symbol]:
    counts = {"num_args": len(subgraphs) + len(inputs), "num_outputs": len(subgraphs[-1].network.outputs)}
    notes = {key: text for key, text in stored_form(AttrScope.current.get(None)).items() if is_annotation(key)}
    texts = notes | {key: as_text(value) for key, value in (counts | dict(attributes)).items()}
    name, source = NameManager.current.get(None, kind.name), caller()
    try:
        operator = kind.holding(subgraphs, texts)
    except OperatorError as error:
        raise OperatorError(f"{kind.name} {name!r}: {error}.\n  {describe_source(source)}") from None
    return [Symbol((entry,)) for entry in Node(operator, name, texts, tuple(inputs), source).outputs]
