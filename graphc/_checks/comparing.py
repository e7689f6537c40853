"""Comparing each stored value with what the interpreter makes of the stored values before it.

So rounding does not add up from layer to layer, and a fault shows where it is. A difference above the tolerance may
still be rounding: in a sum that cancels, or at a threshold. Those are told by how the interpreter's own result moves.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from graphc._checks import Evidence
from graphc._ir import Value, evaluate, topological_order
from graphc._ir.interpreter import Array

TOLERANCES = {2: 2e-2, 4: 1e-3, 8: 1e-3}  # By a float's bytes. A float64 result may have passed through float32.
_NUDGES = {2: 2e-3, 4: 1e-5, 8: 1e-5}
_MIXERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F


class Comparison(NamedTuple):
    layers: tuple[str, ...]
    shape: tuple[int, ...]
    difference: float
    """The largest, as a share of the largest value."""


_log: ContextVar[list[Comparison] | None] = ContextVar("comparisons", default=None)


@contextmanager
def logging_comparisons() -> Iterator[list[Comparison]]:
    found: list[Comparison] = []
    token = _log.set(found)
    try:
        yield found
    finally:
        _log.reset(token)


@np.errstate(all="ignore")
def compare(evidence: Evidence, tolerance: float | None) -> None:
    *earlier, current = evidence.stages.values()
    known = {x: evidence.written[x] for values in earlier for x in values if x in evidence.written}
    known |= evidence.given
    for value in current:
        if value in evidence.written and value not in known:
            _compare_one(evidence, value, known, tolerance)
            known[value] = evidence.written[value]


def _compare_one(evidence: Evidence, value: Value, known: Mapping[Value, Array], tolerance: float | None) -> None:
    region = topological_order([value], set(known))
    operands = {x: known[x] for member in region for x in member.inputs if x in known}
    got, want = evidence.written[value], evaluate([value], {}, operands)[0]
    layers = tuple(dict.fromkeys(x.origin for x in region if x.origin))
    scale = float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0))
    if tolerance is None:
        tolerance = max((TOLERANCES[x.dtype.itemsize] for x in region if x.dtype.kind == "f"), default=0)
    allowed: Array = np.asarray(tolerance * scale if value.dtype.kind == "f" else 0)
    distance = _distance(got, want)
    if (wrong := distance > allowed).any():
        noise = _sensitivity(value, operands, want)
        allowed = allowed + 2 * noise + 8 * np.median(noise)
        wrong = distance > allowed
    if wrong.any():  # A test for equality needs both sides rounded alike, as they are in a whole interpreted run.
        wrong &= _distance(got, evaluate([value], {}, evidence.given)[0]) > allowed
    if (log := _log.get()) is not None:
        log.append(Comparison(layers, got.shape, float(distance.max(initial=0)) / (scale or 1)))
    if wrong.any():
        worst = tuple(map(int, np.unravel_index(np.where(wrong, distance, -1).argmax(), got.shape)))
        details = [
            f"{int(wrong.sum()):,} of {got.size:,} elements of {got.dtype} {got.shape} differ.",
            f"At {worst} the kernel gives {got[worst]:.8g} and the interpreter {want[worst]:.8g}.",
        ]
        if len(layers) > 1:
            details.append(f"The kernel computes {', '.join(map(repr, layers))}; GRAPHC_DISABLE=fuse,band parts them.")
        raise evidence.error(value, "is the first to differ from the interpreter", *details)


def _distance(got: Array, want: Array) -> Array:
    """Winograd's method may spread a NaN or an infinity, and turn one into the other, but must not hide one."""
    apart = np.abs(got.astype(float) - want.astype(float))
    if got.dtype.kind in "biu":
        return np.where(got == want, 0, np.maximum(apart, 1))  # Large integers may be equal as floats.
    got_finite, want_finite = np.isfinite(got), np.isfinite(want)
    is_excused = (got == want) | (np.isnan(got) & (not want_finite.all())) | (~got_finite & np.isnan(want))
    return np.where(got_finite & want_finite, apart, np.where(is_excused, 0, np.inf))


def _sensitivity(value: Value, operands: Mapping[Value, Array], want: Array) -> Array:
    """How far each element moves when the operands move by a little more than rounding would move them."""
    moves = []
    for mixer in _MIXERS:
        for sign in 1, -1:
            nudged = {x: _nudged(array, mixer, sign) for x, array in operands.items()}
            moves.append(np.nan_to_num(_distance(evaluate([value], {}, nudged)[0], want), posinf=0))
    return np.asarray(np.max(moves, axis=0))


def _nudged(array: Array, mixer: int, sign: int) -> Array:
    """Equal numbers stay equal. Whole numbers stay as they are, since they may be indices."""
    if array.dtype.kind != "f":
        return array
    wide = array.astype(np.float64)
    chance = (wide.view(np.uint64) >> np.uint64(20)) * np.uint64(mixer) / 2.0**63 - 1
    moved = wide * (1 + sign * _NUDGES[array.itemsize] * chance)
    return np.where(wide == np.rint(wide), wide, moved).astype(array.dtype)
