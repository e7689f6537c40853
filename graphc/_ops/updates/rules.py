"""The formulas of optimizers. Each returns the new weight, then the new state, all in one floating-point dtype.

Settings are Values, so they may be constants or arrive at run time. A bound that is switched off is infinite.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from graphc._ir import Value, prim

State: TypeAlias = Sequence[Value]
Settings: TypeAlias = Mapping[str, Value]
Rule: TypeAlias = Callable[[Value, Value, State, Settings], Sequence[Value]]


def _within(x: Value, bound: Value) -> Value:
    return prim.maximum(prim.minimum(x, bound), -bound)


def scaled(grad: Value, settings: Settings) -> Value:
    return _within(settings["rescale_grad"] * grad, settings["clip_gradient"])


def with_decay(grad: Value, weight: Value, settings: Settings) -> Value:
    return _within(settings["rescale_grad"] * grad + settings["wd"] * weight, settings["clip_gradient"])


def flushed(average: Value) -> Value:
    """Without gradients an average decays to a subnormal number and rounding keeps it there, which slows every step."""
    return prim.select(prim.absolute(average) < float(np.finfo(average.dtype).smallest_normal), 0, average)


def averaged(average: Value, sample: Value, keep: Value) -> Value:
    return flushed(keep * average + (1 - keep) * sample)


def new_moments(grad: Value, state: State, settings: Settings) -> tuple[Value, Value]:
    beta2 = settings["beta2"]
    return averaged(state[0], grad, settings["beta1"]), flushed(beta2 * state[1] + (1 - beta2) * grad * grad)


def sign(x: Value) -> Value:
    return prim.select(x > 0, 1, prim.select(x < 0, -1, x))  # 0 and NaN stay.


def sgd(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    """With a state, it has momentum."""
    decay, descent = settings["lr"] * settings["wd"], settings["lr"] * scaled(grad, settings)
    if not state:
        return [(1 - decay) * weight - descent]
    velocity = flushed(settings["momentum"] * state[0] - decay * weight - descent)
    return weight + velocity, velocity


def nesterov(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    descent = settings["lr"] * (scaled(grad, settings) + settings["wd"] * weight)
    velocity = flushed(settings["momentum"] * state[0] - descent)
    return weight + settings["momentum"] * velocity - descent, velocity


def mixed_nesterov(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    """The state's decay term is that of the new weight, as in MXNet's mixed-precision form."""
    moved, _ = nesterov(weight, grad, state, settings)
    return moved, nesterov(moved, grad, state, settings)[1]


def sign_sgd(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    return [(1 - settings["lr"] * settings["wd"]) * weight - settings["lr"] * sign(grad)]


def signum(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    velocity = averaged(state[0], -(scaled(grad, settings) + settings["wd"] * weight), settings["momentum"])
    return (1 - settings["lr"] * settings["wd_lh"]) * weight + settings["lr"] * sign(velocity), velocity


def adam(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    """The caller folds the bias correction into the rate."""
    mean, square = new_moments(with_decay(grad, weight, settings), state, settings)
    return weight - settings["lr"] * mean / (prim.sqrt(square) + settings["epsilon"]), mean, square


def adamw(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    mean, square = new_moments(scaled(grad, settings), state, settings)
    step = settings["lr"] * mean / (prim.sqrt(square) + settings["epsilon"]) + settings["wd"] * weight
    scale = prim.absolute(settings["rescale_grad"])
    pairs = zip((weight - settings["eta"] * step, mean, square), (weight, *state), strict=True)
    return [prim.select((scale > 0) & (scale < math.inf), new, old) for new, old in pairs]


def rmsprop(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    grad = with_decay(grad, weight, settings)
    square = averaged(state[0], grad * grad, settings["gamma1"])
    moved = weight - settings["lr"] * grad / prim.sqrt(square + settings["epsilon"])
    return _within(moved, settings["clip_weights"]), square


def centred_rmsprop(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    grad = with_decay(grad, weight, settings)
    square, mean = averaged(state[0], grad * grad, settings["gamma1"]), averaged(state[1], grad, settings["gamma1"])
    descent = settings["lr"] * grad / prim.sqrt(square - mean * mean + settings["epsilon"])
    velocity = flushed(settings["gamma2"] * state[2] - descent)
    return _within(weight + velocity, settings["clip_weights"]), square, mean, velocity


def ftrl(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    grad, lr, lamda1 = scaled(grad, settings), settings["lr"], settings["lamda1"]
    squares = state[1] + grad * grad
    z = state[0] + grad - (prim.sqrt(squares) - prim.sqrt(state[1])) * weight / lr
    shrunk = (sign(z) * lamda1 - z) / ((settings["beta"] + prim.sqrt(squares)) / lr + settings["wd"])
    return prim.select(prim.absolute(z) <= lamda1, 0, shrunk), z, squares


def _corrections(settings: Settings) -> list[Value]:
    """How much of each moment is filled after `t` updates from zero."""
    return [1 - prim.power(settings[beta], settings["t"]) for beta in ("beta1", "beta2")]


def ftml(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    grad, beta1, (first, second) = with_decay(grad, weight, settings), settings["beta1"], _corrections(settings)
    square = averaged(state[1], grad * grad, settings["beta2"])
    d = first / settings["lr"] * (prim.sqrt(square / second) + settings["epsilon"])
    z = beta1 * state[2] + (1 - beta1) * grad - (d - beta1 * state[0]) * weight
    return -z / d, d, square, z


def lamb_direction(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    """It returns the direction in place of a new weight."""
    mean, square = new_moments(scaled(grad, settings), state, settings)
    first, second = (prim.select(settings["bias_correction"] > 0, share, 1) for share in _corrections(settings))
    return mean / first / (prim.sqrt(square / second) + settings["epsilon"]) + settings["wd"] * weight, mean, square


def lamb_step(weight: Value, direction: Value, state: State, settings: Settings) -> Sequence[Value]:
    """The settings "r1" and "r2" are the norms of the weight and of the direction."""
    r1, r2 = (
        prim.minimum(prim.maximum(settings["r1"], settings["lower_bound"]), settings["upper_bound"]),
        settings["r2"],
    )
    trust = prim.select(prim.equal(r1, 0) | prim.equal(r2, 0), 1, r1 / r2)
    return [weight - settings["lr"] * trust * direction]


def lamb(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    direction, *moments = lamb_direction(weight, grad, state, settings)
    r1, r2 = (prim.sqrt(prim.reduce_sum(x * x, range(x.ndim))) for x in (weight, direction))
    return *lamb_step(weight, direction, (), {**settings, "r1": r1, "r2": r2}), *moments


def adagrad(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    grad = scaled(grad, settings)
    history = state[0] + grad * grad
    step = grad / prim.sqrt(history + settings["epsilon"]) + settings["wd"] * weight
    return weight - settings["lr"] * step, history


def group_adagrad(weight: Value, grad: Value, state: State, settings: Settings) -> Sequence[Value]:
    """The state has one number for each row."""
    grad = scaled(grad, settings)
    squares = prim.reduce_mean(grad * grad, range(1, grad.ndim), keepdims=True)
    history = prim.reshape(state[0], squares.shape) + squares
    moved = weight - settings["lr"] * grad / prim.sqrt(history + settings["epsilon"])
    return moved, prim.reshape(history, state[0].shape)
