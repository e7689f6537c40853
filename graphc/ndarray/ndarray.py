"""Where MXNet's scripts also find the names of `mx.nd`."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(sys.modules["graphc.ndarray"], name)
