"""A deep learning framework that is a compiler, with MXNet's API: `import graphc as mx`."""

from graphc.base import MXNetError

__version__ = "0.1.0"

__all__ = ["MXNetError"]
