"""A graph of boxes as SVG. It has no script and no style sheet, which notebooks would strip."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate
from typing import NamedTuple
from unicodedata import east_asian_width

from graphc._pictures.layout import GAP, HEIGHT, WIDTH, Layout, lay_out

FILLS = {
    "data": "#bfe3d6",
    "product": "#f8c3b2",
    "norm": "#d9d2f0",
    "activation": "#faeeb4",
    "reduction": "#bcd8f0",
    "other": "#e6e8ec",
}
_MARGIN, _BOLDER = 9, 1.13
_ROOM = WIDTH - 2 * _MARGIN


class Box(NamedTuple):
    title: str
    corner: str
    """What stands to the right of the title."""
    name: str
    kind: str
    sources: Sequence[int]


def visible(text: str) -> str:
    """With escapes for what XML cannot hold, or would break a line or turn it around."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def draw(boxes: Sequence[Box]) -> str:
    """The boxes are the elements of class "box", in their order."""
    layout = lay_out([box.sources for box in boxes])
    size = f'width="{layout.width}" height="{layout.height}" viewBox="0 0 {layout.width} {layout.height}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="system-ui,sans-serif" font-size="11">']
    lines += '<g class="edges" fill="none" stroke="#8a919e" stroke-width="1.3">', *_edges(layout), "</g>"
    for box, (x, y) in zip(boxes, layout.centres, strict=True):
        corner = _fitted(box.corner, 0.55 * _ROOM)
        title = _fitted(box.title, (_ROOM - _MARGIN - sum(map(_width, corner))) / _BOLDER)
        name = _fitted(box.name, _ROOM, keep_end=True)
        lines.append(
            f'<g class="box {box.kind}" transform="translate({x - WIDTH // 2} {y - HEIGHT // 2})" fill="#1c2128">'
            f"<title>{escape(visible(f'{box.name}: {box.title} {box.corner}'))}</title>"
            f'<rect width="{WIDTH}" height="{HEIGHT}" rx="{18 if box.kind == "data" else 6}" fill="{FILLS[box.kind]}"/>'
            f'<text x="{_MARGIN}" y="17" font-weight="600">{escape(title)}</text>'
            f'<text x="{WIDTH - _MARGIN}" y="17" text-anchor="end">{escape(corner)}</text>'
            f'<text x="{_MARGIN}" y="32" fill-opacity=".75">{escape(name)}</text></g>'
        )
    return "\n".join([*lines, "</svg>"])


def _width(letter: str) -> float:
    """In pixels, in the widest of the usual fonts."""
    if letter in "MWmw%+" or east_asian_width(letter) in "WF":
        return 11
    return 4 if letter in "ijlftr./ :,-()" else 7.7 if letter.isupper() or not letter.isascii() else 6.9


def _fitted(text: str, room: float, keep_end: bool = False) -> str:
    step = -1 if keep_end else 1
    letters = visible(text)[::step][: int(room)]
    ends = list(accumulate(map(_width, letters)))
    if ends and ends[-1] > room:
        letters = letters[: bisect(ends, room - _width("M"))] + "…"
    return letters[::step]


def _edges(layout: Layout) -> Iterator[str]:
    """One path for all that leaves a box."""
    for box, ((x, y), trunk, ends) in enumerate(zip(layout.centres, layout.trunks, layout.readers, strict=True)):
        stops = [(there, y + HEIGHT // 2 + row * (HEIGHT + GAP)) for row, there in enumerate([x, *trunk])]
        path = [f"M{x} {stops[0][1]}"] if trunk else []
        for (before, top), there in zip(stops, trunk, strict=False):
            path += [] if there == before else [f"V{top}{_curve(before, top, there, top + GAP)}"]
        path += [f"V{stops[-1][1]}"] if trunk else []
        for end_x, end_y in (layout.centres[end] for end in ends):
            start_x, start_y = stops[min((end_y - y) // (HEIGHT + GAP) - 1, len(trunk))]
            path.append(f"M{start_x} {start_y}{_curve(start_x, start_y, end_x, end_y - HEIGHT // 2)}m-3-4 3 4 3-4")
        if (host := layout.joins.get(box)) is not None:
            top, row = stops[0][1], (y - layout.centres[host][1]) // (HEIGHT + GAP)
            end_x, end_y = layout.centres[layout.readers[host][-1]]
            joint = (layout.trunks[host][row], top + GAP) if layout.trunks[host] else (end_x, end_y - HEIGHT // 2)
            path.append(f"M{x} {top}{_curve(x, top, *joint)}")
        yield f'<path d="{"".join(path)}"/>'


def _curve(x: int, y: int, end_x: int, end_y: int) -> str:
    middle = (y + end_y) // 2
    return f"C{x} {middle} {end_x} {middle - 3} {end_x} {end_y}"
