/* A GPU that runs one block at a time, and one instruction for all 32 lanes of a warp at a time.
 * ../machine.py mirrors Instruction, Region and Launch. */
#pragma once
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef float f32;
typedef double f64;

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define LANES 32
#define ALL_LANES 0xFFFFFFFFu
#define POISON 0xFF /* Bytes that were never written. They make a NaN of every floating-point type. */
#define EACH_LANE(lane, mask) for (u32 rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), 1); rest_ &= rest_ - 1)

/* A value of fewer than 64 bits has undefined bits above its own. A predicate is 0 or 1. */
typedef struct { u32 low[LANES], high[LANES]; } __attribute__((aligned(64))) Register;

/* The first registers of every warp. */
enum { TID, NTID = 3, CTAID = 6, NCTAID = 9, LANE_ID = 12, WARP_ID, SPARE };

enum Kind { LANEWISE, EFFECT, COLLECTIVE, BRANCH, BARRIER, EXIT };
enum Space { GLOBAL, SHARED, LOCAL, PARAM, GENERIC };

typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void Lanewise(Register *d, const Register *a, const Register *b, const Register *c);
typedef void Effect(Warp *warp, const Instruction *instruction, u32 lanes);

struct Instruction {
    Effect *effect;
    Lanewise *lanewise; /* For an atomic or a reduction, how it combines values. */
    s64 number;         /* An address's offset, or a branch's target. */
    u32 kind, line;
    u32 guard, negated; /* The guard is a register, or 0 for none. */
    u32 space, size, count, variant;
    u32 operands[16];
};

/* Each allocation and variable lies in a window of addresses of its own, so an overrun never reaches another one. */
typedef struct { u64 start, size; } Region;
#define ALLOCATION_BITS 36
#define VARIABLE_BITS 24
#define SPACE_BITS 56
#define FIRST_SPACE 0x70 /* The top byte of a generic address is this plus its space, or else it names a device. */

typedef struct {
    const Instruction *code;
    const u64 *constants; /* Pairs of a register and its value. */
    const u8 *parameters;
    const Region *regions[GENERIC]; /* A variable's start is an offset in its space. */
    u64 region_counts[GENERIC];
    u64 device_base, branch_limit;
    u32 constant_count, register_count, shared_bytes, local_bytes;
    u32 granule_bits; /* No access to shared memory is smaller than this power of two. */
    u32 grid[3], block[3];
    u32 fault_line;
    char fault[400];
} Launch;

/* Who last wrote and read some shared memory, and when. See the stamps of memory.c. */
typedef struct { u64 write, read; } Shadow;
typedef struct { Shadow *shadow; u32 granules, lane, group; } Copy;

typedef struct {
    Launch *launch;
    u8 *shared, *local;
    Shadow *shadows;
    u64 clock, synchronized, branches;
    jmp_buf escape;
} Block;

struct Warp {
    Block *block;
    Register *registers;
    u32 index, threads, alive;
    u32 at_barrier, parked; /* Lanes that wait for their block, and for other lanes. */
    u32 next[LANES];
    u64 synchronized;
    Copy *copies; /* Those of cp.async that were not waited for. */
    u32 copy_count, copy_room, committed[LANES];
};

#define TICK (1 << 13)
#define OPERAND(n) (warp->registers + instruction->operands[n])

__attribute__((noreturn, cold, format(printf, 4, 5)))
void fault(const Warp *warp, const Instruction *instruction, u32 lane, const char *format, ...);
void finish_copies(Warp *warp, u32 lanes, s64 groups_left);

INLINE f32 as_f32(u32 bits) { f32 x; memcpy(&x, &bits, 4); return x; }
INLINE f64 as_f64(u64 bits) { f64 x; memcpy(&x, &bits, 8); return x; }
INLINE u32 bits_f32(f32 x) { u32 bits; memcpy(&bits, &x, 4); return bits; }
INLINE u64 bits_f64(f64 x) { u64 bits; memcpy(&bits, &x, 8); return bits; }

INLINE u32 get_u32(const Register *r, u32 lane) { return r->low[lane]; }
INLINE s32 get_s32(const Register *r, u32 lane) { return r->low[lane]; }
INLINE u64 get_u64(const Register *r, u32 lane) { return r->low[lane] | (u64)r->high[lane] << 32; }
INLINE s64 get_s64(const Register *r, u32 lane) { return get_u64(r, lane); }
INLINE f32 get_f32(const Register *r, u32 lane) { return as_f32(r->low[lane]); }
INLINE f64 get_f64(const Register *r, u32 lane) { return as_f64(get_u64(r, lane)); }

INLINE void put_u32(Register *r, u32 lane, u32 x) { r->low[lane] = x; }
INLINE void put_s32(Register *r, u32 lane, s32 x) { r->low[lane] = x; }
INLINE void put_u64(Register *r, u32 lane, u64 x) { r->low[lane] = x, r->high[lane] = x >> 32; }
INLINE void put_s64(Register *r, u32 lane, s64 x) { put_u64(r, lane, x); }
INLINE void put_f32(Register *r, u32 lane, f32 x) { r->low[lane] = bits_f32(x); }
INLINE void put_f64(Register *r, u32 lane, f64 x) { put_u64(r, lane, bits_f64(x)); }

INLINE u32 true_lanes(const Register *predicate) {
    u32 lanes = 0;
    for (u32 lane = 0; lane < LANES; lane++) lanes |= (predicate->low[lane] & 1) << lane;
    return lanes;
}

INLINE f32 from_bf16(u32 bits) { return as_f32(bits << 16); }
INLINE f32 from_f16(u32 bits) {
    u32 rest = bits & 0x7FFF;
    f32 magnitude = rest < 0x400 ? (s32)rest * 0x1p-24f : as_f32((rest << 13) + ((rest < 0x7C00 ? 112 : 224) << 23));
    return as_f32(bits_f32(magnitude) | (bits & 0x8000) << 16);
}
