"""The formulas that no update operator has; `graphc._ops.updates.rules` has the others, and their conventions."""

from collections.abc import Sequence

from graphc._ir import Value, composites, prim
from graphc._ops.updates import rules
from graphc._ops.updates.rules import Settings, State, averaged, flushed, new_moments, scaled, sign, with_decay

Results = Sequence[Value]


def _squared_norm(x: Value) -> Value:
    return prim.reduce_sum(x * x, range(x.ndim))


def nesterov(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    return (rules.mixed_nesterov if state else rules.sgd)(weight, grad, state, settings)


def signum(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    if state:
        return rules.signum(weight, grad, state, settings)
    return rules.sign_sgd(weight, grad, state, {**settings, "wd": settings["wd"] + settings["wd_lh"]})


def rmsprop(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    return (rules.rmsprop if len(state) == 1 else rules.centred_rmsprop)(weight, grad, state, settings)


def ascent(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    moved = weight + settings["rescale_grad"] * grad
    return moved, moved


def langevin(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    descent = settings["lr"] / 2 * (scaled(grad, settings) + settings["wd"] * weight)
    return [weight - descent + prim.sqrt(settings["lr"]) * settings["noise"]]


def delay_compensated(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    """The state ends with the weight as it was one update earlier."""
    grad = scaled(grad, settings)
    step = -settings["lr"] * (grad + settings["wd"] * weight + settings["lamda"] * grad * grad * (weight - state[-1]))
    if len(state) == 1:
        return weight + step, weight
    velocity = flushed(settings["momentum"] * state[0] + step)
    return weight + velocity, velocity, weight


def lars(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    size, slope = (prim.sqrt(_squared_norm(x)) for x in (weight, settings["rescale_grad"] * grad))
    trust = settings["eta"] * size / (slope + settings["wd"] * size + settings["eps"])
    rate = settings["lr"] * prim.select((size > 0) & (slope > 0), trust, 1)
    return rules.sgd(weight, grad, state, {**settings, "lr": rate})


def large_batch(weight: Value, grad: Value, state: State, settings: Settings, adaptive: bool = False) -> Results:
    """The state is the velocity and the sum of the gradients that wait until the setting "due" is 1."""
    total = state[1] + grad
    mean, rate, due = total / settings["batch_scale"], settings["lr"], settings["due"] > 0
    if adaptive:
        size = _squared_norm(weight)
        rate *= composites.clip(prim.sqrt(size / (_squared_norm(mean) + settings["wd"] * size + 1e-18)), 0.01, 100)
    moved, velocity = rules.sgd(weight, mean, state[:1], {**settings, "lr": rate})
    return prim.select(due, moved, weight), prim.select(due, velocity, state[0]), prim.select(due, 0, total)


def adaptive_large_batch(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    return large_batch(weight, grad, state, settings, adaptive=True)


def averaged_sgd(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    rate = settings["lr"] * prim.power(1 + settings["lambd"] * settings["lr"] * settings["before"], -settings["alpha"])
    moved = weight - rate * (scaled(grad, settings) + (settings["wd"] + settings["lambd"]) * weight)
    return moved, prim.select(settings["share"] < 1, state[0] + settings["share"] * (moved - state[0]), moved)


def rprop(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    """The state is the last direction and the length of the step, which is 0 before the first."""
    direction = sign(with_decay(grad, weight, settings))
    turn = direction * state[0]
    growth = prim.select(turn > 0, settings["grow"], prim.select(turn < 0, settings["shrink"], 1))
    length = prim.select(state[1] > 0, state[1], settings["lr"]) * growth
    length = prim.minimum(prim.maximum(length, settings["shortest"]), settings["longest"])
    direction = prim.select(turn < 0, 0, direction)
    return weight - prim.select(settings["lr"] > 0, length, 0) * direction, direction, length


def adagrad(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    grad = scaled(grad, settings)
    history = state[0] + grad * grad
    step = grad / prim.sqrt(history + settings["float_stable_eps"]) + settings["wd"] * weight
    return weight - settings["lr"] * step, history


def adadelta(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    grad, rho, epsilon = scaled(grad, settings), settings["rho"], settings["epsilon"]
    square = averaged(state[0], grad * grad, rho)
    step = prim.sqrt((state[1] + epsilon) / (square + epsilon)) * grad
    return weight - (step + settings["wd"] * weight), square, averaged(state[1], step * step, rho)


def adamax(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    grad = with_decay(grad, weight, settings)
    mean = averaged(state[0], grad, settings["beta1"])
    peak = prim.maximum(flushed(settings["beta2"] * state[1]), prim.absolute(grad))
    return weight - settings["lr"] * prim.select(prim.equal(peak, 0), 0, mean / peak), mean, peak


def nadam(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    grad = with_decay(grad, weight, settings)
    mean, square = new_moments(grad, state, settings)
    ahead = settings["of_grad"] * grad + settings["of_mean"] * mean
    return weight - settings["lr"] * ahead / _spread(square, settings), mean, square


def _spread(square: Value, settings: Settings) -> Value:
    return prim.sqrt(square * settings["of_square"]) + settings["epsilon"]


def adamw(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    mean, square = new_moments(scaled(grad, settings), state, settings)
    step = settings["of_mean"] * mean / _spread(square, settings) + settings["wd"] * weight
    return weight - settings["lr"] * step, mean, square


def amsgrad(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    mean, square = new_moments(with_decay(grad, weight, settings), state, settings)
    peak = prim.maximum(state[2], square)
    return weight - settings["lr"] * settings["of_mean"] * mean / _spread(peak, settings), mean, square, peak


def adam_on_used_rows(weight: Value, grad: Value, state: State, settings: Settings) -> Results:
    idle = prim.equal(prim.reduce_sum(prim.absolute(grad), [1], keepdims=True), 0)
    pairs = zip((weight, *state), rules.adam(weight, grad, state, settings), strict=True)
    return [prim.select(idle, old, new) for old, new in pairs]
