"""Each optimizer and schedule against its formula, and what saving keeps. SGD and Adam are in test_optimizers.py."""

import copy
import json
import math
import pickle
from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import lr_scheduler, nd

LR, WD, SHAPE = 0.1, 0.2, (4, 3)
norm = np.linalg.norm
BUILT_IN = [name for name, kind in mx.optimizer.Optimizer.opt_registry.items() if kind.__module__.startswith("graphc.")]


def moments(s, g):
    s["m"], s["v"] = 0.9 * s["m"] + 0.1 * g, 0.999 * s["v"] + 0.001 * g * g


def adamw(w, g, s, t):
    moments(s, g)
    return w * (1 - LR * WD) - LR * s["m"] / (1 - 0.9**t) / (np.sqrt(s["v"] / (1 - 0.999**t)) + 1e-8)


def amsgrad(w, g, s, t):
    moments(s, g + WD * w)
    s["peak"] = np.maximum(s["peak"], s["v"])
    return w - LR * s["m"] / (1 - 0.9**t) / (np.sqrt(s["peak"] / (1 - 0.999**t)) + 1e-8)


def sparseadam(w, g, s, t):
    used, before = g.any(axis=1, keepdims=True), (s["m"], s["v"])
    moments(s, g + WD * w)
    s["m"], s["v"] = np.where(used, s["m"], before[0]), np.where(used, s["v"], before[1])
    return w - used * LR * math.sqrt(1 - 0.999**t) / (1 - 0.9**t) * s["m"] / (np.sqrt(s["v"]) + 1e-8)


def adamax(w, g, s, t):
    g = g + WD * w
    s["m"], s["u"] = 0.9 * s["m"] + 0.1 * g, np.maximum(0.999 * s["u"], abs(g))
    return w - LR / (1 - 0.9**t) * s["m"] / s["u"]


def adagrad(w, g, s, t):
    s["h"] += g * g
    return w - LR * (g / np.sqrt(s["h"] + 1e-7) + WD * w)


def adadelta(w, g, s, t):
    s["g"] = 0.9 * s["g"] + 0.1 * g * g
    step = np.sqrt(s["d"] + 1e-5) / np.sqrt(s["g"] + 1e-5) * g
    s["d"] = 0.9 * s["d"] + 0.1 * step * step
    return w - step - WD * w


def asgd(w, g, s, t):
    rate = LR / (1 + 1e-4 * LR * (t - 1)) ** 0.75
    return w * (1 - 1e-4 * rate) - rate * (g + WD * w)


def rprop(w, g, s, t):
    g = g + WD * w
    s["step"] = (s["step"] if t > 1 else LR) * np.choose(np.sign(g * s["g"]).astype(int) + 1, [0.5, 1, 1.2])
    s["g"] = np.where(g * s["g"] < 0, 0, g)
    return w - np.sign(s["g"]) * s["step"]


def lars(w, g, s, t):
    return w - LR * 0.001 * norm(w) / (norm(g) + WD * norm(w)) * (g + WD * w)


def dcasgd(w, g, s, t):
    before, s["w"] = s["w"] if t > 1 else w, w
    return w - LR * (g + WD * w + 0.04 * g * g * (w - before))


def gradients(count):
    """Each has a row of zeros, and they shrink, so that a running maximum matters."""
    grads = np.random.default_rng(0).standard_normal((count, *SHAPE)) / 4.0 ** np.arange(count).reshape(-1, 1, 1)
    grads[range(count), np.arange(count) % SHAPE[0]] = 0
    return grads.astype(np.float32)


START = np.random.default_rng(1).standard_normal(SHAPE).astype(np.float32)


@pytest.mark.parametrize("formula", [adamw, amsgrad, sparseadam, adamax, adagrad, adadelta, asgd, rprop, lars, dcasgd])
def test_updates_match_their_formulas(formula):
    updater = mx.optimizer.get_updater(mx.optimizer.create(formula.__name__, learning_rate=LR, wd=WD))
    weight, want, state = nd.array(START), START.astype(float), defaultdict(float)
    for t, grad in enumerate(gradients(6), 1):
        updater(0, nd.array(grad), weight)
        want = formula(want, grad.astype(float), state, t)
    assert_allclose(weight.asnumpy(), want, atol=2e-5)


