"""The older place of MXNet's ONNX functions. But for `import_to_gluon`, they are those of `mx.onnx`."""

import importlib as _importlib
import typing as _t

from graphc import onnx as _onnx

if _t.TYPE_CHECKING:
    from graphc.gluon._onnx import import_to_gluon
    from graphc.onnx import export_model, get_model_metadata, import_model

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]


def __getattr__(name: str) -> _t.Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module("graphc.gluon._onnx") if name == "import_to_gluon" else _onnx, name)
