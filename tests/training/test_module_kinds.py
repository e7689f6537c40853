"""Several contexts, states, monitors, and the modules beside `Module`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphc as mx
from graphc import nd, sym
from graphc.contrib.svrg_optimization.svrg_module import SVRGModule
from graphc.io import DataBatch, DataDesc, NDArrayIter

RNG = np.random.default_rng(0)
X, Y, W = (RNG.standard_normal(shape).astype(np.float32) for shape in [(12, 3), (12, 1), (1, 3)])
SHAPES = [("data", (6, 3))], [("softmax_label", (6, 1))]


def linear(data=None, name="fc"):
    return sym.FullyConnected(sym.var("data") if data is None else data, num_hidden=1, no_bias=True, name=name)


def regression(data=None):
    return sym.LinearRegressionOutput(linear(data), name="softmax")


def ready(module, shapes=SHAPES, **options):
    module.bind(*shapes, **options)
    module.init_params(mx.init.Constant(W))
    module.init_optimizer(optimizer_params={"learning_rate": 0.6})
    return module


def slope(w, rows):
    return (X[rows] @ w.T - Y[rows]).T @ X[rows]


def step(module, rows):
    module.forward_backward(DataBatch([nd.array(X[rows])], [nd.array(Y[rows])]))
    module.update()
    return module.get_params()[0]["fc_weight"].asnumpy()


def test_contexts_split_the_batch_and_sum_their_gradients():
    module = mx.mod.Module(regression(), context=[mx.cpu(0), mx.cpu(1)], work_load_list=[1, 2])
    w = W
    ready(module, inputs_need_grad=True)
    for rows in slice(6), slice(6, 9):
        before, w = w, w - 0.1 * slope(w, rows)
        assert_allclose(step(module, rows), w, atol=1e-5)
        assert_allclose(module.get_input_grads()[0].asnumpy(), (X[rows] @ before.T - Y[rows]) @ before, atol=1e-5)
    assert [(part.context, len(part)) for part in module.get_outputs(False)[0]] == [(mx.cpu(0), 1), (mx.cpu(1), 2)]
    with pytest.raises(mx.MXNetError, match="fewer contexts"):
        step(module, slice(1))


def test_contexts_split_along_the_layouts_batch_axis_and_average_their_statistics():
    net = sym.BatchNorm(sym.var("data"), axis=0, momentum=0, name="bn", attr={"__layout__": "CN"})
    module = mx.mod.Module(net, label_names=None, context=[mx.cpu(0), mx.cpu(1)])
    module.bind([DataDesc("data", (3, 12), layout="CN")])
    module.init_params()
    module.forward(DataBatch([nd.array(X.T)]))
    assert module.output_shapes == [("bn_output", (3, 12))]
    assert_allclose(module.get_params()[1]["bn_moving_var"].asnumpy(), X.reshape(2, 6, 3).var(1).mean(0), atol=1e-5)


def test_states_carry_over_and_are_not_learned():
    module = mx.mod.Module(sym.var("data") + sym.var("total"), label_names=None, state_names=["total"])
    module.bind([("data", (2,))])
    module.init_params()
    module.set_states(value=10)
    for _ in range(2):
        module.forward(DataBatch([nd.array([1, 2])]))
        module.set_states(module.get_outputs())
    assert (module.get_states()[0].asnumpy().tolist(), module.get_params()) == ([12, 14], ({}, {}))
    with pytest.raises(mx.MXNetError, match="'total' has the shapes"):
        module.set_states([nd.ones(1)])


def test_a_monitor_sees_outputs_gradients_and_weights_at_its_interval():
    module, seen = ready(mx.mod.Module(regression())), []
    monitor = mx.mon.Monitor(2, lambda array: array.sum(), "fc", sort=True)
    module.install_monitor(monitor)
    for rows in slice(3), slice(6), slice(6):
        monitor.tic()
        module.forward_backward(DataBatch([nd.array(X[rows])], [nd.array(Y[rows])]))
        seen.append({name: float(text) for _, name, text in monitor.toc()})
    for found, rows in (seen[0], slice(3)), (seen[2], slice(6)):
        want = {"fc_backward_output1": slope(W, rows).sum(), "fc_output": (X[rows] @ W.T).sum(), "fc_weight": W.sum()}
        assert found == pytest.approx(want, abs=1e-5)
    assert seen[1] == {}


def bucket(length):
    return regression(sym.tanh(sym.var("data")).sum(axis=1) / length), ["data"], ["softmax_label"]


def test_buckets_share_weights_momentum_and_one_arena(tmp_path):
    module = mx.mod.BucketingModule(bucket, 4)
    module.bind([("data", (3, 4, 3))], [("softmax_label", (3, 1))])
    module.init_params(mx.init.Constant(W))
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.5})
    w, velocity = W, 0
    for length in 2, 4, 2:
        x = X.reshape(3, 4, 3)[:, :length]
        batch = DataBatch([nd.array(x)], [nd.array(Y[:3])], bucket_key=length)
        module.forward_backward(batch)
        module.update()
        velocity = 0.5 * velocity - 0.1 * (np.tanh(x).mean(1) @ w.T - Y[:3]).T @ np.tanh(x).mean(1)
        w = w + velocity
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy(), w, atol=1e-5)
    module.switch_bucket(4, None)
    with pytest.raises(mx.MXNetError, match="another bucket"):
        module.backward()

    module.save_checkpoint(tmp_path / "m", 1)
    loaded = mx.mod.BucketingModule.load(tmp_path / "m", 1, bucket, 4)
    loaded.bind([("data", (3, 4, 3))], [("softmax_label", (3, 1))])
    loaded.forward(batch)
    assert_allclose(loaded.get_outputs()[0].asnumpy(), np.tanh(x).mean(1) @ w.T, atol=1e-5)


def test_a_chain_passes_gradients_from_a_python_loss():
    loss = mx.mod.PythonLossModule(grad_func=lambda scores, labels: scores.asnumpy() - labels.asnumpy())
    chain = mx.mod.SequentialModule().add(mx.mod.Module(linear(), label_names=None))
    ready(chain.add(loss, take_labels=True, auto_wiring=True))
    w = W - 0.1 * slope(W, slice(6))
    assert_allclose(step(chain, slice(6)), w, atol=1e-5)
    assert chain.score(NDArrayIter(X, Y, 6), "mse")[0][1] == pytest.approx(np.mean((X @ w.T - Y) ** 2), abs=1e-5)


def test_svrg_corrects_each_gradient_by_the_snapshots():
    module, w = ready(SVRGModule(regression(), update_freq=1)), W
    module.update_full_grads(NDArrayIter(X, Y, 6))
    for rows in slice(6), slice(6, 12):
        w = w - 0.1 * (slope(w, rows) - slope(W, rows) + slope(W, slice(12)) / 2)
        assert_allclose(step(module, rows), w, atol=1e-5)


def test_feed_forward_counts_epochs_in_batches_and_reloads(tmp_path):
    options = {"initializer": mx.init.Constant(W), "eval_metric": "mse", "learning_rate": 0.6}
    model = mx.model.FeedForward.create(regression(), NDArrayIter(X, Y, 6), num_epoch=1, epoch_size=3, **options)
    w = W
    for rows in slice(6), slice(6, 12), slice(6):
        w = w - 0.1 * slope(w, rows)
    model.save(tmp_path / "m")
    for one in model, pickle.loads(pickle.dumps(model)), mx.model.FeedForward.load(tmp_path / "m", 1):
        one.numpy_batch_size = 6
        assert_allclose(one.predict(X[:11]), X[:11] @ w.T, atol=1e-5)


def test_scripts_import_from_mxnets_submodules():
    from graphc.module.base_module import BaseModule
    from graphc.rnn.rnn_cell import LSTMCell

    assert (BaseModule, LSTMCell) == (mx.mod.BaseModule, mx.rnn.LSTMCell)
