"""C programs against the header of an exported library."""

import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
from libraries import (
    BATCH,
    FREE,
    MODEL,
    build,
    check_predictions,
    check_training,
    classified,
    classifier,
    export_everything,
    floats,
    images,
    needs,
    pooled,
    run,
)
from small_models import assert_close

pytestmark = needs("cc")

VALGRIND = "valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full", "--fair-sched=yes"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inference")
    mx.compile(MODEL, FREE).export_library(folder / "libnet.so")
    return folder


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return export_everything(tmp_path_factory.mktemp("everything"))


@pytest.mark.parametrize(("batch", "height", "width", "threads"), [(1, 4, 4, 1), (3, 9, 31, 2), (2, 70, 70, 3)])
def test_inference_at_any_size(folder, batch, height, width, threads):
    x = images(folder, batch, 3, height, width)
    target, scores = run(build("infer.c", folder), batch, height, width, threads, folder=folder)
    assert target == "host"
    assert_close(floats(scores, batch, 4), classified(MODEL, x))


def check_threads(folder, *runner):
    x = images(folder, 16, 3, 40, 40)
    (scores,) = run(*runner, build("threads.c", folder), *runner[:1], folder=folder)
    assert_close(floats(scores, 16, 4), classified(MODEL, x))


def test_eight_threads_run_at_once_and_allocate_nothing(folder):
    check_threads(folder)


def check_refusals(folder, *runner):
    *lines, scores = run(*runner, build("refusals.c", folder))
    assert dict(line.split(": ", 1) for line in lines if not line.startswith(("huge: 6 Cannot", "target: 1 "))) == {
        "no sizes": "1 The size of N is free; give its largest in options.largest.",
        "unknown size": "1 The model has no dimension 'h'; it has N, H, W.",
        "version": "1 options.api_version is 2, and this library has version 1; "
        "start from its header's GRAPHC_DEFAULT_OPTIONS.",
        "threads": "1 options.threads is -1; give 1 to 1024, or 0 for all cores.",
        "channels": "3 The input 'data' has the shape (2, 4, 9, 9), but must have (N, 3, H, W).",
        "rank": "3 The input 'data' has the shape (2, 3, 9), but must have (N, 3, H, W).",
        "empty": "3 The input 'data' has the shape (0, 3, 9, 9), but must have (N, 3, H, W), with sizes from 1.",
        "too large": "4 N is 3, but the context was created for at most 2; create one for larger sizes.",
        "too small": "3 The library cannot serve N = 2, H = 3, W = 9: it needs H >= 4.",
        "dtype": "2 The input 'data' is float64, but must be float32.",
        "no shape": "1 The input 'data' has no shape.",
        "no data": "1 The input 'data' has no data.",
        "device": "1 The input 'data' is not on the CPU; its device_type must be GRAPHC_CPU.",
        "strides": "1 The input 'data' is not dense and in row-major order; copy it.",
        "alignment": "1 The input 'data' is not aligned to the size of its elements.",
        "output": "3 The output 'softmax_output' has the shape (1, 4), but must have (2, 4).",
        "overlap": "1 The output 'softmax_output' overlaps 'data'; give it memory of its own.",
        "count": "1 Got 0 outputs, but the model has 1: 'softmax_output'.",
        "no context": "1 The context is NULL; create one first.",
    }
    assert_close(floats(scores, 2, 4), classified(MODEL, np.zeros((2, 3, 9, 9))))


def test_wrong_calls_are_refused_with_the_reason(folder):
    check_refusals(folder)


def test_two_models_share_a_process_and_unloading_stops_their_threads(folder, tmp_path):
    other, x = classifier(seed=20), images(folder, 1, 3, 64, 64)
    mx.compile(other, FREE).export_library(tmp_path / "libother.so", name="net", weights=tmp_path / "other.weights")
    program = build("lifetimes.c", folder, "-ldl")
    (scores,) = run(program, folder / "libnet.so", tmp_path / "libother.so", folder=folder)
    assert_close(floats(scores, 2, 4), np.concatenate([classified(MODEL, x), classified(other, x)]))


def test_training_follows_module(everything):
    check_training(everything)


def test_mxnets_predict_calls(everything):
    check_predictions(everything)


def test_predict_calls_take_the_checkpoint_in_other_spellings(everything):
    spaced = json.dumps(json.loads((everything / "net-symbol.json").read_text()), indent=3)
    (everything / "spaced.json").write_text(spaced)
    MODEL.symbol.save(str(everything / "saved.json"))
    arrays = {f"arg:{name}".encode(): x.asnumpy() for name, x in reversed(MODEL.params.items())}
    oldest = [struct.pack(f"<{1 + x.ndim}I3i", x.ndim, *x.shape, 1, 0, 0) + x.tobytes() for x in arrays.values()]
    names = [struct.pack("<Q", len(name)) + name for name in arrays]
    count = struct.pack("<Q", len(arrays))
    (everything / "old.params").write_bytes(b"".join([struct.pack("<QQ", 0x112, 0), count, *oldest, count, *names]))
    check_predictions(everything, graph="spaced.json", params="old.params")
    check_predictions(everything, graph="saved.json")


