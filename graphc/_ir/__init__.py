"""The graph of primitives, its derivatives and its numpy interpreter."""

from graphc._ir import composites, control, indexing, prim
from graphc._ir.autodiff import gradients
from graphc._ir.compound import host_call
from graphc._ir.interpreter import evaluate, interpret
from graphc._ir.routine import Routine
from graphc._ir.value import DType, Graph, Shape, Value, Window, topological_order

__all__ = [
    "DType",
    "Graph",
    "Routine",
    "Shape",
    "Value",
    "Window",
    "composites",
    "control",
    "evaluate",
    "gradients",
    "host_call",
    "indexing",
    "interpret",
    "prim",
    "topological_order",
]
