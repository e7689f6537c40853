/* The functions that LLVM calls where a CPU has no instruction. They are exact, and spare a library from libm. */

#pragma GCC visibility push(hidden)

#define SIGN_BIT (UINT64_C(1) << 63)
#define LEADING_BIT (UINT64_C(1) << 52)
#define INFINITY_BITS (UINT64_C(0x7ff) << 52)

typedef union {
    double number;
    uint64_t bits;
} Double;

/* The magnitude is significand * 2^(exponent - 1075), and the exponent is at least 1. */
static uint64_t significand_of(uint64_t magnitude, int *exponent) {
    *exponent = magnitude < LEADING_BIT ? 1 : (int)(magnitude >> 52);
    return magnitude - (uint64_t)(*exponent - 1) * LEADING_BIT;
}

double MODEL__fmod(double x, double y) {
    uint64_t sign = (Double){x}.bits & SIGN_BIT, a = (Double){x}.bits & ~SIGN_BIT, b = (Double){y}.bits & ~SIGN_BIT;
    if (a >= INFINITY_BITS || b > INFINITY_BITS || b == 0) return __builtin_nan("");
    if (a < b) return x;
    int high, low;
    uint64_t rest = significand_of(a, &high), divisor = significand_of(b, &low);
    do { /* Long division, by as many bits as a word has room for. */
        int shift = high - low < 11 ? high - low : 11;
        rest = (rest << shift) % divisor;
        high -= shift;
    } while (high > low);
    for (; rest && rest < LEADING_BIT && low > 1; low--) rest <<= 1;
    return (Double){.bits = sign | (rest ? rest + (uint64_t)(low - 1) * LEADING_BIT : 0)}.number;
}

double MODEL__rint(double x) {
    double size = __builtin_fabs(x); /* From 2^52 on, a double has no room for a fraction. */
    return size < 0x1p52 ? __builtin_copysign(size + 0x1p52 - 0x1p52, x) : x;
}

double MODEL__floor(double x) {
    double nearest = MODEL__rint(x);
    return nearest > x ? nearest - 1 : nearest;
}

/* LLVM turns -floor(-x) into this. */
double MODEL__ceil(double x) { return -MODEL__floor(-x); }

float MODEL__fmodf(float x, float y) { return (float)MODEL__fmod(x, y); }
float MODEL__rintf(float x) { return (float)MODEL__rint(x); }
float MODEL__floorf(float x) { return (float)MODEL__floor(x); }
float MODEL__ceilf(float x) { return (float)MODEL__ceil(x); }

#pragma GCC visibility pop
