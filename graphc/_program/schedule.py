"""The steps of a Program while they still name buffers instead of addresses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeAlias, cast

from graphc._ir import Value
from graphc_kernels.cpu.slabs import Reach
from graphc_kernels.expr import Buffer, Expr, rewrite
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import typical
from graphc_runtime.program import Binding

Renaming: TypeAlias = Mapping[Buffer, Buffer]


def bytes_of(buffer: Buffer) -> int:
    """At the typical sizes."""
    return typical(buffer.size) * buffer.dtype.itemsize


@dataclass(frozen=True)
class Step:
    """A kernel's launch."""

    kernel: Kernel
    computes: tuple[Value, ...] = ()  # For people to read.
    reach: Reach | None = None

    @property
    def reads(self) -> list[Buffer]:
        return self.kernel.reads

    @property
    def writes(self) -> list[Buffer]:
        return self.kernel.writes

    def renamed(self, buffers: Renaming) -> Step:
        def rule(expr: Expr) -> Expr:
            replaced = expr.op in ("load", "store") and expr.detail in buffers
            return Expr(expr.op, expr.dtype, expr.operands, buffers[expr.detail], expr.indices) if replaced else expr

        if not any(buffer in buffers for buffer in self.reads + self.writes):
            return self
        return Step(Kernel(self.kernel.axes, tuple(rewrite(self.kernel.stores, rule))), self.computes)

    @property
    def label(self) -> str:
        ops = "+".join(dict.fromkeys(value.op for value in self.computes)) or "copy"
        loops = " x ".join(str(axis.extent) for axis in self.kernel.axes) or "1"
        return f"{ops} [{loops}] -> {', '.join(map(str, self.writes))}"

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value.origin for value in self.computes if value.origin))

    def __str__(self) -> str:
        return f"# {self.label} for {list(self.layers)}\n{self.kernel}"


@dataclass(frozen=True)
class Repeat:
    """Steps that run for as long as the boolean `flag` is true."""

    flag: Buffer
    body: tuple[AnyStep, ...]
    temporaries: frozenset[Buffer]  # Those that no turn leaves to the next.

    @property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys([self.flag, *(buffer for step in self.body for buffer in step.reads)]))

    @property
    def writes(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for step in self.body for buffer in step.writes))

    def renamed(self, buffers: Renaming) -> Repeat:
        body = tuple(step.renamed(buffers) for step in self.body)
        return Repeat(buffers.get(self.flag, self.flag), body, self.temporaries)

    def __str__(self) -> str:
        return "\n\n".join([f"# while {self.flag}", *map(str, self.body), "# end while"])


@dataclass(frozen=True)
class Callback:
    """The host call `node`, with a row-major buffer for each of its inputs and results."""

    node: Value
    reads: list[Buffer]
    writes: list[Buffer]

    def renamed(self, buffers: Renaming) -> Callback:
        return Callback(self.node, *([buffers.get(b, b) for b in group] for group in (self.reads, self.writes)))

    def __str__(self) -> str:
        return f"# host call {self.node.attrs} for {self.node.origin!r}"


AnyStep: TypeAlias = Step | Repeat | Callback


def flattened(steps: Iterable[AnyStep]) -> Iterator[Step | Callback]:
    """With the body of each loop in its place."""
    for step in steps:
        yield from flattened(step.body) if isinstance(step, Repeat) else [step]


def regrouped(steps: Iterable[AnyStep], join: Callable[[list[Step]], Iterable[Step]]) -> list[AnyStep]:
    """Replace each run of kernels by what `join` makes of it. Nothing moves across a loop or a host call."""
    result: list[AnyStep] = []
    for are_kernels, run in groupby(steps, key=lambda step: isinstance(step, Step)):
        members = list(run)
        result += join(cast(list[Step], members)) if are_kernels else members
    return result


@dataclass
class Schedule:
    stages: dict[str, list[AnyStep]]
    bindings: dict[Buffer, Binding] = field(default_factory=dict)  # All other buffers are the planner's.
    updates: dict[Buffer, Buffer] = field(default_factory=dict)  # The new contents of an input, and that input.

    def steps(self) -> Iterator[AnyStep]:
        return (step for stage in self.stages.values() for step in stage)

    def reader_counts(self) -> Counter[Buffer]:
        """The caller counts as one more reader of what it binds or updates."""
        return Counter([*(buffer for step in self.steps() for buffer in step.reads), *self.bindings, *self.updates])

    def inputs_of(self, *stages: str) -> frozenset[str]:
        """The names of the bound tensors that those stages read."""
        read = {buffer for name in stages for step in self.stages[name] for buffer in step.reads}
        return frozenset(b.name for buffer, b in self.bindings.items() if buffer in read and not b.constant)

    def with_stages(self, stages: dict[str, list[AnyStep]]) -> Schedule:
        return replace(self, stages=stages)

    def __str__(self) -> str:
        return "\n\n".join(text for name, stage in self.stages.items() for text in (f"## {name}", *map(str, stage)))
