"""Checkpoints that hold each gate's weights apart, so that fused and unfused cells can read each other's."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from graphc import model
from graphc import symbol as sym
from graphc.ndarray import NDArray
from graphc.rnn._base import BaseRNNCell, States, Steps, Weights
from graphc.symbol import Symbol

Cells = BaseRNNCell | Sequence[BaseRNNCell]
Prefix = str | os.PathLike[str]


def _listed(cells: Cells) -> Sequence[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def save_rnn_checkpoint(
    cells: Cells, prefix: Prefix, epoch: int, symbol: Symbol | None, arg_params: Weights, aux_params: Weights
) -> None:
    """`mx.model.save_checkpoint`, after unpacking the weights of `cells`."""
    for cell in _listed(cells):
        arg_params = cell.unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(
    cells: Cells, prefix: Prefix, epoch: int
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """`mx.model.load_checkpoint`, which then packs the weights for `cells`."""
    symbol, args, aux = model.load_checkpoint(prefix, epoch)
    for cell in _listed(cells):
        args = cell.pack_weights(args)
    return symbol, args, aux


def do_rnn_checkpoint(cells: Cells, prefix: Prefix, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    period = max(1, int(period))

    def save(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % period == 0:
            save_rnn_checkpoint(cells, prefix, iter_no + 1, sym, arg, aux)

    return save


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Steps | None = None,
    begin_state: States | None = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Any, list[Any]]:
    """An old form of `cell.unroll`. With no inputs, it reads the variables `INPUT_PREFIXt0_data` and so on."""
    steps = [sym.var(f"{input_prefix}t{step}_data") for step in range(length)] if inputs is None else inputs
    return cell.unroll(length, steps, begin_state, layout)
