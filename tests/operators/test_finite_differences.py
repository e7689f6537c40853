"""Every operator's compiled backward pass against central differences of its forward pass, in float64."""

import numpy as np
import pytest

import graphc as mx
from graphc._ir import evaluate
from graphc._ops import REGISTRY
from graphc._ops.operator import attributes_of
from operator_cases import GENERATORS, NOT_DIFFERENTIABLE, draw_case
from passes import training_pass

BUILT_IN = {kind for kind in REGISTRY.values() if kind.__module__.startswith("graphc.")}
DIFFERENTIABLE = sorted(GENERATORS.keys() - NOT_DIFFERENTIABLE.keys())


def draws_of(name):
    """More attributes need more draws."""
    return 1 + min((len(attributes_of(REGISTRY[name])) + 1) // 2, 4)


def test_every_operator_is_checked_or_listed_as_not_differentiable():
    assert not [name for name in GENERATORS if name not in REGISTRY]
    assert not sorted(kind.name for kind in BUILT_IN - {REGISTRY[name] for name in GENERATORS})


def bind(case):
    symbol, arrays = case.symbol(), case.arrays(np.float64)
    bound = {name: mx.nd.array(x, dtype=x.dtype) for name, x in arrays.items()}
    grads = {name: mx.nd.full(arrays[name].shape, np.nan, dtype=np.float64) for name in case.differentiated()}
    args, states = (
        {name: bound[name] for name in names} for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    executor = symbol.bind(mx.cpu(), args, grads, aux_states=states)

    def forward(values):
        for name, x in values.items():
            bound[name][:] = x
        mx.random.seed(0)
        return [output.asnumpy() for output in executor.forward(is_train=True)]

    return executor, arrays, forward


def check_gradients(name, seed):
    case, rng = draw_case(name, seed), np.random.default_rng(seed)
    executor, arrays, forward = bind(case)
    heads = [
        (rng.standard_normal(y.shape) * (y.dtype.kind == "f" and i in (case.live_outputs or [i]))).astype(y.dtype)
        for i, y in enumerate(forward(arrays))
    ]
    executor.backward([mx.nd.array(head, dtype=head.dtype) for head in heads])
    grads = {variable: executor.grad_dict[variable].asnumpy() for variable in case.differentiated()}

    def objective(values):
        outputs = forward(values)
        if case.objective:
            return case.objective(list(values.values()), outputs, heads)
        return sum(np.sum(y.astype(np.float64) * head) for y, head in zip(outputs, heads, strict=True))

    size, step = abs(objective(arrays)), case.step
    for variable, grad in grads.items():
        # A slope in a random direction weighs every element, so one wrong element shows.
        for direction in rng.standard_normal((3, *grad.shape)):
            above, below = (objective(arrays | {variable: arrays[variable] + h * direction}) for h in (step, -step))
            tolerance = 1e-6 * np.linalg.norm(grad) + 1e-8 * max(size, 1)
            assert np.sum(grad * direction) == pytest.approx((above - below) / (2 * step), rel=0, abs=tolerance), (
                f"the gradient of {variable} in {case}"
            )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradient_matches_finite_differences(name):
    check_gradients(name, 0)


@pytest.mark.slow(reason="compiles each operator several times")
@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if draws_of(name) > 1])
def test_gradient_matches_with_other_attributes(name):
    for seed in range(1, draws_of(name)):
        check_gradients(name, seed)


@pytest.mark.parametrize("name", sorted(NOT_DIFFERENTIABLE))
def test_an_operator_listed_as_not_differentiable_passes_no_gradient(name):
    case = draw_case(name, 0)
    symbol, arrays = case.symbol(), case.arrays(np.float32)
    floats = {key for key in symbol.list_arguments() if arrays[key].dtype.kind == "f"}
    graph, inputs = training_pass(symbol, arrays, floats)
    assert not any(grad.any() for grad in evaluate(list(graph.stages.get("backward", {}).values()), inputs))
