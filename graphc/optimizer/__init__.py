"""Rules that turn gradients into new weights."""

from graphc._old_paths import add_submodules as _add_submodules
from graphc.optimizer import contrib
from graphc.optimizer._adaptive import (
    FTML,
    LAMB,
    AdaDelta,
    AdaGrad,
    Adam,
    Adamax,
    AdamW,
    AMSGrad,
    Ftrl,
    Nadam,
    RMSProp,
    SparseAdam,
)
from graphc.optimizer._base import Optimizer, create, register
from graphc.optimizer._descent import ASGD, DCASGD, LARS, LBSGD, NAG, SGD, SGLD, Rprop, Signum, Test, ccSGD
from graphc.optimizer._lbfgs import LBFGS
from graphc.optimizer._updater import Updater, get_updater

__all__ = [
    "ASGD",
    "DCASGD",
    "FTML",
    "LAMB",
    "LARS",
    "LBFGS",
    "LBSGD",
    "NAG",
    "SGD",
    "SGLD",
    "AMSGrad",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "Rprop",
    "Signum",
    "SparseAdam",
    "Test",
    "Updater",
    "ccSGD",
    "contrib",
    "create",
    "get_updater",
    "register",
]

_add_submodules(__name__, "optimizer")
