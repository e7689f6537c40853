import json

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphc as mx
import graphc_runtime
from graphc import gluon
from graphc.contrib import amp
from graphc.gluon import nn

BFLOAT16 = ml_dtypes.bfloat16
halves = pytest.mark.parametrize("half", [np.float16, BFLOAT16], ids=["float16", "bfloat16"])


@pytest.fixture(autouse=True)
def _in_float32_afterwards():
    yield
    amp.disable()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def rounded(x, half):
    return x.astype(half).astype(np.float32)


def classifier():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, name="hidden")
    net = mx.sym.BatchNorm(net, fix_gamma=False, name="norm").relu(name="relu")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="scores"), name="softmax")


def parameters_of(net, **shapes):
    args, _, aux = net.infer_shape(**shapes)
    named = zip(net.list_arguments(), args, strict=True), zip(net.list_auxiliary_states(), aux, strict=True)
    return [
        {name: mx.nd.array(abs(x) if "var" in name else x) for i, (name, shape) in enumerate(group)
         if name not in (*shapes, "softmax_label") for x in [normal(*shape, seed=i)]}
        for group in named
    ]  # fmt: skip


def dtypes_of(net):
    internals = net.get_internals()
    executor = internals.simple_bind(mx.cpu(), "null", data=(4, 5))
    return {name: np.dtype(x.dtype) for name, x in zip(internals.list_outputs(), executor.outputs, strict=True)}


def test_bfloat16_rounds_to_nearest_even_in_generated_code():
    upper = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    x = (upper | np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)).view(np.float32)
    narrow = mx.sym.Cast(mx.sym.var("x"), "bfloat16")
    got, back = mx.sym.Group([narrow, mx.sym.Cast(narrow, "float32")]).eval(x=mx.nd.array(x))
    with np.errstate(invalid="ignore"):
        want = rounded(x, BFLOAT16)
    np.testing.assert_array_equal(got.asnumpy().astype(np.float32), want)
    np.testing.assert_array_equal(back.asnumpy(), want)


def test_arrays_compute_in_bfloat16(eager_mode):
    a, b = (rounded(normal(4, 6, seed=seed), BFLOAT16) for seed in (0, 1))
    x, y = mx.nd.array(a, dtype="bfloat16"), mx.nd.array(b, dtype="bfloat16")
    x.attach_grad()
    with mx.autograd.record():
        result = x * y + x
    result.backward()
    assert result.dtype == x.grad.dtype == BFLOAT16
    np.testing.assert_array_equal(result.asnumpy(), (rounded(a * b, BFLOAT16) + a).astype(BFLOAT16))
    np.testing.assert_array_equal(x.grad.asnumpy(), (b + 1).astype(BFLOAT16))


@halves
def test_products_round_their_operands_and_accumulate_in_float32(half):
    x, w, head = abs(normal(5, 3000)), abs(normal(7, 3000, seed=1)), normal(5, 7, seed=2)
    net = amp.convert_symbol(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=7, no_bias=True, name="fc"), half)
    grad = mx.nd.zeros(w.shape)
    executor = net.bind(mx.cpu(), {"x": mx.nd.array(x), "fc_weight": mx.nd.array(w)}, {"fc_weight": grad})
    (out,) = executor.forward(is_train=True)
    executor.backward(mx.nd.array(head, dtype=half))
    x, w, head = (rounded(each, half).astype(np.float64) for each in (x, w, head))
    half_a_step = float(ml_dtypes.finfo(half).eps) * 0.51
    assert out.dtype == half
    np.testing.assert_allclose(out.asnumpy().astype(np.float64), x @ w.T, rtol=half_a_step)
    np.testing.assert_allclose(grad.asnumpy(), head.T @ x, rtol=half_a_step, atol=1e-6)


