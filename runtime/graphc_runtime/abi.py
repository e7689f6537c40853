"""What generated code and the runtime agree on.

A kernel is `void kernel(const int64 *arguments, char **bases, int64 part, int64 parts, char *scratch)`. Its arguments
are a (slot, byte offset) pair for each pointer, which is `bases[slot] + offset`, and then its run-time sizes. It does
the `part`-th of `parts` equal shares of its work. `scratch` belongs to the thread.

A step is three words. A launch has the kernel's address, the address of its arguments, and `parts`. A JUMP has the
address of (slot, byte offset, value) and the position to go to if that byte has that value. A STOP returns to the
caller: at the end of a stage, or to have it make a host call and walk on. A REPEAT is a JUMP to the start of a loop's
body, which after a while returns the position before that instead, so that the caller can see to signals and walk on.
"""

STEP_WORDS = 3
STOP, JUMP, REPEAT = 0, 1, 2  # In place of a kernel's address.
SCRATCH_BYTES = 2 << 20
LANE_BYTES = 512
MOST_THREADS = 1024

SCRATCH_SLOT, ARENA_SLOT, PREPARED_SLOT, FIRST_TENSOR_SLOT = range(4)


def pool_bytes(threads: int) -> int:
    """How much zeroed memory a pool needs, at a multiple of 64."""
    return threads * LANE_BYTES
