"""The operators that hold subgraphs: two loops and a branch. Their attributes are those of MXNet's graph files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np

from graphc._ir import Value, control, prim
from graphc._network.subgraph import Subgraph
from graphc._ops import Lowering, Operator, OperatorError
from graphc._ops.attributes import Count, Sizes, Within
from graphc._ops.operator import MOST_SLOTS, is_annotation, read_attributes
from graphc._ops.slots import UNKNOWN, Dim, Dims, Shapes, Slots, Types, differ, known, product

T = TypeVar("T")
SlotCount = Annotated[int, Within(1, MOST_SLOTS)]

_STATE_FIX = "a turn must give each state back with the shape and dtype that it came with"


class Flow(Operator):
    num_args: SlotCount  # It counts the subgraphs too.
    num_outputs: SlotCount

    inputs = ()
    subgraph_count: ClassVar[int]

    def __init__(self, subgraphs: Sequence[Subgraph] = (), **values: Any) -> None:
        if len(subgraphs) != self.subgraph_count:
            raise OperatorError(
                f"it has {len(subgraphs)} subgraphs, but needs {self.subgraph_count}; "
                f"make it with mx.sym.contrib.{self.name.removeprefix('_')}"
            )
        self.subgraphs = tuple(subgraphs)
        super().__init__(**values)
        self._identity += tuple(subgraph.structure for subgraph in subgraphs)
        pairs = list(zip(self.subgraphs, self.sources(), strict=True))
        self.states = sorted({sources[i] for subgraph, sources in pairs for i in subgraph.states})
        learned = {sources[i] for subgraph, sources in pairs for i in subgraph.learned}
        self.specialize(updated=self._named(self.states), learned=self._named(sorted(learned)))
        if not set(self.states).isdisjoint(self.varying()):
            raise OperatorError("its body uses an item or a state of the loop as an auxiliary state; use a variable")

    @classmethod
    def holding(cls, subgraphs: Sequence[Subgraph], texts: Mapping[str, str]) -> Self:
        return cls(subgraphs, **read_attributes(cls, (item for item in texts.items() if not is_annotation(item[0]))))

    def sources(self) -> Sequence[Sequence[int]]:
        """For each subgraph, which of the operator's inputs each of its own comes from."""
        raise NotImplementedError

    def varying(self) -> Iterable[int]:
        """The inputs that the body sees change from turn to turn."""
        return ()

    def check(self) -> None:
        for subgraph, sources in zip(self.subgraphs, self.sources(), strict=True):
            if len(sources) != len(subgraph.names) or max(sources, default=-1) >= len(self.input_names()):
                raise OperatorError(f"its locations do not fit its inputs and the {len(subgraph.names)} of a subgraph")

    def check_outputs(self, subgraph: Subgraph, count: int) -> None:
        if len(subgraph.network.outputs) != count:
            raise OperatorError(f"a subgraph has {len(subgraph.network.outputs)} outputs, but needs {count}")

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"arg{i}" for i in range(self.num_args - self.subgraph_count))

    def output_names(self) -> tuple[str, ...]:
        return ("output",) if self.num_outputs == 1 else tuple(f"output{i}" for i in range(self.num_outputs))

    def _named(self, positions: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.slots[i] for i in positions)

    def infer(self, slots: Slots[Any]) -> None:
        """The rule for shapes and dtypes alike."""
        raise NotImplementedError

    def infer_shapes(self, shapes: Shapes) -> None:
        self.infer(shapes)

    def infer_types(self, types: Types) -> None:
        self.infer(types)

    def infer_condition(self, slots: Slots[Any], subgraph: Subgraph, sources: Sequence[int]) -> None:
        found, (condition,) = subgraph.infer(type(slots), [slots.values[i] for i in sources], [None])
        for slot, value in zip(self._named(sources), found, strict=True):
            slots[slot] = value
        if isinstance(slots, Shapes) and condition is not None and differ(product(condition), 1):
            raise OperatorError(f"its condition has shape {condition}; reduce it to one element, as with sum or max")


class _Effects:
    """What a body does besides giving outputs, as Values that are carried through it.

    These are the auxiliary states, and a sum of its losses that is never computed but lets their gradients in.
    """

    def __init__(self, operator: Flow, context: Lowering, inputs: Sequence[Value]) -> None:
        self._context, self._positions = context, operator.states
        self._changed: set[int] = set()
        self._has_losses = False
        self.first = [*(inputs[i] for i in self._positions), prim.constant(0, np.float32)]

    @contextmanager
    def traced(self, inputs: list[Value], carried: list[Value]) -> Iterator[Callable[..., list[Value]]]:
        """Give `run(subgraph, sources)`, which reads and updates `inputs`. `carried` is updated at the end."""
        context, outer_losses = self._context, len(self._context.losses)

        def run(subgraph: Subgraph, sources: Sequence[int]) -> list[Value]:
            outputs, updates = subgraph.lower(context, [inputs[i] for i in sources])
            for position, new in updates.items():
                inputs[sources[position]] = new
                self._changed.add(sources[position])
            return outputs

        for i, state in zip(self._positions, carried, strict=False):
            inputs[i] = state
        yield run
        carried[:-1] = [inputs[i] for i in self._positions]
        for loss in context.losses[outer_losses:]:
            carried[-1] += prim.cast(prim.reduce_sum(loss, range(loss.ndim)), np.float32)
            self._has_losses = True
        del context.losses[outer_losses:]

    def finish(self, last: Sequence[Value]) -> None:
        for i, old, new in zip(self._positions, self.first, last, strict=False):
            if i in self._changed:
                self._context.update(old, new)
        if self._has_losses:
            self._context.losses.append(last[-1])


