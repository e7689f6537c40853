"""Seeded random networks of the blocks that real models have, which the large schedules are written for."""

import math
import random

import numpy as np

from graphc._ir import Graph, Window, composites, control, gradients, interpret, prim
from graphc._program.build import build_program
from graphc_runtime.extents import Dimension
from guarded import assert_close, run_guarded

WIDTHS = 1, 3, 8, 12, 16, 21, 32, 40


def lower_thresholds(patch):
    """Makes small networks take the paths of large ones. `patch` is like `monkeypatch.setattr`."""
    patch("graphc._program.banding.SMALLEST_BYTES", 0)
    patch("graphc._program.banding.is_worth_banding", lambda *_: True)
    patch("graphc._program.recomputing.LEAST_BYTES", 0)
    patch("graphc._program.winograd.LEAST_COST", 0)
    patch("graphc._program.winograd.LEAST_GAIN", 1)
    patch("graphc._program.winograd.TRANSFORM_COST", 1)
    patch("graphc_kernels.cpu.bands.LEAST_BALANCE", 0)
    patch("graphc_kernels.cpu.bands.MANY_ROWS", 0)
    patch("graphc_kernels.cpu.bands.MOST_REPEATED", 2)


class RandomNetwork:
    """The same seed draws the same layers whatever `sizes` is: the batch, and then the extents of an image."""

    def __init__(self, seed, sizes, dtype=np.float32):
        self.rng, self.dtype = random.Random(seed), np.dtype(dtype)
        self.is_training = self.rng.random() < 0.4
        self.sources, self.scales = {}, {}
        x = self.source((sizes[0], self.rng.choice(WIDTHS), *sizes[1:]))
        blocks = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("block_")]
        results = [x := self.rng.choice([x, self.conv(x, self.rng.choice(WIDTHS), 1)])]
        self.blocks = self.rng.choices(blocks, k=self.rng.randint(1, 3))
        results += [x := block(x) for block in self.blocks]
        results = [x, *self.rng.sample(results[1:-1], len(results) > 2 and self.rng.random() < 0.2)]
        learned = dict(self.sources)
        stages = {"forward": {f"out{i}": value for i, value in enumerate(results)}}
        if self.is_training:
            grads = gradients(results, [self.source(y.shape) for y in results], list(learned.values()))
            stages["backward"] = {f"{name} gradient": grad for name, grad in zip(learned, grads, strict=True)}
        self.graph = Graph(stages, frozenset(() if self.is_training else learned.keys() - {"x0"}))

    def inputs(self):
        draw = np.random.default_rng(self.rng.getrandbits(32)).standard_normal
        return {name: (draw(x.shape) * self.scales[name]).astype(x.dtype) for name, x in self.sources.items()}

    def source(self, shape, scale=1.0):
        name = f"x{len(self.sources)}"
        self.sources[name], self.scales[name] = prim.placeholder(name, shape, self.dtype), scale
        return self.sources[name]

    def per_channel(self, x):
        return self.source((1, x.shape[1], *[1] * (x.ndim - 2)), 0.5)

    def window(self, x, size, step=1, gap=1):
        """Padded so that it fits any image."""
        reach = (size - 1) * gap
        low = self.rng.choice([reach // 2] * 3 + [0, reach])
        return Window(*((n,) * (x.ndim - 2) for n in (size, step, gap, low, reach - low)))

    def conv(self, x, outs, size, step=1, gap=1, groups=1):
        shape = outs, x.shape[1] // groups, *[size] * (x.ndim - 2)
        filters = self.source(shape, math.prod(shape[1:]) ** -0.5)
        y = prim.conv(x, filters, self.window(x, size, step, gap), groups)
        return y + self.per_channel(y) if self.rng.random() < 0.5 else y

    def dense(self, x, outs):
        return prim.matmul(x, self.source((x.shape[-1], outs), x.shape[-1] ** -0.5))

    def activation(self, x):
        smooth = [prim.tanh, lambda x: x * composites.sigmoid(x), lambda x: x * 0.5 * (1 + prim.erf(x / 2**0.5))]
        # At a kink, a last digit would decide a gradient.
        return self.rng.choice(
            smooth if self.is_training else [*smooth, composites.relu, lambda x: composites.clip(x, 0, 6)]
        )(x)

    def layer_norm(self, x):
        scale, shift = (self.source(x.shape[-1:]) for _ in range(2))
        mean, variance = composites.moments(x, [x.ndim - 1])
        return (x - mean) / prim.sqrt(variance + 0.5) * scale + shift

    def as_tokens(self, x, layers):
        last = prim.transpose(x, (0, *range(2, x.ndim), 1))
        y = layers(prim.reshape(last, (x.shape[0], math.prod(x.shape[2:]), x.shape[1])))
        return prim.transpose(prim.reshape(y, last.shape), (0, x.ndim - 1, *range(1, x.ndim - 1)))

    def block_residual(self, x):
        size = self.rng.choice([3, 3, 3, 2, 5] if x.ndim < 5 else [2])
        y = self.activation(self.conv(x, self.rng.choice(WIDTHS), size))
        return self.activation(x + self.conv(y, x.shape[1], self.rng.choice([1, size])))

    def block_inverted_residual(self, x):
        wide, step, gap = self.rng.choice(WIDTHS) * 2, self.rng.choice([1, 1, 2, 3]), self.rng.choice([1, 1, 2])
        y = self.activation(self.conv(x, wide, 1))
        y = self.activation(self.conv(y, wide, self.rng.choice([2, 3, 3, 5]), step, gap, groups=wide))
        y = self.conv(y, x.shape[1], 1)
        return x + y if step == 1 else y

    def block_downsampling(self, x):
        y = self.activation(self.conv(x, self.rng.choice(WIDTHS), self.rng.choice([1, 3])))
        size, step = self.rng.choice([(2, 2), (3, 2), (3, 1), (1, 2)])
        if self.rng.random() < 0.4:
            return self.conv(y, self.rng.choice(WIDTHS), size, step)
        return prim.pool("add" if self.is_training else "maximum", y, self.window(y, size, step))

    def block_batch_norm(self, x):
        y = self.conv(x, self.rng.choice(WIDTHS), self.rng.choice([1, 3]))
        y = composites.normalize(y, self.per_channel(y), self.per_channel(y), [0, *range(2, y.ndim)], 0.5)[0]
        return self.conv(y * y * 0.5 if self.is_training else composites.relu(y), self.rng.choice(WIDTHS), 1)

    def block_excitation(self, x):
        gate = composites.sigmoid(self.conv(prim.reduce_mean(x, range(2, x.ndim), True), x.shape[1], 1))
        return self.conv(prim.concat([x * gate, self.conv(x, 5, 1)], 1), self.rng.choice(WIDTHS), 1)

    def block_attention(self, x):
        heads, width, is_causal = self.rng.choice([1, 2, 3]), self.rng.choice([1, 8, 20]), self.rng.random() < 0.5

        def attend(tokens):
            split = *tokens.shape[:2], heads, width
            q, k, v = (
                prim.transpose(prim.reshape(self.dense(tokens, heads * width), split), (0, 2, 1, 3)) for _ in range(3)
            )
            scores = prim.matmul(q * width**-0.5, prim.swap_last_axes(k))
            if is_causal:
                scores = prim.select(prim.iota(scores.shape, 2) < prim.iota(scores.shape, 3), -np.inf, scores)
            mixed = prim.transpose(prim.matmul(composites.softmax(scores, [3]), v), (0, 2, 1, 3))
            return tokens + self.dense(prim.reshape(mixed, (*split[:2], heads * width)), tokens.shape[2])

        return self.as_tokens(x, attend)

    def block_feed_forward(self, x):
        def feed(tokens):
            hidden = self.activation(self.dense(self.layer_norm(tokens), self.rng.choice(WIDTHS) * 3))
            return self.layer_norm(tokens + self.dense(hidden, tokens.shape[2]))

        return self.as_tokens(x, feed)

    def block_other_types(self, x):
        def mix(tokens):
            wide = composites.softmax(prim.cast(tokens, np.float64), [2])
            is_odd = prim.cast(prim.iota(tokens.shape, 2) + prim.iota(tokens.shape, 1), np.int8) > 5
            count = prim.reduce_sum(prim.cast(is_odd, np.float16), [2], True)
            return prim.cast(wide, self.dtype) * prim.cast(count + 1, self.dtype) + prim.select(is_odd, tokens, 0.5)

        return self.as_tokens(x, mix)

    def block_recurrent(self, x):
        """Over the samples, so that the body has whole images."""
        width = x.shape[1]
        up, down = self.source((width, 2 * width), width**-0.5), self.source((2 * width, width), width**-0.5)

        def turn(_, carries, items):
            new = (
                composites.softmax(prim.matmul(prim.tanh(prim.matmul(carries[0] + items[0], up)), down), [1]) + items[0]
            )
            return control.Turn([new], [new], None)

        def recur(tokens):
            return control.loop(turn, tokens.shape[0], [prim.full(tokens.shape[1:], 0, self.dtype)], [tokens])[1][0]

        return self.as_tokens(x, recur)


def check_network(seed, target, typical, *others, dtype=np.float32):
    """With `others`, one Program for all sizes. Returns how many of them it serves."""
    sizes = [Dimension(f"n{i}", n) if any(x[i] != n for x in others) else n for i, n in enumerate(typical)]
    places = {n: ("x0", i + (i > 0)) for i, n in enumerate(sizes) if isinstance(n, Dimension)}
    program = build_program(lambda: RandomNetwork(seed, sizes, dtype).graph, places, target)
    served = [shape for shape in (typical, *others) if program.serves(dict(zip(sizes, shape, strict=True)))]
    for shape in served:
        inputs = RandomNetwork(seed, shape, dtype).inputs()
        exact = interpret(RandomNetwork(seed, shape, float).graph, {k: x.astype(float) for k, x in inputs.items()})
        want = {name: x.astype(dtype) for name, x in exact.items()}
        for name, got in run_guarded(program, inputs, want, parts=7).items():
            assert_close(got, want[name], f"{name} at {shape}")
    return len(served)
