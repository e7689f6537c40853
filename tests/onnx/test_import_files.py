"""Files that cannot be imported, and external data."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphc as mx
from graphc.onnx import backend
from onnx_models import normal, parse


def scaling():
    return parse("g (float[300] x) => (float[300] y) { y = Mul(x, w) }", w=normal(300))


def refusal(source):
    with pytest.raises(mx.MXNetError) as caught:
        mx.onnx.import_model(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (scaling().SerializeToString()[:700], "truncated"),
        (b'{"nodes": []}', "JSON"),
        (b"<html>Not found</html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(20), "zip"),
        (pickle.dumps({}), "pickle"),
        (b"some words", "no ONNX file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_gets_one_line(tmp_path, contents, message):
    (path := tmp_path / "m.onnx").write_bytes(contents)
    assert refusal(path).startswith(f"Cannot import {path}: ")
    assert message in refusal(path).removeprefix(f"Cannot import {path}: ")


def test_every_truncation_is_refused():
    contents = parse("g (float[2] x) => (float[2] y) { y = Mul(x, w) }", w=normal(2)).SerializeToString()
    for length in range(len(contents)):
        refusal(contents[:length])


def test_damage_gives_an_error_or_a_symbol():
    text = """g (bool c, float[2] x) => (float[2] y) {
        k = Constant<value = float[2] {1, 2}>()
        t = LeakyRelu<alpha=0.5>(x)
        y = If(c) <then_branch = a () => (float[2] p) { p = Mul(t, w) },
                   else_branch = b () => (float[2] q) { q = Concat<axis=0>(k) }>
    }"""
    contents, random, refused = parse(text, w=normal(2)).SerializeToString(), np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = bytearray(contents)
        damaged[random.integers(len(damaged))] = random.integers(256)
        try:
            mx.onnx.import_model(bytes(damaged))[0].infer_shape_partial()
        except mx.MXNetError:
            refused += 1
    assert refused > 500


def test_all_unsupported_operators_are_listed_at_once():
    text = """g (bool c, float[2] x) => (float[2] y) {
        a = mine.Warp(x)
        b = mine.Warp(a)
        y = If(c) <then_branch = t () => (float[2] p) { p = Twist(b) },
                   else_branch = e () => (float[2] q) { q = Neg(b) }>
    }"""
    model = parse(text, domains=', "mine": 1')
    assert "Twist (1 node), mine.Warp (2 nodes)" in refusal(model)
    assert not backend.is_compatible(model)


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("g (float[2] x) => (float[2] y) { y = Add(x, x) }", 6, "Add at opset 6"),
        ("g (float[2] x) => (float[2] y) { y = Neg(x) }", 999, "opset 999"),
        ("g (float[2] x) => (float[2] y) { y = Neg(z) }", 17, "reads 'z', which nothing makes"),
        ("g (float[2] x) => (float[2] y) { y = Neg(z) z = Neg(y) }", 17, "cycle"),
        ("g (float[2] x) => (float[2] y) { y = Neg(x) y = Exp(x) }", 17, "made twice"),
        ("g (float[2] x) => (float[2] y) { y = Neg(x, x) }", 17, "has 2 inputs"),
        ("g (string[2] x) => (string[2] y) { y = Identity(x) }", 17, "element type string"),
        ('g (float x) => (float y) { y = f.F(x) } <domain: "f"> F (a) => (b) { b = f.F(a) }', 17, "nest"),
    ],
)
def test_a_bad_graph_is_explained(text, opset, message):
    assert message in refusal(parse(text, opset))


def saved_apart(folder, location="w.bin"):
    """A model whose weight is in the folder's w.bin, and that says it is at `location`."""
    folder.mkdir()
    model = scaling()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    model.graph.initializer[0].external_data[0].value = location
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_is_read(tmp_path):
    path = saved_apart(tmp_path / "model")
    np.testing.assert_array_equal(mx.onnx.import_model(path)[1]["w"].asnumpy(), normal(300))
    assert "pass the model's path" in refusal(path.read_bytes())
    (path.parent / "w.bin").write_bytes(bytes(100))
    assert "truncated" in refusal(path)
    (path.parent / "w.bin").unlink()
    assert "missing" in refusal(path)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_in_the_folder(tmp_path, way):
    (outside := tmp_path / "outside.bin").write_bytes(bytes(1200))
    path = saved_apart(tmp_path / "model", {"parent": "../outside.bin", "absolute": str(outside), "link": "link"}[way])
    (path.parent / "link").symlink_to(outside)
    assert "outside the model's folder" in refusal(path)


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    """As in the download caches of model hubs."""
    blobs = saved_apart(tmp_path / "blobs").parent
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in "m.onnx", "w.bin":
        (snapshot / name).symlink_to(blobs / name)
    np.testing.assert_array_equal(mx.onnx.import_model(snapshot / "m.onnx")[1]["w"].asnumpy(), normal(300))


def test_importing_graphc_leaves_onnx_alone():
    code = "import sys, graphc; graphc.onnx, graphc.contrib.onnx; print({'onnx', 'graphc._ops.onnx'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
