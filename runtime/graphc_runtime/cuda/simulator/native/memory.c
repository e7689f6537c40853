/* Loads, stores, atomics and asynchronous copies, with the checks of bounds, alignment and races. */
#include <stdio.h>

#include "machine.h"

enum Access { READ, WRITE, ATOMIC };
static const char *const ACCESS_NAMES[] = {"a read", "a write", "an atomic update"};
static const char *const SPACE_NAMES[] = {"global", "shared", "local", "parameter"};

/* A stamp is the block's clock, plus who made the access: 64 * warp + lane. Barriers advance the clock. */
#define WHO 0xFFF
#define SEVERAL_LANES 32
#define SEVERAL_WARPS WHO
#define BY_ATOMIC (1 << 12)
#define IN_FLIGHT (~(u64)BY_ATOMIC) /* Written by a cp.async that nobody has waited for. */

/* What a warp knows of time: its lane 0's stamp, and the last barriers of the block and of the warp. */
typedef struct { u64 stamp, block_barrier, warp_barrier; } Moment;

INLINE Moment moment(const Warp *warp) {
    return (Moment){warp->block->clock + 64 * warp->index, warp->block->synchronized, warp->synchronized};
}

INLINE int same_warp(Moment now, u64 earlier) { return ((earlier ^ now.stamp) & WHO) < 64; }

/* Whether a GPU too would have finished the earlier access before this lane's. */
INLINE int ordered(Moment now, u32 lane, u64 earlier) {
    return earlier < now.block_barrier || (same_warp(now, earlier) && (earlier % 64 == lane || earlier < now.warp_barrier));
}

/* A stamp that stands for both accesses. */
INLINE u64 merge(Moment now, u32 lane, u64 earlier) {
    return now.stamp | (ordered(now, lane, earlier) ? lane : same_warp(now, earlier) ? SEVERAL_LANES : SEVERAL_WARPS);
}

__attribute__((noreturn, cold))
static void race(const Warp *warp, const Instruction *instruction, u32 lane, int access, u64 earlier, const char *did) {
    char who[32] = "other threads";
    if (earlier == IN_FLIGHT)
        fault(warp, instruction, lane, "shared-memory race: %s of bytes that a cp.async is still writing; "
              "wait for its group first", ACCESS_NAMES[access]);
    if (earlier % 64 < LANES) sprintf(who, "thread %u", (u32)((earlier & WHO) / 64 * LANES + earlier % 64));
    fault(warp, instruction, lane, "shared-memory race: %s of bytes that %s %s, with no barrier between",
          ACCESS_NAMES[access], who, did);
}

INLINE void check_races(Warp *warp, const Instruction *instruction, u32 lane, u64 start, u32 size, int access) {
    u32 bits = warp->block->launch->granule_bits;
    Moment now = moment(warp);
    Shadow *shadow = warp->block->shadows + (start >> bits);
    for (Shadow *end = shadow + (size >> bits); shadow < end; shadow++) {
        if (!ordered(now, lane, shadow->write) && !(access == ATOMIC && shadow->write & BY_ATOMIC))
            race(warp, instruction, lane, access, shadow->write, "wrote");
        if (access != READ && !ordered(now, lane, shadow->read))
            race(warp, instruction, lane, access, shadow->read, "read");
        if (access == READ) shadow->read = merge(now, lane, shadow->read);
        else shadow->write = access == WRITE ? now.stamp + lane : merge(now, lane, shadow->write) | BY_ATOMIC;
    }
}

/* Where an address lies in the host's memory. */
INLINE u8 *locate(Warp *warp, const Instruction *instruction, u32 lane, u32 space, u64 address, u32 size, int access) {
    const Block *block = warp->block;
    const Launch *launch = block->launch;
    if (space == GENERIC) {
        u64 tagged = (address >> SPACE_BITS) - FIRST_SPACE;
        space = tagged >= SHARED && tagged <= PARAM ? tagged : GLOBAL;
        if (space != GLOBAL) address &= (1ull << SPACE_BITS) - 1;
    }
    u32 bits = space == GLOBAL ? ALLOCATION_BITS : VARIABLE_BITS;
    u64 relative = space == GLOBAL ? address - launch->device_base : address;
    u64 index = (relative + (1ull << (bits - 1))) >> bits, offset = relative - (index << bits);
    const char *name = SPACE_NAMES[space], *action = ACCESS_NAMES[access];
    if (index >= launch->region_counts[space] || !launch->regions[space][index].size)
        fault(warp, instruction, lane, "out of bounds: %s at %#llx, where this device has no %s memory", action,
              (unsigned long long)address, name);
    Region region = launch->regions[space][index];
    if (offset >= region.size || offset + size > region.size)
        fault(warp, instruction, lane, "out of bounds: %s of %u bytes at offset %lld of %llu bytes of %s memory",
              action, size, (long long)offset, (unsigned long long)region.size, name);
    u64 start = region.start + offset;
    if ((space == GLOBAL ? offset : start) & (size - 1))
        fault(warp, instruction, lane, "misaligned: %s of %u bytes at offset %llu of %s memory", action, size,
              (unsigned long long)(space == GLOBAL ? offset : start), name);
    if (space == GLOBAL) return (u8 *)start;
    if (space == LOCAL) return block->local + (u64)(warp->index * LANES + lane) * launch->local_bytes + start;
    if (space == PARAM) {
        if (access != READ) fault(warp, instruction, lane, "%s of a parameter", action);
        return (u8 *)launch->parameters + start;
    }
    check_races(warp, instruction, lane, start, size, access);
    return block->shared + start;
}

