"""Training that resumes from `checkpoint.zip`, with dropout and momentum. Rank 1 is killed in the given epoch."""

import os
import signal
import sys

import numpy as np

import graphc as mx
from graphc import distributed, gluon
from graphc.gluon import nn
from worker_trainings import SGD, backward, series, started, weights_of

EPOCHS = 3
api, fatal_epoch = sys.argv[1], int(sys.argv[2])
rng = np.random.default_rng(0)
x, y = rng.standard_normal((16, 4), np.float32), rng.integers(3, size=16).astype(np.float32)
mx.random.seed(0)
np.random.seed(distributed.rank())
net = series(nn.Dense(6, "tanh"), nn.Dropout(0.5), nn.Dense(3))


def after_batch(epoch):
    if (epoch, distributed.rank()) == (fatal_epoch, 1):
        os.kill(os.getpid(), signal.SIGKILL)


if api == "module":
    model = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"))
    checkpoint = distributed.Checkpoint("checkpoint.zip", model)
    model.fit(
        mx.io.NDArrayIter(x, y, 4, num_parts=distributed.world_size(), part_index=distributed.rank()),
        kvstore="dist_sync",
        optimizer_params=SGD,
        begin_epoch=(first := checkpoint.resume()),
        num_epoch=EPOCHS,
        batch_end_callback=lambda param: after_batch(param.epoch),
        epoch_end_callback=lambda epoch, *_: checkpoint.save(epoch + 1),
    )
else:
    trainer = started(model := net)
    shard = gluon.data.ArrayDataset(x, y).shard(distributed.world_size(), distributed.rank())
    checkpoint = distributed.Checkpoint("checkpoint.zip", net, trainer)
    for epoch in range(first := checkpoint.resume(), EPOCHS):
        for batch in gluon.data.DataLoader(shard, 4, shuffle=True):
            backward(net, *batch)
            trainer.step(8)
            after_batch(epoch)
        checkpoint.save(epoch + 1)
np.savez(f"weights-{distributed.rank()}.npz", *weights_of(model))
print(f"began at epoch {first}\n", end="")
