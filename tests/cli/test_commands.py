"""The `graphc` command, on a small network whose results numpy gives."""

import json
import os
import pickle
import pty
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import graphc as mx
from graphc._cli import COMMANDS, console, main

RNG = np.random.default_rng(0)
SHAPES = {"conv_weight": (4, 3, 3, 3), "conv_bias": (4,), "fc_weight": (5, 4 * 6 * 6), "fc_bias": (5,)}
PARAMS = {name: RNG.standard_normal(shape, np.float32) / 8 for name, shape in SHAPES.items()}
X = RNG.random((2, 3, 8, 8), np.float32)
PIXELS = RNG.integers(256, size=(8, 8, 3), dtype=np.uint8)
NAMES = ["ant", "bee", "crème brûlée", "dog, hound", "eel"]

Done = namedtuple("Done", "status out err")


def features(x):
    windows = sliding_window_view(x, (3, 3), axis=(2, 3))
    return (np.einsum("ncyxij,ocij->noyx", windows, PARAMS["conv_weight"]) + PARAMS["conv_bias"][:, None, None]).clip(0)


def reference(x):
    scores = np.exp(features(x).reshape(len(x), -1) @ PARAMS["fc_weight"].T + PARAMS["fc_bias"])
    return scores / scores.sum(axis=1, keepdims=True)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv").relu(name="relu")
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=5, name="fc"), name="softmax")
    mx.model.save_checkpoint("net", 3, net, {name: mx.nd.array(x) for name, x in PARAMS.items()}, {})
    np.save("x.npy", X)
    Image.fromarray(PIXELS).save("photo.png")


@pytest.fixture
def graphc(capsys):
    def call(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return Done(status, *capsys.readouterr())

    return call


@pytest.fixture
def report(graphc):
    def call(line):
        done = graphc(f"{line} --json")
        assert done.status == 0, done.err
        return json.loads(done.out, parse_constant=pytest.fail)

    return call


@pytest.fixture
def difference():
    """An ONNX file with two inputs, named dimensions and a name that is no identifier."""
    ends = [onnx.helper.make_tensor_value_info(name, 1, ["N", 3]) for name in ("input.1", "b", "file")]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Sub", ["input.1", "b"], ["file"])], "g", ends[:2], ends[2:])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), "sub.onnx")
    a, b = np.random.default_rng(1).random((2, 4, 3))
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.savez("named.npz", b=b, label=a, **{"input.1": a})
    np.savez("ordered.npz", a, b)
    return a - b


def test_inspect_counts_parameters_and_flops(report, graphc):
    found = report("inspect net --shape data=2,3,8,8")
    assert found["inputs"] == [{"name": "data", "shape": [2, 3, 8, 8], "dtype": "float32"}]
    assert found["outputs"] == [{"name": "softmax_output", "shape": [2, 5], "dtype": "float32"}]
    layers = [(x["name"], x["shapes"], x["parameters"], x["flops"]) for x in found["layers"]]
    assert layers[0] == ("conv", [[2, 4, 6, 6]], 112, 2 * (2 * 4 * 6 * 6) * 27)
    assert layers[2] == ("fc", [[2, 5]], 725, 2 * 2 * 5 * 144)
    assert (found["parameters"], found["parameter_bytes"], found["flops"]) == (837, 4 * 837, 18432)
    assert "18,432" in graphc("inspect net --shape 2x3x8x8").out


def test_inspect_counts_an_open_batch_as_one(report):
    found = report("inspect net --shape N,3,8,8")
    assert (found["inputs"][0]["shape"], found["outputs"][0]["shape"]) == (["N", 3, 8, 8], [None, 5])
    assert (found["flops"], "batch of 1" in found["note"]) == (9216, True)


def test_inspect_needs_neither_shapes_nor_parameters(report, graphc):
    assert "--shape data=" in graphc("inspect net").out
    assert report("inspect net")["parameters"] == 837
    os.remove("net-0003.params")
    found = report("inspect net-symbol.json --shape 1,3,8,8")
    assert (found["parameters"], found["parameter_bytes"], found["flops"]) == (837, None, 9216)


def test_inspect_counts_each_turn_of_a_loop(report):
    weight = mx.sym.var("weight")
    steps, _ = mx.sym.contrib.foreach(lambda x, _: (mx.sym.dot(x, weight), []), mx.sym.var("data"), [])
    mx.Model(steps, {"weight": np.ones((3, 5), np.float32)}).save("loop.json")
    assert report("inspect loop.json --shape 7,2,3")["flops"] == 7 * 2 * (2 * 3 * 5)


def test_names_cannot_steer_the_terminal(graphc):
    mx.sym.relu(mx.sym.var("x"), name="\x1b[2Jgone").save("odd.json")
    assert "\\x1b[2Jgone" in graphc("inspect odd.json").out


def test_run_gives_the_definition(report):
    (output,) = report("run net-symbol.json x.npy -o y.npy")["outputs"]
    assert_close(np.load("y.npy"), reference(X))
    assert_close(output["values"], reference(X))
    assert [[x["index"] for x in row] for row in output["top"]] == np.argsort(-reference(X)).tolist()


def test_run_cuts_at_layers(report):
    report("run net --outputs relu,softmax x.npy -o y.npz")
    assert_close(np.load("y.npz")["relu"], features(X))


@pytest.mark.parametrize(
    "files", ["a.npy b.npy", "b=b.npy a.npy", "-i input.1=a.npy b.npy", "named.npz", "ordered.npz"]
)
def test_files_find_their_inputs(report, difference, files):
    report(f"run sub.onnx {files} -o y.npz")
    assert_close(np.load("y.npz")["file"], difference)


@pytest.mark.parametrize(
    ("flags", "order"), [("--std 50", 1), ("--scale 1/50 --bgr", -1), ("--std 50 --uint8-nhwc", 1)]
)
def test_an_image_is_preprocessed(report, flags, order):
    (output,) = report(f"run net photo.png --mean 100,110,120 {flags}")["outputs"]
    assert_close(output["values"], reference(((PIXELS[..., ::order] - [100, 110, 120]) / 50).transpose(2, 0, 1)[None]))


def test_an_image_is_turned_upright_and_cut_to_its_middle(report):
    mx.sym.identity(mx.sym.var("data")).save("same.json")
    orientation = Image.Exif()
    orientation[0x0112] = 6  # To be turned clockwise
    Image.fromarray(np.rot90(np.pad(PIXELS, [(0, 0), (3, 3), (0, 0)]))).save("wide.png", exif=orientation)
    assert_close(report("run same.json wide.png --shape 1,8,8,3")["outputs"][0]["values"], PIXELS[None])
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    assert_close(report("run same.json deep.png --shape 1,8,8")["outputs"][0]["values"], PIXELS[None, ..., 0])


def test_an_image_turns_grey_for_weights_with_one_channel(report):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=1, no_bias=True, name="conv")
    mx.Model(net, {"conv_weight": np.ones((1, 1, 1, 1), np.float32)}).save("grey.json")
    found = report("run grey.json photo.png")["outputs"][0]["values"]
    np.testing.assert_allclose(found[0][0], PIXELS @ [0.299, 0.587, 0.114], atol=0.51)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_class_names_are_read_and_stored(report, encoding, end):
    Path("names.txt").write_bytes((end.join(NAMES) + 2 * end).encode(encoding))
    report("convert net named-symbol.json --labels names.txt")
    for line in "run net x.npy --labels names.txt", "run named x.npy":
        assert [x["label"] for x in report(line)["outputs"][0]["top"][0]] == [
            NAMES[i] for i in np.argsort(-reference(X)[0])
        ]


