"""Trainings that must give the same weights on any number of workers as in one process on the joined batches.

As a script, it runs those named, and each worker writes `NAME-RANK.npz`. Only rank 0 has the seed of the one process.
"""

import sys
from functools import partial

import numpy as np

import graphc as mx
from graphc import autograd, distributed, gluon, nd
from graphc.contrib import amp
from graphc.gluon import nn

BATCH, STEPS = 8, 4
WIDE = 368  # A square weight of this size fills a bucket.
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}


def kvstore():
    return "dist_sync" if distributed.world_size() > 1 else "local"


def batches(*shape, uneven=False, ctx=None):
    """This worker's part of each batch."""
    rng, size = np.random.default_rng(0), distributed.world_size()
    cuts = np.arange(1, size) * (1 if uneven else BATCH // size)
    for _ in range(STEPS):
        whole = rng.standard_normal((BATCH, *shape)) + 1, rng.integers(3, size=BATCH)
        yield [nd.array(np.split(x, cuts)[distributed.rank()], ctx) for x in whole]


def series(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def perceptron():
    return series(*(nn.Dense(WIDE, "tanh") for _ in range(3)), nn.Dense(3))


def convolutional():
    layers = nn.Conv2D(4, 3, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(5, flatten=False)
    net = series(*layers, nn.BatchNorm(axis=-1), nn.Activation("tanh"), nn.Dense(3))
    return distributed.sync_batch_norm(net) if distributed.world_size() > 1 else net


def weights_of(model):
    if isinstance(model, gluon.Block):
        return [parameter.list_data()[-1].asnumpy() for parameter in model.collect_params().values()]
    return [array.asnumpy() for group in model.get_params() for array in group.values()]


def backward(net, x, y):
    with autograd.record():
        loss = gluon.loss.SoftmaxCELoss()(net(x), y)
    loss.backward()


def started(net, hybridize=True, ctx=None):
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize(hybridize)
    return gluon.Trainer(net.collect_params(), "sgd", SGD, kvstore=kvstore())


def trainer(make, shape, hybridize=True, uneven=False, ctx=None):
    updater = started(net := make(), hybridize, ctx)
    for x, y in batches(*shape, uneven=uneven, ctx=ctx):
        backward(net, x, y)
        updater.step(BATCH)
    return weights_of(net)


def fitted(model, stream):
    for batch in stream:
        if not model.binded:
            model.bind([("data", batch.data[0].shape)], [("softmax_label", batch.label[0].shape)])
            model.init_params(mx.init.Xavier())
            model.init_optimizer(kvstore(), "sgd", SGD)
        model.forward_backward(batch)
        model.update()
    return weights_of(model)


def module(make, shape, uneven=False, context=None):
    model = mx.mod.Module(mx.sym.SoftmaxOutput(make()(mx.sym.var("data")), name="softmax"), context=context or mx.cpu())
    return fitted(model, (mx.io.DataBatch([x], [y]) for x, y in batches(*shape, uneven=uneven)))


def recomputing():
    with mx.AttrScope(force_mirroring="True"):
        return module(convolutional, (2, 5, 5))


def converted_symbol():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, no_bias=True)
    net = mx.sym.SoftmaxOutput(mx.sym.BatchNorm(net, fix_gamma=False, cudnn_off=True), name="softmax")
    model = mx.mod.Module(distributed.sync_batch_norm(net) if distributed.world_size() > 1 else net)
    return fitted(model, (mx.io.DataBatch([x], [y]) for x, y in batches(5)))


def meddling():
    """Gradients change after they have left: by a second backward pass, or on one worker alone."""
    updater = started(net := perceptron())
    for step, (x, y) in enumerate([*batches(WIDE), *batches(WIDE)]):
        if step == 3 and distributed.rank() == 0:
            backward(net, x * 2, y)
        backward(net, x, y)
        if step == 5 and distributed.rank() == distributed.world_size() - 1:
            net[2].weight.grad()[:] += 0.5
        updater.allreduce_grads()
        gluon.utils.clip_global_norm([parameter.grad() for parameter in net.collect_params().values()], 1)
        updater.update(BATCH)
    return weights_of(net)


def accumulating():
    net = perceptron()
    net.collect_params().setattr("grad_req", "add")
    updater = started(net)
    for x, y in batches(WIDE):
        backward(net, x, y)
        backward(net, -x, y)
        updater.step(2 * BATCH)
        net.collect_params().zero_grad()
    return weights_of(net)


def branching():
    """Rank 0 takes other layers than the rest, and one layer is left out by all in some steps."""
    net = series(*(nn.Dense(3, in_units=5) for _ in range(3)))
    updater, rng = started(net, hybridize=False), np.random.default_rng(0)
    for step in range(STEPS):
        x = nd.array(rng.standard_normal((4, 5)))
        own = range(distributed.rank(), 4, distributed.world_size())
        with autograd.record():
            loss = sum(net[(step % 2) * 2 if i == 0 else 1](x[i : i + 1]).square().sum() for i in own)
        loss.backward()
        updater.step(4, ignore_stale_grad=True)
    return weights_of(net)


def recurrent():
    """The gradients come out of a loop."""
    return trainer(lambda: series(gluon.rnn.RNN(WIDE, layout="NTC", activation="tanh"), nn.Dense(3)), (3, 4))


def sparse():
    net = series(nn.Embedding(50, 4, sparse_grad=True), nn.Dense(3))
    updater = started(net, hybridize=False)
    for x, y in batches(2):
        backward(net, (x.abs() * 7).floor(), y)
        updater.step(BATCH)
    return weights_of(net)


def bucketing():
    """Workers end a step in different buckets, of which the short one lacks a layer."""

    def graph(depth):
        net = mx.sym.var("data")
        for layer in range(depth):
            net = mx.sym.FullyConnected(net.tanh(), num_hidden=3, name=f"layer{layer}")
        return mx.sym.SoftmaxOutput(net, name="softmax"), ["data"], ["softmax_label"]

    model, size, rng = mx.mod.BucketingModule(graph, 2), distributed.world_size(), np.random.default_rng(0)
    model.bind([("data", (2, 5))], [("softmax_label", (2,))], grad_req="add")
    model.init_params(mx.init.Xavier())
    model.init_optimizer(kvstore(), "sgd", {**SGD, "rescale_grad": 1 / 8})
    for depths in [1, 2, 2, 2], [1, 1, 1, 1], [2, 1, 1, 1]:
        parts = [(nd.array(rng.standard_normal((2, 5))), nd.array(rng.integers(3, size=2)), n) for n in depths]
        own = sorted(parts[distributed.rank() :: size], key=lambda part: part[2])
        for x, y, depth in own[:: -1 if size > 1 and depths[1] == 2 else 1]:  # Some worker must end in its deepest.
            model.forward_backward(mx.io.DataBatch([x], [y], bucket_key=depth))
        model.update()
        for (grad,) in model._default._exec_group.grad_arrays:
            grad[:] = 0
    return weights_of(model)


def by_hand():
    """The store itself, with its optimizer."""
    store, weight = mx.kv.create(kvstore()), nd.zeros((5, 3))
    store.broadcast("w", nd.random.normal(shape=(5, 3)), weight)
    store.set_optimizer(mx.optimizer.SGD(**SGD, rescale_grad=1 / BATCH))
    for x, _ in batches(5):
        store.pushpull("w", nd.dot(x.T, nd.dot(x, weight)), weight)
    return [weight.asnumpy()]


def overflowing():
    """In the second step, only the last worker's gradients are NaN. All must skip it."""

    def stream():
        for step, (x, y) in enumerate(batches(5)):
            yield x * (np.inf if step == 1 and distributed.rank() == distributed.world_size() - 1 else 1), y

    amp.init_trainer(updater := started(net := perceptron()))
    for x, y in stream():
        with autograd.record(), amp.scale_loss(gluon.loss.SoftmaxCELoss()(net(x), y), updater) as scaled:
            scaled.backward()
        updater.step(BATCH)
    model = mx.mod.Module(mx.sym.SoftmaxOutput(perceptron()(mx.sym.var("data")), name="softmax"))
    scaler = amp.init_trainer(model)
    weights = weights_of(net) + fitted(model, (mx.io.DataBatch([x], [y]) for x, y in stream()))
    assert scaler.loss_scale == updater._amp_loss_scaler.loss_scale == 2**15
    assert all(np.isfinite(x).all() for x in weights)
    return weights


TRAININGS = {
    "trainer": partial(trainer, perceptron, (WIDE,)),
    "module": partial(module, perceptron, (WIDE,)),
    "trainer_batch_norm": partial(trainer, convolutional, (2, 5, 5)),
    "module_batch_norm": partial(module, convolutional, (2, 5, 5), uneven=True),
    "eager": partial(trainer, perceptron, (WIDE,), hybridize=False),
    "eager_batch_norm": partial(trainer, convolutional, (2, 5, 5), hybridize=False, uneven=True),
    "two_contexts": partial(module, perceptron, (WIDE,), context=[mx.cpu(0), mx.cpu(1)]),
    "gpu": lambda: trainer(convolutional, (2, 5, 5), ctx=mx.gpu()),
    **{
        f.__name__: f
        for f in (
            recomputing,
            converted_symbol,
            meddling,
            accumulating,
            branching,
            recurrent,
            sparse,
            bucketing,
            by_hand,
            overflowing,
        )
    },
}


def train(name):
    mx.random.seed(distributed.rank())
    np.random.seed(distributed.rank())
    with mx.name.NameManager():
        return TRAININGS[name]()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        np.savez(f"{name}-{distributed.rank()}.npz", *train(name))
