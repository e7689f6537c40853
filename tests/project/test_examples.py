"""The examples, run as a user runs them."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer

from graphc._cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"

needs_weights = pytest.mark.slow(reason="downloads pretrained weights from Hugging Face")


def run_example(name, *arguments, folder=None):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)


def test_digits_trains_saves_and_reloads(tmp_path):
    done = run_example("digits.py", "--prefix", "model", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "predicts the same" in done.stdout
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".params"]
    if shutil.which("cc"):
        assert main(["compile", f"{tmp_path}/model", "--shape", "N,1,28,28", "-o", f"{tmp_path}/libdigits.so"]) == 0
        done = run_example("digits_library.py", "libdigits.so", folder=tmp_path)
        assert done.returncode == 0, done.stderr


@pytest.mark.slow(reason="trains the digits model again")
def test_digits_trains_in_mixed_precision(tmp_path):
    done = run_example("digits.py", "--prefix", "model", "--precision", "float16", folder=tmp_path)
    assert done.returncode == 0, done.stderr


def reference_resnet18(images, weights):
    """ResNet-18 from its definition, in float64."""

    def windows(x, size, stride, fill):
        padded = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2, constant_values=fill)
        return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]

    def layer(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"].astype(np.float64)
        y = np.tensordot(windows(x, filters.shape[-1], stride, 0), filters, [(1, 4, 5), (1, 2, 3)])
        y = (y - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"].astype(np.float64) + 1e-5)
        return np.moveaxis(y * weights[f"{norm}.weight"] + weights[f"{norm}.bias"], 3, 1)

    x = windows(layer(images, "conv1", "bn1", 2).clip(min=0), 3, 2, -np.inf).max(axis=(4, 5))
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).clip(min=0)
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (layer(y, f"{block}.conv2", f"{block}.bn2") + shortcut).clip(min=0)
    return x.mean(axis=(2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


@needs_weights
def test_photo_logits_agree_with_the_definition():
    example = runpy.run_path(str(EXAMPLES / "classify_photo.py"))
    images = np.stack([example["load_photo"](path) for path in example["sample_photos"]()])
    weights = example["load_weights"]()
    logits = example["compute_logits"](images, weights).asnumpy()
    np.testing.assert_allclose(logits, reference_resnet18(images, weights), rtol=0, atol=1e-3)


@needs_weights
def test_photo_of_a_coffee_is_named():
    done = run_example("classify_photo.py")
    assert done.returncode == 0, done.stderr
    photo, best, *_ = done.stdout.splitlines()
    assert (photo, best.split()[-1]) == ("coffee.png", "espresso")


def test_a_file_that_is_no_photograph_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("not an image")
    done = run_example("classify_photo.py", "notes.jpg", folder=tmp_path)
    assert done.returncode == 2
    assert "notes.jpg" in done.stderr
    assert "Traceback" not in done.stderr


@needs_weights
def test_sentence_search_finds_by_meaning(tmp_path):
    lines = [f"Invoice number {n} is overdue." for n in range(40)] + ["", "The puppy chewed my slippers."]
    (tmp_path / "notes.txt").write_text("\n".join(lines))
    done = run_example("sentence_search.py", "a young dog", "unpaid bills", "--file", "notes.txt", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    found = done.stdout.splitlines()
    assert found[1].endswith(lines[-1])
    assert "Invoice" in found[5]


@needs_weights
def test_fine_tuned_model_routes_new_messages_in_onnx_runtime(tmp_path):
    done = run_example("fine_tune_onnx.py", "--output", "router.onnx", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    example = runpy.run_path(str(EXAMPLES / "fine_tune_onnx.py"))
    tokenizer = Tokenizer.from_file(hf_hub_download(example["MODEL"], "tokenizer.json"))
    tokenizer.enable_padding()
    messages = ["You billed my card two times", "The parcel is late", "My password does not work"]
    session = onnxruntime.InferenceSession(tmp_path / "router.onnx")
    assert session.run(None, example["tokenize"](tokenizer, messages))[0].argmax(axis=1).tolist() == [0, 1, 2]

    name = "embeddings.LayerNorm.bias"  # The gradient must pass through every imported layer to get there.
    before, after = (
        next(onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer if x.name == name)
        for path in (hf_hub_download(example["MODEL"], "onnx/model.onnx"), tmp_path / "router.onnx")
    )
    assert 1e-4 < np.abs(after - before).max() < 1e-2
