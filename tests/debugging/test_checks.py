"""The checks of GRAPHC_CHECK: they name the layer at fault, and let healthy networks be."""

import json

import numpy as np
import pytest

import graphc as mx
from graphc._checks.comparing import logging_comparisons
from graphc._cli import main
from graphc._program import build, reader
from graphc.monitor import CheckError
from graphc_kernels import expr
from small_models import classifier, random

X = mx.sym.var("x")


@pytest.fixture
def checks(monkeypatch):
    monkeypatch.setenv("GRAPHC_CHECK", "")
    yield mx.monitor.set_checks
    mx.monitor.set_checks()


def train_once(symbol, **arrays):
    args = {name: mx.nd.array(value) for name, value in arrays.items()}
    executor = symbol.bind(mx.cpu(), args, {name: mx.nd.zeros(x.shape) for name, x in args.items()})
    executor.backward(mx.nd.ones(executor.forward(is_train=True)[0].shape))
    return executor


def fault(run, *args, **kwargs):
    with pytest.raises(CheckError) as caught:
        run(*args, **kwargs)
    return caught.value


def test_the_layer_is_named_inside_a_fused_kernel(checks):
    def net(name):
        return mx.sym.tanh(mx.sym.log(X - 2, name=name) * 3, name="last")

    assert np.isnan(train_once(net("root"), x=[1, 3]).outputs[0].asnumpy()[0])
    checks("nan")
    train_once(net("root"), x=[4, 3])
    for name in "root", "same structure":
        error = fault(train_once, net(name), x=[1, 3])
        assert (error.layer, error.stage) == (name, "forward")
    assert "first to produce NaN" in str(error) and "from -1 to 1" in str(error)
    assert "reads NaN from 'x'" in str(fault(train_once, net("root"), x=[np.nan, 3]))


def test_a_gradient_is_named(checks):
    checks("nan")
    error = fault(train_once, mx.sym.tanh(mx.sym.sqrt(X, name="root")), x=[0, 1])
    assert (error.layer, error.stage) == ("root", "backward")
    assert "The gradient of layer 'root' is the first to produce infinity" in str(error)


def test_an_overflow_is_blamed_for_the_nan_that_it_causes(checks):
    checks("nan")
    error = fault(train_once, mx.sym.softmax(mx.sym.exp(X, name="huge"), name="chances"), x=[[100, 1]])
    assert error.layer == "huge" and "'chances'" in str(error)


def test_masks_and_discarded_values_are_no_fault(checks):
    checks("nan")
    masked = mx.sym.softmax(X + mx.sym.log(mx.sym.var("keep"), name="mask"))
    net = mx.sym.sqrt(mx.sym.where(X > 0, mx.sym.log(X), X * 0) + masked, name="root")
    run = mx.compile(mx.Model(net))
    run(x=[[2.0, -1.0]], keep=[[1.0, 0.0]])
    assert fault(run, x=[[0.1, -1.0]], keep=[[1.0, 0.0]]).layer == "root"
    scores = mx.nd.array([[1, 2]]) + mx.nd.array([[0, -np.inf]])
    assert mx.nd.softmax(scores).asnumpy().tolist() == [[1, 0]]
    assert "infinities come from an input" in str(fault(mx.nd.softmax, scores[:, 1:]))


@pytest.mark.parametrize("hybrid", [False, True])
def test_gluon_names_the_block(checks, hybrid):
    checks("nan")
    net = mx.gluon.nn.HybridSequential(prefix="net_")
    net.add(mx.gluon.nn.Dense(2, in_units=2, prefix="dense_"))
    net.initialize(mx.init.Constant(1e30))
    net.hybridize(hybrid)
    error = fault(net, mx.nd.array([[1e30, 1]]))
    assert error.layer == ("dense_fwd" if hybrid else "FullyConnected")
    assert ("'net'" if hybrid else "'dense'") in error.__notes__[0]
    assert "reads NaN from " + ("'data'" if hybrid else "an input") in str(fault(net, mx.nd.array([[np.nan, 1]])))


def test_a_module_that_diverges_stops_at_the_update(checks):
    checks("nan")
    module = mx.mod.Module(
        mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(X, num_hidden=1), name="y"), ["x"], ["y_label"]
    )
    batches = mx.io.NDArrayIter({"x": np.ones((2, 1))}, {"y_label": np.full((2, 1), 1e30)}, 2)
    error = fault(module.fit, batches, num_epoch=1, eval_metric="mae", optimizer_params={"learning_rate": 1e30})
    assert error.stage == "update"


