"""Models: a graph with its parameters, their files, and compiling them for inference."""

from graphc._models.compiled import Compiled, compile
from graphc._models.loading import load
from graphc._models.model import Model

__all__ = ["Compiled", "Model", "compile", "load"]
