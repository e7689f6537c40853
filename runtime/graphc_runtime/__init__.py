"""What runs compiled models. It needs numpy alone.

`load` runs a library that `graphc compile` made. The submodules are internal to graphc.
"""

from graphc_runtime.c_api import LibraryError
from graphc_runtime.library import Library, load
from graphc_runtime.tensor import Tensor as Tensor

__all__ = ["Library", "LibraryError", "load"]
