"""Small helpers of MXNet's. Its NumPy semantics (`mx.np`, `mx.npx`) are always off, and cannot be switched on."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn, TypeVar

from graphc._exceptions import BadValueError, UnsupportedError
from graphc.context import Context, gpu_memory_info, num_gpus

__all__ = [
    "get_cuda_compute_capability",
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_shape",
    "makedirs",
    "np_array",
    "np_shape",
    "reset_np",
    "set_module",
    "set_np",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_array",
    "use_np_shape",
]

_T = TypeVar("_T")


def makedirs(d: str) -> None:
    """Make a folder and its parents, unless they exist."""
    os.makedirs(os.path.expanduser(d), exist_ok=True)


def getenv(name: str) -> str | None:
    """An environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None remove it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_module(module: str | None) -> Callable[[_T], _T]:
    """A decorator that sets `__module__`."""

    def decorate(func: _T) -> _T:
        if module is not None:
            func.__module__ = module
        return func

    return decorate


def get_gpu_count() -> int:
    """`mx.num_gpus()`."""
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """`mx.context.gpu_memory_info`."""
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context) -> int:
    """Raises, since there are no GPUs."""
    raise BadValueError(f"{ctx} is not a GPU that graphc can use, so it has no compute capability.")


def _refuse_numpy_semantics(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedError("MXNet's NumPy semantics (mx.np, mx.npx) are not supported; use mx.nd, or numpy itself.")


def is_np_shape() -> bool:
    """Always False."""
    return False


def is_np_array() -> bool:
    """Always False."""
    return False


def set_np_shape(active: bool) -> bool:
    """Raises unless `active` is false. Returns the earlier state."""
    if active:
        _refuse_numpy_semantics()
    return False


def set_np(shape: bool = True, array: bool = True) -> None:
    """Raises unless both are false."""
    set_np_shape(shape or array)


def reset_np() -> None:
    """Leave NumPy semantics off."""


def np_shape(active: bool = True) -> AbstractContextManager[None]:
    """`set_np_shape` for a `with` block."""
    set_np_shape(active)
    return nullcontext()


np_array = np_shape


def use_np(func: Any) -> Any:
    """Make a function or a class raise when it is called. A library that has such code can still be imported."""
    if inspect.isclass(func):
        func.__init__ = _refuse_numpy_semantics  # type: ignore[method-assign]
        return func
    return functools.wraps(func)(lambda *args, **kwargs: _refuse_numpy_semantics())


use_np_shape = use_np_array = use_np
