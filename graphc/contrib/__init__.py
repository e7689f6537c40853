"""Other names for `mx.sym.contrib`, `mx.nd.contrib` and `mx.onnx`."""

from graphc.contrib import ndarray, onnx, symbol
from graphc.contrib import ndarray as nd
from graphc.contrib import symbol as sym

__all__ = ["nd", "ndarray", "onnx", "sym", "symbol"]
