"""`graphc quantize`."""

import json

import numpy as np
import pytest
from PIL import Image

import graphc as mx
from graphc._cli import main
from quantized_models import error, images, in_onnx_runtime, integer_weights, residual_network, session

X = images(16)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    residual_network().save("net-symbol.json")
    np.save("x.npy", X)
    (tmp_path / "photos" / "cats").mkdir(parents=True)


def test_arrays_give_a_model_and_a_report(tmp_path, capsys):
    assert main("quantize net q.onnx -c x.npy --shape N,3,8,8 --layer conv2:weight-bits=2 --json".split()) == 0  # noqa: SIM905
    report = json.loads(capsys.readouterr().out)
    assert max(report["layers"], key=lambda layer: layer["alone"])["name"] == "conv2"
    found = session("q.onnx").run(None, {"data": X})[0]
    expected = error(found, in_onnx_runtime(residual_network(), tmp_path, data=X))
    assert report["outputs"] == {"fc_output": pytest.approx(expected, rel=0.02)}


def test_a_folder_of_images_goes_through_the_preprocessing(tmp_path, capsys):
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    for number, photo in enumerate(pixels):
        Image.fromarray(photo).save(f"photos/cats/{number}.png")
    (tmp_path / "photos" / "labels.txt").write_text("cat")
    (tmp_path / "photos" / ".thumbnails").mkdir()
    (tmp_path / "photos" / ".thumbnails" / "0.png").write_text("hidden, so never read")
    words = "quantize net q-symbol.json -c photos --shape N,3,8,8 --mean 128 --std 64 --exclude fc --no-report"
    assert main(words.split()) == 0
    assert capsys.readouterr().out.startswith("Wrote q-symbol.json")
    quantized, x = mx.load("q"), np.float32(pixels.transpose(0, 3, 1, 2))
    assert integer_weights(quantized).keys() == {"conv1_weight", "conv2_weight"}
    expected = in_onnx_runtime(residual_network(), tmp_path, data=(x - 128) / 64)
    assert error(in_onnx_runtime(quantized, tmp_path, data=x), expected) < 0.03


def test_dynamic_quantization_needs_no_data():
    assert main(["quantize", "net", "q-symbol.json", "--dynamic", "--weight-bits", "8"]) == 0
    assert {name: np.abs(x).max() for name, x in integer_weights(mx.load("q")).items()} == {"fc_weight": 127}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("q-symbol.json", "Pass sample data"),
        ("q.npz -c x.npy", "cannot hold a graph"),
        ("net-symbol.json -c x.npy", "belongs to the source"),
        ("q.onnx -c x.npy", "pass --shape"),
        ("q-symbol.json -c photos", "has no images"),
        ("q-symbol.json -c x.npy --exclude conv3", "no such layer"),
        ("q-symbol.json -c x.npy --layer fc=8", "is not like conv1:weight-bits=8"),
        ("q-symbol.json -c x.npy --observer mse --percentile 99", "no meaning"),
        ("q-symbol.json --dynamic --observer mse", "no meaning"),
    ],
)
def test_mistakes_write_nothing(words, message, tmp_path, capsys):
    assert main(["quantize", "net", *words.split()]) in (1, 2)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("q*"))
