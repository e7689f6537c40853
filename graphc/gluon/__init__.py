"""Networks as Python objects, which run eagerly or, once hybridized, as one compiled graph."""

import typing as _t

from graphc.gluon import _lazy

_HOMES = {
    **dict.fromkeys(["Block", "HybridBlock", "SymbolBlock"], "block"),
    **dict.fromkeys(["Constant", "DeferredInitializationError", "Parameter", "ParameterDict"], "parameter"),
    "Trainer": "trainer",
    "tensor_types": "parameter",
}

if _t.TYPE_CHECKING:
    from graphc.gluon import block, contrib, data, loss, model_zoo, nn, parameter, rnn, trainer, utils
    from graphc.gluon.block import Block, HybridBlock, SymbolBlock
    from graphc.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types
    from graphc.gluon.trainer import Trainer
else:
    __getattr__, __dir__ = _lazy.hooks(__name__, _HOMES)

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "block",
    "contrib",
    "data",
    "loss",
    "model_zoo",
    "nn",
    "parameter",
    "rnn",
    "tensor_types",
    "trainer",
    "utils",
]
