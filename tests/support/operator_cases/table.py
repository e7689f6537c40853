"""What a case is, and the table that generators join."""

import random
import zlib
from collections import defaultdict

import numpy as np

import graphc as mx
from graphc._ops import REGISTRY
from graphc._ops.attributes import as_text

GENERATORS = {}
FAMILIES = defaultdict(list)
"""The operators of each file of this package."""
NOT_DIFFERENTIABLE = {}
"""The operators that finite differences cannot check, each with the reason."""


def generates(*names, no_gradient=None):
    """Enter a function from a Draw to a Case for each of `names`."""

    def enter(function):
        for name in names:
            assert GENERATORS.setdefault(name, function) is function, f"{name} has two generators"
            FAMILIES[function.__module__.rpartition(".")[2]].append(name)
            if no_gradient:
                NOT_DIFFERENTIABLE[name] = no_gradient
        return function

    return enter


class _Fixed(np.ndarray):
    pass


def fixed(values):
    """An input that gets no gradient, such as a label or an index."""
    return np.array(values, np.float64).view(_Fixed)


def is_differentiated(array):
    return array.dtype == np.float64 and not isinstance(array, _Fixed)


class Case:
    """An operator's inputs, in its own order, and its attributes. float64 inputs stand for any floating-point type."""

    name = None
    build = None
    """Makes the symbol from the variables, where the operator cannot be called directly."""
    objective = None
    """`f(inputs, outputs, heads)`, whose derivative the backward pass gives, if that is not `sum(output * head)`."""
    live_outputs = None
    """The positions of the outputs that pass a gradient, if not all do."""
    step = 1e-6
    """For finite differences."""
    is_random = False
    weights = ()
    """The positions of the inputs that an optimizer's step must be given as `out`."""

    def __init__(self, *inputs, **attrs):
        self.inputs, self.attrs = list(inputs), attrs

    def having(self, **fields):
        vars(self).update(fields)
        return self

    def arrays(self, dtype):
        return {f"x{i}": np.array(x, dtype if x.dtype == np.float64 else x.dtype) for i, x in enumerate(self.inputs)}

    def differentiated(self):
        if self.name in NOT_DIFFERENTIABLE:
            return []
        return [f"x{i}" for i, x in enumerate(self.inputs) if is_differentiated(x)]

    def symbol(self, inputs=None):
        inputs = inputs or [mx.sym.var(f"x{i}") for i in range(len(self.inputs))]
        if self.build:
            return self.build(*inputs)
        kind, function = REGISTRY[self.name], getattr(mx.sym._internal, self.name)
        if kind.variadic:
            return function(*inputs, **self.attrs)
        operator = kind.parse({key: as_text(value) for key, value in self.attrs.items()})
        return function(**dict(zip(operator.slots[: operator.input_count], inputs, strict=True)), **self.attrs)

    def __repr__(self):
        return f"{self.name}({', '.join(str(x.shape) for x in self.inputs)}; {self.attrs})"


class Draw:
    """Random choices for the operator `name`. The first `shape` is `like`, if that is given and has a fitting rank."""

    def __init__(self, name, seed, like=None):
        self.name, self._like = name, like
        self._random = random.Random(f"{name} {seed}")
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed])

    def int(self, low, high):
        return self._random.randint(low, high)

    def ints(self, count, low, high):
        return tuple(self.int(low, high) for _ in range(count))

    def real(self, low, high):
        """Exact in float32, which is how MXNet keeps most attributes."""
        return float(np.float32(round(self._random.uniform(low, high), 3)))

    def pick(self, *options):
        return self._random.choice(options)

    def flag(self):
        return self.pick(False, True)

    def some(self, **attrs):
        """Each attribute, or else its default."""
        return {key: value for key, value in attrs.items() if self._random.random() < 0.6}

    def sample(self, count, among):
        return tuple(self._random.sample(range(among), count))

    def shape(self, least=1, most=4):
        like, self._like = self._like, None
        if like is not None and least <= len(like) <= most:
            return like
        extents = [self.pick(1, 2, 2, 3, 3, 4, 5) for _ in range(self.int(least, most))]
        extents[self.int(0, len(extents) - 1)] = self.pick(2, 3, 6, 9, 19)  # Some are longer than a vector.
        return tuple(extents)

    def signed(self, axis, rank):
        return axis - rank * self.flag()

    def axis(self, rank):
        return self.signed(self.int(0, rank - 1), rank)

    def axes(self, rank):
        return tuple(self.signed(axis, rank) for axis in self.sample(self.int(1, rank), rank))

    def normal(self, *shape):
        return self.rng.standard_normal(shape)

    def within(self, low, high, *shape):
        return self.rng.uniform(low, high, shape)

    def data(self, least=1, most=4):
        return self.normal(*self.shape(least, most))

    def indices(self, low, high, *shape):
        """Whole numbers, with both bounds included."""
        return fixed(self.rng.integers(low, high + 1, shape))


def draw_case(name, seed, like=None):
    return GENERATORS[name](Draw(name, seed, like)).having(name=name)
