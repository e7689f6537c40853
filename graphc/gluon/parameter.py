"""The weights of blocks."""

from graphc.gluon._errors import DeferredInitializationError
from graphc.gluon._parameter import Constant, Parameter
from graphc.gluon._parameter_dict import ParameterDict
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (Symbol, NDArray)