@halves
def test_the_pass_keeps_weights_and_sensitive_operators_in_float32(half):
    hidden = classifier().get_internals()["relu_output"]
    sensitive = [hidden.exp(name="exp"), hidden.sum(name="sum"), mx.sym.Activation(hidden, "softrelu", name="soft")]
    mixed = [mx.sym.elemwise_add(hidden, sensitive[0], name="mixed"), mx.sym.elemwise_add(hidden, hidden, name="alike")]
    net = mx.sym.Group([*sensitive, *mixed, hidden.argmax(axis=1, name="argmax"), mx.sym.SoftmaxOutput(hidden)])
    converted = amp.convert_symbol(net, half)
    assert (converted.list_inputs(), converted.list_outputs()) == (net.list_inputs(), net.list_outputs())
    narrow = {name for name, dtype in dtypes_of(converted).items() if dtype == half and "amp_" not in name}
    assert narrow == {"hidden_output", "norm_output", "relu_output", "alike_output"}
    assert amp.convert_symbol(converted, half).tojson(False) == converted.tojson(False)
    assert converted.tojson() == net.tojson()


def test_lists_and_exclusions_override_the_defaults():
    def narrow(**options):
        found = dtypes_of(amp.convert_symbol(classifier(), **options))
        return {name.removesuffix("_output") for name, dtype in found.items() if dtype == "f2" and "amp_" not in name}

    assert narrow(excluded_sym_names=["hidden"]) == {"scores"}
    assert narrow(target_dtype_ops=["Convolution"]) == set()
    assert narrow(fp32_ops=[*amp.list_fp32_ops("float16"), "BatchNorm"]) == {"hidden", "scores"}
    assert narrow(conditional_fp32_ops=[("FullyConnected", "num_hidden", ["3"])]) == {"hidden", "norm", "relu"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_dtype": "int8"}, "bfloat16"),
        ({"fp32_ops": ["softmx"]}, "did you mean 'softmax'"),
        ({"fp32_ops": ["relu"], "target_dtype_ops": ["relu"]}, "two lists"),
        ({"conditional_fp32_ops": [("Activation", "kind", ["relu"])]}, "one of its attributes"),
        ({"excluded_sym_names": ["hiden"]}, "did you mean 'hidden'"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        amp.convert_symbol(classifier(), **options)


def test_the_lists_share_out_real_operators():
    lists = amp.list_lp16_ops, amp.list_fp32_ops, amp.list_lp16_fp32_ops, amp.list_widest_type_cast
    names = [name for listing in lists for name in listing("bfloat16")]
    assert len(names) == len(set(names))
    amp.init(fp32_ops=names, target_precision_ops=[])  # Refuses unknown names.
    assert {"softmax", "_onnx_Softmax", "LayerNorm", "log", "mean"} < set(amp.list_fp32_ops("float16"))


@pytest.mark.slow("compiles a checkpoint in each dtype")
@halves
def test_convert_model_can_store_weights_in_16_bits(half, tmp_path):
    net, data = classifier(), normal(4, 5)
    args, aux = parameters_of(net, data=data.shape)
    want = mx.compile(mx.Model(net, args | aux), {"data": data.shape})(data=data)[0]
    converted, new_args, new_aux = amp.convert_model(net, args, aux, half, cast_optional_params=True)
    narrow = {name for name, x in (new_args | new_aux).items() if x.dtype == half}
    assert narrow == {"hidden_weight", "hidden_bias", "scores_weight", "scores_bias"}
    mx.model.save_checkpoint(tmp_path / "net", 0, converted, new_args, new_aux)
    module = mx.mod.Module.load(tmp_path / "net", 0)
    module.bind([("data", data.shape)], for_training=False)
    np.testing.assert_allclose(module.predict(data).asnumpy(), want, atol=10 * ml_dtypes.finfo(half).eps)


def imported_model(path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Relu", ["product"], ["positive"]),
        helper.make_node("Add", ["positive", "b"], ["sum"]),
        helper.make_node("Softmax", ["sum"], ["y"]),
    ]
    weights = [numpy_helper.from_array(normal(5, 30), "w"), numpy_helper.from_array(normal(30), "b")]
    x, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width])
        for name, width in (("x", 5), ("y", 30), ("positive", 30))
    )
    graph = helper.make_graph(nodes, "net", [x], outputs, weights)
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())
    return mx.load(path)


