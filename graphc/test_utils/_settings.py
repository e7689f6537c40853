"""The surroundings of a test."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from graphc import context
from graphc._exceptions import BadValueError
from graphc.context import Context


def default_context() -> Context:
    return context.current_context()


def set_default_context(ctx: Context) -> None:
    """Make `ctx` the context outside every `with` block."""
    context._DEFAULT = context._usable(ctx)


def list_gpus() -> range:
    return range(context.num_gpus())


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that gives a random test `n` tries at passing its assertions."""
    if n < 1:
        raise BadValueError(f"retry needs at least one try, not {n}.")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def tried(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                try:
                    return test(*args, **kwargs)
                except AssertionError:
                    continue
            return test(*args, **kwargs)

        return tried

    return decorate


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set environment variables within a block: a name and a value, or a dict. None removes a variable."""
    values = dict(args[0]) if len(args) == 1 else dict([args])
    before = {name: os.environ.get(name) for name in values}
    try:
        _set_variables(values)
        yield
    finally:
        _set_variables(before)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what Python or native code writes to standard error within a block."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)
