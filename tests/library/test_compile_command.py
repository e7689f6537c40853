"""`graphc compile`, and `run` and `bench` on what it makes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from graphc._cli import main
from graphc._library import weights
from libraries import classified, classifier, needs, pooled
from small_models import assert_close, random

pytestmark = needs("cc")

MODEL = classifier()


@pytest.fixture
def graphc(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("net-symbol.json")

    def call(line, status=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return call


def test_compile_then_run_and_bench(graphc):
    report = graphc("compile net --shape N,3,H,W -o libnet.so --json")
    assert [file["path"] for file in report["files"]] == ["libnet.so", "libnet.h"]
    assert (report["limits"], report["differences"]) == (["H >= 4", "W >= 4"], {"host": 0})
    assert f"glibc {report['glibc']} or later" in Path("libnet.h").read_text()
    np.save("x.npy", x := random(2, 3, 6, 7))
    assert "bee" in graphc("run libnet.so x.npy -o y.npy")
    assert_close(np.load("y.npy"), classified(MODEL, x))
    assert graphc("bench libnet.so --shape 1,3,8,8 --seconds 0.01 --json")["runs"] >= 5
    assert "it needs H >= 4" in graphc("bench libnet.so --shape 1,3,2,8", status=1)
    assert "--mean cannot change a library" in graphc("run libnet.so x.npy --mean 1", status=2)
    assert "only `run` and `bench`" in graphc("convert libnet.so net.onnx", status=2)


@pytest.mark.slow("compiles for two kinds of GPU")
def test_an_onnx_model_is_compiled_for_gpus_and_checked(graphc, gpu):
    import onnxruntime

    MODEL.save("net.onnx", {"data": ("N", 3, "H", "W")})
    report = graphc("compile net.onnx --typical N=2,H=9,W=9 --target cuda -o libnet.so --json")
    assert report["targets"] == ["sm_80", "sm_75"]
    assert report["differences"]["sm_75"] < 1e-5
    np.save("x.npy", x := random(3, 3, 6, 21))
    graphc("run libnet.so x.npy -o y.npy")
    assert_close(np.load("y.npy"), onnxruntime.InferenceSession("net.onnx").run(None, {"data": x})[0])
    assert "it needs H >= 4" in graphc("bench libnet.so --shape 1,3,2,8", status=1)


def test_inner_outputs_and_preprocessing_are_compiled_in(graphc):
    text = graphc("compile net --shape 1,8,8,3 --outputs pool --uint8-nhwc --mean 128 --scale 1/64 -o libf.so")
    assert "data: uint8 (1, 8, 8, 3)" in text
    np.save("x.npy", x := np.random.default_rng(0).integers(256, size=(1, 8, 8, 3), dtype=np.uint8))
    graphc("run libf.so x.npy -o y.npy")
    assert_close(np.load("y.npy"), pooled(MODEL, (x.transpose(0, 3, 1, 2) - 128.0) / 64))


def test_a_library_that_differs_from_its_model_is_not_written(graphc, monkeypatch):
    add = weights.Weights.add
    monkeypatch.setattr(weights.Weights, "add", lambda self, array: add(self, np.zeros_like(array)))
    assert "'softmax_output' differs from the model's" in graphc("compile net --shape N,3,H,W -o libnet.so", status=1)
    assert not [file for file in os.listdir() if "libnet" in file]


def test_training_flags(graphc):
    flags = "--train --optimizer-params learning_rate=0.1,momentum=0.9,wd=0.01 --typical N=5 --no-check"
    report = graphc(f"compile net --shape data=N,3,8,8 --shape softmax_label=N {flags} -o libnet.so --json")
    assert report["labels"] == [{"name": "softmax_label", "shape": ["N"], "dtype": "float32"}]
    assert "give a number" in graphc("compile net --train --optimizer-params wd=os -o libnet.so", status=2)
