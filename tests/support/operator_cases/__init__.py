"""For every operator, a seeded generator of valid attributes and inputs, written from MXNet's documentation."""

from operator_cases import (  # noqa: F401
    algebra,
    control,
    detection,
    elementwise,
    indexing,
    layers,
    losses,
    reductions,
    sampling,
    spatial,
    updates,
    views,
)
from operator_cases.table import FAMILIES, GENERATORS, NOT_DIFFERENTIABLE, Case, Draw, draw_case, is_differentiated

__all__ = ["FAMILIES", "GENERATORS", "NOT_DIFFERENTIABLE", "Case", "Draw", "draw_case", "is_differentiated"]
