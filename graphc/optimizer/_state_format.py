"""Optimizer states as bytes: a `.params` file whose first array is a JSON header. docs/formats.md has the layout."""

import io
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphc._exceptions import UnsupportedError
from graphc.base import MXNetError
from graphc.ndarray import NDArray, _format
from graphc.optimizer._base import Index
from graphc.optimizer._loss_scaler import LEAST_SCALE, MOST_SCALE

VERSION = 2
HEADER_NAME = "graphc:optimizer-states"
_NO_SETTINGS = {"whole": False, "optimizer": {}, "schedule": None, "schedule_attributes": {}}
_KINDS_OF_SETTINGS: dict[str, Any] = {
    "whole": bool,
    "optimizer": dict,
    "schedule": str | None,
    "schedule_attributes": dict,
}


class Saved(NamedTuple):
    optimizer: str
    num_update: int
    states: dict[Index, Any]
    counts: Mapping[Index, int]
    names: Mapping[Index, str]
    settings: dict[str, Any]
    """What `_settings.describe` gives."""
    loss_scale: tuple[float, int] | None = None
    """The scale, and the good steps since it last changed."""


def encode(saved: Saved) -> bytes:
    arrays: dict[str, NDArray] = {}

    def describe(state: Any) -> Any:
        if isinstance(state, NDArray):
            name = f"state:{len(arrays)}"
            arrays[name] = state
            return {"array": name}
        if isinstance(state, tuple | list):
            return {"tuple" if isinstance(state, tuple) else "list": [describe(part) for part in state]}
        if isinstance(state, dict):
            return {"dict": [[describe(key), describe(part)] for key, part in state.items()]}
        if state is None or isinstance(state, int | float | str | np.generic):
            return state.item() if isinstance(state, np.generic) else state
        raise UnsupportedError(
            f"Cannot save an optimizer state that holds a {type(state).__name__}; "
            "use NDArrays, numbers, strings, None, tuples, lists and dicts."
        )

    parameters = [
        {
            "index": describe(index),
            "name": saved.names.get(index),
            "count": saved.counts.get(index),
            "state": describe(state),
        }
        for index, state in saved.states.items()
    ]
    header = {"version": VERSION, "optimizer": saved.optimizer, "num_update": int(saved.num_update)}
    header["settings"] = describe(saved.settings)
    if saved.loss_scale is not None:
        header["loss_scale"] = saved.loss_scale
    text = np.frombuffer(json.dumps({**header, "parameters": parameters}).encode(), np.uint8)
    stream = io.BytesIO()
    _format.write(stream, [text, *(array.asnumpy() for array in arrays.values())], [HEADER_NAME, *arrays])
    return stream.getvalue()


def decode(contents: bytes, source: str) -> Saved:
    if contents.startswith(b"\x80"):
        raise MXNetError(
            f"Cannot load {source}: it is a Python pickle, as MXNet wrote them, and graphc never reads a pickle "
            "because it can run code. Resume without the optimizer states."
        )
    tensors, names = _format.read(io.BytesIO(contents), source)
    if names[:1] != [HEADER_NAME]:
        raise MXNetError(f"Cannot load {source}: it holds plain arrays, such as parameters, and no optimizer states.")
    try:
        header = json.loads(tensors[0].array.tobytes())
        if header["version"] not in (1, VERSION):
            raise MXNetError(
                f"Cannot load {source}: its format has version {header['version']!r:.20}, and this graphc reads "
                f"versions up to {VERSION}. Upgrade graphc."
            )
        return _interpret(header, dict(zip(names[1:], map(NDArray, tensors[1:]), strict=True)))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MXNetError(f"Cannot load {source}: its header is damaged ({error!s:.100}).") from None


def _interpret(header: Any, arrays: dict[str, NDArray]) -> Saved:
    def rebuild(description: Any) -> Any:
        match description:
            case {"array": name}:
                return arrays.pop(name)
            case {"tuple": list(parts)}:
                return tuple(map(rebuild, parts))
            case {"list": list(parts)}:
                return list(map(rebuild, parts))
            case {"dict": list(pairs)}:
                return {rebuild(key): rebuild(part) for key, part in pairs}
            case None | int() | float() | str():
                return description
        raise ValueError(f"{description!r} is no state")

    settings = _NO_SETTINGS if header["version"] == 1 else rebuild(header["settings"])
    if not all(isinstance(settings[key], kind) for key, kind in _KINDS_OF_SETTINGS.items()):
        raise ValueError("the settings are incomplete")
    entries = {entry["index"]: entry for entry in header["parameters"]}
    return Saved(
        header["optimizer"],
        _count(header["num_update"]),
        states={index: rebuild(entry["state"]) for index, entry in entries.items()},
        counts={index: _count(entry["count"]) for index, entry in entries.items() if entry["count"] is not None},
        names={index: entry["name"] for index, entry in entries.items() if entry["name"] is not None},
        settings=settings,
        loss_scale=_loss_scale(*header["loss_scale"]) if "loss_scale" in header else None,
    )


def _loss_scale(scale: Any, steps: Any) -> tuple[float, int]:
    if not LEAST_SCALE <= scale <= MOST_SCALE:
        raise ValueError(f"{scale!r} is no loss scale")
    return float(scale), _count(steps)


def _count(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise ValueError(f"{value!r} is no count of updates")
    return value
