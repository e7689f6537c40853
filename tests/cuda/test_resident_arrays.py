"""Arrays on a GPU behave as numpy's do, wherever they are read and written from."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc as mx
from graphc import nd
from small_models import assert_close, random

pytestmark = pytest.mark.usefixtures("gpu")

GPU = mx.gpu()
KEYS = [
    *(1, slice(1, 3), (2, 1), (0, 2, 3), slice(0, 0), ..., (slice(None), 1), (slice(None, None, -2), 0, slice(1, 4))),
    *(([2, 0], [1, 1]), (slice(None), []), (np.array(2), 1, 1)),
]


def assert_equal(array, want):
    np.testing.assert_array_equal(array.asnumpy(), np.atleast_1d(want), strict=False)
    assert array.shape == np.atleast_1d(want).shape


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_parts_are_read_and_written_on_the_gpu(key):
    x = nd.array(want := random(4, 3, 5), GPU)
    values = random(*want[key].shape, seed=1).astype(np.float32)
    assert_equal(x[key], want[key])
    for given, same in (1.5, 1.5), (values, values), (nd.array(-values[None], GPU), -values):
        x[key], want[key] = given, same
        assert_equal(x, want)


def test_assignment_broadcasts_converts_and_may_overlap():
    x = nd.array(want := random(4, 3), GPU)
    x[1:], want[1:] = x[:-1], want[:-1].copy()
    x[2:], want[2:] = nd.array([1, 2, 3], GPU, np.int32), [1, 2, 3]
    assert_equal(x, want)
    assert_equal((x * 4).astype(np.int32), (want * 4).astype(np.int32))
    with pytest.raises(ValueError, match=r"shape \(2,\) to a part of shape \(4, 3\)"):
        x[:] = nd.ones(2, GPU)
    with pytest.raises(IndexError):
        x[4] = 0
    assert_equal(x, want)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64", "float64"])
def test_any_number_fills_any_dtype(dtype):
    for value in 0, 1, -3:
        assert_equal(nd.full(7, value, GPU, dtype), np.full(7, value).astype(dtype))
    assert nd.full((0, 2), 3, GPU, dtype).asnumpy().shape == (0, 2)


def test_views_at_odd_places_and_host_code_see_every_write():
    x = nd.array(want := random(4, 3), GPU)
    row, flat = x[1], x.reshape(-1)
    doubling = (mx.sym.var("x") * 2).bind(GPU, {"x": row}, {"x": x[3]})
    for _ in range(3):
        assert float(flat[4]) == want[1, 1]
        assert repr(row).startswith(f"\n{want[1]}")
        row += 1
        want[1] += 1
        assert_equal(doubling.forward(is_train=True)[0], want[1] * 2)
        doubling.backward(row)
        want[3] = want[1] * 2
        assert_equal(x, want)


def test_copies_are_independent_and_keep_their_context(tmp_path):
    x = nd.array(want := random(2, 3), GPU)
    nd.save(tmp_path / "x", [x])
    copies = [x.copy(), x.flatten(), x.tostype("default"), copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    copies += [nd.load(tmp_path / "x")[0].as_in_context(GPU), x.copyto(nd.zeros((2, 3))).copyto(GPU)]
    x[:] = 0
    for each in copies:
        assert (each.context, each._tensor.device) == (GPU, 0)
        assert_equal(each, want)


def test_the_cpu_reads_and_writes_arrays_of_a_gpu(eager_mode):
    x, grad = nd.array(want := random(3), GPU), nd.zeros(3, GPU)
    squaring = mx.sym.square(mx.sym.var("x")).bind(mx.cpu(), {"x": x}, {"x": grad}, "add")
    for value in 1, 2:
        x[:] = value
        squaring.forward(is_train=True)
        squaring.backward(nd.ones(3))
    assert_equal(grad, [6, 6, 6])
    nd.elemwise_add(nd.array(want), x, out=grad)
    assert_equal(grad, want + 2)
    nd.sgd_mom_update(weight := nd.zeros(3), nd.ones(3), x, lr=1, momentum=0.5, out=weight)
    assert_equal(x, [0, 0, 0])


def test_the_record_survives_writes_and_sums_the_gradients_of_slices():
    x, scale = nd.array(want := random(3, 4), GPU), nd.full((3,), 3, GPU)
    x.attach_grad()
    with mx.autograd.record():
        y = x[:, 0] * scale + x[:, 2] * x[:, 2] + x[:, 0]
        scale[:] = 0
    y.backward()
    assert_close(x.grad.asnumpy(), np.stack([np.full(3, 4), np.zeros(3), 2 * want[:, 2], np.zeros(3)], 1))


def test_pinned_arrays_are_read_and_written_in_order_with_their_copies():
    pinned = nd.array([1, 2], mx.cpu_pinned())
    there = pinned.copyto(GPU)
    pinned[1:][:] = 5
    assert_equal(there, [1, 2])
    there[:] = 7
    assert_equal(there.copyto(pinned) + nd.ones(2), [8, 8])
    assert_equal(there.as_in_context(mx.cpu_pinned()), [7, 7])
    shared = np.asarray(pinned, copy=False)
    nd.zeros(2, GPU).copyto(pinned)
    assert shared.tolist() == [0, 0]


def test_copies_between_gpus_keep_their_order(second_gpu):
    x = nd.array([1, 2], GPU)
    y = x.copyto(mx.gpu(1))
    x[:] = 5
    x.wait_to_read()
    assert_equal(y, [1, 2])
    y[:] = 3
    assert_equal(x + y, [8, 8])


def test_threads_share_the_pool_and_the_stream():
    def work(offset):
        return (nd.array(np.arange(5) + offset, GPU) + 1).asnumpy()

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(40))), np.arange(5) + np.arange(1, 41)[:, None])


def test_idle_memory_makes_room_and_a_full_gpu_stays_usable(simulated_gpu, monkeypatch):
    from graphc_runtime.cuda.simulator import install

    kept, hardware = nd.array([1, 2], GPU), install().devices[0]
    simulated_gpu._reclaim()
    monkeypatch.setattr(hardware, "capacity", hardware.used + (3 << 20))
    for size in 2 << 20, 5 << 19:
        assert nd.ones(size, GPU, np.uint8)[-1].asscalar() == 1
    large = nd.zeros(2 << 20, GPU, np.uint8)
    with pytest.raises(mx.MXNetError, match=r"gpu\(0\) is out of memory"):
        large.copy()
    del large
    assert_equal(kept.copy(), [1, 2])
    assert mx.context.gpu_memory_info()[0] < 2 << 20
    GPU.empty_cache()
    assert mx.context.gpu_memory_info()[0] >= 3 << 20


@pytest.mark.slow("starts a process")
def test_a_forked_child_gets_errors_and_the_exit_is_quiet():
    script = """
import os, graphc as mx
x, pinned = mx.nd.ones(2, mx.gpu()), mx.nd.ones(2, mx.cpu_pinned())
if not os.fork():
    mx.nd.waitall()
    for use in x.asnumpy, pinned.asnumpy, lambda: x.__setitem__(..., [1, 2]):
        try:
            use()
        except mx.MXNetError as error:
            print("fork" in str(error), flush=True)
    del x, pinned, use
    print(mx.nd.ones(1, mx.cpu_pinned()).asscalar(), mx.runtime.Features().is_enabled("CUDA"), flush=True)
    os._exit(0)
os.wait()
capsule, queued = x.__dlpack__(), mx.nd.from_dlpack(x.__dlpack__()).copy()
print(x.asnumpy(), mx.runtime.Features().is_enabled("CUDA"))"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("True\nTrue\nTrue\n1.0 False\n[1. 1.] True\n", "")
