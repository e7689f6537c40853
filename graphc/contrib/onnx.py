"""The older place of MXNet's ONNX functions. They are those of `mx.onnx`."""

import typing as _t

from graphc import onnx as _onnx

if _t.TYPE_CHECKING:
    from graphc.onnx import export_model, get_model_metadata, import_model

__all__ = ["export_model", "get_model_metadata", "import_model"]


def __getattr__(name: str) -> _t.Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_onnx, name)
