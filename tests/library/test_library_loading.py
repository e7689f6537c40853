"""`Compiled.export_library` and `graphc_runtime.load`."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc as mx
import graphc_runtime
from graphc_runtime import LibraryError
from libraries import FREE, classified, classifier, needs, run
from small_models import assert_close, random

pytestmark = needs("cc")

MODEL, X = classifier(), random(2, 3, 9, 8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "libnet.so"
    mx.compile(MODEL, FREE).export_library(path)
    return path


@pytest.fixture
def exported(tmp_path):
    def export(symbol, shapes, params=None, dtypes=None, **options):
        mx.compile(mx.Model(symbol, params), shapes, dtypes=dtypes).export_library(tmp_path / "libx.so", **options)
        return graphc_runtime.load(tmp_path / "libx.so", seed=5)

    return export


def test_a_library_describes_itself_and_is_called_like_compiled(path):
    with graphc_runtime.load(path) as library:
        assert library.inputs == [("data", ("N", 3, "H", "W"), np.float32)]
        assert library.outputs == [("softmax_output", ("N", 4), np.float32)]
        assert library.metadata == MODEL.metadata
        for outputs in (
            library(X.tolist()),
            library(data=np.asfortranarray(X)),
            library({"data": X, "softmax_label": 0}),
        ):
            assert_close(outputs["softmax_output"], classified(MODEL, X))
        for arguments, complaint in ({}, "lacks 'data'"), ({"date": X}, "no input named"), ({"data": "a"}, "must be"):
            with pytest.raises(LibraryError, match=complaint):
                library(**arguments)
        with pytest.raises(LibraryError, match="--train"):
            library.step(X)
    with pytest.raises(LibraryError, match="closed"):
        library(X)


def test_threads_share_a_library_at_growing_sizes(path):
    library, batches = graphc_runtime.load(path, threads=2), [random(1 + n % 3, 3, 4 + n, 9, seed=n) for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(batches, pool.map(library, batches), strict=True):
            assert_close(y, classified(MODEL, x))


def test_numpy_alone_runs_it(path):
    script = f"""if True:
        import sys, numpy, graphc_runtime
        print(*graphc_runtime.load({str(path)!r})(numpy.ones((1, 3, 5, 5)))[0][0])
        assert not {{"graphc", "graphc_kernels", "llvmlite"}} & sys.modules.keys()"""
    (line,) = run(sys.executable, "-c", script)
    assert_close(np.array([line.split()], float), classified(MODEL, np.ones((1, 3, 5, 5))))


def test_a_path_that_was_written_again_loads_the_new_library(exported):
    x = mx.sym.var("x")
    first, second = (exported(x + w, {"x": (2,)}, {"w": np.float32([n, n])}) for w in [mx.sym.var("w")] for n in (1, 2))
    assert (first([0, 0])[0].tolist(), second([0, 0])[0].tolist()) == ([1, 1], [2, 2])


def test_files_that_are_no_whole_library_are_refused(path, tmp_path):
    whole = path.read_bytes()
    cases = {
        b"": "no shared library",
        b"!<arch>\n": "static archive",
        whole[: len(whole) // 2]: "cut short",
        whole[:18] + b"\xb7" + whole[19:]: "it is for aarch64",
        whole.replace(b"graphc_library", b"someone_else_s"): "no library that `graphc compile` made",
        whole.replace(b"graphc library 1", b"graphc library 2"): "has version 2",
    }
    for number, (contents, complaint) in enumerate(cases.items()):
        (damaged := tmp_path / f"{number}.so").write_bytes(contents)
        with pytest.raises(LibraryError, match=complaint):
            graphc_runtime.load(damaged)


def test_weights_in_a_file_of_their_own(path, tmp_path, monkeypatch):
    library, weights, moved = tmp_path / "libnet.so", tmp_path / "net.weights", tmp_path / "moved"
    mx.compile(MODEL, FREE).export_library(library, weights=weights)
    monkeypatch.chdir("/")
    with graphc_runtime.load(library) as loaded:
        assert_close(loaded(X)[0], classified(MODEL, X))
    whole = weights.rename(moved).read_bytes()
    with graphc_runtime.load(library, weights=moved) as loaded:
        assert_close(loaded(X)[0], classified(MODEL, X))
    with pytest.raises(LibraryError, match=f"{weights}: No such file"):
        graphc_runtime.load(library)
    cases = {
        whole[:-1]: "cut short",
        whole[:-200] + bytes([whole[-200] ^ 1]) + whole[-199:]: "damaged",
        whole[:24] + bytes(8) + whole[32:]: "another library",
        b"{}": "no file of weights",
    }
    for contents, complaint in cases.items():
        weights.write_bytes(contents)
        with pytest.raises(LibraryError, match=complaint):
            graphc_runtime.load(library)
    with pytest.raises(LibraryError, match="inside this library"):
        graphc_runtime.load(path, weights=moved)


def test_sizes_that_fail_a_guard_have_programs_of_their_own(exported):
    a, b = mx.sym.var("a"), mx.sym.var("b")
    library = exported(mx.sym.broadcast_add(a, b).slice_axis(1, 0, -1), {"a": ("N", "L"), "b": ("M", "L")})
    assert library.outputs[0].shape == (None, None)
    for n, m, length in (1, 1, 2), (5, 5, 3), (1, 6, 200), (7, 1, 9):
        x, y = random(n, length), random(m, length, seed=1)
        assert_close(library(x, y)[0], (x + y)[:, :-1])
    with pytest.raises(LibraryError, match=r"cannot serve N = 2, L = 4, M = 3: it needs [NM] = "):
        library(random(2, 4), random(3, 4))
    with pytest.raises(LibraryError, match="L is 5 on axis 1 of the input 'b', but 4 before"):
        library(random(2, 4), random(2, 5))


def test_a_size_that_the_graph_fixes_is_refused_with_the_reason(exported):
    weight = random(2, 12)
    net = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, no_bias=True, name="fc")
    library = exported(net, {"x": (1, "H", "W")}, {"fc_weight": weight}, typical={"H": 3, "W": 4})
    assert_close(library(x := random(1, 6, 2))[0], x.reshape(1, 12) @ weight.T)
    with pytest.raises(LibraryError, match=r"it needs H\*W = 12"):
        library(random(1, 2, 2))


def test_loops_indices_and_random_numbers(exported):
    table, indices = mx.sym.var("table"), mx.sym.var("indices")
    rows = mx.sym.take(table, indices, mode="raise")
    sums, _ = mx.sym.contrib.foreach(lambda row, total: (total + row, total + row), rows, mx.sym.zeros(3))
    net, params = mx.sym.Group([sums, mx.sym.random.uniform(shape=4)]), {"table": random(5, 3)}
    library = exported(net, {"indices": ("N",)}, params, {"indices": "int32"}, typical={"N": 4})
    compiled = mx.compile(mx.Model(net, params), {"indices": ("N",)}, dtypes={"indices": "int32"})
    first, second = library([4, 0, 2, 2]), library([1])
    assert_close(first[0], params["table"][[4, 0, 2, 2]].cumsum(0))
    assert not np.array_equal(first[1], second[1])
    mx.random.seed(5)
    assert np.array_equal(first[1], compiled([4, 0, 2, 2])[1])
    with pytest.raises(LibraryError, match="take: the index 7 is out of range for 5 elements") as refusal:
        library([1, 7])
    assert refusal.value.status == 5
    with pytest.raises(LibraryError, match="must be int32"):
        library([2**40])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_and_rounding_are_exact_without_libm(exported, dtype):
    bits = np.random.default_rng(0).bytes(4000 * np.dtype(dtype).itemsize)
    tiny, edges = np.finfo(dtype).smallest_subnormal, [0, -0.0, 0.5, -0.5, 1.5, 2.5, -1, 7, 2**23 + 1, 2**52 - 0.5]
    edges = np.array([*edges, np.inf, -np.inf, np.nan, tiny, 7 * tiny, np.finfo(dtype).max], dtype)
    x, y = (np.concatenate([half, grid.ravel()]) for half, grid in zip(
        np.frombuffer(bits, dtype).reshape(2, -1), np.meshgrid(edges, edges), strict=True))  # fmt: skip
    a, b = mx.sym.var("a"), mx.sym.var("b")
    net, shapes = mx.sym.Group([a % b, a.floor(), a.ceil(), a.round(), a.rint()]), {"a": x.shape, "b": x.shape}
    dtypes = dict.fromkeys(shapes, dtype)
    outputs = exported(net, shapes, dtypes=dtypes, target="x86-64-v1")(x, y)
    for got, wanted in zip(outputs, mx.compile(mx.Model(net), shapes, dtypes=dtypes)(x, y), strict=True):
        np.testing.assert_array_equal(got, wanted)
        assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(got)].all()
    with np.errstate(all="ignore"):
        positive = (x > 0) & (y > 0)
        np.testing.assert_array_equal(outputs[0][positive], np.fmod(x, y)[positive])
        np.testing.assert_array_equal(outputs[1], np.floor(x))


def test_what_a_library_cannot_do_is_refused_by_name(exported, tmp_path):
    @mx.operator.register("library_test_identity")
    class Identity(mx.operator.CustomOpProp):
        pass

    x = mx.sym.var("x")
    with pytest.raises(NotImplementedError, match="'mine' is the CustomOp 'library_test_identity'"):
        exported(mx.sym.Custom(x, op_type="library_test_identity", name="mine"), {"x": ("N",)})
    with pytest.raises(NotImplementedError, match=r"boolean_mask 'chosen' has a size .* that depends on data"):
        exported(mx.sym.contrib.boolean_mask(x, x, name="chosen"), {"x": (3,)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "options", "complaint"),
    [
        ("net.dll", {}, "end it in .so"),
        ("absent/libnet.so", {}, "does not exist"),
        ("libnet.so", {"weights": "libnet.h"}, "written too"),
        ("libnet.so", {"name": "a-b"}, "cannot start a C function"),
        ("libnet.so", {"target": "x86-64-v5"}, "did you mean"),
        ("libnet.so", {"target": ["aarch64", "x86-64"]}, "cannot hold both"),
        ("libnet.so", {"glibc": "2.5"}, "from '2.17' on"),
        ("libnet.so", {"typical": {"n": 3}}, "the free dimensions are"),
        ("libnet.so", {"typical": {"H": 2}}, "cannot run at N = 1, H = 2"),
        ("libnet.so", {"optimizer": "adam"}, "need train"),
    ],
)
def test_wrong_options_are_refused(file, options, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=complaint):
        mx.compile(MODEL, FREE).export_library(file, **options)
    assert not list(tmp_path.iterdir())


def test_a_failed_link_leaves_the_old_files(path, tmp_path, monkeypatch):
    (cc := tmp_path / "cc").write_text('#!/bin/sh\ncase "$*" in *-shared*) echo no room >&2; exit 1;; esac\ncc "$@"\n')
    cc.chmod(0o755)
    monkeypatch.setenv("CC", str(cc))
    old = shutil.copy(path, tmp_path)
    with pytest.raises(mx.MXNetError, match="failed to build the library:\nno room"):
        mx.compile(MODEL, FREE).export_library(old)
    assert sorted(os.listdir(tmp_path)) == ["cc", "libnet.so"]
    assert (tmp_path / "libnet.so").read_bytes() == path.read_bytes()


@needs("ziglang", "objdump")
@pytest.mark.slow("Zig first builds its own stubs of glibc")
def test_zig_links_where_there_is_no_compiler_and_for_an_old_glibc(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        mx.compile(MODEL, FREE).export_library(tmp_path / "libbare.so")
        mx.compile(MODEL, FREE).export_library(tmp_path / "libbare.a")
    mx.compile(MODEL, FREE).export_library(tmp_path / "libold.so", glibc="2.17")
    assert (tmp_path / "libbare.a").read_bytes().startswith(b"!<arch>")
    for name in "libbare.so", "libold.so":
        assert_close(graphc_runtime.load(tmp_path / name)(X)[0], classified(MODEL, X))
        symbols = subprocess.check_output(["objdump", "-p", tmp_path / name], text=True)
        assert max(int(word.split(".")[1]) for word in symbols.split() if word.startswith("GLIBC_")) == 17
