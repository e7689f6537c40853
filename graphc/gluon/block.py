"""The base classes of layers and networks."""

from graphc.gluon._block import Block
from graphc.gluon._hybrid import HybridBlock
from graphc.gluon._symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
