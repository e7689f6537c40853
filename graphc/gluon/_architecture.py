"""The pair of files behind `Block.save` and `Block.load`, in MXNet's layout."""

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

from graphc.gluon._block import Block
from graphc.gluon._errors import MismatchError
from graphc.gluon._hybrid import HybridBlock
from graphc.gluon._parameter_dict import File
from graphc_runtime.files import write_atomically


def save(network: Block, prefix: File) -> None:
    text = json.dumps(_describe(network, itertools.count()))
    with write_atomically(f"{os.fspath(prefix)}-model.json") as stream:
        stream.write(text.encode())
    network.save_parameters(f"{os.fspath(prefix)}-model.params")


def load(network: Block, prefix: File) -> None:
    path = f"{os.fspath(prefix)}-model.json"
    with open(path, "rb") as stream:
        try:
            records = list(_match(network, json.load(stream), itertools.count()))
        except (ValueError, RecursionError) as error:
            raise MismatchError(f"Cannot load {path}: {error}.") from None
    network.load_parameters(f"{os.fspath(prefix)}-model.params")
    for block, record in records:
        if record.get("hybridized") and isinstance(block, HybridBlock):
            block._clear_cached_op()
            block._active = True


def _key(block: Block, numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def _describe(block: Block, numbers: Iterator[int]) -> dict[str, Any]:
    key = _key(block, numbers)
    record: dict[str, Any] = {"orig_name": block.name}
    if isinstance(block, HybridBlock):
        trace = block._latest if block._active else None
        record["hybridized"] = trace is not None
        if trace is not None:
            record |= {"in_format": trace.input_form, "out_format": trace.output_form}
            record |= {"inputs": [variable.tojson() for variable in trace.inputs], "symbol": trace.symbol.tojson(False)}
    record["children"] = {child.name: name for name, child in block._children.items()}
    for child in block._children.values():
        record |= _describe(child, numbers)
    return {key: record}


def _match(block: Block, parent: Any, numbers: Iterator[int]) -> Iterator[tuple[Block, dict[str, Any]]]:
    key = _key(block, numbers)
    if not isinstance(parent, dict) or not isinstance(record := parent.get(key), dict):
        raise MismatchError(f"it has no {key!r} for the block {block.name!r}; build the network as it was when saved")
    yield block, record
    for child in block._children.values():
        yield from _match(child, record, numbers)
