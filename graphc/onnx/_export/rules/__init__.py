"""The rules that write operators as ONNX's coarse operators. Importing this package registers them."""

from graphc.onnx._export.rules import activations, layers, normalization, recurrent, regions, spatial  # noqa: F401
