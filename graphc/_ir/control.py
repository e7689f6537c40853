"""Loops and branches. A loop is never unrolled, and its gradient is another loop that walks back over its history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from graphc._ir import compound, prim
from graphc._ir.compound import Compound
from graphc._ir.value import Shape, Value, topological_order
from graphc_runtime.extents import Extent

T = TypeVar("T")


class Turn(NamedTuple):
    """What one turn of a loop gives."""

    carries: Sequence[Value]
    outputs: Sequence[Value] = ()
    go_on: Value | None = None  # A boolean scalar; where it is false, this turn was the last.


class Finished(NamedTuple):
    carries: list[Value]
    stacks: list[Value]  # Each output along a new first axis, with zeros for the turns that were not made.


@dataclass(frozen=True)
class Body:
    """One turn, as a function of its `argument` values. It may also use any value from outside the loop."""

    position: Value
    carries: tuple[Value, ...]
    items: tuple[Value, ...]
    new_carries: tuple[Value, ...]
    outputs: tuple[Value, ...]
    go_on: Value

    @property
    def results(self) -> tuple[Value, ...]:
        return self.go_on, *self.new_carries, *self.outputs

    @property
    def stacked(self) -> tuple[Value, ...]:
        """The carries are kept too, for the gradient. Stacks that nobody reads are never written."""
        return *self.outputs, *self.carries


@dataclass(frozen=True, eq=False, repr=False)
class Loop(Compound):
    """Inputs: whether to start, the first position, the carries, the sequences, then one for each of `captured`.

    Results: the position after the last turn, the carries, then a stack for each of `body.stacked`.
    """

    body: Body
    captured: tuple[Value, ...]
    limit: Extent
    direction: int
    fills_stacks: bool

    def inputs_by_role(self, inputs: Sequence[T]) -> tuple[T, T, Sequence[T], Sequence[T], Sequence[T]]:
        carries_end = 2 + len(self.body.carries)
        items_end = carries_end + len(self.body.items)
        return inputs[0], inputs[1], inputs[2:carries_end], inputs[carries_end:items_end], inputs[items_end:]


def argument(shape: Shape, like: Value) -> Value:
    return Value("argument", (), object(), shape, like.dtype)


def loop(
    turn: Callable[[Value, list[Value], list[Value]], Turn],
    limit: Extent,
    carries: Sequence[Value],
    sequences: Sequence[Value] = (),
    *,
    start: Value | None = None,
    reverse: bool = False,
) -> Finished:
    """Make up to `limit` turns of `turn(position, carries, items)`, which is called once, to trace it.

    The position is an int64 scalar that counts from 0, or with `reverse` down from `limit - 1`. The items are the
    `sequences` at that position of their first axis, and outputs are stacked there. A false `start` makes no turn.
    """
    first, last = (prim.full((), n, prim.INDEX) for n in ((limit - 1, 0) if reverse else (0, limit - 1)))
    position = argument((), first)
    held, items = [argument(x.shape, x) for x in carries], [argument(x.shape[1:], x) for x in sequences]
    new, outputs, go_on = turn(position, list(held), list(items))
    if [x.dtype for x in new] != [x.dtype for x in held]:
        raise ValueError(f"a turn takes the carries {held}, but gives {new}")
    new = [prim.reshape(x, old.shape) for x, old in zip(new, held, strict=True)]
    more, starting = prim.not_equal(position, last), prim.full((), limit, prim.INDEX) > 0
    body = Body(
        position, tuple(held), tuple(items), tuple(new), tuple(outputs), more if go_on is None else more & go_on
    )
    inputs = starting if start is None else starting & start, first, *carries, *sequences
    _, *results = make_loop(body, inputs, limit, -1 if reverse else 1, fills_stacks=start is None and go_on is None)
    return Finished(results[: len(held)], results[len(held) :][: len(outputs)])


def branch(
    condition: Value,
    if_true: Callable[[list[Value]], Sequence[Value]],
    if_false: Callable[[list[Value]], Sequence[Value]],
    operands: Sequence[Value],
) -> list[Value]:
    """The results of one function of `operands`, chosen by a boolean scalar. The other is not run, nor its gradient.

    Each side is a loop of one turn or none. Work on other values than the operands is done either way.
    """
    sequences = [prim.reshape(x, (1, *x.shape)) for x in operands]

    def side(function: Callable[[list[Value]], Sequence[Value]], taken: Value) -> list[Value]:
        stacks = loop(lambda _, __, items: Turn((), function(items)), 1, (), sequences, start=taken).stacks
        return [prim.reshape(x, x.shape[1:]) for x in stacks]

    sides = zip(side(if_true, condition), side(if_false, prim.equal(condition, False)), strict=True)
    return [prim.select(condition, a, b) for a, b in sides]


def make_loop(body: Body, inputs: Sequence[Value], limit: Extent, direction: int, *, fills_stacks: bool) -> list[Value]:
    captured = _from_outside(body)
    specs = [(x.shape, x.dtype) for x in (body.position, *body.carries)]
    specs += [((limit, *x.shape), x.dtype) for x in body.stacked]
    attrs = Loop("loop", tuple(specs), body, captured, limit, direction, fills_stacks)
    return compound.make("loop", [*inputs, *captured], attrs)


def _from_outside(body: Body) -> tuple[Value, ...]:
    """The values that are the same on every turn, and so are computed before the loop. Views stay inside, to fuse."""
    order = topological_order(body.results)
    inside = {body.position, *body.carries, *body.items}
    for value in order:
        if not inside.isdisjoint(value.inputs):
            inside.add(value)
    captured: dict[Value, None] = {}
    for value in (*(x for user in order if user in inside for x in user.inputs), *body.results):
        while value not in inside and value.op in prim.VIEWS:
            (value,) = value.inputs
        if value not in inside and value.op not in ("constant", "iota", "extent"):
            captured[value] = None
    return tuple(captured)