def _is_true(condition: Value) -> Value:
    return prim.not_equal(prim.reshape(condition, ()), 0)


def _item(dims: Sequence[T]) -> tuple[T | int, ...]:
    """MXNet has no scalars, so an item of a vector has shape (1,)."""
    return tuple(dims[1:]) or (1,)


class Looping(Flow):
    num_out_data: Annotated[int, Within(0, MOST_SLOTS)]

    def infer_body(
        self, slots: Slots[Any], sources: Sequence[int], states: Sequence[int], items: range, turns: Dim
    ) -> None:
        """`states` and `items` are the inputs that play those roles."""
        names, body = self.slots[self.input_count :], self.subgraphs[-1]
        stacks, finals = names[: self.num_out_data], names[self.num_out_data :]
        are_shapes = isinstance(slots, Shapes)

        def unstacked(value: Any) -> Any:
            return _item(value) if are_shapes and value is not None else value

        def stacked(value: Any) -> Any:
            return (turns, *value) if are_shapes and value is not None else value

        for first, final in zip(self._named(states), finals, strict=True):
            slots.unify(first, final, fix=_STATE_FIX)
        given = [unstacked(slots.values[i]) if i in items else slots.values[i] for i in sources]
        inputs, outputs = body.infer(type(slots), given, [None] * len(names))
        for slot, value in zip(finals, outputs[len(stacks) :], strict=True):
            slots.require(slot, value, _STATE_FIX)
        wanted = [unstacked(slots[slot]) if slot in stacks else slots[slot] for slot in names]
        inputs, outputs = body.infer(type(slots), inputs, wanted)
        for i, value in zip(sources, inputs, strict=True):
            is_vector = are_shapes and i in items and len(slots.values[i] or ()) == 1
            slots[self.slots[i]] = (turns,) if is_vector else stacked(value) if i in items else value
        for slot, value in zip(names, outputs, strict=True):
            slots[slot] = stacked(value) if slot in stacks else value


class Foreach(Looping, name="_foreach"):
    """Run a subgraph on each item along the first axis of some inputs. `mx.sym.contrib.foreach` makes it."""

    in_state_locs: Sizes
    in_data_locs: Sizes
    remain_locs: Sizes

    subgraph_count = 1

    def sources(self) -> Sequence[Sequence[int]]:
        places = self.in_data_locs + self.in_state_locs + self.remain_locs
        return [sorted(range(len(places)), key=places.__getitem__)]

    def varying(self) -> range:
        return range(len(self.in_data_locs) + len(self.in_state_locs))

    def check(self) -> None:
        super().check()
        places = sorted(self.in_data_locs + self.in_state_locs + self.remain_locs)
        if not self.in_data_locs or places != list(range(len(self.input_names()))):
            raise OperatorError("its locations must name each input of its body once, and at least one as data")
        if self.num_outputs != self.num_out_data + len(self.in_state_locs):
            raise OperatorError("num_outputs must be num_out_data plus the number of states")
        self.check_outputs(self.subgraphs[0], self.num_outputs)

    def infer(self, slots: Slots[Any]) -> None:
        items, turns = range(len(self.in_data_locs)), UNKNOWN
        if isinstance(slots, Shapes):
            turns = self._turns([*slots.values[: len(items)], *slots.values[self.input_count :][: self.num_out_data]])
        self.infer_body(slots, self.sources()[0], self.varying()[len(items) :], items, turns)

    @staticmethod
    def _turns(sequences: Sequence[Dims | None]) -> Any:
        if () in sequences:
            raise OperatorError("it loops over the first axis of its data, which a scalar lacks")
        lengths = [dims[0] for dims in sequences if dims and known(dims[0])]
        if any(differ(lengths[0], other) for other in lengths):
            raise OperatorError(f"its data and outputs must be equally long on their first axis, but have {lengths}")
        return lengths[0] if lengths else UNKNOWN

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        data_end, states = len(self.in_data_locs), len(self.in_state_locs)
        effects = _Effects(self, context, inputs)

        def turn(position: Value, held: list[Value], items: list[Value]) -> control.Turn:
            seen, carried = [*items, *held[:states], *inputs[data_end + states :]], held[states:]
            with context.turn(position), effects.traced(seen, carried) as run:
                outputs = run(self.subgraphs[0], self.sources()[0])
            return control.Turn([*outputs[self.num_out_data :], *carried], outputs[: self.num_out_data])

        sequences = [prim.reshape(x, (x.shape[0], *_item(x.shape))) for x in inputs[:data_end]]
        last, stacks = control.loop(turn, inputs[0].shape[0], [*inputs[data_end:][:states], *effects.first], sequences)
        effects.finish(last[states:])
        return [*stacks, *last[:states]]


