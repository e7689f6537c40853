/* Instructions in which the lanes of a warp work together. The first operand of each names the lanes that take part. */
#include <fenv.h>

#include "machine.h"

enum Shuffle { UP, DOWN, BUTTERFLY, INDEX };
enum Vote { ALL, ANY, UNIFORM, BALLOT };
enum Fragment { F16, BF16, TF32 };

/* Operands: the result, whether the source was in range, the value, the lane or distance, and the segment and clamp. */
EXPORT void op_shuffle(Warp *warp, const Instruction *instruction, u32 lanes) {
    Register values = *OPERAND(3);
    EACH_LANE(lane, lanes) {
        s32 b = OPERAND(4)->low[lane] & 31, clamp = OPERAND(5)->low[lane] & 31, segment = OPERAND(5)->low[lane] >> 8 & 31;
        s32 self = lane, first = self & segment, limit = first | (clamp & ~segment), mode = instruction->variant;
        s32 source = mode == UP ? self - b : mode == DOWN ? self + b : mode == BUTTERFLY ? self ^ b : first | (b & ~segment);
        int in_range = mode == UP ? source >= limit : source <= limit;
        if (!in_range) source = self;
        u32 members = lanes & OPERAND(0)->low[lane];
        OPERAND(1)->low[lane] = members >> source & 1 ? values.low[source] : POISON * 0x01010101u;
        OPERAND(2)->low[lane] = in_range;
    }
}

EXPORT void op_vote(Warp *warp, const Instruction *instruction, u32 lanes) {
    u32 ayes = true_lanes(OPERAND(2));
    EACH_LANE(lane, lanes) {
        u32 members = lanes & OPERAND(0)->low[lane], votes = ayes & members;
        u32 results[] = {[ALL] = votes == members, [ANY] = votes != 0, [UNIFORM] = !votes || votes == members, [BALLOT] = votes};
        OPERAND(1)->low[lane] = results[instruction->variant];
    }
}

EXPORT void op_reduce(Warp *warp, const Instruction *instruction, u32 lanes) {
    Register totals = *OPERAND(2), term = {0}, combined;
    EACH_LANE(source, lanes) {
        for (u32 lane = 0; lane < LANES; lane++) term.low[lane] = OPERAND(2)->low[source];
        instruction->lanewise(&combined, &totals, &term, &term);
        EACH_LANE(lane, lanes & OPERAND(0)->low[source] & ~(1u << source)) totals.low[lane] = combined.low[lane];
    }
    EACH_LANE(lane, lanes) OPERAND(1)->low[lane] = totals.low[lane];
}

EXPORT void op_synchronize_warp(Warp *warp, const Instruction *instruction, u32 lanes) {
    warp->synchronized = warp->block->clock += TICK;
}

INLINE f32 element(u32 bits, u32 type, u32 half) {
    return type == TF32 ? as_f32(bits & ~0x1FFFu) : type == BF16 ? from_bf16(bits >> 16 * half) : from_f16(bits >> 16 * half);
}

/* mma.m16n8k*: D = A B + C. Operands: four registers each of D and C, `2 * count` of A from 9, `count` of B from 13.
 *
 * The layouts are those of the PTX ISA's "Matrix Fragments for mma.m16n8k4", "k8" and "k16". A lane is a group (lane / 4)
 * and a thread in it (lane % 4), and a register holds one tf32 or two 16-bit neighbours along k. Counted in registers:
 *   A, register i: row group + 8 (i % 2), k = thread + 4 (i / 2)
 *   B, register i: column group,          k = thread + 4 i
 *   C and D, element i: row group + 8 (i / 2), column 2 thread + i % 2 */
EXPORT void op_multiply_matrices(Warp *warp, const Instruction *instruction, u32 lanes) {
    u32 type = instruction->variant, packed = type == TF32 ? 1 : 2, depth = 4 * instruction->count * packed;
    f64 a[16][16], b[16][8], product[16][8] = {{0}};
    if (lanes != ALL_LANES) fault(warp, instruction, __builtin_ctz(lanes), "divergent warp: mma needs all 32 lanes");
    for (u32 lane = 0; lane < LANES; lane++)
        for (u32 half = 0, group = lane / 4, thread = lane % 4; half < packed; half++) {
            for (u32 i = 0; i < 2 * instruction->count; i++)
                a[group + 8 * (i % 2)][(thread + 4 * (i / 2)) * packed + half] = element(OPERAND(9 + i)->low[lane], type, half);
            for (u32 i = 0; i < instruction->count; i++)
                b[(thread + 4 * i) * packed + half][group] = element(OPERAND(13 + i)->low[lane], type, half);
        }
    for (u32 row = 0; row < 16; row++)
        for (u32 k = 0; k < depth; k++)
            for (u32 column = 0; column < 8; column++) product[row][column] += a[row][k] * b[k][column];
    for (u32 lane = 0; lane < LANES; lane++) {
        f32 sums[4];
        for (u32 i = 0; i < 4; i++)
            sums[i] = product[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + i % 2] + get_f32(OPERAND(5 + i), lane);
        for (u32 i = 0; i < 4; i++) put_f32(OPERAND(1 + i), lane, sums[i]);
    }
}

/* The rest wait for no other lane, and have no such first operand. */

EXPORT void op_active_lanes(Warp *warp, const Instruction *instruction, u32 lanes) {
    EACH_LANE(lane, lanes) OPERAND(0)->low[lane] = lanes;
}

EXPORT void op_set_rounding(Warp *warp, const Instruction *instruction, u32 lanes) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[instruction->variant]);
}

EXPORT void op_trap(Warp *warp, const Instruction *instruction, u32 lanes) {
    fault(warp, instruction, __builtin_ctz(lanes), "the kernel trapped");
}
