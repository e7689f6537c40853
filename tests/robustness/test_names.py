"""Names with quotes, newlines, markup and other scripts pass through every file and report as text."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graphc as mx
import graphc_runtime
from graphc._cli import main
from small_models import HOSTILE_NAMES, assert_close, random

EVERYTHING = "".join(HOSTILE_NAMES[:5]).replace("\0", "") + "../a:b=c,d %s {0} */ ??/\r \\"
INPUT, LAYER, WEIGHT, BATCH = (f"{role} {EVERYTHING}" for role in ("input", "layer", "weight", "batch"))
SHAPES, OUTPUT = {INPUT: (BATCH, 4)}, f"{LAYER}_output"
X, W = random(2, 4), random(3, 4, seed=1)


def model(weight=WEIGHT):
    layer = mx.sym.FullyConnected(mx.sym.var(INPUT), mx.sym.var(weight), num_hidden=3, no_bias=True, name=LAYER)
    return mx.Model(layer, {weight: W})


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", [".params", ".safetensors", ".npz", ".onnx"])
@pytest.mark.parametrize("weight", [WEIGHT, "before\0after", "__metadata__", "graphc:model"], ids=range(4))
def test_model_files_keep_a_name_or_refuse_it(suffix, weight):
    path, options = ("m.onnx", {}) if suffix == ".onnx" else ("m.json", {"params": f"m{suffix}"})
    try:
        model(weight).save(path, SHAPES, **options)
    except mx.MXNetError as error:
        assert weight != WEIGHT and repr(weight) in str(error) and not list(Path().iterdir())
        return
    loaded = mx.load(path)
    assert [(x.name, x.shape) for x in loaded.inputs] == [(INPUT, (BATCH, 4))]
    assert list(loaded.params) == [weight]
    assert_close(mx.compile(loaded)({INPUT: X})[OUTPUT], X @ W.T)


def test_another_runtime_reads_the_names():
    model().save("m.onnx", SHAPES)
    assert_close(onnxruntime.InferenceSession("m.onnx").run([OUTPUT], {INPUT: X})[0], X @ W.T)


def test_training_resumes_from_a_checkpoint():
    def started(module):
        module.bind([(INPUT, X.shape)])
        if not module.params_initialized:
            module.set_params({WEIGHT: mx.nd.array(W)}, {})
        module.init_optimizer(optimizer="adam")
        return module

    def trained(module):
        module.forward(mx.io.DataBatch([mx.nd.array(X)]), is_train=True)
        module.backward(module.get_outputs())
        module.update()
        return module.get_params()[0][WEIGHT].asnumpy()

    names = {"data_names": [INPUT], "label_names": None}
    trained(module := started(mx.mod.Module(model().symbol, **names)))
    module.save_checkpoint("m", 1, save_optimizer_states=True)
    np.testing.assert_array_equal(trained(started(mx.mod.Module.load("m", 1, True, **names))), trained(module))


@pytest.mark.slow("links a library")
def test_a_library_and_its_header():
    mx.compile(model(), SHAPES).export_library("libm.so", train=True, loss="output")
    with graphc_runtime.load("libm.so") as library:
        assert_close(library({INPUT: X})[OUTPUT], X @ W.T)
        assert library.inputs[0].shape == (BATCH, 4)
        assert_close(library.read(WEIGHT), W)
    (header,) = Path().glob("*.h")
    subprocess.run([shutil.which("cc"), "-std=c99", "-Wall", "-Werror", "-fsyntax-only", header], check=True)


def is_harmless(text):
    """No name has started a line, or steered the terminal."""
    return all(line.isprintable() and not line.startswith("break") for line in text.split("\n"))


def test_dumps_and_errors(monkeypatch):
    monkeypatch.setenv("GRAPHC_DUMP", "dump")
    run = mx.compile(model(), {INPUT: X.shape})
    texts = {path.name: path.read_text().replace("\t", " ") for path in Path("dump").glob("*/*")}
    assert len(texts) > 5 and [name for name, text in texts.items() if not is_harmless(text)] == []
    with pytest.raises(mx.MXNetError) as caught:
        run(random(2, 5))
    assert is_harmless(str(caught.value)) and is_harmless(repr(run) + repr(model()))


@pytest.mark.parametrize(
    "command",
    [
        "inspect m.json",
        "run m.json x.npy -o y.npz",
        "convert m.json m.onnx",
        "bench m.json --seconds 0.01",
        "profile m.json --runs 2 --trace trace.json",
    ],
)
def test_commands(command, capsys):
    model().save("m.json", SHAPES)
    np.save("x.npy", X)
    words = command.split() + ["--shape", "2,4"] * command.startswith(("bench", "profile"))
    assert main(words) == 0, capsys.readouterr().err
    assert is_harmless("".join(capsys.readouterr()))
    assert main([*words, "--json"]) == 0, capsys.readouterr().err
    assert json.loads(capsys.readouterr().out)
    if "y.npz" in words:
        assert_close(np.load("y.npz")[OUTPUT], X @ W.T)
    if "trace.json" in words:
        assert any(LAYER in event["name"] for event in json.loads(Path("trace.json").read_bytes())["traceEvents"])
