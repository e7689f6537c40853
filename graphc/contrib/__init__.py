"""Other names for `mx.sym.contrib`, `mx.nd.contrib` and `mx.onnx`."""

from graphc.contrib import autograd, ndarray, onnx, symbol
from graphc.contrib import ndarray as nd
from graphc.contrib import symbol as sym

__all__ = ["autograd", "nd", "ndarray", "onnx", "sym", "symbol"]