def test_predict_calls_refuse_another_graph_or_other_weights(everything):
    def refusal(*arguments):
        (message,) = run(build("predict.c", everything), *arguments, folder=everything)
        return message

    images(everything, 2, 3, 8, 8)
    (everything / "other.json").write_text((everything / "net-symbol.json").read_text().replace('"max"', '"avg"'))
    assert "The graph is not the one" in refusal("other.json", "net-0000.params")
    nudged = np.nextafter(MODEL.params["fc_bias"].asnumpy(), 9)
    mx.Model(MODEL.symbol, MODEL.params | {"fc_bias": nudged}).save(everything / "other.params")
    assert "'fc_bias' differs" in refusal("net-symbol.json", "other.params")
    MODEL.cut("pool").save(everything / "fewer.params")
    assert "is missing" in refusal("net-symbol.json", "fewer.params")
    assert "no whole .params file" in refusal("net-symbol.json", "net-symbol.json")
    assert "compiled for the outputs 'softmax_output'" in refusal("net-symbol.json", "net-0000.params", "pool")


def test_predict_calls_name_the_layer_that_a_model_was_cut_at(everything, tmp_path):
    compiled = mx.compile(mx.load(everything / "net", outputs="pool"), {"data": ("N", 3, 8, 8)})
    compiled.export_library(tmp_path / "libnet.so", mxpred=True, typical={"N": BATCH})
    x, files = images(tmp_path, 2, 3, 8, 8), (everything / "net-symbol.json", everything / "net-0000.params")
    assert_close(floats(run(build("predict.c", tmp_path), *files, "pool", folder=tmp_path)[1], 2, 6), pooled(MODEL, x))


@needs("c++", "ar")
def test_two_static_archives_link_into_a_cpp_program(tmp_path):
    mx.compile(MODEL, {"data": (1, 3, 8, 8)}).export_library(tmp_path / "libnet.a")
    hostile = 'x */ "\\\n??/'
    total = mx.Model(mx.sym.cumsum(mx.sym.var(hostile) % 1, axis=1))
    mx.compile(total, {hostile: (1, 4)}).export_library(tmp_path / "libsum.a")
    compiler = "c++", "-std=c++11", "-pedantic"
    (line,) = run(build("two_archives.cpp", tmp_path, tmp_path / "libnet.a", tmp_path / "libsum.a", compiler=compiler))
    assert_close(floats(line), classified(MODEL, np.full((1, 3, 8, 8), 0.5)).cumsum())


@needs("ldd", "nm")
def test_a_library_needs_only_the_c_library_and_exports_only_its_api(everything):
    library = everything / "libnet.so"
    needed = {Path(line.split()[0]).name.split(".")[0] for line in run("ldd", library)}
    assert needed <= {"libc", "libpthread", "ld-linux-x86-64", "linux-vdso"}
    exported = {line.split()[-1] for line in run("nm", "--dynamic", "--defined-only", library)}
    declared = set(re.findall(r"^\w.*?\b((?:net_|MX)\w+)\(", (everything / "libnet.h").read_text(), re.MULTILINE))
    assert exported == declared | {"graphc_library"}


def test_the_manuals_program_runs(folder):
    (source,) = re.findall(
        r"```c\n(#include.*?)```", (Path(__file__).parents[2] / "docs/deployment.md").read_text(), re.DOTALL
    )
    (folder / "manual.c").write_text(source)
    (line,) = run(build(folder / "manual.c", folder))
    assert line == f"class {classified(MODEL, np.zeros((1, 3, 224, 224))).argmax()}"


@needs("valgrind")
@pytest.mark.slow("runs under valgrind")
def test_the_programs_are_clean_under_valgrind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valgrind")  # Valgrind has no AVX-512.
    mx.compile(MODEL, FREE).export_library(folder / "libnet.so", target="x86-64-v3", weights=folder / "net.weights")
    check_threads(folder, *VALGRIND)
    check_refusals(folder, *VALGRIND)
    folder = export_everything(tmp_path_factory.mktemp("valgrind"), target="x86-64-v3")
    check_training(folder, *VALGRIND)
    check_predictions(folder, *VALGRIND)


@needs("qemu-x86_64")
@pytest.mark.slow("compiles for several CPUs, and emulates them")
def test_each_emulated_cpu_gets_its_level_or_an_error(folder, tmp_path):
    def on(cpu, place):
        return run("qemu-x86_64", "-cpu", cpu, build("infer.c", place), 3, 21, 34, 2, folder=place)

    x = images(tmp_path, 3, 3, 21, 34)
    mx.compile(MODEL, FREE).export_library(tmp_path / "libnet.so", target="x86-64,x86-64-v2")
    for cpu, level in ("qemu64", "v1"), ("Nehalem", "v2"), ("IvyBridge", "v2"), ("Haswell", "v3"):
        target, scores = on(cpu, tmp_path)
        assert target == f"x86-64-{level}"
        assert_close(floats(scores, 3, 4), classified(MODEL, x))
    (message,) = on("qemu64", folder)
    assert re.fullmatch("7 The code for host needs .*sse4.2, .*which this CPU lacks.*", message)


@needs("qemu-aarch64", "ziglang", "/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1")
@pytest.mark.slow("compiles for another CPU, and emulates it")
def test_aarch64_libraries_infer_and_train_under_emulation(tmp_path_factory):
    zig = sys.executable, "-m", "ziglang", "cc", "-O1", "-target", "aarch64-linux-gnu.2.17"
    qemu, folder = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"), tmp_path_factory.mktemp("aarch64")
    mx.compile(MODEL, FREE).export_library(folder / "libnet.so", target="aarch64")
    assert "glibc 2.17 or later" in (folder / "libnet.h").read_text()
    x = images(folder, 3, 3, 50, 34)
    target, scores = run(*qemu, build("infer.c", folder, compiler=zig), 3, 50, 34, 2, folder=folder)
    assert target == "aarch64"
    assert_close(floats(scores, 3, 4), classified(MODEL, x))
    check_training(export_everything(tmp_path_factory.mktemp("aarch64"), target="aarch64"), *qemu, compiler=zig)
