"""Imported graphs: opsets, shape arithmetic, control flow, functions, and life as an ordinary Symbol."""

import json

import numpy as np
import onnx
import pytest

import graphc as mx
from graphc._program import build
from graphc.onnx import backend
from onnx_models import array, assert_same, check, normal, parse, reference

TRUE, FALSE = np.array(True), np.array(False)


@pytest.fixture
def programs(monkeypatch):
    """The Programs that get compiled."""
    built, original = [], build.build_program
    monkeypatch.setattr(build, "build_program", lambda *args: built.append(original(*args)) or built[-1])
    return built


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, (1,))])
def test_softmax_has_the_meaning_of_its_opset(opset, axes):
    model = parse("g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }", opset)
    np.testing.assert_allclose(backend.run_model(model, [normal(2, 3, 4)])["y"].sum(axes), 1, rtol=1e-5)


def test_shape_arithmetic_stays_symbolic(programs):
    model = parse("""g (float[N,T,6] x) => (float[N,2,T,3] y, int64[T] steps, float[N,T] ones)
        <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] two = {2}, int64[2] heads = {2, -1},
         int64[2] open = {-1, -1}> {
        shape = Shape(x)
        lead = Slice(shape, first, two)
        target = Concat<axis=0>(lead, heads)
        split = Reshape(x, target)
        y = Transpose<perm=[0,2,1,3]>(split)
        length = Gather(shape, one)
        steps = Range(zero, length, one)
        unset = Equal(lead, open)
        size = Where(unset, heads, lead)
        unit = Constant<value_float=1.0>()
        ones = Expand(unit, size)
    }""")
    check(model, *({"x": normal(n, t, 6)} for n, t in [(2, 3), (3, 5), (4, 9), (7, 2), (1, 11)]))
    assert len(programs) <= 3  # The first sizes, all sizes, and the executor's.


def test_a_shape_may_be_an_input():
    model = parse("g (float[12] x, int64[2] s) => (float[A,B] y) { t = Abs(s) y = Reshape(x, t) }")
    check(model, *({"x": normal(12), "s": np.array(s)} for s in ([3, 4], [-2, 6], [3, 4])))


def test_a_size_that_only_concrete_shapes_tell_is_still_right():
    model = parse("""g (float[N] x, int64[1] s) => (float[A,B] y, float[C] z)
        <int64[6] rows = {1, 1, 2, 3, 2, 5}, int64[1] rest = {-1}> {
        n = Shape(x)
        chosen = Gather(rows, n)
        target = Concat<axis=0>(chosen, rest)
        y = Reshape(x, target)
        size = Abs(s)
        z = ConstantOfShape(size)
    }""")
    check(model, *({"x": normal(n), "s": np.array([7])} for n in (2, 3, 4, 5)))


def test_one_program_serves_many_counts(programs):
    model = parse("g (float[9] x) => (int64[1,K] y) { r = Relu(x) y = NonZero(r) }")
    prepared = backend.prepare(model)
    for count in 2, 3, 7, 5, 9, 0:
        x = (np.arange(9) < count).astype(np.float32)
        np.testing.assert_array_equal(prepared.run(x)[0], [np.arange(count)])
    assert len(programs) <= 4  # The counter, the first count, all counts, and none.


def test_scalars_and_empty_tensors_keep_their_shapes():
    model = parse("g (float s, float[0,3] e) => (float t, float[0,3] f) { t = Neg(s) f = Add(e, s) }")
    check(model, {"s": np.array(2, np.float32), "e": normal(0, 3)})
    symbol = mx.onnx.import_model(model)[0]
    assert [x.shape for x in symbol.simple_bind(mx.cpu(), "null").forward()] == [(), (0, 3)]


