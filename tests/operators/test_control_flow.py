"""Loops and branches in graphs and files, and sizes that depend on data."""

import copy
import json
import pickle

import numpy as np
import pytest

import graphc as mx
from directional import assert_matches, bound
from graphc._network import reading

x, s, w = map(mx.sym.var, "xsw")
foreach, while_loop, cond = mx.sym.contrib.foreach, mx.sym.contrib.while_loop, mx.sym.contrib.cond


def normal(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def scan():
    shared = w * 2

    def body(item, states):
        new = mx.sym.tanh(mx.sym.dot(states[0], shared) + item)
        return [new, item], [new]

    outputs, states = foreach(body, x, [s])
    return mx.sym.Group(outputs + states)


def scan_in_numpy(x, s, w):
    return [np.stack([s := np.tanh(s @ (w * 2) + item) for item in x]), x, s]


def test_foreach_at_several_sizes_and_after_saving():
    symbol = scan()
    assert symbol.list_arguments() == ["x", "s", "w"]
    again = [symbol, mx.sym.load_json(symbol.tojson()), pickle.loads(pickle.dumps(symbol)), copy.copy(symbol)]
    for form, steps in zip(again, (4, 4, 6, 1), strict=True):
        assert form.tojson() == symbol.tojson()
        assert_matches(form, scan_in_numpy, normal(x=(steps, 2, 3), s=(2, 3), w=(3, 3)), "xsw")


def test_shapes_of_states_and_of_weights_in_a_body_are_deduced():
    def body(item, state):
        new = mx.sym.FullyConnected(item, num_hidden=5, name="fc") + state
        return new, new

    outputs, _ = foreach(body, x, mx.sym.zeros((0, 5)))
    assert outputs.infer_shape(x=(7, 2, 3)) == ([(7, 2, 3), (5, 3), (5,)], [(7, 2, 5)], [])
    executor = outputs.simple_bind(mx.cpu(), "null", x=(7, 2, 3))
    assert executor.forward(fc_bias=np.ones(5))[0].asnumpy()[:, 1, 4].tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_unused_items_and_states_and_items_of_a_vector():
    outputs, states = foreach(lambda items, held: (items[0] * 2, [items[0]]), [x, w], [s])
    results = mx.sym.Group([outputs, *states]).eval(x=mx.nd.array([1, 2]), w=mx.nd.ones((2, 3)), s=mx.nd.ones(1))
    assert [result.asnumpy().tolist() for result in results] == [[[2], [4]], [2]]


@pytest.mark.parametrize("start", [0.0, 2.0, 9.0, -9.0])
def test_while_loop_stops_and_pads_with_zeros(start):
    def reference(x, s):
        held, stack = s, np.zeros((4, 3))
        for turn in range(int(np.clip(3 - start, 0, 4))):
            stack[turn], held = held * s, np.tanh(held + s)
        return [stack, held]

    # `s` both starts a variable and is read as it is.
    outputs, (_, last) = while_loop(lambda i, _: i < 3, lambda i, v: (v * s, [i + 1, mx.sym.tanh(v + s)]), [x, s], 4)
    symbol = mx.sym.load_json(mx.sym.Group([outputs, last]).tojson())
    assert_matches(symbol, reference, {"x": np.array([start]), **normal(s=3)}, "s")


def test_a_branch_in_a_loop_runs_and_differentiates_one_side():
    def body(item, state):
        return [], state + cond(item > 0, lambda: mx.sym.sqrt(item) * w, lambda: item)

    def reference(x, s, w):
        return [s + np.where(x > 0, np.sqrt(abs(x)) * w, x).sum()]

    assert_matches(foreach(body, x, s)[1], reference, normal(x=6, s=1, w=1), "xsw")


def test_random_numbers_are_new_on_each_turn_and_the_gradient_sees_the_same():
    def inner(row, _):
        return foreach(lambda item, _: (item * mx.sym.Dropout(w), []), row, [])[0], []

    executor = bound(foreach(inner, x, [])[0], {"x": np.ones((3, 3, 64)), "w": np.ones(64)}, "x")
    masks = executor.forward(is_train=True)[0].asnumpy()
    assert len(np.unique(masks.reshape(9, 64), axis=0)) == 9
    executor.backward(np.ones(masks.shape))
    np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), masks)


