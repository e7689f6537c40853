"""Datasets, samplers and the loader."""

import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest

import graphc as mx
from graphc import nd
from graphc.gluon import data
from graphc.gluon.data import DataLoader, batchify

NUMBERS = data.SimpleDataset(range(10))
MODES = [{}, {"num_workers": 2}, {"num_workers": 2, "thread_pool": True}, {"num_workers": 2, "prefetch": 0}]

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def listed(loader):
    return [batch.asnumpy().tolist() for batch in loader]


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(7))


def test_joining_and_splitting():
    joined = data.ConcatDataset(NUMBERS.take(2), [], NUMBERS.shard(3, 2))
    assert (list(joined), joined[-1]) == ([0, 1, 7, 8, 9], 9)
    for lengths in [7, 3], [0.7, 0.3]:
        first, second = data.random_split(NUMBERS, lengths, seed=1)
        assert (len(first), sorted([*first, *second])) == (7, list(range(10)))
    with pytest.raises(mx.MXNetError, match="add up to 10"):
        data.random_split(NUMBERS, [5, 4])


def test_weighted_sampling():
    np.random.seed(0)
    shares = np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 4000))) / 4000
    np.testing.assert_allclose(shares, [0.25, 0, 0.75], atol=0.02)
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_distributed_samplers_cover_each_epoch_between_them():
    samplers = [data.DistributedSampler(10, 3, part) for part in range(3)]
    first, second = ([list(sampler) for sampler in samplers] for _ in range(2))
    assert first != second
    assert np.shape(first) == (3, 4)
    assert set(np.ravel(first)) == set(np.ravel(second)) == set(range(10))
    samplers[0].set_epoch(0)
    assert list(samplers[0]) == first[0]


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_the_same_batches(mode):
    loader = DataLoader(NUMBERS.transform(lambda n: nd.array([n])), 4, last_batch="rollover", **mode)
    assert listed(loader) == [[[0], [1], [2], [3]], [[4], [5], [6], [7]]]
    assert listed(loader) == [[[8], [9], [0], [1]], [[2], [3], [4], [5]], [[6], [7], [8], [9]]]
    stream = Counting().filter(lambda n: n != 2).transform(lambda n: n * 10)
    assert listed(DataLoader(stream, 4, **mode)) == [[0, 10, 30, 40], [50, 60]]


def test_a_shuffled_stream_loses_nothing():
    assert sorted(Counting().shuffle(3)) == list(range(7))
    assert list(Counting().shard(3, 1)) == [1, 4]


def test_workers_are_seeded_apart_and_repeatably():
    noise = NUMBERS.take(4).transform(lambda _: [np.random.rand(), random.random(), nd.random.uniform().asscalar()])

    def draws(workers):
        mx.random.seed(5)
        loader = DataLoader(noise, 1, num_workers=workers)
        return listed(loader) + listed(loader)

    assert len(np.unique(draws(2))) == 24
    assert draws(2) == draws(1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "worker 1 .* died: the signal SIGKILL"),
        (lambda: os._exit(3), "worker 1 .* died: it exited with the status 3"),
    ],
)
def test_a_dead_worker_is_reported(fault, cause):
    loader = DataLoader(NUMBERS.transform(lambda n: fault() if n == 3 else n), 2, num_workers=2)
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match=cause):
            list(loader)


def test_a_stuck_worker_is_reported():
    with pytest.raises(mx.MXNetError, match="raise timeout"):
        list(DataLoader(NUMBERS.transform(lambda _: time.sleep(60)), 2, num_workers=1, timeout=0.1))


@pytest.mark.parametrize("mode", MODES[:3])
def test_errors_reach_the_script(mode):
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(NUMBERS.transform(lambda n: 1 / (n - 5)), 2, **mode))
    with pytest.raises(mx.MXNetError, match="StopIteration"):
        list(DataLoader(NUMBERS.transform(lambda _: next(iter(()))), 2, **mode))
    with pytest.raises(mx.MXNetError, match=r"shapes \[1, 2\]"):
        list(DataLoader([[1], [1, 2]], 2, **mode))


def test_workers_stay_between_epochs_and_go_with_their_loader():
    before = set(multiprocessing.active_children())
    loader = DataLoader(NUMBERS.transform(lambda _: os.getpid()), 5, num_workers=2)
    first = listed(loader)
    assert listed(loader) == first
    assert len(list(zip(loader, loader, strict=True))) == 2
    loader.refresh()
    assert next(iter(loader)).asnumpy()[0] not in np.ravel(first)
    del loader
    assert set(multiprocessing.active_children()) <= before


def test_padding_and_other_batches():
    group = batchify.Group(batchify.Pad(-1, round_to=2, ret_length=True), batchify.Stack())
    (padded, lengths), labels = group([([1, 2, 3], 0), ([], 1), ([4], 0)])
    assert padded.asnumpy().tolist() == [[1, 2, 3, -1], [-1] * 4, [4, -1, -1, -1]]
    assert (padded.dtype, lengths.asnumpy().tolist(), labels.asnumpy().tolist()) == (np.int64, [3, 0, 1], [0, 1, 0])
    rows = data.ArrayDataset(nd.eye(3).tostype("csr"), [{"name": name} for name in "abc"])
    batch, names = next(iter(DataLoader(rows, 3, num_workers=1)))
    assert (batch.stype, batch.asnumpy().tolist(), names) == ("csr", np.eye(3).tolist(), {"name": list("abc")})


def test_a_loader_feeds_a_module():
    iterator = mx.contrib.io.DataLoaderIter(DataLoader(data.ArrayDataset(np.ones((3, 1)), [4, 5, 6]), 2))
    assert [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in iterator] == [([4, 5], 0), ([6, 0], 1)]
