"""The Programs that together serve a model's sizes.

The JIT compiles another Program when a call fails a guard. A library cannot, so likely sizes are tried ahead: each one
that the graph takes and no Program serves gets its own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc._exceptions import BadValueError
from graphc._ir import Value
from graphc._library.guards import holds
from graphc._library.tracing import Dimensions, Port, Traced
from graphc._network.arrays import listing
from graphc._ops import OperatorError
from graphc._program.build import build_program
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.spec import Call
from graphc_kernels.target import Target
from graphc_runtime.extents import Atom, Dimension, Extent, recording_guards
from graphc_runtime.program import PREPARE, Launch, Program

MOST_ADDED, MOST_TRIED, MOST_PROBES = 7, 24, 4000

Sizes = Mapping[str, int]

_USUAL_BATCH, _FAR_FACTORS = 8, (8, 64, 4096)
_LONG, _SHORT = 128, 8
_GUESSES = (224, _LONG), (32, 32), (28, 16), (8, 8), (512, 512), (1, 1)
"""The side of an image, and any other length."""


class Variant(NamedTuple):
    program: Program
    """The address of each launch is a position in `calls`."""
    calls: list[Call]
    dimensions: Dimensions
    others: dict[str, Value]

    @property
    def typical(self) -> dict[str, int]:
        return {name: dimension.typical for name, dimension in self.dimensions.items()}

    def failed_guards(self, sizes: Sizes) -> set[Extent]:
        values: dict[Atom, int] = {dimension: sizes[name] for name, dimension in self.dimensions.items()}
        return {guard for guard in self.program.guards if not holds(guard, values)}

    def is_pinned(self, name: str) -> bool:
        """Whether it seems to serve that dimension at one size only, even if others of that size change along."""
        usual = self.typical
        groups = [name], [other for other in usual if usual[other] == usual[name]]
        sizes = {2 * usual[name], usual[name] + 1, usual[name] - 1} - {0}
        return all(self.failed_guards(usual | dict.fromkeys(group, size)) for group in groups for size in sizes)


def dimension_names(inputs: Sequence[Port]) -> list[str]:
    return list(dict.fromkeys(n for port in inputs for n in port.shape if isinstance(n, str)))


class Search:
    """One task's graphs, which all levels share. `typical` holds sizes that must each get a Program.

    `batch` is the guess for a first axis that those leave out.
    """

    def __init__(
        self, trace: Callable[[Dimensions], Traced], inputs: Sequence[Port], typical: Sequence[Sizes], batch: int
    ) -> None:
        self._trace, self._inputs, self._names = trace, inputs, dimension_names(inputs)
        self._batches = dict.fromkeys([batch, 1, _USUAL_BATCH])
        self._traces: dict[tuple[int, ...], tuple[Traced, set[Extent]] | OperatorError] = {}
        for name, size in (pair for sizes in typical for pair in sizes.items()):
            if name not in self._names:
                raise BadValueError(f"typical names {name!r}, but the free dimensions are {listing(self._names)}.")
            if not isinstance(size, int) or not 0 < size < 2**31:
                raise BadValueError(f"The typical size of {name} is {size!r}; give a whole number from 1.")
        self.typical = list({tuple(x.values()): x for x in map(self._completed, typical or [{}])}.values())
        self._is_guessed = not typical

    def variants(self, target: Target | Gpu) -> list[Variant]:
        found = [self._variant(sizes, target) for sizes in self.typical]
        first, tried = found[0], 0
        found += self._for_short_inputs(first, target) if self._is_guessed else []
        hopeless: list[set[Extent]] = []  # Guards of the first that failed together, where no other Program helped.
        for sizes in self._probes(first):
            failed = first.failed_guards(sizes)
            if any(guards <= failed for guards in hopeless) or not all(x.failed_guards(sizes) for x in found):
                continue
            if (tried := tried + 1) > MOST_TRIED or len(found) == len(self.typical) + MOST_ADDED:
                break
            if not isinstance(self._traced(sizes), OperatorError):
                variant = self._variant(sizes, target)
                changed = [name for name, size in sizes.items() if size > 3 and size != first.typical[name]]
                if _ranks(variant) == _ranks(first) and not any(map(variant.is_pinned, changed)):
                    found.append(variant)
                    continue
            hopeless.append(failed)
        if any(_ranks(variant) != _ranks(first) for variant in found):
            raise BadValueError("The outputs have other numbers of axes at some typical sizes; compile those apart.")
        return found

    def _for_short_inputs(self, first: Variant, target: Target | Gpu) -> list[Variant]:
        """Tiles for long sequences waste much of a short one. Another Program is cheap if it has the same weights."""
        usual = first.typical
        sizes = {name: _SHORT if size == _LONG else size for name, size in usual.items()}
        if sizes == usual or math.prod(sizes.values()) > _SHORT or isinstance(self._traced(sizes), OperatorError):
            return []
        short = self._variant(sizes, target)
        return [short] if (_ranks(short), _preparation(short)) == (_ranks(first), _preparation(first)) else []

    def _completed(self, given: Sizes) -> dict[str, int]:
        """The first guess at the other sizes that the graph takes."""
        errors = []
        for batch, (side, length) in itertools.product(self._batches, _GUESSES):
            sizes: dict[str, int] = {}
            for port in self._inputs:
                for axis, n in enumerate(port.shape):
                    if isinstance(n, str):
                        sizes.setdefault(n, given.get(n, batch if not axis else side if port.shape[3:] else length))
            if not isinstance(traced := self._traced(sizes), OperatorError):
                return sizes
            errors.append((sizes, traced))
        sizes, error = errors[0]
        if not sizes:
            raise error
        shown = ", ".join(f"{name} = {size}" for name, size in sizes.items())
        raise BadValueError(
            f"The graph cannot run at {shown}; give typical sizes that it takes, or a number for a size that it "
            f"fixes.\n{error}"
        )

    def _traced(self, sizes: Sizes) -> tuple[Traced, set[Extent]] | OperatorError:
        if (key := tuple(sizes[name] for name in self._names)) not in self._traces:
            try:
                with recording_guards() as guards:
                    self._traces[key] = self._trace(self._dimensions(sizes)), guards
            except OperatorError as error:
                self._traces[key] = error
        return self._traces[key]

    def _dimensions(self, sizes: Sizes) -> Dimensions:
        return {name: Dimension(name, sizes[name]) for name in self._names}

    def _variant(self, sizes: Sizes, target: Target | Gpu) -> Variant:
        if isinstance(found := self._traced(sizes), OperatorError):
            raise found
        (graph, others), guards = found
        calls: list[Call] = []

        def number(call: Call) -> int:
            calls.append(call)
            return len(calls) - 1

        program = build_program(lambda: graph, {}, target, number)
        return Variant(replace(program, guards=program.guards | guards), calls, self._dimensions(sizes), others)

    def _probes(self, first: Variant) -> Iterator[Sizes]:
        """Sizes that change few dimensions come first. So do large ones, whose Programs serve the most."""
        usual = first.typical
        choices = {
            name: sorted({max(2 * size, _USUAL_BATCH), size + 1, size // 2, 3, 2, 1} - {0, size}, reverse=True)
            for name, size in usual.items()
        }
        groups = (group for count in range(len(usual)) for group in itertools.combinations(usual, count + 1))
        changes = (
            dict(zip(g, sizes, strict=True)) for g in groups for sizes in itertools.product(*(choices[x] for x in g))
        )
        equal = ({name: usual[other]} for name, other in itertools.permutations(usual, 2))
        # A schedule may hold only while some buffer fits in a cache.
        far = ({x: factor * usual[x] for x in g} for factor in _FAR_FACTORS for g in [*([x] for x in usual), usual])
        probes = (usual | x for x in itertools.chain(itertools.islice(changes, MOST_PROBES), equal, far))
        return (sizes for sizes in probes if math.prod(sizes.values()) < 2**32)


def _ranks(variant: Variant) -> list[tuple[int, object]]:
    return [(x.ndim, x.dtype) for x in variant.others.values()]


def _preparation(variant: Variant) -> set[str]:
    steps = variant.program.stages.get(PREPARE, ())
    return {variant.calls[step.address].signature for step in steps if isinstance(step, Launch)}