@pytest.mark.parametrize("other", ["Neg(x)", "Concat<axis=0>(x, x)"])
def test_if_follows_its_condition_whatever_the_shapes(other):
    model = parse(f"""g (bool c, float[3] x) => (float[K] y) {{
        y = If(c) <then_branch = a () => (float[K] p) {{ p = Exp(x) }},
                   else_branch = b () => (float[K] q) {{ q = {other} }}>
    }}""")
    check(model, *({"c": c, "x": normal(3)} for c in (TRUE, FALSE, TRUE)))


DOUBLING = """g (int64 most, bool go, float[2] x, float limit) => ({outputs}) {{
    {names} = Loop(most, go, x) <body = b (int64 i, bool c, float[2] h) => (bool more, float[2] new{row}) {{
        new = Add(h, h)
        top = ReduceMax<keepdims=0>(new)
        more = Less(top, limit)
    }}>
}}"""


@pytest.mark.parametrize("stacks", [False, True])
def test_a_loop_stops_where_its_data_says(stacks):
    parts = ("float[2] y, float[K] tops", "y, tops", ", float top") if stacks else ("float[2] y", "y", "")
    model = parse(DOUBLING.format(**dict(zip(("outputs", "names", "row"), parts, strict=True))))
    x, settings = np.array([1, -1], np.float32), [(2**63 - 1, TRUE, 100), (3, TRUE, 100), (9, FALSE, 9), (9, TRUE, 9)]
    check(model, *({"most": np.array(m), "go": go, "x": x, "limit": np.array(n, np.float32)} for m, go, n in settings))


def test_a_loop_has_a_gradient():
    symbol = mx.onnx.import_model(parse(DOUBLING.format(outputs="float[2] y", names="y", row="")))[0]
    args = {"most": array(50), "go": array(TRUE), "x": mx.nd.ones(2), "limit": array(np.float32(20))}
    executor = symbol.bind(mx.cpu(), args, {"x": mx.nd.zeros(2)})
    executor.forward(is_train=True)
    executor.backward(mx.nd.ones(2))
    np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), [32, 32])


def test_a_loop_whose_carry_grows_is_unrolled():
    model = parse("""g (int64 n, float[2] x) => (float[K] y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[A] h) => (bool more, float[B] new) {
            more = Identity(c)
            new = Concat<axis=0>(h, x)
        }>
    }""")
    check(model, *({"n": np.array(n), "x": normal(2)} for n in (3, 0, 1)))


def test_scan_takes_axes_and_directions():
    text = """g (float[2] h, float[2,T] x) => (float[2] last, float[2,T] all) {
        last, all = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] s, float[2] item) => (float[2] new, float[2] row) {
                scaled = Mul(s, w)
                new = Add(scaled, item)
                row = Tanh(new)
            }>
    }"""
    check(parse(text, w=normal(2, seed=1)), *({"h": normal(2), "x": normal(2, t)} for t in (4, 6)))


def test_functions_nest_and_pass_attributes_on():
    text = """g (float[4] x) => (float[4] y) { t = local.Outer<slope=0.5>(x) y = local.Outer(t) }
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Outer <slope: float = 0.25> (a) => (b) { t = local.Inner<rate: float = @slope>(a) b = Add(t, a) }
    <domain: "local", opset_import: ["": 17]>
    Inner <rate> (a) => (b) { b = LeakyRelu<alpha: float = @rate>(a) }"""
    (y,) = backend.run_model(parse(text, domains=', "local": 1'), [np.array([1, -1, 2, -2], np.float32)])
    np.testing.assert_allclose(y, [4, -1.875, 8, -3.75])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams_are_weighted_as_onnx_runtime_does(mode):
    model = parse(f"""g (int64[N,T] x) => (float[N,5] y) {{
        y = TfIdfVectorizer<mode="{mode}", min_gram_length=1, max_gram_length=3, max_skip_count=2,
            pool_int64s=[0,2, 1,1,2,0, 0,1,2], ngram_counts=[0,2,6], ngram_indexes=[3,0,4,1,2],
            weights=[0.5,2.0,3.0,0.25,7.0]>(x)
    }}""")
    check(model, *({"x": np.random.default_rng(0).integers(3, size=shape)} for shape in [(2, 20), (3, 2)]))


