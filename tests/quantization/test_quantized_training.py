"""Training with fake-quantize nodes, and converting the result."""

import numpy as np
import onnx
import pytest

import graphc as mx
from graphc.quantization import convert, prepare
from onnx_models import normal, parse
from quantized_models import error, images, in_onnx_runtime, integer_weights, kinds, residual_network


def test_fake_quantize_follows_the_batches_and_passes_the_gradient_inside_its_range():
    state, head = mx.nd.zeros(3), np.float32([1, 2, 3, 4])
    x = mx.nd.array([-1, 0.123, 1, 4.1])
    np.testing.assert_array_equal(mx.nd.contrib.fake_quantize(x, state).asnumpy(), x.asnumpy())
    with mx.autograd.record():
        first = mx.nd.contrib.fake_quantize(x, state, momentum=0.25)
    np.testing.assert_allclose(first.asnumpy(), [-1, 0.12, 1, 4.1], rtol=1e-6)  # The step is 5.1 / 255.

    x = mx.nd.array([-7 / 3, 0.123, 1, 12.3 - 4.1 / 3 - 1.9 / 0.75])
    x.attach_grad()
    with mx.autograd.record():
        second = mx.nd.contrib.fake_quantize(x, state, momentum=0.25)
    second.backward(mx.nd.array(head))
    low, high = 0.25 * np.array([-1, 4.1]) + 0.75 * x.asnumpy()[[0, 3]]
    np.testing.assert_allclose(state.asnumpy(), [low, high, 2], rtol=1e-6)
    np.testing.assert_allclose(second.asnumpy(), x.asnumpy().clip(low, high), atol=(high - low) / 510)
    np.testing.assert_array_equal(x.grad.asnumpy(), [0, 2, 3, 0])


def test_fake_quantize_weight():
    weight = mx.nd.array([[4, 1.4, -2.6], [0, 0, 0], [0.1, -0.4, 0.26]])
    weight.attach_grad()
    with mx.autograd.record():
        rounded = mx.nd.contrib.fake_quantize_weight(weight, bits=3)
    rounded.backward(weight)
    np.testing.assert_allclose(rounded.asnumpy(), [[4, 1, -3], [0, 0, 0], [0.1, -0.4, 0.3]], rtol=1e-6)
    np.testing.assert_array_equal(weight.grad.asnumpy(), weight.asnumpy())
    whole = mx.nd.contrib.fake_quantize_weight(weight, bits=3, axis=None)
    np.testing.assert_array_equal(whole.asnumpy(), [[4, 1, -3], [0, 0, 0], [0, 0, 0]])


@pytest.mark.slow("it compiles the training step of a convolutional network")
def test_the_converted_model_computes_what_the_module_learned(tmp_path):
    mx.random.seed(0)
    x = images(64)
    labels = x.mean((2, 3)).argmax(1)
    symbol = prepare(mx.sym.SoftmaxOutput(residual_network().symbol, name="softmax"), weight_bits=3, momentum=0.9)
    module, data = mx.mod.Module(symbol), mx.io.NDArrayIter(x, labels, 16)
    module.fit(
        data, num_epoch=25, initializer=mx.init.Xavier(), optimizer="adam", optimizer_params={"learning_rate": 0.02}
    )
    arguments, states = module.get_params()
    quantized = convert(mx.Model(symbol, arguments | states))
    assert not [kind for kind in kinds(quantized) if "fake" in kind or kind == "BatchNorm"]
    assert {np.abs(x).max() for x in integer_weights(quantized).values()} == {4}
    found = in_onnx_runtime(quantized, tmp_path, data=x)
    assert error(found, module.predict(data).asnumpy()) < 0.02
    assert np.mean(found.argmax(1) == labels) > 0.85


@pytest.mark.slow("it compiles a training step")
def test_a_block_learns_to_do_with_few_levels(tmp_path):
    mx.random.seed(0)
    x = mx.nd.array(images(32)[:, 0, 0])
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(32, "relu"), mx.gluon.nn.Dense(2))
    net.initialize(mx.init.Xavier())
    prepared = prepare(net, weight_bits=2)  # The shapes of its weights are still unknown.
    trainer, target = mx.gluon.Trainer(prepared.collect_params(), "adam"), x[:, :2]
    for step in range(100):
        trainer.set_learning_rate(0.03 * 0.95**step)  # At a constant rate, weights go on hopping between levels.
        with mx.autograd.record():
            loss = (prepared(x) - target).square()
        loss.backward()
        trainer.step(32)
    assert prepared.params[net[0].weight.name] is net[0].weight
    found = in_onnx_runtime(convert(prepared), tmp_path, data=x.asnumpy())
    assert error(found, prepared(x).asnumpy()) < 0.01
    assert error(found, target.asnumpy()) < min(0.2, error(net(x).asnumpy(), target.asnumpy()))


@pytest.mark.slow("it compiles a training step")
def test_an_imported_model_is_fine_tuned(tmp_path):
    text = "g (float[N, 8] x) => (float[N, 3] y) { h = Gemm<transB=1>(x, a, b) r = Relu(h) y = MatMul(r, c) }"
    onnx.save(parse(text, a=normal(16, 8) / 3, b=normal(16), c=normal(16, 3) / 4), tmp_path / "float.onnx")
    model, x = mx.load(tmp_path / "float.onnx"), normal(64, 8, seed=1)
    target, prepared = in_onnx_runtime(model, tmp_path, x=x), prepare(model, weight_bits=3)

    def error_after(epochs):
        module = mx.mod.Module(mx.sym.LinearRegressionOutput(prepared.symbol, name="fit"), ["x"], ["fit_label"])
        start = {"arg_params": prepared.arg_params, "aux_params": prepared.aux_params}
        module.fit(
            mx.io.NDArrayIter({"x": x}, {"fit_label": target}, 64),
            eval_metric="mse",
            num_epoch=epochs,
            optimizer_params={"learning_rate": 0.05},
            **start,
        )
        arguments, states = module.get_params()
        return error(in_onnx_runtime(convert(mx.Model(prepared.symbol, arguments | states)), tmp_path, x=x), target)

    assert error_after(60) < 0.8 * error_after(1)


def test_steps_out_of_order():
    model = residual_network()
    with pytest.raises(ValueError, match="make one with prepare"):
        convert(model)
    with pytest.raises(ValueError, match="'data_range' is empty; train"):
        convert(prepare(model))
    with pytest.raises(ValueError, match="lack 'data_range'"):
        convert(mx.Model(prepare(model.symbol), model.params))
    with pytest.raises(ValueError, match="fake-quantize nodes already"):
        prepare(prepare(model))
    with pytest.raises(ValueError, match="sets 'observer'"):
        prepare(model, layers={"fc": {"observer": "mse"}})
