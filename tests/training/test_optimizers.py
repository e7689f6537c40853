import json
import pickle
import struct
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import lr_scheduler, nd
from graphc.optimizer import _program

NAMES = {0: "a_weight", 1: "a_bias", 2: "b_weight"}
SHAPES = [(3, 7), (5,), (3, 7)]


def draw(rng):
    return [rng.standard_normal(shape).astype(np.float32) for shape in SHAPES]


def sgd(w, g, state, t, lr, wd, rescale, clip, momentum=0.0):
    state["v"] = momentum * state.get("v", 0) - lr * (wd * w + np.clip(rescale * g, -clip, clip))
    return w + state["v"]


def adam(w, g, state, t, lr, wd, rescale, clip, beta1=0.9, beta2=0.999, epsilon=1e-8):
    g = np.clip(rescale * g + wd * w, -clip, clip)
    state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * g
    state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * g**2
    return w - lr * np.sqrt(1 - beta2**t) / (1 - beta1**t) * state["m"] / (np.sqrt(state["v"]) + epsilon)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("clip", [None, 0.4])
@pytest.mark.parametrize(
    ("reference", "options"),
    [(sgd, {}), (sgd, {"momentum": 0.9}), (adam, {}), (adam, {"beta1": 0.5, "beta2": 0.9, "epsilon": 0.1})],
)
def test_updates_match_their_formulas(reference, options, clip, together):
    rng = np.random.default_rng(0)
    optimizer = mx.optimizer.create(
        reference.__name__,
        learning_rate=0.1,
        lr_scheduler=lr_scheduler.FactorScheduler(2, 0.5),
        wd=0.2,
        rescale_grad=0.5,
        clip_gradient=clip,
        param_idx2name=NAMES,
        **options,
    )
    optimizer.set_lr_mult({"b_weight": 0.3})
    optimizer.set_wd_mult({2: 2.0})
    updater, want, states = mx.optimizer.get_updater(optimizer), draw(rng), [{}, {}, {}]
    weights = [nd.array(w) for w in want]
    for t, lr in enumerate([0.1, 0.1, 0.05, 0.05, 0.025], 1):
        grads = draw(rng)
        if together:
            updater(list(NAMES), [nd.array(g) for g in grads], weights)
        for i, (lr_mult, wd_mult) in enumerate([(1, 1), (1, 0), (0.3, 2)]):
            if not together:
                updater(i, nd.array(grads[i]), weights[i])
            settings = lr * lr_mult, 0.2 * wd_mult, 0.5, clip or np.inf
            want[i] = reference(want[i].astype(float), grads[i].astype(float), states[i], t, *settings, **options)
    for got, expected in zip(weights, want, strict=True):
        assert_allclose(got.asnumpy(), expected, atol=1e-5)
    assert optimizer.num_update == 5


def bound_step(optimizer, count):
    weights = [nd.zeros(4) for _ in range(count)]
    return mx.optimizer.get_updater(optimizer)._bind(range(count), [nd.ones(4)] * count, weights), weights


def test_changed_settings_apply_at_once_and_compile_nothing():
    optimizer = mx.optimizer.SGD(learning_rate=1)
    step, weights = bound_step(optimizer, 2)
    step()
    compiled, version = _program.compile_rules.cache_info().misses, weights[0]._tensor.version.count
    optimizer.set_learning_rate(2)
    optimizer.clip_gradient = 0.25
    optimizer.lr_mult[1] = 10
    step()
    assert [weight[0].asscalar() for weight in weights] == [-1.5, -6]
    assert _program.compile_rules.cache_info().misses == compiled
    assert weights[0]._tensor.version.count > version


def test_a_step_runs_no_python_for_each_weight():
    def lines_run(count):
        step, _ = bound_step(mx.optimizer.Adam(), count)
        step()
        lines, previous = [], sys.gettrace()

        def trace(frame, event, _):
            lines.append(event)
            return trace

        sys.settrace(lambda frame, *_: trace if "optimizer" in frame.f_code.co_filename else None)
        step()
        sys.settrace(previous)
        return len(lines)

    assert lines_run(2) == lines_run(20) > 0


def test_a_nan_gradient_is_not_clipped_away():
    weight = nd.zeros(2)
    mx.optimizer.SGD(learning_rate=1, clip_gradient=1).update(0, weight, nd.array([np.nan, np.inf]), None)
    assert_array_equal(weight.asnumpy(), [np.nan, -1])


