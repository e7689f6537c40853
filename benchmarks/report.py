"""A section's tables and targets: printed as they are measured, and kept for the JSON file."""

from __future__ import annotations

import argparse
import operator
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import harness
from harness import Engine, Job

SPEED_UP = "speed-up"
MOST_DISTURBANCE = 0.05
RELATIONS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}

Cell = float | int | None


def cell_text(cell: Cell) -> str:
    """Three digits, or all that come before the point."""
    if not isinstance(cell, float):
        return "" if cell is None else f"{cell:,}"
    return f"{cell:,.0f}" if abs(cell) >= 99.95 else f"{cell:#.3g}" if abs(cell) >= 1e-3 else f"{cell:.4f}"


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: dict[str, Sequence[Cell]] = field(default_factory=dict)

    def add(self, name: str, *cells: Cell) -> None:
        if not self.rows:
            harness.print_header(self.title, *self.columns)
        self.rows[name] = [*cells, *[None] * (len(self.columns) - len(cells))]
        harness.print_row(name, *map(cell_text, self.rows[name]))

    def column(self, name: str) -> list[float]:
        cells = (row[self.columns.index(name)] for row in self.rows.values()) if name in self.columns else ()
        return [cell for cell in cells if cell is not None]


@dataclass
class Target:
    name: str
    figure: float
    relation: str
    bound: float

    @property
    def met(self) -> bool:
        return bool(RELATIONS[self.relation](self.figure, self.bound))

    def cells(self) -> list[str]:
        return [cell_text(self.figure), f"{self.relation} {self.bound:.4g}", "met" if self.met else "MISSED"]


@dataclass
class Report:
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0
    disturbance: float = 0  # The share of the cores that other processes took.

    def table(self, title: str, *columns: str) -> Table:
        self.tables.append(Table(title, columns))
        return self.tables[-1]

    def target(self, name: str, figure: float, relation: str, bound: float) -> None:
        self.targets.append(Target(name, figure, relation, bound))

    def race(self, title: str, jobs: Mapping[str, Job], engines: Sequence[Engine], args: argparse.Namespace) -> Table:
        """Race the first engine against the others, on each job in new processes."""
        table = self.table(f"{title} (ms)", *(engine.name for engine in engines), *[SPEED_UP] * (len(engines) > 1))
        for name, job in jobs.items():
            with harness.running([engine.with_kept_kernels() for engine in engines]) as workers:
                harness.start_and_check(job, workers)
                ours, *theirs = harness.race(workers, args.rounds, args.seconds)
            table.add(name, ours, *theirs, *([min(theirs) / ours] if theirs else []))
        return table

    def speed_targets(self, table: Table, mean: float | None = None, least: float | None = None) -> None:
        """For the geometric mean of the table's speed-ups, and for the least of them."""
        name, speed_ups = table.title.removesuffix(" (ms)"), table.column(SPEED_UP)
        if speed_ups and mean:
            self.target(f"{name}: mean speed-up", statistics.geometric_mean(speed_ups), "at least", mean)
        if speed_ups and least:
            self.target(f"{name}: least speed-up", min(speed_ups), "at least", least)
