"""Loading, cutting, preprocessing and saving models in MXNet's format, safetensors and .npz."""

import copy
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import graphc as mx
from small_models import METADATA, assert_close, classified, classifier, pooled, random

SUFFIXES = [".params", ".safetensors", ".npz"]
DYNAMIC = {"data": ("N", 3, "H", "W")}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(params):
    return {name: (x.dtype, x.shape, x.asnumpy().tobytes()) for name, x in params.items()}


def holding(params):
    return mx.Model(mx.sym.Group([mx.sym.var(name) for name in params]), params)


@pytest.mark.parametrize("name", ["net", "net-symbol.json", "net-0000.params"])
def test_a_checkpoint_opens_by_any_of_its_names(name, tmp_path):
    model = classifier()
    model.save("net-symbol.json")
    for path in name, tmp_path / name:
        loaded = mx.load(path)
        assert (loaded.symbol.tojson(), loaded.metadata) == (model.symbol.tojson(), METADATA)
        assert contents(loaded.params) == contents(model.params)
    _, args, aux = mx.model.load_checkpoint("net", 0)
    assert (contents(args), contents(aux)) == (contents(model.arg_params), contents(model.aux_params))
    assert set(aux) == {"bn_moving_mean", "bn_moving_var"}


def test_the_last_epoch_is_the_default():
    model = classifier()
    for prefix, epoch in ("a[1]", 2), ("a[1]", 10000), ("a[1]", 9999), ("a[1]-big", 20000):
        model.params["fc_bias"][:] = epoch
        mx.model.save_checkpoint(prefix, epoch, model.symbol, model.arg_params, model.aux_params)
    for loaded, epoch in (mx.load("a[1]"), 10000), (mx.load("a[1]", epoch=2), 2), (mx.load("a[1]-9999.params"), 9999):
        assert loaded.params["fc_bias"][0].asscalar() == epoch
    with pytest.raises(mx.MXNetError, match="are: 2, 9999, 10000"):
        mx.load("a[1]", epoch=3)
    with pytest.warns(UserWarning, match=r"will take a\[1\]-10000"):
        model.save("a[1]-symbol.json")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_parameters_and_metadata_survive_each_format(suffix):
    model = classifier()
    model.save("net-symbol.json", DYNAMIC, params=f"net{suffix}")
    for loaded in mx.load("net"), mx.load(f"net{suffix}"), mx.load("net-symbol.json", f"net{suffix}"):
        assert (contents(loaded.params), loaded.metadata) == (contents(model.params), METADATA)
        assert loaded.inputs == [("data", DYNAMIC["data"], np.float32)]
    model.symbol.save("bare.json")
    assert mx.load("bare.json", f"net{suffix}").metadata == ({} if suffix == ".params" else METADATA)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_dtype_and_odd_shapes_and_names_survive(suffix):
    dtypes = [np.bool_, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.float64]
    params = {f"/é.{i}:": np.arange(3).astype(dtype) for i, dtype in enumerate(dtypes)}
    params |= {"file": np.float32(2), "empty": np.zeros((2, 0), np.float32), "arg:x": np.asfortranarray(random(2, 3))}
    if suffix != ".npz":
        params["half"] = np.array([1.5], ml_dtypes.bfloat16)
    model = holding(params)
    model.save("m.json", params=f"m{suffix}")
    assert contents(mx.load("m.json").params) == contents(model.params)
    assert len(model.params) == len(params)


