"""Devices, and the default one that a `with` block selects."""

import operator
from contextvars import ContextVar
from typing import ClassVar, Self

from graphc.base import MXNetError, classproperty

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]

_GPU, _PINNED = 2, 3
_entered: ContextVar[tuple["Context", ...]] = ContextVar("entered_contexts", default=())


class Context:
    """A device. Naming one always works; placing data on a GPU that is not there raises an error."""

    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", _GPU: "gpu", _PINNED: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {name: code for code, name in devtype2str.items()}

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise MXNetError(f"Unknown device type {device_type!r}; use one of {', '.join(self.devstr2type)}.")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = operator.index(device_id)

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    @classproperty
    def default_ctx(cls) -> "Context":
        """`current_context()`."""
        return current_context()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Context):
            return NotImplemented
        return (self.device_typeid, self.device_id) == (other.device_typeid, other.device_id)

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def empty_cache(self) -> None:
        """Release the memory that is kept for the results of later calls."""
        from graphc_runtime import recycling

        recycling.release()
        if self.device_typeid in (_GPU, _PINNED):
            from graphc._devices import release_idle

            release_idle()


def cpu(device_id: int = 0) -> Context:
    """The CPU. Every `device_id` means the same memory and the same cores."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Host memory that GPUs copy while the host goes on. Until the process uses a GPU, it is ordinary memory."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """An NVIDIA GPU. What is computed from its arrays is computed on it."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many GPUs graphc can use."""
    from graphc._devices import count

    return count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU's memory. What `Context.empty_cache` would release is not free."""
    from graphc._devices import memory_info

    return memory_info(device_id)


_DEFAULT = cpu()


def current_context() -> Context:
    """The context of the innermost `with` block of this thread, or `cpu(0)`."""
    entered = _entered.get()
    return entered[-1] if entered else _DEFAULT


def _usable(ctx: Context | None) -> Context:
    """Return `ctx` or the current context, once sure that data can be placed there."""
    if ctx is None:
        ctx = current_context()
    if not isinstance(ctx, Context):
        raise TypeError(f"Expected a Context such as mx.cpu(), but got {ctx!r}.")
    if ctx.device_type == "gpu":
        from graphc._devices import target_of

        target_of(ctx.device_id)
    return ctx


def _device_of(ctx: Context) -> int | None:
    """The number of the GPU that computes for `ctx`, or None for the CPU."""
    return ctx.device_id if ctx.device_typeid == _GPU else None
