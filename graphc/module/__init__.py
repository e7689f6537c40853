"""Training and running a symbol. Also available as `mx.mod`."""

from graphc.module._base import BaseModule
from graphc.module._module import Module

__all__ = ["BaseModule", "Module"]