@halves
@pytest.mark.parametrize("cast_params", [False, True])
def test_a_model_keeps_its_interface_and_its_precision_in_every_format(half, cast_params, tmp_path):
    plain, x = imported_model(tmp_path / "plain.onnx"), normal(4, 5, seed=3)
    model = plain.with_mixed_precision(half, cast_params=cast_params)
    assert (model.inputs, model.outputs) == (plain.inputs, plain.outputs)
    assert model.params["w"].dtype == (half if cast_params else np.float32)
    positive = np.maximum(rounded(rounded(x, half) @ rounded(normal(5, 30), half), half), 0)
    weights = np.exp(positive + normal(30))

    model.save(tmp_path / "net-symbol.json")
    model.save(tmp_path / "net.onnx")
    ours = mx.compile(mx.load(tmp_path / "net-symbol.json"), {"x": x.shape})(x=x)
    theirs = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(["y", "positive"], {"x": x})
    # ONNX Runtime may skip the rounding between two float16 operators.
    for (y, hidden), tolerance in (ours, 1e-5), (theirs, 1e-2 if half == np.float16 else 1e-5):
        np.testing.assert_allclose(hidden, positive, rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(y, weights / weights.sum(1, keepdims=True), rtol=tolerance)


def block():
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Dense(8, in_units=5), nn.BatchNorm(in_channels=8), nn.Activation("relu"), nn.Dense(3, in_units=8))
    net.initialize(mx.init.Xavier())
    return net


def weights_of(net):
    return [p.data().asnumpy() for p in net.collect_params().values() if p.grad_req != "null"]


def gluon_step(net, trainer, weight=1.0):
    with mx.autograd.record():
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(mx.nd.array(normal(4, 5))), mx.nd.array([0, 1, 2, 0])) * weight
        if trainer._amp_loss_scaler is None:
            return loss.backward()
        with amp.scale_loss(loss, trainer) as scaled:
            return scaled.backward()


@pytest.mark.parametrize("hybridize", [False, True])
def test_loss_scaling_saves_gradients_that_float16_would_lose(hybridize):
    def changes(scales):
        net = block()
        net.hybridize(hybridize)
        before, trainer = weights_of(net), gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e8})
        if scales:
            amp.init_trainer(trainer, amp.LossScaler(2.0**24))
        gluon_step(net, trainer, weight=1e-8)
        trainer.step(4)
        return np.concatenate([(a - b).ravel() for a, b in zip(weights_of(net), before, strict=True)])

    want = changes(scales=False)
    amp.init()
    assert not changes(scales=False).any()
    np.testing.assert_allclose(changes(scales=True), want, atol=5e-3 * abs(want).max())


def test_a_trainer_skips_overflows_adapts_the_scale_and_saves_it(tmp_path):
    amp.init()
    net = block()
    trainer = gluon.Trainer(net.collect_params(), "adam")
    scaler, history = amp.init_trainer(trainer, amp.LossScaler(2.0**20, growth_interval=3)), []
    for _ in range(10):
        before, scale = weights_of(net), scaler.loss_scale
        gluon_step(net, trainer)
        trainer.step(4)
        history.append((scaler.loss_scale / scale, not np.array_equal(weights_of(net)[0], before[0])))
    skipped = history.index((1, True))
    assert skipped > 0
    assert history[: skipped + 3] == [(0.5, False)] * skipped + [(1, True), (1, True), (2, True)]
    assert trainer.optimizer.num_update == sum(moved for _, moved in history)

    trainer.save_states(tmp_path / "states")
    for loads_first in False, True:
        resumed = gluon.Trainer(net.collect_params(), "adam")
        if not loads_first:
            amp.init_trainer(resumed)
        resumed.load_states(tmp_path / "states")
        restored = amp.init_trainer(resumed) if loads_first else resumed._amp_loss_scaler
        assert (restored.loss_scale, restored._unskipped) == (scaler.loss_scale, scaler._unskipped)


