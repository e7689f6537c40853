"""Shape and dtype inference: apply the operators' rules, in both directions, until nothing more is learned."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._network.declarations import declared_dtype, declared_shape
from graphc._network.network import PARAMETER_MARK, Network, Step
from graphc._network.node import Node
from graphc._ops import Lowering, OperatorError
from graphc._ops.questions import Answer, Questions, UnansweredError
from graphc._ops.slots import Dims, Shapes, Slots, Types, complete, known

T = TypeVar("T")

_DECIDED_BY_DATA = "the data decided its size, which does not fit the operators that use it"


def _shape_rule(step: Step, values: list[Dims | None]) -> None:
    step.operator.infer_shapes(Shapes(step.operator.positions, values))


def _type_rule(step: Step, values: list[DType | None]) -> None:
    step.operator.infer_allowed_types(Types(step.operator.positions, values))


class _Solver(Generic[T]):
    def __init__(self, network: Network, rule: Callable[[Step, list[T | None]], None]) -> None:
        self.network, self.rule = network, rule
        self.values: list[T | None] = [None] * len(network.entries)

    def solve(self, pending: Iterable[int]) -> None:
        """Sweep forwards and backwards in turn, visiting only the steps around a tensor that changed.

        A plain queue would revisit a Concat of n steps n times while news travels down the chain that feeds it.
        """
        pending, direction = set(pending), 1
        while pending:
            queued, pending = pending, set()
            heap = sorted(direction * number for number in queued)
            while heap:
                current = direction * heapq.heappop(heap)
                for tensor in self._apply(self.network.steps[current]):
                    for number in self.network.steps_around[tensor]:
                        if direction * number <= direction * current:
                            pending.add(number)
                        elif number not in queued:
                            queued.add(number)
                            heapq.heappush(heap, direction * number)
            direction = -direction

    def learn(self, tensor: int, value: T | None, merging: type[Slots[T]], fix: str = "") -> None:
        """Merge a fact from outside, and solve for what follows."""
        entry, old = self.network.entries[tensor], self.values[tensor]
        try:
            merging({entry.name: tensor}, self.values).require(entry.name, value, fix)
        except OperatorError as error:
            raise entry.node.error(error) from None
        if value is not None and (old is None or self.values[tensor] != old):
            self.solve(self.network.steps_around[tensor])

    def _apply(self, step: Step) -> list[int]:
        """Run one rule, and return the tensors that it learned about."""
        before = [self.values[tensor] for tensor in step.tensors]
        after = before.copy()
        try:
            self.rule(step, after)
        except OperatorError as error:
            raise step.node.error(error, self._inputs(step, before)) from None
        changed = []
        for tensor, old, new in zip(step.tensors, before, after, strict=True):
            # A tensor in two slots takes the first news. The next visit finds any clash with the second.
            if new is not old and (old is None or new != old) and self.values[tensor] is old:
                self.values[tensor] = new
                changed.append(tensor)
        return changed

    @staticmethod
    def _inputs(step: Step, values: list[T | None]) -> str:
        slots = list(zip(step.operator.slots, step.node.inputs, values, strict=False))
        shown = [
            f"{slot} = {entry.name!r} {'unknown' if value is None else value}" for slot, entry, value in slots[:12]
        ]
        return f"inputs: {', '.join(shown) or 'none'}{', ...' * (len(slots) > len(shown))}"


def _solved(
    network: Network,
    rule: Callable[[Step, list[T | None]], None],
    given: Mapping[str, T | None],
    declared: Callable[[Node], T | None],
    merging: type[Slots[T]],
) -> _Solver[T]:
    """What is given for a variable overrides what it declares."""
    solver = _Solver(network, rule)
    variables = merging(network.variables, solver.values)
    for node in network.nodes:
        if node.operator is None:
            value = given.get(node.name)
            try:
                variables.require(node.name, declared(node) if value is None else value, "give them distinct names")
            except OperatorError as error:
                raise node.error(error) from None
    solver.solve(range(len(network.steps)))
    return solver


def _parameter_shape(variable: Node) -> Dims | None:
    return declared_shape(variable) if PARAMETER_MARK in variable.attrs else None


class Survey(NamedTuple):
    shapes: list[Dims | None]
    dtypes: list[DType | None]
    question: UnansweredError | None = None
    """The first value that further shapes depend on, and that must be computed from data."""
    askers: tuple[int, ...] = ()
    """The step behind each question up to that one."""


def survey(
    network: Network,
    shapes: Mapping[str, Dims | None],
    dtypes: Mapping[str, DType | None] | None,
    answers: Sequence[Answer] = (),
    is_train: bool = False,
) -> Survey:
    """What is known of each tensor, given the answers to the first questions. Without `dtypes`, shapes alone."""
    if dtypes is None and not network.is_traced:
        return Survey(_solved(network, _shape_rule, shapes, declared_shape, Shapes).values, [])
    types = _solved(network, _type_rule, dtypes or {}, declared_dtype, Types)
    sizes = _solved(network, _shape_rule, shapes, declared_shape, Shapes)
    return _trace(sizes, types, answers, is_train) if network.may_ask else Survey(sizes.values, types.values)


def _trace(
    sizes: _Solver[Dims], types: _Solver[DType], answers: Sequence[Answer] = (), is_train: bool = False
) -> Survey:
    """Learn what the rules cannot tell, by lowering each step whose inputs are known."""
    network, context = sizes.network, Lowering(is_train)
    context.questions = Questions(answers)
    values: dict[int, Value] = {}
    first = None

    def has_value(tensor: int) -> bool:
        if tensor not in values and complete(shape := sizes.values[tensor]):
            if types.values[tensor] is None:
                types.learn(tensor, np.dtype(np.float32), Types)
            node = network.entries[tensor].node
            placeholder = prim.placeholder(node.name, shape, np.dtype(types.values[tensor]))
            # Only a variable is a bare placeholder, so that a question about one can be answered by looking at it.
            values[tensor] = placeholder if node.operator is None else prim.stop_gradient(placeholder)
        return tensor in values

    for step in network.steps if network.is_traced else network.counted:
        reads, writes = step.tensors[: step.operator.input_count], step.tensors[step.operator.input_count :]
        context.deduced_shape = shape if complete(shape := sizes.values[writes[0]]) else None
        if not all(map(has_value, reads)) or (step.operator.deduces_shape and context.deduced_shape is None):
            continue
        try:
            step.lower(context, values)
        except UnansweredError as question:
            first = first or question.with_traceback(None)
            continue
        for tensor in writes:
            types.learn(tensor, values[tensor].dtype, Types)
            sizes.learn(tensor, values[tensor].shape, Shapes, "" if step.operator.is_traced else _DECIDED_BY_DATA)
    return Survey(sizes.values, types.values, first, tuple(context.questions.askers[: len(answers) + 1]))


def infer_shapes(network: Network, given: Mapping[str, Dims | None]) -> list[Dims | None]:
    """What is known of each tensor's shape."""
    return survey(network, given, None).shapes


