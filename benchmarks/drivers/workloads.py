"""The numbers and the data that all engines share."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Started = tuple[dict[str, Any], Callable[[], object]]

CLASSES = 10
WORDS, HIDDEN, LAYERS = 2000, 256, 2  # Of the language model.
CHECKED_STEPS = 3
# Several batches, a low rate and some decay keep long runs from fitting the noise and sinking into subnormal numbers.
BATCHES = 16
SGD = {"learning_rate": 0.002, "momentum": 0.9, "wd": 1e-4}


def seeded(name: str, shape: Sequence[int]) -> Any:
    """The same array in every process, in a range that keeps a deep network's activations near 1."""
    if name.endswith("weight"):
        low = -(high := math.sqrt(4 / math.prod(shape[1:])))
    elif name.endswith(("gamma", "var")):
        low, high = 0.8, 1.2
    else:
        low, high = (-2, 2) if name.startswith("data") else (-0.1, 0.1)
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(low, high, shape).astype(np.float32)


def batches(network: str, shape: Sequence[int]) -> list[tuple[Any, Any]]:
    """Pairs of data and labels, both float32."""
    random = np.random.RandomState(0)
    if network == "lstm":
        return [(words, labels) for words, labels in random.randint(WORDS, size=(BATCHES, 2, *shape)).astype("f")]
    all_labels = random.randint(CLASSES, size=(BATCHES, shape[0])).astype("f")
    return [(seeded(f"data{n}", shape), labels) for n, labels in enumerate(all_labels)]


def feeds_of(shape: Sequence[int]) -> dict[str, Any]:
    """Token ids for a shape of two axes, and otherwise images."""
    random = np.random.default_rng(0)
    if len(shape) != 2:
        return {"input": random.standard_normal(shape, np.float32)}
    ids = random.integers(1000, 30000, shape)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
