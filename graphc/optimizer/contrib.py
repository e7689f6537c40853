"""The optimizers that MXNet keeps apart from the others."""

from graphc.optimizer._adaptive import GroupAdaGrad

__all__ = ["GroupAdaGrad"]
