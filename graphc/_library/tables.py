"""Programs as the C arrays that native/tables.h declares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from graphc._exceptions import UnsupportedError
from graphc._ir import DType
from graphc._library import guards
from graphc._library.c_text import Unit, braces, string
from graphc._library.tracing import Port
from graphc._library.variants import Variant
from graphc._ops.indexing import Refusal
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.c_api import DTYPE_CODES, dtype_of
from graphc_runtime.extents import Atom, Extent, Extremum, Quotient, Symbolic, ceil_divide, terms_of
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Plan, Pointer, Program
from graphc_runtime.tensor import ALIGNMENT

# These slots follow the JIT's first three. The caller's inputs come last, and then its labels or outputs.
WEIGHTS_SLOT, STATE_SLOT, FIRST_TENSOR_SLOT = range(PREPARED_SLOT + 1, PREPARED_SLOT + 4)
KEY_OFFSET, LOSS_OFFSET, FIRST_VARIABLE_OFFSET = 0, 64, 128  # In a context's state.

Step = Launch | Jump | HostCall


class Places(NamedTuple):
    """Where a Program's memory lies in a library."""

    bindings: Mapping[int, tuple[int, int]]
    """A slot and an offset, by the Program's own slot."""
    prepared: Mapping[int, int] | None
    """The offset of each prepared block in the weights. With None, contexts run the stage PREPARE themselves."""


def steps_to_run(program: Program, *, prepares: bool) -> Iterator[Step]:
    return (step for name, stage in program.stages.items() if prepares or name != PREPARE for step in stage)


def pointers_of(step: Step) -> Sequence[Pointer]:
    if isinstance(step, Launch):
        return step.pointers
    if isinstance(step, Jump):
        return [step.flag]
    if not isinstance(step.function, Refusal):
        raise UnsupportedError(
            f"The layer {step.layers[0]!r} is the CustomOp {step.label.removeprefix('host call ')}, which runs Python, "
            "and a library has none; write it with graphc's operators, or cut the model before it with outputs."
        )
    return [operand.pointer for operand in step.inputs]


class _Formulas:
    """Integer expressions as a list of operations. Each method returns the position of its result."""

    def __init__(self, variant: Variant) -> None:
        self.positions: dict[tuple[str, int, int], int] = {}
        self._derived: Mapping[Atom, Extent] = dict(variant.program.derived.items())
        self._dimensions: dict[Atom, int] = {x: i for i, x in enumerate(variant.dimensions.values())}
        self._known: dict[Extent, int] = {}

    def apply(self, operation: str, a: int, b: int = 0) -> int:
        return self.positions.setdefault((operation, a, b), len(self.positions))

    def of(self, n: Extent) -> int:
        if not isinstance(n, Symbolic):
            return self.apply("NUMBER", max(min(int(n), 2**61), -(2**61)))
        if n not in self._known:
            self._known[n] = self._of_atom(n) if isinstance(n, Atom) else self._of_sum(n)
        return self._known[n]

    def lay_out(self, plan: Plan) -> tuple[list[int], int]:
        """What `Plan.lay_out` computes."""
        if not any(isinstance(size, Symbolic) for size in plan.sizes):
            offsets, size = plan.lay_out({})
            return list(map(self.of, offsets)), self.of(size)
        starts: list[int] = []
        ends: list[int] = []
        for extent, below in zip(plan.sizes, plan.rests_on, strict=True):
            starts.append(self._largest([ends[block] for block in below]))
            ends.append(self.end_of(starts[-1], extent))
        return starts, self._largest(ends)

    def end_of(self, start: int, size: Extent) -> int:
        """Where the next block may start."""
        return self.apply("ADD", start, self.of(ceil_divide(size, ALIGNMENT) * ALIGNMENT))

    def _largest(self, values: Sequence[int]) -> int:
        return self._fold("MAXIMUM", list(dict.fromkeys(values)) or [self.of(0)])

    def _fold(self, operation: str, values: Sequence[int]) -> int:
        return reduce(lambda a, b: self.apply(operation, a, b), values)

    def _of_atom(self, atom: Atom) -> int:
        if isinstance(atom, Quotient):
            return self.apply("DIVIDE", *map(self.of, atom.operands))
        if isinstance(atom, Extremum):
            return self.apply("MAXIMUM" if atom.larger else "MINIMUM", *map(self.of, atom.operands))
        return self.of(self._derived[atom]) if atom in self._derived else self.apply("SIZE", self._dimensions[atom])

    def _of_sum(self, n: Extent) -> int:
        products = []
        for atoms, factor in terms_of(n).items():
            number = [self.of(factor)] if factor != 1 or not atoms else []
            products.append(self._fold("MULTIPLY", [*map(self.of, atoms), *number]))
        return self._fold("ADD", products)


