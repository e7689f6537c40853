"""Seeded products of bytes with zero points, as exact int32 arithmetic or in float32 with scales."""

import numpy as np

from graphc._ir import Graph, Window, prim
from graphc_runtime.extents import typical


class RandomLevels:
    """`extreme` fills both operands with the ends of their ranges, on which a saturating sum goes wrong."""

    def __init__(self, seed, rows=None, *, extreme=False):
        self.rng, self.inputs, self.extreme = np.random.default_rng(seed), {}, extreme
        self.data = np.random.default_rng(seed)  # Its own, so that the graph is the same at every size.
        self.is_real, self.largest = self.flip(), self.pick(64, 65, 128)
        result = self.convolution(rows) if seed % 2 else self.matmul(rows)
        self.graph = Graph({"run": {"y": result}}, frozenset(name for name in self.inputs if name.startswith("w")))

    def flip(self):
        return bool(self.rng.integers(2))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, given, *choices):
        drawn = self.pick(*choices)
        return drawn if given is None else given

    def given(self, name, shape, draw):
        self.inputs[name] = draw([typical(n) for n in shape])
        return prim.placeholder(name, shape, self.inputs[name].dtype)

    def operand(self, name, shape, channels):
        """`channels` is the shape that its zero points and scales may have."""
        dtype = np.dtype(self.pick(np.uint8, np.int8))
        middle, most = 128 * (dtype == np.uint8), self.largest if name == "w" else 128

        def levels(size):
            drawn = self.data.choice([-most, most], size) if self.extreme else self.data.integers(-most, most + 1, size)
            return (np.minimum(drawn, 127) + middle).astype(dtype)

        x, spread = prim.cast(self.given(name, shape, levels), np.int32), self.pick(channels, ())
        if (zero := self.pick("none", "given", "given", "constant")) == "given":
            x -= prim.cast(self.given(name + "_zero", spread, lambda size: np.asarray(levels(size))), np.int32)
        elif zero == "constant":
            x -= prim.cast(prim.constant(self.pick(0, middle, middle - 128, 7), dtype), np.int32)
        if not self.is_real:
            return x
        scale = self.given(name + "_scale", spread, lambda size: np.asarray(self.data.uniform(0.01, 0.02, size), "f"))
        return prim.cast(x, np.float32) * scale

    def matmul(self, rows):
        rows, depth, columns = self.size(rows, 1, 7, 50, 131), self.pick(1, 6, 64, 203), self.pick(1, 10, 48, 77)
        batch = self.pick((), (), (3,))
        if self.flip():
            a = prim.swap_last_axes(self.operand("x", (*batch, depth, rows), (1, rows)))
        else:
            a = self.operand("x", (*batch, rows, depth), (rows, 1))
        if self.flip():
            return prim.matmul(a, prim.swap_last_axes(self.operand("w", (columns, depth), (columns, 1))))
        return prim.matmul(a, self.operand("w", (*self.pick((), batch), depth, columns), (columns,)))

    def convolution(self, height):
        rank, groups = self.pick(1, 2, 2, 2, 3), self.pick(1, 1, 1, 2)
        ins, outs = self.pick(1, 3, 8, 20) if groups == 1 else self.pick(4, 12), self.pick(1, 10, 35) * groups
        size, stride, gap, low, high = (
            tuple(self.pick(*choices) for _ in range(rank))
            for choices in ((1, 2, 3, 3), (1, 1, 2), (1, 1, 2), (0, 1, 2), (0, 1))
        )
        image = [self.pick(5, 6, 9) for _ in range(rank - 1)]
        samples, ones = self.pick(1, 2), (1,) * (rank + 1)
        x = self.operand("x", (samples, ins * groups, self.size(height, 5, 6, 9), *image), (samples, *ones))
        filters = self.operand("w", (outs, ins, *size), (outs, *ones))
        return prim.conv(x, filters, Window(size, stride, gap, low, high), groups)
