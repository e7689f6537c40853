"""Memory shared with numpy and through DLPack, and memory that is recycled."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphc as mx
from graphc import nd
from graphc_runtime import recycling


@pytest.mark.parametrize(
    "take",
    [nd.from_numpy, nd.from_dlpack, lambda x: nd.from_dlpack(x.__dlpack__())],
    ids=["numpy", "protocol", "capsule"],
)
def test_imported_memory_is_shared_both_ways_and_outlives_its_source(take):
    source = np.arange(6).reshape(2, 3)
    array = take(source)
    source[0, 0] = 7
    array[1] += 10
    assert array.dtype is np.int64
    assert_array_equal(source, [[7, 1, 2], [13, 14, 15]])
    del source
    gc.collect()
    assert_array_equal(array.asnumpy(), [[7, 1, 2], [13, 14, 15]])


@pytest.mark.parametrize(
    "lend",
    [np.from_dlpack, lambda x: np.asarray(x, copy=False), lambda x: nd.from_dlpack(x.to_dlpack_for_write())],
    ids=["protocol", "asarray", "capsule"],
)
def test_prepared_weights_follow_writes_from_outside(lend):
    weight = nd.ones((2, 2))
    executor = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, no_bias=True).bind(mx.cpu(), [nd.eye(2), weight])
    executor.forward()
    outside = lend(weight)
    if lend is np.from_dlpack and not np.from_dlpack(np.ones(1)).flags.writeable:
        pytest.skip("this numpy takes all DLPack tensors as read-only")
    for value in 2, 3:
        outside[:] = value
        assert_array_equal(executor.forward()[0].asnumpy(), np.full((2, 2), value))


def test_what_cannot_be_shared_or_written_is_refused(eager_mode):
    strided, frozen = np.ones((2, 3))[:, 1], np.frombuffer(bytes(8), np.float32)
    with pytest.raises(ValueError, match="C-contiguous"):
        nd.from_numpy(strided)
    assert_array_equal(nd.from_numpy(strided, zero_copy=False).asnumpy(), [1, 1])
    array = nd.from_numpy(frozen)
    assert not array.writable
    for write in lambda: array.__setitem__(0, 1), lambda: array.__iadd__(1), lambda: nd.exp(array, out=array):
        with pytest.raises(mx.MXNetError, match="read-only"):
            write()
    with pytest.raises(mx.MXNetError, match="read-only"):
        nd.sgd_mom_update(nd.ones(2), nd.ones(2), array, lr=1)
    with pytest.raises(mx.MXNetError, match="no dense memory"):
        np.from_dlpack(nd.eye(2).tostype("csr"))
    capsule = array.to_dlpack_for_read()
    nd.from_dlpack(capsule)
    with pytest.raises(mx.MXNetError, match="only once"):
        nd.from_dlpack(capsule)


def test_a_block_is_recycled_only_after_its_last_view():
    shape, dtype = (3, 70_001), np.dtype(np.float32)
    first = recycling.empty(shape, dtype)
    address, view = first.ctypes.data, first[1:].reshape(-1)[5:]
    del first
    second = recycling.empty(shape, dtype)
    assert not np.shares_memory(second, view)
    del view
    assert recycling.empty(shape, dtype).ctypes.data == address
