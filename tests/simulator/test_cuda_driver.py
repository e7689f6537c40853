"""The runtime's driver layer, through cuda-bindings."""

import ctypes.util
import gc
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphc_runtime import cuda
from graphc_runtime.cuda import driver, staging
from ptx_kernels import ptx, upload

DOUBLE = ptx("ld.global.u32 %r0, [%e0]; add.u32 %r0, %r0, %r0; st.global.u32 [%e0], %r0;")
ECHO = """.version 7.8
.target sm_75
.address_size 64
.visible .entry echo(.param .u8 a, .param .u64 .ptr .global .align 4 out, .param .s32 b, .param .f64 c, .param .f32 d,
    .param .align 8 .b8 e[16]) .maxntid 64, 1, 1 {
.reg .b32 %r<4>; .reg .b64 %d<4>;
ld.param.u64 %d0, [out]; ld.param.u8 %r0, [a]; ld.param.s32 %r1, [b]; ld.param.f32 %r2, [d]; ld.param.u32 %r3, [e+12];
ld.param.f64 %d1, [c]; st.global.v4.b32 [%d0], {%r0, %r1, %r2, %r3}; st.global.f64 [%d0+16], %d1;
}"""
LANES = np.arange(32, dtype=np.int32)


def read(stream, memory, dtype=np.int32):
    result = np.empty(memory.size, np.uint8).view(dtype)
    stream.download(result, memory.address)
    return result


def python(script, **environment):
    command = [sys.executable, "-c", f"from graphc_runtime import cuda\n{script}"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def test_arguments_of_every_size_arrive(gpu):
    out = gpu.allocate(24)
    arguments = [200, out.address, np.int64(-5), 0.1, np.float32(2.5), struct.pack("4i", 1, 2, 3, 4)]
    gpu.stream.launch(gpu.load(ECHO).kernel("echo"), (1,), (1,), arguments)
    assert struct.unpack("iifid", read(gpu.stream, out)) == (200, -5, 2.5, 4, 0.1)


def test_bad_launches_are_refused(gpu):
    module, out = gpu.load(ECHO), gpu.allocate(24)
    kernel, arguments = module.kernel("echo"), [0, out.address, 0, 0.0, 0.0, bytes(16)]
    with pytest.raises(cuda.CudaError, match="no kernel 'other'; it has echo"):
        module.kernel("other")
    with pytest.raises(TypeError, match="takes 6 arguments, not 5"):
        gpu.stream.launch(kernel, (1,), (1,), arguments[1:])
    with pytest.raises(TypeError, match="256 does not fit a parameter of 1 bytes"):
        gpu.stream.launch(kernel, (1,), (1,), [256, *arguments[1:]])
    for grid, block, shared in [((1,), (65,), 0), ((1, 65536), (1,), 0), ((1,), (1,), gpu.shared_bytes + 1)]:
        with pytest.raises(cuda.CudaError, match="INVALID_VALUE"):
            gpu.stream.launch(kernel, grid, block, arguments, shared)
    with pytest.raises(cuda.CudaError, match="launching echo"):
        gpu.stream.launch(kernel, (2**32 + 1,), (1,), arguments)


def test_copies_and_fills(gpu):
    source = LANES.copy()
    first, second = upload(gpu, source), gpu.allocate(128)
    source[:] = 0
    gpu.stream.fill(second.address, 0, 128)
    gpu.stream.copy(second.address + 8, first.address + 4, 16)
    assert read(gpu.stream, second).tolist() == [0, 0, 1, 2, 3, 4] + [0] * 26
    with pytest.raises(cuda.CudaError, match="INVALID_VALUE"):
        gpu.stream.upload(first.address + 4, LANES)
    with pytest.raises(ValueError, match="contiguous"):
        gpu.stream.upload(first.address, LANES[::2])
    assert read(gpu.stream, upload(gpu, LANES[:0])).size == gpu.pinned(0).size == 0


def test_the_program_survives_running_out_of_memory(gpu):
    gc.collect()
    gpu.release_idle()
    kept = upload(gpu, LANES)
    free, total = gpu.memory_info()
    for size in (total + 1, 2**70):
        with pytest.raises(cuda.OutOfMemoryError, match=r"gpu\(0\) is out of memory.*smaller batch"):
            gpu.allocate(size)
    if cuda.simulated():  # A real GPU has other users.
        block = gpu.allocate(8 << 20)
        assert gpu.memory_info()[0] == free - block.size
        del block
        assert gpu.memory_info()[0] == free
    np.testing.assert_array_equal(read(gpu.stream, kept), LANES)


def test_a_graph_runs_its_calls_in_order_and_a_queued_launch_keeps_its_arguments(gpu):
    first, second, kernel = upload(gpu, LANES), upload(gpu, LANES), gpu.load(DOUBLE).kernel("k")
    start, end = (cuda.Event(gpu.context, is_timed=True) for _ in range(2))
    call = cuda.Call(kernel, (1,), (32,), [first.address])
    graph = cuda.Graph(gpu.stream, [start, call, call, end])
    graph.launch()
    graph.update(2, call._replace(arguments=[second.address]))
    graph.launch()
    del graph, call, kernel
    np.testing.assert_array_equal(read(gpu.stream, first), 8 * LANES)
    np.testing.assert_array_equal(read(gpu.stream, second), 2 * LANES)
    assert end.seconds_since(start) > 0


def test_memory_and_code_outlive_the_work_that_was_queued_on_them(gpu):
    kept, dropped, pinned = gpu.allocate(128), gpu.allocate(128), gpu.pinned(128).view(np.int32)
    pinned[:] = LANES
    gpu.stream.upload(dropped.address, pinned)
    del pinned
    gpu.stream.launch(gpu.load(DOUBLE).kernel("k"), (1,), (32,), [dropped.address])
    gpu.stream.copy(kept.address, dropped.address, 128)
    del dropped
    np.testing.assert_array_equal(read(gpu.stream, kept), 2 * LANES)


def test_uploads_go_round_the_ring_of_pinned_memory(gpu):
    words = np.arange((staging.PARTS + 2) * staging.PART_BYTES // 4 + 3, dtype=np.int32)
    small, large = gpu.allocate(12), gpu.allocate(words.nbytes)
    gpu.upload(small.address, words[5:11:2])
    gpu.upload(large.address, words)
    assert np.array_equal(read(gpu.stream, large), words)
    assert read(gpu.stream, small).tolist() == [5, 7, 9]


def test_the_fake_driver_refuses_what_the_real_one_may(simulated_gpu):
    gpu, call = simulated_gpu, simulated_gpu.context.call
    gpu.stream.fill(address := int(call("cuMemAlloc", 8)), 0, 8)
    call("cuMemFree", address)
    with pytest.raises(cuda.CudaError, match="no device memory is allocated"):
        gpu.stream.synchronize()
    with pytest.raises(cuda.CudaError, match="INVALID_CONTEXT"):
        driver.call("cuStreamSynchronize", gpu.stream.handle)
    with pytest.raises(cuda.CudaError, match="of one device"):
        cuda.device(1).stream.record(cuda.Event(gpu.context))
    with pytest.raises(cuda.CudaError, match="must be timed"):
        gpu.mark().seconds_since(gpu.mark())
    event = gpu.stream.record(cuda.Event(gpu.context, is_timed=True))
    with pytest.raises(cuda.CudaError, match="NOT_READY"):
        event.seconds_since(event)
    gpu.stream.synchronize()


def test_a_stream_sees_the_work_of_another_device_only_if_it_waits(simulated_gpu):
    first, second = simulated_gpu, cuda.device(1)
    source, target, kernel = upload(first, LANES), second.allocate(128), first.load(DOUBLE).kernel("k")
    first.stream.synchronize()
    first.stream.launch(kernel, (1,), (32,), [source.address])
    second.stream.copy(target.address, source.address, 128)
    np.testing.assert_array_equal(read(second.stream, target), LANES)
    second.stream.wait(first.mark())
    second.stream.copy(target.address, source.address, 128)
    np.testing.assert_array_equal(read(second.stream, target), 2 * LANES)
    with pytest.raises(cuda.CudaError, match="of one device"):
        second.stream.launch(kernel, (1,), (32,), [target.address])


def test_threads_share_a_device(gpu):
    kernel = gpu.load(DOUBLE).kernel("k")

    def work(offset):
        memory = upload(gpu, LANES + offset)
        gpu.stream.launch(kernel, (1,), (32,), [memory.address])
        return read(gpu.stream, memory)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(40))), 2 * (LANES + np.arange(40)[:, None]))


