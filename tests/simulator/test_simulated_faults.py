"""Each kernel here works, until one thing is taken out of it or changed."""

import numpy as np
import pytest

from graphc_runtime import cuda
from graphc_runtime.cuda.simulator import hardware
from ptx_kernels import ptx, run, upload

SHARED = ".shared .align 16 .b8 tile[256]; .shared .align 16 .b8 neighbour[256];"
MINE = "mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0;"


def partner(distance):
    return f"{MINE} xor.b32 %r2, %t, {distance}; mad.lo.u32 %r2, %r2, 4, %r0;"


COPY = f"{partner(32)} cp.async.ca.shared.global [%r1], [%e0], 4; cp.async.commit_group;"
# Each body's <right|wrong> marks the change. Blocks have 64 threads, and the buffer has 64 words.
FAULTS = {
    "bounds check": (
        "setp.ge.u32 %p0, %t, 60; <@%p0 ret;|> st.global.u32 [%e0+16], %t;",
        "write of 4 bytes at offset 256",
    ),
    "before the start": ("ld.global.u32 %r0, [%e0+<0|-4>];", "out of bounds: a read of 4 bytes at offset -4 of 256"),
    "null": ("mov.u64 %d0, <%a0|0>; ld.u32 %r0, [%d0];", "out of bounds: a read at 0, where this device has no global"),
    "into another variable": (f"{MINE} st.shared.u32 [%r1+<0|4>], %t;", "offset 256 of 256 bytes of shared memory"),
    "local": (".local .align 4 .b8 stack[8]; st.local.u32 [stack+<4|8>], %t;", "offset 8 of 8 bytes of local memory"),
    "atomic": ("red.global.add.u32 [%e0+<0|4>], 1;", "out of bounds: an atomic update"),
    "copy's source": (f"{MINE} cp.async.ca.shared.global [%r1], [%e0+4], 4, <0|4>;", "out of bounds: a read"),
    "misaligned vector": ("ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a0+<16|8>];", "misaligned: a read of 16 bytes"),
    "misaligned shared": ("ld.shared.u32 %r0, [tile+<4|2>];", "misaligned: a read of 4 bytes at offset 2 of shared"),
    "misaligned matrix": ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile+<16|8>];", "misaligned"),
    "read after write": (f"{partner(32)} st.shared.u32 [%r1], %t; <bar.sync 0;|> ld.shared.u32 %r3, [%r2];", "race"),
    "write after read": (f"{partner(32)} ld.shared.u32 %r3, [%r2]; <bar.sync 0;|> st.shared.u32 [%r1], %t;", "race"),
    "write after many reads": (
        """ld.shared.u32 %r3, [tile]; <bar.sync 0;|bar.warp.sync -1;>
        setp.eq.u32 %p0, %t, 63; @%p0 st.shared.u32 [tile], 1;""",
        "race: a write of bytes that other threads read",
    ),
    "two writes": (f"{MINE} st.shared.u32 [<%r1|%r0>], %t;", "race: a write of bytes that thread 0 wrote"),
    "bytes of a word": (
        "mov.u32 %r0, tile; add.u32 %r0, %r0, %t; st.shared.u8 [%r0], 1; ld.shared.u8 %r1, [%r0+<0|1>];",
        "race",
    ),
    "within a warp": (f"{partner(1)} st.shared.u32 [%r1], %t; <bar.warp.sync -1;|> ld.shared.u32 %r3, [%r2];", "race"),
    "read after atomics": ("red.shared.add.u32 [tile], 1; <bar.sync 0;|> ld.shared.u32 %r0, [tile];", "race"),
    "copy not waited for": (
        f"{COPY} cp.async.wait_group <0|1>; bar.sync 0; ld.shared.u32 %r3, [%r1];",
        "still writing",
    ),
    "another's copy": (
        f"{COPY} <cp.async.wait_all; bar.sync 0;|bar.sync 0; cp.async.wait_all;> ld.shared.u32 %r3, [%r2];",
        "race",
    ),
    "barrier for some": (
        "setp.lt.u32 %p0, %t, <64|40>; @%p0 bar.sync 0;",
        "divergent barrier.*has ended, in thread 40",
    ),
    "two barriers": (
        "setp.lt.u32 %p0, %t, <64|32>; @%p0 bar.sync 0; bar.sync 0;",
        "divergent barrier.*waits at another",
    ),
    "shuffle for some": (
        "setp.lt.u32 %p0, %t, <32|16>; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; bar.sync 0;",
        "divergent warp",
    ),
    "trap": (
        "setp.eq.u32 %p0, %t, <64|33>; @%p0 trap;",
        r"trapped, in thread 33 of block \(0, 0, 0\).*line \d+: .*trap",
    ),
    "endless loop": (
        "mov.u32 %r0, 0; more: add.u32 %r0, %r0, <1|2>; setp.ne.u32 %p0, %r0, 9; @%p0 bra more;",
        "endless",
    ),
    "unknown instruction": ("<add|frobnicate>.u32 %r0, %t, 1;", "unknown instruction frobnicate.u32, in the kernel k"),
    "unknown modifier": ("add<|.sideways>.f32 %r0, %t, %t;", "unknown instruction add.sideways.f32"),
    "unknown register": ("mov.u32 %r0, <%t|%clock>;", "%clock is not a declared register"),
    "missing operand": ("add.u32 %r0, %t<, 1|>;", "wrong operands for add.u32"),
    "missing label": ("bra <on|off>; on:", "there is no label off"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported(simulated_gpu, monkeypatch, name):
    monkeypatch.setattr(hardware, "BRANCH_LIMIT", 1000)
    body, message = FAULTS[name]
    before, change, after = body.replace(">", "<").split("<")
    right, wrong = (ptx(before + part + after, 1, SHARED) for part in change.split("|"))
    with pytest.raises(cuda.CudaError, match=message):
        run(simulated_gpu, wrong, np.zeros(64, np.int32), block=(64,))
    run(simulated_gpu, right, np.zeros(64, np.int32), block=(64,))


def test_memory_that_nobody_wrote_is_nan(simulated_gpu):
    text = ptx("ld.shared.f32 %r0, [tile]; st.global.f32 [%e0], %r0;", 1, SHARED)
    assert np.isnan(run(simulated_gpu, text, np.zeros(32, np.float32))).all()
    memory, fresh = simulated_gpu.allocate(8), np.zeros(2, np.float32)
    simulated_gpu.stream.download(fresh, memory.address)
    assert np.isnan(fresh).all()


def test_freed_memory_and_that_of_another_device_are_out_of_bounds(simulated_gpu):
    kernel = simulated_gpu.load(ptx("st.global.u32 [%e0], 0;")).kernel("k")
    freed, foreign = simulated_gpu.allocate(128).address, upload(cuda.device(1), np.zeros(32, np.int32))
    for address in (freed, foreign.address):
        simulated_gpu.stream.launch(kernel, (1,), (32,), [address])
        simulated_gpu.allocate(8)  # Freeing this runs the kernel, and must not swallow its fault.
        with pytest.raises(cuda.CudaError, match="ILLEGAL_ADDRESS"):
            simulated_gpu.stream.synchronize()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ptx("cp.async.wait_all;", sm=75), "needs sm_80"),
        (ptx("", sm=90), "the target is sm_90, but the device is sm_80"),
        (ptx("", declarations=".func f() { ret; }"), "line 4.*calls are not simulated"),
        (ptx("", declarations=".shared .b8 large[50000];"), "the limit is 48 KB"),
        (ptx("")[:-3], "ends inside a kernel"),
        ("", "no .target"),
    ],
    ids=range(6),
)
def test_a_module_is_refused(simulated_gpu, text, message):
    with pytest.raises(cuda.CudaError, match=f"INVALID_PTX.*{message}"):
        simulated_gpu.load(text)