class Tables(Unit):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        """Those of all refusals' messages."""

    def ports(self, ports: Sequence[Port], dimensions: Sequence[str]) -> str:
        def port(name: str, shape: Sequence[int | str | None], dtype: DType) -> str:
            if dtype.kind not in DTYPE_CODES:
                raise UnsupportedError(
                    f"{name!r} is {dtype}, which a library cannot take or give; cast it in the model."
                )
            sizes = self.array("int64_t", (n if isinstance(n, int) else -1 for n in shape))
            named = self.array("int32_t", (dimensions.index(n) if isinstance(n, str) else -1 for n in shape))
            return braces(string(name), braces(*dtype_of(dtype)), len(shape), sizes, named)

        return self.array("graphc_port", (port(*x) for x in ports))

    def program(
        self, variant: Variant, places: Places, kernels: Mapping[int, tuple[int, Extent]], copied: Sequence[Extent]
    ) -> str:
        """`kernels` has the number and the amount for the address of each launch.

        `copied` has the bytes of each of the caller's tensors, if kernels work on copies of them in the arena.
        """
        program, formulas = variant.program, _Formulas(variant)
        prepares = places.prepared is None
        layouts = {slot: formulas.lay_out(program.plans[slot]) for slot in (ARENA_SLOT, PREPARED_SLOT)}

        def place(pointer: Pointer) -> tuple[int, int]:
            if pointer.block is None:
                slot, offset = places.bindings[pointer.slot]
            elif pointer.slot == PREPARED_SLOT and places.prepared is not None:
                slot, offset = WEIGHTS_SLOT, places.prepared[pointer.block]
            else:
                start = layouts[pointer.slot][0][pointer.block]
                moved = formulas.apply("ADD", start, formulas.of(pointer.offset)) if pointer.offset else start
                return formulas.of(pointer.slot), moved
            return formulas.of(slot), formulas.of(offset + pointer.offset)

        *words, arena_bytes = accumulate(copied, formulas.end_of, initial=layouts[ARENA_SLOT][1])
        steps: list[str] = []

        def add(stage: Sequence[Step]) -> None:
            first = len(steps)
            for step in stage:
                start = len(words)
                words.extend(word for pointer in pointers_of(step) for word in place(pointer))
                if isinstance(step, Launch):
                    words.extend(map(formulas.of, step.sizes))
                    number, amount = kernels[step.address]
                    steps.append(braces("LAUNCH", start, number, formulas.of(amount)))
                elif isinstance(step, Jump):
                    words.append(formulas.of(step.when))
                    steps.append(braces("JUMP", start, first + step.position, 0))
                elif isinstance(step.function, Refusal):
                    steps.append(braces("REFUSE", start, len(self.pieces), len(step.inputs)))
                    self.pieces += step.function.pieces

        add(program.stages.get(PREPARE, ()) if prepares else ())
        steps.append(end := braces("END", 0, 0, 0))
        first_main_step = len(steps)
        for name, stage in program.stages.items():
            add(stage if name != PREPARE else ())
        steps.append(end)

        needs = [braces(formulas.of(guard), string(text)) for guard, text in guards.in_words(program.guards).items()]
        extents = [formulas.of(n) for x in variant.others.values() for n in x.shape]
        prepared_bytes = layouts[PREPARED_SLOT][1] if prepares else formulas.of(0)
        return braces(
            *(len(formulas.positions), len(words), len(steps), len(needs)),
            *(first_main_step, arena_bytes, prepared_bytes),
            self.array("Formula", (braces(*formula) for formula in formulas.positions)),
            *(self.array("int32_t", words), self.array("int32_t", extents)),
            *(self.array("Step", steps), self.array("Guard", needs), self.array("int64_t", variant.typical.values())),
        )