def test_batch_norm_in_a_body_updates_its_statistics_on_each_turn():
    outputs, _ = foreach(lambda item, _: (mx.sym.BatchNorm(item, momentum=0.5, name="bn"), []), x, [])
    executor, data = outputs.simple_bind(mx.cpu(), x=(3, 4, 2)), normal(x=(3, 4, 2))["x"]
    mean = executor.arg_dict["bn_moving_mean"]  # MXNet lists it there, and so do the checkpoints that it wrote.
    executor.forward(x=data)
    assert not mean.asnumpy().any()
    executor.forward(is_train=True)
    executor.backward(np.ones(data.shape))
    np.testing.assert_allclose(mean.asnumpy(), [0.125, 0.25, 0.5] @ data.mean(1), atol=1e-6)


def test_a_loss_in_a_body_counts_even_behind_block_grad():
    outputs, _ = foreach(lambda item, _: (mx.sym.MakeLoss(item * item), []), x, [])
    executor = bound(mx.sym.BlockGrad(outputs), inputs := normal(x=(3, 2)), "x")
    executor.forward(is_train=True)
    executor.backward()
    np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), 2 * inputs["x"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: foreach(lambda item, state: ([], mx.sym.concat(item, state, dim=0)), x, s)[1], "each state back"),
        (lambda: foreach(lambda items, _: (items[0], []), [x, s], [])[0] + s, "equally long"),
        (lambda: cond(s > 0, lambda: x, lambda: x), "reduce it to one element"),
        (lambda: cond(s.sum(), lambda: x, lambda: s), "both branches"),
        (lambda: foreach(lambda item, state: (item, []), x, s), "takes 1 states, but returns 0"),
        (lambda: while_loop(lambda v: v, lambda v: ([], v), x), "max_iterations"),
        (lambda: foreach(lambda item, _: (mx.sym.contrib.boolean_mask(item, s), []), x, []), "depends on data"),
    ],
)
def test_misuse_is_explained(build, message):
    with pytest.raises(mx.MXNetError, match=message):
        build().infer_shape(x=(4, 3), s=(3,))


def nested(depth):
    def level(value, rest):
        return cond(s, lambda: level(value, rest - 1), lambda: value) if rest else value * 2

    return level(x, depth)


def test_nesting_up_to_the_limit_loads_and_infers():
    graph = json.loads(nested(32).tojson())
    assert mx.sym.load_json(json.dumps(graph)).infer_shape(x=(2,), s=(1,))[1] == [(2,)]
    with pytest.raises(mx.MXNetError, match="nested more than 32"):
        nested(33)
    deeper = {"nodes": [{"op": "_cond", "name": "c", "inputs": [], "subgraphs": [graph]}], "heads": [[0, 0]]}
    with pytest.raises(mx.MXNetError, match="deeper than the limit of 32"):
        mx.sym.load_json(json.dumps(deeper))


