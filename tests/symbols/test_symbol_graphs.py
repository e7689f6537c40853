"""Building graphs, looking into them, and inference."""

import copy
import pickle
import threading

import numpy as np
import pytest

import graphc as mx

sym = mx.sym
x, y = sym.var("x"), sym.var("y")


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def network():
    hidden = sym.BatchNorm(sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv"), name="bn")
    return sym.SoftmaxOutput(sym.FullyConnected(hidden, num_hidden=2, no_bias=True), name="softmax")


def test_listings_are_depth_first():
    net = network()
    learned = ["conv_weight", "conv_bias", "bn_gamma", "bn_beta"]
    assert net.list_arguments() == ["data", *learned, "fullyconnected0_weight", "softmax_label"]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"] == net.list_inputs()[5:7]
    assert net.get_internals()["conv_output"].list_arguments() == ["data", *learned[:2]]
    assert net.get_children().list_outputs() == ["fullyconnected0_output", "softmax_label"]
    assert x.get_children() is None


def test_automatic_names():
    made = [x + y, x + y, 2 - x, np.float32(2) * x, x > 1, x.sum(), sym.concat(x, y), sym.Concat(x, y)]
    expected = "_plus0 _plus1 _rminusscalar0 _mulscalar0 _greater_scalar0 sum0 concat0 concat1"
    assert [symbol.name for symbol in made] == expected.split()
    with mx.name.Prefix("p_"):
        assert [sym.relu(x).name, sym.relu(x, name="own").name, sym.var("v").name] == ["p_relu0", "p_own", "v"]


def test_scopes_belong_to_their_thread():
    made = []
    with mx.name.Prefix("p_"), mx.AttrScope(__mine__="1"):
        thread = threading.Thread(target=lambda: made.append(sym.relu(x, name="r")))
        thread.start()
        thread.join()
    assert (made[0].name, made[0].list_attr()) == ("r", {})


def test_attributes():
    with mx.AttrScope(lr_mult="2", __stage__="outer"), mx.AttrScope(__stage__="inner"):
        weight = sym.var("w", shape=(3, 0), dtype="float16", lr_mult=0.5, __note__=1)
        layer = sym.FullyConnected(x, weight, num_hidden=3, name="fc", attr={"__stage__": "own"})
    declared = {"__shape__": "(3, 0)", "__dtype__": "2", "__lr_mult__": "0.5", "lr_mult": "0.5"}
    assert weight.list_attr() == {**declared, "__note__": "1", "__stage__": "inner"}
    assert [layer.attr(key) for key in ("num_hidden", "lr_mult", "__stage__", "absent")] == ["3", "2", "own", None]
    assert layer.attr_dict()["fc_bias"]["__lr_mult__"] == "2"
    assert sym.var("later").list_attr() == {}


def test_groups_and_indexing():
    group = sym.Group([x.split(2, name="half"), y])
    assert (len(group), group.name, group[-1].name, group["half_output1"].name) == (3, None, "y", "half")
    assert group[1:].list_outputs() == ["half_output1", "y"]
    with pytest.raises(IndexError):
        group[3]
    with pytest.raises(ValueError, match="did you mean 'half_output1'"):
        group["half_outptu1"]
    with pytest.raises(mx.MXNetError, match="data is a group of 3 outputs"):
        sym.relu(group)


def test_composition_shares_parameters_and_changes_nothing():
    tower = sym.FullyConnected(sym.var("input"), num_hidden=2, name="fc")
    twins = sym.Group([tower(input=x, name="left"), tower(y, name="right")])
    assert twins.list_arguments() == ["x", "fc_weight", "fc_bias", "y"]
    assert twins.list_outputs() == ["left_output", "right_output"]
    assert (tower.name, tower.list_arguments()[0]) == ("fc", "input")


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda symbol: pickle.loads(pickle.dumps(symbol))])
def test_copies_are_equal_and_independent(clone):
    net = network()
    other = clone(net)
    assert other.tojson() == net.tojson()
    other._set_attr(__note__="mine")
    assert net.attr("__note__") is None


def test_inference_forwards():
    args, outputs, states = network().infer_shape(data=(5, 3, 6, 7))
    assert args == [(5, 3, 6, 7), (4, 3, 3, 3), (4,), (4,), (4,), (2, 80), (5,)]
    assert (outputs, states) == ([(5, 2)], [(4,), (4,)])
    args, outputs, _ = network().infer_type(data="float16")
    assert (args[1], args[3], outputs) == (np.float16, np.float32, [np.float16])


