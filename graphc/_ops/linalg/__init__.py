"""Linear algebra on stacks of matrices: scalar `routines`, differentiable `matrices` functions, and `operators`."""

from graphc._ops.linalg import operators  # noqa: F401
