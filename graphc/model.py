"""Checkpoints: a graph in `PREFIX-symbol.json` and its parameters in `PREFIX-0007.params`."""

# MXNet's scripts configure the root logger, often with nothing but setLevel.
# ruff: noqa: LOG015

import importlib
import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._world import writes_checkpoints
from graphc.base import MXNetError
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

if TYPE_CHECKING:
    from graphc.module._feed_forward import FeedForward
else:

    def __getattr__(name: str) -> Any:
        if name != "FeedForward":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("graphc.module._feed_forward").FeedForward  # It builds on this module.


__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]

_Path = str | os.PathLike[str]
_Arrays = dict[str, NDArray]


class BatchEndParam(NamedTuple):
    """What `Module.fit` and `Module.score` pass to their batch callbacks."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: dict[str, Any]


def _epoch_path(prefix: _Path, epoch: int, extension: str) -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.{extension}"


def _save_tagged(path: _Path, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
    groups = {"arg": arg_params, "aux": aux_params}
    nd.save(path, {f"{tag}:{name}": array for tag, group in groups.items() for name, array in group.items()})


def _load_tagged(path: _Path) -> tuple[_Arrays, _Arrays]:
    arrays = nd.load(path) or {}
    if not isinstance(arrays, dict):
        raise MXNetError(f"{os.fspath(path)} holds arrays without names, so it is no checkpoint; use mx.nd.load.")
    groups: dict[str, _Arrays] = {"arg:": {}, "aux:": {}}
    for key, array in arrays.items():
        if key[:4] not in groups:
            raise MXNetError(
                f"{os.fspath(path)} is no checkpoint: the name {key!r} starts with neither 'arg:' nor 'aux:'. "
                "Gluon's save_parameters writes such files; read it with mx.nd.load, or export the block instead."
            )
        groups[key[:4]][key[4:]] = array
    return groups["arg:"], groups["aux:"]


def save_checkpoint(
    prefix: _Path,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write the parameters of `epoch`, and the graph unless `symbol` is None. Each file is replaced atomically.

    In distributed training, only rank 0 writes.
    """
    if not writes_checkpoints():
        return
    path = _epoch_path(prefix, epoch, "params")
    if symbol is not None:
        symbol.save(f"{os.fspath(prefix)}-symbol.json", remove_amp_cast)
    _save_tagged(path, arg_params, aux_params)
    logging.info('Saved checkpoint to "%s"', path)


def load_params(prefix: _Path, epoch: int) -> tuple[_Arrays, _Arrays]:
    """Read the arguments and the auxiliary states that were saved for `epoch`."""
    return _load_tagged(_epoch_path(prefix, epoch, "params"))


def load_checkpoint(prefix: _Path, epoch: int) -> tuple[Symbol, _Arrays, _Arrays]:
    """Read the graph, the arguments and the auxiliary states."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
