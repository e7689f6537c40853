"""MXNet's pair of files: their names, and a model's description inside the graph."""

import json
import operator
import os
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from graphc._exceptions import BadValueError
from graphc._models import description, parameters
from graphc._models.description import Description
from graphc._network import reading
from graphc.base import MXNetError
from graphc.symbol import Symbol

_NUMBERED = re.compile(r"(.*)-(\d{4,})", re.ASCII | re.DOTALL)


class Origin(NamedTuple):
    """The graph file that a model came from, which a library's `MXPredCreate` must recognize."""

    text: bytes
    was_cut: bool = False

    @classmethod
    def of(cls, path: str) -> "Origin":
        return cls(Path(path).read_bytes())


def prefix_of(path: str) -> str:
    """What the files of one checkpoint share, from the name of one of them."""
    stem, suffix = os.path.splitext(path)
    if suffix.lower() == ".json":
        return stem.removesuffix("-symbol")
    return numbered[1] if (numbered := _NUMBERED.fullmatch(stem)) else stem


def graph_for(prefix: str) -> str | None:
    return next(filter(os.path.isfile, (f"{prefix}-symbol.json", f"{prefix}.json")), None)


def epochs_of(prefix: str) -> dict[int, str]:
    """The file of each epoch, in order. Where there are several formats, it is the first of `SUFFIXES`."""
    folder, name = os.path.split(prefix)
    files = [os.path.splitext(file) for file in os.listdir(folder or ".") if file.startswith(name)]
    found = {
        int(numbered[2]): os.path.join(folder, stem + suffix)
        for wanted in reversed(parameters.SUFFIXES)
        for stem, suffix in files
        if suffix == wanted and (numbered := _NUMBERED.fullmatch(stem)) and numbered[1] == name
    }
    return dict(sorted(found.items()))


def parameters_for(prefix: str, epoch: int | None) -> str | None:
    """The file of `epoch`; by default that of the last one, or else a file with no number."""
    epochs = epochs_of(prefix)
    if epoch is None:
        plain = (prefix + suffix for suffix in parameters.SUFFIXES)
        return epochs[max(epochs)] if epochs else next(filter(os.path.isfile, plain), None)
    if epoch not in epochs:
        saved = ", ".join(map(str, list(epochs)[-12:])) or "none"
        raise MXNetError(f"There is no {prefix}-{epoch:04d}.params. The epochs saved there are: {saved}.")
    return epochs[epoch]


def checked_epoch(epoch: Any) -> int:
    if isinstance(epoch, bool) or not hasattr(epoch, "__index__") or epoch < 0:
        raise BadValueError(f"epoch is {epoch!r}; give a whole number from 0.")
    return operator.index(epoch)


def parameter_path(graph: str, params: str | os.PathLike[str] | None, epoch: int | None) -> str:
    if params is not None and epoch is not None:
        raise BadValueError("params and epoch both say where the parameters go; give one of them.")
    if params is not None:
        if os.path.splitext(path := os.fspath(params))[1].lower() not in parameters.SUFFIXES:
            raise BadValueError(f"Cannot tell a format from {path}; end it in .params, .safetensors or .npz.")
        return path
    return f"{prefix_of(graph)}-{checked_epoch(0 if epoch is None else epoch):04d}.params"


def warn_if_shadowed(graph: str, saved: str) -> None:
    found = parameters_for(prefix_of(graph), None)
    if found is not None and not os.path.samefile(found, saved):
        message = (
            f"The parameters are in {saved}, but graphc.load will take {found} unless it is given epoch or params."
        )
        warnings.warn(message, stacklevel=3)


def graph_text(symbol: Symbol, about: Description) -> bytes:
    """MXNet ignores a graph attribute that it does not know, provided that it is a string."""
    text = symbol.tojson(remove_amp_cast=False)
    if texts := description.to_texts(about):
        graph = json.loads(text)
        graph["attrs"][description.KEY] = ["str", json.dumps(texts)]
        text = json.dumps(graph, ensure_ascii=False, indent=1) + "\n"  # MXNet reads UTF-8, but no \u escapes.
    return text.encode()


def read_graph(path: str) -> tuple[Symbol, Description]:
    symbol = Symbol(reading.from_file(path))
    match json.loads(Path(path).read_bytes()).get("attrs", {}).get(description.KEY):
        case None:
            return symbol, Description({})
        case ["str", str(text)]:
            return symbol, description.from_json(text, path)
    raise description.damaged(path)
