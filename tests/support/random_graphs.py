"""Seeded random graphs of primitives, with their gradients."""

import math
import random

import numpy as np

from graphc._ir import Graph, Window, composites, control, gradients, indexing, prim


class RandomGraph:
    """The same seed draws the same operations whatever `shape` is, so one graph can be built at several sizes.

    `shape` is that of the first input, an image. It may be symbolic. `lengths` bound the number of steps, and
    `training` is the chance of a backward stage.
    """

    def __init__(self, seed, shape=None, dtype=None, lengths=(4, 12), training=0.7):
        self.rng = rng = random.Random(seed)
        drawn = self.first_shape()
        self.resizable = shape is not None
        self.dtype = np.dtype(dtype or rng.choice(["float32"] * 3 + ["float64"]))
        self.sources, self.parameters, self.updates = {}, set(), {}
        self.values = [self.source(drawn if shape is None else (shape[0], drawn[1], *shape[1:]), parameter=False)]
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("step_")]
        for _ in range(rng.randint(*lengths)):
            x = rng.choice(self.values[-2:])
            if (value := rng.choice(steps)(x)) is not None:
                self.values.append(value)

        results = list(dict.fromkeys([self.values[-1], rng.choice(self.values)]))
        learned = dict(self.sources)
        stages = {"forward": {f"out{i}": value for i, value in enumerate(results)} | self.updates}
        if is_training := rng.random() < training:
            heads = [self.source(value.shape, parameter=False) for value in results]
            grads = gradients(results, heads, list(learned.values()))
            stages["backward"] = {}
            for name, grad in zip(learned, grads, strict=True):
                if rng.random() < 0.2:  # As grad_req="add" does.
                    before = self.source(grad.shape, parameter=False)
                    stages["backward"][before.attrs] = before + grad
                else:
                    stages["backward"][f"{name} gradient"] = grad
        self.graph = Graph(stages, frozenset(() if is_training and rng.random() < 0.7 else self.parameters))

    def first_shape(self):
        rng = self.rng
        return rng.choice([1, 2, 3]), rng.choice([1, 3, 8, 16, 21]), rng.randint(5, 13), rng.randint(5, 19)

    def inputs(self):
        rng = np.random.default_rng(self.rng.getrandbits(32))
        return {name: rng.standard_normal(x.shape).astype(x.dtype) for name, x in self.sources.items()}

    def source(self, shape, parameter=True):
        name = f"x{len(self.sources)}"
        self.sources[name] = prim.placeholder(name, shape, self.dtype)
        if parameter:
            self.parameters.add(name)
        return self.sources[name]

    def axes(self, x):
        return [axis for axis in range(x.ndim) if self.rng.random() < 0.5]

    def window(self, x):
        pick = self.rng.choice
        fields = []
        for n in x.shape[2:]:
            size, gap, step = pick([1, 2, 3, 3]), pick([1, 1, 1, 2]), pick([1, 1, 2, 3])
            reach = (size - 1) * gap
            low = self.rng.randint(0, reach) if gap == 1 else 0
            high = self.rng.randint(0, reach) if gap == 1 else 0
            if self.resizable or n + low + high <= reach:
                gap, high = 1, max(high * (gap == 1), size - 1 - low)
            fields.append((size, step, gap, low, high))
        return Window(*zip(*fields, strict=True))

    def is_image(self, x):
        return x.ndim >= 3 and x.shape[1] <= 80

    def step_unary(self, x):
        return self.rng.choice(
            [
                composites.relu,
                prim.tanh,
                composites.sigmoid,
                prim.erf,
                prim.absolute,
                lambda x: -x,
                lambda x: prim.exp(composites.clip(x, -2, 1)),
                lambda x: prim.log(x * x + 1),
                lambda x: prim.sqrt(x * x + 0.5),
                lambda x: x * 1 + 0,
                lambda x: prim.cast(prim.cast(x, np.float64) * 3, x.dtype),
                lambda x: x + prim.cast(prim.iota(x.shape, -1), x.dtype) / 8 if x.ndim else x,
            ]
        )(x)

    step_unary_again = step_unary

    def step_binary(self, x):
        # Sizes that are equal by chance must not steer a resizable graph.
        alike = [x] if self.resizable else [y for y in self.values if y.shape == x.shape]
        repeated = self.axes(x)
        y = self.source([1 if axis in repeated else n for axis, n in enumerate(x.shape)])
        y = self.rng.choice([y, prim.tanh(self.rng.choice(alike)) - 0.25])
        return self.rng.choice(
            [
                lambda: x + y,
                lambda: y - x,
                lambda: x * y,
                lambda: x / (y * y + 1),
                lambda: prim.maximum(x, y),
                lambda: prim.select(x < y, x * 2, y),
            ]
        )()

    step_binary_again = step_binary

    def step_transpose(self, x):
        return None if self.resizable else prim.transpose(x, self.rng.sample(range(x.ndim), x.ndim))

    def step_reshape(self, x):
        if self.resizable:
            return prim.reshape(x, (*x.shape[:2], math.prod(x.shape[2:]))) if x.ndim > 3 else None
        rest, shape = x.size, []
        for _ in range(self.rng.randint(0, 3)):
            shape.append(self.rng.choice([n for n in range(1, 40) if rest % n == 0]))
            rest //= shape[-1]
        return prim.reshape(x, self.rng.sample([*shape, rest], len(shape) + 1))

    def step_slice(self, x):
        steps = [self.rng.choice([1, 1, 2, -1, -2]) for _ in x.shape]
        starts = [0 if step > 0 else n - 1 for n, step in zip(x.shape, steps, strict=True)]
        return prim.slice(x, starts, [-(-n // abs(step)) for n, step in zip(x.shape, steps, strict=True)], steps)

    def step_pad(self, x):
        low, high = ([self.rng.choice([0, 0, 1, 2]) for _ in x.shape] for _ in range(2))
        return prim.pad(x, low, high, self.rng.choice([0, 0, -1.5]))

    def step_concat(self, x):
        if not x.ndim:
            return None
        axis = self.rng.randrange(x.ndim)
        other = self.source([self.rng.randint(1, 9) if i == axis else n for i, n in enumerate(x.shape)])
        return prim.concat(self.rng.sample([x, prim.tanh(x), other], 3), axis)

    def step_reduce(self, x):
        axes, keep = self.axes(x), self.resizable or self.rng.random() < 0.7
        reduced = self.rng.choice([prim.reduce_mean, prim.reduce_max, prim.reduce_min])(x, axes, keep)
        return x - reduced if keep and self.rng.random() < 0.7 else reduced

    def step_gather(self, x):
        if not x.ndim:
            return None
        axis, shape = self.rng.randrange(x.ndim), [self.rng.randint(1, 6) for _ in range(self.rng.randint(0, 1))]
        if self.rng.random() < 0.5:
            return indexing.take_along(x, prim.cast(self.source(x.shape) * 4 + 2, np.int32), axis)
        return indexing.take(x, prim.cast(self.source(shape or [1] * self.resizable) * 4 + 2, np.int64), axis)

    def step_scatter(self, x):
        if not x.ndim:
            return None
        places = indexing.along(prim.cast(self.source(x.shape) * 4 + 2, np.int32), self.rng.randrange(x.ndim))
        return indexing.scatter(self.rng.choice(["add", "set"]), x * 0.5, places, prim.tanh(x))

    def step_loop(self, x):
        if x.ndim < 2:
            return None
        weight, stop = self.source((x.shape[-1], x.shape[-1])), self.rng.choice([None, None, 1, 3])
        reverse, flat = (
            self.rng.random() < 0.3,
            prim.reshape(x, (x.shape[0], x.size // (x.shape[0] * x.shape[-1]), x.shape[-1])),
        )

        def turn(position, carries, items):
            new = prim.tanh(prim.matmul(carries[0], weight * 0.2) + items[0]) + carries[1] * 0.5
            return control.Turn([new, carries[0]], [new * items[0]], None if stop is None else position < stop)

        starts = [self.source(flat.shape[1:]), prim.full(flat.shape[1:], 1, x.dtype)]
        (last, _), (stack,) = control.loop(turn, x.shape[0], starts, [flat], reverse=reverse)
        return prim.reshape(stack + last, x.shape)

    def step_branch(self, x):
        condition = self.source(()) > 0
        return control.branch(condition, lambda xs: [prim.tanh(xs[0])], lambda xs: [xs[0] * xs[0] * 0.25], [x])[0]

    def step_softmax(self, x):
        return self.rng.choice([composites.softmax, composites.log_softmax])(x, self.axes(x))

    def step_normalize(self, x):
        if not self.is_image(x) or (not self.resizable and x.size < 16 * x.shape[1]):
            return None
        shape, axes = (1, x.shape[1], *[1] * (x.ndim - 2)), [0, *range(2, x.ndim)]
        scale, shift, running = (self.source(shape) for _ in range(3))
        y, mean, _ = composites.normalize(x, scale, shift, axes, 0.1)
        self.updates[running.attrs] = running * 0.9 + mean * 0.1
        return y * running if self.rng.random() < 0.3 else y

    def step_matmul(self, x):
        if x.ndim < 2:
            return None
        batch = x.shape[:-2] if self.rng.random() < 0.3 else ()
        columns = self.rng.choice([1, 5, 16, 37])
        if self.rng.random() < 0.5:
            return prim.matmul(x, self.source((*batch, x.shape[-1], columns))) / 4
        return prim.matmul(x, prim.swap_last_axes(self.source((*batch, columns, x.shape[-1])))) / 4

    def step_conv(self, x):
        if not self.is_image(x):
            return None
        channels, window = x.shape[1], self.window(x)
        groups = self.rng.choice([1, 1, *(n for n in (2, 3, channels) if channels % n == 0)])
        outs = groups * self.rng.choice([1, 1, 2] if groups > 3 else [1, 4, 8, 11, 19])
        fan_in = channels // groups * math.prod(window.size)
        y = prim.conv(x, self.source((outs, channels // groups, *window.size)), window, groups) * fan_in**-0.5
        if self.rng.random() < 0.5:
            shape = (1, outs, *[1] * (x.ndim - 2))
            y = (y - self.source(shape)) * self.source(shape) + self.source(shape)
        return y

    step_conv_again = step_conv

    def step_pool(self, x):
        return prim.pool(self.rng.choice(["add", "maximum"]), x, self.window(x)) if self.is_image(x) else None
