"""If, Loop, Scan and optionals, and the two operators through which stored tensors enter a graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from graphc._ir import Value, control, prim
from graphc._ops.onnx import known
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.node import OWN_DOMAIN, Body
from graphc._ops.operator import Lowering
from graphc._ops.questions import NoQuestions
from graphc._ops.slots import OperatorError
from graphc_runtime.extents import Extent, same

MOST_UNROLLED = 512
_ENDLESS = 1 << 40


@onnx_operator("Literal", domain=OWN_DOMAIN)
def literal(node: OnnxNode) -> Value:
    return prim.constant(node["value"])


@onnx_operator("Stored", domain=OWN_DOMAIN)
def stored(node: OnnxNode, state: Value) -> Value:
    """Makes its variable an auxiliary state: saved with the parameters, but not trained."""
    return prim.stop_gradient(state)


@contextmanager
def _without_questions(context: Lowering) -> Iterator[None]:
    outer, context.questions = context.questions, NoQuestions()
    try:
        yield
    finally:
        context.questions = outer


def _scalar(x: Value) -> Value:
    return prim.reshape(x, ())


def _alike(a: Sequence[Value], b: Sequence[Value]) -> bool:
    return len(a) == len(b) and all(
        (x.dtype, x.ndim) == (y.dtype, y.ndim) and all(map(same, x.shape, y.shape)) for x, y in zip(a, b, strict=True)
    )


@onnx_operator("If")
def branch(node: OnnxNode, condition: Value, *captured: Value) -> list[Value]:
    """Where the sides differ in shape, the condition is computed first and picks a Program."""
    context = node.context
    if_true: Body = node["then_branch"]
    if_false: Body = node["else_branch"]
    if known.depends_on_data(condition, context):
        varying = [x for x in captured if known.depends_on_data(x, context)]

        def side(body: Body, operands: list[Value]) -> list[Value]:
            given = dict(zip(varying, operands, strict=True))
            return body.lower(context, [given.get(x, x) for x in captured])

        with suppress(OperatorError), _without_questions(context):
            if _alike(side(if_true, varying), side(if_false, varying)):
                return control.branch(
                    _scalar(condition), lambda xs: side(if_true, xs), lambda xs: side(if_false, xs), varying
                )
    return (if_true if node.array(condition).item() else if_false).lower(context, captured)


class _Loop:
    def __init__(self, node: OnnxNode, most: Value | None, start: Value | None, operands: Sequence[Value]) -> None:
        self.node, self.context, self.most, self.start = node, node.context, most, start
        self.body: Body = node["body"]
        count = len(operands) - self.body.captured
        self.carries, self.captured = list(operands[:count]), operands[count:]

    def turn(self, position: Value, carries: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        """Whether to go on, the new carries, and what is stacked."""
        true = prim.constant(True)
        with self.context.turn(position):
            go_on, *results = self.body.lower(self.context, [position, true, *carries, *self.captured])
        return true if self.start is None else _scalar(go_on), results[: len(carries)], results[len(carries) :]

    def probe(self) -> tuple[Value, list[Value], list[Value]]:
        """A turn on unknown contents. It raises an error unless one trace serves all turns."""
        position = control.argument((), prim.constant(0, prim.INDEX))
        with _without_questions(self.context):
            go_on, carries, outputs = self.turn(position, [control.argument(x.shape, x) for x in self.carries])
        if not _alike(carries, self.carries):
            raise OperatorError("the shapes that it carries change from turn to turn")
        return go_on, carries, outputs

    def _is_true(self, flag: Value | None) -> bool:
        return flag is None or (not known.depends_on_data(flag, self.context) and bool(self.node.array(flag).all()))

    def compiled(self, go_on: Value, has_outputs: bool) -> list[Value]:
        """Stacks need their length, and so does the gradient, so then the turns are counted first."""
        if self._is_true(self.start) and self._is_true(go_on):
            if self.most is None:
                raise self.node.error("it never ends; give it a trip count or a condition")
            turns = _scalar(self.most)
        else:
            turns, *carries = self._until_done()
            if not has_outputs and not self.context.is_train:
                return carries
        if not has_outputs and not self.context.is_train and known.depends_on_data(turns, self.context):
            return self._until_done()[1:]
        limit = self.node.count(turns)
        with _without_questions(self.context):
            done = control.loop(lambda i, held, _: control.Turn(*self.turn(i, held)[1:]), limit, self.carries)
        return [*done.carries, *done.stacks]

    def _until_done(self) -> list[Value]:
        """The number of turns made, then the carries."""
        most = prim.constant(_ENDLESS, prim.INDEX) if self.most is None else _scalar(self.most)

        def turn(position: Value, held: list[Value], _: list[Value]) -> control.Turn:
            go_on, carries, _ = self.turn(position, held[1:])
            return control.Turn([position + 1, *carries], (), go_on & (position + 1 < most))

        start = most > 0 if self.start is None else (most > 0) & _scalar(self.start)
        with _without_questions(self.context):
            return control.loop(turn, _ENDLESS, [prim.constant(0, prim.INDEX), *self.carries], start=start).carries

    def unrolled(self, why: OperatorError) -> list[Value]:
        node, carries, go_on = self.node, self.carries, self.start
        most = _ENDLESS if self.most is None else node.array(self.most).item()
        rows: list[list[Value]] = []
        while len(rows) < most and (go_on is None or node.array(go_on).item()):
            if len(rows) == MOST_UNROLLED:
                raise node.error(f"{why}, so it is unrolled, but it makes more than {MOST_UNROLLED} turns")
            go_on, carries, outputs = self.turn(prim.constant(len(rows), prim.INDEX), carries)
            rows.append([prim.reshape(x, (1, *x.shape)) for x in outputs])
        if not rows and node.outputs > len(carries):
            outputs = self.turn(prim.constant(0, prim.INDEX), carries)[2]
            rows.append([prim.full((0, *x.shape), 0, x.dtype) for x in outputs])
        return [*carries, *(prim.concat(parts, 0) for parts in zip(*rows, strict=True))]


@onnx_operator("Loop")
def loop(node: OnnxNode, most: Value | None = None, start: Value | None = None, *operands: Value) -> list[Value]:
    """A loop whose shapes change from turn to turn is unrolled."""
    whole = _Loop(node, most, start, operands)
    try:
        go_on, _, outputs = whole.probe()
    except OperatorError as why:
        return whole.unrolled(why)
    return whole.compiled(go_on, bool(outputs))


def _moved(x: Value, source: int, target: int) -> Value:
    axes = [axis for axis in range(x.ndim) if axis != source]
    return prim.transpose(x, [*axes[:target], source, *axes[target:]])


def _oriented(x: Value, backwards: int) -> Value:
    rest = x.ndim - 1
    return prim.slice(x, [x.shape[0] - 1, *[0] * rest], x.shape, [-1, *[1] * rest]) if backwards else x


def _scan(node: OnnxNode, states: Sequence[Value], items: Sequence[Value], captured: Sequence[Value]) -> list[Value]:
    """Along the first axis of each of `items`."""
    length: Extent = items[0].shape[0]
    if not all(same(x.shape[0], length) for x in items):
        raise node.error(f"the scanned inputs have the lengths {[x.shape[0] for x in items]}, which must be equal")

    def turn(position: Value, held: list[Value], current: list[Value]) -> control.Turn:
        with node.context.turn(position), _without_questions(node.context):
            results = node["body"].lower(node.context, [*held, *current, *captured])
        return control.Turn(results[: len(held)], results[len(held) :])

    done = control.loop(turn, length, states, items)
    return [*done.carries, *done.stacks]


def _roles(node: OnnxNode, operands: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value], Sequence[Value]]:
    """The states, the scanned inputs, and what the body takes from outside."""
    end = len(operands) - node["body"].captured
    first = end - node["num_scan_inputs"]
    return operands[:first], operands[first:end], operands[end:]


@onnx_operator("Scan", since=9)
def scan(node: OnnxNode, *operands: Value) -> list[Value]:
    states, items, captured = _roles(node, operands)

    def settings(side: str, count: int) -> Iterator[tuple[int, int]]:
        return zip(*(node.get(f"scan_{side}_{what}", [0] * count) for what in ("axes", "directions")), strict=True)

    inputs = zip(items, settings("input", len(items)), strict=True)
    items = [_oriented(_moved(x, node.axis(axis, x.ndim), 0), backwards) for x, (axis, backwards) in inputs]
    results = _scan(node, states, items, captured)
    stacks = zip(results[len(states) :], settings("output", len(results) - len(states)), strict=True)
    placed = (_moved(_oriented(x, backwards), 0, node.axis(axis, x.ndim)) for x, (axis, backwards) in stacks)
    return [*results[: len(states)], *placed]


@onnx_operator("Scan", until=8)
def batched_scan(node: OnnxNode, lengths: Value | None, *operands: Value) -> list[Value]:
    if lengths is not None:
        raise node.error("sequence_lens is not supported; convert the model to opset 9 or later")
    states, items, captured = _roles(node, operands)
    directions = node.get("directions", [0] * len(items))

    def sample(_: Value, __: list[Value], rows: list[Value]) -> control.Turn:
        sequences = [_oriented(x, backwards) for x, backwards in zip(rows[len(states) :], directions, strict=True)]
        return control.Turn((), _scan(node, rows[: len(states)], sequences, captured))

    return control.loop(sample, items[0].shape[0], (), [*states, *items]).stacks


# An optional that is a tensor is present, and one that is left out is empty.


@onnx_operator("OptionalHasElement")
def has_element(node: OnnxNode, optional: Value | None = None) -> Value:
    return prim.constant(optional is not None)


@onnx_operator("Optional", "OptionalGetElement")
def element(node: OnnxNode, optional: Value | None = None) -> Value:
    node.ignore("type")
    if optional is None:
        raise node.error("an empty optional is not supported")
    return optional
