import operator
import pickle

import numpy as np
import pytest

import graphc as mx
from graphc.io import DataDesc, NDArrayIter


def epochs(iterator, count):
    seen = []
    for _ in range(count):
        promised = operator.length_hint(iterator)
        seen.append([(batch.data[0].asnumpy().tolist(), batch.pad) for batch in iterator])
        assert len(seen[-1]) == promised
        iterator.reset()
    return seen


@pytest.mark.parametrize(
    ("samples", "handle", "expected"),
    [
        (5, "pad", [[([0, 1, 2], 0), ([3, 4, 0], 1)]] * 2),
        (1, "pad", [[([0, 0, 0], 2)]]),
        (5, "discard", [[([0, 1, 2], 0)]] * 2),
        (5, "roll_over", [[([0, 1, 2], 0)], [([3, 4, 0], 2), ([1, 2, 3], 0)], [([4, 0, 1], 1), ([2, 3, 4], 0)]]),
        (2, "roll_over", [[], [([0, 1, 0], 2)], [([1, 0, 1], 1)], []]),
    ],
)
def test_last_batch(samples, handle, expected):
    assert epochs(NDArrayIter(np.arange(samples), batch_size=3, last_batch_handle=handle), len(expected)) == expected


def test_shuffling_keeps_pairs_and_changes_each_epoch():
    np.random.seed(0)
    iterator, orders = NDArrayIter(np.arange(20), -np.arange(20), 20, shuffle=True), []
    for _ in range(2):
        (batch,) = iterator
        orders.append(batch.data[0].asnumpy().tolist())
        assert (-batch.label[0]).asnumpy().tolist() == orders[-1]
        iterator.reset()
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(20))


def test_names_dtypes_and_layouts():
    x = np.arange(12).reshape(4, 3)
    named = NDArrayIter({"z": x, "a": mx.nd.array(x, dtype="int32")}, [x, x], 2)
    assert [(desc.name, desc.dtype) for desc in named.provide_data] == [("a", np.int32), ("z", np.float32)]
    assert named.provide_label == [("_0_softmax_label", (2, 3)), ("_1_softmax_label", (2, 3))]
    assert next(NDArrayIter(x, batch_size=2, layout="TN")).data[0].asnumpy().tolist() == x[:, :2].tolist()
    assert pickle.loads(pickle.dumps(DataDesc("x", (1,), np.int8, "N"))).dtype is np.int8


def test_changing_a_batch_leaves_the_data_alone():
    iterator = NDArrayIter(mx.nd.ones(2), batch_size=2)
    next(iterator).data[0] *= 5
    iterator.reset()
    assert epochs(iterator, 1) == [[([1, 1], 0)]]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="same, non-zero number of samples"):
        NDArrayIter(np.zeros(4), np.zeros(3))
    with pytest.raises(ValueError, match="roll_over"):
        NDArrayIter(np.zeros(4), last_batch_handle="keep")
    with pytest.raises(TypeError, match=r"numpy\.array"):
        NDArrayIter([[1, 2], [3, 4]])
