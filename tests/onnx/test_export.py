"""The exporter as users meet it, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import graphc as mx
from graphc.onnx import _converters
from graphc.onnx._export import export, write

sym = mx.sym
rng = np.random.default_rng(0)
opsets = pytest.mark.parametrize("opset", [11, 18, min(26, onnx.defs.onnx_opset_version())])


@pytest.fixture(autouse=True)
def _forget_converters():
    yield
    _converters.CONVERTERS.clear()


def random(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def run(model, **inputs):
    onnx.checker.check_model(model, full_check=True)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def classifier():
    hidden = sym.relu(sym.FullyConnected(sym.var("data"), num_hidden=300, name="fc1"), name="act")
    net = sym.SoftmaxOutput(sym.FullyConnected(hidden, num_hidden=3, no_bias=True, name="fc2"), name="softmax")
    return net, {"fc1_weight": random(300, 5), "fc1_bias": random(300), "fc2_weight": random(3, 300) / 20}


def classified(params, x):
    weights = np.exp(np.maximum(x @ params["fc1_weight"].T + params["fc1_bias"], 0) @ params["fc2_weight"].T)
    return weights / weights.sum(1, keepdims=True)


def test_the_model_keeps_the_users_names_and_has_no_label():
    net, params = classifier()
    model = export(net, params, {"softmax_label": ("N",), "data": ("N", 5)}, metadata={"classes": "a,b,c"})
    assert [(x.name, dims(x)) for x in model.graph.input] == [("data", ["N", 5])]
    assert [(x.name, dims(x)) for x in model.graph.output] == [("softmax_output", ["N", 3])]
    assert [node.name for node in model.graph.node] == ["fc1", "act", "fc2", "softmax"]
    assert {x.name for x in model.graph.initializer} == set(params)
    assert {x.key: x.value for x in model.metadata_props} == {"classes": "a,b,c"}
    np.testing.assert_allclose(run(model, data=(x := random(7, 5)))[0], classified(params, x), atol=1e-5)


def test_the_newest_opset_passes_the_checker():
    model = export(*classifier(), {"data": ("N", 5)}, opset=onnx.defs.onnx_opset_version())
    onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize("export_model", [lambda: mx.onnx.export_model, lambda: mx.contrib.onnx.export_model])
def test_mxnets_entry_points_take_files(export_model, tmp_path):
    net, params = classifier()
    mx.model.save_checkpoint(str(tmp_path / "net"), 0, net, {k: mx.nd.array(v) for k, v in params.items()}, {})
    files, path = (str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params")), str(tmp_path / "net.onnx")
    assert export_model()(*files, [(1, 5)], [np.float32], path, False, True, [(None, 5)], True) == path
    np.testing.assert_allclose(run(path, data=(x := random(4, 5)))[0], classified(params, x), atol=1e-5)


def test_unnamed_axes_of_two_inputs_may_have_to_agree(tmp_path):
    path = mx.onnx.export_model(sym.var("a") * sym.var("b"), {}, [(None, 2), (None, 2)], onnx_file_path=tmp_path / "m")
    np.testing.assert_array_equal(run(path, a=(x := random(3, 2)), b=x)[0], x * x)


@opsets
def test_prelus_slope_follows_the_channels(opset):
    slope, x = random(4), random(1, 4, 4, 4)
    net = sym.LeakyReLU(sym.var("x"), sym.var("slope"), act_type="prelu")
    (got,) = run(export(net, {"slope": slope}, {"x": x.shape}, opset=opset), x=x)
    np.testing.assert_allclose(got, np.where(x > 0, x, x * slope[:, None, None]), rtol=1e-6)


@opsets
def test_a_fixed_gamma_is_one(opset):
    numbers = {"gamma": 0.5, "beta": 0, "moving_mean": 0, "moving_var": 1}
    params, x = {f"bn_{name}": np.full(3, n, np.float32) for name, n in numbers.items()}, random(2, 3, 2, 2)
    (got,) = run(export(sym.BatchNorm(sym.var("x"), name="bn"), params, {"x": x.shape}, opset=opset), x=x)
    np.testing.assert_allclose(got, x / np.sqrt(1.001), rtol=1e-5)


@opsets
def test_softmax_normalizes_one_axis(opset):
    x = random(2, 3, 4)
    (got,) = run(export(sym.softmax(sym.var("x"), axis=1), {}, {"x": x.shape}, opset=opset), x=x)
    np.testing.assert_allclose(got, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@opsets
def test_sizes_follow_the_named_axes(opset):
    x = sym.var("x")
    nets = [
        x.reshape((0, -3)),
        x.slice((1, None), (None, -1), (2, 1)),
        x.flip(2),
        x.tile((1, 2, 1)),
        x.mean(axis=(1, 2)),
    ]
    nets += [x.sort(1), x.shape_array(), x.repeat(2, 2)]
    model = export(sym.Group(nets), {}, {"x": ("N", "H", "W")}, opset=opset)
    for shape in ((2, 3, 4), (5, 2, 1)):
        x = random(*shape)
        want = [x.reshape(len(x), -1), x[1::2, :-1], x[..., ::-1], np.tile(x, (1, 2, 1)), x.mean((1, 2))]
        for got, expected in zip(run(model, x=x), [*want, np.sort(x, 1), shape, x.repeat(2, 2)], strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-6)


@opsets
def test_a_loop_over_a_named_axis(opset):
    stack, total = sym.contrib.foreach(lambda x, s: (sym.relu(x + s), x + s), sym.var("x"), sym.var("s"))
    model = export(sym.Group([stack, total]), {}, {"x": ("T", "N"), "s": ("N",)}, opset=opset)
    assert [node.op_type for node in model.graph.node].count("Loop") == 1
    got = run(model, x=(x := random(5, 3)), s=np.zeros(3, np.float32))
    np.testing.assert_allclose(got[0], np.maximum(x.cumsum(0), 0), atol=1e-6)
    np.testing.assert_allclose(got[1], x.sum(0), atol=1e-6)


@opsets
@pytest.mark.parametrize("flags", [[1, 0, 1], [0, 0, 0]])
def test_a_size_that_data_decides(flags, opset):
    net = sym.contrib.boolean_mask(sym.var("x"), sym.var("flags")) * 2
    model = export(net, {}, {"x": ("N", 2), "flags": ("N",)}, opset=opset)
    (got,) = run(model, x=(x := random(3, 2)), flags=np.float32(flags))
    np.testing.assert_array_equal(got, x[np.array(flags, bool)] * 2)


def test_an_index_that_must_raise_does_so_in_the_runtime():
    model = export(sym.take(sym.var("x"), sym.var("at"), mode="raise"), {}, {"x": (3,), "at": (1,)})
    assert run(model, x=np.float32([4, 5, 6]), at=np.float32([2]))[0] == 6
    with pytest.raises(Exception, match="out of data bounds"):
        run(model, x=np.float32([4, 5, 6]), at=np.float32([3]))


def test_random_draws_are_independent():
    model = export(sym.Group([sym.random.uniform(2, 4, shape=(4000,)) for _ in range(2)]), {}, {})
    a, b = run(model)
    np.testing.assert_allclose(np.quantile(a, [0, 0.5, 1]), [2, 3, 4], atol=0.1)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.1


def test_outputs_that_are_inputs_parameters_or_repeated():
    x, w = sym.var("x"), sym.var("w")
    twice = x * 2
    model = export(sym.Group([x, sym.identity(x), twice, twice, w]), {"w": np.ones(2, "f")}, {"x": (2,)})
    assert [y.tolist() for y in run(model, x=np.float32([1, 2]))] == [[1, 2], [1, 2], [2, 4], [2, 4], [1, 1]]


@pytest.mark.parametrize("shape", [(4, 6), (224, 6), (1, -1)])
def test_a_hard_coded_axis_names_its_node(shape):
    net = sym.FullyConnected(sym.reshape(sym.var("x"), shape, name="fixed"), num_hidden=2, no_bias=True, name="fc")
    with pytest.raises(mx.MXNetError, match=r"(?s)Reshape 'fixed'.*'N' vary"):
        export(net, {"fc_weight": random(2, 6)}, {"x": ("N", 2, 3)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"opset": 10}, "from 11 to"),
        ({"shapes": {}}, "shapes of 'data'"),
        ({"shapes": {"dta": (1, 5)}}, "did you mean 'data'"),
        ({"shapes": {"data": (-1, 5)}}, "sizes and names"),
        ({"shapes": {"data": (1, 6)}}, "FullyConnected 'fc1'"),
        ({"params": {}}, "parameters lack 'fc1_weight'"),
    ],
)
def test_mistakes_are_explained(change, message):
    net, params = classifier()
    with pytest.raises(mx.MXNetError, match=message):
        export(net, **{"params": params, "shapes": {"data": (1, 5)}} | change)


@mx.operator.register("export_scaled_rows")
class ScaledRows(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()

    def infer_shape(self, in_shape):
        return in_shape, [[in_shape[0][0], 2 * in_shape[0][1]]]


def scaled_rows():
    return sym.Custom(sym.var("x"), op_type="export_scaled_rows", factor=3, name="mine")


def test_all_that_cannot_be_exported_is_in_one_error():
    net = sym.linalg.syevd(sym.dot(scaled_rows(), scaled_rows(), transpose_b=True), name="eigen")
    with pytest.raises(mx.MXNetError, match=r"Custom 'export_scaled_rows' \(in 'mine'\); _linalg_syevd \(in 'eigen'\)"):
        export(net, {}, {"x": ("N", 2)})


def test_a_converter_for_a_custom_operator():
    @mx.onnx.register_converter("export_scaled_rows")
    def convert(node):
        assert node.input_shapes == ((None, None),)
        return [
            helper.make_node("Constant", [], ["factor"], value_float=float(node.attrs["factor"])),
            helper.make_node("Mul", [node.inputs[0], "factor"], ["scaled"]),
            helper.make_node("Concat", ["scaled", "scaled"], node.outputs, axis=1),
        ]

    model = export(scaled_rows().mean(axis=1), {}, {"x": ("N", "C")})
    assert dims(model.graph.output[0]) == ["N"]
    np.testing.assert_allclose(run(model, x=(x := random(3, 5)))[0], x.mean(1) * 3, atol=1e-6)


def test_a_converter_may_replace_ours_in_a_domain_of_its_own():
    @mx.onnx.register_converter("erf", domains={"com.example": 2})
    def convert(node):
        return (
            [helper.make_node("FastErf", node.inputs, node.outputs, domain="com.example")] if node.name == "a" else None
        )

    model = export(sym.erf(sym.erf(sym.var("x"), name="a"), name="b"), {}, {"x": (2,)})
    assert [node.op_type for node in model.graph.node] == ["FastErf", "Erf"]
    assert {x.domain: x.version for x in model.opset_import}["com.example"] == 2


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (lambda node: "Relu", "list of onnx.NodeProto"),
        (lambda node: [], "does not write"),
        (lambda node: [helper.make_node("Relu", ["y"], node.outputs)], "reads 'y'"),
        (lambda node: [helper.make_node("Rellu", node.inputs, node.outputs)], "invalid node"),
    ],
)
def test_a_faulty_converter_is_explained(nodes, message):
    mx.onnx.register_converter("export_scaled_rows")(nodes)
    with pytest.raises(mx.MXNetError, match=f"'mine'.*{message}"):
        export(scaled_rows(), {}, {"x": (1, 2)})


@opsets
def test_an_imported_operator_keeps_its_meaning(opset):
    source = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["" : 11]>
        graph (float[N, 3, 4] x) => (float[N, 12] y) <int64[1] first = {0}, int64[1] rest = {-1}> {
            soft = Softmax <axis = 1> (x)
            active = Selu (soft)
            shape = Shape (x)
            batch = Gather (shape, first)
            sizes = Concat <axis = 0> (batch, rest)
            y = Reshape (active, sizes)
        }""")
    net, args, states = mx.onnx.import_model(source)
    model = export(net, args | states, {}, opset=opset, outputs=["y"])
    kinds = [node.op_type for node in model.graph.node]
    assert ("Softmax" in kinds, "Selu" in kinds, dims(model.graph.output[0])) == (opset == 11, True, ["N", 12])
    np.testing.assert_allclose(run(model, x=(x := random(2, 3, 4)))[0], run(source, x=x)[0], rtol=1e-5)


