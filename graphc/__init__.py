"""A deep learning framework that is a compiler, with MXNet's API: `import graphc as mx`."""

from graphc import (
    attribute,
    callback,
    context,
    contrib,
    executor,
    initializer,
    io,
    lr_scheduler,
    metric,
    model,
    module,
    name,
    ndarray,
    onnx,
    operator,
    optimizer,
    random,
    symbol,
)
from graphc import initializer as init
from graphc import module as mod
from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._models import Compiled, Model, compile, load
from graphc.attribute import AttrScope
from graphc.base import MXNetError
from graphc.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus

__version__ = "0.1.0"

__all__ = [
    "AttrScope",
    "Compiled",
    "Context",
    "MXNetError",
    "Model",
    "attribute",
    "callback",
    "compile",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "executor",
    "gpu",
    "init",
    "initializer",
    "io",
    "load",
    "lr_scheduler",
    "metric",
    "mod",
    "model",
    "module",
    "name",
    "nd",
    "ndarray",
    "num_gpus",
    "onnx",
    "operator",
    "optimizer",
    "random",
    "sym",
    "symbol",
]
