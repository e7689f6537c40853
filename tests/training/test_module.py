import io
import logging
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import nd, sym
from graphc.io import DataBatch, NDArrayIter

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 24)
X = (RNG.standard_normal((24, 4)) + 2 * RNG.standard_normal((3, 4))[Y]).astype(np.float32)
W = RNG.standard_normal((3, 4)).astype(np.float32)


def classifier(**weight_options):
    scores = sym.FullyConnected(sym.var("data"), sym.var("fc_weight", **weight_options), num_hidden=3, name="fc")
    return sym.SoftmaxOutput(scores, name="softmax")


def probabilities(x, w=W, b=0):
    exp = np.exp(x.astype(float) @ w.T + b)
    return exp / exp.sum(axis=1, keepdims=True)


def score_grad(x, y, w=W, b=0):
    return probabilities(x, w, b) - np.eye(3)[y]


def ready(net=None, fixed=None, **bind):
    module = mx.mod.Module(classifier() if net is None else net, fixed_param_names=fixed)
    module.bind([("data", (8, 4))], [("softmax_label", (8,))], **bind)
    module.set_params({"fc_weight": nd.array(W), "fc_bias": nd.zeros(3)}, {})
    return module


def batch(rows):
    return DataBatch([nd.array(X[rows])], [nd.array(Y[rows])])


def values(module):
    return {name: array.asnumpy() for group in module.get_params() for name, array in group.items()}


def test_steps_match_numpy_as_the_batch_size_changes():
    module = ready(classifier(lr_mult=0.5, wd_mult=2))
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9, "wd": 0.1})
    w, b, w_speed, b_speed = W.astype(float), np.zeros(3), 0, 0
    for size in (8, 3, 11, 8, 3):
        module.forward_backward(batch(slice(size)))
        assert module.output_shapes == [("softmax_output", (size, 3))]
        assert_allclose(module.get_outputs()[0].asnumpy(), probabilities(X[:size], w, b), atol=1e-5)
        module.update()
        grad = score_grad(X[:size], Y[:size], w, b) / 8  # The divisor stays the bound batch size.
        w_speed = 0.9 * w_speed - 0.15 * (grad.T @ X[:size] + 0.2 * w)
        b_speed = 0.9 * b_speed - 0.3 * grad.sum(axis=0)
        w, b = w + w_speed, b + b_speed
    assert_allclose(values(module)["fc_weight"], w, atol=1e-5)
    assert_allclose(values(module)["fc_bias"], b, atol=1e-5)


def test_a_frozen_weight_leaves_its_bias_and_the_input_a_gradient():
    module = ready(fixed=["fc_weight"], inputs_need_grad=True)
    module.init_optimizer(optimizer_params={"learning_rate": 8})
    module.forward_backward(batch(slice(5)))
    module.update()
    grad = score_grad(X[:5], Y[:5])
    assert_array_equal(values(module)["fc_weight"], W)
    assert_allclose(values(module)["fc_bias"], -grad.sum(axis=0), atol=1e-5)
    assert_allclose(module.get_input_grads()[0].asnumpy(), grad @ W, atol=1e-5)


def test_gradients_accumulate_across_batch_sizes():
    module = ready(grad_req="add")
    module.init_optimizer(optimizer_params={"learning_rate": 8})
    module.forward_backward(batch(slice(8)))
    module.forward_backward(batch(slice(8, 11)))
    module.update()
    assert_allclose(values(module)["fc_bias"], -score_grad(X[:11], Y[:11]).sum(axis=0), atol=1e-5)


def test_inference_sees_each_update_and_each_new_weight():
    module = ready()
    module.init_optimizer()
    before = module.predict(X[:8]).asnumpy()
    module.forward_backward(batch(slice(8)))
    module.update()
    now = values(module)
    assert_allclose(module.predict(X[:8]).asnumpy(), probabilities(X[:8], now["fc_weight"], now["fc_bias"]), atol=1e-5)
    module.set_params({"fc_weight": nd.array(W), "fc_bias": nd.zeros(3)}, {})
    assert_array_equal(module.predict(X[:8]).asnumpy(), before)


def test_predict_drops_padding_and_score_measures():
    module, data = ready(for_training=False), NDArrayIter(X[:21], Y[:21], 8)
    assert_allclose(module.predict(data).asnumpy(), probabilities(X[:21]), atol=1e-5)
    assert [outputs[0].shape for outputs in module.predict(data, merge_batches=False)] == [(8, 3), (8, 3), (5, 3)]
    right = probabilities(X[:16]).argmax(axis=1) == Y[:16]
    assert module.score(data, "acc", num_batch=2) == [("accuracy", right.mean())]


def test_the_usual_way_to_serve_a_classifier_without_its_label():
    module = mx.mod.Module(classifier(), label_names=None)
    module.bind(for_training=False, data_shapes=[("data", (1, 4))], label_shapes=module._label_shapes)
    module.set_params({"fc_weight": nd.array(W), "fc_bias": nd.zeros(3)}, {}, allow_missing=True)
    assert_allclose(module.predict(X).asnumpy(), probabilities(X), atol=1e-5)


def test_rebinding_and_sharing_keep_the_parameters():
    module, server = ready(), mx.mod.Module(classifier())
    module.bind([("data", (2, 4))], for_training=False, force_rebind=True)
    assert_array_equal(values(module)["fc_weight"], W)
    server.bind([("data", (5, 4))], for_training=False, shared_module=module)
    module.set_params({"fc_weight": nd.array(-W)}, {}, allow_missing=True)
    assert_allclose(server.predict(X[:5]).asnumpy(), probabilities(X[:5], -W), atol=1e-5)


