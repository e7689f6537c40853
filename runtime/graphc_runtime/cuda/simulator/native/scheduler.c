/* Runs a grid. A warp runs until each of its lanes has reached a barrier or its end, and then the next warp does.
 * Of lanes that went different ways, those furthest behind in the code go first, which brings them together again. */
#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

#include "machine.h"

#define MAX_WARPS 32
#define NOWHERE UINT32_MAX

void fault(const Warp *warp, const Instruction *instruction, u32 lane, const char *format, ...) {
    Launch *launch = warp->block->launch;
    const Register *block = warp->registers + CTAID;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(launch->fault, sizeof launch->fault, format, arguments);
    va_end(arguments);
    snprintf(launch->fault + length, sizeof launch->fault - length, ", in thread %u of block (%u, %u, %u)",
             warp->index * LANES + lane, block[0].low[0], block[1].low[0], block[2].low[0]);
    launch->fault_line = instruction->line;
    longjmp(warp->block->escape, 1);
}

static void send(Warp *warp, u32 lanes, u32 to) {
    for (u32 lane = 0; lane < LANES; lane++) warp->next[lane] = lanes >> lane & 1 ? to : warp->next[lane];
}

static u32 lanes_at(const Warp *warp, u32 place) {
    u32 lanes = 0;
    for (u32 lane = 0; lane < LANES; lane++) lanes |= (u32)(warp->next[lane] == place) << lane;
    return lanes;
}

static u32 earliest(const Warp *warp, u32 lanes, u32 from) {
    u32 least = NOWHERE;
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 place = (lanes >> lane & 1) & (warp->next[lane] >= from) ? warp->next[lane] : NOWHERE;
        least = place < least ? place : least;
    }
    return least;
}

static void blend(Register *restrict into, const Register *restrict from, u32 lanes) {
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 taken = -(lanes >> lane & 1);
        into->low[lane] ^= (into->low[lane] ^ from->low[lane]) & taken;
        into->high[lane] ^= (into->high[lane] ^ from->high[lane]) & taken;
    }
}

static int members_have_arrived(const Warp *warp, const Instruction *instruction, u32 lanes) {
    u32 members = 0;
    EACH_LANE(lane, lanes) {
        u32 named = OPERAND(0)->low[lane];
        if (!(named >> lane & 1)) fault(warp, instruction, lane, "divergent warp: a thread is not in its own mask %#x", named);
        members |= named;
    }
    return !(members & warp->alive & ~lanes);
}

/* Runs the lanes of `group` from `place` until they split, wait, end, or catch up with others at `until`. */
static void run_group(Warp *warp, u32 group, u32 place, u32 until) {
    Block *block = warp->block;
    for (; place < until; place++) {
        const Instruction *instruction = block->launch->code + place;
        u32 lanes = group;
        if (instruction->guard) lanes &= true_lanes(warp->registers + instruction->guard) ^ -instruction->negated;
        if (!lanes) continue;
        if (instruction->kind == LANEWISE) {
            Register *result = lanes == warp->alive ? OPERAND(0) : warp->registers + SPARE;
            instruction->lanewise(result, OPERAND(1), OPERAND(2), OPERAND(3));
            if (lanes != warp->alive) blend(OPERAND(0), result, lanes);
            continue;
        }
        if (instruction->kind == EFFECT || (instruction->kind == COLLECTIVE && members_have_arrived(warp, instruction, lanes))) {
            instruction->effect(warp, instruction, lanes);
            continue;
        }
        if (instruction->kind == BRANCH && ++block->branches > block->launch->branch_limit)
            fault(warp, instruction, __builtin_ctz(lanes), "endless loop: the block took %llu branches",
                  (unsigned long long)block->launch->branch_limit);
        if (instruction->kind == BRANCH && lanes == warp->alive) {
            place = instruction->number - 1;
            continue;
        }
        send(warp, group, place + 1);
        if (instruction->kind == BRANCH) send(warp, lanes, instruction->number);
        if (instruction->kind == COLLECTIVE) send(warp, lanes, place), warp->parked |= lanes;
        if (instruction->kind == BARRIER) warp->at_barrier |= lanes;
        if (instruction->kind == EXIT) warp->alive &= ~lanes, warp->parked = 0;
        return;
    }
    send(warp, group, place);
}

static void run_warp(Warp *warp) {
    for (u32 free; (free = warp->alive & ~warp->at_barrier);) {
        u32 place = earliest(warp, free & ~warp->parked, 0);
        if (place == NOWHERE) {
            u32 lane = __builtin_ctz(free);
            fault(warp, warp->block->launch->code + warp->next[lane], lane,
                  "divergent warp: some of the lanes that this instruction waits for never get here");
        }
        u32 group = lanes_at(warp, place) & free;
        warp->parked &= ~group;
        run_group(warp, group, place, group == free ? NOWHERE : earliest(warp, free, place + 1));
    }
}

