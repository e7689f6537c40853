"""Each operator on the tape, against the plain interpreter on the graph that executors compile.

`tests/operators` holds that graph to finite differences. Here an eager call's shortcuts must not change it.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphc as mx
from graphc import autograd, nd
from graphc._ir import interpret
from graphc._network.lowering import gradient_key, head_key, output_key, variable_key
from graphc.ndarray import _calls
from graphc.ndarray._layout import ChannelsLast
from graphc_runtime import recycling
from operator_cases import GENERATORS, NOT_DIFFERENTIABLE, draw_case
from passes import training_pass


def check(name, seed, store=lambda array: array):
    case = draw_case(name, seed)
    symbol, arrays, wanted = case.symbol(), case.arrays(np.float64), case.differentiated()
    if len(symbol._network.steps) != 1 or symbol._network.may_ask:
        return
    ((node, operator, _),) = symbol._network.steps
    graph, inputs = training_pass(symbol, arrays, wanted)
    want = interpret(graph, inputs)

    given = {key: store(nd.array(x, dtype=x.dtype)) for key, x in arrays.items()}
    for key in wanted:
        given[key].attach_grad()
    with pytest.MonkeyPatch.context() as patch, autograd.record():
        patch.setattr(mx._seeds, "next_key", lambda: inputs["key"])
        patch.setattr(recycling, "SMALLEST", 64)  # So that small images are dropped from the tape too.
        outputs = list(_calls.invoke(operator, [given[entry.name] for entry in node.inputs], mx.cpu()))
    close = {"rtol": 1e-5, "atol": 1e-6, "err_msg": repr(case), "strict": True}
    for position, output in enumerate(outputs):
        assert_allclose(output.asnumpy(), want[output_key(position)], **close)
        assert not any(np.shares_memory(output._held.array, x._held.array) for x in given.values())
    if wanted:
        heads = [nd.array(head, dtype=head.dtype) for head in (inputs[head_key(i)] for i in range(len(outputs)))]
        autograd.backward(outputs, heads)
    for key in wanted:
        assert_allclose(given[key].grad.asnumpy(), want[gradient_key(key)], **close)
    for key in arrays.keys() - symbol._network.states:
        assert_allclose(given[key].asnumpy(), inputs[variable_key(key)], **close)


@pytest.mark.slow("draws a case of every operator")
@pytest.mark.parametrize("name", sorted(GENERATORS.keys() - {"lamb_update_phase2"}))  # Its case is for float32.
def test_a_recorded_call_matches_its_graph(name):
    check(name, 0)


def channels_last(array):
    if array.ndim > 2:
        values, array._held = array.asnumpy(), ChannelsLast(array.shape, np.dtype(array.dtype))
        array._held.array[...] = values
    return array


@pytest.mark.parametrize("name", ["BatchNorm", "Concat", "Deconvolution", "Pad", "UpSampling", "broadcast_mul"])
def test_inputs_may_be_channels_last(name, eager_mode):
    check(name, 0, channels_last)


NO_SECOND_ORDER = {"CTCLoss", "Custom", "_contrib_SparseEmbedding"}


@pytest.mark.slow("draws a case of every operator")
@pytest.mark.parametrize("name", sorted(GENERATORS.keys() - NOT_DIFFERENTIABLE.keys() - NO_SECOND_ORDER))
def test_a_second_derivative_matches_finite_differences(name):
    case = draw_case(name, 0)
    network, arrays, wanted = case.symbol()._network, case.arrays(np.float64), case.differentiated()
    if len(network.steps) != 1 or network.may_ask or case.objective or not wanted:
        pytest.skip("its case is not one operator whose gradient is its derivative")
    ((node, operator, _),) = network.steps
    directions = {key: np.random.default_rng(1).standard_normal(arrays[key].shape) for key in wanted}

    def weighted_sum(parts):
        return sum((x * nd.array(np.cos(np.arange(x.size)), dtype=x.dtype).reshape(x.shape)).sum() for x in parts)

    def penalty(step):
        moved = arrays | {key: arrays[key] + step * directions[key] for key in wanted}
        given = {key: nd.array(x, dtype=x.dtype) for key, x in moved.items()}
        for key in wanted:
            given[key].attach_grad()
        mx.random.seed(0)
        with autograd.record():
            outputs = enumerate(_calls.invoke(operator, [given[entry.name] for entry in node.inputs], mx.cpu()))
            live = [nd.sin(y) for i, y in outputs if i in (case.live_outputs or [i]) and y.dtype is np.float64]
            if not live:
                pytest.skip("its case has no float64 output")
            result = weighted_sum(autograd.grad(weighted_sum(live), [given[key] for key in wanted], create_graph=True))
        result.backward()
        return result.asscalar(), sum((given[key].grad.asnumpy() * directions[key]).sum() for key in wanted)

    difference = (penalty(case.step)[0] - penalty(-case.step)[0]) / (2 * case.step)
    assert penalty(0)[1] == pytest.approx(difference, rel=1e-4, abs=1e-4), case
