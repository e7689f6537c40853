"""A loop of primitives as ONNX's Loop."""

from dataclasses import dataclass

from graphc._ir import Value, compound, control, prim
from graphc._ir.compound import Compound
from graphc._ir.value import substituted
from graphc.onnx._export.builder import Measured, assume, like, node
from graphc_runtime.extents import never_negative, product


@dataclass(frozen=True, eq=False, repr=False)
class OnnxLoop(Compound):
    """The attributes of an "onnx" primitive that is a Loop: the inputs and outputs of its body, in ONNX's order."""

    arguments: tuple[Value, ...]
    results: tuple[Value, ...]


def results_of(value: Value) -> list[Value]:
    """All results of a "loop" primitive."""
    loop: control.Loop = value.attrs
    start, first, carries, sequences, captured = loop.inputs_by_role(value.inputs)
    body = loop.body
    turn, going, *held = (control.argument(x.shape, x) for x in (first, start, *carries))
    position = turn if _is_zero(first) and loop.direction > 0 else first + turn * loop.direction
    items = [like(item, "Gather", x, position) for item, x in zip(body.items, sequences, strict=True)]
    old = body.position, *body.carries, *body.items, *loop.captured
    new = dict(zip(old, (position, *held, *items, *captured), strict=True))
    results = (*substituted([body.go_on, *body.new_carries, *body.stacked], new), turn)

    specs = [(x.shape, x.dtype) for x in carries]
    specs += [((Measured(), *x.shape), x.dtype) for x in results[1 + len(carries) :]]
    attrs = OnnxLoop("Loop", tuple(specs), (turn, going, *held), results)
    *made, turns = compound.make("onnx", [prim.full((), loop.limit, prim.INDEX), start, *carries], attrs)
    stacks = [_filled(x, loop, first) for x in made[len(carries) :]]
    return [first + like(first, "Size", turns) * loop.direction, *made[: len(carries)], *stacks]


def _is_zero(x: Value) -> bool:
    return x.op == "constant" and not x.attrs.array.any()


def _filled(made: Value, loop: control.Loop, first: Value) -> Value:
    """ONNX stacks the turns that were made, in their order. Ours has each at its position, and zeros elsewhere."""
    stack = assume(made, (loop.limit, *made.shape[1:]))
    if not loop.fills_stacks or not never_negative(loop.limit - 1):
        # Flat, because the stack of no turns has lost its other extents.
        (flat,) = node("Reshape", [made, [-1]], [((Measured(),), made.dtype)])
        row = prim.full((), product(made.shape[1:]), prim.INDEX)
        before = (first if loop.direction > 0 else loop.limit - 1 - first) * row
        after = row * loop.limit - before - like(first, "Size", flat)
        low, high = (_zeros(n, made) for n in (before, after))
        parts = [flat, high] if _is_zero(first) and loop.direction > 0 else [low, flat, high]
        stack = prim.reshape(node("Concat", parts, [((stack.size,), made.dtype)], axis=0)[0], stack.shape)
    if loop.direction > 0:
        return stack
    return like(stack, "Slice", stack, [-1], [-(2**63) + 1], [0], [-1])


def _zeros(count: Value, x: Value) -> Value:
    return node("Expand", [prim.constant(0, x.dtype), prim.reshape(count, (1,))], [((Measured(),), x.dtype)])[0]
