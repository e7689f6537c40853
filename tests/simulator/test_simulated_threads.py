"""Threads that branch, share memory and work together."""

import ml_dtypes
import numpy as np
import pytest

from ptx_kernels import from_ir, ptx, run

LANES = np.arange(32, dtype=np.int32)
TILE = ".shared .align 16 .b8 tile[512];"


def test_every_thread_of_a_grid_knows_its_place(gpu):
    steps = [("ctaid.z", "nctaid.z"), ("ctaid.y", "nctaid.y"), ("ctaid.x", "nctaid.x")]
    steps += [("tid.z", "ntid.z"), ("tid.y", "ntid.y"), ("tid.x", "ntid.x")]
    body = "mov.u32 %r0, 0;"
    body += "".join(f"mov.u32 %r1, %{i}; mov.u32 %r2, %{n}; mad.lo.u32 %r0, %r0, %r2, %r1;" for i, n in steps)
    body += "mad.wide.u32 %d0, %r0, 4, %a0; mov.u32 %r1, %laneid; st.global.u32 [%d0], %r1;"
    got = run(gpu, ptx(body), np.full((24, 105), -1, np.int32), grid=(2, 3, 4), block=(7, 5, 3))
    np.testing.assert_array_equal(got, np.tile(np.arange(105) % 32, (24, 1)))


