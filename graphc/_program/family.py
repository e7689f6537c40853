"""One computation at many sizes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from graphc._checks import wanted_checks
from graphc._ir import Graph, Shape
from graphc_runtime.extents import Atom, Dimension, evaluate
from graphc_runtime.forking import new_lock, restoring
from graphc_runtime.program import Program

MOST_PROGRAMS = 16
SWITCH_SECONDS = 2**-12

Shapes = Mapping[str, tuple[int, ...]]


@contextmanager
def _sharing_the_interpreter() -> Iterator[None]:
    """A call that returns from its kernels would otherwise wait 5 ms for the GIL, each time, while this compiles."""
    if (usual := sys.getswitchinterval()) <= SWITCH_SECONDS:  # Another compilation has seen to it.
        yield
        return
    with restoring(lambda: sys.setswitchinterval(usual + 5e-7)):  # Python rounds down to microseconds.
        sys.setswitchinterval(SWITCH_SECONDS)
        yield


class ProgramFamily:
    """The Programs of one computation at the sizes seen so far. Thread-safe and bounded.

    The first is compiled for its sizes alone. After that, an extent that has varied is symbolic, so a new Program is
    needed only when another extent varies or a guard fails.

    `build` gets a shape for each name given to `program_for`, and returns the graph. Give every input whose shape can
    vary; any other placeholder's shape must follow from these. `device` is the number of a GPU, or None for the CPU.
    """

    def __init__(self, build: Callable[[Mapping[str, Shape]], Graph], device: int | None = None) -> None:
        self._build, self._device = build, device
        self._members: tuple[tuple[Mapping[str, Shape], Program], ...] = ()
        self._checks = wanted_checks()
        self._compiling = new_lock()

    def program_for(self, shapes: Shapes, varying: Mapping[tuple[str, int], str] | None = None) -> Program:
        """`varying` names axes that are symbolic from the start. Those with one name and size are one dimension."""
        if (checks := wanted_checks()) != self._checks:
            self._members, self._checks = (), checks
        if program := self._find(shapes):
            return program
        from graphc._program.build import build_program, target_for  # It loads LLVM.

        with self._compiling, _sharing_the_interpreter():
            if program := self._find(shapes):
                return program
            pattern = {name: self._generalized(name, shape, varying or {}) for name, shape in shapes.items()}
            places = ((n, name, axis) for name, shape in pattern.items() for axis, n in enumerate(shape))
            dimensions = {n: (name, axis) for n, name, axis in places if isinstance(n, Dimension)}
            program = build_program(lambda: self._build(pattern), dimensions, target_for(self._device))
            self._members = (*self._members, (pattern, program))[-MOST_PROGRAMS:]
            return program

    def _find(self, shapes: Shapes) -> Program | None:
        """The oldest that fits, which is the most specialized."""
        for pattern, program in self._members:
            if (sizes := _match(pattern, shapes)) is not None and program.serves(sizes):
                return program
        return None

    def _generalized(self, name: str, shape: tuple[int, ...], varying: Mapping[tuple[str, int], str]) -> Shape:
        earlier = [pattern[name] for pattern, _ in self._members if len(pattern.get(name, ())) == len(shape) > 0]
        return tuple(
            Dimension(varying.get((name, axis), f"{name}[{axis}]"), n)
            if n and ((name, axis) in varying or any(other[axis] not in (n, 0) for other in earlier))
            else n
            for axis, n in enumerate(shape)
        )


def _match(pattern: Mapping[str, Shape], shapes: Shapes) -> dict[Atom, int] | None:
    if pattern.keys() != shapes.keys():
        return None
    differing = [(pattern[name], shape) for name, shape in shapes.items() if pattern[name] != shape]
    if any(len(wanted) != len(shape) for wanted, shape in differing):
        return None
    pairs = [pair for wanted, shape in differing for pair in zip(wanted, shape, strict=True)]
    sizes: dict[Atom, int] = {wanted: n for wanted, n in pairs if isinstance(wanted, Dimension)}
    return sizes if all(evaluate(wanted, sizes) == n for wanted, n in pairs) else None
