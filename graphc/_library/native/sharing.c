/* `parts_for` of graphc_runtime/tables.py. It is a file of its own so that a test can hold the two together. */

static int64_t parts_for(int64_t work, int64_t threads) {
    if (threads == 1 || work < threads * WORK_PER_THREAD) return larger(1, smaller(threads, work / WORK_PER_THREAD));
    return threads * larger(1, smaller(MOST_PARTS_PER_THREAD, work / (threads * WORK_PER_PART)));
}
