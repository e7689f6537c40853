"""Other names for `mx.sym.contrib` and `mx.nd.contrib`."""

from graphc.contrib import ndarray, symbol
from graphc.contrib import ndarray as nd
from graphc.contrib import symbol as sym

__all__ = ["nd", "ndarray", "sym", "symbol"]
