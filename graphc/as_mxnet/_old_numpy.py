"""Names that numpy has removed. MXNet needed a numpy that still had them, so code written for it uses them freely."""

import numpy as np

_REMOVED = {
    "Inf": np.inf,
    "NINF": -np.inf,
    "NaN": np.nan,
    "asscalar": lambda a: a.item(),
    "complex": complex,
    "float": float,
    "float_": np.float64,
    "int": int,
    "object": object,
    "product": np.prod,
    "round_": np.round,
    "str": str,
}


def restore() -> None:
    for name, value in _REMOVED.items():
        vars(np).setdefault(name, value)