/* Lets all threads go on from a barrier. Returns 0 if they have all ended instead. */
static int pass_barrier(Warp *warps, u32 count) {
    Warp *first = warps, *end = warps + count;
    while (first < end && !first->alive) first++;
    if (first == end) return 0;
    u32 place = first->next[__builtin_ctz(first->alive)];
    for (Warp *warp = warps; warp < end; warp++) {
        u32 missing = warp->threads & ~(warp->alive & lanes_at(warp, place));
        if (missing)
            fault(warp, warp->block->launch->code + place - 1, __builtin_ctz(missing), "divergent barrier: not all threads "
                  "reach it: one %s", warp->alive & missing & -missing ? "waits at another" : "has ended");
        warp->at_barrier = 0;
    }
    warps->block->synchronized = warps->block->clock += TICK;
    return 1;
}

static void broadcast(Register *r, u64 value) {
    for (u32 lane = 0; lane < LANES; lane++) put_u64(r, lane, value);
}

static void run_block(Warp *warps, u32 count, u64 index) {
    Block *block = warps->block;
    const u32 *grid = block->launch->grid;
    u32 position[3] = {index % grid[0], index / grid[0] % grid[1], index / grid[0] / grid[1]};
    memset(block->shared, POISON, block->launch->shared_bytes);
    memset(block->local, POISON, (u64)count * LANES * block->launch->local_bytes);
    block->synchronized = block->clock += TICK;
    block->branches = 0;
    for (Warp *warp = warps; warp < warps + count; warp++) {
        for (int axis = 0; axis < 3; axis++) broadcast(warp->registers + CTAID + axis, position[axis]);
        warp->alive = warp->threads;
        send(warp, ALL_LANES, 0);
    }
    do
        for (u32 i = 0; i < count; i++) run_warp(warps + i);
    while (pass_barrier(warps, count));
    for (u32 i = 0; i < count; i++) finish_copies(warps + i, ALL_LANES, -1);
}

static void prepare_warp(Warp *warp, const Launch *launch, u32 threads) {
    Register *registers = warp->registers;
    for (u32 lane = 0, thread = warp->index * LANES; lane < LANES; lane++, thread++) {
        warp->threads |= (u32)(thread < threads) << lane;
        put_u64(registers + TID, lane, thread % launch->block[0]);
        put_u64(registers + TID + 1, lane, thread / launch->block[0] % launch->block[1]);
        put_u64(registers + TID + 2, lane, thread / launch->block[0] / launch->block[1]);
        put_u64(registers + LANE_ID, lane, lane);
    }
    broadcast(registers + WARP_ID, warp->index);
    for (int axis = 0; axis < 3; axis++) {
        broadcast(registers + NTID + axis, launch->block[axis]);
        broadcast(registers + NCTAID + axis, launch->grid[axis]);
    }
    for (u32 i = 0; i < launch->constant_count; i++)
        broadcast(registers + launch->constants[2 * i], launch->constants[2 * i + 1]);
}

static __attribute__((noinline)) int run_grid(Warp *warps, u32 count) {
    const u32 *grid = warps->block->launch->grid;
    if (setjmp(warps->block->escape)) return 1;
    /* A GPU promises no order. Going backwards shows up kernels that count on the obvious one. */
    for (u64 index = (u64)grid[0] * grid[1] * grid[2]; index--;) run_block(warps, count, index);
    return 0;
}

/* Returns 0, or 1 with a message in `fault`. */
EXPORT int simulate(Launch *launch) {
    u32 threads = launch->block[0] * launch->block[1] * launch->block[2], count = (threads + LANES - 1) / LANES;
    Warp warps[MAX_WARPS];
    Register *registers = aligned_alloc(64, sizeof(Register) * launch->register_count * count);
    Block block = {
        .launch = launch,
        .shared = malloc(launch->shared_bytes + 1),
        .local = malloc((u64)count * LANES * launch->local_bytes + 1),
        .shadows = calloc((launch->shared_bytes >> launch->granule_bits) + 1, sizeof(Shadow)),
    };
    int failed = !(registers && block.shared && block.local && block.shadows);
    if (failed) strcpy(launch->fault, "the host has no memory for the block");
    else {
        fenv_t callers;
        fegetenv(&callers);
        fesetenv(FE_DFL_ENV);
        for (u32 i = 0; i < count; i++) {
            warps[i] = (Warp){.block = &block, .registers = registers + (u64)i * launch->register_count, .index = i};
            prepare_warp(warps + i, launch, threads);
        }
        failed = run_grid(warps, count);
        fesetenv(&callers);
        for (u32 i = 0; i < count; i++) free(warps[i].copies);
    }
    free(registers), free(block.shared), free(block.local), free(block.shadows);
    return failed;
}
