"""Turning a network's BatchNorm into SyncBatchNorm."""

import json
from typing import TypeVar

from graphc import symbol as sym
from graphc._exceptions import UnsupportedError
from graphc._ops.normalization import SyncBatchNorm as SyncOperator
from graphc.gluon import Block, HybridBlock, SymbolBlock, nn
from graphc.gluon.contrib.nn import SyncBatchNorm
from graphc.symbol import Symbol

Network = TypeVar("Network", bound=Block | Symbol)

_PLAIN = ("BatchNorm", "BatchNorm_v1", "_contrib_BatchNormWithReLU")
_WITHOUT_EFFECT = ("cudnn_off", "min_calib_range", "max_calib_range")


def sync_batch_norm(network: Network) -> Network:
    """Make each BatchNorm take its statistics from the batches of all workers. Parameters keep their names and values.

    A Gluon block is changed in place, and returned. For a Symbol, the result is a new one.
    """
    if isinstance(network, Symbol):
        return _synchronized(network)  # type: ignore[return-value]
    if not isinstance(network, Block):
        raise TypeError(f"sync_batch_norm takes a Block or a Symbol, not a {type(network).__name__}.")
    blocks: list[Block] = []
    network.apply(blocks.append)
    for block in blocks:
        if isinstance(block, nn.BatchNorm | nn.BatchNormReLU) and type(block) not in (nn.BatchNorm, SyncBatchNorm):
            raise _refusal(block.name, f"is a {type(block).__name__}")
    graphs = {block: _synchronized(block._symbol) for block in blocks if isinstance(block, SymbolBlock)}
    for block, graph in graphs.items():
        block._symbol = graph
    for block in blocks:
        if type(block) is nn.BatchNorm:
            block.__class__ = SyncBatchNorm  # Whoever holds the block, or a hook on it, keeps what they hold.
            block._kwargs["key"] = block.prefix
            if block._kwargs["axis"] == 1:  # MXNet would not load it.
                del block._kwargs["axis"]
        if isinstance(block, HybridBlock):
            block._clear_cached_op()
    return network


def _synchronized(symbol: Symbol) -> Symbol:
    for node in symbol._network.nodes:
        if (operator := node.operator) is None:
            continue
        if operator.name == "_contrib_BatchNormWithReLU":
            raise _refusal(node.name, "has a ReLU of its own")
        if operator.name == "BatchNorm" and operator.output_count > 1:
            raise _refusal(node.name, "has output_mean_var")
    graph = json.loads(symbol.tojson())
    for node in graph["nodes"]:
        if node["op"] in _PLAIN:
            attrs = {key: text for key, text in node.get("attrs", {}).items() if key not in _WITHOUT_EFFECT}
            if attrs.get("axis") == "1":
                del attrs["axis"]
            node.update(op=SyncOperator.name, attrs=attrs | {"key": node["name"]})
    return sym.load_json(json.dumps(graph))


def _refusal(name: str, problem: str) -> UnsupportedError:
    return UnsupportedError(f"Cannot convert the layer {name!r}, which {problem}; build it from SyncBatchNorm instead.")