@pytest.mark.parametrize("together", [True, False])
def test_a_master_copy_keeps_steps_too_small_for_float16(together):
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=1e-4, multi_precision=True))
    weight, grad = nd.ones(2, dtype="float16"), nd.array([1, -2], dtype="float16")
    for _ in range(100):
        updater(*(([0], [grad], [weight]) if together else (0, grad, weight)))
    assert_array_equal(weight.asnumpy(), np.float16([0.99, 1.02]), strict=True)


def test_an_idle_velocity_reaches_zero():
    optimizer, velocity = mx.optimizer.SGD(momentum=0.9), nd.array([1.25e-38, 1])
    optimizer.update(0, nd.zeros(2), nd.zeros(2), velocity)
    assert_array_equal(velocity.asnumpy(), np.float32([0, 0.9]))


def test_float64_weights_get_float64_settings():
    weight = nd.zeros(1, dtype="float64")
    mx.optimizer.SGD(learning_rate=0.1).update(0, weight, nd.ones(1, dtype="float64"), None)
    assert weight.asscalar() == -0.1


def test_a_subclass_that_overrides_update_is_obeyed():
    class Ascent(mx.optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, -grad, state)

    step, weights = bound_step(Ascent(learning_rate=2), 2)
    step()
    assert weights[1].asnumpy().tolist() == [2] * 4


def saved_adam():
    updater = mx.optimizer.get_updater(mx.optimizer.Adam(param_idx2name=NAMES))
    updater(0, nd.ones(2), nd.ones(2))
    return updater.get_states()


def test_version_1_of_the_states_stays_readable(tmp_path):
    parameter = {"index": 0, "name": "a_weight", "count": 7, "state": {"array": "state:0"}}
    header = json.dumps({"version": 1, "optimizer": "sgd", "num_update": 7, "parameters": [parameter]}).encode()
    arrays = {"graphc:optimizer-states": nd.array(list(header), dtype="uint8"), "state:0": nd.array([4, 8])}
    nd.save(tmp_path / "states", arrays)
    updater, weight = mx.optimizer.get_updater(mx.optimizer.SGD(0.5, param_idx2name=NAMES)), nd.zeros(2)
    updater.set_states((tmp_path / "states").read_bytes())
    updater(0, nd.zeros(2), weight)
    assert weight.asnumpy().tolist() == [2, 4]
    assert updater.optimizer.num_update == 8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: pickle.dumps({0: None}), "pickle"),
        (lambda data: data[:-9], "truncated"),
        (lambda _: struct.pack("<4Q", 0x112, 0, 0, 0), "no optimizer states"),
        (lambda data: data.replace(b'"version": 2', b'"version": 3'), "Upgrade"),
        (lambda data: data.replace(b'"count": 1', b'"count":-1'), "damaged"),
        (lambda data: data.replace(b'"adam"', b'"lamb"'), "saved by 'lamb'"),
        (lambda data: data.replace(b"a_weight", b"z_weight"), "another model"),
    ],
)
def test_wrong_states_are_refused_and_change_nothing(change, cause):
    updater = mx.optimizer.get_updater(mx.optimizer.Adam(param_idx2name=NAMES))
    with pytest.raises(mx.MXNetError, match=cause):
        updater.set_states(change(saved_adam()))
    assert (updater.states, updater.optimizer.num_update) == ({}, 0)


def test_a_state_of_another_shape_is_refused():
    updater = mx.optimizer.get_updater(mx.optimizer.Adam(param_idx2name=NAMES))
    updater.set_states(saved_adam())
    with pytest.raises(mx.MXNetError, match=r"'a_weight'.*does not fit"):
        updater(0, nd.ones(3), nd.ones(3))


def test_a_misspelt_optimizer_is_named():
    with pytest.raises(ValueError, match="no optimizer named 'sdg'"):
        mx.optimizer.create("sdg")


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (lr_scheduler.FactorScheduler(2, 0.5, 0.2, base_lr=1), [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2]),
        (lr_scheduler.MultiFactorScheduler([3, 4], 0.1, 1, warmup_steps=2), [0, 0.5, 1, 1, 0.1, 0.01, 0.01]),
        (lr_scheduler.PolyScheduler(4, base_lr=1), [1, 9 / 16, 4 / 16, 1 / 16, 0, 0]),
        (lr_scheduler.CosineScheduler(4, 1, 0, 1, 0.1, "constant"), [0.1, 1, 0.75, 0.25, 0, 0]),
    ],
)
def test_schedules(schedule, rates):
    assert [schedule(update) for update in range(len(rates))] == pytest.approx(rates)
