/* Operations on each lane alone, on 32 and 64 bits. The decoder builds all other forms from these.
 * They also run on lanes that are switched off, so none may trap. */
#include "machine.h"

#define DEFINE(name, Result, A, B, C, value, hint)                                                \
    EXPORT void name(Register *rd, const Register *ra, const Register *rb, const Register *rc) { \
        _Pragma(hint) for (u32 lane = 0; lane < LANES; lane++) {                                  \
            A a = get_##A(ra, lane);                                                              \
            B b = get_##B(rb, lane);                                                              \
            C c = get_##C(rc, lane);                                                              \
            (void)a, (void)b, (void)c;                                                            \
            put_##Result(rd, lane, value);                                                        \
        }                                                                                         \
    }
#define MIXED(name, Result, A, B, C, value) DEFINE(op_##name, Result, A, B, C, value, "GCC ivdep")
#define OP(name, T, value) MIXED(name##_##T, T, T, T, T, value)
#define TEST(name, T, value) MIXED(name##_##T, u32, T, T, T, value)
#define CONVERT(name, Result, A, value) MIXED(name, Result, A, u32, u32, value)

#define BITS(T, width)                                                  \
    OP(mov, T, a)                                                       \
    OP(add, T, a + b)                                                   \
    OP(sub, T, a - b)                                                   \
    OP(mul, T, a * b)                                                   \
    OP(mad, T, a * b + c)                                               \
    OP(and, T, a & b)                                                   \
    OP(or, T, a | b)                                                    \
    OP(xor, T, a ^ b)                                                   \
    OP(exch, T, b)                                                      \
    OP(cas, T, a == b ? c : a)                                          \
    OP(div, T, b ? a / b : (T)-1)                                       \
    OP(rem, T, b ? a % b : (T)-1)                                       \
    OP(brev, T, reverse(a) >> (64 - width))                             \
    TEST(eq, T, a == b)                                                 \
    TEST(ne, T, a != b)                                                 \
    TEST(popc, T, __builtin_popcountll(a))                              \
    TEST(clz, T, a ? __builtin_clzll(a) - (64 - width) : width)         \
    MIXED(select_##T, T, T, T, u32, c & 1 ? a : b)                      \
    MIXED(shl_##T, T, T, u32, u32, b < width ? a << b : 0)              \
    MIXED(shr_##T, T, T, u32, u32, b < width ? a >> b : 0)              \
    MIXED(bfe_##T, T, T, u32, u32, field(a, b & 255, c & 255))

#define SIGNED(T, U, width)                                             \
    OP(abs, T, a < 0 ? -(U)a : (U)a)                                    \
    OP(div, T, b == 0 ? (U)-1 : b == -1 ? -(U)a : (U)(a / b))           \
    OP(rem, T, b == 0 ? -1 : b == -1 ? 0 : a % b)                       \
    MIXED(shr_##T, T, T, u32, u32, a >> (b < width ? b : width - 1))    \
    MIXED(bfe_##T, T, T, u32, u32, signed_field(a, b & 255, c & 255))

#define ORDERED(T, Wide, width)                                         \
    OP(min, T, a < b ? a : b)                                           \
    OP(max, T, a > b ? a : b)                                           \
    OP(mulhi, T, (Wide)a * b >> width)                                  \
    TEST(lt, T, a < b)                                                  \
    TEST(le, T, a <= b)

/* Of two zeros, the negative one is the smaller. */
#define FLOATING(T, f)                                                                        \
    OP(add, T, a + b)                                                                         \
    OP(sub, T, a - b)                                                                         \
    OP(mul, T, a * b)                                                                         \
    OP(div, T, a / b)                                                                         \
    OP(fma, T, fma##f(a, b, c))                                                               \
    OP(neg, T, -a)                                                                            \
    OP(abs, T, fabs##f(a))                                                                    \
    OP(rcp, T, 1 / a)                                                                         \
    OP(sqrt, T, sqrt##f(a))                                                                   \
    OP(rsqrt, T, 1 / sqrt(a))                                                                 \
    OP(ex2, T, exp2(a))                                                                       \
    OP(tanh, T, tanh(a))                                                                      \
    OP(copysign, T, copysign##f(b, a))                                                        \
    OP(min, T, a == b ? as_##T(bits_##T(a) | bits_##T(b)) : (a < b) | (b != b) ? a : b)       \
    OP(max, T, a == b ? as_##T(bits_##T(a) & bits_##T(b)) : (a > b) | (b != b) ? a : b)       \
    OP(unless_nan, T, (b != b) | (c != c) ? (T)NAN : a)                                       \
    OP(saturate, T, a > 1 ? 1 : a > 0 ? a : 0)                                                \
    MIXED(flush_##T, T, T, T, T, fabs##f(a) < b ? copysign##f(0, a) : a)                      \
    TEST(eq, T, a == b)                                                                       \
    TEST(ne, T, (a < b) | (a > b))                                                            \
    TEST(lt, T, a < b)                                                                        \
    TEST(le, T, a <= b)                                                                       \
    TEST(nan, T, (a != a) | (b != b))                                                         \
    CONVERT(T##_of_s64, T, s64, a)                                                            \
    CONVERT(T##_of_u64, T, u64, a)

static u64 reverse(u64 x) {
    u64 reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}

INLINE u64 field(u64 x, u32 start, u32 length) {
    return start < 64 ? x >> start & (length < 64 ? (1ull << length) - 1 : ~0ull) : 0;
}

INLINE s64 signed_field(s64 x, u32 start, u32 length) {
    u32 above = length < 64 ? 64 - length : 0;
    return length ? (s64)((u64)(x >> (start < 64 ? start : 63)) << above) >> above : 0;
}

static u32 permute(u64 bytes, u32 selectors) {
    u32 result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        u32 byte = bytes >> 8 * (selectors & 7) & 255;
        result |= (selectors & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
}

/* The bits of x in a 16-bit format, rounded to nearest or towards zero. */
static u32 narrow(f64 x, int mantissa, int towards_zero) {
    int lowest = 2 - (1 << (14 - mantissa)), exponent = (int)(bits_f64(x) >> 52 & 0x7FF) - 1023;
    u32 sign = bits_f64(x) >> 48 & 0x8000, infinity = 0x7FFF >> mantissa << mantissa;
    if (!isfinite(x)) return x != x ? 0x7FFF : sign | infinity;
    if (exponent > 1 - lowest) return sign | (infinity - towards_zero);
    if (exponent < lowest) exponent = lowest;
    f64 units = fabs(x) * as_f64((u64)(1023 + mantissa - exponent) << 52);
    return sign | (((exponent - lowest) << mantissa) + (u32)(towards_zero ? units : rint(units)));
}

INLINE u32 add_f16(u32 a, u32 b) { return narrow((f64)from_f16(a) + from_f16(b), 10, 0); }
INLINE u32 add_bf16(u32 a, u32 b) { return narrow((f64)from_bf16(a) + from_bf16(b), 7, 0); }
INLINE f32 flush(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

BITS(u32, 32)
BITS(u64, 64)
SIGNED(s32, u32, 32)
SIGNED(s64, u64, 64)
ORDERED(u32, u64, 32)
ORDERED(s32, s64, 32)
ORDERED(u64, unsigned __int128, 64)
ORDERED(s64, __int128, 64)
FLOATING(f32, f)
FLOATING(f64, )

MIXED(mulwide_u32, u64, u32, u32, u32, (u64)a * b)
MIXED(mulwide_s32, s64, s32, s32, s32, (s64)a * b)
MIXED(join_u32, u64, u32, u32, u32, a | (u64)b << 32)
OP(join16, u32, (a & 0xFFFF) | b << 16)
OP(prmt, u32, permute(a | (u64)b << 32, c))
OP(lg2, f32, log2(a))
OP(sin, f32, sin(a))
OP(cos, f32, cos(a))
OP(rni, f64, rint(a))
OP(rzi, f64, trunc(a))
OP(rmi, f64, floor(a))
OP(rpi, f64, ceil(a))

CONVERT(extend_u8, u64, u32, (u8)a)
CONVERT(extend_s8, s64, u32, (int8_t)a)
CONVERT(extend_u16, u64, u32, (u16)a)
CONVERT(extend_s16, s64, u32, (int16_t)a)
CONVERT(extend_u32, u64, u32, a)
CONVERT(extend_s32, s64, s32, a)
CONVERT(f64_of_f32, f64, f32, a)
CONVERT(f32_of_f64, f32, f64, a)
CONVERT(f64_of_f16, f64, u32, from_f16(a))
CONVERT(f64_of_bf16, f64, u32, from_bf16(a))
CONVERT(f16_of_f64, u32, f64, narrow(a, 10, b))
CONVERT(bf16_of_f64, u32, f64, narrow(a, 7, b))
CONVERT(tf32_of_f32, u32, u32, as_f32(a) != as_f32(a) ? 0x7FFFE000 : (a + 0x1000) & ~0x1FFFu)
CONVERT(s64_of_f64, s64, f64, a != a ? 0 : a >= 0x1p63 ? INT64_MAX : a < -0x1p63 ? INT64_MIN : (s64)a)
CONVERT(u64_of_f64, u64, f64, a != a ? 0 : a >= 0x1p64 ? UINT64_MAX : a < 0 ? 0 : (u64)a)

/* Only atomics use these. */
OP(inc, u32, a >= b ? 0 : a + 1)
OP(dec, u32, a == 0 || a > b ? b : a - 1)
OP(add_flushed, f32, flush(flush(a) + flush(b)))
CONVERT(add_f16, u32, u32, add_f16(a, b))
CONVERT(add_bf16, u32, u32, add_bf16(a, b))
CONVERT(add_f16x2, u32, u32, add_f16(a, b) | add_f16(a >> 16, b >> 16) << 16)
CONVERT(add_bf16x2, u32, u32, add_bf16(a, b) | add_bf16(a >> 16, b >> 16) << 16)
