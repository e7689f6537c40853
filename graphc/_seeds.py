"""The process's random state: a seed and a counter, which together key the Philox generator."""

import os

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.forking import new_lock

_lock = new_lock()
_seed = int.from_bytes(os.urandom(8), "little", signed=True)
_counter = 0
_branch = 0
_BRANCH_MIXER = 0x9E3779B97F4A7C15


def seed(value: int) -> None:
    """Restart the sequence of keys. Any integer serves: it is wrapped to 64 bits."""
    global _seed, _counter
    with _lock:
        _seed, _counter = (value + 2**63) % 2**64 - 2**63, 0


def branch(number: int) -> None:
    """From now on, every seed gives another sequence than it does on other branches. Branch 0 is the usual one."""
    global _branch
    _branch = number * _BRANCH_MIXER % 2**63


def state() -> tuple[int, int]:
    with _lock:
        return _seed, _counter


def restore(value: int, counter: int) -> None:
    global _seed, _counter
    with _lock:
        _seed, _counter = value, counter


def next_key() -> NDArray[np.int64]:
    """Return a fresh `[seed, counter]` that no other call since the last `seed` has had."""
    global _counter
    with _lock:
        key = _seed ^ _branch, _counter
        _counter += 1
    return np.array(key, np.int64)