def test_asgd_averages_the_weights_after_t0():
    updater, weight, seen = mx.optimizer.get_updater(mx.optimizer.ASGD(t0=2)), nd.array(START), []
    for grad in gradients(5):
        updater(0, nd.array(grad), weight)
        seen.append(weight.asnumpy())
    assert_allclose(updater.states[0].asnumpy(), np.mean(seen[2:], axis=0), atol=1e-6)


def test_adamax_rests_where_there_never_was_a_gradient():
    weight = nd.array(START)
    mx.optimizer.get_updater(mx.optimizer.Adamax())(0, nd.zeros(SHAPE), weight)
    assert_array_equal(weight.asnumpy(), START)


def test_lbsgd_moves_once_for_several_gradients():
    updater = mx.optimizer.get_updater(mx.optimizer.LBSGD(learning_rate=LR, batch_scale=2, warmup_epochs=0))
    weight, grads = nd.array(START), gradients(3)
    for grad in grads:
        updater(0, nd.array(grad), weight)
    assert_allclose(weight.asnumpy(), START - LR * grads[:2].sum(axis=0), atol=1e-6)


def test_weights_with_different_counts_get_their_own_corrections():
    results = []
    for together in True, False:
        updater, weights = mx.optimizer.get_updater(mx.optimizer.AdamW(LR)), [nd.array(START), nd.array(START)]
        grads = [nd.array(grad) for grad in gradients(2)]
        updater(0, grads[1], weights[0])
        for call in [([0, 1], grads, weights)] if together else zip([0, 1], grads, weights, strict=True):
            updater(*call)
        results.append([weight.asnumpy() for weight in weights])
    assert_array_equal(*results)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_resumed_run_equals_an_unbroken_one(name):
    def start():
        momentum = {"momentum": 0.5} if name in ("sgd", "nag", "lars", "lbsgd") else {}
        schedule = lr_scheduler.PlateauScheduler(patience=0, factor=0.5, base_lr=LR)
        return mx.optimizer.get_updater(mx.optimizer.create(name, lr_scheduler=schedule, **momentum))

    def train(updater, weight, grads):
        for grad in grads:
            updater(0, nd.array(grad), weight)
            updater.optimizer.lr_scheduler.observe(1)
        return weight.asnumpy()

    first, second, weight = start(), start(), nd.array(START)
    halfway = train(first, weight, gradients(6)[:3])
    second.set_states(first.get_states())
    draws = json.dumps(mx.random.get_state())
    unbroken = train(first, weight, gradients(6)[3:])
    mx.random.set_state(json.loads(draws))
    assert_array_equal(train(second, nd.array(halfway), gradients(6)[3:]), unbroken)
    assert np.isfinite(unbroken).all()
    assert not np.array_equal(unbroken, halfway)