/* The address is always the first operand. */
INLINE u8 *target(Warp *warp, const Instruction *instruction, u32 lane, u32 size, int access) {
    u64 address = get_u64(OPERAND(0), lane) + instruction->number;
    return locate(warp, instruction, lane, instruction->space, address, size, access);
}

INLINE u64 read_bytes(const u8 *source, u32 size) {
    return size == 4 ? *(u32 *)source : size == 8 ? *(u64 *)source : size == 2 ? *(u16 *)source : *source;
}

INLINE void write_bytes(u8 *place, u32 size, u64 value) {
    if (size == 4) *(u32 *)place = value;
    else if (size == 8) *(u64 *)place = value;
    else if (size == 2) *(u16 *)place = value;
    else *place = value;
}

/* Most of the time goes into loads, whose lanes nearly always lie in one region. Then it is enough to check the
 * highest. Returns how far the host's addresses are from the lanes', or 0 if each needs a look of its own. */
static u64 common_shift(Warp *warp, const Instruction *instruction, const u64 *addresses, u32 lanes, u32 size) {
    const Launch *launch = warp->block->launch;
    u64 highest = 0, differences = 0, first = addresses[__builtin_ctz(lanes)];
    for (u32 lane = 0; lane < LANES; lane++) {
        u64 address = lanes >> lane & 1 ? addresses[lane] : first;
        highest = address > highest ? address : highest;
        differences |= address ^ first;
    }
    u32 space = instruction->space, bits = space == GLOBAL ? ALLOCATION_BITS : VARIABLE_BITS;
    if (space == GENERIC || space == LOCAL || differences & (size - 1) || differences >> bits) return 0;
    u64 index = (space == GLOBAL ? first - launch->device_base : first) >> bits, window = (1ull << bits) - 1;
    if (index >= launch->region_counts[space]) return 0;
    Region region = launch->regions[space][index];
    if ((highest & window) + size > region.size || (space == GLOBAL ? first : first + region.start) & (size - 1)) return 0;
    const u8 *base = space == GLOBAL ? NULL : space == SHARED ? warp->block->shared : launch->parameters;
    return (u64)base + region.start - (first & ~window);
}

/* check_races for the reads of a whole warp, quick where the last write was before the last barrier. */
static void check_reads(Warp *warp, const Instruction *instruction, const u8 **sources, u32 lanes, u32 size) {
    Moment now = moment(warp);
    const u8 *shared = warp->block->shared;
    Shadow *shadows = warp->block->shadows;
    u32 bits = warp->block->launch->granule_bits;
    u64 by_this_warp = now.stamp | SEVERAL_LANES, by_several = by_this_warp | SEVERAL_WARPS;
    EACH_LANE(lane, lanes) {
        Shadow *shadow = shadows + ((sources[lane] - shared) >> bits);
        for (Shadow *end = shadow + (size >> bits); shadow < end; shadow++) {
            if (__builtin_expect(shadow->write >= now.block_barrier, 0)) {
                check_races(warp, instruction, lane, sources[lane] - shared, size, READ);
                break;
            }
            if (shadow->read != by_this_warp && shadow->read != by_several)
                shadow->read = merge(now, lane, shadow->read);
        }
    }
}

INLINE void gather(Register *restrict result, const u8 **sources, u32 lanes, u32 offset, u32 size, int extends_sign) {
    u32 above = extends_sign ? 64 - 8 * size : 0;
    EACH_LANE(lane, lanes) put_s64(result, lane, (s64)(read_bytes(sources[lane] + offset, size) << above) >> above);
}

/* variant: whether to extend the sign. */
EXPORT void op_load(Warp *warp, const Instruction *instruction, u32 lanes) {
    u32 size = instruction->size, count = instruction->count;
    u64 addresses[LANES];
    const u8 *sources[LANES];
    for (u32 lane = 0; lane < LANES; lane++) addresses[lane] = get_u64(OPERAND(0), lane) + instruction->number;
    u64 shift = common_shift(warp, instruction, addresses, lanes, size * count);
    for (u32 lane = 0; lane < LANES; lane++) sources[lane] = (u8 *)(addresses[lane] + shift);
    if (!shift) EACH_LANE(lane, lanes) sources[lane] = target(warp, instruction, lane, size * count, READ);
    else if (instruction->space == SHARED) check_reads(warp, instruction, sources, lanes, size * count);
    for (u32 i = 0; i < count; i++) {
        if (size == 4 && !instruction->variant) gather(OPERAND(1 + i), sources, lanes, 4 * i, 4, 0);
        else gather(OPERAND(1 + i), sources, lanes, size * i, size, instruction->variant);
    }
}

