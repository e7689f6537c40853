"""Checks that run inside an MPI job of two workers. As a script, it runs those named."""

import logging
import os
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import autograd, distributed, gluon, nd
from graphc._world import world
from graphc.contrib import amp
from graphc.gluon import nn
from graphc_runtime.limits import usable_cores
from worker_trainings import BATCH, WIDE, backward, batches, series, started

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def differs(array):
    return not np.array_equal(distributed.allreduce(array, "min"), distributed.allreduce(array, "max"))


def classifier():
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")


@check
def collectives():
    rank = distributed.rank()
    assert distributed.world_size() == 2
    assert [distributed.allreduce(rank + 1, op) for op in ("sum", "mean", "max", "min")] == [3, 1.5, 2, 1]
    assert distributed.allreduce(True) == 2
    assert distributed.allreduce(rank == 0, "min") is False
    for dtype in "float16", "bfloat16":
        halves = distributed.allreduce(nd.array([[2**15, rank]]).astype(dtype), "mean")
        assert (np.dtype(halves.dtype).name, halves.astype("float32").asnumpy().tolist()) == (dtype, [[2**15, 0.5]])
    own = np.arange(6).reshape(2, 3).T * (rank + 1)
    assert_array_equal(distributed.broadcast(own, root=1), [[0, 6], [2, 8], [4, 10]])
    assert own[2, 1] == 5 * (rank + 1)
    assert distributed.allreduce(np.zeros((0, 2))).shape == (0, 2)
    assert list(gluon.data.DistributedSampler(5, shuffle=False)) == [[0, 2, 4], [1, 3, 0]][rank]
    assert usable_cores() <= max(1, os.cpu_count() // 2)
    distributed.barrier()


@check
def store():
    kv, out = mx.kv.create("dist_device_sync"), nd.zeros(2)
    assert (kv.type, kv.rank, kv.num_workers) == ("dist_device_sync", distributed.rank(), 2)
    kv.init([3, "rows"], [nd.full(2, kv.rank + 7), nd.zeros((4, 2), stype="row_sparse")])
    kv.pull(3, out)
    assert_array_equal(out.asnumpy(), [7, 7])
    kv.pushpull(3, [nd.full(2, kv.rank + 1), nd.full(2, 10)], out)
    assert_array_equal(out.asnumpy(), [23, 23])
    kv.push("rows", nd.sparse.row_sparse_array((np.ones((2, 2)), [kv.rank, 3]), shape=(4, 2)))
    kv.row_sparse_pull("rows", rows := nd.zeros((4, 2), stype="row_sparse"), row_ids=nd.array([1, 2, 3]))
    assert_array_equal(rows.asnumpy()[:, 0], [0, 1, 0, 2])
    kv.set_gradient_compression({"type": "2bit", "threshold": 1})
    kv.pushpull(3, nd.array([5, 5 * kv.rank]), out)
    assert_array_equal(out.asnumpy(), [2, 1])


@check
def mismatches():
    """Both workers get each error, and can go on."""
    rank = distributed.rank()
    with pytest.raises(mx.MXNetError, match=r"rank 0 is at .*\(2,\).*rank 1 is at .*\(3,\)"):
        distributed.allreduce(np.zeros(2 + rank))
    with pytest.raises(mx.MXNetError, match=r"rank 0 is at a barrier; rank 1 is at a broadcast"):
        distributed.broadcast(1) if rank else distributed.barrier()
    with pytest.raises(mx.MXNetError, match=r"\(2,\) .*top_bias.* \(3,\)"):
        started(nn.Dense(2 + rank, in_units=4, prefix="top_"))
    started(twins := series(nn.Dense(2), nn.Dense(2)), hybridize=False)
    with pytest.raises(mx.MXNetError, match=r"rank 0 is at the sharing of key 1.*rank 1 is at the sharing of key 3"):
        twins[rank](nd.ones((1, 2)))
    model = mx.mod.Module(classifier())
    model.bind([("data", (2, 4 + rank))], [("softmax_label", (2,))])
    model.init_params()
    with pytest.raises(mx.MXNetError, match=r"_weight'.*\(2, 4\) .* \(2, 5\)"):
        model.init_optimizer("dist_sync")
    trainer = started(net := nn.Dense(3), hybridize=False)
    backward(net, *next(batches(2)))
    with pytest.raises(mx.MXNetError, match=r"scaled by 0.25 .*batch size.* scaled by 0.2 "):
        trainer.step(4 + rank)


@check
def randomness():
    mx.random.seed(1)
    net = series(nn.Dense(64), nn.Dropout(0.5))
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgld", kvstore="dist_sync")
    mx.random.seed(1)
    with autograd.record():
        output = net(nd.ones((1, 2)))
    assert not differs(net[0].weight.data().asnumpy())
    assert differs(output.asnumpy() == 0)
    output.backward()
    trainer.step(2)
    assert not differs(net[0].weight.data().asnumpy())


@check
def overflow():
    """On one worker alone, which makes both skip the step."""
    trainer = started(net := nn.Dense(3, in_units=2), hybridize=False)
    scaler, before = amp.init_trainer(trainer), net.weight.data().asnumpy()
    scale = scaler.loss_scale
    for value in np.inf if distributed.rank() else 1, 1:
        assert_array_equal(net.weight.data().asnumpy(), before)
        with autograd.record(), amp.scale_loss(net(nd.full((1, 2), value)), trainer) as scaled:
            scaled.backward()
        trainer.step(2)
    assert scaler.loss_scale == scale / 2
    assert_allclose(net.weight.data().asnumpy(), before - 0.1 * (1 + 0.01 * before), rtol=1e-5)


@check
def metrics():
    rng = np.random.default_rng(0)
    labels, scores = nd.array(rng.integers(2, size=20)), nd.array(rng.random((20, 2)))
    own, whole = (mx.metric.create(["acc", mx.metric.F1(average="micro"), mx.metric.Perplexity(None)]) for _ in "ab")
    part = slice(7, None) if distributed.rank() else slice(7)
    own.update([labels[part]], [scores[part]])
    whole.update([labels], [scores])
    before = own.get()
    assert_allclose(distributed.allreduce_metric(own).get()[1], whole.get()[1])
    assert own.get() == before


@check
def fit():
    """Rank 0 has one batch more, and only it validates."""
    rank, lines = distributed.rank(), []
    logger = logging.Logger("fit")  # noqa: LOG001
    logger.info = lambda text, *values: lines.append(text % values)
    x, y = np.zeros((9, 3)), np.array([0, 0, 0, 0, 0, 1, 1, 1, 0])
    shard = mx.io.NDArrayIter(x, y, 2, num_parts=2, part_index=rank)
    model = mx.mod.Module(classifier(), logger=logger)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(
            shard,
            None if rank else mx.io.NDArrayIter(x, y, 9),
            mx.metric.np(lambda label, _: (label.sum(), label.size), "ones"),
            mx.callback.module_checkpoint(model, f"by{rank}", save_optimizer_states=True),
            kvstore="dist_sync",
            num_epoch=2,
        )
    assert any("run out of batches" in str(warning.message) for warning in caught) == (rank == 0)
    assert "Epoch[1] Train-ones=0.375000" in lines
    assert ("Epoch[1] Validation-ones=0.333333" in lines) == (rank == 0)
    assert (model._optimizer.rescale_grad, model._optimizer.num_update) == (1 / 4, 4)
    assert not any(differs(array.asnumpy()) for array in model.get_params()[0].values())
    assert (len(list(Path().glob("by0-*"))), list(Path().glob("by1*"))) == (5, [])


@check
def estimator():
    """Rank 1 has one batch more."""
    from graphc.gluon.contrib import estimator

    rank, net = distributed.rank(), nn.Dense(3)
    trainer = started(net, hybridize=False)
    saving = estimator.CheckpointHandler(f"estimator{rank}")
    fitter = estimator.Estimator(net, gluon.loss.SoftmaxCELoss(), trainer=trainer, context=mx.cpu())
    with warnings.catch_warnings(action="ignore"):
        fitter.fit(list(batches(2))[: 2 + rank], epochs=2, event_handlers=[saving])
    assert (trainer.optimizer.num_update, trainer.optimizer.rescale_grad) == (4, 1 / BATCH)
    assert not differs(net.weight.data().asnumpy())
    assert any(Path(f"estimator{rank}").iterdir()) == (rank == 0)


class Gate(mx.operator.CustomOp):
    """The identity, whose gradient calls a function."""

    on_backward = None

    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        Gate.on_backward()
        self.assign(in_grad[0], req[0], out_grad[0])


@mx.operator.register("gate")
class GateProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Gate()


def overlap(make_step):
    """Near its end, the backward pass waits until a bucket has been summed; so that must happen while it runs."""
    events, summed, channel = [], threading.Event(), world().channel

    def watched_channel(is_awaited):
        add_up = channel(is_awaited)
        return lambda array: (add_up(array), events.append("summed"), summed.set())

    gate = nn.HybridLambda(lambda F, x: F.Custom(x, op_type="gate"))
    world().channel = watched_channel
    step = make_step(series(nn.Dense(WIDE), gate, nn.Dense(WIDE, "tanh"), nn.Dense(WIDE, "tanh"), nn.Dense(3)))
    for number, (x, y) in enumerate(batches(4)):
        events.clear()
        summed.clear()
        # The first steps only find out the order of the gradients.
        Gate.on_backward = lambda is_ordered=number >= 2: (is_ordered and summed.wait(60), events.append("backward"))
        step(x, y)
    del world().channel
    assert events[0] == events[-1] == "summed"
    assert events.count("summed") == 3
    assert "backward" in events


@check
def overlap_in_module():
    def make_step(net):
        model = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"))
        model.bind([("data", (BATCH // 2, 4))], [("softmax_label", (BATCH // 2,))])
        model.init_params()
        model.init_optimizer("dist_sync")
        return lambda x, y: (model.forward_backward(mx.io.DataBatch([x], [y])), model.update())

    overlap(make_step)


@check
def overlap_in_trainer():
    for hybridize in True, False:

        def make_step(net, hybridize=hybridize):
            trainer = started(net, hybridize)
            return lambda x, y: (backward(net, x, y), trainer.step(BATCH))

        overlap(make_step)


@check
def unfinished_step():
    """Rank 0 ends with buckets that nobody answers."""
    trainer = started(net := series(nn.Dense(WIDE), nn.Dense(WIDE), nn.Dense(3)), hybridize=False)
    for x, y in batches(4):
        backward(net, x, y)
        trainer.step(BATCH)
    if distributed.rank() == 0:
        backward(net, x, y)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        CHECKS[name]()
        print(f"{name} passed\n", end="", flush=True)
