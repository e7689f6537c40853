"""The graph of primitives, its derivatives and its numpy interpreter."""

from graphc._ir import prim
from graphc._ir.autodiff import gradients
from graphc._ir.interpreter import evaluate, interpret
from graphc._ir.value import DType, Graph, Shape, Value, Window, topological_order

__all__ = [
    "DType",
    "Graph",
    "Shape",
    "Value",
    "Window",
    "evaluate",
    "gradients",
    "interpret",
    "prim",
    "topological_order",
]