def test_limits_on_size_and_nodes(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(reading.MOST_BYTES + 1)
    with pytest.raises(mx.MXNetError, match=r"huge\.json: it is larger than the limit of 256 MiB"):
        mx.sym.load(tmp_path / "huge.json")
    with pytest.raises(mx.MXNetError, match="limit of 1,000,000 nodes"):
        mx.sym.load_json(json.dumps({"nodes": [{"subgraphs": [{"nodes": [0] * reading.MOST_NODES}]}]}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"op": "tanh"', '"op": "Mystery"', "does not support these operators: 'Mystery'"),
        ('"in_data_locs": "[2]"', '"in_data_locs": "[7]"', "each input of its body once"),
        ('"num_outputs": "3"', '"num_outputs": "2"', "num_outputs"),
        ('"num_args": "4"', '"num_args": "1"', "locations do not fit"),
        ('"subgraphs": [', '"subgraphs": [3, ', "list of graphs"),
        ('"op": "_foreach"', '"op": "relu"', "only a loop or a branch"),
        ('"op": "_foreach"', '"op": "_cond"', "_cond"),
    ],
)
def test_damaged_subgraphs_are_refused(old, new, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.sym.load_json(scan().tojson().replace(old, new))


def test_the_imperative_forms():
    contrib, one = mx.nd.contrib, mx.nd.ones(1)
    outputs, states = contrib.foreach(lambda item, held: (item + held[0], [held[0] * 2]), mx.nd.arange(3), [one])
    assert (outputs.asnumpy().tolist(), states[0].asscalar()) == ([[1], [3], [6]], 8)
    outputs, last = contrib.while_loop(lambda v: v < 3, lambda v: ([v * 10], v + 1), one, max_iterations=3)
    assert (outputs[0].asnumpy().tolist(), last.asscalar()) == ([[10], [20], [0]], 3)
    assert contrib.while_loop(lambda v: v < 0, lambda v: (v, v), one, 3)[0] == []
    assert contrib.cond(one - 1, lambda: "then", lambda: "else") == "else"


def test_boolean_mask_inside_a_graph_follows_the_data():
    kept = mx.sym.contrib.boolean_mask(x, s)
    layer = mx.sym.FullyConnected(kept, w, num_hidden=2, no_bias=True)
    symbol = mx.sym.Group([layer, mx.sym.contrib.boolean_mask(layer, kept.sum(axis=1) > 0).sum(axis=0)])
    inputs = normal(x=(9, 3), s=9, w=(2, 3))
    executor, data = symbol.simple_bind(mx.cpu(), x=(9, 3), s=(9,)), inputs["x"]
    for count in 4, 7, 7, 0, 9, 5:
        flags = np.random.default_rng(count).permutation(9) < count
        rows, total = executor.forward(is_train=True, **inputs | {"s": flags})
        expected, positive = data[flags] @ inputs["w"].T, data[flags].sum(axis=1) > 0
        np.testing.assert_allclose(rows.asnumpy(), expected, atol=1e-5)
        np.testing.assert_allclose(total.asnumpy(), expected[positive].sum(axis=0), atol=1e-5)
        executor.backward([np.ones((count, 2)), np.ones(2)])
        uses = flags * (1 + (data.sum(axis=1) > 0))
        np.testing.assert_allclose(
            executor.grad_dict["x"].asnumpy(), np.outer(uses, inputs["w"].sum(axis=0)), atol=1e-5
        )


def test_new_counts_share_one_program():
    executor, programs = mx.sym.contrib.boolean_mask(x, s, axis=1).simple_bind(mx.cpu(), "null", x=(2, 11)), set()
    for count in range(2, 11):
        assert executor.forward(s=np.arange(11) < count)[0].shape == (2, count)
        programs.add(executor._runners["inference"].instance.program)
    assert len(programs) == 2


def test_a_random_mask_is_counted_with_the_numbers_that_are_used():
    dropped = mx.sym.Dropout(x, mode="always")
    executor = bound(mx.sym.contrib.boolean_mask(dropped, dropped), {"x": np.ones(64)})
    assert all(set(executor.forward()[0].asnumpy()) == {2} for _ in range(4))


def test_a_count_that_does_not_fit_is_an_error_and_the_next_run_works():
    executor = (mx.sym.contrib.boolean_mask(x, s) + w).simple_bind(mx.cpu(), "null", x=(3,), w=(2,))
    with pytest.raises(mx.MXNetError, match="the data decided its size"):
        executor.forward(s=np.ones(3))
    assert executor.forward(x=np.arange(3), s=np.array([1, 0, 1]))[0].asnumpy().tolist() == [0, 2]


def test_boolean_mask_at_once():
    data = mx.nd.array([[1, 2], [3, 4], [5, 6]], dtype="int32")
    assert mx.nd.contrib.boolean_mask(data, mx.nd.array([0, -1, 0.5])).asnumpy().tolist() == [[3, 4], [5, 6]]
    assert mx.nd.contrib.boolean_mask(data, mx.nd.zeros(3)).shape == (0, 2)
