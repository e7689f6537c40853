"""Checking symbols: against expected values, against finite differences, and against each other."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc import ndarray as nd
from graphc import random
from graphc._exceptions import BadValueError
from graphc._network.arrays import by_name
from graphc.context import Context, current_context
from graphc.executor import Executor
from graphc.ndarray import NDArray
from graphc.symbol import Symbol
from graphc.test_utils._comparing import Tolerance, assert_almost_equal, default_numeric_eps, get_tols, to_numpy

Values: TypeAlias = Mapping[str, Any] | Sequence[Any]
"""Arrays by name, or in the order in which the symbol lists them."""


def _arrays(what: str, given: Values | None, names: Sequence[str], ctx: Context, dtype: Any) -> dict[str, NDArray]:
    """Copies. Numpy arrays take `dtype`, unless that is "asnumpy"."""
    if isinstance(given, Mapping) and (stray := given.keys() - set(names)):
        raise BadValueError(f"{what} has {sorted(stray)}, but the symbol's names are {list(names)}.")
    return {
        name: x.copy() if isinstance(x, NDArray) else nd.array(x, ctx, x.dtype if str(dtype) == "asnumpy" else dtype)
        for name, x in by_name(what, given, names).items()
    }


def _inputs(sym: Symbol, location: Values, aux: Values | None, ctx: Context, dtype: Any) -> tuple[Any, Any]:
    return (
        _arrays("location", location, sym.list_arguments(), ctx, dtype),
        _arrays("aux_states", aux, sym.list_auxiliary_states(), ctx, dtype),
    )


def _requests(grad_req: Any, names: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else by_name("grad_req", grad_req, names)


def _first_grads(args: Mapping[str, NDArray], stypes: Mapping[str, str] | None) -> dict[str, NDArray]:
    """Noise, which shows whether a gradient is written or added."""
    noise = {name: nd.array(np.random.normal(0, 0.01, x.shape), x.context, x.dtype) for name, x in args.items()}
    return {name: x.tostype((stypes or {}).get(name) or "default") for name, x in noise.items()}


def _assert_grad(name: str, request: str, got: Any, before: Any, expected: Any, *tolerances: Any, **more: Any) -> None:
    wanted = {"write": expected, "add": to_numpy(expected) + before, "null": before}[request]
    rtol, atol = get_tols(got, expected, *tolerances)
    assert_almost_equal(got, wanted, rtol, atol, (f"the gradient of {name}", "expected"), **more)


def simple_forward(sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any) -> Any:
    """Run on numpy arrays. Returns one numpy array, or a list for several outputs."""
    executor = sym.bind(ctx or current_context(), {name: nd.array(x) for name, x in inputs.items()})
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Values,
    expected: Values,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Values | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> list[NDArray]:
    """Assert that an inference pass on `location` gives `expected`, and return the outputs."""
    ctx = ctx or current_context()
    args, aux = _inputs(sym, location, aux_states, ctx, dtype)
    outputs, names = sym.bind(ctx, args, aux_states=aux).forward(), sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, output, values in zip(names, outputs, wanted, strict=False):
        assert_almost_equal(output, values, rtol, atol, (name, "expected"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Values,
    out_grads: Values | None,
    expected: Values,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Values | None = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: Mapping[str, str] | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> dict[str, NDArray]:
    """Assert that the head gradients `out_grads` give the arguments the gradients `expected`, and return those."""
    ctx, names = ctx or current_context(), sym.list_arguments()
    args, aux = _inputs(sym, location, aux_states, ctx, dtype)
    wanted = dict(expected) if isinstance(expected, Mapping) else dict(zip(names, expected, strict=False))
    grads, requests = _first_grads({name: args[name] for name in wanted}, grad_stypes), _requests(grad_req, names)
    before = {name: grad.asnumpy() for name, grad in grads.items()}
    executor = sym.bind(ctx, args, grads, requests, aux)
    executor.forward(is_train=True)
    executor.backward(out_grads)
    for name, grad in grads.items():
        _assert_grad(
            name, requests.get(name, "null"), grad, before[name], wanted[name], rtol, atol, equal_nan=equal_nan
        )
    return grads


def _slopes(
    executor: Executor, names: Sequence[str], weights: Sequence[Any], eps: float, is_train: bool
) -> dict[str, Array[np.float64]]:
    """Central differences of the weighted sum of the outputs. Every pass has the same states and random numbers."""
    states, draws = {name: x.copy() for name, x in executor.aux_dict.items()}, random.get_state()

    def total(name: str, values: Array[Any]) -> float:
        random.set_state(draws)
        executor.copy_params_from({}, states)
        outputs = executor.forward(is_train, **{name: values})
        return sum(float((x.asnumpy() * np.float64(w)).sum()) for x, w in zip(outputs, weights, strict=False))

    slopes = {}
    for name in names:
        values = executor.arg_dict[name].asnumpy()
        slopes[name] = np.zeros(values.shape)
        for place in np.ndindex(values.shape) if values.dtype.kind == "f" else ():
            centre, ends = values[place], []
            for step in eps / 2, -eps / 2:
                values[place] = centre + step
                ends.append((total(name, values), float(values[place])))
            slopes[name][place], values[place] = (ends[0][0] - ends[1][0]) / (ends[0][1] - ends[1][1] or eps), centre
        executor.arg_dict[name][:] = values
    return slopes


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: DTypeLike = np.float32,
) -> dict[str, Array[Any]]:
    """The gradient of the sum of the first output at `location`, by central differences of width `eps`."""
    executor.copy_params_from(location, aux_states)
    slopes = _slopes(executor, list(location), [1], eps, use_forward_train)
    return {name: slope.astype(dtype) for name, slope in slopes.items()}


def check_numeric_gradient(
    sym: Symbol,
    location: Values,
    aux_states: Values | None = None,
    numeric_eps: float | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Mapping[str, str] | Sequence[str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: DTypeLike = np.float32,
) -> None:
    """Assert that the gradients of a random weighting of the outputs match finite differences.

    `grad_nodes` lists the arguments to check, or gives each its `grad_req`; by default all are checked.
    """
    ctx = ctx or current_context()
    args, aux = _inputs(sym, location, aux_states, ctx, dtype)
    requests = grad_nodes if isinstance(grad_nodes, Mapping) else dict.fromkeys(grad_nodes or args, "write")
    grads = _first_grads({name: args[name] for name in requests}, grad_stype_dict)
    before = {name: grad.asnumpy() for name, grad in grads.items()}
    executor, draws = sym.bind(ctx, args, grads, requests, aux), random.get_state()
    states = {name: x.copy() for name, x in aux.items()}
    weights = [(np.random.random_sample(x.shape) + 0.1).astype(x.dtype) for x in executor.forward(use_forward_train)]
    executor.backward(weights)
    random.set_state(draws)
    executor.copy_params_from({}, states)
    for name, request in requests.items():
        eps = numeric_eps or default_numeric_eps().get(np.dtype(args[name].dtype), 1)
        slope = _slopes(executor, [name], weights, eps, use_forward_train)[name].astype(args[name].dtype)
        random.set_state(draws)
        _assert_grad(name, request, grads[name], before[name], slope, rtol, atol)


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of `N` passes, "forward" or "whole", on `location` or on noise of the shapes in `kwargs`."""
    if typ not in ("whole", "forward"):
        raise BadValueError(f"typ is {typ!r}; use 'whole' or 'forward'.")
    shapes = kwargs if location is None else {name: x.shape for name, x in location.items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes)
    executor.copy_params_from(location or {name: np.random.randn(*x.shape) for name, x in executor.arg_dict.items()})
    times = []
    for _ in range(N + 1):  # The first compiles.
        outputs = executor.forward(is_train=typ == "whole")
        if typ == "whole":
            executor.backward(outputs)
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / N


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: DTypeLike = np.float64,
) -> Mapping[str, Any]:
    """Assert that bindings agree in outputs and gradients. Each entry of `ctx_list` has the arguments of `simple_bind`.

    Arguments not in `arg_params` are noise of the size `scale`. The reference, which is returned, is `ground_truth` or
    else what the binding with the widest output gives. Without `raise_on_err`, differences are printed.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    executors = [x.simple_bind(grad_req=grad_req, **options) for x, options in zip(symbols, ctx_list, strict=True)]

    def noise(shape: tuple[int, ...]) -> Array[Any]:
        drawn = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.standard_normal(shape)
        return (scale * drawn).astype(rand_type)

    values = {name: noise(x.shape) for name, x in executors[0].arg_dict.items()} | dict(arg_params or {})
    coarsest = min((np.dtype(executor.outputs[0].dtype) for executor in executors), key=lambda dtype: dtype.itemsize)
    heads = [np.random.uniform(-1, 1, x.shape).astype(coarsest) for x in executors[0].outputs]
    results, draws = [], random.get_state()
    for executor in executors:
        random.set_state(draws)
        for name, value in {**values, **(aux_params or {})}.items():
            {**executor.arg_dict, **executor.aux_dict}[name][:] = value
        outputs = executor.forward(is_train=grad_req != "null")
        executor.backward(heads)
        grads = {name: grad for name, grad in executor.grad_dict.items() if grad is not None}
        results.append(dict(zip(symbols[0].list_outputs(), outputs, strict=True)) | grads)
    widths = [np.dtype(executor.outputs[0].dtype).itemsize for executor in executors]
    truth = results[int(np.argmax(widths))] if ground_truth is None else ground_truth
    for position, result in enumerate(results):
        for name in (name for name in result if name in truth):
            try:
                assert_almost_equal(result[name], truth[name], rtol, atol, (f"{name} {position}", "truth"), equal_nan)
            except AssertionError as error:
                if raise_on_err:
                    raise
                print(error)
    return truth
