"""The table that `Block.summary` prints."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from graphc.gluon._block import Block
from graphc.gluon._hybrid import HybridBlock
from graphc.gluon._parameter import Parameter
from graphc.gluon.nn import HybridSequential, Sequential
from graphc.ndarray import NDArray

_WIDTH = 80


def summary(network: Block, inputs: Sequence[Any]) -> str:
    rows = [_row("Input", _shapes(inputs[0] if len(inputs) == 1 else inputs), 0)]
    used: list[Parameter] = []

    def record(block: Block, _: object, output: Any) -> None:
        own = list(block.params.values())
        rows.append(_row(f"{type(block).__name__}-{len(rows)}", _shapes(output), _count(own)))
        used.extend(own)

    with ExitStack() as undo:

        def watch(block: Block) -> None:
            if isinstance(block, HybridBlock):  # Only an eager call shows the layers inside.
                undo.callback(setattr, block, "_active", block._active)
                block._active = False
            if not isinstance(block, Sequential | HybridSequential):
                undo.enter_context(block.register_forward_hook(record))

        network.apply(watch)
        network(*inputs)

    total, trainable = _count(used), _count([parameter for parameter in used if parameter.grad_req != "null"])
    unique = _count(list(set(used)))
    lines = ["-" * _WIDTH, _row("Layer (type)", "Output Shape", "Param #"), "=" * _WIDTH, *rows, "=" * _WIDTH]
    lines += [
        "Parameters, counting a shared one at each use",
        f"   Total params: {total}",
        f"   Trainable params: {trainable}",
        f"   Non-trainable params: {total - trainable}",
        f"Shared params: {total - unique}",
        f"Unique parameters: {unique}",
    ]
    return "\n".join([*lines, "-" * _WIDTH])


def _row(layer: str, shapes: str, count: object) -> str:
    return f"{layer:>20}  {shapes:>42} {count!s:>15}"


def _shapes(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shapes, value))
    return str(value.shape if isinstance(value, NDArray) else value)


def _count(parameters: Sequence[Parameter]) -> int:
    return sum(math.prod(parameter.shape or [0]) for parameter in parameters)
