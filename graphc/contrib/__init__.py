"""Text and data helpers, and other names for `mx.sym.contrib`, `mx.nd.contrib` and `mx.onnx`."""

from graphc.contrib import autograd, io, ndarray, onnx, symbol, text
from graphc.contrib import ndarray as nd
from graphc.contrib import symbol as sym

__all__ = ["autograd", "io", "nd", "ndarray", "onnx", "sym", "symbol", "text"]
