"""Operators that users add: in Python with CustomOp, and from other operators with define."""

import numpy as np
import pytest

import graphc as mx
from directional import assert_matches, bound
from graphc._ops import REGISTRY

x, w = mx.sym.var("x"), mx.sym.var("w")
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _forget_definitions():
    before = set(REGISTRY)
    yield
    for name in REGISTRY.keys() - before:
        del REGISTRY[name]
        for module in mx.sym, mx.nd:
            vars(module).pop(name, None)


class Scale(mx.operator.CustomOp):
    def __init__(self, log, factor):
        self.log, self.factor = log, factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.kept = in_data
        self.assign(out_data[0], req[0], in_data[0] * in_data[1] * self.factor)
        self.assign(out_data[1], req[1], in_data[0].asnumpy().sum(axis=0))
        aux[0][:] += 1

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.log.append(req)
        self.assign(in_grad[0], req[0], out_grad[0] * self.kept[1] * self.factor + out_grad[1])
        self.assign(in_grad[1], req[1], (out_grad[0] * self.kept[0]).sum(axis=0) * self.factor)


@pytest.fixture
def log():
    entries = []

    @mx.operator.register("scale")
    class ScaleProp(mx.operator.CustomOpProp):
        def __init__(self, factor="1"):
            super().__init__()
            self.factor = float(factor)

        def list_arguments(self):
            return ["data", "weight"]

        def list_outputs(self):
            return ["data", "total"]

        def list_auxiliary_states(self):
            return ["calls"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0][1:]], [in_shape[0], in_shape[0][1:]], [[1]]

        def create_operator(self, ctx, in_shapes, in_dtypes):
            entries.append(in_shapes)
            return Scale(entries, self.factor)

    return entries


def test_a_custom_operator_in_a_graph(log):
    net = mx.sym.load_json(mx.sym.Custom(x, factor=3, op_type="scale", name="s").tojson())
    names = net.list_arguments(), net.list_outputs(), net.list_auxiliary_states()
    assert names == (["x", "s_weight"], ["s_data", "s_total"], ["s_calls"])
    for rows in 2, 5, 5:
        log.clear()
        data, weight, head = rng.normal(size=(rows, 3)), rng.normal(size=3), rng.normal(size=(rows, 3))
        executor = net.simple_bind(mx.cpu(), {"x": "add", "s_weight": "null"}, x=(rows, 3))
        np.testing.assert_allclose(executor.forward(x=data, s_weight=weight)[0].asnumpy(), data * weight * 3, rtol=1e-5)
        for _ in range(3):
            executor.forward(is_train=True)
            executor.backward([head, np.ones(3)])
        np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), 3 * (head * weight * 3 + 1), atol=1e-5)
        assert executor.aux_dict["s_calls"].asscalar() == 4
        assert log == [[[rows, 3], [3]], *[["add", "null"]] * 3]  # One instance serves all of an executor's passes.


def test_a_custom_operator_at_once(log):
    calls = mx.nd.zeros(1)
    scaled, total = mx.nd.Custom(mx.nd.ones((2, 2)), weight=mx.nd.array([1, 2]), calls=calls, op_type="scale")
    assert (scaled.asnumpy().tolist(), total.asnumpy().tolist(), calls.asscalar()) == ([[1, 2]] * 2, [2, 2], 1)


def test_a_custom_operator_in_a_loop(log):
    outputs, _ = mx.sym.contrib.foreach(
        lambda item, _: (mx.sym.Custom(item, w, op_type="scale", name="s")[0], []), x, []
    )
    inputs = {"x": rng.normal(size=(4, 2, 3)), "w": rng.normal(size=3), "s_calls": np.zeros(1)}
    assert_matches(outputs, lambda x, w, s_calls: [x * w], inputs, "xw")
    executor = bound(outputs, inputs)
    executor.forward()
    assert executor.arg_dict["s_calls"].asscalar() == 4


def test_a_custom_loss_needs_no_head_gradient_and_its_errors_reach_the_caller():
    class Loss(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            if not is_train:
                raise KeyError("mine")

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], in_data[0] + 1)

    @mx.operator.register("loss")
    class LossProp(mx.operator.CustomOpProp):
        def __init__(self):
            super().__init__(need_top_grad=False)

        def create_operator(self, ctx, in_shapes, in_dtypes):
            return Loss()

    executor = bound(mx.sym.Custom(data=x * 2, op_type="loss"), {"x": np.arange(3.0)}, "x")
    with pytest.raises(KeyError, match="mine"):
        executor.forward()
    executor.forward(is_train=True)
    executor.backward()
    assert executor.grad_dict["x"].asnumpy().tolist() == [2, 6, 10]