def test_unscale_gives_the_true_gradients_and_the_same_step():
    def step(scales):
        net = block()
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        if scales:
            amp.init_trainer(trainer)
        gluon_step(net, trainer)
        if scales:
            amp.unscale(trainer)
        grad = net[0].weight.grad().asnumpy()
        trainer.step(4)
        return grad, net[0].weight.data().asnumpy()

    np.testing.assert_array_equal(step(scales=True), step(scales=False))


def test_a_loss_head_under_a_trainer_is_not_scaled():
    weight = gluon.Parameter("weight", shape=(1, 2), init="zeros")
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    amp.init_trainer(trainer)
    with mx.autograd.record():
        out = mx.nd.SoftmaxOutput(weight.data(), mx.nd.array([0]))
    with pytest.warns(UserWarning, match="unscaled"), amp.scale_loss(out, trainer) as scaled:
        scaled.backward()
    trainer.step(1)
    assert weight.data().asnumpy().tolist() == [[0.5, -0.5]]


@halves
def test_eager_calls_follow_the_lists(half):
    amp.init(half)
    x = mx.nd.array(normal(2, 3))
    y = mx.nd.FullyConnected(x, x, no_bias=True, num_hidden=2)
    results = y, y.relu(), y + y, y * 2, y.exp(), y.sum(), y + x[:, :2], x + x
    assert [np.dtype(result.dtype).itemsize for result in results] == [2, 2, 2, 2, 4, 4, 4, 4]
    y += x[:, :2]
    assert y.dtype == half
    wide = x.astype("float64")
    assert mx.nd.FullyConnected(wide, wide, no_bias=True, num_hidden=2).dtype == np.float64


@pytest.mark.parametrize("remove", [False, True])
def test_a_hybridized_block_exports_with_or_without_casts(remove, tmp_path):
    amp.init("bfloat16")
    net = block()
    net.hybridize()
    assert net(mx.nd.array(normal(4, 5))).dtype == BFLOAT16
    net.export(tmp_path / "net", remove_amp_cast=remove)
    nodes = json.loads((tmp_path / "net-symbol.json").read_text())["nodes"]
    assert any(node["op"] == "amp_cast" for node in nodes) != remove


@pytest.mark.slow("compiles a block in each dtype")
@halves
def test_convert_hybrid_block(half):
    net, data = block(), mx.nd.array(normal(4, 5))
    net.hybridize()
    want = net(data).asnumpy()
    got = amp.convert_hybrid_block(net, half, cast_optional_params=True)(data)
    assert (got.dtype, net[0].weight.data().dtype) == (half, np.float32)
    np.testing.assert_allclose(got.asnumpy().astype(np.float32), want, atol=4 * ml_dtypes.finfo(half).eps)


def test_a_block_trains_wholly_in_bfloat16():
    net = block()
    net.cast("bfloat16")
    net.initialize(force_reinit=True)
    before = weights_of(net)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1, "multi_precision": True})
    with mx.autograd.record():
        out = net(mx.nd.array(normal(4, 5), dtype="bfloat16"))
    out.backward()
    trainer.step(4)
    assert [x.dtype for x in weights_of(net)] == [BFLOAT16] * 2 + [np.float32] * 2 + [BFLOAT16] * 2
    np.testing.assert_array_equal(weights_of(net)[-1], before[-1] - 1)


def module_for(net, scaler=None, **options):
    module = mx.mod.Module(net)
    if scaler:
        amp.init_trainer(module, scaler)
    module.bind([("data", (4, 5))], [("softmax_label", (4,))], **options)
    module.set_params(*parameters_of(net, data=(4, 5)))
    module.init_optimizer()
    return module


