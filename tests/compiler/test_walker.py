"""The walker and its pool, with Python functions as kernels."""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphc_kernels import llvm
from graphc_kernels.cpu import compiler, pool
from graphc_kernels.target import host_target
from graphc_runtime.abi import SCRATCH_BYTES, STOP
from graphc_runtime.threads import ThreadPool

THREADS = 4
Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_size_t)


class Walker:
    def __init__(self):
        code = llvm.LoadedCode(compiler.pool_object(host_target()), [*pool.SYMBOLS, "graphc_pool_stop"])
        start, run, stop = code.addresses.values()
        self.pool = ThreadPool(start, run, THREADS, code)
        self.pool.start()
        self.stop = lambda: ctypes.CFUNCTYPE(None, ctypes.c_void_p)(stop)(self.pool.state)

    def launch(self, parts, work=lambda part: None, times=1):
        """Returns (part, parts, thread) for each part, in the order in which they ended."""
        ended = []

        @Kernel
        def kernel(arguments, bases, part, parts, scratch):
            work(part)
            ended.append((part, parts, scratch // SCRATCH_BYTES))

        address = ctypes.cast(kernel, ctypes.c_void_p).value
        steps, bases = np.array([(address, 0, parts)] * times + [(STOP, 0, 0)]), np.zeros(1, np.int64)
        assert self.pool.run(self.pool.state, steps.ctypes.data, 0, bases.ctypes.data) == times
        return ended


@pytest.fixture
def walker():
    walker = Walker()
    yield walker
    walker.stop()


def assert_whole_launches(ended, times):
    """All parts of a launch end before the next starts, and none runs twice."""
    for _ in range(times):
        count = ended[0][1]
        launch, ended = ended[:count], ended[count:]
        assert sorted(x[:2] for x in launch) == [(part, count) for part in range(count)]
    assert not ended


@pytest.mark.parametrize("callers", [1, 2, 5])
@pytest.mark.parametrize("parts", [2, 3, THREADS, 8 * THREADS])
def test_every_part_runs_once(walker, callers, parts):
    with ThreadPoolExecutor(callers) as threads:
        for ended in threads.map(lambda _: walker.launch(parts, times=20), range(3 * callers)):
            assert_whole_launches(ended, 20)


def test_a_part_goes_to_the_same_thread_every_time(walker):
    everyone = threading.Barrier(THREADS)
    for _ in range(10):
        time.sleep(0.02)  # The workers fall asleep.
        ended = walker.launch(THREADS, lambda part: everyone.wait(20))
        assert sorted(ended) == [(i, THREADS, i) for i in range(THREADS)]


@pytest.mark.parametrize("stuck", [0, 4])
def test_the_parts_of_a_slow_thread_go_to_the_others(walker, stuck):
    others = threading.Semaphore(0)

    def work(part):
        if part == stuck:
            assert all(others.acquire(timeout=20) for _ in range(15))
            time.sleep(0.01)  # Long enough for a waiting caller to fall asleep.
        else:
            others.release()

    ended = walker.launch(16, work)
    assert_whole_launches(ended, 1)
    assert ended[-1][0] == stuck


def test_two_callers_share_the_workers(walker):
    inside, leave, pair = threading.Event(), threading.Event(), threading.Barrier(2)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(walker.launch, 2, lambda part: (inside.set(), leave.wait(20)))
        assert inside.wait(20)
        ended = walker.launch(THREADS, lambda part: pair.wait(20))
        leave.set()
    assert {thread for _, _, thread in ended} == {0, 2}  # The other caller has the worker 1, and 3 is one too many.


def test_a_stopped_pool_leaves_the_caller_to_work_alone(walker):
    walker.launch(THREADS)
    walker.stop()
    assert walker.launch(THREADS) == [(0, 1, 0)]
