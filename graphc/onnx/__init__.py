"""ONNX in and out. Each name loads its code, and the onnx package, on first use."""

import importlib as _importlib
import typing as _t

if _t.TYPE_CHECKING:
    from graphc.onnx import backend
    from graphc.onnx._converters import ExportNode, register_converter
    from graphc.onnx._export_model import export_model
    from graphc.onnx._import_api import get_model_metadata, import_model
    from graphc.onnx._session import InferenceSession

_HOMES = {
    "ExportNode": "_converters",
    "InferenceSession": "_session",
    "export_model": "_export_model",
    "get_model_metadata": "_import_api",
    "import_model": "_import_api",
    "register_converter": "_converters",
}

__all__ = [
    "ExportNode",
    "InferenceSession",
    "backend",
    "export_model",
    "get_model_metadata",
    "import_model",
    "register_converter",
]


def __getattr__(name: str) -> _t.Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return list(__all__)
