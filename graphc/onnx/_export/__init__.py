"""Writing a graph as an ONNX model."""

from graphc.onnx._export.files import write

__all__ = ["write"]
