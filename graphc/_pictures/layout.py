"""Places for the boxes of a directed acyclic graph, from top to bottom.

One longest path runs straight down the middle. Every other box goes in the row above its first reader, as near to
below its sources as its neighbours allow. All edges from one box share a trunk, which takes a narrow place in each row
that it crosses. Long edges into one box share a trunk too, where that leaves no doubt.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

WIDTH, HEIGHT, GAP = 216, 40, 20
MOST_CROSSINGS = 60_000  # Of a row by a trunk. Beyond this, the longest edges are drawn as direct lines.

_LONG_EDGE = 12  # Rows.
_MOST_GATHERED = 8
_BOX_ROOM, _TRUNK_ROOM = WIDTH + 16, 12
_SPINE_WEIGHT, _BOX_WEIGHT = 1e9, 100.0  # A trunk's is 1.


class Layout(NamedTuple):
    centres: list[tuple[int, int]]
    trunks: list[list[int]]
    """For each box, where its trunk crosses the rows below it."""
    readers: list[list[int]]
    joins: dict[int, int]
    """The boxes that reach one more reader by the trunk of another box."""
    width: int
    height: int


class _Wish(NamedTuple):
    """Where in its row a box, or its trunk, would be best. `side` breaks ties."""

    x: float
    side: int
    box: int
    room: int
    weight: float


def lay_out(sources: Sequence[Sequence[int]]) -> Layout:
    """`sources` lists the boxes that each box reads, all of which come before it."""
    rows, spine = _rows(sources)
    readers, joins = _readers(sources, rows)
    spans = _trunk_lengths(readers, rows)
    members: list[list[int]] = [[] for _ in range(max(rows, default=-1) + 1)]
    for box, row in enumerate(rows):
        members[row].append(box)

    xs, trunks = [0.0] * len(rows), [list[float]() for _ in rows]
    crossing: list[int] = []

    def end_of(box: int) -> float:
        return trunks[box][-1] if trunks[box] else xs[box]

    def below(source: int) -> float:
        """Inside a trunk that goes on, since a box in its place would push it farther out each time."""
        x, goes_on = end_of(source), len(trunks[source]) < spans[source]
        return math.copysign(max(abs(x) - (_BOX_ROOM + _TRUNK_ROOM) / 2, 1), x) if goes_on and x else x

    def wish_of(box: int) -> _Wish:
        if box in spine:
            return _Wish(0, 0, box, _BOX_ROOM, _SPINE_WEIGHT)
        above = list(map(below, sources[box]))
        return _Wish(sum(above) / max(len(above), 1), -1, box, _BOX_ROOM, _BOX_WEIGHT)

    for boxes in members:
        wishes = sorted([*map(wish_of, boxes), *(_Wish(end_of(box), 1, box, _TRUNK_ROOM, 1) for box in crossing)])
        for wish, x in zip(wishes, _spread(wishes), strict=True):
            if wish.room == _BOX_ROOM:
                xs[wish.box] = x
            else:
                trunks[wish.box].append(x)
        crossing = [box for box in crossing + boxes if len(trunks[box]) < spans[box]]

    edges = [x + side * WIDTH / 2 for x in xs for side in (-1, 1)] + [x for trunk in trunks for x in trunk] or [0]
    left = min(edges) - GAP
    centres = [(round(x - left), GAP + HEIGHT // 2 + row * (HEIGHT + GAP)) for x, row in zip(xs, rows, strict=True)]
    moved = [[round(x - left) for x in trunk] for trunk in trunks]
    return Layout(centres, moved, readers, joins, round(max(edges) + GAP - left), GAP + len(members) * (HEIGHT + GAP))


def _rows(sources: Sequence[Sequence[int]]) -> tuple[list[int], set[int]]:
    """The row of each box, and the boxes of a longest path."""
    rows: list[int] = []
    for reads in sources:
        rows.append(1 + max((rows[source] for source in reads), default=-1))
    spine: set[int] = set()
    candidates: Sequence[int] = range(len(rows))
    while candidates:
        spine.add(box := max(candidates, key=rows.__getitem__))
        candidates = sources[box]
    first_reader: dict[int, int] = {}
    for box in reversed(range(len(rows))):
        rows[box] = first_reader.get(box, rows[box] + 1) - 1
        # Many sources, such as the steps of a sequence, would make one very wide row. They stay where they are.
        for source in sources[box]:
            if len(sources[box]) > _MOST_GATHERED and sources[source]:
                first_reader[source] = rows[source] + 1
            first_reader[source] = min(first_reader.get(source, rows[box]), rows[box])
    return rows, spine


def _readers(sources: Sequence[Sequence[int]], rows: Sequence[int]) -> tuple[list[list[int]], dict[int, int]]:
    """The readers of each box, from the top down, and the boxes whose last edge joins another's trunk instead."""
    readers: list[list[int]] = [[] for _ in rows]
    by_row = sorted(range(len(rows)), key=rows.__getitem__)
    for box in by_row:
        for source in set(sources[box]):
            readers[source].append(box)
    joins: dict[int, int] = {}
    hosts: dict[int, int] = {}  # By their last reader.
    for box in by_row:
        if readers[box] and rows[last := readers[box][-1]] - rows[box] > _LONG_EDGE:
            host = hosts.get(last)
            if host is not None and all(rows[other] <= rows[box] for other in readers[host][-2:-1]):
                joins[box] = host
                readers[box].pop()
            else:
                hosts[last] = box
    return readers, joins


def _trunk_lengths(readers: Sequence[Sequence[int]], rows: Sequence[int]) -> list[int]:
    spans, room = (
        [rows[ends[-1]] - row - 1 if ends else 0 for ends, row in zip(readers, rows, strict=True)],
        MOST_CROSSINGS,
    )
    for box in sorted(range(len(rows)), key=spans.__getitem__):
        room -= spans[box]
        spans[box] *= room >= 0
    return spans


def _spread(wishes: Sequence[_Wish]) -> list[float]:
    """Centres in the given order that do not overlap, nearest to `wishes` by weighted least squares."""
    offsets, reached = [], 0.0
    for wish in wishes:
        offsets.append(reached + wish.room / 2)
        reached += wish.room
    clumps: list[tuple[float, float, int]] = []  # The shift, the weight and the count of neighbours that touch.
    for wish, offset in zip(wishes, offsets, strict=True):
        shift, weight, count = wish.x - offset, wish.weight, 1
        while clumps and clumps[-1][0] > shift:
            other, other_weight, other_count = clumps.pop()
            shift = (shift * weight + other * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        clumps.append((shift, weight, count))
    shifts = [shift for shift, _, count in clumps for _ in range(count)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=True)]