@pytest.mark.parametrize(("source", "target"), [(11, 21), (21, 11)])
def test_imported_operators_stay_whole_across_opsets(source, target):
    original = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : {source}]>
        graph (float[N, 3, 4] x, int64[K] at) => (float[N, K, 4] y) {{
            rows = Gather <axis = 1> (x, at)
            y = Softmax <axis = 2> (rows)
        }}""")
    model = export(mx.onnx.import_model(original)[0], {}, {}, opset=target)
    assert [node.op_type for node in model.graph.node] == ["Gather", "Softmax"]
    inputs = {"x": random(2, 3, 4), "at": np.array([-1, 0])}
    np.testing.assert_allclose(run(model, **inputs)[0], run(original, **inputs)[0], rtol=1e-5)


def test_large_weights_go_to_a_second_file(tmp_path):
    path, x = tmp_path / "net.onnx", random(2, 5)
    for _ in range(2):  # The weights of the model that is replaced go too.
        net, params = classifier()
        write(export(net, params, {"data": ("N", 5)}), path, most_bytes=1000)
        assert path.stat().st_size < 2000
        assert len(list(tmp_path.iterdir())) == 2
        np.testing.assert_allclose(run(path, data=x)[0], classified(params, x), atol=1e-5)


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(b"old")
    with pytest.raises(mx.MXNetError):
        mx.onnx.export_model(scaled_rows(), {}, [(1, 2)], onnx_file_path=path)
    assert path.read_bytes() == b"old"
