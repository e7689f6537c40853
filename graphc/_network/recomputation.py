"""What users say about recomputing: a memory budget, and marks on nodes."""

import math
import numbers
import os
import re
from collections.abc import Iterable

from graphc._exceptions import BadValueError
from graphc._ir.value import ALWAYS_RECOMPUTED, Budget
from graphc._network.node import Node

_UNITS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) *(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_TRUE, _FALSE = ("true", "1"), ("false", "0")


def checked_budget(given: object) -> Budget:
    """A count of bytes, or "auto". Units are powers of 1024."""
    if given is None:
        return None if os.environ.get("MXNET_BACKWARD_DO_MIRROR", "").lower() in ("", *_FALSE) else "auto"
    count: object = given
    if isinstance(given, str):
        if given == "auto":
            return "auto"
        if found := _SIZE.fullmatch(given.strip()):
            count = float(found[1]) * 2 ** _UNITS[(found[2] or "").lower()]
    if isinstance(count, bool) or not isinstance(count, numbers.Real) or not 1 <= float(count) < math.inf:
        raise BadValueError(f'memory_budget is {given!r:.80}; give a count of bytes, a size like "900MB", or "auto".')
    return math.floor(count)


def recomputed_stages(nodes: Iterable[Node]) -> tuple[int | None, ...]:
    """For each node, the number of the stage that is recomputed with it, if any.

    `mirror_stage` is either the name of a stage, or "True" on the last node of one that began after the previous such.
    """
    stages: list[int | None] = []
    numbers_by_name: dict[str, int] = {}
    unclaimed: list[int] = []
    for position, node in enumerate(nodes):
        name, forced = node.attrs.get("__mirror_stage__"), node.attrs.get("__force_mirroring__", "").lower()
        stages.append(ALWAYS_RECOMPUTED if forced in _TRUE else None)
        if forced not in _TRUE + _FALSE:
            if name is None or name == "True":
                unclaimed.append(position)
            elif name != "False":
                stages[position] = numbers_by_name.setdefault(name, position)
        if name == "True":
            for member in unclaimed:
                stages[member] = unclaimed[0]
            unclaimed = []
    return tuple(stages)
