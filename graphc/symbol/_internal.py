"""Where MXNet's scripts find the operators whose names begin with an underscore."""

from graphc._ops.namespaces import Namespace
from graphc.symbol._generated import function_for

__getattr__ = Namespace(__name__, function_for).find
