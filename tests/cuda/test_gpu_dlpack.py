"""DLPack on a GPU. The other library is a few driver calls on a stream of its own, and reads the structs by offsets."""

import ctypes
import weakref

import numpy as np
import pytest

import graphc as mx
from graphc import nd
from graphc_runtime import cuda
from small_models import assert_close, classified, classifier, random

GPU = mx.gpu()
pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def words_of(capsule):
    """The address, the device, and the rank with the dtype."""
    is_versioned = "versioned" in repr(capsule)
    start = pointer_of(capsule, b"dltensor_versioned" if is_versioned else b"dltensor") + 32 * is_versioned
    return (ctypes.c_uint64 * 3).from_address(start)


class Foreign:
    """A view of device memory whose upload is still queued."""

    def __init__(self, gpu, values, view=lambda x: x):
        self.stream, self.memory, self.host = cuda.Stream(gpu.context), gpu.allocate(values.nbytes), values.copy()
        self.pinned = gpu.pinned(values.nbytes)
        self.pinned[:] = values.ravel().view(np.uint8)
        self.stream.upload(self.memory.address, self.pinned)
        self.view = view

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=-1, **options):
        if stream != -1:
            event = self.stream.record(cuda.Event(self.stream.context))
            self.stream.context.call("cuStreamWaitEvent", stream, event.handle, 0)
        view = self.view(self.host).view(type("Holder", (np.ndarray,), {"owner": self}))
        self.lent = weakref.ref(view)
        words = words_of(capsule := view.__dlpack__(**options))
        words[0], words[1] = self.memory.address + view.ctypes.data - self.host.ctypes.data, 2
        return capsule


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}], ids=str)
def test_a_consumer_s_stream_waits_and_its_writes_are_seen(gpu, options):
    x, stream, got = nd.array([[1, 2], [3, 4]], GPU), cuda.Stream(gpu.context), np.empty(2, np.float32)
    assert x.__dlpack_device__() == (2, 0)
    address, device, kind = words_of(_capsule := x[1].__dlpack__(stream=int(stream.handle), **options))
    assert (device, kind) == (2, 1 | 2 << 32 | 32 << 40 | 1 << 48)
    stream.download(got, address)
    assert got.tolist() == [3, 4]
    assert "4." in repr(x)
    stream.fill(address, 0, 8)
    stream.synchronize()
    assert "4." not in repr(x)


def test_a_capsule_keeps_its_memory(gpu):
    capsule = nd.full(4, 7, GPU, "bfloat16").to_dlpack_for_read()
    others = [nd.zeros(4, GPU) for _ in range(50)]
    taken = nd.from_dlpack(capsule)
    assert (taken.context, np.dtype(taken.dtype).name, taken.asnumpy().tolist()) == (GPU, "bfloat16", [7] * 4)
    assert not others[0].asnumpy().any()
    with pytest.raises(ValueError, match="only once"):
        nd.from_dlpack(capsule)


@pytest.mark.parametrize("is_capsule", [False, True])
def test_an_import_shares_memory_and_gives_it_back(gpu, is_capsule):
    foreign, got = Foreign(gpu, want := random(2, 3), lambda x: x[1]), np.empty((2, 3), np.float32)
    x = nd.from_dlpack(foreign.__dlpack__() if is_capsule else foreign)
    x += 1
    del x
    assert foreign.lent() is None
    foreign.stream.download(got, foreign.memory.address)
    assert_close(got, want + np.float32([[0], [1]]))


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="this numpy cannot ask for a device")
def test_the_host_gets_a_copy_only_if_it_asks(gpu):
    x = nd.array([1, 2], GPU)
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [1, 2]
    with pytest.raises(BufferError, match="cannot be shared"):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(ValueError, match="asnumpy"):
        np.asarray(x, copy=False)
    with pytest.raises(ValueError, match="not C-contiguous"):
        nd.from_dlpack(Foreign(gpu, random(2, 3), np.transpose))


def test_a_compiled_model_takes_gpu_tensors_of_any_order_and_dtype(gpu):
    model, x = classifier(), random(2, 3, 5, 4)
    compiled = mx.compile(model, {"data": x.shape}, target="cuda")
    backwards = Foreign(gpu, np.ascontiguousarray(x.T[::-1]), lambda stored: stored[::-1].T)
    for given in Foreign(gpu, x), Foreign(gpu, x.astype(np.float64)), backwards:
        assert_close(compiled(given)[0], classified(model, x))


def test_pytorch_both_ways(gpu):
    if cuda.simulated() or not (torch := pytest.importorskip("torch")).cuda.is_available():
        pytest.skip("needs PyTorch on a real GPU")
    theirs = torch.arange(6.0, device="cuda")
    assert (torch.from_dlpack(nd.from_dlpack(theirs) * 2) + theirs).tolist() == [0, 3, 6, 9, 12, 15]
