"""Random graphs of all element-wise, view, indexing and reduction operators: generated code against the interpreter."""

import random

import numpy as np
import pytest

import graphc as mx
from everyday import sampled
from graphc._ir import interpret
from graphc._network.lowering import output_key, variable_key
from graphc._ops import REGISTRY
from graphc._program.build import build_program
from guarded import run_guarded
from operator_cases import FAMILIES, draw_case, is_differentiated
from passes import training_pass

# The size of boolean_mask's output depends on data, so a graph that has it is more than one program.
OPERATORS = sorted(
    {name for family in ("elementwise", "views", "indexing", "reductions") for name in FAMILIES[family]}
    - {"_contrib_boolean_mask"}
)
STEPS = 8
GRAPHS_PER_ROUND = -(-len(OPERATORS) // STEPS)
ROUNDS = {"float32": 0, "float64": 1}
MOST_ELEMENTS = 3000


def agree(got, want, tolerance):
    scale = max(1.0, float(np.abs(want).max(initial=0)))
    return got.shape == want.shape and np.allclose(got, want, rtol=0, atol=tolerance * scale * (want.dtype.kind == "f"))


class RandomSymbol:
    """Grows a graph one operator at a time, and keeps the value of every tensor in it."""

    def __init__(self, seed, dtype):
        self.random, self.rng, self.dtype = random.Random(seed), np.random.default_rng(seed), np.dtype(dtype)
        self.arrays, self.differentiated = {}, set()
        self.tensors, self.unread = [], []
        self.links = 0

    def add(self, name):
        for attempt in range(40):
            like = self.random.choice(self.tensors[-3:])[1].shape if self.tensors and attempt < 30 else None
            case = draw_case(name, self.random.randrange(10**9), like)
            arrays = list(case.arrays(self.dtype).values())
            sources = [
                self.source_for(x, must_fit=attempt % 2) if is_differentiated(drawn) and attempt < 30 else None
                for x, drawn in zip(arrays, case.inputs, strict=True)
            ]
            if like and attempt < 10 and any(map(is_differentiated, case.inputs)) and not any(sources):
                continue
            values = self.steady_outputs(case, [s[1] if s else x for s, x in zip(sources, arrays, strict=True)])
            if values is not None:
                break
        else:
            raise AssertionError(f"found no steady case of {name}")
        self.links += sum(map(bool, sources))
        self.unread = [y for y in self.unread if not any(source and source[2] is y for source in sources)]
        inputs = [
            s[0] if s else self.variable(x, is_differentiated(drawn))
            for s, x, drawn in zip(sources, arrays, case.inputs, strict=True)
        ]
        for output, value in zip(case.symbol(inputs), values, strict=True):
            output = output if value.dtype == self.dtype else output.astype(self.dtype)
            self.unread.append(output)
            if value.ndim and not case.is_random:  # Its numbers depend on its place in the graph.
                self.tensors.append((output, value.astype(self.dtype)))

    def variable(self, array, is_differentiated):
        name = f"v{len(self.arrays)}"
        self.arrays[name] = array
        self.differentiated |= {name} if is_differentiated else set()
        return mx.sym.var(name)

    def source_for(self, drawn, must_fit):
        """An earlier tensor of that shape, its value, and what it reads. With `must_fit` it takes on that range too."""
        choices = [(symbol, value) for symbol, value in self.tensors if value.shape == drawn.shape]
        if not choices:
            return None
        symbol, value = self.random.choice(choices[-3:])
        if not must_fit:
            return symbol, value, symbol
        low, span = float(drawn.min()), float(np.ptp(drawn))
        return symbol.sigmoid() * span + low, (np.tanh(value / 2) + 1) / 2 * span + low, symbol

    def steady_outputs(self, case, values):
        """The outputs, unless the inputs lie at a jump, a tie or a pole, where rounding would decide the result."""
        names, noise = [f"x{i}" for i in range(len(values))], 100 * np.finfo(self.dtype).eps
        differentiated = {name for name, x in zip(names, case.inputs, strict=True) if is_differentiated(x)}
        symbol = case.symbol()
        graph, inputs = training_pass(symbol, dict(zip(names, values, strict=True)), differentiated)
        exact = interpret(graph, inputs)
        if not all(0 < x.size <= MOST_ELEMENTS and np.all(np.abs(x) < 300) for x in exact.values()):
            return None
        shifts = {
            key: self.rng.uniform(0.3, 1, x.shape) * self.rng.choice([-noise, noise], x.shape) * np.maximum(abs(x), 1)
            for key, x in inputs.items()
            if key in map(variable_key, differentiated)
        }
        for sign in 1, -1:
            moved = {key: (inputs[key] + sign * shift).astype(self.dtype) for key, shift in shifts.items()}
            if not all(agree(x, exact[key], 30 * noise) for key, x in interpret(graph, inputs | moved).items()):
                return None
        return [exact[output_key(position)] for position in range(len(symbol))]


def operators_of(round_, number):
    return random.Random(round_).sample(OPERATORS, len(OPERATORS))[number::GRAPHS_PER_ROUND]


def check_graph(round_, number, dtype):
    grown, names = RandomSymbol(round_ * 1000 + number, dtype), operators_of(round_, number)
    for name in names:
        grown.add(name)
    symbol = mx.sym.Group(grown.unread)
    assert {REGISTRY[name] for name in names} <= {type(step.operator) for step in symbol._network.steps}
    assert grown.links

    graph, inputs = training_pass(symbol, grown.arrays, grown.differentiated)
    want = interpret(graph, inputs)
    for name, got in run_guarded(build_program(lambda: graph, {}), inputs, want).items():
        assert got.dtype == want[name].dtype
        assert agree(got, want[name], 2000 * np.finfo(dtype).eps), f"{name} of\n{symbol.debug_str()}"


@pytest.mark.parametrize("dtype", sampled(ROUNDS, 1))
@pytest.mark.parametrize("number", range(GRAPHS_PER_ROUND))
def test_generated_code_matches_the_interpreter(number, dtype):
    check_graph(ROUNDS[dtype], number, dtype)


@pytest.mark.parametrize("round_", ROUNDS.values())
def test_each_round_of_graphs_has_every_operator(round_):
    assert sorted(name for number in range(GRAPHS_PER_ROUND) for name in operators_of(round_, number)) == OPERATORS
    assert {"sin", "broadcast_mul", "Reshape", "_slice_assign", "take", "scatter_nd", "prod", "topk"} < set(OPERATORS)
