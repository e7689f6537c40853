"""What runs compiled models. It needs numpy alone.

`load` runs a library that `graphc compile` made. The submodules are internal to graphc.
"""

import importlib as _importlib
import typing as _typing

__all__ = ["Library", "LibraryError", "load"]

# Loaded on first use: the processes that help to compile need none of them, and numpy would double their start-up.
_HOMES = {"Library": "library", "LibraryError": "c_api", "Tensor": "tensor", "load": "library"}

if _typing.TYPE_CHECKING:
    from graphc_runtime.c_api import LibraryError
    from graphc_runtime.library import Library, load
    from graphc_runtime.tensor import Tensor as Tensor
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
