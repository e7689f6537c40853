"""Runs generated code so that any access outside a buffer shows."""

import ctypes
import mmap
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from graphc._ir import interpret
from graphc._program import instantiate
from graphc._program.build import build_program
from graphc_runtime import Tensor
from graphc_runtime.abi import ARENA_SLOT, JUMP, PREPARED_SLOT, REPEAT, SCRATCH_BYTES, STEP_WORDS, STOP
from graphc_runtime.extents import evaluate
from graphc_runtime.program import Plan

POISON = 0xFF  # A NaN in every float type, so that reading it spoils the result.
ZONE = 256

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class FencedTensor:
    """A tensor that touches an inaccessible page at one end, and has a poisoned zone at the other."""

    def __init__(self, array, at_end):
        room = -(-(array.nbytes + ZONE) // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
        for fence in 0, room + mmap.PAGESIZE:
            assert _libc.mprotect(pages.ctypes.data + fence, mmap.PAGESIZE, 0) == 0
        inside = pages[mmap.PAGESIZE : -mmap.PAGESIZE]
        inside[:] = POISON
        cut = room - array.nbytes if at_end else array.nbytes
        self.zone, data = (inside[:cut], inside[cut:]) if at_end else (inside[cut:], inside[:cut])
        self.tensor = Tensor(data.view(array.dtype).reshape(array.shape))
        self.tensor.array[...] = array


class SpacedPlan(Plan):
    """Gives every block its own bytes, between two zones."""

    def lay_out(self, sizes):
        lengths = [evaluate(size, sizes) for size in self.sizes]
        starts = ZONE + np.cumsum([0, *(-(-n // ZONE) * ZONE + ZONE for n in lengths)])
        zones = np.ones(starts[-1], bool)
        for start, length in zip(starts, lengths, strict=False):
            zones[start : start + length] = False
        object.__setattr__(self, "zones", zones)
        return starts[:-1].tolist(), int(starts[-1])


class BackwardPool:
    """Cuts every launch into `parts` and runs the last first. Each finds its scratch memory poisoned and fenced."""

    _Kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
    is_started, state = True, None

    def __init__(self, parts):
        fence = 64 * SCRATCH_BYTES  # A wrong offset may jump far.
        pages = np.frombuffer(mmap.mmap(-1, SCRATCH_BYTES + 2 * fence), np.uint8)
        for start in 0, fence + SCRATCH_BYTES:
            assert _libc.mprotect(pages.ctypes.data + start, fence, 0) == 0
        self.parts, self.memory, self.threads = parts, pages[fence:-fence], 1
        self.scratch = SimpleNamespace(address=self.memory.ctypes.data)

    def run(self, _, steps, position, bases):
        def words(address):
            return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))

        while True:
            kernel, arguments, last = words(steps)[position * STEP_WORDS : (position + 1) * STEP_WORDS]
            if kernel == STOP:
                return position
            position += 1
            if kernel in (JUMP, REPEAT):
                slot, offset, value = words(arguments)[:3]
                position = last if ctypes.c_uint8.from_address(words(bases)[slot] + offset).value == value else position
                continue
            for part in reversed(range(self.parts)):
                self.memory[:] = POISON
                self._Kernel(kernel)(arguments, bases, part, self.parts, self.scratch.address)


def run_guarded(program, inputs, outputs, parts=None, threads=None):
    """The results, which must not depend on the memory plan, nor on `parts`. `outputs` has an array like each."""
    spaced = {slot: SpacedPlan(plan.sizes, plan.rests_on) for slot, plan in program.plans.items()}
    results = []
    for variant in program, replace(program, plans=spaced):
        stale = {name: np.full_like(array, 7) for name, array in outputs.items()}
        fenced = {name: FencedTensor(array, variant is program) for name, array in (stale | inputs).items()}
        instance = instantiate(variant, {name: f.tensor for name, f in fenced.items()}, threads=threads)
        if parts and variant is not program:
            instance._pool = BackwardPool(parts)
        memories = {ARENA_SLOT: instance._workspace.arena, PREPARED_SLOT: instance._prepared.memory}
        for memory in memories.values():
            memory[:] = POISON
        for stage in program.destinations:
            instance.run(stage)
        for name, f in fenced.items():
            assert (f.zone == POISON).all(), f"a kernel wrote beside {name}"
            if name not in outputs:
                np.testing.assert_array_equal(f.tensor.array, inputs[name], f"a kernel wrote to the input {name}")
        results.append({name: fenced[name].tensor.array.copy() for name in outputs})
    for slot, memory in memories.items():
        assert (memory[spaced[slot].zones] == POISON).all(), "a kernel wrote beside a buffer of the arena"
    for name in outputs:
        np.testing.assert_array_equal(results[0][name], results[1][name], f"{name} depends on the plan or the parts")
    return results[0]


def assert_close(got, want, name=""):
    """Equal but for the rounding of sums, on the scale of the largest element."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), name
    if want.dtype.kind != "f":
        return np.testing.assert_array_equal(got, want, name)
    tolerance = {2: 4e-3, 4: 2e-5, 8: 1e-12}[want.dtype.itemsize]
    scale = max(1.0, np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(scale), err_msg=name)


def assert_matches_interpreter(graph, inputs, target=None, parts=None):
    want = interpret(graph, inputs)
    program = build_program(lambda: graph, {}, target)
    for name, got in run_guarded(program, inputs, want, parts).items():
        assert_close(got, want[name], name)
    return program
