"""Staging a product of bytes. Four steps of its depth make a word, so the schedule for float32 serves it too."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce as fold

import numpy as np

from graphc_kernels.axes import merge_summed, real
from graphc_kernels.cpu.multiplying import NARROW, has_byte_dots, prefers_narrow
from graphc_kernels.cpu.operands import batch_and_rows, in_panels, stage_left, step_bytes, tile_for
from graphc_kernels.expr import WORD_BYTES, Buffer, Expr, apply, cast, find, load, reduce, reindex
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis


def stage_bytes(work: Contraction, column: Axis, target: Target) -> list[Kernel]:
    """The innermost axis of the depth is whole words. The right operand is packed as words; the left must lie so."""
    *outer, inner = depth = real(work.depth)
    (batch, _), word = batch_and_rows(work), Axis("word", inner.extent // WORD_BYTES)
    tile = tile_for(work, column, target, spare=0 if has_byte_dots(target) else 2)

    copies, left = stage_left(_with_last(work.lhs, inner), depth, 1, 0, in_words=True)
    (left,) = reindex([left], {inner: word * WORD_BYTES})
    each = (reindex([work.rhs], {inner: word * WORD_BYTES + n})[0] for n in range(WORD_BYTES))
    words = fold(operator.or_, (cast(cast(x, np.uint8), np.int32) << 8 * n for n, x in enumerate(each)))
    right_copies, right = in_panels(words, batch, (*outer, word), column, tile.vectors * target.lanes(words.dtype))

    checks, is_narrow = _are_narrow(work.rhs, [*batch, column, *depth]) if prefers_narrow(target) else ([], ())
    total = merge_summed(Expr("product", words.dtype, (left, right, *is_narrow), tile, (*outer, word)))
    return [*copies, *right_copies, *checks, Kernel(real(work.axes), (store(work.buffer, work.offset, total),))]


def _are_narrow(weights: Expr, axes: Sequence[Axis]) -> tuple[list[Kernel], tuple[Expr, ...]]:
    """Weights can change, so this is found out whenever they are packed."""
    steps = {axis: step_bytes(x, axis) for x in find([weights], "load") for axis in axes}
    axes = sorted(axes, key=lambda axis: -(steps.get(axis) or 0))
    largest = merge_summed(reduce("maximum", axes, apply("abs", cast(weights, np.int16))))
    buffer = Buffer("largest", largest.dtype, 1)
    return [Kernel((), (store(buffer, 0, largest),))], (load(buffer, 0) <= NARROW,)


def _with_last(operand: Operand, axis: Axis) -> Operand:
    each = sorted(zip(operand.axes, operand.at, operand.margins, strict=True), key=lambda entry: entry[1] == axis)
    axes, at, margins = zip(*each, strict=True)
    return Operand(axes, operand.value, at, margins)