def test_inference_backwards_and_in_part():
    inner = sym.Convolution(x.relu(), kernel=(3, 3), num_filter=2, no_bias=True, name="c").transpose((0, 2, 3, 1))
    assert (inner + y).infer_shape(y=(5, 4, 6, 2), c_weight=(2, 7, 3, 3))[0][0] == (5, 7, 6, 8)
    assert (sym.concat(x, y) * sym.var("w", shape=(3, 9))).infer_shape(x=(0, 4))[0] == [(3, 4), (3, 5), (3, 9)]
    dense = sym.FullyConnected(x, num_hidden=3)
    assert dense.infer_shape_partial(x=(0, 6)) == ([(0, 6), (3, 6), (3,)], [(0, 3)], [])
    assert dense.infer_shape_partial() == ([(), (), ()], [()], [])
    with pytest.warns(UserWarning, match="'x'"):
        assert dense.infer_shape(x=(0, 6)) == (None, None, None)


def test_a_long_graph_needs_no_recursion():
    state, weight, states = sym.zeros((0, 2)), sym.var("w"), []
    for _ in range(2000):
        state = sym.FullyConnected(state, weight, num_hidden=2, no_bias=True)
        states.append(state)
    # The batch is known only at the far end, and must travel back along the whole chain.
    net = pickle.loads(pickle.dumps(copy.deepcopy(sym.Group([sym.concat(*states, dim=0), state + x]))))
    assert net.infer_shape(x=(3, 2))[1] == [(6000, 2), (3, 2)]


def test_a_shape_error_names_the_node_the_line_the_values_and_the_fix():
    total = sym.elemwise_add(x, y, name="total")
    with pytest.raises(mx.MXNetError) as caught:
        total.infer_shape(x=(2, 3), y=(1, 3))
    for part in ["'total'", __file__, "total = sym.elemwise_add(", "'x' (2, 3)", "'y' (1, 3)", "use broadcast_add"]:
        assert part in str(caught.value)


def test_a_type_error_does_too():
    with pytest.raises(mx.MXNetError, match=r"(?s)'_mul0'.*astype.*'x' float32.*'y' int32.*\(x \* y\)"):
        (x * y).infer_type(x="float32", y="int32")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_hiden": 3}, "did you mean 'num_hidden'"),
        ({}, "num_hidden is missing"),
        ({"num_hidden": 2.5}, "num_hidden is '2.5', but must be int"),
        ({"num_hidden": 0}, "at least 1"),
        ({"num_hidden": y}, "num_hidden is an attribute"),
        ({"num_hidden": 3, "no_bias": True, "bias": y}, "takes no bias"),
        ({"num_hidden": 3, "weight": np.ones(3)}, "weight must be of type Symbol, not ndarray"),
    ],
)
def test_an_attribute_error_names_the_node_and_the_line(arguments, message):
    with pytest.raises(mx.MXNetError, match=rf"(?s)FullyConnected 'fc'.*{message}.*\*\*arguments"):
        sym.FullyConnected(x, name="fc", **arguments)


@pytest.mark.parametrize(
    ("symbol", "shape", "message"),
    [
        (x.reshape((5, -1)), (2, 3), "6 elements"),
        (x.reshape((2, 2)), (2, 3), "6 elements"),
        (x.reshape((0, 0, 0)), (2, 3), "more axes"),
        (x.reshape((-4, 2)), (2, 3), "followed by two"),
        (x.sum(axis=2), (2, 3), "from -2 to 1"),
        (x.softmax(axis=-3), (2, 3), "from -2 to 1"),
        (x.split(2), (2, 3), "does not divide"),
        (x.slice_axis(1, 2, 4), (2, 3), "no range within"),
        (sym.Convolution(x, kernel=(5, 5), num_filter=1), (1, 1, 4, 9), "spans 5 .* only 4"),
        (sym.Pooling(x, kernel=(2, 2)), (2, 3, 4), "must have 4 axes"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(symbol, shape, message):
    with pytest.raises(mx.MXNetError, match=message):
        symbol.infer_shape(x=shape)


def test_misuse_is_refused():
    with pytest.raises(mx.MXNetError, match="did you mean 'data'"):
        network().infer_shape(dta=(1, 2))
    with pytest.raises(mx.MXNetError, match="must be a variable"):
        sym.BatchNorm(x, moving_mean=y * 2)
    with pytest.raises(TypeError, match="no truth value"):
        bool(x == y)
    with pytest.raises(TypeError, match="bind the array"):
        x + np.ones(2)
