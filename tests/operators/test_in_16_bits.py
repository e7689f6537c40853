"""Each operator behind the pass for mixed precision, on the interpreter."""

import numpy as np
import pytest

import graphc as mx
from graphc._ir import interpret
from graphc._network.lowering import gradient_key, output_key
from graphc._ops.precision import WIDEST, is_as_given
from graphc.contrib import amp
from operator_cases import GENERATORS, draw_case
from operator_cases.table import is_differentiated
from passes import training_pass


def results(symbol, arrays, wanted):
    graph, inputs = training_pass(symbol, {name: arrays[name] for name in symbol.list_inputs()}, wanted)
    found = interpret(graph, inputs | {name: np.ones_like(x) for name, x in inputs.items() if name.startswith("head")})
    keys = [*map(output_key, range(len(symbol))), *map(gradient_key, wanted)]
    return [found[key].astype(np.float32) for key in keys]


def check(name, half):
    """The first input arrives in 16 bits, and all hold numbers that 16 bits can."""
    case = draw_case(name, 0)
    plain, wanted = case.symbol(), case.differentiated()
    floats = [f"x{i}" for i, x in enumerate(case.inputs) if is_differentiated(x)]
    floats = [key for key in floats if key in plain.list_arguments() and key not in plain._network.states]
    if plain._network.may_ask or not floats or case.weights:
        return
    arrays = case.arrays(np.float32)
    arrays |= {key: arrays[key].astype(mx.nd.zeros(1, dtype=half).dtype).astype(np.float32) for key in floats}
    narrow = plain(**{key: mx.sym.amp_cast(mx.sym.var(key), half) for key in floats[:1]})
    got, want = results(amp.convert_symbol(narrow, half), arrays, wanted), results(plain, arrays, wanted)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, atol=0.03 * np.nanmax(abs(b), initial=1), err_msg=repr(case))


@pytest.mark.slow("draws a case of every operator")
@pytest.mark.parametrize("name", sorted(name for name in GENERATORS if "_update" not in name))
def test_any_operator_can_follow_a_product(name):
    check(name, "bfloat16")
    if name in WIDEST or is_as_given(name):
        check(name, "float16")
