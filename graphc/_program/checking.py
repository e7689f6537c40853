"""Host calls between a Program's kernels, which show `graphc._checks` what those wrote.

They are added once all else is scheduled, so a checked Program has the very kernels of an unchecked one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphc._checks import INTERPRETER, NAN, Evidence, chosen_tolerance
from graphc._checks.comparing import compare
from graphc._checks.finiteness import check_finite, is_finite
from graphc._ir import Graph, Shape, Value, prim, topological_order
from graphc._ir.compound import HostCall
from graphc._ir.interpreter import Array
from graphc._ir.sizing import at_sizes
from graphc._program.reader import Reader
from graphc._program.schedule import AnyStep, Callback, Schedule
from graphc_kernels.expr import Buffer
from graphc_runtime.extents import Atom, Dimension
from graphc_runtime.program import PREPARE


@dataclass(frozen=True)
class Followed(Graph):
    """A graph that knows, through all rewrites, what has become of each value of the `traced` one."""

    traced: Graph = field(default_factory=lambda: Graph({}))
    successors: Mapping[Value, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph) -> Followed:
        plain = graph.rewritten(lambda x, _: x.inputs[0] if x.op in ("stop_gradient", "with_gradient") else x)
        # Checks read all values, so they set a memory budget aside.
        successors = {value: value for value in plain.values()}
        return cls(plain.stages, plain.parameters, traced=plain, successors=successors)

    def rewritten(self, rule: Callable[[Value, Value], Value]) -> Followed:
        new: dict[Value, Value] = {}
        graph = super().rewritten(lambda value, old: new.setdefault(old, rule(value, old)))
        successors = {value: new[now] for value, now in self.successors.items() if now in new}
        return Followed(graph.stages, graph.parameters, traced=self.traced, successors=successors)


class _Sight(NamedTuple):
    """A buffer that holds traced `values`, with their axes in `order`."""

    buffer: Buffer
    values: Sequence[Value]
    order: Sequence[int]

    @classmethod
    def row_major(cls, buffer: Buffer, value: Value) -> _Sight:
        return cls(buffer, [value], range(value.ndim))

    @property
    def shape(self) -> Shape:
        return tuple(self.values[0].shape[axis] for axis in self.order)


def with_checks(
    schedule: Schedule, graph: Followed, reader: Reader, checks: Collection[str], dimensions: Collection[Dimension]
) -> Schedule:
    traced, stored = graph.traced, defaultdict[Value, list[Value]](list)
    for value, now in graph.successors.items():
        if now.inputs and now in reader.buffers:
            stored[now].append(value)
    sights = {reader.buffers[now]: _Sight(reader.buffers[now], old, reader.order(now)) for now, old in stored.items()}
    named = {binding.name: buffer for buffer, binding in schedule.bindings.items() if not binding.constant}
    read = {buffer for step in schedule.steps() for buffer in step.reads}
    sizes = [n for binding in schedule.bindings.values() for n in binding.shape if isinstance(n, Dimension)]
    witness = _Witness(traced, checks, list(dict.fromkeys([*dimensions, *sizes])))

    stages: dict[str, list[AnyStep]] = {PREPARE: schedule.stages[PREPARE]}
    for name, destinations in traced.stages.items():
        if not (steps := schedule.stages[name]):
            stages[name] = steps
            continue
        inputs = [x for x in witness.first_needed[name] if x.op == "input" and named.get(x.attrs) in read]
        stages[name] = [witness.start(name, [_Sight.row_major(named[x.attrs], x) for x in inputs])]
        last_writes = {buffer: position for position, step in enumerate(steps) for buffer in step.writes}
        for position, step in enumerate(steps):
            done = [sights[buffer] for buffer in step.writes if buffer in sights and last_writes[buffer] == position]
            stages[name] += [step, witness.look(name, done)] if done else [step]
        results = [_Sight.row_major(named[to], value) for to, value in destinations.items()]
        stages[name] += witness.look(name, results), witness.judge(name, results[0].buffer)
    return schedule.with_stages(stages)


class _Seen(NamedTuple):
    given: dict[Value, Array]
    written: dict[Value, Array]


class _Witness:
    """Makes the host calls of one Program. What they see is kept for each stage, in the state of whoever runs it."""

    def __init__(self, traced: Graph, checks: Collection[str], dimensions: Sequence[Dimension]) -> None:
        self._traced, self._checks, self._dimensions, self._tolerance = traced, checks, dimensions, chosen_tolerance()
        done: set[Value] = set()
        self.first_needed = {name: topological_order(stage.values(), done) for name, stage in traced.stages.items()}

    def start(self, stage: str, inputs: Sequence[_Sight]) -> Callback:
        def begin(state: dict[Any, Any], arrays: Sequence[Array], _: object) -> None:
            state[self, stage] = _Seen({value: array.copy() for value, array in _unpacked(inputs, arrays)}, {})

        return _call(begin, [(sight.buffer, sight.shape) for sight in inputs])

    def look(self, stage: str, sights: Sequence[_Sight]) -> Callback:
        def keep(state: dict[Any, Any], arrays: Sequence[Array], _: object) -> None:
            seen: _Seen = state[self, stage]
            for value, array in _unpacked(sights, arrays):
                if _is_given(value):
                    seen.given[value] = array.copy()
                if INTERPRETER in self._checks or not is_finite(array):
                    seen.written[value] = array.copy()

        return _call(keep, [(sight.buffer, sight.shape) for sight in sights])

    def judge(self, stage: str, anywhere: Buffer) -> Callback:
        """The sizes of a run arrive as the shapes of empty arrays."""
        return _call(partial(self._judge, stage), [(anywhere, (0, n)) for n in self._dimensions])

    def _judge(self, stage: str, state: dict[Any, Any], empties: Sequence[Array], _: object) -> None:
        if INTERPRETER in self._checks or state[self, stage].written:
            sizes: dict[Atom, int] = {n: x.shape[1] for n, x in zip(self._dimensions, empties, strict=True)}
            evidence = self._evidence(stage, state, sizes)
            if NAN in self._checks:
                check_finite(evidence)
            if INTERPRETER in self._checks:
                compare(evidence, self._tolerance)

    def _evidence(self, stage: str, state: dict[Any, Any], sizes: Mapping[Atom, int]) -> Evidence:
        names = list(self.first_needed)
        names = names[: names.index(stage) + 1]
        sized = at_sizes(self._traced.results, sizes)
        stages = {name: [sized[value] for value in self.first_needed[name]] for name in names}
        # The passes found that nothing depends on an input or a host call's result that was not seen.
        sources = (x for values in stages.values() for x in values if _is_given(x))
        given: dict[Value, Array] = {x: np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in sources}  # type: ignore[arg-type]
        written: dict[Value, Array] = {}
        for seen in (state[self, name] for name in names if (self, name) in state):
            given |= {sized[value]: array for value, array in seen.given.items()}
            written |= {sized[value]: array for value, array in seen.written.items()}
        return Evidence(stages, [sized[x] for x in self._traced.stages[stage].values()], given, written)


def _is_given(value: Value) -> bool:
    return value.op == "input" or (value.op == "result" and value.inputs[0].op == "host_call")


def _unpacked(sights: Sequence[_Sight], arrays: Sequence[Array]) -> Iterator[tuple[Value, Array]]:
    for sight, array in zip(sights, arrays, strict=True):
        yield from ((value, array.transpose(np.argsort(sight.order))) for value in sight.values)


def _call(function: Callable[..., None], operands: Sequence[tuple[Buffer, Shape]]) -> Callback:
    inputs = tuple(prim.placeholder("", shape, buffer.dtype) for buffer, shape in operands)
    node = Value("host_call", inputs, HostCall("check", (), function), (), np.dtype(np.float32))
    return Callback(node, [buffer for buffer, _ in operands], [])