def test_lanes_loop_apart_and_meet_again_for_a_shuffle(gpu):
    body = """add.u32 %r0, %t, 1; mov.u32 %r1, 0;
        again: setp.eq.u32 %p0, %r0, 1; @%p0 bra done;
        add.u32 %r1, %r1, 1; and.b32 %r2, %r0, 1; setp.eq.u32 %p1, %r2, 1; @%p1 bra odd;
        shr.u32 %r0, %r0, 1; bra again;
        done: shfl.sync.bfly.b32 %r3, %r1, 1, 31, -1; st.global.u32 [%e0], %r3; ret;
        odd: mad.lo.u32 %r0, %r0, 3, 1; bra again;"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    assert run(gpu, ptx(body), np.zeros(64, np.int32), block=(64,)).tolist() == [
        collatz((t ^ 1) + 1) for t in range(64)
    ]


def test_a_switch_a_local_array_and_a_constant_table(gpu):
    cases = range(12)
    body = "%stack = alloca [12 x i32]\n%slot = getelementptr i32, ptr %stack, i32 %t\n"
    body += f"switch i32 %t, label %end [{' '.join(f'i32 {c}, label %case{c}' for c in cases)}]\n"
    for c in cases:
        body += f"case{c}:\n%place{c} = getelementptr i32, ptr %stack, i32 {c}\n"
        body += f"store volatile i32 {c * c}, ptr %place{c}\n" * (1 + c % 3) + "br label %finish\n"
    body += """finish:
        %square = load i32, ptr %slot
        %entry.place = getelementptr i16, ptr addrspace(4) @table, i32 %t
        %short = load i16, ptr addrspace(4) %entry.place
        %long = sext i16 %short to i32
        %sum = add i32 %square, %long
        %out = getelementptr i32, ptr %a0, i32 %t
        store i32 %sum, ptr %out
        br label %end
        end:"""
    table = f"@table = internal addrspace(4) constant [12 x i16] [{', '.join(f'i16 {-300 * c}' for c in cases)}]"
    got = run(gpu, from_ir(body, 1, table), np.zeros(32, np.int32))
    np.testing.assert_array_equal(got, np.where(LANES < 12, LANES**2 - 300 * LANES, 0))


@pytest.mark.parametrize(
    ("instruction", "want"),
    [
        ("shfl.sync.up.b32 %r0, %t, 3, 0, -1", np.where(LANES >= 3, LANES - 3, LANES)),
        ("shfl.sync.down.b32 %r0, %t, 3, 31, -1", np.where(LANES < 29, LANES + 3, LANES)),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x181F, -1", np.where(LANES % 8 < 5, LANES + 3, LANES)),
        ("shfl.sync.idx.b32 %r0, %t, 2, 0x181F, -1", LANES // 8 * 8 + 2),
        ("shfl.sync.up.b32 %r1|%p0, %t, 3, 0x1800, -1; selp.b32 %r0, 1, 0, %p0", LANES % 8 >= 3),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, %p0, -1", 31),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.any.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1", 1),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.all.pred %p1, !%p0, -1; selp.b32 %r0, 1, 0, %p1", 0),
        ("redux.sync.add.u32 %r0, %t, -1", LANES.sum()),
    ],
)
def test_lanes_exchange_values(gpu, instruction, want):
    got = run(gpu, ptx(f"{instruction}; st.global.u32 [%e0], %r0;"), np.zeros(32, np.int32))
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("operation", "kind", "dtype", "combine"),
    [
        ("add", "i32", np.int32, np.add),
        ("add", "i8", np.int8, np.add),  # LLVM makes a loop of compare-and-swap.
        ("max", "i64", np.int64, np.maximum),
        ("xor", "i32", np.int32, np.bitwise_xor),
        ("fadd", "half", np.float16, np.add),
        ("fadd", "float", np.float32, np.add),
        ("fadd", "double", np.float64, np.add),
        ("fmax", "float", np.float32, np.maximum),
    ],
)
def test_atomics(gpu, operation, kind, dtype, combine):
    x = np.random.default_rng(0).integers(-9, 9, (50, 4)).astype(dtype)
    body = f"""%in = getelementptr {kind}, ptr %a0, i32 %i
        %x = load {kind}, ptr %in
        %bin = and i32 %i, 3
        %out = getelementptr {kind}, ptr %a1, i32 %bin
        %old = atomicrmw {operation} ptr %out, {kind} %x monotonic"""
    got = run(gpu, from_ir(body, 2), x, np.zeros(4, dtype), grid=(2,), block=(100,))
    np.testing.assert_array_equal(got, combine.reduce(x, dtype=dtype))


def test_atomics_on_dynamic_shared_memory_by_generic_addresses(gpu):
    body = """mov.u64 %d0, dynamic; cvta.shared.u64 %d0, %d0; setp.eq.u32 %p0, %t, 0;
        @%p0 st.u32 [%d0+60000], 0; bar.sync 0;
        red.add.u32 [%d0+60000], %t; bar.sync 0;
        ld.shared.u32 %r0, [dynamic+60000]; st.global.u32 [%e0], %r0;"""
    text = ptx(body, declarations=".extern .shared .align 16 .b8 dynamic[];")
    np.testing.assert_array_equal(run(gpu, text, np.zeros(70, np.int32), block=(70,), shared=60004), sum(range(70)))


def test_an_asynchronous_copy_fills_what_it_does_not_read_with_zeros(gpu):
    body = """mov.u32 %r0, tile; mad.lo.u32 %r0, %t, 16, %r0; mad.wide.u32 %d0, %t, 16, %a0;
        mad.lo.s32 %r1, %t, -16, 408; max.s32 %r1, %r1, 0; min.s32 %r1, %r1, 16;
        cp.async.cg.shared.global [%r0], [%d0], 16, %r1; cp.async.commit_group; cp.async.wait_group 0;
        ld.shared.v4.b32 {%r4, %r5, %r6, %r7}, [%r0];
        mad.wide.u32 %d1, %t, 16, %a1; st.global.v4.b32 [%d1], {%r4, %r5, %r6, %r7};"""
    x = np.arange(1, 103, dtype=np.int32)
    np.testing.assert_array_equal(run(gpu, ptx(body, 2, TILE), x, np.ones(128, np.int32)), np.pad(x, (0, 26)))


def stage(buffer, offset, lanes):
    """The first lanes copy 16 bytes each to shared memory."""
    return f"""setp.lt.u32 %p0, %t, {lanes}; mad.wide.u32 %d0, %t, 16, %a{buffer}; mov.u32 %r30, both;
        mad.lo.u32 %r31, %t, 16, %r30; @%p0 cp.async.ca.shared.global [%r31+{offset}], [%d0], 16;"""


@pytest.mark.parametrize(("kind", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("tf32", np.float32)])
def test_ldmatrix_and_mma_multiply_row_major_matrices(gpu, kind, dtype):
    """No fragment layout of A or B is spelled out here: those of ldmatrix and mma must agree with each other."""
    depth, rng = 32 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    a, b, c = (rng.integers(-8, 8, shape) for shape in ((16, depth), (depth, 8), (16, 8)))
    # ldmatrix transposes only 16-bit elements, so B of tf32 comes transposed.
    b_rows = "and.b32 %r0, %t, 15; mad.lo.u32 %r0, %r0, 16, %r30;"
    if kind == "tf32":
        b_rows = (
            "and.b32 %r0, %t, 7; mad.lo.u32 %r0, %r0, 32, %r30; bfe.u32 %r1, %t, 3, 1; mad.lo.u32 %r0, %r1, 16, %r0;"
        )
    body = f"""{stage(0, 0, 32)} {stage(1, 512, 16)} cp.async.wait_all; bar.warp.sync -1;
        and.b32 %r0, %t, 15; mad.lo.u32 %r0, %r0, 32, %r30; shr.u32 %r1, %t, 4; mad.lo.u32 %r0, %r1, 16, %r0;
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%r4, %r5, %r6, %r7}}, [%r0];
        {b_rows} ldmatrix.sync.aligned.m8n8.x2{"" if kind == "tf32" else ".trans"}.shared.b16 {{%r8, %r9}}, [%r0+512];
        mad.wide.u32 %d2, %t, 8, %a2; ld.global.v2.f32 {{%r10, %r11}}, [%d2];
        ld.global.v2.f32 {{%r12, %r13}}, [%d2+256];
        mma.sync.aligned.m16n8k{depth}.row.col.f32.{kind}.{kind}.f32
            {{%r10, %r11, %r12, %r13}}, {{%r4, %r5, %r6, %r7}}, {{%r8, %r9}}, {{%r10, %r11, %r12, %r13}};
        st.global.v2.f32 [%d2], {{%r10, %r11}}; st.global.v2.f32 [%d2+256], {{%r12, %r13}};"""
    text, stored_b = ptx(body, 3, ".shared .align 16 .b8 both[768];"), b.T if kind == "tf32" else b
    np.testing.assert_array_equal(run(gpu, text, a.astype(dtype), stored_b.astype(dtype), c.astype("f")), a @ b + c)


def test_the_mma_of_sm_75_with_float16_sums(gpu):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-8, 8, shape).astype(np.float16) for shape in ((16, 8), (8, 8), (16, 8)))
    body = """ld.global.b32 %r0, [%e0]; ld.global.b32 %r1, [%e0+128]; ld.global.b32 %r2, [%e1];
        ld.global.b32 %r3, [%e2]; ld.global.b32 %r4, [%e2+128];
        mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r5, %r6}, {%r0, %r1}, {%r2}, {%r3, %r4};
        st.global.b32 [%e2], %r5; st.global.b32 [%e2+128], %r6;"""
    np.testing.assert_array_equal(run(gpu, ptx(body, 3, sm=75), a, b.T, c), a @ b + c)
