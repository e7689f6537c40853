"""Seeded random matmuls and convolutions that are deep or wide enough to be cut into blocks, in any layout."""

import random

import numpy as np

from graphc._ir import Graph, Window, composites, prim


class RandomProduct:
    """The same seed draws the same product whatever `sizes` is. They are its rows, its depth and its columns."""

    def __init__(self, seed, sizes, dtype=np.float32):
        self.rng, self.dtype, self.sources = random.Random(seed), np.dtype(dtype), {}
        self.is_training = self.rng.random() < 0.75
        y = self.rng.choice([self.matmul, self.matmul, self.conv, self.conv_weight_grad])(*sizes)
        if self.rng.random() < 0.5:
            y = y + self.source(y.shape)
        if self.rng.random() < 0.4:
            y = y * composites.sigmoid(y / 100 + self.source(y.shape[-1:]))
        y = prim.swap_last_axes(y) if self.rng.random() < 0.2 else y
        self.graph = Graph({"run": {"y": y}}, frozenset(() if self.is_training else ["x1"]))

    def inputs(self):
        draw = np.random.default_rng(self.rng.getrandbits(32)).standard_normal
        return {name: draw(x.shape, np.float32).astype(x.dtype) for name, x in self.sources.items()}

    def source(self, shape):
        """Stored with its second axis last, or its last two swapped, or as it is."""
        axes, name = list(range(len(shape))), f"x{len(self.sources)}"
        order = self.rng.choice([axes, [*axes[:1], *axes[2:], *axes[1:2]], [*axes[:-2], *axes[:-3:-1]]])
        self.sources[name] = prim.placeholder(name, [shape[axis] for axis in order], self.dtype)
        return prim.transpose(self.sources[name], np.argsort(order).tolist())

    def matmul(self, rows, depth, columns):
        batch = self.rng.choice([(), (), (2,), (3,)])
        return prim.matmul(self.source((*batch, rows, depth)), self.source((*batch, depth, columns)))

    def window(self):
        size, step = self.rng.choice([1, 1, 2, 3]), self.rng.choice([1, 1, 2])
        return Window(*((n, n) for n in (size, step, 1, size // 2, (size - 1) // 2)))

    def conv(self, rows, depth, columns):
        window, ins, groups = self.window(), (depth + 7) // 8, self.rng.choice([1, 1, 2])
        x = self.source((self.rng.choice([1, 2]), groups * ins, (rows + 4) // 5, 5))
        return prim.conv(x, self.source((groups * columns, ins, *window.size)), window, groups)

    def conv_weight_grad(self, rows, depth, columns):
        window, samples, height = self.window(), self.rng.choice([1, 2, 3, 5]), (depth + 15) // 16
        x = self.source((samples, (rows + 7) // 8, height, 16))
        grad = self.source((samples, columns, *((n - 1) // window.stride[0] + 1 for n in x.shape[2:])))
        return prim.conv_weight_grad(x, grad, window)
