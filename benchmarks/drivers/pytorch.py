"""The training steps of `mxnet_api.py` in PyTorch, from the same weights.

COMPILED=1 adds `torch.compile`, and DEVICE=cuda moves them to a GPU.
"""

from __future__ import annotations

import importlib
import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from drivers.workloads import CHECKED_STEPS, CLASSES, HIDDEN, LAYERS, SGD, WORDS, Started, batches, seeded

torch: Any = importlib.import_module("torch")
F = torch.nn.functional
DEVICE = torch.device(os.environ.get("DEVICE", "cpu"))
torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True


class Network:
    """The networks are functions, whose first call makes the weights that they ask for, by MXNet's names."""

    def __init__(self) -> None:
        self.weights: dict[str, Any] = {}
        self.statistics: dict[str, Any] = {}
        self.recurrent: Any = None

    def weight(self, name: str, *shape: int) -> Any:
        if name not in self.weights:
            self.weights[name] = placed(seeded(name, shape)).requires_grad_()
        return self.weights[name]

    def dense(self, x: Any, units: int, name: str) -> Any:
        x = x.flatten(1)
        return F.linear(x, self.weight(f"{name}_weight", units, x.shape[1]), self.weight(f"{name}_bias", units))

    def conv_norm(self, x: Any, name: str, filters: int, size: int = 3, stride: int = 1) -> Any:
        x = F.conv2d(x, self.weight(f"{name}_weight", filters, x.shape[1], size, size), None, stride, size // 2)
        if name not in self.statistics:
            self.statistics[name] = torch.zeros(filters, device=DEVICE), torch.ones(filters, device=DEVICE)
        scale, shift = self.weight(f"{name}_norm_gamma", filters), self.weight(f"{name}_norm_beta", filters)
        return F.batch_norm(x, *self.statistics[name], scale, shift, training=True)

    def mlp(self, x: Any) -> Any:
        return self.dense(self.dense(self.dense(x, 512, "fc1").relu_(), 256, "fc2").relu_(), CLASSES, "fc3")

    def lenet(self, x: Any) -> Any:
        for filters in (20, 50):
            weight = self.weight(f"conv{filters}_weight", filters, x.shape[1], 5, 5)
            x = F.max_pool2d(F.conv2d(x, weight, self.weight(f"conv{filters}_bias", filters)).tanh_(), 2)
        return self.dense(self.dense(x, 500, "fc1").tanh_(), CLASSES, "fc2")

    def resnet20(self, x: Any) -> Any:
        x = self.conv_norm(x, "stem", 16).relu_()
        for filters, block in itertools.product((16, 32, 64), range(3)):
            name, stride = f"block{filters}_{block}", 2 if filters > 16 and block == 0 else 1
            y = self.conv_norm(self.conv_norm(x, f"{name}a", filters, stride=stride).relu_(), f"{name}b", filters)
            x = y.add_(x if stride == 1 else self.conv_norm(x, f"{name}_shortcut", filters, 1, stride)).relu_()
        return self.dense(F.adaptive_avg_pool2d(x, 1), CLASSES, "fc")

    def lstm(self, words: Any) -> Any:
        if self.recurrent is None:
            self.recurrent = torch.nn.LSTM(HIDDEN, HIDDEN, LAYERS, device=DEVICE)
            # MXNet has them in one array: all matrices, then all biases.
            parts = sorted(self.recurrent.parameters(), key=lambda part: -part.ndim)
            packed = placed(seeded("lstm_parameters", [sum(part.numel() for part in parts)]))
            torch.nn.utils.vector_to_parameters(packed, parts)
            self.weights |= {f"lstm_parameters{i}": part for i, part in enumerate(parts)}
        x, _ = self.recurrent(F.embedding(words.T, self.weight("embedding_weight", WORDS, HIDDEN)))
        return self.dense(x.reshape(-1, HIDDEN), WORDS, "fc")


def placed(array: Any) -> Any:
    """A tensor on the device, and channels-last if it is an image."""
    x = torch.from_numpy(array)
    return x.to(DEVICE, memory_format=torch.channels_last) if x.ndim == 4 else x.to(DEVICE)


def compiled_if_asked(function: Any) -> Any:
    return torch.compile(function) if os.environ.get("COMPILED") == "1" else function


def training(network: str, shape: Sequence[int]) -> Started:
    # The timed call gives logits and takes labels ready-made, which spares PyTorch work that the others do.
    all_batches = [
        (data.astype(np.int64) if network == "lstm" else data, labels.T.ravel().astype(np.int64))
        for data, labels in batches(network, shape)
    ]
    owner, endless = Network(), itertools.cycle(all_batches)
    forward = getattr(owner, network)
    forward(placed(all_batches[0][0]))

    def scores_and_loss(x: Any, labels: Any) -> Any:
        scores = forward(x)
        return scores.detach(), F.cross_entropy(scores, labels, reduction="sum") / shape[0]

    run = compiled_if_asked(scores_and_loss)
    settings = {"lr": SGD["learning_rate"], "momentum": SGD["momentum"], "weight_decay": SGD["wd"]}
    optimizer = torch.optim.SGD(owner.weights.values(), fused=True, **settings)

    def step() -> Any:
        data, labels = next(endless)
        optimizer.zero_grad()
        scores, loss = run(placed(data), placed(labels))
        loss.backward()
        optimizer.step()
        return scores.cpu().numpy()

    def all_weights() -> Any:
        return np.concatenate([owner.weights[name].detach().cpu().numpy().ravel() for name in sorted(owner.weights)])

    before = all_weights()
    outputs = np.stack([torch.from_numpy(step()).softmax(1).numpy() for _ in range(CHECKED_STEPS)])
    return {"output": outputs, "update": all_weights() - before}, step