def test_other_libraries_read_our_files_and_we_read_theirs():
    model = classifier()
    arrays = {name: x.asnumpy() for name, x in model.params.items()}
    model.save("ours.safetensors")
    model.save("ours.npz")
    with np.load("ours.npz") as archive:
        np.testing.assert_equal({name: archive[name] for name in arrays}, arrays)
    np.testing.assert_equal(safetensors.numpy.load_file("ours.safetensors"), arrays)
    assert safetensors.safe_open("ours.safetensors", "np").metadata()["licence"] == "CC0"

    model.symbol.save("net.json")
    safetensors.numpy.save_file(arrays, "theirs.safetensors", {"format": "pt"})
    np.savez_compressed("theirs.npz", **{f"arg:{k}": np.asfortranarray(x).astype(">f4") for k, x in arrays.items()})
    for path, metadata in ("theirs.safetensors", {"format": "pt"}), ("theirs.npz", {}):
        loaded = mx.load("net.json", path)
        assert (contents(loaded.params), loaded.metadata) == (contents(model.params), metadata)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_file_loads_or_gets_a_one_line_error(suffix, tmp_path):
    classifier().save("net.json", params=f"net{suffix}")
    path, rng = tmp_path / f"net{suffix}", np.random.default_rng(0)
    whole = path.read_bytes()
    for size in 0, 1, 8, 9, 40, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(mx.MXNetError, match=rf"^Cannot load net\{suffix}: [^\n]*$"):
            mx.load("net.json")
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            mx.load("net.json")
        except mx.MXNetError as error:
            assert "\n" not in str(error)


def test_a_file_cannot_claim_memory_or_run_code(tmp_path):
    holding({"w": random(2)}).symbol.save("net.json")
    header = json.dumps({"w": {"dtype": "U8", "shape": [2**50], "data_offsets": [0, 2**50]}}).encode()
    (tmp_path / "huge.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("w.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)})
    np.savez("pickled.npz", w=np.array([print]))
    for path, message in ("huge.safetensors", "truncated"), ("huge.npz", "damaged"), ("pickled.npz", "dtype object"):
        with pytest.raises(mx.MXNetError, match=message):
            mx.load("net.json", path)


def test_missing_files_and_parameters_are_named():
    model = classifier()
    with pytest.raises(FileNotFoundError, match="Cannot load net: there is no such file"):
        mx.load("net")
    model.symbol.save("net-symbol.json")
    with pytest.raises(mx.MXNetError, match=r"no net-NNNN\.params beside it"):
        mx.load("net")
    mx.nd.save("net-0000.params", {name: x for name, x in model.params.items() if name != "fc_bias"})
    with pytest.raises(mx.MXNetError, match="lacks 'fc_bias'"):
        mx.load("net")
    assert "fc_weight" not in mx.load("net", outputs="pool").params


def test_a_deep_copy_has_its_own_parameters():
    model, x = classifier(), random(2, 3, 4, 5)
    run, other = mx.compile(model), copy.deepcopy(model)
    other.params["fc_bias"][0] = 5
    assert_close(mx.compile(other)(x)[0], classified(other, x))
    assert_close(run(x)[0], classified(classifier(), x))