def test_nan_is_counted_and_stays_valid_json(report):
    np.save("nan.npy", X * np.nan)
    (output,) = report("run net nan.npy")["outputs"]
    assert (output["not_finite"], output["values"][0][0]) == (10, None)


def test_convert_goes_there_and_back(report, graphc):
    there = report("convert net net.onnx --shape data=N,3,8,8")["comparison"]
    assert (there["source"], there["destination"]) == ("graphc", "ONNX Runtime")
    assert there["outputs"][0]["absolute"] < 1e-5
    assert_close(onnxruntime.InferenceSession("net.onnx").run(None, {"data": X[:1]})[0], reference(X[:1]))
    assert "differs by at most" in graphc("convert net.onnx back-symbol.json").out
    assert_close(report("run back x.npy")["outputs"][0]["values"], reference(X))
    assert report("inspect back --shape 2,3,8,8")["flops"] == 18432


def test_convert_fails_when_the_outputs_differ(graphc, monkeypatch):
    save = mx.Model.save

    def faulty(model, *args, **options):
        save(mx.Model(model.symbol * 1.25, model.params), *args, **options)

    monkeypatch.setattr(mx.Model, "save", faulty)
    done = graphc("convert net wrong.json --input x.npy --json")
    assert done.status == 1
    assert json.loads(done.out)["comparison"]["outputs"][0]["relative"] == pytest.approx(0.25)
    assert "0.25 of its scale" in done.err


def test_convert_says_why_it_did_not_compare(report):
    assert "--shape" in report("convert net copy.json")["not_compared"]
    mx.sym.Dropout(mx.sym.var("data"), mode="always").save("noise.json")
    assert "random" in report("convert noise.json other.json --shape 2,50")["not_compared"]
    assert report("convert net weights.npz")["comparison"] is None
    assert_close(report("run net x.npy --params weights.npz")["outputs"][0]["values"], reference(X))


def test_bench_passes_a_named_size_to_every_input(report, graphc, difference):
    found = report("bench sub.onnx --shape b=4,3 --runs 7 --threads 1")
    assert [x["shape"] for x in found["inputs"]] == [[4, 3], [4, 3]]
    assert (found["runs"], found["threads"]) == (7, 1)
    assert 0 < found["min_seconds"] <= found["median_seconds"] <= found["p90_seconds"] <= found["max_seconds"]
    assert "median" in graphc("bench net --input x.npy --seconds 0.01").out


