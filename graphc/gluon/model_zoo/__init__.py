"""Well-known networks, with the parameter names of MXNet's weight files."""

from graphc.gluon.model_zoo import model_store, vision

__all__ = ["model_store", "vision"]
