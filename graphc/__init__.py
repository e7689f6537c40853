"""A deep learning framework that is a compiler, with MXNet's API: `import graphc as mx`."""

import importlib as _importlib
import typing as _t

from graphc._launcher import report_early_failure as _report_early_failure
from graphc.base import MXNetError
from graphc.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus

_report_early_failure()

# Everything else loads on first use. A name in `__all__` is a submodule, unless one of these tables has it.
_ALIASES = {
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "nd": "ndarray",
    "rnd": "random",
    "sym": "symbol",
    "viz": "visualization",
}
_HOMES = {
    "AttrScope": "attribute",
    "Compiled": "_models",
    "Model": "_models",
    "compile": "_models",
    "is_np_array": "util",
    "is_np_shape": "util",
    "load": "_models",
}

if _t.TYPE_CHECKING:
    from graphc import (
        attribute,
        autograd,
        base,
        callback,
        context,
        contrib,
        distributed,
        engine,
        error,
        executor,
        gluon,
        image,
        initializer,
        io,
        kvstore,
        log,
        lr_scheduler,
        metric,
        model,
        module,
        monitor,
        name,
        ndarray,
        onnx,
        operator,
        optimizer,
        profiler,
        quantization,
        random,
        recordio,
        registry,
        rnn,
        runtime,
        symbol,
        test_utils,
        util,
        visualization,
    )
    from graphc import image as img
    from graphc import initializer as init
    from graphc import kvstore as kv
    from graphc import module as mod
    from graphc import monitor as mon
    from graphc import ndarray as nd
    from graphc import random as rnd
    from graphc import symbol as sym
    from graphc import visualization as viz
    from graphc._models import Compiled, Model, compile, load
    from graphc.attribute import AttrScope
    from graphc.util import is_np_array, is_np_shape
else:

    def __getattr__(name: str) -> _t.Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _importlib.import_module(f"{__name__}.{_HOMES.get(name) or _ALIASES.get(name, name)}")
        found = globals()[name] = getattr(module, name) if name in _HOMES else module
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "AttrScope",
    "Compiled",
    "Context",
    "MXNetError",
    "Model",
    "attribute",
    "autograd",
    "base",
    "callback",
    "compile",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "distributed",
    "engine",
    "error",
    "executor",
    "gluon",
    "gpu",
    "image",
    "img",
    "init",
    "initializer",
    "io",
    "is_np_array",
    "is_np_shape",
    "kv",
    "kvstore",
    "load",
    "log",
    "lr_scheduler",
    "metric",
    "mod",
    "model",
    "module",
    "mon",
    "monitor",
    "name",
    "nd",
    "ndarray",
    "num_gpus",
    "onnx",
    "operator",
    "optimizer",
    "profiler",
    "quantization",
    "random",
    "recordio",
    "registry",
    "rnd",
    "rnn",
    "runtime",
    "sym",
    "symbol",
    "test_utils",
    "util",
    "visualization",
    "viz",
]
