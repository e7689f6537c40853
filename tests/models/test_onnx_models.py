"""Models from and to ONNX files, and InferenceSession beside ONNX Runtime's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import graphc as mx
from graphc.onnx import InferenceSession
from small_models import METADATA, assert_close, classified, classifier, pooled, random

DYNAMIC = {"data": ("N", 3, "H", "W")}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parsed(text, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in initializers.items())
    return model


def encoder():
    """Its inputs are not in depth-first order, one is unused, and a Reshape does arithmetic on shapes."""
    model = parsed(
        """g (float[batch, length] mask, int64[batch, length] ids, int64[batch, length] unused)
            => (float[batch, ?] flat, float[batch, length, 2] right) {
            embedded = Gather(table, ids)
            hidden = MatMul(embedded, w)
            last = Constant<value_ints = [-1]>()
            column = Unsqueeze(mask, last)
            masked = Mul(hidden, column)
            left, right = Split<axis = 2>(masked)
            first = Shape<end = 1>(left)
            wanted = Concat<axis = 0>(first, last)
            flat = Reshape(left, wanted)
        }""",
        table=random(10, 3),
        w=random(3, 4, seed=1),
    )
    model.graph.input[1].name = model.graph.node[0].input[1] = "input.1"  # An older parser takes no such name.
    onnx.helper.set_model_props(model, {"author": "é", "names": "{0: 'cat'}"})
    onnx.save(model, "encoder.onnx")
    return "encoder.onnx"


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(0, 10, (batch, length))
    return {"input.1": ids, "mask": random(batch, length), "unused": ids}


def described(arguments):
    return [(x.name, x.type, x.shape) for x in arguments]


def assert_all_close(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs)


def test_a_session_behaves_as_onnx_runtimes(tmp_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(encoder(), options)
    contents = (tmp_path / "encoder.onnx").read_bytes()
    for ours in InferenceSession(encoder(), options, providers=["CPUExecutionProvider"]), InferenceSession(contents):
        assert described(ours.get_inputs()) == described(theirs.get_inputs())
        assert described(ours.get_outputs()) == described(theirs.get_outputs())
        assert ours.get_modelmeta().custom_metadata_map == theirs.get_modelmeta().custom_metadata_map
        for names in None, [], ["right"], ["right", "flat"]:
            assert_all_close(ours.run(names, tokens(2, 3)), theirs.run(names, tokens(2, 3)))
    with ThreadPoolExecutor(8) as pool:
        feeds = [tokens(1 + i % 3, 1 + i % 7) for i in range(40)]
        for feed, got in zip(feeds, pool.map(lambda feed: ours.run(None, feed), feeds), strict=True):
            assert_all_close(got, theirs.run(None, feed))


def test_a_session_refuses_what_the_file_does_not_declare():
    session = InferenceSession(parsed("g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }").SerializeToString())
    for names, feed, message in (
        (None, {"x": np.ones((1, 2))}, "'x' is float64, but must be float32"),
        (None, {"x": random(1, 3)}, r"'x' has the shape \(1, 3\), but must have \('N', 2\)"),
        (None, {}, "lacks the input 'x'"),
        (["z"], {"x": random(1, 2)}, "No output is named 'z'"),
    ):
        with pytest.raises(mx.MXNetError, match=message):
            session.run(names, feed)
    assert session.run(None, {"x": [[1, 2]]})[0].tolist() == [[-1, -2]]


def test_inputs_whose_values_decide_shapes():
    text = """g (float[N] x, int64[2] s) => (float[?, ?] y, int64[1, ?] z) {
        flipped = Abs(s)
        folded = Reshape(x, s)
        y = Reshape(folded, flipped)
        z = NonZero(x)
    }"""
    session = InferenceSession(parsed(text).SerializeToString())
    for x, s in ([0, 1, 2, 0], [2, 2]), ([1, 1, 2, 0], [4, 1]), ([0, 0, 0, 0], [2, 2]), ([0, 1, 2, 0], [2, 2]):
        y, z = session.run(None, {"x": x, "s": s})
        assert (y.tolist(), z.tolist()) == (np.reshape(x, s).tolist(), [np.flatnonzero(x).tolist()])


def test_shape_arithmetic_that_cannot_stay_symbolic():
    text = """g (float[N] x) => (float[?, ?] y) {
        size = Shape(x)
        real = Cast<to = 1>(size)
        root = Sqrt(real)
        side = Cast<to = 7>(root)
        square = Concat<axis = 0>(side, side)
        y = Reshape(x, square)
    }"""
    session = InferenceSession(parsed(text).SerializeToString())
    for side in 2, 3, 2:
        assert_close(session.run(None, {"x": random(side * side)})[0], random(side, side))


@pytest.mark.parametrize("path", ["copy-symbol.json", "copy.onnx"])
def test_an_imported_model_keeps_its_interface_and_metadata(path):
    model = mx.load(encoder())
    model.save(path)
    copy = mx.load(path)
    assert (copy.inputs, copy.metadata) == (model.inputs, {"author": "é", "names": "{0: 'cat'}"})
    got = mx.compile(copy)(*map(tokens(2, 3).get, ["mask", "input.1", "unused"]))
    assert got.keys() == ["flat", "right"]
    assert_all_close(got, onnxruntime.InferenceSession(encoder()).run(None, tokens(2, 3)))


def test_an_onnx_model_is_cut_at_tensors_and_takes_other_parameters():
    ids, w = tokens(2, 3)["input.1"], random(3, 4, seed=2)
    np.savez("tuned.npz", w=w)
    model = mx.load(encoder(), "tuned.npz", outputs=["hidden", "embedded"])
    assert [info.name for info in model.inputs] == ["input.1"]
    assert_close(mx.compile(model)(ids)["hidden"], random(10, 3)[ids] @ w)
    assert set(mx.load(encoder(), outputs="embedded").params) == {"table"}
    assert [info.name for info in mx.load(encoder(), outputs=["left", "right"]).outputs] == ["left", "right"]
    np.savez("wrong.npz", w=w.T)
    with pytest.raises(mx.MXNetError, match=r"'w' in wrong.npz is float32 \(4, 3\)"):
        mx.load(encoder(), "wrong.npz")


def test_preprocessing_and_metadata_survive_onnx():
    model, options = classifier(), {"mean": [120, 110, 100], "scale": 0.02, "bgr": True, "uint8_nhwc": True}
    image = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    want = classified(model, ((image[..., ::-1] - options["mean"]) * 0.02).transpose(0, 3, 1, 2))
    with pytest.raises(mx.MXNetError, match="needs the shape of 'data'"):
        model.save("net.onnx")
    model.save("net.onnx", DYNAMIC)
    model.with_preprocessing(**options).save("before.onnx", {"data": ("N", "H", "W", 3)})
    mx.load("net.onnx", **options).save("after.onnx")
    for path in "before.onnx", "after.onnx":
        onnx.checker.check_model(path, full_check=True)
        loaded = mx.load(path)
        assert (loaded.inputs, loaded.metadata) == ([("data", ("N", "H", "W", 3), np.uint8)], METADATA)
        assert_close(onnxruntime.InferenceSession(path).run(["softmax_output"], {"data": image})[0], want)
        assert_close(mx.compile(loaded)(image)["softmax_output"], want)


@pytest.mark.parametrize("name", ["bad.onnx", "bad-symbol.json", "bad"])
def test_a_file_that_is_no_model_gets_a_one_line_error(name, tmp_path):
    whole = (tmp_path / encoder()).read_bytes()
    for contents in b"", whole[: len(whole) // 2], b"<html>", b'{"nodes": [', b"PK\x03\x04", b"\x80\x04]", bytes(99):
        (tmp_path / name).write_bytes(contents)
        with pytest.raises(mx.MXNetError, match=rf"^[^\n]*{name}[^\n]*$"):
            mx.load(name)


def test_an_onnx_model_is_cut_at_its_nodes_and_a_tensor_wins_a_shared_name():
    model = parsed("g (float[3] x) => (float[3] c) { a = Neg(x) b = Relu(a) c = Exp(b) }")
    for node, name in zip(model.graph.node, ["/stem/Neg", "a", ""], strict=True):
        node.name = name
    onnx.save(model, "net.onnx")
    mx.load("net.onnx").save("net-symbol.json")
    x = np.float32([1, -2, 3])
    for path in ("net.onnx", "net"):
        outputs = mx.compile(mx.load(path, outputs=["/stem/Neg", "a"]))(x)
        assert_close(outputs["/stem/Neg"], -x)
        assert_close(outputs["a"], -x)


def test_an_exported_model_is_cut_at_the_names_of_its_layers():
    model, x = classifier(), random(2, 3, 4, 4)
    model.save("net.onnx", DYNAMIC)
    assert_close(mx.compile(mx.load("net.onnx", outputs="pool"))(x)["pool"], pooled(model, x))


def test_other_input_shapes_replace_the_output_shapes_that_a_file_declared():
    onnx.save(parsed("g (float[1, 3] x) => (float[1, 3] y) { y = Relu(x) }"), "net.onnx")
    mx.load("net.onnx").save("net-symbol.json", {"x": (4, 3)})
    assert mx.load("net").outputs == [("y", (4, 3), np.float32)]


@pytest.mark.parametrize("opening", [InferenceSession, mx.onnx.import_model, mx.onnx.get_model_metadata, mx.load])
def test_a_missing_file_or_a_folder_is_named(opening):
    with pytest.raises(mx.MXNetError, match=r"nope\.onnx: there is no such file") as caught:
        opening("nope.onnx")
    assert isinstance(caught.value, FileNotFoundError)
    with pytest.raises(mx.MXNetError, match="it is a folder"):
        opening(".")


def test_a_new_value_for_a_constant_of_the_graph_is_refused():
    text = "g (float[3] x) => (float[3] y) { t = Add(x, w) y = Mul(t, gain) }"
    onnx.save(parsed(text, w=random(3), gain=np.array(2, np.float32)), "net.onnx")
    x, w = random(3, seed=1), random(3, seed=2)
    np.savez("same.npz", w=w, gain=np.float32(2))
    assert_close(mx.compile(mx.load("net.onnx", "same.npz"))(x)[0], (x + w) * 2)
    np.savez("other.npz", w=w, gain=np.float32(3))
    with pytest.raises(mx.MXNetError, match=r"'gain' in other\.npz differs"):
        mx.load("net.onnx", "other.npz")