BATCH = mx.io.DataBatch([mx.nd.array(normal(4, 5))], [mx.nd.array([0, 1, 2, 0])])


@pytest.mark.parametrize("out_grad", [False, True])
def test_a_module_scales_loss_heads_and_shows_true_gradients(out_grad):
    scores = classifier().get_internals()["scores_output"]
    net = mx.sym.SoftmaxOutput(scores, grad_scale=1e-8, out_grad=out_grad, name="softmax")

    def gradient(scaler=None):
        module = module_for(net, scaler, inputs_need_grad=True)
        module.forward(BATCH)
        module.backward([mx.nd.full((4, 3), 2)] if out_grad else None)
        return module.get_input_grads()[0].asnumpy()

    want = gradient()
    amp.init()
    assert not gradient().any()
    np.testing.assert_allclose(gradient(amp.LossScaler(2.0**24)), want, atol=1e-2 * abs(want).max())


def test_a_module_skips_an_overflow_and_resumes_with_its_scale(tmp_path):
    module = module_for(amp.convert_symbol(classifier()), scaler := amp.LossScaler(2.0**24))
    before = module.get_params()[0]["hidden_weight"].asnumpy()
    while np.array_equal(weight := module.get_params()[0]["hidden_weight"].asnumpy(), before) and scaler.loss_scale > 1:
        module.forward_backward(BATCH)
        module.update()
    assert np.isfinite(weight).all()
    assert 2**8 < scaler.loss_scale < 2**17
    module.save_checkpoint(tmp_path / "net", 1, save_optimizer_states=True, remove_amp_cast=False)
    resumed = mx.mod.Module.load(tmp_path / "net", 1, load_optimizer_states=True)
    restored = amp.init_trainer(resumed)
    resumed.bind(module.data_shapes, module.label_shapes)
    resumed.init_optimizer()
    assert restored.loss_scale == scaler.loss_scale


def test_convert_bucketing_module_converts_new_buckets_too():
    def generate(length):
        return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, flatten=False, name="fc"), ["data"], None

    module = mx.mod.BucketingModule(generate, 3)
    module.bind([("data", (2, 3, 5))], for_training=False)
    module.init_params()
    converted = amp.convert_bucketing_module(module, cast_optional_params=True)
    converted.bind([("data", (2, 3, 5))], for_training=False)
    batch = mx.io.DataBatch([mx.nd.array(normal(2, 2, 5))], bucket_key=2)
    for each in module, converted:
        each.forward(batch)
    assert converted.get_outputs()[0].dtype == np.float16
    np.testing.assert_allclose(converted.get_outputs()[0].asnumpy(), module.get_outputs()[0].asnumpy(), atol=1e-4)


@pytest.mark.slow("simulates many kernels")
@halves
def test_a_gpu_agrees_with_the_cpu(gpu, half):
    net, gradients = amp.convert_symbol(classifier(), half), []
    for ctx in mx.cpu(), mx.gpu():
        executor = net.simple_bind(ctx, data=(4, 5))
        executor.copy_params_from(*parameters_of(net, data=(4, 5)))
        executor.forward(is_train=True, data=normal(4, 5))
        executor.backward()
        gradients.append(executor.grad_dict["hidden_weight"].asnumpy())
    np.testing.assert_allclose(*gradients, atol=4 * ml_dtypes.finfo(half).eps * abs(gradients[0]).max())


@pytest.mark.slow("links a library")
@halves
def test_a_library_gives_the_results_of_the_jit(half, tmp_path):
    model, x = imported_model(tmp_path / "plain.onnx").with_mixed_precision(half, cast_params=True), normal(4, 5)
    compiled = mx.compile(model, {"x": x.shape})
    compiled.export_library(tmp_path / "libnet.so")
    np.testing.assert_array_equal(graphc_runtime.load(tmp_path / "libnet.so")(x=x), compiled(x=x))