class WhileLoop(Looping, name="_while_loop"):
    """Run one subgraph for as long as another gives true. `mx.sym.contrib.while_loop` makes it."""

    max_iterations: Count
    cond_input_locs: Sizes
    func_input_locs: Sizes
    func_var_locs: Sizes

    subgraph_count = 2

    def sources(self) -> Sequence[Sequence[int]]:
        return self.cond_input_locs, self.func_input_locs

    def varying(self) -> list[int]:
        return [self.func_input_locs[place] for place in self.func_var_locs]

    def check(self) -> None:
        super().check()
        places = self.func_var_locs
        if len(set(places)) < len(places) or any(place >= len(self.func_input_locs) for place in places):
            raise OperatorError("func_var_locs must name distinct inputs of its body")
        if self.num_outputs != self.num_out_data + len(places):
            raise OperatorError("num_outputs must be num_out_data plus the number of loop variables")
        self.check_outputs(self.subgraphs[0], 1)
        self.check_outputs(self.subgraphs[1], self.num_outputs)

    def infer(self, slots: Slots[Any]) -> None:
        self.infer_body(slots, self.func_input_locs, self.varying(), range(0), self.max_iterations)
        self.infer_condition(slots, self.subgraphs[0], self.cond_input_locs)

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        (condition, body), starts, effects = self.subgraphs, self.varying(), _Effects(self, context, inputs)
        # The variables follow the inputs, since one input may both start a variable and be read as it is.
        places = range(len(inputs), len(inputs) + len(starts))
        of_start, of_place = (dict(zip(keys, places, strict=True)) for keys in (starts, self.func_var_locs))
        tested = [of_start.get(i, i) for i in self.cond_input_locs]
        read = [of_place.get(place, i) for place, i in enumerate(self.func_input_locs)]

        def turn(position: Value, held: list[Value], _: list[Value]) -> control.Turn:
            seen, carried = [*inputs, *held[: len(starts)]], held[len(starts) :]
            with context.turn(position), effects.traced(seen, carried) as run:
                outputs = run(body, read)
                seen[len(inputs) :] = variables = outputs[self.num_out_data :]
                go_on = _is_true(*run(condition, tested))
            return control.Turn([*variables, *carried], outputs[: self.num_out_data], go_on)

        first, carried = [inputs[i] for i in starts], list(effects.first)
        with effects.traced([*inputs, *first], carried) as run:
            start = _is_true(*run(condition, tested))
        last, stacks = control.loop(turn, self.max_iterations, [*first, *carried], start=start)
        effects.finish(last[len(starts) :])
        return [*stacks, *last[: len(starts)]]


class Cond(Flow, name="_cond"):
    """Run one of two subgraphs, as a third decides. `mx.sym.contrib.cond` makes it."""

    cond_input_locs: Sizes
    then_input_locs: Sizes
    else_input_locs: Sizes

    subgraph_count = 3

    def sources(self) -> Sequence[Sequence[int]]:
        return self.cond_input_locs, self.then_input_locs, self.else_input_locs

    def check(self) -> None:
        super().check()
        for subgraph, count in zip(self.subgraphs, (1, self.num_outputs, self.num_outputs), strict=True):
            self.check_outputs(subgraph, count)

    def infer(self, slots: Slots[Any]) -> None:
        self.infer_condition(slots, self.subgraphs[0], self.cond_input_locs)
        for side, sources in zip(self.subgraphs[1:], self.sources()[1:], strict=True):
            _, outputs = side.infer(type(slots), [slots.values[i] for i in sources], [None] * self.num_outputs)
            for slot, value in zip(self.slots[self.input_count :], outputs, strict=True):
                slots.require(slot, value, "both branches must give the same shapes and dtypes")
            side.infer_slots(slots, self._named(sources), self.slots[self.input_count :])

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        effects = _Effects(self, context, inputs)
        carried = list(effects.first)
        with effects.traced(list(inputs), carried) as run:
            condition = _is_true(*run(self.subgraphs[0], self.cond_input_locs))

        def side(number: int) -> Callable[[list[Value]], list[Value]]:
            def trace(operands: list[Value]) -> list[Value]:
                held = operands[len(inputs) :]
                with effects.traced(operands[: len(inputs)], held) as run:
                    outputs = run(self.subgraphs[number], self.sources()[number])
                return [*outputs, *held]

            return trace

        results = control.branch(condition, side(1), side(2), [*inputs, *carried])
        effects.finish(results[self.num_outputs :])
        return results[: self.num_outputs]