def test_a_dumped_optimizer_brings_its_class_settings_and_schedule():
    optimizer = mx.optimizer.Adam(0.5, beta1=0.3, lr_scheduler=lr_scheduler.MultiFactorScheduler([1, 3], 0.1))
    optimizer.set_lr_mult({0: 2})
    first, second = mx.optimizer.get_updater(optimizer), mx.optimizer.get_updater(mx.optimizer.SGD())
    weight, grads = nd.array(START), [nd.array(grad) for grad in gradients(5)]
    for grad in grads[:2]:
        first(0, grad, weight)
    second.set_states(first.get_states(dump_optimizer=True))
    twin = weight.copy()
    for grad in grads[2:]:
        first(0, grad, weight)
        second(0, grad, twin)
    assert_array_equal(twin.asnumpy(), weight.asnumpy())
    assert (
        copy.deepcopy(second).optimizer.learning_rate
        == pickle.loads(pickle.dumps(optimizer)).learning_rate
        == 0.05 * 0.1
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda data: data, "no file holds"), (lambda data: data.replace(b'"lr_mult"', b'"update" '), "no setting")],
)
def test_a_file_brings_no_code(change, cause):
    saved = mx.optimizer.get_updater(mx.optimizer.SGD(0.5, lr_scheduler=lr_scheduler.LambdaScheduler(abs)))
    updater = mx.optimizer.get_updater(mx.optimizer.SGD())
    with pytest.raises(mx.MXNetError, match=cause):
        updater.set_states(change(saved.get_states(dump_optimizer=True)))
    assert updater.optimizer.momentum == 0


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    weights, grads = [nd.array([x], dtype="float64") for x in (-1.2, 1)], [nd.zeros(1, dtype="float64") for _ in "xy"]

    def loss():
        x, y = (weight.asscalar() for weight in weights)
        grads[0][:], grads[1][:] = -2 * (1 - x) - 400 * x * (y - x * x), 200 * (y - x * x)
        return (1 - x) ** 2 + 100 * (y - x * x) ** 2

    assert mx.optimizer.LBFGS().minimize(loss, weights, grads, max_iter=60) < 1e-10
    assert_allclose([weight.asscalar() for weight in weights], 1, atol=1e-4)


def test_lbfgs_solves_least_squares_over_several_weights_without_a_search():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((20, 5)) * [1, 2, 4, 8, 16], rng.standard_normal(20)
    updater, weights = mx.optimizer.get_updater(mx.optimizer.LBFGS()), [nd.zeros(n, dtype="float64") for n in (2, 3)]
    for _ in range(40):
        x = np.concatenate([weight.asnumpy() for weight in weights])
        updater([0, 1], [nd.array(part, dtype="float64") for part in np.split(a.T @ (a @ x - b), [2])], weights)
    assert_allclose(x, np.linalg.lstsq(a, b)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (lr_scheduler.StepScheduler(2, 0.5, 1, warmup_steps=2), [0, 0.5, 1, 1, 0.5, 0.5, 0.25]),
        (lr_scheduler.ExponentialScheduler(0.25, 2, base_lr=1), [1, 0.5, 0.25, 0.125]),
        (lr_scheduler.LambdaScheduler(lambda done: 1 / (done + 1), 6), [6, 3, 2]),
        (lr_scheduler.CosineRestartScheduler(2, 1.5, base_lr=1), [1, 0.5, 1, 0.75, 0.25, 1]),
        (lr_scheduler.CyclicScheduler(2, 1, 0.5, base_lr=5, min_lr=1), [1, 3, 5, 1, 2, 3, 1]),
        (lr_scheduler.OneCycleScheduler(5, 1, 0.4, 0.2, 0), [0.2, 0.6, 1, 0.75, 0.25, 0, 0]),
    ],
)
def test_schedules(schedule, rates):
    assert [schedule(update) for update in range(len(rates))] == pytest.approx(rates)


def test_the_rate_falls_on_a_plateau():
    schedule, rates = lr_scheduler.PlateauScheduler("max", 0.5, patience=1, cooldown=1, base_lr=8, min_lr=3), []
    for score in 1, 2, 2, math.nan, 1, 1, 3, 3, 3:
        schedule.observe(score)
        rates.append(schedule(0))
    assert rates == [8, 8, 8, 4, 4, 4, 4, 4, 3]


def test_sobol_points_stratify_each_axis():
    assert mx.random.Sobol(2).draw(4).asnumpy().tolist() == [[0, 0], [0.5, 0.5], [0.75, 0.25], [0.25, 0.75]]
    mx.random.seed(0)
    sampler = mx.random.Sobol(3, scramble=True)
    points = sampler.draw(16).asnumpy()
    assert_array_equal(np.sort((points * 16).astype(int), axis=0).T, [range(16)] * 3)
    sampler.reset()
    sampler.skip(8)
    assert_array_equal(sampler.draw(8).asnumpy(), points[8:])
