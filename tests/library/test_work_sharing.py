"""A library divides a launch between threads as the JIT does, though one is C and the other Python."""

import ctypes

from graphc._library.linking import NATIVE, constant_flags
from graphc_runtime import tables
from libraries import needs, run

HARNESS = """
#include <stdint.h>
#define smaller(a, b) ((a) < (b) ? (a) : (b))
#define larger(a, b) ((a) > (b) ? (a) : (b))
#include "sharing.c"
int64_t parts(int64_t work, int64_t threads) { return parts_for(work, threads); }
"""


@needs("cc")
def test_both_give_the_same_parts(tmp_path):
    (tmp_path / "parts.c").write_text(HARNESS)
    run("cc", "-shared", "-fPIC", f"-I{NATIVE}", *constant_flags(), "parts.c", "-o", "parts.so", folder=tmp_path)
    parts = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(("parts", ctypes.CDLL(tmp_path / "parts.so")))
    for threads in 1, 2, 3, 16, 1024:
        units = tables.WORK_PER_THREAD, threads * tables.WORK_PER_THREAD, threads * tables.WORK_PER_PART
        edges = [n * unit + step for unit in units for n in range(1, 20) for step in (-1, 0)]
        for work in 0, *edges, *(3**power for power in range(39)):
            assert parts(work, threads) == tables.parts_for(work, threads, finer=True)
