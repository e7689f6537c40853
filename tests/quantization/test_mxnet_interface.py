"""`mx.contrib.quantization`, called as MXNet's scripts call it."""

import numpy as np
import pytest

import graphc as mx
from graphc.contrib import quantization
from quantized_models import error, images, in_onnx_runtime, integer_weights, kinds, residual_network, with_weights

X = images(16)
ROWS = X[:, 0, 0]


def as_model(symbol, arguments, states):
    return mx.Model(symbol, arguments | states)


@pytest.mark.parametrize(
    ("calib_mode", "dtype"),
    [
        ("none", "auto"),
        ("naive", "int8"),
        pytest.param("entropy", "uint8", marks=pytest.mark.slow("it searches each range")),
    ],
)
def test_quantize_model(calib_mode, dtype, tmp_path):
    model = residual_network()
    options = {"calib_mode": calib_mode, "quantized_dtype": dtype, "calib_data": mx.io.NDArrayIter(X, None, 4)}
    quantized = as_model(*quantization.quantize_model(model.symbol, model.arg_params, model.aux_params, **options))
    assert integer_weights(quantized).keys() == {"conv1_weight", "conv2_weight", "fc_weight"}
    assert ("DynamicQuantizeLinear" in kinds(quantized)) == (calib_mode == "none")
    assert len(set(quantized.params["fc_weight_scale"].asnumpy())) == 1
    assert error(*(in_onnx_runtime(x, tmp_path, data=X) for x in (quantized, model))) < 0.05


def perceptron():
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=16, name="hidden").relu()
    return with_weights(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=3, name="fc"), name="softmax"), data=(1, 8)
    )


@pytest.mark.slow("it compiles a quantized network")
def test_a_module_runs_the_checkpoint(tmp_path):
    model, data = perceptron(), mx.io.NDArrayIter(ROWS, np.zeros(16), 8)
    symbol = model.symbol.get_backend_symbol("MKLDNN_QUANTIZE")
    spoiled = mx.io.NDArrayIter(np.concatenate([ROWS, ROWS * np.nan]), np.zeros(32), 8)
    options = {"calib_mode": "naive", "calib_data": spoiled, "num_calib_examples": 10}
    with pytest.warns(UserWarning, match="no layer 'absent'"):
        result = quantization.quantize_model_mkldnn(
            symbol, model.params, {}, excluded_sym_names=["fc", "absent"], **options
        )
    assert integer_weights(as_model(*result)).keys() == {"hidden_weight"}
    mx.model.save_checkpoint(str(tmp_path / "q"), 0, *result)
    module = mx.mod.Module.load(str(tmp_path / "q"), 0)
    module.bind(data.provide_data, data.provide_label, for_training=False)
    assert error(module.predict(data).asnumpy(), in_onnx_runtime(model, tmp_path, data=ROWS)) < 0.02


@pytest.mark.slow("it compiles a monitored network")
def test_calibration_by_a_monitor(tmp_path):
    model = perceptron()
    symbol, _, states, collector = quantization.quantize_graph(model.symbol, model.params, {}, calib_mode="naive")
    with pytest.raises(ValueError, match="set_monitor_callback"):
        quantization.calib_graph(symbol, model.params, states, collector, "naive")
    module = mx.mod.Module(model.symbol)
    module.bind([("data", ROWS.shape)], for_training=False)
    module.set_params(model.params, {})
    module._exec_group.execs[0].set_monitor_callback(collector.collect, monitor_all=True)
    module.forward(mx.io.DataBatch([mx.nd.array(ROWS)]))
    assert collector.min_max_dict["hidden_data"] == (ROWS.min(), ROWS.max())
    quantized = as_model(*quantization.calib_graph(symbol, model.params, states, collector, "naive"))
    assert 0 < error(*(in_onnx_runtime(x, tmp_path, data=ROWS) for x in (quantized, model))) < 0.02


class Extremes:
    def __init__(self):
        self.min_max_dict = {}

    def collect(self, name, arr):
        self.min_max_dict[name] = arr.min().asscalar(), arr.max().asscalar()


@pytest.mark.parametrize("calib_mode", ["none", "naive", "customize"])
def test_quantize_net(calib_mode, tmp_path):
    mx.random.seed(0)
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(16, "relu", prefix="first_"), mx.gluon.nn.Dense(3, prefix="last_"))
    net.initialize(mx.init.Xavier())
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(ROWS, np.zeros(16)), 16)
    options = {"calib_mode": calib_mode, "exclude_layers_match": ["last"]}
    if calib_mode == "none":
        quantized = quantization.quantize_net(net, data_shapes=[mx.io.DataDesc("data", ROWS.shape)], **options)
    else:
        quantized = quantization.quantize_net_v2(net, calib_data=loader, LayerOutputCollector=Extremes(), **options)
    found = quantized(mx.nd.array(ROWS)).asnumpy()
    assert 0 < error(found, net(mx.nd.array(ROWS)).asnumpy()) < 0.03
    quantized.export(tmp_path / "q")
    assert integer_weights(mx.load(tmp_path / "q")).keys() == {"first_weight"}
    again = mx.gluon.SymbolBlock.imports(tmp_path / "q-symbol.json", "data", tmp_path / "q-0000.params")
    np.testing.assert_array_equal(again(mx.nd.array(ROWS)).asnumpy(), found)


@pytest.mark.parametrize(
    "options",
    [{}, {"calib_mode": "kl"}, {"quantized_dtype": "int4"}, {"excluded_sym_names": "fc"}, {"ctx": [mx.cpu()]}],
    ids=str,
)
def test_bad_arguments(options):
    model = perceptron()
    with pytest.raises(ValueError, match="calib_data is missing" if not options else "give one|lists of names"):
        quantization.quantize_model(model.symbol, model.params, {}, **options)
