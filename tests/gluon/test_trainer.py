"""The Trainer, the utilities around it, and the Estimator."""

import numpy as np
import pytest

import graphc as mx
from graphc import gluon, nd
from graphc.gluon import nn
from graphc.gluon.contrib import estimator

X, Y = np.float32([[1, 2], [3, -1], [0, 1], [2, 2]]), np.float32([[1], [0], [2], [1]])


def linear(ctx=None):
    net = nn.Dense(1, in_units=2, weight_initializer="ones")
    net.initialize(ctx=ctx)
    return net


def step(net, trainer, **settings):
    parts = (gluon.utils.split_and_load(data.astype(net.weight.dtype), net.weight.list_ctx()) for data in (X, Y))
    with mx.autograd.record():
        losses = [
            gluon.loss.L2Loss()(net(x.astype(net.weight.dtype)), y.astype(net.weight.dtype))
            for x, y in zip(*parts, strict=True)
        ]
    mx.autograd.backward(losses)
    trainer.step(len(X), **settings)


def adam(steps):
    """The weights and the bias after each of `steps`, which says which of the three learn."""
    inputs, w, mean, square, count = np.c_[X, np.ones(4)], np.float64([1, 1, 0]), *np.zeros((3, 3))
    for learns in map(np.array, steps):
        grad, count = inputs.T @ (inputs @ w - Y[:, 0]) / 4, count + learns
        mean = np.where(learns, 0.9 * mean + 0.1 * grad, mean)
        square = np.where(learns, 0.999 * square + 0.001 * grad**2, square)
        w = w - learns * 0.1 * mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.999**count))
    return w


def assert_weights(net, wanted):
    for ctx in net.weight.list_ctx():
        np.testing.assert_allclose(np.append(net.weight.data(ctx), net.bias.data(ctx)), wanted, rtol=1e-4)


@pytest.mark.parametrize("update_on_kvstore", [None, False])
def test_two_contexts_train_as_one_and_resume(update_on_kvstore, tmp_path):
    net = linear([mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, update_on_kvstore=update_on_kvstore)
    for _ in range(2):
        step(net, trainer)
    trainer.save_states(tmp_path / "states")
    trainer = gluon.Trainer(net.collect_params(), "adam", update_on_kvstore=update_on_kvstore)
    trainer.load_states(tmp_path / "states")
    for _ in range(2):
        step(net, trainer)
    assert_weights(net, adam([[1, 1, 1]] * 4))
    assert trainer.optimizer.num_update == 4


def test_a_parameter_may_be_frozen_and_thawed_between_steps():
    net = linear()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    for request in ("write", "write", "null", "null", "write"):
        net.bias.grad_req = request
        step(net, trainer)
    assert_weights(net, adam([[1, 1, learns] for learns in (1, 1, 0, 0, 1)]))


def test_a_stale_gradient_stops_the_whole_step_or_is_skipped():
    net, unused = linear(), linear()
    trainer = gluon.Trainer([*net.params.values(), unused.weight], "adam", {"learning_rate": 0.1})
    with pytest.raises(UserWarning, match=unused.weight.name):
        step(net, trainer)
    assert_weights(net, [1, 1, 0])
    step(net, trainer, ignore_stale_grad=True)
    assert_weights(net, adam([[1, 1, 1]]))
    assert_weights(unused, [1, 1, 0])


def test_damaged_states_are_refused_by_name(tmp_path):
    (tmp_path / "bad.states").write_bytes(b"\x80\x04not states")
    with pytest.raises(mx.MXNetError, match=r"bad\.states"):
        gluon.Trainer(linear().collect_params(), "sgd").load_states(tmp_path / "bad.states")


@pytest.mark.parametrize("kind", ["eager", "hybridized", "sparse weight"])
def test_a_sparse_gradient_updates_only_its_rows(kind):
    layer = gluon.contrib.nn.SparseEmbedding(4, 2) if kind == "sparse weight" else nn.Embedding(4, 2, sparse_grad=True)
    layer.initialize(mx.init.One())
    layer.hybridize(kind == "hybridized")
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.1, "wd": 1})
    with mx.autograd.record():
        y = layer(nd.array([1, 3, 1]))
    y.backward()
    trainer.step(1)
    assert layer.weight.grad().indices.asnumpy().tolist() == [1, 3]
    np.testing.assert_allclose(layer.weight._reduce().asnumpy()[:, 0], [1, 0.7, 1, 0.8], rtol=1e-6)
    layer.collect_params().zero_grad()
    assert not layer.weight.grad().asnumpy().any()


def test_rows_of_a_sparse_parameter():
    table = gluon.Parameter("table", shape=(3, 1), stype="row_sparse", init="ones")
    table.initialize()
    assert table.row_sparse_data(nd.array([2, 0, 2])).asnumpy().tolist() == [[1], [0], [1]]
    with pytest.raises(mx.MXNetError, match="row_sparse_data"):
        table.data()


