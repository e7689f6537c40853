"""Have MXNet 1.9.1 quantize a small network in several ways, for tests/quantization. Run it with MXNet's Python."""

from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.contrib import quantization

DESTINATION = Path(__file__).parents[1] / "tests" / "quantization" / "mxnet_checkpoints.npz"
WAYS = {
    "fused": (quantization.quantize_model_mkldnn, {}),
    "fused_by_channel": (quantization.quantize_model_mkldnn, {"quantize_granularity": "channel-wise"}),
    "fused_uncalibrated": (quantization.quantize_model_mkldnn, {"calib_mode": "none", "quantized_dtype": "int8"}),
    "plain": (quantization.quantize_model, {}),
}


def network():
    def unit(x, name, **settings):
        x = mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=4, name=name, **settings)
        return mx.sym.BatchNorm(x, fix_gamma=False, name=f"{name}_norm")

    x = mx.sym.Activation(unit(mx.sym.var("data"), "conv1", no_bias=True), "relu")
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2))
    side = mx.sym.Activation(mx.sym.Convolution(x, kernel=(1, 1), num_filter=4, name="conv2"), "relu")
    x = mx.sym.concat(side, mx.sym.Activation(x + unit(x, "conv3"), "relu"))
    x = mx.sym.Flatten(mx.sym.Pooling(x, pool_type="avg", global_pool=True, kernel=(1, 1)))
    x = mx.sym.Activation(mx.sym.FullyConnected(x, num_hidden=12, name="hidden"), "relu")
    return mx.sym.FullyConnected(x, num_hidden=5, name="fc")


def main():
    random, symbol = np.random.RandomState(0), network()
    x = random.randn(8, 3, 6, 6).astype(np.float32)
    shapes, _, state_shapes = symbol.infer_shape(data=x.shape)
    arguments = {n: mx.nd.array(random.randn(*s) / 2) for n, s in zip(symbol.list_arguments()[1:], shapes[1:])}  # noqa: B905
    states = {n: mx.nd.array(random.rand(*s) + 0.5) for n, s in zip(symbol.list_auxiliary_states(), state_shapes)}  # noqa: B905

    def run(symbol, arguments, states):
        executor = symbol.bind(mx.cpu(), {**arguments, "data": mx.nd.array(x)}, grad_req="null", aux_states=states)
        return executor.forward()[0].asnumpy()

    recorded = {"x": x, "float": run(symbol, arguments, states)}
    for way, (quantize, options) in WAYS.items():
        options = {"calib_mode": "naive", "quantized_dtype": "auto", "quantize_mode": "full", **options}
        data = mx.io.NDArrayIter(x, None, len(x))
        result = quantize(symbol, arguments, states, label_names=None, calib_data=data, **options)
        recorded[f"{way}/graph"] = np.frombuffer(result[0].tojson().encode(), np.uint8)
        recorded.update({f"{way}/params/{name}": y.asnumpy() for name, y in {**result[1], **result[2]}.items()})
        if way.startswith("fused"):  # On a CPU, MXNet cannot run its plain convolution on int8.
            recorded[f"{way}/output"] = run(*result)
    np.savez_compressed(DESTINATION, **recorded)


if __name__ == "__main__":
    main()
