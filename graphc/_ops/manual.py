"""Writes the operator reference: `python -m graphc._ops.manual > docs/operators.md`."""

import sys
from itertools import groupby

from graphc._ops import REGISTRY, Operator
from graphc._ops.calling import manual_of

_INTRODUCTION = """# Operators

Each operator is both `mx.sym.NAME` and `mx.nd.NAME`. Arguments come in MXNet's order: inputs, then attributes. Names
that begin with an underscore are what arithmetic makes, and appear in graph files. All inputs of an operator share one
dtype unless its entry says otherwise. [symbols.md](symbols.md) lists the differences from MXNet.

This page is generated: `python -m graphc._ops.manual > docs/operators.md`.
"""


def _topic(kind: type[Operator]) -> str:
    return kind.__module__.rpartition(".")[2]


def manual() -> str:
    kinds = sorted(
        set(REGISTRY.values()), key=lambda kind: (_topic(kind), kind.name.startswith("_"), kind.name.lower())
    )
    parts = [_INTRODUCTION]
    for topic, group in groupby(kinds, _topic):
        parts.append(f"## {topic.capitalize()}\n")
        for kind in group:
            aliases = f"Also named {', '.join(f'`{alias}`' for alias in kind.aliases)}.\n\n" if kind.aliases else ""
            parts.append(f"### `{kind.name}`\n\n{aliases}{manual_of(kind)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    sys.stdout.write(manual())