def test_a_healthy_network_passes_with_the_same_kernels_and_bits(checks):
    y = mx.sym.BatchNorm(mx.sym.Convolution(X, kernel=(3, 3), num_filter=4, name="c"), name="b")
    y = mx.sym.Pooling(mx.sym.relu(y), kernel=(2, 2), pad=(1, 1), pool_type="max")
    net = mx.sym.MakeLoss(mx.sym.max(mx.sym.Dropout(y), axis=1))

    def run():
        mx.random.seed(0)
        executor = net.simple_bind(mx.cpu(), x=(2, 3, 6, 6))
        executor.copy_params_from({n: mx.nd.array(random(*x.shape)) for n, x in executor.arg_dict.items()})
        executor.forward(is_train=True)
        executor.backward()
        kernels = [line.split(None, 1)[1] for line in executor.debug_str().splitlines() if " -> " in line]
        return kernels, [grad.asnumpy().tolist() for grad in executor.grad_arrays], executor.debug_str()

    *plain, listing = run()
    assert "host call" not in listing
    checks("nan,interpreter")
    assert list(run()[:2]) == plain


def test_eager_images_are_compared_in_their_layout(checks):
    checks("nan,interpreter")
    x = mx.nd.array(random(2, 4, 5, 5))
    x.attach_grad()
    with mx.autograd.record(), logging_comparisons() as compared:
        y = mx.nd.Convolution(x, mx.nd.array(random(8, 4, 1, 1)), kernel=(1, 1), num_filter=8, no_bias=True)
        mx.nd.tanh(y).backward()
    assert {"Convolution", "tanh", "_backward_Convolution"} <= {layer for x in compared for layer in x.layers}


def test_loops_and_routines_are_compared_at_any_size(checks):
    checks("nan,interpreter")
    sums, _ = mx.sym.contrib.foreach(lambda row, total: (row + total, row + total), X, mx.sym.var("start"))
    run = mx.compile(mx.Model(mx.sym.sort(sums)), {"x": ("N", "M"), "start": ("M",)})
    for shape in (3, 4), (5, 2):
        x = random(*shape)
        np.testing.assert_allclose(run(x=x, start=x[0] * 0)[0], np.sort(x.cumsum(0)), atol=1e-6)


def miscompile(monkeypatch, op, wrong):
    apply = expr.apply
    monkeypatch.setattr(reader.expr, "apply", lambda name, *x: apply(wrong if name == op else name, *x))


def layered():
    first = mx.sym.dot(X, X, name="first")
    return mx.Model(mx.sym.dot(mx.sym.cos(first, name="wave"), X, name="last"))


def test_a_wrong_kernel_is_named(checks, monkeypatch):
    checks("interpreter")
    miscompile(monkeypatch, "cos", "sin")
    error = fault(mx.compile(layered()), x=random(4, 4))
    assert error.layer == "wave" and "'first', 'wave'" in str(error)


def test_a_nan_that_only_the_kernel_makes_is_named(checks, monkeypatch):
    checks("nan")
    miscompile(monkeypatch, "cos", "sqrt")
    error = fault(mx.compile(layered()), x=random(4, 4))
    assert error.layer == "wave" and "the interpreter's result is finite" in str(error)


def test_a_wrong_pass_is_named(checks, monkeypatch):
    def drop_cosines(graph):
        return graph.rewritten(lambda value, _: value.inputs[0] if value.op == "cos" else value)

    checks("interpreter")
    monkeypatch.setattr(build, "OPTIMIZATIONS", (drop_cosines,))
    assert fault(mx.compile(layered()), x=random(4, 4)).layer == "wave"


def test_kernels_on_a_gpu_are_checked(checks, gpu):
    checks("nan,interpreter")
    run = mx.compile(mx.Model(mx.sym.tanh(mx.sym.log(X, name="root"))), target="cuda")
    run(x=[1.0, 2.0])
    assert fault(run, x=[1.0, -2.0]).layer == "root"


def test_the_command_checks_a_model(tmp_path, capsys):
    model, path = classifier(), str(tmp_path / "net-symbol.json")
    model.save(path)
    assert main(["check", path, "--shape", "1,3,4,4"]) == 0
    assert "agree with the interpreter" in capsys.readouterr().out
    model.params["bn_moving_var"][:] = -1
    model.save(path)
    assert main(["check", path, "--shape", "1,3,4,4", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["layer"] == "bn"


def test_an_unknown_check_is_refused(checks):
    with pytest.raises(mx.MXNetError, match="no check 'nans'"):
        checks("nans")
