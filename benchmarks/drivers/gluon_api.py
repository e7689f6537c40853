"""Gluon networks, for graphc and MXNet alike. MODE is "eager", "hybridized", or "module" to train their graph."""

from __future__ import annotations

import importlib
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from drivers.workloads import CHECKED_STEPS, CLASSES, HIDDEN, LAYERS, SGD, WORDS, Started, batches, seeded

mx: Any = importlib.import_module(os.environ["FRAMEWORK"])
nn = mx.gluon.nn


def series(*layers: Any) -> Any:
    network = nn.HybridSequential()
    network.add(*layers)
    return network


def mlp() -> Any:
    return series(nn.Dense(512, "relu"), nn.Dense(256, "relu"), nn.Dense(CLASSES))


def lenet() -> Any:
    stages = (layer for filters in (20, 50) for layer in (nn.Conv2D(filters, 5, activation="tanh"), nn.MaxPool2D()))
    return series(*stages, nn.Dense(500, "tanh"), nn.Dense(CLASSES))


def resnet20() -> Any:
    vision = mx.gluon.model_zoo.vision
    return vision.ResNetV1(vision.BasicBlockV1, [3, 3, 3], [16, 16, 32, 64], CLASSES, thumbnail=True)


def lstm() -> Any:
    recurrent = mx.gluon.rnn.LSTM(HIDDEN, LAYERS, layout="NTC")
    rows = nn.HybridLambda(lambda F, x: x.reshape((-1, HIDDEN)))
    return series(nn.Embedding(WORDS, HIDDEN), recurrent, rows, nn.Dense(WORDS))


NETWORKS = {"mlp": mlp, "lenet": lenet, "resnet20": resnet20, "lstm": lstm}
Stepper = tuple[Callable[[Any, Any], Any], Callable[[], dict[str, Any]]]
"""A function of data and labels that takes one step, and one that gives the weights by name."""


def with_trainer(net: Any, data: Any, labels: Any) -> Stepper:
    loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    for block in (net, loss):
        block.hybridize(os.environ["MODE"] == "hybridized")
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", SGD)

    def step(data: Any, labels: Any) -> Any:
        with mx.autograd.record():
            losses = loss(scores := net(data), labels)
        losses.backward()
        trainer.step(len(data))
        return scores

    return step, lambda: {name: parameter.data() for name, parameter in net.collect_params().items()}


def with_module(net: Any, data: Any, labels: Any) -> Stepper:
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"))
    module.bind([("data", data.shape)], [mx.io.DataDesc("softmax_label", labels.shape, layout="C")])
    values = {name: parameter.data() for name, parameter in net.collect_params().items()}
    module.set_params(values, values, allow_extra=True)
    module.init_optimizer(optimizer="sgd", optimizer_params=SGD)

    def step(data: Any, labels: Any) -> Any:
        module.forward_backward(mx.io.DataBatch([data], [labels]))
        module.update()
        return module.get_outputs()[0]

    return step, lambda: module.get_params()[0]


def training(network: str, shape: Sequence[int]) -> Started:
    all_batches = [(data, labels.ravel()) for data, labels in batches(network, shape)]
    first, net = [mx.nd.array(part) for part in all_batches[0]], NETWORKS[network]()
    net.initialize()
    net.infer_shape(first[0])
    before = {name: seeded(name, parameter.shape) for name, parameter in net.collect_params().items()}
    for name, parameter in net.collect_params().items():
        parameter._load_init(mx.nd.array(before[name]), None)
    take_step, weights = (with_module if os.environ["MODE"] == "module" else with_trainer)(net, *first)
    endless = itertools.cycle(all_batches)

    def step() -> None:
        take_step(*map(mx.nd.array, next(endless))).asnumpy()
        mx.nd.waitall()

    for _ in range(CHECKED_STEPS):
        step()
    learned = sorted((name, weight) for name, weight in weights().items() if "running" not in name)
    return {"update": np.concatenate([(weight.asnumpy() - before[name]).ravel() for name, weight in learned])}, step
