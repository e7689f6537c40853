"""What does not fit is refused before it is written, and what is dropped is given back."""

import gc
import sys
import weakref

import numpy as np
import onnx
import pytest

import graphc as mx
from graphc.ndarray import _plans
from graphc.onnx import backend
from graphc_runtime import limits
from graphc_runtime.binding import BoundProgram
from processes import run_script
from small_models import classifier, random

SIDE = 50_000  # 10 GB of float32, which the system may well grant.


def spread(side):
    return mx.sym.broadcast_to(mx.sym.var("x"), (side, side))


def call(symbol):
    return mx.compile(mx.Model(symbol), {"x": (1, 1)})([[1]])


TOO_LARGE = {
    "an array": lambda: mx.nd.ones((SIDE, SIDE)),
    "a range": lambda: mx.nd.arange(SIDE * SIDE),
    "a view's copy": lambda: mx.nd.ones((1, 1)).broadcast_to((SIDE, SIDE)),
    "a result": lambda: mx.nd.tile(mx.nd.ones((1, 1)), (SIDE, SIDE)),
    "a sparse array": lambda: mx.nd.sparse.zeros("row_sparse", (SIDE, SIDE)).tostype("default"),
    "a parameter": lambda: mx.gluon.nn.Dense(SIDE, in_units=SIDE).initialize(),
    "an executor": lambda: spread(SIDE).simple_bind(mx.cpu(), x=(1, 1)),
    "an output": lambda: call(spread(SIDE)),
    "an arena": lambda: call(mx.sym.sum(mx.sym.cumsum(spread(SIDE), axis=1))),
    "more than an address": lambda: call(mx.sym.sum(mx.sym.cumsum(spread(2**31), axis=1))),
    "many that are not written yet": lambda: [mx.nd.zeros(SIDE * 1000) for _ in range(50)],
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large_a_shape_is_refused(name, monkeypatch):
    monkeypatch.setenv("GRAPHC_MEMORY_MB", "8000")
    with pytest.raises(MemoryError, match=r"Cannot allocate [\d,]+ bytes, since only [\d,]+ are free"):
        TOO_LARGE[name]()
    assert mx.nd.zeros(80_000_000)[-1] == 0


def test_the_tightest_cgroup_limit_counts_and_cached_files_do_not(tmp_path):
    def group(name, **files):
        (tmp_path / name).mkdir(parents=True)
        for file, text in files.items():
            (tmp_path / name / f"memory.{file}").write_text(f"{text}\n")

    group("pod", max=1000, current=900, stat="anon 600\nactive_file 100\ninactive_file 200")
    group("pod/job", max="max", current=500, stat="anon 500")
    group("memory/job", limit_in_bytes=700, usage_in_bytes=650, stat="active_file 1\ntotal_inactive_file 30")
    assert limits.cgroup_memory(tmp_path, "0::/pod/job\n") == 400
    assert limits.cgroup_memory(tmp_path, "4:memory:/job\n1:cpu:/pod\n") == 80


def test_a_block_keeps_bound_programs_only_for_the_shapes_that_it_has_plans_for(monkeypatch):
    monkeypatch.setattr(_plans, "_PLANS_KEPT", 4)
    bound, original = weakref.WeakSet(), BoundProgram._check_tensors
    monkeypatch.setattr(BoundProgram, "_check_tensors", lambda self: (bound.add(self), original(self)))
    (block := mx.gluon.nn.Activation("relu")).hybridize()
    for size in range(1, 40):
        block(mx.nd.ones(size))
    gc.collect()
    assert 0 < len(bound) <= 4


@pytest.mark.parametrize("how", ["compile", "bind"])
def test_binding_and_dropping_leaves_no_object_behind(how):
    x = random(2, 3, 4, 4)

    def objects_after(cycles):
        for _ in range(cycles):
            model = classifier()
            if how == "compile":
                mx.compile(model, {"data": x.shape})(x)
            else:
                model.symbol.simple_bind(mx.cpu(), "null", data=x.shape).forward(data=np.copy(x))
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(3)
    assert objects_after(10) - before < 10


@pytest.mark.slow("reads 2 GB")
def test_a_position_beyond_32_bits():
    """The pages that are never written take no memory. tools/check_large_tensors.py tries many more operators."""
    x = np.zeros(2**31 + 99, np.int8)
    x[-7] = 1
    node = onnx.helper.make_node("ArgMax", ["x"], ["y"])
    assert backend.run_node(node, [x])[0] == x.size - 7


@pytest.mark.skipif(sys.platform != "linux", reason="it knows where Linux maps pages")
def test_code_finds_its_constants_when_free_pages_are_far_apart(tmp_path):
    script = """
        import ctypes, mmap
        from graphc_kernels import llvm

        def reserve(size):
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0)
            return np.frombuffer(pages, np.uint8).ctypes.data, pages

        triple, cpu, features = llvm.host()
        text = "define double @scaled(double %x) { %y = fmul double %x, 1.25 ret double %y }"
        code, jit = llvm.object_code(text, triple, cpu, ",".join(features)), llvm.Jit()
        llvm.LoadedCode(code, ["scaled"], jit)
        # Pages are handed out from the top. This leaves one of them free above 8 GB, and all others below.
        _, alone = reserve(mmap.PAGESIZE)
        start, wall = reserve(8 << 30)
        filled = [reserve(mmap.PAGESIZE)]
        while filled[-1][0] > start:
            filled.append(reserve(mmap.PAGESIZE))
        alone.close()
        loaded = llvm.LoadedCode(code, ["scaled"], jit)
        print(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(loaded.addresses["scaled"])(4))
    """
    assert run_script(script, tmp_path) == "5.0\n"
