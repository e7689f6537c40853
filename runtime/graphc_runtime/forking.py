"""Staying usable in a forked child, which inherits what other threads were in the middle of, but not the threads."""

from __future__ import annotations

import _imp
import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

__all__ = ["cached_property", "hold_during_fork", "new_lock", "restoring"]

_PACKAGES = "graphc", "llvmlite", "ml_dtypes", "networkx", "numpy", "onnx"

_locks: WeakSet[Any] = WeakSet()
_awaited: list[AbstractContextManager[object]] = []
_restorers: dict[object, Callable[[], object]] = {}
_held: dict[int, ExitStack] = {}  # By the thread that forks.

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock of Python 3.11, which all instances share, and which a child may find held."""

        def __init__(self, func):
            super().__init__(func)
            self.lock = nullcontext()


def new_lock() -> threading.Lock:
    """A lock that is free in a child. What it guards must be valid at every step, as Ctrl-C demands too."""
    _locks.add(lock := threading.Lock())
    return lock


def hold_during_fork(lock: AbstractContextManager[object]) -> None:
    """For a lock whose holder cannot be left half way."""
    _awaited.append(lock)


@contextmanager
def restoring(restore: Callable[[], object]) -> Iterator[None]:
    """Undo a setting of the whole process after the block, and in a child that is forked meanwhile."""
    _restorers[token := object()] = restore
    try:
        yield
    finally:
        restore()
        _restorers.pop(token, None)


def _hold_imports() -> None:
    """Take Python's import lock at a time when no other thread is importing what graphc needs.

    A child would wait for ever for such a module. Other modules are not awaited, since their import may never end.
    """
    under_way, awaited = getattr(importlib, "_bootstrap")._module_locks, set[str]()  # noqa: B009
    _imp.acquire_lock()
    while names := [name for name in list(under_way) if name.startswith(_PACKAGES) and name not in awaited]:
        _imp.release_lock()
        for name in names:
            with suppress(ImportError):
                importlib.import_module(name)
        awaited.update(names)
        _imp.acquire_lock()


def _before() -> None:
    _hold_imports()
    held = _held[threading.get_ident()] = ExitStack()
    held.callback(_imp.release_lock)
    for lock in _awaited:
        held.enter_context(lock)


def _after() -> None:
    _held.pop(threading.get_ident(), ExitStack()).close()


def _in_child() -> None:
    _after()
    for lock in _locks:
        lock._at_fork_reinit()
    while _restorers:
        _restorers.popitem()[1]()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