def test_clipping_scales_all_arrays_alike():
    arrays = [nd.array([3e30]), nd.array([[4e30]])]
    assert gluon.utils.clip_global_norm(arrays, 10) == pytest.approx(5e30)
    assert [array.asscalar() for array in arrays] == pytest.approx([6, 8])
    with pytest.warns(UserWarning, match="NaN"):
        gluon.utils.clip_global_norm([nd.array([np.nan])], 1)


def test_splitting():
    data = np.arange(14).reshape(2, 7)
    parts = gluon.utils.split_data(nd.array(data), 3, batch_axis=-1, even_split=False)
    assert [part.asnumpy().tolist() for part in parts] == [part.tolist() for part in np.array_split(data, 3, 1)]
    with pytest.raises(ValueError, match="even_split"):
        gluon.utils.split_data(nd.array(data), 3, 1)


def test_download_only_finds_what_is_there(tmp_path):
    with pytest.raises(NotImplementedError, match=r"a\.txt"):
        gluon.utils.download("https://example.invalid/a.txt", tmp_path)
    (tmp_path / "a.txt").write_text("abc")
    digest = "a9993e364706816aba3e25717850c26c9cd0d89d"
    assert gluon.utils.download("https://example.invalid/a.txt", tmp_path, sha1_hash=digest) == str(tmp_path / "a.txt")


BATCHES = [(nd.array(X), nd.array(Y))]


def new_estimator():
    net = linear()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    return estimator.Estimator(net, gluon.loss.L2Loss(), mx.metric.MAE(), trainer=trainer)


def test_the_estimator_trains_validates_and_logs(capsys):
    fitter = new_estimator()
    fitter.fit(BATCHES * 2, BATCHES, batches=3, event_handlers=estimator.LoggingHandler(1, fitter.train_metrics))
    assert_weights(fitter.net, w := adam([[1, 1, 1]] * 3))
    assert fitter.val_metrics[0].get() == ("validation mae", pytest.approx(np.abs(X @ w[:2] + w[2] - Y.T).mean(), 1e-4))
    assert "[Epoch 1][Batch 0][Samples 12]" in capsys.readouterr().out


def test_the_estimator_resumes_from_its_checkpoints(tmp_path):
    for epochs in (3, 5, 5):
        fitter = new_estimator()
        saving = {"monitor": fitter.train_metrics[0], "save_best": True, "max_checkpoints": 2}
        handler = estimator.CheckpointHandler(tmp_path, resume_from_checkpoint=True, **saving)
        fitter.fit(BATCHES, epochs=epochs, event_handlers=[handler])
        assert_weights(fitter.net, adam([[1, 1, 1]] * epochs))
    names = sorted(path.stem for path in tmp_path.glob("*.params"))
    assert names == ["model-best", "model-epoch3batch4", "model-epoch4batch5"]


@pytest.mark.parametrize("period", [1, 2, 3])
def test_the_estimator_resumes_at_the_next_batch(tmp_path, period):
    for batches in (2, 3, 4, 7):
        fitter = new_estimator()
        handler = estimator.CheckpointHandler(tmp_path, batch_period=period, resume_from_checkpoint=True)
        fitter.fit(BATCHES * 2, batches=batches, event_handlers=[handler])
        assert_weights(fitter.net, adam([[1, 1, 1]] * batches))


@pytest.mark.parametrize(("min_delta", "epochs"), [(0, 4), (5, 3)])
def test_early_stopping_knows_that_a_loss_should_fall(min_delta, epochs):
    fitter = new_estimator()
    handler = estimator.EarlyStoppingHandler(fitter.train_metrics[1], min_delta, patience=2)
    fitter.fit(BATCHES, epochs=4, event_handlers=handler)
    assert handler.current_epoch == epochs


def test_data_that_runs_dry_does_not_hang():
    with pytest.raises(ValueError, match="no batch"):
        new_estimator().fit(iter(BATCHES), batches=2)


def test_a_store_of_ones_own_sums_the_gradients():
    class TwoEqualWorkers(mx.kv.KVStoreBase):
        def broadcast(self, key, value, out, priority=0):
            out[0][:] = 3

        def pushpull(self, key, value, out=None, priority=0):
            value[0] *= 2

    weight = mx.gluon.Parameter("weight", shape=(2,))
    weight.initialize("ones")
    trainer = mx.gluon.Trainer([weight], "sgd", {"learning_rate": 1}, kvstore=TwoEqualWorkers())
    for expected in 1, -1:
        with mx.autograd.record():
            total = weight.data().sum()
        total.backward()
        trainer.step(1)
        np.testing.assert_array_equal(weight.data().asnumpy(), [expected] * 2)
    with pytest.raises(mx.MXNetError, match="cannot run the optimizer"):
        mx.gluon.Trainer([weight], "sgd", kvstore=TwoEqualWorkers(), update_on_kvstore=True)
    with pytest.raises(ValueError, match="kvstore must be"):
        mx.gluon.Trainer([weight], "sgd", kvstore=2)