def test_nodes_need_not_be_sorted():
    check(parse("g (float[2] x) => (float[2] y) { y = Neg(t) t = Exp(x) }"), {"x": normal(2)})


def classifier(training=0):
    text = f"""g (float[N,2,3,3] x) => (float[N,2] scores) <int64[2] flat = {{0, -1}}> {{
        c = Conv(x, kernel)
        n = BatchNormalization<training_mode={training}>(c, scale, shift, mean, variance)
        r = Relu(n)
        f = Reshape(r, flat)
        scores = MatMul(f, dense)
    }}"""
    ones, zeros = np.ones(4, np.float32), np.zeros(4, np.float32)
    weights = {"kernel": normal(4, 2, 2, 2), "dense": normal(16, 2) / 10}
    model = parse(text, scale=ones, shift=zeros, mean=zeros, variance=ones, **weights)
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    return model


def test_parameters_are_sorted_by_role():
    symbol, args, aux = mx.contrib.onnx.import_model(classifier())
    assert symbol.list_arguments() == ["input.1", "kernel", "scale", "shift", "dense"] == ["input.1", *args]
    assert symbol.list_auxiliary_states() == ["mean", "variance"] == list(aux)
    assert symbol.infer_shape(**{"input.1": (5, 2, 3, 3)})[1] == [(5, 2)]
    assert symbol.infer_type()[1] == [np.float32]
    assert mx.contrib.onnx.get_model_metadata(classifier()) == {
        "input_tensor_data": [("input.1", (0, 2, 3, 3))],
        "output_tensor_data": [("scores", (0, 2))],
    }


def test_settings_and_tables_are_not_trained():
    text = "g (float[1,1,2,2] x) => (float[1,1,4,4] y, int64[300] z) { y = Resize(x, , scales) z = Neg(table) }"
    model = parse(text, scales=np.array([1, 1, 2, 2], np.float32), table=np.arange(300))
    symbol, args, aux = mx.onnx.import_model(model)
    assert (list(args), list(aux)) == ([], ["table"])
    assert symbol.infer_shape()[1] == [(1, 1, 4, 4), (300,)]
    check(model, {"x": normal(1, 1, 2, 2)})


@pytest.mark.parametrize("training", [0, 1])
def test_a_module_fine_tunes_it_under_a_new_head(tmp_path, training):
    symbol, args, aux = mx.onnx.import_model(classifier(training))
    features = symbol.get_internals()["f_output"]
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(features, num_hidden=2, name="head"), name="softmax")
    x = normal(64, 2, 3, 3) + 1
    data = mx.io.NDArrayIter({"input.1": x}, (x[:, 0].mean((1, 2)) > 1).astype(np.float32), 16)
    module = mx.mod.Module(net, data_names=["input.1"])
    del args["dense"]
    mx.random.seed(0)
    settings = {"optimizer": "adam", "optimizer_params": {"learning_rate": 0.03}, "num_epoch": 40}
    module.fit(data, arg_params=args, aux_params=aux, allow_missing=True, **settings)
    assert module.score(data, "acc")[0][1] > 0.9
    new_args, new_aux = module.get_params()
    assert np.abs(new_args["kernel"].asnumpy() - normal(4, 2, 2, 2)).max() > 0.01
    assert new_aux["mean"].asnumpy().any() == training
    module.save_checkpoint(str(tmp_path / "tuned"), 1)
    again = mx.mod.Module.load(str(tmp_path / "tuned"), 1, data_names=["input.1"])
    again.bind(data.provide_data, data.provide_label, for_training=False)
    np.testing.assert_allclose(again.predict(data).asnumpy(), module.predict(data).asnumpy(), atol=1e-6)