def infer_between(
    network: Network, kind: type[Slots[Any]], given: Mapping[str, Any], outputs: Iterable[tuple[int, Any]]
) -> list[Any]:
    """The shapes or dtypes in a subgraph, from those at its two ends. What its variables declare holds outside it."""
    rule: Callable[[Step, list[Any]], None] = _shape_rule if kind is Shapes else _type_rule
    solver = _solved(network, rule, given, lambda _: None, kind)
    for tensor, value in outputs:
        solver.learn(tensor, value, kind)
    return solver.values


def infer_shapes_near(
    network: Network, given: Mapping[str, Dims | None], old: Mapping[str, Dims], dtypes: Mapping[str, DType]
) -> list[Dims | None]:
    """Infer anew from `given` alone. A variable that this leaves open keeps its `old` extents."""
    solver = _solved(network, _shape_rule, given, _parameter_shape, Shapes)
    if network.is_traced:
        _trace(solver, _solved(network, _type_rule, dtypes, declared_dtype, Types))
    for name, tensor in network.variables.items():
        if not complete(dims := solver.values[tensor]):
            if dims is None or len(dims) == len(old[name]):
                pairs = zip(dims or old[name], old[name], strict=True)
                solver.values[tensor] = tuple(new if known(new) else was for new, was in pairs)
            solver.solve(network.steps_around[tensor])
    return solver.values


def infer_types(
    network: Network, given: Mapping[str, DType | None], default: DType | None = None
) -> list[DType | None]:
    """Each tensor's dtype. `default` goes to one undecided variable at a time, as it may decide the later ones."""
    solver = _solved(network, _type_rule, given, declared_dtype, Types)
    for tensor in network.variables.values() if default is not None else ():
        if solver.values[tensor] is None:
            solver.values[tensor] = default
            solver.solve(network.steps_around[tensor])
    return solver.values
