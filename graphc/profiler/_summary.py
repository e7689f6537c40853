"""A recording's totals, as MXNet's JSON and as a table."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphc.profiler._recording import MEMORY, Recording, Tally
from graphc.profiler._stopwatch import Kernel
from graphc_kernels.cpu import meters
from graphc_runtime.tracing import OPERATORS

SORT_KEYS = {"total": "Total", "avg": "Avg", "min": "Min", "max": "Max", "count": "Count"}
_WIDEST_NAME = 72

Row = dict[str, float]
Sections = dict[str, dict[str, Row]]

peak_flops = functools.cache(meters.peak_flops)


def rates(work: Iterable[tuple[Kernel, Tally]]) -> Row:
    """Those of some kernels together. The peak is that of the threads that each was allowed; a GPU's is unknown."""
    flops = moved = at_peak = nanoseconds = 0.0
    for kernel, tally in work:
        flops, moved = flops + kernel.flops * tally.count, moved + kernel.bytes_moved * tally.count
        at_peak += 1e9 * kernel.flops * tally.count / peak_flops(kernel.threads) if kernel.threads else 0
        nanoseconds += tally.total
    nanoseconds = max(nanoseconds, 1)
    return {"GFLOP/s": flops / nanoseconds, "GB/s": moved / nanoseconds, "Of peak": at_peak / nanoseconds}


def summarize(recording: Recording, sort_by: str, ascending: bool) -> dict[str, Any]:
    named: dict[str, list[tuple[Kernel, Tally]]] = {}
    for kernel, tally in recording.kernels().items():
        named.setdefault(f"{kernel.stage}: {kernel.name}", []).append((kernel, tally))
    times: Sections = {
        "operator": {name: _row([t for _, t in work], 1e6) | rates(work) for name, work in named.items()}
    }
    for (category, name), tally in list(recording.spans.items()):
        times.setdefault("operator" if category == OPERATORS else category, {})[name] = _row([tally], 1e6)
    counters: Sections = {}
    for (category, name), tally in list(recording.counters.items()):
        counters.setdefault(category, {})[name] = _row([tally], 1e3 if category == MEMORY else 1)
    memory = {MEMORY: counters.pop(MEMORY)} if MEMORY in counters else {}

    def ordered(sections: Sections) -> Sections:
        def key(item: tuple[str, Row]) -> float:
            return item[1][SORT_KEYS[sort_by]]

        return {title: dict(sorted(rows.items(), key=key, reverse=not ascending)) for title, rows in sections.items()}

    return {
        "Split": {activity: time / 1e6 for activity, time in recording.split().items()},
        "Time": ordered(times),
        "Counters": ordered(counters),
        "Memory": ordered(memory),
        "Unit": {"Time": "ms", "Memory": "kB"},
    }


def _row(tallies: Sequence[Tally], unit: float) -> Row:
    count, total = sum(t.count for t in tallies), sum(t.total for t in tallies) / unit
    least, most = min(t.least for t in tallies) / unit, max(t.most for t in tallies) / unit
    return {"Count": count, "Total": total, "Min": least, "Max": most, "Avg": total / count}


def as_table(summary: Mapping[str, Any]) -> str:
    whole = sum(summary["Split"].values()) or 1
    split = {activity: {"Time (ms)": time, "Share": time / whole} for activity, time in summary["Split"].items()}
    lines = ["", "Profile Statistics:", "", *_section("where the time went", split)]
    for group, unit in ("Time", " (ms)"), ("Counters", ""), ("Memory", " (kB)"):
        columns = {key: f"{key}{unit}" for key in ("Total", "Min", "Max", "Avg")}
        hidden = () if group == "Time" else ("Total",)  # The sum of a counter's values means nothing.
        for title, rows in summary[group].items():
            shown = {
                name: {columns.get(k, k): x for k, x in row.items() if k not in hidden} for name, row in rows.items()
            }
            lines += _section(title, shown) if rows else []
    return "\n".join(lines)


def _section(title: str, rows: Mapping[str, Row]) -> list[str]:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    formats = {"Count": "d", "Share": ".1%", "Of peak": ".1%", "GFLOP/s": ".1f", "GB/s": ".1f"}
    cells = [["Name", *columns]]
    for name, row in rows.items():
        numbers = (format(row[column], formats.get(column, ".4f")) if column in row else "" for column in columns)
        cells.append([shortened(_printable(name), _WIDEST_NAME), *numbers])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("  ".join([name.ljust(widths[0]), *map(str.rjust, others, widths[1:])]) for name, *others in cells)
    return [_printable(title), "=" * 17, *map(str.rstrip, lines), ""]


def _printable(name: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def shortened(text: str, width: int) -> str:
    kept = width - len("...")
    return text if len(text) <= width else f"{text[: kept // 2]}...{text[kept // 2 - kept :]}"
