"""Loops, branches, routines and host calls, against plain Python."""

import numpy as np
import pytest

from graphc._ir import Graph, Routine, composites, control, evaluate, gradients, host_call, prim
from graphc._program import compile_graph, instantiate
from graphc.base import MXNetError
from graphc_kernels import expr
from graphc_runtime import Tensor
from guarded import assert_matches_interpreter, run_guarded


def run(results, **inputs):
    """Compiled and interpreted alike."""
    graph = Graph({"run": {f"out{i}": x for i, x in enumerate(results)}})
    program = assert_matches_interpreter(graph, inputs)
    outputs = {name: np.zeros(x.shape, x.dtype) for name, x in graph.stages["run"].items()}
    return list(run_guarded(program, inputs, outputs).values())


def placeholders(**arrays):
    return [prim.placeholder(name, array.shape, array.dtype) for name, array in arrays.items()]


@pytest.mark.parametrize(("reverse", "last"), [(False, None), (True, None), (False, 2)])
def test_a_loop_computes_a_recurrence(reverse, last):
    rng = np.random.default_rng(0)
    inputs = {"xs": rng.normal(size=(6, 2, 5)), "w": rng.normal(size=(5, 5)), "h": rng.normal(size=(2, 5))}
    xs, w, h = placeholders(**inputs)

    def turn(position, carries, items):
        new = prim.tanh(prim.matmul(carries[0], w) + items[0])
        return control.Turn([new], [new * 2], None if last is None else position < last)

    finished = control.loop(turn, 6, [h], [xs], reverse=reverse)
    state, stack = inputs["h"], np.zeros((6, 2, 5))
    for t in range(6 if last is None else last + 1)[:: -1 if reverse else 1]:
        state = np.tanh(state @ inputs["w"] + inputs["xs"][t])
        stack[t] = state * 2
    for got, want in zip(run([*finished.carries, *finished.stacks], **inputs), (state, stack), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)


def test_nested_loops_have_first_and_second_derivatives():
    inputs = {"x": np.random.default_rng(1).normal(size=(3, 4))}
    (x,) = placeholders(**inputs)

    def outer(position, carries, items):
        def inner(_, held, numbers):
            return control.Turn([composites.sigmoid(held[0] * numbers[0] + prim.reduce_sum(x * x, (0, 1)) * 0.1)])

        (new,), _ = control.loop(inner, 4, carries, items, reverse=True)
        return control.Turn([new], [new * items[0]], position < 1)

    (state,), (stack,) = control.loop(outer, 3, [prim.constant(0.5)], [x])
    loss = state + prim.reduce_sum(stack * stack, (0, 1))
    for _ in range(2):
        (grad,) = gradients([loss], [prim.constant(1.0)], [x])
        steps = np.eye(12).reshape(12, 3, 4) * 1e-6
        ends = [[evaluate([loss], {"x": inputs["x"] + sign * step})[0] for sign in (1, -1)] for step in steps]
        np.testing.assert_allclose(run([grad], **inputs)[0].ravel(), np.subtract(*np.array(ends).T) / 2e-6, atol=1e-7)
        loss = prim.reduce_sum(grad * grad, (0, 1))


def test_a_loop_of_no_turns_gives_its_carries_back():
    inputs = {"xs": np.zeros((0, 3)), "h": np.arange(3.0)}
    xs, h = placeholders(**inputs)
    finished = control.loop(lambda _, carries, items: control.Turn([carries[0] + items[0]], items), 0, [h], [xs])
    state, stack = run([*finished.carries, *finished.stacks], **inputs)
    assert (state.tolist(), stack.shape) == ([0, 1, 2], (0, 3))


def test_the_side_not_taken_cannot_spoil_the_gradient():
    inputs = {"x": np.array(-4.0)}
    (x,) = placeholders(**inputs)
    (y,) = control.branch(x > 0, lambda xs: [prim.sqrt(xs[0])], lambda xs: [xs[0] * 3], [x])
    assert run([y, *gradients([y], [prim.constant(1.0)], [x])], **inputs) == [-12, 3]


def insertion_sort(x):
    rows, columns = x.shape
    r = Routine("sort", parallel=rows)
    data, out, work = r.input(x), r.output(x.shape, x.dtype), r.scratch([columns], x.dtype)
    with r.loop(columns) as i:
        place = r.variable(i)
        with r.loop(i):
            r.leave_if(work[place.get() - 1] <= data[r.index, i])
            work[place.get()] = work[place.get() - 1]
            place.set(place.get() - 1)
        work[place.get()] = data[r.index, i]
    with r.loop(columns) as i, r.when(work[i] > 0):
        out[r.index, i] = expr.apply("log", work[i])
    return r.results()[0]


def test_a_routine_runs_its_statements_in_order():
    data = np.random.default_rng(2).normal(size=(7, 5)).astype(np.float32)
    (x,) = placeholders(x=data)
    (got,) = run([insertion_sort(prim.transpose(x, (1, 0)) * 2) + 1], x=data)
    ordered = np.sort(data.T * 2)
    np.testing.assert_allclose(got, np.log(np.where(ordered > 0, ordered, 1)) + 1, atol=1e-6)


def test_a_routine_stays_inside_its_arrays():
    r = Routine("wild")
    data, out = r.input(prim.placeholder("x", (3,), "int64")), r.output([2], "int64")
    out[data[0]] = data[data[1]]
    assert run(r.results(), x=np.array([10**15, -(10**15), 5]))[0].tolist() == [0, 10**15]


def test_a_routine_has_no_gradient_of_its_own():
    x = prim.placeholder("x", (2, 3), "float32")
    with pytest.raises(MXNetError, match="no gradient"):
        gradients([insertion_sort(x)], [x], [x])


def test_a_host_call_runs_between_kernels_and_may_raise():
    def count_calls(state, inputs, outputs):
        state["calls"] = state.get("calls", 0) + 1
        if state["calls"] == 2:
            raise KeyError("from Python")
        outputs[0][...] = inputs[0].sum(axis=0) * state["calls"]

    x = prim.placeholder("x", (2, 3), "float32")
    (y,) = host_call("sum", count_calls, [x + 1], [((3,), "float32")])
    tensors = {"x": Tensor.zeros((2, 3), "float32"), "y": Tensor.zeros((3,), "float32")}
    instance = instantiate(compile_graph(Graph({"run": {"y": y * 10}})), tensors)
    instance.run("run")
    assert tensors["y"].array.tolist() == [20] * 3
    with pytest.raises(KeyError, match="from Python"):
        instance.run("run")
    instance.run("run")
    assert tensors["y"].array.tolist() == [60] * 3
