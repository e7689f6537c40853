"""Whether what was written for one operator holds at all the sizes that the operator takes.

A guard is harmless if the operator rejects the sizes that fail it, as a convolution rejects an image that is too small.
Guards are polynomials, so they are tried at a few sizes instead of being solved.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from graphc._ir import Shape
from graphc._network.network import Network
from graphc._ops import Operator, OperatorError
from graphc._ops.slots import Dims, Shapes
from graphc_runtime.extents import (
    Atom,
    Dimension,
    Extent,
    Extremum,
    Symbolic,
    evaluate,
    recording_guards,
    variables_of,
)


def _dimensions(extents: Collection[Extent]) -> list[Dimension]:
    found = {x for n in extents for x in variables_of(n) if isinstance(x, Dimension)}
    return sorted(found, key=lambda x: x.key)


def _says_unequal(guard: Extent) -> bool:
    """Where two extents differ, a lowering takes its general path, which serves equal ones too."""
    size = guard + 1
    return isinstance(size, Extremum) and size.larger and size.operands[0] == -size.operands[1]


def _holds(guards: Collection[Extent], changed: Mapping[Dimension, int]) -> bool:
    sizes: dict[Atom, int] = {x: changed.get(x, x.typical) for x in _dimensions(guards)}
    try:
        return all(evaluate(guard, sizes) >= 0 for guard in guards)
    except ZeroDivisionError:
        return False


def pinned(guards: Collection[Extent]) -> list[Dimension]:
    """The dimensions that can be neither doubled nor halved, alone or along with the others."""

    def is_free(group: Sequence[Dimension]) -> bool:
        doubled, halved = {x: x.typical * 2 for x in group}, {x: max(x.typical // 2, 1) for x in group}
        return _holds(guards, doubled) or (any(x.typical > 2 for x in group) and _holds(guards, halved))

    dimensions = _dimensions(guards)
    return [] if is_free(dimensions) else [x for x in dimensions if not is_free([x])]


def _probes(dimensions: Sequence[Dimension]) -> Iterator[dict[Dimension, int]]:
    for group in (*([x] for x in dimensions), dimensions):
        for factor, offset in ((0, 1), (0, 2), (0, 3), (0, 7), (0.5, 0), (1, -1), (1, 1), (1, 2), (2, 0), (64, 1)):
            yield {x: max(int(x.typical * factor) + offset, 1) for x in group}


def restricted(operator: Operator, inputs: Sequence[Shape], guards: Collection[Extent]) -> list[Dimension]:
    """The dimensions with a size that the operator takes, but that fails a guard."""
    dimensions = _dimensions([n for shape in inputs for n in shape])
    guards = [guard for guard in guards if not _says_unequal(guard) and variables_of(guard) <= set(dimensions)]
    for changed in _probes(_dimensions(guards)):
        if not _holds(guards, changed) and _takes(operator, inputs, {x: changed.get(x, x.typical) for x in dimensions}):
            return list(changed)
    return []


def _takes(operator: Operator, inputs: Sequence[Shape], sizes: Mapping[Atom, int]) -> bool:
    try:
        given: list[Dims | None] = [tuple(evaluate(n, sizes) for n in shape) for shape in inputs]
        shapes = Shapes(operator.positions, given + [None] * operator.output_count)
        if not all(map(_has_elements, given)):
            return False
        operator.infer_shapes(shapes)
    except (OperatorError, ZeroDivisionError):
        return False
    return all(map(_has_elements, shapes.values))


def _has_elements(dims: Dims | None) -> bool:
    return all(n > 0 for n in dims or () if isinstance(n, int))


def merges(network: Network, given: Mapping[str, Shape]) -> list[str]:
    """Before the first misfit, the last layer that mixed each named axis into another: a likely cause of the misfit."""
    shapes: dict[int, Dims | None] = {network.variables[name]: shape for name, shape in given.items()}
    found = {}
    for node, operator, tensors in network.steps:
        slots = Shapes(operator.positions, [shapes.get(tensor) for tensor in tensors])
        try:
            with recording_guards():
                operator.infer_shapes(slots)
        except OperatorError:
            break
        shapes.update(zip(tensors, slots.values, strict=True))
        sides = slots.values[: operator.input_count], slots.values[operator.input_count :]
        before, after = ([n for dims in side for n in dims or () if isinstance(n, Symbolic)] for side in sides)
        for x in _dimensions(after) if operator.name == "Reshape" else ():
            if x not in after and set(before) != set(after):
                found[x] = f"{operator.name} {node.name!r} mixes {x.name!r} with other axes, giving {sides[1][0]}"
    return list(found.values())