def test_its_gradient_agrees_with_finite_differences():
    symbol, args, aux = mx.onnx.import_model(classifier())
    executor = symbol.bind(
        mx.cpu(), args | {"input.1": array(normal(4, 2, 3, 3))}, {"kernel": mx.nd.zeros((4, 2, 2, 2))}, aux_states=aux
    )
    kernel, direction, weights = args["kernel"].asnumpy(), normal(4, 2, 2, 2, seed=1), normal(4, 2, seed=2)

    def loss(step):
        return (executor.forward(True, kernel=kernel + step * direction)[0].asnumpy() * weights).sum()

    slope = (loss(1e-3) - loss(-1e-3)) / 2e-3
    loss(0)
    executor.backward(array(weights))
    assert (executor.grad_dict["kernel"].asnumpy() * direction).sum() == pytest.approx(slope, rel=0.02)


def test_an_executor_reshapes():
    symbol, args, aux = mx.onnx.import_model(model := classifier())
    executor = symbol.simple_bind(mx.cpu(), "null", **{"input.1": (4, 2, 3, 3)})
    executor.copy_params_from(args, aux)
    feed = {"input.1": normal(3, 2, 3, 3)}
    (scores,) = executor.reshape(**{"input.1": (3, 2, 3, 3)}).forward(**feed)
    assert_same([scores.asnumpy()], reference(model, **feed))


def test_mxnet_operators_can_give_it_a_shape():
    symbol = mx.onnx.import_model(parse("g (float[6] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }"))[0]
    assert symbol(s=mx.sym.shape_array(mx.sym.var("like"))).infer_shape(like=(3, 2))[1] == [(3, 2)]


def stored_graph(**changes):
    """Version 1 of the stored form, which every later release must read."""
    record = {"version": 1, "opset": 13, "inputs": ["input"], "outputs": [0], "attributes": {"alpha": 0.5}} | changes
    value = {"dtype": "float32", "shape": [2], "base64": "AACAPwAAAMA="}
    literal = {"version": 1, "domain": "graphc", "opset": 1, "inputs": [], "outputs": ["float32"]}
    nodes = [
        ("_onnx_Literal", literal | {"attributes": {"value": value}}, []),
        ("_onnx_LeakyRelu", record, [[0, 0, 0]]),
    ]
    nodes = [{"op": op, "name": op, "attrs": {"onnx": json.dumps(text)}, "inputs": reads} for op, text, reads in nodes]
    return json.dumps({"nodes": nodes, "heads": [[1, 0, 0]], "attrs": {"mxnet_version": ["int", 10901]}})


def test_the_stored_form_is_read():
    np.testing.assert_array_equal(mx.sym.load_json(stored_graph()).eval()[0].asnumpy(), [1, -1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "upgrade graphc"),
        ({"outputs": [5]}, "damaged"),
        ({"inputs": 3}, "damaged"),
        ({"attributes": {"alpha": 0.5, "beta": 2}}, "beta=2 is not supported"),
    ],
)
def test_a_stored_form_that_is_not_understood_is_refused(changes, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.sym.load_json(stored_graph(**changes)).eval()


def test_inputs_that_do_not_fit_name_the_node():
    model = parse("g (float[A] a, float[B] b) => (float[A] total) { total = Add(a, b) }")
    with pytest.raises(mx.MXNetError, match=r"(?s)Add 'total'.*'a' float32 \(2,\), 'b' float32 \(3,\)"):
        backend.run_model(model, [normal(2), normal(3)])


def test_the_backend_runs_one_node_and_checks_its_inputs():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    np.testing.assert_array_equal(backend.run_node(node, [np.array([3]), np.array([1])])["c"], [2])
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
    with pytest.raises(mx.MXNetError, match="convert it to float32"):
        backend.run_model(classifier(), [np.zeros((1, 2, 3, 3))])
