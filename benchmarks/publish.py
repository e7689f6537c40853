"""Write a run's results into docs/performance.md, and draw its chart.

Each section that the run has replaces the text between its two comments there. The other sections stay.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import harness
from report import MOST_DISTURBANCE, SPEED_UP, Table, Target, cell_text

CHARTED = "inference", "training"
LEFT, WIDTH, LINE = 190, 720, 20  # Of the chart, in pixels.


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:]])


def section_text(section: Mapping[str, Any], run: Mapping[str, Any]) -> str:
    parts = [
        markdown_table(
            [table.title, *table.columns], ([name, *map(cell_text, row)] for name, row in table.rows.items())
        )
        for table in (Table(**table) for table in section["tables"])
    ]
    if targets := [Target(**target) for target in section["targets"]]:
        parts.append(markdown_table(["figure", "measured", "target", ""], ([t.name, *t.cells()] for t in targets)))
    notes = [run["method"], f"{run['versions']}."]
    if section["disturbance"] > MOST_DISTURBANCE:
        notes.append(f"Other processes took {section['disturbance']:.0%} of the cores meanwhile.")
    return "\n\n".join([*parts, "\n".join(notes)])


def chart(tables: Sequence[Table]) -> str:
    """A bar for each speed-up, and a line where graphc and its fastest peer are level."""

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'

    scale = (WIDTH - LEFT - 60) / max(1, *(speed_up for table in tables for speed_up in table.column(SPEED_UP)))
    title = "graphc's speed, where the fastest peer's is 1"
    shapes, y = [text(10, 22, title, 'font-size="15" font-weight="bold"')], 30
    for table in tables:
        speed_ups = table.column(SPEED_UP)
        heading = f"{table.title.removesuffix(' (ms)')}: geometric mean {statistics.geometric_mean(speed_ups):.2f}"
        shapes.append(text(10, y := y + LINE + 6, heading, 'font-weight="bold"'))
        top = y + 5
        for name, speed_up in zip(table.rows, speed_ups, strict=True):
            y, colour = y + LINE, "#2b7bba" if speed_up >= 1 else "#c8553d"
            shapes += [
                text(LEFT - 8, y, name, 'text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y - 12}" width="{speed_up * scale:.0f}" height="15" fill="{colour}"/>',
                text(LEFT + max(speed_up, 1) * scale + 6, y, f"{speed_up:.2f}"),
            ]
        shapes.append(f'<path d="M{LEFT + scale:.0f} {top}V{y + 6}" stroke="#222" stroke-dasharray="3 2"/>')
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([head, f"<title>{escape(title)}</title>", f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def with_block(page: str, name: str, text: str) -> str:
    block = f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)"
    page, found = re.subn(block, lambda _: f"{text}\n", page)
    if found != 1:
        sys.exit(f"The page needs one pair of lines <!-- {name} --> and <!-- /{name} -->.")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=harness.KEPT / "results.json")
    parser.add_argument("--page", type=Path, default=harness.HERE.parent / "docs" / "performance.md")
    args = parser.parse_args()
    run, page = json.loads(args.results.read_text()), args.page.read_text()
    if run["alone"] or any(section["error"] for section in run["sections"].values()):
        sys.exit(f"{args.results} is from a run that failed or had no peers, so its results are unchecked.")
    for name, section in run["sections"].items():
        page = with_block(page, name, section_text(section, run))
    if run["sections"].keys() >= set(CHARTED):
        picture = args.page.with_suffix(".svg")
        picture.write_text(chart([Table(**table) for name in CHARTED for table in run["sections"][name]["tables"]]))
        page = with_block(page, "chart", f"![graphc's speed-up over its fastest peer on each model]({picture.name})")
    args.page.write_text(page)
    print(f"Wrote {', '.join(run['sections'])} into {args.page}")


if __name__ == "__main__":
    main()
