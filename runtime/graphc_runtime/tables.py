"""Steps at one set of sizes, as the words that native code walks.

A server meets new sizes all the time, so all that does not depend on them is worked out once, as a template.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from graphc_runtime.abi import JUMP, REPEAT, STOP
from graphc_runtime.extents import Atom, Extent, evaluate
from graphc_runtime.program import HostCall, Jump, Launch, Plan, Pointer, Program
from graphc_runtime.tensor import address_of

WORK_PER_THREAD = 40_000  # Less than this is done before another core has fetched its share.
WORK_PER_PART = 8_000_000  # Longer launches are cut finer, so that a slow core holds nobody up.
MOST_PARTS_PER_THREAD = 8

Steps = Sequence[Launch | Jump | HostCall]


class Template:
    """Each argument word is a constant plus one of these numbers: zero, the start of each block, then `sizes`."""

    def __init__(self, steps: Steps, plans: Mapping[int, Plan]) -> None:
        *firsts, first_size = accumulate((len(plan.sizes) for plan in plans.values()), initial=1)
        first_block = dict(zip(plans, firsts, strict=True))
        self.steps = steps
        self.sizes: dict[Extent, int] = {}
        self.works: dict[Extent, int] = {}
        rows: list[tuple[int, int, int]] = []
        words: list[tuple[int, int]] = []
        launches: list[tuple[int, int]] = []

        def add(pointer: Pointer) -> None:
            start = 0 if pointer.block is None else first_block[pointer.slot] + pointer.block
            words.extend([(pointer.slot, 0), (pointer.offset, start)])

        for step in steps:
            if isinstance(step, Launch):
                launches.append((len(rows), self.works.setdefault(step.work, len(self.works))))
                rows.append((step.address, 8 * len(words), 1))
                for pointer in step.pointers:
                    add(pointer)
                words += ((0, first_size + self.sizes.setdefault(size, len(self.sizes))) for size in step.sizes)
            elif isinstance(step, Jump):
                rows.append((JUMP if step.position > len(rows) else REPEAT, 8 * len(words), step.position))
                add(step.flag)
                words.append((step.when, 0))
            else:
                rows.append((STOP, 0, 0))
        self.rows = np.array([*rows, (STOP, 0, 0)], np.int64)
        self.constants, self.addends = np.array(words, np.int64).reshape(-1, 2).T.copy()
        self.launches, self.work_of_launch = np.array(launches, np.int64).reshape(-1, 2).T.copy()


_templates: WeakKeyDictionary[Program, dict[str, Template]] = WeakKeyDictionary()


def templates_of(program: Program) -> dict[str, Template]:
    """One for each stage."""
    if (found := _templates.get(program)) is None:
        found = _templates[program] = {name: Template(steps, program.plans) for name, steps in program.stages.items()}
    return found


class Table:
    """`starts` are those of all blocks, in the order of the plans. `share` turns a launch's work into its parts."""

    def __init__(
        self, template: Template, starts: Sequence[int], sizes: Mapping[Atom, int], share: Callable[[int], int]
    ) -> None:
        numbers = np.array([0, *starts, *(evaluate(size, sizes) for size in template.sizes)], np.int64)
        parts = [share(evaluate(work, sizes)) for work in template.works]
        self._arguments, self._rows = template.constants + numbers[template.addends], template.rows.copy()
        self._rows[:, 1] += address_of(self._arguments)
        if parallel := max(parts, default=1) > 1:
            self._rows[template.launches, 2] = np.array(parts)[template.work_of_launch]
        self.steps, self.address, self.parallel = template.steps, address_of(self._rows), parallel

    @property
    def parts(self) -> list[int]:
        return [int(self._rows[i, 2]) if isinstance(step, Launch) else 1 for i, step in enumerate(self.steps)]


def parts_for(work: int, threads: int, finer: bool) -> int:
    """More parts than `threads` would let more of the pool join in, so that needs `finer`."""
    if threads == 1 or not finer or work < threads * WORK_PER_THREAD:
        return max(1, min(threads, work // WORK_PER_THREAD))
    return threads * max(1, min(MOST_PARTS_PER_THREAD, work // (threads * WORK_PER_PART)))
