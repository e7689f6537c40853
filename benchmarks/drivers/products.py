"""A matrix product whose operands are both inputs, in graphc or in numpy. FRAMEWORK names the module."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from drivers.workloads import Started


def product(sizes: Sequence[int], transposes: str) -> Started:
    """`sizes` are any batch, then M, K and N. `transposes` has a T for an operand that is stored transposed."""
    *batch, m, k, n = sizes
    flip_a, flip_b = (letter == "T" for letter in transposes)
    random = np.random.default_rng(0)
    a = random.standard_normal((*batch, k, m) if flip_a else (*batch, m, k), np.float32)
    b = random.standard_normal((*batch, n, k) if flip_b else (*batch, k, n), np.float32)
    if os.environ["FRAMEWORK"] == "numpy":
        left, right = a.mT if flip_a else a, b.mT if flip_b else b
        return {"output": left @ right}, lambda: left @ right
    import graphc as mx

    dot = mx.sym.batch_dot if batch else mx.sym.dot
    symbol = dot(mx.sym.var("a"), mx.sym.var("b"), transpose_a=flip_a, transpose_b=flip_b)
    compiled = mx.compile(mx.Model(symbol), {"a": a.shape, "b": b.shape})
    return {"output": compiled(a=a, b=b)[0]}, lambda: compiled(a=a, b=b)


def peak_gflops() -> float:
    from graphc_kernels.cpu.meters import peak_flops

    return peak_flops(int(os.environ["GRAPHC_NUM_THREADS"])) / 1e9
