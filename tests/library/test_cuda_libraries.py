"""Libraries with embedded PTX, from Python and from C."""

import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
import graphc_runtime
from graphc._library.linking import NATIVE
from graphc_runtime import LibraryError, cuda
from graphc_runtime.cuda.simulator import fake_driver, install
from libraries import (
    MODEL,
    build,
    check_predictions,
    check_training,
    classified,
    export_everything,
    floats,
    images,
    needs,
    run,
)
from small_models import assert_close, random

pytestmark = [needs("cc"), pytest.mark.usefixtures("gpu")]

X = random(2, 3, 8, 8)
NO_MEMORY, NO_GPU = 6, 10

# The fake driver answers from Python, so there a C program is a shared object, whose `main` this calls.
SIMULATE = """if True:
    import ctypes, sys
    from graphc_runtime.cuda.simulator import install
    install()
    words = (ctypes.c_char_p * len(sys.argv))(*map(str.encode, sys.argv[1:]))
    sys.exit(ctypes.CDLL(sys.argv[1]).main(len(sys.argv) - 1, words))"""


def in_c():
    """How to run a C program, and how to compile it."""
    if cuda.simulated():
        return (sys.executable, "-c", SIMULATE), ("cc", "-DDEV_TYPE=2", "-shared", "-fPIC")
    return (), ("cc", "-DDEV_TYPE=2")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "libnet.so"
    mx.compile(MODEL, {"data": ("N", 3, 8, 8)}).export_library(path, target="sm_75", typical={"N": 2})
    return path


@pytest.fixture
def exported(tmp_path):
    def export(symbol, shapes, params=None, dtypes=None, **options):
        compiled = mx.compile(mx.Model(symbol, params), shapes, dtypes=dtypes)
        compiled.export_library(tmp_path / "libx.so", **{"target": "sm_75"} | options)
        return graphc_runtime.load(tmp_path / "libx.so", seed=5)

    return export


class Calls(list):
    """The names of the driver's functions, as they are called. The call at the position `failing` fails."""

    failing = None


@pytest.fixture
def driver():
    if not cuda.simulated():
        pytest.skip("needs the simulator")
    return install()


@pytest.fixture
def calls(driver):
    def watching(name, function):
        def watched(*args):
            calls.append(name)
            return 999 if len(calls) - 1 == calls.failing else driver.answer(function, *args)

        return ctypes.CFUNCTYPE(ctypes.c_int, *fake_driver.argument_types(function))(watched)

    calls, table = Calls(), (ctypes.c_void_p * len(fake_driver.FUNCTIONS)).in_dll(driver.library, "answers")
    usual, watchers = table[:], [watching(*item) for item in fake_driver.FUNCTIONS.items()]
    table[:] = [ctypes.cast(watcher, ctypes.c_void_p) for watcher in watchers]
    yield calls
    table[:] = usual


