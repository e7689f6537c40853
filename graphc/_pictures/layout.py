"""Places for the boxes of a directed acyclic graph, from top to bottom.

One longest path runs straight down the middle. Every other box goes in the row above its first reader, as near to
below its sources as its neighbours allow. All edges from one box share a trunk, which takes a narrow place in each row
that it crosses.
"""

from collections.abc import Sequence
from typing import NamedTuple

WIDTH, HEIGHT, GAP = 216, 40, 20
MOST_CROSSINGS = 60_000  # Of a row by a trunk. Beyond this, the longest edges are drawn as direct lines.

_BOX_ROOM, _TRUNK_ROOM = WIDTH + 16, 12
_SPINE_WEIGHT, _BOX_WEIGHT = 1e9, 100.0  # A trunk's is 1.

Point = tuple[int, int]


class Layout(NamedTuple):
    centres: list[Point]
    trunks: list[list[int]]
    """For each box, where its trunk crosses the rows below it."""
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
    spans = _trunk_lengths(sources, rows)
    members: list[list[int]] = [[] for _ in range(max(rows, default=-1) + 1)]
    for box, row in enumerate(rows):
        members[row].append(box)

    xs, trunks = [0.0] * len(rows), [list[float]() for _ in rows]
    crossing: list[int] = []

    def end_of(box: int) -> float:
        return trunks[box][-1] if trunks[box] else xs[box]

    def wish_of(box: int) -> _Wish:
        if box in spine:
            return _Wish(0, 0, box, _BOX_ROOM, _SPINE_WEIGHT)
        above = [end_of(source) for source in sources[box]]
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
    return Layout(centres, moved, round(max(edges) + GAP - left), GAP + len(members) * (HEIGHT + GAP))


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
        for source in sources[box]:
            first_reader[source] = min(first_reader.get(source, rows[box]), rows[box])
    return rows, spine


def _trunk_lengths(sources: Sequence[Sequence[int]], rows: Sequence[int]) -> list[int]:
    spans, room = [0] * len(rows), MOST_CROSSINGS
    for box, reads in enumerate(sources):
        for source in reads:
            spans[source] = max(spans[source], rows[box] - rows[source] - 1)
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