EXPORT void op_store(Warp *warp, const Instruction *instruction, u32 lanes) {
    u32 size = instruction->size, count = instruction->count;
    EACH_LANE(lane, lanes) {
        u8 *place = target(warp, instruction, lane, size * count, WRITE);
        for (u32 i = 0; i < count; i++) write_bytes(place + i * size, size, get_u64(OPERAND(1 + i), lane));
    }
}

/* Operands: the address, the old value, and two arguments. */
EXPORT void op_atomic(Warp *warp, const Instruction *instruction, u32 lanes) {
    Register old = {0}, new = {0};
    EACH_LANE(lane, lanes) {
        u8 *place = target(warp, instruction, lane, instruction->size, ATOMIC);
        put_u64(&old, lane, read_bytes(place, instruction->size));
        instruction->lanewise(&new, &old, OPERAND(2), OPERAND(3));
        write_bytes(place, instruction->size, get_u64(&new, lane));
        put_u64(OPERAND(1), lane, get_u64(&old, lane));
    }
}

/* Operands: the address in shared memory, that in global memory, and how many bytes to read. The rest are zeros.
 * The bytes move at once, but nobody may touch them until this thread has waited. */
EXPORT void op_copy_async(Warp *warp, const Instruction *instruction, u32 lanes) {
    Block *block = warp->block;
    u32 size = instruction->size, bits = block->launch->granule_bits;
    if (warp->copy_count + LANES > warp->copy_room) {
        Copy *grown = realloc(warp->copies, (warp->copy_room = 2 * warp->copy_room + LANES) * sizeof(Copy));
        if (!grown) fault(warp, instruction, 0, "the host has no memory for more copies");
        warp->copies = grown;
    }
    EACH_LANE(lane, lanes) {
        u8 *place = target(warp, instruction, lane, size, WRITE);
        u64 source = get_u64(OPERAND(1), lane);
        u32 wanted = get_u32(OPERAND(2), lane);
        if (wanted > size) fault(warp, instruction, lane, "a cp.async of %u bytes reads %u", size, wanted);
        memset(place, 0, size);
        if (wanted) {
            if (source % size) fault(warp, instruction, lane, "misaligned: the source of a cp.async of %u bytes", size);
            locate(warp, instruction, lane, GLOBAL, source + wanted - 1, 1, READ);
            memcpy(place, locate(warp, instruction, lane, GLOBAL, source, 1, READ), wanted);
        }
        Copy copy = {block->shadows + ((place - block->shared) >> bits), size >> bits, lane, warp->committed[lane]};
        for (u32 i = 0; i < copy.granules; i++) copy.shadow[i].write = IN_FLIGHT;
        warp->copies[warp->copy_count++] = copy;
    }
}

EXPORT void op_commit_copies(Warp *warp, const Instruction *instruction, u32 lanes) {
    EACH_LANE(lane, lanes) warp->committed[lane]++;
}

void finish_copies(Warp *warp, u32 lanes, s64 groups_left) {
    u32 kept = 0;
    for (Copy *copy = warp->copies; copy < warp->copies + warp->copy_count; copy++) {
        if (lanes >> copy->lane & 1 && copy->group + groups_left < warp->committed[copy->lane])
            for (u32 i = 0; i < copy->granules; i++) copy->shadow[i].write = moment(warp).stamp + copy->lane;
        else warp->copies[kept++] = *copy;
    }
    warp->copy_count = kept;
}

EXPORT void op_wait_copies(Warp *warp, const Instruction *instruction, u32 lanes) {
    finish_copies(warp, lanes, instruction->number);
}

/* ldmatrix: lane 8m + r points at row r of the 8 x 8 matrix m. Lane 4r + c gets its elements 2c and 2c + 1, or with
 * variant 1 those of its transpose. Operands: the lanes that take part, the address, the results. */
EXPORT void op_load_matrix(Warp *warp, const Instruction *instruction, u32 lanes) {
    u16 rows[LANES][8];
    if (lanes != ALL_LANES) fault(warp, instruction, __builtin_ctz(lanes), "divergent warp: ldmatrix needs all 32 lanes");
    for (u32 lane = 0; lane < 8 * instruction->count; lane++) {
        u64 address = get_u64(OPERAND(1), lane) + instruction->number;
        memcpy(rows[lane], locate(warp, instruction, lane, instruction->space, address, 16, READ), 16);
    }
    for (u32 m = 0; m < instruction->count; m++)
        for (u32 lane = 0; lane < LANES; lane++) {
            u16(*matrix)[8] = rows + 8 * m;
            u32 r = lane / 4, c = lane % 4 * 2;
            OPERAND(2 + m)->low[lane] = instruction->variant ? matrix[c][r] | (u32)matrix[c + 1][r] << 16
                                                             : matrix[r][c] | (u32)matrix[r][c + 1] << 16;
        }
}
