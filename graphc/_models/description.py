"""What a model holds beyond its graph and parameters, as the texts that files store. See docs/formats.md."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from graphc._exceptions import BadValueError
from graphc._models.interface import TensorInfo, checked_pattern
from graphc.base import MXNetError
from graphc.ndarray._dtypes import as_dtype

KEY = "graphc:model"
VERSION = 1


class Description(NamedTuple):
    metadata: Mapping[str, Any]
    inputs: tuple[TensorInfo, ...] = ()
    """What is declared of them, in their order. It may leave some out."""
    outputs: tuple[TensorInfo, ...] = ()
    """What is declared of each, or nothing."""


def checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, as it will come back from a file."""
    if metadata is not None and not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, such as {{'classes': names}}, not a {type(metadata).__name__}.")
    copy = {}
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or key == KEY:
            raise BadValueError(f"The metadata has the key {key!r}; use a string other than {KEY!r}.")
        try:
            json.dumps([key, value], ensure_ascii=False).encode()  # Refuses lone surrogates too.
            _check_keys(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise BadValueError(
                f"metadata[{key!r}] cannot be stored ({error}); use strings, numbers, lists, and dicts by string."
            ) from None
        copy[key] = json.loads(json.dumps(value))
    return copy


def _check_keys(value: Any) -> None:
    """JSON would quietly turn other keys into strings."""
    if isinstance(value, dict) and (others := [key for key in value if not isinstance(key, str)]):
        raise TypeError(f"it has the key {others[0]!r}")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        _check_keys(item)


def to_texts(description: Description) -> dict[str, str]:
    """Each entry of the metadata keeps its key, so that other tools show it. KEY says which of them are JSON."""
    metadata = checked_metadata(description.metadata)
    encoded = {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items() if type(value) is not str}
    own: dict[str, Any] = {"json": list(encoded)} if encoded else {}
    for field, infos in ("inputs", description.inputs), ("outputs", description.outputs):
        if infos:
            own[field] = [
                {"name": name, "shape": shape, "dtype": None if dtype is None else dtype.name}
                for name, shape, dtype in infos
            ]
    return metadata | encoded | ({KEY: json.dumps({"version": VERSION} | own)} if own else {})


def from_texts(texts: Any, source: str) -> Description:
    try:
        if not all(isinstance(text, str) for text in texts.values()):
            raise TypeError
        metadata = dict(texts)
        own: Any = json.loads(metadata.pop(KEY)) if KEY in metadata else {"version": VERSION}
        if own["version"] != VERSION:
            raise MXNetError(
                f"Cannot load {source}: its description has version {own['version']!r:.20}, "
                f"and this release reads version {VERSION}; upgrade graphc."
            )
        metadata |= {key: json.loads(metadata[key]) for key in own.get("json", ()) if key in metadata}
        inputs, outputs = (tuple(_info(**raw) for raw in own.get(field, ())) for field in ("inputs", "outputs"))
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise damaged(source) from None
    return Description(metadata, inputs, outputs)


def from_json(text: str | bytes, source: str) -> Description:
    """Read `to_texts`, stored as one JSON object."""
    try:
        texts = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        raise damaged(source) from None
    return from_texts(texts, source)


def damaged(source: str) -> MXNetError:
    return MXNetError(f"Cannot load {source}: its metadata is damaged; save or download it again.")


def _info(name: Any, shape: Any, dtype: Any) -> TensorInfo:
    if not isinstance(name, str):
        raise TypeError
    return TensorInfo(name, None if shape is None else checked_pattern(name, shape), dtype and as_dtype(dtype))
