"""Statistics of a network's inner values, and checks on them, for debugging. Also available as `mx.mon`."""

# MXNet's scripts configure the root logger, often with nothing but setLevel.
# ruff: noqa: LOG015

import logging
import math
import os
import re
import weakref
from collections.abc import Callable
from typing import Any

from graphc import ndarray as nd
from graphc._checks import CheckError, parse_checks
from graphc.executor import Executor
from graphc.ndarray import NDArray
from graphc.ndarray._computation import forget_plans
from graphc.optimizer._program import compile_rules

__all__ = ["CheckError", "Monitor", "set_checks"]


def set_checks(checks: str = "") -> None:
    """Set GRAPHC_CHECK to "nan", "interpreter", "nan,interpreter", or with no argument to none.

    "nan" raises `CheckError` for the first layer to produce a NaN or an infinity that reaches a result, and
    "interpreter" for the first whose kernel differs from the interpreter. Calls on arrays and Gluon's blocks follow at
    once. An executor, a module, an optimizer or a compiled model that has its code already keeps it.
    """
    os.environ["GRAPHC_CHECK"] = ",".join(sorted(parse_checks(checks)))
    forget_plans()
    compile_rules.cache_clear()


def _root_mean_square(array: NDArray) -> Any:
    return nd.norm(array.astype("float32")) / math.sqrt(max(array.size, 1))


class Monitor:
    """Collects `stat_func(array)` on every `interval`-th batch, for each array whose name matches `pattern`.

    It sees operators' outputs (`fc_output`), with `monitor_all` their inputs too, the gradients of their variables
    (`fc_backward_output1` for input 1), and all arguments and auxiliary states. Other batches run at full speed.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func = interval, stat_func or _root_mean_square
        self.re_prog, self.sort, self.monitor_all = re.compile(pattern), sort, monitor_all
        self.step, self.activated = 0, False
        self.queue: list[tuple[int, str, Any]] = []
        self._executors: weakref.WeakKeyDictionary[Executor, bool] = weakref.WeakKeyDictionary()  # Whether it ran.

    @property
    def exes(self) -> list[Executor]:
        return list(self._executors)

    def install(self, exe: Executor) -> None:
        """Watch one more executor. `Module.install_monitor` calls this."""
        reference = weakref.ref(exe)

        def is_active() -> bool:
            if self.activated and (running := reference()) is not None:
                self._executors[running] = True
            return self.activated

        exe._watch_with(self.stat_helper, self.monitor_all, is_active, self.re_prog.match, True)
        self._executors[exe] = False

    def stat_helper(self, name: str, array: NDArray) -> None:
        if self.activated and self.re_prog.match(name):
            # The statistic may be the array itself, which the next pass overwrites.
            result = self.stat_func(array)
            parts = result if isinstance(result, list | tuple) else [result]
            self.queue.append((self.step, name, [_text(part) for part in parts]))

    def tic(self) -> None:
        """Call before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
            self._executors.update(dict.fromkeys(self._executors, False))
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call after a batch. Returns `(step, name, statistic as text)` for each array; between intervals, none."""
        if not self.activated:
            return []
        for executor in [executor for executor, ran in self._executors.items() if ran] or self.exes:
            for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
                self.stat_helper(name, array)
        found, self.queue, self.activated = self.queue, [], False
        if self.sort:
            found.sort(key=lambda entry: entry[1])
        return [(step, name, "".join(f"{part}\t" for part in parts)) for step, name, parts in found]

    def toc_print(self) -> None:
        """`toc`, with a line in the log for each array."""
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)


def _text(value: Any) -> str:
    if isinstance(value, NDArray):
        return str(value.asscalar() if value.shape == (1,) else value.asnumpy())
    return str(value)
