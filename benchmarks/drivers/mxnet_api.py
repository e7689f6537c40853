"""The driver of every engine with MXNet's API: graphc and MXNet run this same code. FRAMEWORK names the module."""

from __future__ import annotations

import functools
import importlib
import itertools
import os
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from drivers.workloads import CHECKED_STEPS, CLASSES, HIDDEN, LAYERS, SGD, WORDS, Started, batches, seeded

mx: Any = importlib.import_module(os.environ["FRAMEWORK"])


def seeded_parameters(symbol: Any, **inputs: Sequence[int]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The weights and the auxiliary states."""

    def fill(names: list[str], shapes: list[Sequence[int]]) -> dict[str, Any]:
        pairs = zip(names, shapes, strict=True)
        return {name: mx.nd.array(seeded(name, dims)) for name, dims in pairs if name not in inputs}

    arg_shapes, _, aux_shapes = symbol.infer_shape(**{name: tuple(shape) for name, shape in inputs.items()})
    return fill(symbol.list_arguments(), arg_shapes), fill(symbol.list_auxiliary_states(), aux_shapes)


@functools.cache
def load_symbol(graph: str) -> Any:
    """One symbol for all sizes, as in a server."""
    return mx.sym.load(graph)


def model_zoo_graph(model: str) -> Any:
    return mx.gluon.model_zoo.vision.get_model(model)(mx.sym.var("data")).tojson()


def inference(graph: str, shape: Sequence[int]) -> Started:
    symbol, images = load_symbol(graph), seeded("data", shape)
    weights, states = seeded_parameters(symbol, data=shape)
    data = mx.nd.zeros(tuple(shape))

    def step() -> Any:
        data[:] = images
        return executor.forward(is_train=False)[0].asnumpy()

    start = perf_counter()
    executor = symbol.bind(mx.cpu(), weights | {"data": data}, grad_req="null", aux_states=states)
    output = step()
    return {"output": output, "seconds_from_bind": perf_counter() - start}, step


def gradients(graph: str, shape: Sequence[int]) -> None:
    """One forward and one backward pass, for the gradients of all weights."""
    symbol = load_symbol(graph)
    requests = {name: "null" if name == "data" else "write" for name in symbol.list_arguments()}
    executor = symbol.simple_bind(mx.cpu(), grad_req=requests, data=tuple(shape))
    executor.backward(mx.nd.ones_like(executor.forward(is_train=True)[0]))


def training(network: str, shape: Sequence[int]) -> Started:
    all_batches, label = batches(network, shape), mx.sym.var("softmax_label")
    inputs = {"data": tuple(shape), "softmax_label": all_batches[0][1].shape}
    if network == "lstm":
        symbol = mx.sym.SoftmaxOutput(lstm(mx.sym.var("data"), shape[0]), label.transpose().reshape((-1,)))
    else:
        symbol = mx.sym.SoftmaxOutput(NETWORKS[network](mx.sym.var("data")), label)
    weights, states = seeded_parameters(symbol, **inputs)
    before = {name: weight.asnumpy() for name, weight in weights.items()}
    module = mx.mod.Module(symbol, context=mx.gpu() if os.environ.get("DEVICE") == "cuda" else mx.cpu())
    module.bind([("data", inputs["data"])], [("softmax_label", inputs["softmax_label"])])
    module.set_params(weights, states)
    module.init_optimizer(optimizer="sgd", optimizer_params=SGD)
    endless = itertools.cycle(all_batches)

    def step() -> Any:
        data, labels = next(endless)
        module.forward_backward(mx.io.DataBatch([mx.nd.array(data)], [mx.nd.array(labels)]))
        module.update()
        output = module.get_outputs()[0].asnumpy()
        mx.nd.waitall()
        return output

    outputs = np.stack([step() for _ in range(CHECKED_STEPS)])
    after, _ = module.get_params()
    update = np.concatenate([(after[name].asnumpy() - before[name]).ravel() for name in sorted(before)])
    return {"output": outputs, "update": update}, step


def dense(x: Any, units: int, name: str) -> Any:
    return mx.sym.FullyConnected(x, num_hidden=units, name=name)


def activation(x: Any, kind: str = "relu") -> Any:
    return mx.sym.Activation(x, act_type=kind)


def mlp(x: Any) -> Any:
    return dense(activation(dense(activation(dense(x, 512, "fc1")), 256, "fc2")), CLASSES, "fc3")


def lenet(x: Any) -> Any:
    for filters in (20, 50):
        x = activation(mx.sym.Convolution(x, kernel=(5, 5), num_filter=filters, name=f"conv{filters}"), "tanh")
        x = mx.sym.Pooling(x, pool_type="max", kernel=(2, 2), stride=(2, 2))
    return dense(activation(dense(x, 500, "fc1"), "tanh"), CLASSES, "fc2")


def conv_norm(x: Any, name: str, filters: int, size: int = 3, stride: int = 1) -> Any:
    window = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2, size // 2)}
    x = mx.sym.Convolution(x, num_filter=filters, no_bias=True, name=name, **window)
    return mx.sym.BatchNorm(x, fix_gamma=False, eps=1e-5, name=f"{name}_norm")


def resnet20(x: Any) -> Any:
    x = activation(conv_norm(x, "stem", 16))
    for filters, block in itertools.product((16, 32, 64), range(3)):
        name, stride = f"block{filters}_{block}", 2 if filters > 16 and block == 0 else 1
        y = conv_norm(activation(conv_norm(x, f"{name}a", filters, stride=stride)), f"{name}b", filters)
        x = activation(y + (x if stride == 1 else conv_norm(x, f"{name}_shortcut", filters, 1, stride)))
    return dense(mx.sym.Pooling(x, pool_type="avg", global_pool=True), CLASSES, "fc")


def lstm(words: Any, batch: int) -> Any:
    x = mx.sym.Embedding(words.transpose(), input_dim=WORDS, output_dim=HIDDEN, name="embedding")
    zeros = mx.sym.zeros((LAYERS, batch, HIDDEN))
    x = mx.sym.RNN(x, state=zeros, state_cell=zeros, state_size=HIDDEN, num_layers=LAYERS, mode="lstm", name="lstm")
    return dense(x.reshape((-1, HIDDEN)), WORDS, "fc")


NETWORKS = {"mlp": mlp, "lenet": lenet, "resnet20": resnet20}