def test_weights_that_are_inputs_stay_inputs():
    mx.Model(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")).save("net.json")
    assert [info.name for info in mx.load("net.json").inputs] == ["data", "fc_weight", "fc_bias"]


def test_a_description_of_version_1_opens_and_a_later_one_is_refused(tmp_path):
    def write(version):
        own = {"version": version, "json": ["classes"], "inputs": [{"name": "x", "shape": ["N", 2], "dtype": "int8"}]}
        own["outputs"] = [{"name": "y", "shape": None, "dtype": None}]
        graph = json.loads(mx.sym.var("x").tojson())
        graph["attrs"]["graphc:model"] = ["str", json.dumps({"classes": '["a"]', "graphc:model": json.dumps(own)})]
        (tmp_path / "net.json").write_text(json.dumps(graph))

    write(1)
    model = mx.load("net.json")
    assert (model.inputs, model.outputs) == ([("x", ("N", 2), np.int8)], [("y", (None, 2), np.int8)])
    assert model.metadata == {"classes": ["a"]}
    write(2)
    with pytest.raises(mx.MXNetError, match="upgrade graphc"):
        mx.load("net.json")


def test_a_failed_save_leaves_the_old_files(tmp_path):
    classifier().save("net.json", params="net.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(mx.MXNetError, match="bfloat16"):
        holding({"w": np.ones(1, ml_dtypes.bfloat16)}).save("net.json", params="net.npz")
    with pytest.raises(mx.MXNetError, match="opset has no meaning"):
        classifier().save("net.json", opset=17)
    for metadata in {"labels": {0: "cat"}}, {"labels": object()}, {1: "a"}:
        with pytest.raises(mx.MXNetError, match="metadata"):
            mx.Model(mx.sym.var("x"), metadata=metadata)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_cutting_drops_what_is_unused_and_keeps_the_names_asked_for():
    model, x = classifier(), random(2, 3, 4, 5)
    model.save("net-symbol.json")
    mx.load("net", outputs=["pool", "conv_output"]).save("cut-symbol.json")
    cut = mx.load("cut")
    assert set(model.params) - set(cut.params) == {"fc_weight", "fc_bias"}
    assert cut.metadata == METADATA
    outputs = mx.compile(cut)(x)
    assert_close(outputs["pool"], pooled(model, x))
    assert outputs["conv_output"].shape == (2, 5, 4, 5)
    with pytest.raises(mx.MXNetError, match="did you mean 'pool'"):
        mx.load("net", outputs="poool")


@pytest.mark.parametrize(
    "options",
    [
        {"mean": [120, 110, 100], "scale": [0.01, 0.02, 0.03], "bgr": True, "uint8_nhwc": True},
        {"mean": np.reshape([120, 110, 100], (3, 1, 1)), "scale": 1 / 255},
        {"mean": 128, "scale": 1 / 255},
    ],
)
def test_preprocessing_is_folded_in_and_saved(options):
    model = classifier()
    model.save("net-symbol.json")
    mx.load("net", **options).save("raw-symbol.json")
    image = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    x = ((image[..., ::-1] if "bgr" in options else image) - np.ravel(options["mean"])) * options["scale"]
    run = mx.compile(mx.load("raw"))
    (got,) = run(data=image if "uint8_nhwc" in options else image.transpose(0, 3, 1, 2))
    assert_close(got, classified(model, x.transpose(0, 3, 1, 2)))
    assert run.inputs[0].dtype == (np.uint8 if "uint8_nhwc" in options else np.float32)


@pytest.mark.parametrize("options", [{"mean": [1, 2]}, {"scale": "big"}, {"mean": np.ones((3, 4, 4))}, {"input": "x"}])
def test_preprocessing_that_does_not_fit_is_refused(options):
    with pytest.raises(mx.MXNetError, match=next(iter(options))):
        classifier().with_preprocessing(**options)


def test_a_checkpoints_tag_is_not_taken_for_part_of_a_name():
    mx.Model(mx.sym.var("arg:w") - mx.sym.var("w"), {"w": [1, 2]}).save("net-symbol.json")
    model = mx.load("net")
    assert [info.name for info in model.inputs] == ["arg:w"]
    assert model.params["w"].asnumpy().tolist() == [1, 2]


def test_the_arguments_of_load_checkpoint_are_redirected():
    model = classifier()
    with pytest.raises(TypeError, match="epoch="):
        mx.load("net", 3)
    with pytest.raises(TypeError, match=r"^path must be a file's name, not bytes"):
        mx.load(b"\x08\x08\x12")
    with pytest.raises(TypeError, match=r"arg_params \| aux_params"):
        mx.Model(model.symbol, model.arg_params, model.aux_params)


def test_a_model_that_refuses_float32_is_saved_with_the_dtype_given():
    net = mx.sym.contrib.dequantize(mx.sym.var("data"), mx.sym.var("low"), mx.sym.var("high"))
    model = mx.Model(net, {"low": np.float32([-1]), "high": np.float32([1])})
    for name in "net-symbol.json", "net.onnx":
        model.save(name, {"data": (2,)}, dtypes={"data": "int8"})
        assert mx.load(name).inputs[0].dtype == np.int8