@pytest.mark.parametrize(("optimizer", "options"), [("sgd", {"momentum": 0.9}), ("adam", {})])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, optimizer, options):
    hidden = sym.BatchNorm(sym.FullyConnected(sym.var("data"), num_hidden=5, name="fc1"), fix_gamma=False, name="bn")
    net = sym.SoftmaxOutput(sym.FullyConnected(sym.tanh(hidden), num_hidden=3, name="fc2"), name="softmax")

    def fit(module, **epochs):
        mx.random.seed(0)
        settings = {"learning_rate": 0.1, "lr_scheduler": mx.lr_scheduler.FactorScheduler(4, 0.5), **options}
        module.fit(NDArrayIter(X, Y, 8), optimizer=optimizer, optimizer_params=settings, **epochs)
        return values(module)

    module = mx.mod.Module(net)
    unbroken = fit(
        module, num_epoch=4, epoch_end_callback=mx.callback.module_checkpoint(module, tmp_path / "m", 2, True)
    )
    resumed = fit(mx.mod.Module.load(tmp_path / "m", 2, load_optimizer_states=True), begin_epoch=2, num_epoch=4)
    forgetful = fit(mx.mod.Module.load(tmp_path / "m", 2), begin_epoch=2, num_epoch=4)
    np.testing.assert_equal(resumed, unbroken)
    assert not np.allclose(forgetful["fc2_weight"], unbroken["fc2_weight"])


def test_fit_learns_logs_and_saves(tmp_path, caplog, capsys):
    caplog.set_level(logging.INFO)
    module, data = mx.mod.Module(classifier()), NDArrayIter(X, Y, 8)
    module.fit(
        data,
        NDArrayIter(X, Y, 12),
        optimizer_params={"learning_rate": 0.5},
        batch_end_callback=mx.callback.Speedometer(8, 2),
        epoch_end_callback=mx.callback.do_checkpoint(tmp_path / "m", 5),
        num_epoch=10,
    )
    assert module.score(data, "acc")[0][1] > 0.9
    assert re.search(r"Epoch\[9\] Batch \[0-2\]\tSpeed: [\d.]+ samples/sec\taccuracy=", caplog.text)
    assert re.search(r"Epoch\[9\] Train-accuracy=[01]\.\d+\n(.*\n)+.*Epoch\[9\] Validation-accuracy=", caplog.text)
    assert "\r" not in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m-0005.params", "m-0010.params", "m-symbol.json"]
    _, args, aux = mx.model.load_checkpoint(tmp_path / "m", 10)
    np.testing.assert_equal({name: array.asnumpy() for name, array in (args | aux).items()}, values(module))


def test_a_terminal_gets_a_progress_bar_that_callbacks_do_not_run_into(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("GRAPHC_PROGRESS", raising=False)
    ready().fit(NDArrayIter(X, Y, 12), num_epoch=1, batch_end_callback=lambda p: print(p.nbatch, file=sys.stderr))
    *printed, bar, end = (line.rpartition("\r\x1b[K")[2] for line in sys.stderr.getvalue().split("\n"))
    assert (printed, end) == (["0", "1"], "")
    assert re.fullmatch(r"Epoch 1/1 \[=+\] 2/2  [\d.]+s  accuracy [01]\.\d{4}", bar)


def test_a_users_own_optimizer_trains():
    class Sign(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight -= self._get_lr(index) * ((grad > 0) - (grad < 0))

    module = ready()
    module.init_optimizer(optimizer=Sign(learning_rate=0.25, rescale_grad=1 / 8))
    module.forward_backward(batch(slice(8)))
    module.update()
    assert_array_equal(values(module)["fc_bias"], -0.25 * np.sign(score_grad(X[:8], Y[:8]).sum(axis=0)))


def test_refused_parameters_change_nothing():
    module = ready()
    with pytest.raises(mx.MXNetError, match="fc_bias"):
        module.set_params({"fc_weight": nd.zeros((3, 4))}, {})
    with pytest.raises(mx.MXNetError, match=r"'fc_bias' has shape \(3,\).*\(1,\)"):
        module.set_params({"fc_weight": nd.zeros((3, 4)), "fc_bias": nd.ones(1)}, {})
    with pytest.raises(mx.MXNetError, match=r"fc_wieght.*allow_extra"):
        module.set_params({"fc_wieght": nd.zeros((3, 4))}, {}, allow_missing=True)
    assert_array_equal(values(module)["fc_weight"], W)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: mx.mod.Module(classifier(), context=[mx.cpu(0), mx.cpu(1)], work_load_list=[1]), "load"),
        (lambda: mx.mod.Module(classifier(), context=mx.gpu(99)), r"gpu\(99\)"),
        (lambda: mx.mod.Module(classifier(), data_names=["image"]), r"image.*choose from \['data'"),
        (lambda: mx.mod.Module(classifier()).forward(batch(slice(8))), "Call bind"),
        (lambda: ready().update(), "Call init_optimizer"),
        (lambda: ready(for_training=False).backward(), "for_training=True"),
        (lambda: ready().init_optimizer("dist_async"), "not supported"),
        (lambda: ready().fit(NDArrayIter(X, Y, 30, last_batch_handle="discard"), num_epoch=1), "no batch"),
        (lambda: mx.mod.Module(classifier()).fit(NDArrayIter(X, Y, label_name="y"), num_epoch=1), "label_name"),
        (lambda: mx.mod.Module(classifier()).fit(NDArrayIter(X), num_epoch=1), "no labels"),
        (lambda: ready().predict(np.zeros((8, 5))), "fc_weight"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(mx.MXNetError, match=message):
        attempt()
