"""Following a NaN or an infinity in a stage's results back to the primitive that made it.

Only what reaches a result counts, since masks and padding are infinite on purpose, and `where` discards NaN.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphc._checks import Evidence
from graphc._ir import Value, evaluate
from graphc._ir.compound import COMPOUND
from graphc._ir.interpreter import Array

_STATED = frozenset({"input", "constant", "embed"})
_MOST_OPERANDS_SHOWN = 4


def is_finite(array: Array) -> bool:
    return array.dtype.kind in "biu" or bool(np.isfinite(array).all())


class _Summary(NamedTuple):
    nans: int
    infinities: int
    text: str

    @classmethod
    def of(cls, array: Array) -> "_Summary":
        finite = array if is_finite(array) else array[np.isfinite(array)]
        nans = 0 if finite is array else int(np.isnan(array).sum())
        infinities = array.size - finite.size - nans
        facts = [f"{array.dtype} {array.shape}"]
        facts += [f"from {float(finite.min()):.4g} to {float(finite.max()):.4g}"] if finite.size else []
        facts += [f"{count:,} {what}" for count, what in ((nans, "NaN"), (infinities, "infinite")) if count]
        return cls(nans, infinities, ", ".join(facts))


def check_finite(evidence: Evidence) -> None:
    """`evidence.written` need only have the arrays that are not finite."""
    spoiled = [x for x in evidence.results if x in evidence.written and not is_finite(evidence.written[x])]
    if spoiled:
        _Inquiry(evidence).blame(spoiled)


def _operands(value: Value) -> tuple[Value, ...]:
    return value.inputs[0].inputs if value.op == "result" else value.inputs


class _Inquiry:
    """Interprets the graph one primitive at a time, which shows the values that fusion never stores."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._summaries: dict[Value, _Summary] = {}
        self._kernel_faults: set[Value] = set()
        values = [value for stage in evidence.stages.values() for value in stage]
        arrays, uses = dict(evidence.given), Counter(x for value in values for x in value.inputs)
        for value in values:
            if value not in arrays and value.op != "host_call":
                arrays[value] = evaluate([value], {}, {x: arrays[x] for x in value.inputs})[0]
            if value in evidence.written and not is_finite(written := evidence.written[value]):
                if is_finite(arrays[value]):
                    self._kernel_faults.add(value)
                arrays[value] = written
            if value.op not in COMPOUND and value in arrays:
                self._summaries[value] = _Summary.of(arrays[value])
            for x in value.inputs:
                uses[x] -= 1
                if not uses[x]:
                    arrays.pop(x, None)

    def blame(self, results: list[Value]) -> None:
        first_nan = next(iter(self._sources(results, lambda summary: summary.nans)), None)
        suspects = results if first_nan is None else list(_operands(first_nan))
        infinite = self._sources(suspects, lambda summary: summary.infinities)
        overflow = next((value for value in infinite if not self._is_meant(value)), None)
        if overflow is not None and first_nan not in self._kernel_faults:
            later = [] if first_nan is None else [f"It becomes NaN in {first_nan.op} of {first_nan.origin!r}."]
            raise self._evidence.error(overflow, "is the first to produce infinity", *self._details(overflow), *later)
        if first_nan is not None and first_nan.op == "input":
            reader = next((x for x in self._summaries if first_nan in _operands(x)), first_nan)
            found = f"{_name(first_nan, reader)}: {self._summaries[first_nan].text}"
            raise self._evidence.error(reader, f"reads NaN from {_name(first_nan, reader)}", found)
        if first_nan is not None:
            origins = [f"The infinities come from {_name(x, first_nan)}." for x in infinite[:1]]
            raise self._evidence.error(first_nan, "is the first to produce NaN", *self._details(first_nan), *origins)

    def _sources(self, values: list[Value], count: Callable[[_Summary], int]) -> list[Value]:
        """Where the elements that `count` counts in `values` started, earliest first."""
        affected = {value for value, summary in self._summaries.items() if count(summary)}
        reached, sources = affected.intersection(values), []
        for value in reversed(self._summaries):
            if value in reached:
                earlier = set() if value in self._kernel_faults else affected.intersection(_operands(value))
                reached |= earlier
                sources += [] if earlier else [value]
        return sources[::-1]

    def _is_meant(self, value: Value) -> bool:
        """Whether its infinities were asked for. The largest of no elements is one of those."""
        is_extreme = value.op in ("pool", "reduce") and value.attrs[0] in ("maximum", "minimum")
        return value not in self._kernel_faults and (value.op in _STATED or is_extreme)

    def _details(self, value: Value) -> list[str]:
        if value in self._kernel_faults:
            return [
                f"Its kernel wrote {self._summaries[value].text}, but the interpreter's result is finite.",
                "Either a reordered sum overflowed, or this is a fault in graphc; GRAPHC_DISABLE may avoid it.",
            ]
        op = value.inputs[0].attrs.name if value.op == "result" else value.op
        operands = [self._summaries[x].text for x in _operands(value)[:_MOST_OPERANDS_SHOWN] if x in self._summaries]
        return [f"{op} gives {self._summaries[value].text}", *(f"  of {text}" for text in operands)]


def _name(source: Value, reader: Value) -> str:
    if source.op != "input":
        return f"a constant in {source.origin!r}" if source.origin else "a constant"
    kind, _, name = source.attrs.partition(":")
    if kind.startswith("head"):
        return "the gradient of an output"
    if kind in ("var", "grad"):
        return repr(name) if kind == "var" else f"the gradient array of {name!r}"
    return repr(source.origin) if source.origin not in ("", reader.origin) else "an input"
