"""Where the rest of graphc reports to the profiler. While that is off, each place costs one test of `recorder`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    from graphc_runtime.cuda.instance import DeviceInstance
    from graphc_runtime.instance import Instance

P = ParamSpec("P")
T = TypeVar("T")

# What a script's time is split into. OPERATORS are calls of `mx.nd` functions.
DATA, COMPILING, KERNELS, OPERATORS = "data", "compiling", "kernels", "operators"


class Recorder(Protocol):
    def span(self, activity: str, name: str) -> AbstractContextManager[object]:
        """Time a block of Python."""

    def walk(self, instance: Instance, stage: str) -> None:
        """Run the steps of a stage, and time each."""

    def walk_on_gpu(self, instance: DeviceInstance, stage: str) -> None:
        """Likewise."""


recorder: Recorder | None = None


def timed(activity: str, name: str = "") -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Count a function's calls as `activity`. Without a `name`, it is a method, and its object's class names them."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if (active := recorder) is None:
                return function(*args, **kwargs)
            with active.span(activity, name or type(args[0]).__name__):
                return function(*args, **kwargs)

        return call

    return decorate
