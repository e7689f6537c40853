"""Writing a graph as an ONNX model.

`tracing` lowers the network to Values, some of which are ONNX nodes already (`builder`, `rules`). `writer` expands the
other primitives (`primitives`) and folds constants, and `document` names the tensors and drops dead nodes.
"""

from graphc.onnx._export.driver import export
from graphc.onnx._export.files import write

__all__ = ["export", "write"]
