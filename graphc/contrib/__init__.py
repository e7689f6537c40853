"""Text and data helpers, and other names for `mx.sym.contrib`, `mx.nd.contrib` and `mx.onnx`."""

from graphc.contrib import autograd, io, ndarray, onnx, symbol, text
from graphc.contrib import ndarray as nd
from graphc.contrib import symbol as sym

__all__ = ["autograd", "io", "nd", "ndarray", "onnx", "sym", "symbol", "text"]


def __getattr__(name: str) -> object:
    if name not in ("amp", "quantization", "svrg_optimization", "tensorboard"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return __import__(f"{__name__}.{name}", fromlist=[name])  # They load much, so they wait to be asked for.