def test_bench_times_several_callers(report, graphc):
    found = report("bench net --input x.npy --runs 4 --callers 2,3")["throughput"]
    assert [(x["callers"], x["runs"]) for x in found] == [(2, 8), (3, 12)]
    assert all(0 < x["calls_per_second"] <= x["runs"] / x["p99_seconds"] for x in found)
    assert "p99" in graphc("bench net --input x.npy --seconds 0.01 --callers 2").out


def test_cache_clears_kernels_alone(report, graphc, monkeypatch):
    monkeypatch.setenv("GRAPHC_CACHE_DIR", ".")
    others = set(os.listdir())
    Path("0123.kernel").write_bytes(b"12345")
    assert (report("cache")["kernels"], report("cache")["bytes"]) == (1, 5)
    assert "Removed 1 " in graphc("cache clear").out
    assert set(os.listdir()) == others


def test_doctor_reports_and_finds_fault(report, graphc, monkeypatch):
    found = report("doctor")
    assert (found["versions"]["numpy"], found["self_test"]) == (np.__version__, True)
    monkeypatch.setenv("GRAPHC_CACHE_DIR", "x.npy/cache")
    done = graphc("doctor")
    assert done.status == 1
    assert "GRAPHC_CACHE_DIR" in done.err
    assert found["cpu"]["name"] in done.out


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("inspct net", 2, "did you mean 'inspect'"),
        ("run", 2, "MODEL"),
        ("run net", 2, "data=x.npy"),
        ("run net x.npy x.npy", 2, "too many"),
        ("run net dat=x.npy", 2, "did you mean 'data'"),
        ("run net x.npy --shape 1,3,8,8", 2, "its file gives (2, 3, 8, 8)"),
        ("run net x.npy --output relu", 2, "--outputs"),
        ("run net x.npy -o nowhere/y.npy", 2, "does not exist"),
        ("run net x.npy --outputs conv,fc -o y.npy", 2, ".npz"),
        ("run net x.npy --labels two.txt", 2, "2 names"),
        ("run net x.npy --labels latin.txt", 1, "line 2"),
        ("run net --shape 1 3 8 8", 2, "commas"),
        ("run net x.npy --std 0", 2, "--std"),
        ("run net x.npy --epoch 4", 1, "net-0004.params"),
        ("run net missing.npy", 1, "missing.npy"),
        ("run net empty", 1, "empty"),
        ("run net cut.npy", 1, "cut short"),
        ("run net cut.png", 1, "cut.png"),
        ("run net objects.npy", 1, "Python objects"),
        ("run net pickled.npy", 1, "not a .npy"),
        ("run net others.npz", 1, "holds p, q"),
        ("inspect missing.onnx", 1, "missing.onnx"),
        ("inspect empty.onnx", 1, "empty.onnx"),
        ("inspect photo.png", 1, "photo.png"),
        ("inspect net --shape data=1,-3", 2, "data=1,3,224,224"),
        ("inspect net --dtype data=real", 2, "float32"),
        ("bench net", 2, "--shape data="),
        ("bench net --shape N,3,8,8", 2, "--shape data=1,3,8,8"),
        ("bench net --shape 1,3,8,8 --runs 0", 2, "--runs"),
        ("convert net", 2, "one file"),
        ("convert net net.onnx", 2, "--shape data="),
        ("convert net net.pt", 2, ".onnx"),
        ("convert net net-symbol.json --outputs conv", 2, "belongs to the source"),
        ("convert net-symbol.json net-0003.params --outputs conv", 2, "belongs to the source"),
        ("inspect net --shape 1,3,8,8 --html net-symbol.json", 2, "belongs to the source"),
        ("profile net --shape 1,3,8,8 --trace net-symbol.json", 2, "belongs to the source"),
        ("compile net --shape 1,3,8,8 -o libnet.so --weights net-0003.params", 2, "belongs to the source"),
        ("run net x.npy --params others.npz -o others.npz", 2, "belongs to the source"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(graphc, line, status, words):
    files = {
        "empty": b"",
        "empty.onnx": b"",
        "two.txt": b"a\nb",
        "latin.txt": b"a\n\xe9",
        "pickled.npy": pickle.dumps(X),
    }
    files |= {"cut.npy": Path("x.npy").read_bytes()[:200], "cut.png": Path("photo.png").read_bytes()[:100]}
    for name, contents in files.items():
        Path(name).write_bytes(contents)
    np.save("objects.npy", np.array([{}]))
    np.savez("others.npz", p=X, q=X)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = graphc(line)
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert words in done.err
    assert words in json.loads(graphc(f"{line} --json").out)["error"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(graphc, command):
    done = graphc(f"{command} --help")
    assert done.status == 0
    assert f"examples:\n  graphc {command}" in done.out


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("GRAPHC_PROGRESS", raising=False)
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", buffering=0) as reader, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with console.working("Compiling"):
            shown = reader.read(100)
        while not shown.endswith(b"s\r\x1b[K"):
            shown += reader.read(1000)
    assert b"Compiling... " in shown


def test_python_m_graphc_runs_and_survives_a_closed_pipe():
    command = [sys.executable, "-m", "graphc", "inspect", "net"]
    assert "Convolution" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