def test_the_simulated_machine_is_configurable_and_garbage_makes_room(simulated_gpu):
    script = """
import gc, os
gc.disable()
gpu = cuda.device(2)
cycle = [gpu.allocate(3 << 19)]
cycle.append(cycle)
del cycle
print(gpu.sm, gpu.allocate(3 << 19).size, gpu.memory_info(), flush=True)
if not os.fork():
    print("forked", cuda.device_count(), flush=True)
    os._exit(0)
os.wait()
cuda.device(3)"""
    output = python(script, GRAPHC_SIMULATOR_DEVICES="3", GRAPHC_SIMULATOR_SM="75", GRAPHC_SIMULATOR_MB="2")
    assert output.startswith("75 1572864 (2097152, 2097152)\nforked 0\n")
    assert "there is no gpu(3): this machine has 3" in output


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has NVIDIA's driver")
@pytest.mark.parametrize(
    ("prelude", "message"),
    [("", "libcuda.so.1) was not found"), ("import sys; sys.modules['cuda'] = None", "'.[cuda]' in")],
)
def test_without_a_driver_there_are_no_devices(prelude, message):
    output = python(f"{prelude}\nprint(cuda.device_count()); cuda.device(0)", GRAPHC_CUDA="")
    assert output.startswith("0\n")
    assert "NoDeviceError: gpu(0) cannot be used" in output
    assert message in output


def test_a_misspelled_choice_is_an_error(monkeypatch):
    monkeypatch.setenv("GRAPHC_CUDA", "simulater")
    with pytest.raises(ValueError, match="set it to 'simulator' or 'driver'"):
        cuda.simulated()