def test_threads_share_a_library_at_growing_sizes(path):
    batches = [random(1 + n // 3, 3, 8, 8, seed=n) for n in range(12)]
    with graphc_runtime.load(path) as library, ThreadPoolExecutor(3) as pool:
        assert library.target == "sm_75"
        for x, (y,) in zip(batches, pool.map(library, batches), strict=True):
            assert_close(y, classified(MODEL, x))


def test_weights_go_up_once_and_a_run_becomes_one_graph(path, calls):
    with graphc_runtime.load(path) as library:
        calls.clear()
        library(X), library(X)  # The first makes a larger context.
        assert "cuModuleLoadData" not in calls
        assert calls.count("cuMemAlloc") == 3  # Its own arena, state and prepared memory.
        calls.clear()
        assert_close(library(-X)[0], classified(MODEL, -X))
        work = [name for name in calls if not re.search("Current|Synchronize", name)]
        assert work == ["cuMemcpyHtoDAsync", "cuGraphLaunch", "cuMemcpyDtoHAsync"]
        assert_close(library(X[1:])[0], classified(MODEL, X[1:]))


def test_any_call_of_the_driver_may_fail_and_nothing_is_lost(exported, tmp_path, driver, calls):
    def held():
        return len(driver._objects), [device.used for device in driver.devices], list(driver._thread.contexts)

    def use():
        with graphc_runtime.load(tmp_path / "libx.so") as library:
            return [library([1, 3])[0].tolist() for _ in range(2)]

    x = mx.sym.var("x")
    exported(mx.sym.cumsum(x) / 4, {"x": (2,)}).close()
    before = held()
    calls.clear()
    assert use() == [[0.25, 1]] * 2
    usual = list(calls)
    assert "cuGraphLaunch" in usual
    closing = usual.index("cuGraphExecDestroy") - 2  # Closing pushes the context and waits, and reports nothing.
    for calls.failing, name in enumerate(usual[:closing]):
        if not re.search("Destroy|Pop", name):
            calls.clear()
            with pytest.raises(LibraryError, match="no usable GPU" if name == "cuInit" else f"{name}.* failed"):
                use()
            assert held() == before, calls


def test_too_old_a_card_and_too_little_memory_are_refused(exported, path, driver, monkeypatch):
    device, x = driver.devices[0], mx.sym.var("x")
    for sm, level in (75, "sm_75"), (90, "sm_80"):
        monkeypatch.setattr(device, "sm", sm)
        library = exported(x + 1, {"x": (2,)}, target="cuda")
        assert (library.target, library([1, 2])[0].tolist()) == (level, [2, 3])
    with monkeypatch.context() as patch, pytest.raises(LibraryError, match=r"capability 7\.0, .* 7\.5") as refusal:
        patch.setattr(device, "sm", 70)
        patch.setitem(fake_driver.SHARED_KB, 70, 96)
        graphc_runtime.load(path)
    assert refusal.value.status == NO_GPU

    with graphc_runtime.load(path) as library:
        monkeypatch.setattr(device, "capacity", device.used + (1 << 16))
        with pytest.raises(LibraryError, match=r"GPU 0 has no room for \d+ bytes of a context") as refusal:
            library(random(500, 3, 8, 8))
        assert refusal.value.status == NO_MEMORY
        assert_close(library(X)[0], classified(MODEL, X))


def test_loops_indices_guards_and_random_numbers(exported, tmp_path):
    table, indices = mx.sym.var("table"), mx.sym.var("indices")
    rows = mx.sym.take(table, indices, mode="raise")
    sums, _ = mx.sym.contrib.foreach(lambda row, total: (total + row, total + row), rows, mx.sym.zeros(3))
    net, params = mx.sym.Group([sums, mx.sym.random.uniform(shape=4)]), {"table": random(5, 3)}
    options = {"typical": {"N": 4}, "weights": tmp_path / "x.weights"}
    library = exported(net, {"indices": ("N",)}, params, {"indices": "int32"}, **options)
    first, second = library([4, 0, 2, 2]), library([1])
    assert_close(first[0], params["table"][[4, 0, 2, 2]].cumsum(0))
    assert_close(second[0], params["table"][[1]])
    assert not np.array_equal(first[1], second[1])
    with pytest.raises(LibraryError, match="take: the index 7 is out of range for 5 elements"):
        library([1, 7])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
def test_a_product_of_parameters_is_prepared_while_compiling(exported, dtype, tolerance):
    x, a, b = (random(*shape, seed=i).astype(dtype) for i, shape in enumerate([(5, 9), (9, 600), (600, 21)]))
    net = mx.sym.dot(mx.sym.var("x"), mx.sym.dot(mx.sym.var("a"), mx.sym.var("b")).tanh())
    (y,) = exported(net, {"x": x.shape}, {"a": a / 16, "b": b}, {"x": dtype})(x)
    np.testing.assert_allclose(y, x @ np.tanh(a.astype(np.float64) / 16 @ b), atol=tolerance)


def test_scans_and_loops_of_parameters_are_prepared(exported):
    x, w = random(3, 40), random(3, 40, seed=1)
    scanned = mx.sym.cumsum(mx.sym.var("w"), axis=1)
    looped, _ = mx.sym.contrib.foreach(lambda row, _: (mx.sym.cumsum(row), []), mx.sym.var("w"), [])
    for prepared in scanned, looped:
        library = exported(mx.sym.var("x") * prepared, {"x": x.shape}, {"w": w})
        for _ in range(2):
            assert_close(library(x)[0], x * w.cumsum(1))


def test_a_c_program_passes_device_pointers_and_chooses_its_gpu(path):
    (runner, compiler), x = in_c(), images(path.parent, 2, 3, 8, 8)
    both, second = run(*runner, build("gpu.c", path.parent, compiler=compiler), folder=path.parent)
    assert_close(floats(both, 2, 4), classified(MODEL, x))
    assert_close(floats(second, 1, 4), classified(MODEL, x[1:]))


@needs("ldd")
def test_with_no_driver_a_library_loads_and_says_so(path, tmp_path):
    assert not re.search("cuda|stdc", "".join(line.split()[0] for line in run("ldd", path)))
    if any("libcuda.so.1" in line for line in run("/sbin/ldconfig", "-p")):
        pytest.skip("this machine has NVIDIA's driver")
    (message,) = run(build("gpu.c", tmp_path, f"-I{path.parent}", path, f"-Wl,-rpath,{path.parent}"))
    assert re.fullmatch(r"10 Cannot load NVIDIA's driver \(libcuda.so.1: .*\); install it.*", message)


def test_a_model_that_was_compiled_for_a_gpu_is_exported_for_one(tmp_path):
    mx.compile(mx.Model(mx.sym.var("x") + 1), {"x": (2,)}, target="cuda").export_library(tmp_path / "libx.a")
    header = (tmp_path / "libx.h").read_text()
    assert "code for sm_80, sm_75" in header
    assert "Link it with -pthread -ldl" in header


def test_wrong_targets_and_devices_are_refused(path, tmp_path):
    compiled = mx.compile(mx.Model(mx.sym.var("x") + 1), {"x": (2,)})
    for target, complaint in ("cuda,host", "both CPU and GPU"), ("cuda:1", "when it is loaded"), ("sm_70", "no target"):
        with pytest.raises(ValueError, match=complaint):
            compiled.export_library(tmp_path / "libx.so", target=target)
    compiled.export_library(tmp_path / "libx.so")
    with pytest.raises(LibraryError, match="runs on the CPU"):
        graphc_runtime.load(tmp_path / "libx.so", device=0)
    with pytest.raises(LibraryError, match="no GPU 99"):
        graphc_runtime.load(path, device=99)


@pytest.mark.slow("compiles a training step for a GPU")
def test_c_programs_train_and_make_mxnets_predict_calls(tmp_path):
    runner, compiler = in_c()
    export_everything(tmp_path, target="sm_75")
    check_training(tmp_path, *runner, compiler=compiler)
    check_predictions(tmp_path, *runner, compiler=compiler)


def test_the_drivers_symbols_are_those_of_nvidias_header(tmp_path):
    """The fake driver answers to every version of a name, and to any arguments."""
    found = [x for folder in sys.path for x in Path(folder).glob("nvidia/*/include/cuda.h")]
    if not found:
        pytest.skip("needs cuda.h, from the extra gpu-tests")
    header, source = " ".join(run("cc", "-E", "-P", found[0])), (NATIVE / "driver.c").read_text()
    header = header.replace("cuGraphAddKernelNode_v2", "cuGraphAddKernelNode")  # That version needs CUDA 12.
    lines = ["#include <cuda.h>", re.search(r"typedef struct {.*?} KernelNode;", source, re.DOTALL)[0]]
    lines.append('_Static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1), "");')
    for name, ours in re.findall(r"X\((cu\w+), (.*?)\)", source.replace("\\\n", "")):
        theirs = re.search(rf"CUresult +{name} *\((.*?)\);", header)[1]
        for own, other in zip(ours.split(","), theirs.split(","), strict=True):
            lines.append(f'_Static_assert(sizeof({own}) == sizeof({re.sub(r"[A-Za-z_]+$", "", other)}), "{name}");')
    constants = {
        "CU_OUT_OF_MEMORY": "CUDA_ERROR_OUT_OF_MEMORY",
        "CU_UNSUPPORTED_PTX_VERSION": "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        "CU_STREAM_NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
    } | {f"CU_CAPABILITY_{x}": f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{x}" for x in ("MAJOR", "MINOR")}
    lines += [f'_Static_assert({constants[x]} == {n}, "{x}");' for x, n in re.findall(r"(CU_\w+) = (\d+)", source)]
    (tmp_path / "sizes.c").write_text("\n".join(lines))
    run("cc", "-fsyntax-only", f"-I{found[0].parent}", tmp_path / "sizes.c")
