"""Whatever LLVM emits for each operation gives numpy's answer, on all pairs of awkward values and on random ones."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from ptx_kernels import from_ir, ptx, run

COUNT = 512
INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
DTYPES = INTEGERS | FLOATS
RELATIONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(kind):
    dtype, rng = DTYPES[kind], np.random.default_rng(0)
    if kind in INTEGERS:
        info = np.iinfo(dtype)
        awkward = [0, 1, -1, 2, 7, -7, 31, 32, info.min, info.min + 1, info.max]
        values = rng.integers(info.min, info.max, (2, COUNT), dtype) >> rng.integers(0, info.bits, (2, COUNT), dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        awkward = [
            0,
            -0.0,
            1,
            -1,
            0.5,
            2.5,
            -3.5,
            np.inf,
            -np.inf,
            np.nan,
            info.max,
            info.tiny,
            info.smallest_subnormal,
        ]
        values = (rng.standard_normal((2, COUNT)) * 4.0 ** rng.integers(-9, 9, (2, COUNT))).astype(dtype)
    values[:, : len(awkward) ** 2] = np.reshape(np.meshgrid(*[np.array(awkward, dtype)] * 2), (2, -1))
    return values


def check(gpu, kind, cases, lanes=1, sm=80):
    """`cases` map IR on %x and %y to its type and its values.

    `; ` parts the steps, and $ is the one before. T, R and B are the types of operands, results and conditions.
    """

    def typed(name):
        return name if lanes == 1 else f"<{lanes} x {name}>"

    t = typed(kind)
    lines = [f"%p{v} = getelementptr {t}, ptr %a{i}, i32 %i\n%{v} = load {t}, ptr %p{v}" for i, v in enumerate("xy")]
    for row, (steps, (result, _)) in enumerate(cases.items()):
        last = ""
        for index, step in enumerate(steps.split("; ")):
            step = step.replace("$", last).replace("T", t).replace("R", typed(result)).replace("B", typed("i1"))
            lines.append(f"{(last := f'%v{row}.{index}')} = {step}")
        lines.append(f"%row{row} = getelementptr i64, ptr %a2, i32 {row * COUNT}")
        lines.append(f"%out{row} = getelementptr {typed(result)}, ptr %row{row}, i32 %i")
        lines.append(f"store {typed(result)} {last}, ptr %out{row}")
    text = from_ir("\n".join(lines), 3, sm=sm)
    rows = run(gpu, text, *operands(kind), np.zeros((len(cases), COUNT), np.int64), grid=(2,), block=(256 // lanes,))
    for row, (steps, (result, want)) in zip(rows, cases.items(), strict=True):
        got, want = row.view(DTYPES[result])[:COUNT], np.asarray(want).astype(DTYPES[result])
        if result in FLOATS:
            got, want = got.astype(np.float64), want.astype(np.float64)
            if "num." not in steps:  # numpy's fmin and fmax take either zero.
                assert (np.signbit(got) == np.signbit(want))[want == 0].all(), steps
        np.testing.assert_array_equal(got, want, steps)


@pytest.mark.parametrize(("kind", "lanes"), [*((kind, 1) for kind in INTEGERS), ("i8", 4), ("i16", 2), ("i32", 4)])
def test_integers(gpu, kind, lanes):
    x, y = operands(kind)
    bits = 8 * x.itemsize
    (ux, uy), (bx, by) = (v.view(f"u{x.itemsize}") for v in (x, y)), (v.astype(object) for v in (x, y))
    steps, odd, vector = uy % bits, (uy | 1).astype(object), "" if lanes == 1 else f"v{lanes}"

    def constant(value):
        return f"splat ({kind} {value})" if vector else value

    def call(name, arguments):
        return f"call T @llvm.{name}.{vector}{kind}({arguments})"

    divisor = np.where(y | 2 == -1, 1, y | 2).astype(object)
    safe = f"or T %y, {constant(2)}; {call('abs', 'T $, i1 false')}"
    quotient = abs(bx) // abs(divisor) * np.sign(bx)
    shift, big = f"and T %y, {constant(bits - 1)}", ux.astype(object)
    wants = {
        "add T %x, %y": bx + by,
        "sub T %x, %y": bx - by,
        "mul T %x, %y; add T $, %x": bx * by + bx,
        "and T %x, %y": bx & by,
        f"or T %x, %y; xor T $, {constant(-1)}": ~(bx | by),
        f"or T %y, {constant(1)}; udiv T %x, $": big // odd,
        f"or T %y, {constant(1)}; urem T %x, $": big % odd,
        f"{safe}; sdiv T %x, $": quotient,
        f"{safe}; srem T %x, $": bx - quotient * abs(divisor),
        f"sdiv T %x, {constant(7)}": abs(bx) // 7 * np.sign(bx),
        f"udiv T %x, {constant(7)}": big // 7,
        f"{shift}; shl T %x, $": big << steps.astype(object),
        f"{shift}; lshr T %x, $": ux >> steps,
        f"{shift}; ashr T %x, $": bx >> steps.astype(object),
        f"lshr T %x, {constant(3)}; and T $, {constant(7)}": bx >> 3 & 7,
        f"shl T %x, {constant(2)}; ashr T $, {constant(5)}": x << 2 >> 5,
        call("smin", "T %x, T %y"): np.minimum(x, y),
        call("umax", "T %x, T %y"): np.maximum(ux, uy),
        call("abs", "T %x, i1 false"): abs(bx),
        call("ctpop", "T %x"): np.bitwise_count(ux),
        call("ctlz", "T %x, i1 false"): [bits - v.bit_length() for v in big],
        call("cttz", "T %x, i1 false"): [(v & -v).bit_length() - 1 if v else bits for v in big],
        call("bitreverse", "T %x"): [int(f"{v:0{bits}b}"[::-1], 2) for v in big],
        call("fshl", "T %x, T %y, T %y"): (big << bits | uy.astype(object)) << steps.astype(object) >> bits,
        call("fshr", "T %x, T %y, T %y"): (big << bits | uy.astype(object)) >> steps.astype(object),
        call("sadd.sat", "T %x, T %y"): np.clip(bx + by, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1),
    }
    if bits > 8:
        wants[call("bswap", "T %x")] = x.byteswap()
    if not vector:
        wide = f"i{2 * bits}"
        wants[f"sext T %x to {wide}; mul {wide} $, $; add {wide} $, 99; lshr {wide} $, {bits}; trunc {wide} $ to T"] = (
            bx * bx + 99 >> bits
        )
    cases = {ir: (kind, np.array([int(v) % 2**bits for v in want], np.uint64)) for ir, want in wants.items()}
    for name, relation in RELATIONS.items():
        for sign, (a, b) in {"": (x, y)}.items() if name in ("eq", "ne") else {"s": (x, y), "u": (ux, uy)}.items():
            cases[f"icmp {sign}{name} T %x, %y; select B $, T %x, T %y"] = kind, np.where(relation(a, b), x, y)
    for other in INTEGERS:
        if (width := int(other[1:])) < bits:
            cases[f"trunc T %x to R; add R $, $\n;{other}"] = other, x + x
        elif width > bits:
            cases[f"sext T %x to R\n;{other}"], cases[f"zext T %x to R\n;{other}"] = (other, x), (other, ux)
    for other in ("half", "float", "double"):
        cases[f"sitofp T %x to R\n;{other}"], cases[f"uitofp T %x to R\n;{other}"] = (other, x), (other, ux)
    check(gpu, kind, cases, lanes)


def fused(x, y, z):
    """x y + z, rounded once to float64, and so far from a tie of the narrower types that rounding again is harmless."""
    exact = x.astype(np.float64) * y.astype(np.float64) + z.astype(np.float64)
    for i in np.flatnonzero(np.isfinite(exact) & (exact != 0)):
        exact[i] = float(Fraction(float(x[i])) * Fraction(float(y[i])) + Fraction(float(z[i])))
    return exact


@pytest.mark.parametrize("sm", [75, 80])
@pytest.mark.parametrize(("kind", "lanes"), [*((kind, 1) for kind in FLOATS), ("half", 2), ("bfloat", 2), ("float", 4)])
def test_floats(gpu, kind, lanes, sm):
    x, y = operands(kind)
    vector = "" if lanes == 1 else f"v{lanes}"
    suffix = vector + {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}[kind]
    wants = {"fadd T %x, %y": x + y, "fsub T %x, %y": x - y, "fmul T %x, %y": x * y, "fdiv T %x, %y": x / y}
    wants["fneg T %x"] = -x
    unary = {"fabs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint}
    wants |= {f"call T @llvm.{name}.{suffix}(T %x)": function(x) for name, function in unary.items()}
    binary = {"minnum": np.fmin, "maxnum": np.fmax, "copysign": np.copysign}
    wants |= {f"call T @llvm.{name}.{suffix}(T %x, T %y)": function(x, y) for name, function in binary.items()}
    wants[f"call T @llvm.maximum.{suffix}(T %x, T %y)"] = np.where(
        x == y, np.where(np.signbit(x), y, x), np.maximum(x, y)
    )
    wants[f"call T @llvm.fma.{suffix}(T %x, T %y, T %y)"] = fused(x, y, y)
    unordered = np.isnan(x) | np.isnan(y)
    for name, relation in RELATIONS.items():
        wants[f"fcmp o{name} T %x, %y; uitofp B $ to T"] = relation(x, y) & ~unordered
        wants[f"fcmp u{name} T %x, %y; uitofp B $ to T"] = relation(x, y) | unordered
    wants["fcmp uno T %x, %y; select B $, T %x, T %y"] = np.where(unordered, x, y)
    cases = {ir: (kind, want) for ir, want in wants.items()}
    for other, dtype in FLOATS.items():
        if (size := np.dtype(dtype).itemsize) != x.itemsize:
            cases[f"{'fpext' if size > x.itemsize else 'fptrunc'} T %x to R\n;{other}"] = other, x
    for other, dtype in INTEGERS.items():
        info = np.iinfo(dtype)
        want = [0 if np.isnan(v) else int(min(max(v, info.min), info.max)) for v in x.astype(np.float64).tolist()]
        cases[f"call R @llvm.fptosi.sat.{vector}{other}.{suffix}(T %x)"] = other, want
    check(gpu, kind, cases, lanes, sm)


def test_every_float16_survives_a_round_trip_and_ties_go_to_even(gpu):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([halves, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    body = """%in = getelementptr float, ptr %a0, i32 %i
        %x = load float, ptr %in
        %h = fptrunc float %x to half
        %y = fpext half %h to float
        store float %y, ptr %in"""
    got = run(gpu, from_ir(body, 1), x, grid=(len(x) // 1024,), block=(1024,))
    np.testing.assert_array_equal(got, x.astype(np.float16).astype(np.float32))


def bits_of(value):
    return int(np.float32(value).view(np.uint32))


@pytest.mark.parametrize(
    ("instructions", "want"),
    [
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000", 2**31 - 1),
        ("cvt.rzi.u32.f32 %r0, -5.0", 0),
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.sat.u8.s32 %r0, 300", 255),
        ("cvt.sat.f32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rz.f32.s32 %r0, 16777219", bits_of(16777218)),
        ("cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000),
        ("cvt.rn.f16x2.f32 %r0, 1.0, 2.0", 0x3C004000),
        ("add.rp.f32 %r1, 1.0, 0f00000001; add.rn.f32 %r0, %r1, 0f00000001", 0x3F800001),
        ("mul.ftz.f32 %r0, 0f00000001, 0f7F000000", 0),
        ("min.f32 %r0, 0f00000000, 0f80000000", 0x80000000),
        ("ex2.approx.ftz.f32 %r0, 3.0", bits_of(8)),
        ("lg2.approx.f32 %r0, 8.0", bits_of(3)),
        ("rsqrt.approx.f32 %r0, 4.0", bits_of(0.5)),
        ("shl.b32 %r0, 1, 32", 0),
        ("shr.s32 %r0, -8, 40", 2**32 - 1),
        ("prmt.b32 %r0, 0x11223384, 0x55667788, 0x8740", 0xFF558884),
        ("bfi.b32 %r0, 0xFF5, 0x12345678, 8, 4", 0x12345578),
        ("bfe.s32 %r0, 0x80000000, 28, 8", 2**32 - 8),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x96", 0x96),
        ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0", 6),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0", 4),
        ("setp.eq.u32 %p2, 1, 1; setp.lt.and.s32 %p0|%p1, 2, 1, %p2; selp.b32 %r0, 3, 4, %p1", 3),
    ],
)
def test_corners_that_the_ptx_isa_defines(gpu, instructions, want):
    text = ptx(f"{instructions}; st.global.b32 [%a0], %r0;")
    assert run(gpu, text, np.zeros(1, np.uint32), block=(1,))[0] == want
