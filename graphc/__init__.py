"""A deep learning framework that is a compiler, with MXNet's API: `import graphc as mx`."""

from graphc import context, initializer, io, lr_scheduler, metric, ndarray, optimizer, random
from graphc import initializer as init
from graphc import ndarray as nd
from graphc.base import MXNetError
from graphc.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus

__version__ = "0.1.0"

__all__ = [
    "Context",
    "MXNetError",
    "context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "gpu",
    "init",
    "initializer",
    "io",
    "lr_scheduler",
    "metric",
    "nd",
    "ndarray",
    "num_gpus",
    "optimizer",
    "random",
]
