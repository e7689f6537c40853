"""What runs a compiled Program. It needs numpy alone, and its modules are internal to graphc."""

from graphc_runtime.tensor import Tensor as Tensor

__all__: list[str] = []
