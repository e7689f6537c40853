"""Without mpiexec."""

import json
import os
import sys
import zipfile

import numpy as np
import pytest

import graphc as mx
from graphc import _world, distributed, gluon, nd
from graphc.gluon import nn
from graphc_runtime import limits, threads


@pytest.fixture
def fresh_world():
    _world.world.cache_clear()
    yield
    _world.world.cache_clear()


def test_there_is_one_worker():
    store = mx.kv.create("dist_sync")
    assert (store.rank, store.num_workers, distributed.rank(), distributed.world_size()) == (0, 1, 0, 1)
    store.init(0, nd.ones(2))
    store.pushpull(0, [nd.ones(2), nd.ones(2)], out := nd.zeros(2))
    assert distributed.allreduce(out).asnumpy().tolist() == [2, 2]
    assert distributed.broadcast(3) == 3
    assert list(distributed.in_step("ab")) == ["a", "b"]
    assert "mpi4py.MPI" not in sys.modules


def test_the_extra_is_named_where_mpi4py_is_missing(fresh_world, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(mx.MXNetError, match=r"\.\[dist\]"):
        mx.kv.create("dist_sync")


def test_mxnets_launcher_is_refused(fresh_world, monkeypatch):
    monkeypatch.setenv("DMLC_ROLE", "worker")
    with pytest.raises(mx.MXNetError, match="mpiexec"):
        mx.kv.create("dist_sync")


class OwnMetric(mx.metric.Accuracy):
    def get(self):
        return "own", 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gluon.Trainer([], "sgd", kvstore="dist_async"), "'dist_sync'"),
        (lambda: distributed.broadcast(1, root=1), "ranks 0 to 0"),
        (lambda: distributed.allreduce(1, "product"), "'product'"),
        (lambda: distributed.allreduce_metric(OwnMetric()), "its own get"),
        (lambda: distributed.sync_batch_norm(nn.BatchNormReLU()), "BatchNormReLU"),
        (lambda: distributed.sync_batch_norm(mx.sym.BatchNorm(output_mean_var=True)), "output_mean_var"),
        (lambda: mx.io.NDArrayIter(np.zeros(2), num_parts=3), "2 samples for 3 parts"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


@pytest.mark.parametrize(
    ("own", "launchers", "quota", "workers", "share"),
    [(16, 16, np.inf, 4, 4), (4, 16, np.inf, 4, 4), (2, 2, np.inf, 4, 1), (16, 16, 7, 2, 3), (16, 16, 6.5, 1, 7)],
)
def test_workers_share_the_cores_of_a_host(own, launchers, quota, workers, share, monkeypatch):
    for name in "GRAPHC_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MPI_LOCALNRANKS", str(workers))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(launchers if process else own))
    monkeypatch.setattr(limits, "cgroup_cores", lambda *_: quota)
    assert threads.thread_count() == share


def test_the_parts_of_iterators_cover_the_samples(tmp_path):
    np.savetxt(path := tmp_path / "rows.csv", np.arange(7))
    for make in (
        lambda **part: mx.io.NDArrayIter(np.arange(7), shuffle=True, **part),
        lambda **part: mx.io.CSVIter(data_csv=path, data_shape=1, batch_size=1, **part),
    ):
        parts = [sorted(batch.data[0].asscalar() for batch in make(num_parts=3, part_index=i)) for i in range(3)]
        assert parts == [[0, 1, 2], [3, 4], [5, 6]]


def test_converted_networks_keep_their_parameters():
    net = nn.HybridSequential()
    imported = gluon.SymbolBlock(mx.sym.BatchNorm(data := mx.sym.var("data"), name="inner"), data)
    net.add(nn.BatchNorm(), imported)
    before = net(data).list_inputs()
    assert distributed.sync_batch_norm(net) is net
    assert isinstance(net[0], gluon.contrib.nn.SyncBatchNorm)
    assert net(data).list_inputs() == before
    assert {node["op"] for node in json.loads(net(data).tojson())["nodes"]} == {"null", "_contrib_SyncBatchNorm"}


def checkpoint_of(path, units=2):
    net = nn.Dense(units, in_units=3)
    net.initialize()
    return net, distributed.Checkpoint(path, net, gluon.Trainer(net.collect_params(), "sgd"))


def test_a_failed_save_keeps_the_last_checkpoint(tmp_path):
    net, checkpoint = checkpoint_of(path := tmp_path / "new" / "checkpoint.zip")
    assert checkpoint.resume() == 0
    checkpoint.save(5)
    with pytest.raises(mx.MXNetError, match="no values yet"):
        waiting = nn.Dense(2)
        waiting.initialize()
        distributed.Checkpoint(path, waiting, gluon.Trainer(waiting.collect_params(), "sgd")).save(6)
    other, checkpoint = checkpoint_of(path)
    assert checkpoint.resume() == 5
    np.testing.assert_array_equal(other.weight.data().asnumpy(), net.weight.data().asnumpy())
    assert list(path.parent.iterdir()) == [path]


def test_a_checkpoint_that_does_not_fit_is_named(tmp_path):
    _, checkpoint = checkpoint_of(path := tmp_path / "checkpoint.zip")
    checkpoint.save(1)
    with pytest.raises(mx.MXNetError, match=r"checkpoint\.zip.*shape"):
        checkpoint_of(path, units=4)[1].resume()
    whole = path.read_bytes()
    for damaged in b"", whole[:-30], whole.replace(b'"progress": 1', b'"progress": 2'):
        path.write_bytes(damaged)
        with pytest.raises(mx.MXNetError, match=r"Cannot resume from .*checkpoint\.zip"):
            checkpoint.resume()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("progress.json", '{"version": 2}')
    with pytest.raises(mx.MXNetError, match="version 2"):
        checkpoint.resume()