def test_misused_custom_operators_are_explained(log):
    with pytest.raises(mx.MXNetError, match=r"registered as 'scal' \(did you mean 'scale'"):
        mx.sym.Custom(x, op_type="scal")
    with pytest.raises(mx.MXNetError, match="unexpected keyword argument 'factr'"):
        mx.sym.Custom(x, op_type="scale", factr=2)
    with pytest.raises(mx.MXNetError, match=r"weight has shape \(4,\), but must have shape \(3,\)"):
        mx.sym.Custom(x, w, op_type="scale").infer_shape(x=(2, 3), w=(4,))


def test_a_defined_operator_works_and_fuses_like_a_built_in_one():
    @mx.operator.define("swish")
    def swish(data, beta=1.0):
        """A smooth ReLU."""
        return data * mx.sym.sigmoid(data * beta)

    data = rng.normal(size=(4, 5))
    net = mx.sym.load_json(mx.sym.swish(x + 1, beta=2, name="act").tojson())
    assert net.list_outputs() == ["act_output"]
    assert "A smooth ReLU" in mx.sym.swish.__doc__
    assert_matches(net, lambda x: [(x + 1) / (1 + np.exp(-2 * (x + 1)))], {"x": data}, "x")
    assert "forward: 1 kernels" in bound(net * 3, {"x": data}).debug_str()
    for function in swish, mx.nd.swish:
        np.testing.assert_allclose(function(mx.nd.array(data)).asnumpy(), data / (1 + np.exp(-data)), rtol=1e-5)


def test_a_defined_operator_with_weights_states_and_several_outputs():
    @mx.operator.define("block")
    def block(data, weight, gamma, beta, mean, variance, *, units: int):
        hidden = mx.sym.FullyConnected(data, weight, num_hidden=units, no_bias=True)
        return hidden, mx.sym.BatchNorm(hidden, gamma, beta, mean, variance, momentum=0)

    executor = block(x, units=2, name="b").simple_bind(mx.cpu(), x=(4, 3))
    executor.forward(is_train=True, x=np.ones((4, 3)), b_weight=np.ones((2, 3)))
    assert executor.aux_dict["b_mean"].asnumpy().tolist() == [3, 3]


def test_a_stated_gradient_replaces_the_derived_one():
    def gradient(grad, output, data, other, scale):
        return grad[0] * scale + grad[1] * output[1], None

    @mx.operator.define("pair", gradient=gradient)
    def pair(data, other, scale=1):
        return [data + other, data * 2]

    executor = bound(pair(x, w, scale=5), {"x": np.arange(3.0), "w": np.ones(3)}, "xw")
    assert executor.forward(is_train=True)[0].asnumpy().tolist() == [1, 2, 3]
    executor.backward([np.ones(3), np.full(3, 10)])
    assert [grad.asnumpy().tolist() for grad in executor.grad_arrays] == [[5, 25, 45], [0, 0, 0]]


def test_redefining_changes_later_nodes_only():
    first = mx.operator.define("again")(lambda data: data + 1)(x)
    second = mx.operator.define("again")(lambda data: data + 2)(x)
    assert [y.asscalar() for y in mx.sym.Group([first, second]).eval(x=mx.nd.zeros(1))] == [1, 2]


@pytest.mark.parametrize(
    ("name", "function", "gradient", "message"),
    [
        ("relu", lambda data: data, None, "already has 'relu'"),
        ("load", lambda data: data, None, "already has 'load'"),
        ("a", lambda data, axis=None: data, None, "needs an annotation"),
        ("b", lambda data: mx.sym.FullyConnected(data, num_hidden=2), None, "make each a parameter"),
        ("c", lambda data: 3, None, "must return one or more symbols"),
        ("d", lambda data: data * 2, lambda grad, output, data: grad.sum(), "in its gradient"),
    ],
)
def test_bad_definitions_are_explained(name, function, gradient, message):
    with pytest.raises(mx.MXNetError, match=message):
        bound(mx.operator.define(name, gradient=gradient)(function)(x), {"x": np.ones(3)}, "x").forward(is_train=True)
