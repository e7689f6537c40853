"""The checks that GRAPHC_CHECK turns on. They hold what a Program's kernels wrote against the graph as it was traced.

`graphc._program.checking` collects that evidence; `finiteness` and `comparing` judge it.
"""

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphc._exceptions import BadValueError
from graphc._ir import Value
from graphc._ir.interpreter import Array
from graphc.base import MXNetError

NAN, INTERPRETER = KINDS = "nan", "interpreter"


class CheckError(MXNetError, ArithmeticError):
    """A check found a fault in `layer`. `stage` is "forward", "backward" or "update"."""

    def __init__(self, message: str, layer: str = "", stage: str = "") -> None:
        super().__init__(message)
        self.layer, self.stage = layer, stage


def parse_checks(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    if unknown := names.difference(KINDS):
        raise BadValueError(f"GRAPHC_CHECK has no check {min(unknown)!r}; use nan, interpreter or nan,interpreter.")
    return names


def wanted_checks() -> frozenset[str]:
    return parse_checks(os.environ.get("GRAPHC_CHECK", ""))


def chosen_tolerance() -> float | None:
    if not (text := os.environ.get("GRAPHC_CHECK_TOLERANCE", "").strip()):
        return None
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise BadValueError(f"GRAPHC_CHECK_TOLERANCE is {text!r}; set it to a number such as 1e-3, or unset it.")


class Evidence(NamedTuple):
    """What one stage of a Program did. All sizes are numbers."""

    stages: Mapping[str, Sequence[Value]]
    """The values that each stage so far was the first to need, inputs first."""
    results: Sequence[Value]
    given: Mapping[Value, Array]
    """The inputs, and the results of host calls, which must not be made twice."""
    written: Mapping[Value, Array]
    """What the kernels made of those values that they store."""

    def error(self, value: Value, problem: str, *details: str) -> CheckError:
        """`problem` continues a sentence that starts with the layer of `value`."""
        stage = next(name for name, values in self.stages.items() if value in values)
        subject = "The optimizer" if stage == "update" else f"Layer {value.origin!r}" if value.origin else "A kernel"
        if stage == "backward":
            subject = f"The gradient of {subject[0].lower()}{subject[1:]}"
        return CheckError("\n  ".join([f"{subject} {problem}.", *details]), value.origin, stage)
