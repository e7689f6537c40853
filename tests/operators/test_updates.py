"""Optimizer operators against their formulas in numpy, bound and eager."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import normal
from graphc.ndarray import _plans

LR, WD = 0.3, 0.2
SHARED = {"lr": LR, "wd": WD, "rescale_grad": 0.5, "clip_gradient": 0.4}


def clip(g):
    return np.clip(g, -0.4, 0.4)


def momentum(w, g, m):
    m = 0.9 * m - LR * (clip(g / 2) + WD * w)
    return w + m, m


def nesterov(w, g, m):
    m = momentum(w, g, m)[1]
    return w + 0.9 * m - LR * (clip(g / 2) + WD * w), m


def signum(w, g, m):
    m = 0.9 * m - 0.1 * (clip(g / 2) + WD * w)
    return (1 - LR * 0.1) * w + LR * np.sign(m), m


def moments(g, m, v):
    return 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g


def adam(w, g, m, v):
    m, v = moments(clip(g / 2 + WD * w), m, v)
    return w - LR * m / (np.sqrt(v) + 1e-8), m, v


def rmsprop(w, g, n):
    g = clip(g / 2 + WD * w)
    n = 0.95 * n + 0.05 * g * g
    return np.clip(w - LR * g / np.sqrt(n + 1e-8), -1, 1), n


def ftrl(w, g, z, n):
    g = clip(g / 2)
    z, n = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) * w / LR, n + g * g
    return -np.sign(z) * np.maximum(np.abs(z) - 1, 0) / ((1 + np.sqrt(n)) / LR + WD), z, n


def start(states, n=19):
    return [normal(n, 2), normal(2, n).T.copy(), *(np.abs(normal(n, 2) + i) + 0.5 for i in range(states))]


def arrays(values):
    return [mx.nd.array(x, dtype=x.dtype) for x in values]


def assert_hold(holders, expected, tolerance=1e-5):
    for holder, want in zip(holders, expected, strict=True):
        np.testing.assert_allclose(holder.asnumpy(), want, rtol=tolerance, atol=tolerance)


RULES = [
    ("sgd_update", {}, 0, lambda w, g: [w - LR * (clip(g / 2) + WD * w)]),
    ("sgd_mom_update", {"momentum": 0.9}, 1, momentum),
    ("nag_mom_update", {"momentum": 0.9}, 1, nesterov),
    ("signum_update", {"momentum": 0.9, "wd_lh": 0.1}, 1, signum),
    ("adam_update", {}, 2, adam),
    ("rmsprop_update", {"clip_weights": 1}, 1, rmsprop),
    ("ftrl_update", {"lamda1": 1}, 2, ftrl),
]


@pytest.mark.parametrize(("name", "settings", "count", "reference"), RULES)
def test_eager_updates_are_in_place(eager_mode, name, settings, count, reference):
    w, g, *states = start(count)
    weight, grad, *held = arrays([w, g, *states])
    for _ in range(2):
        getattr(mx.nd, name)(weight, grad, *held, out=weight, **SHARED, **settings)
        w, *states = reference(w, g, *states)
        assert_hold([weight, grad, *held], [w, g, *states])


@pytest.mark.parametrize("n", [5, 19])
def test_a_bound_update_moves_its_states_on_every_forward(n):
    w, g, *states = start(2, n)
    held = arrays(states)
    executor = mx.sym.adam_update(**SHARED).bind(mx.cpu(), arrays([w, g]), aux_states=held, grad_req="null")
    for is_train in (False, False, True):
        new, *states = adam(w, g, *states)
        assert_hold([*executor.forward(is_train), *held], [new, *states])


def test_a_new_rate_makes_no_new_plan(eager_mode, monkeypatch):
    weight, grad = mx.nd.zeros(3), mx.nd.ones(3)
    mx.nd.sgd_update(weight, grad, lr=1, out=weight)
    monkeypatch.setattr(_plans, "Plan", None)
    mx.nd.sgd_update(weight, grad, lr=0.25, clip_gradient=0.5, out=weight)
    assert_hold([weight], [[-1.125] * 3], 0)


def test_master_copies_keep_steps_too_small_for_float16():
    one, half = mx.nd.ones(1), mx.nd.ones(1, dtype="float16")
    for update in (
        lambda w, master: mx.nd.mp_sgd_update(w, half, master, lr=2**-13, out=w),
        lambda w, master: mx.nd.mp_lamb_update_phase2(w, one, one, one, master, lr=2**-13, out=w),
    ):
        weight, master = half.copy(), one.copy()
        for _ in range(8):
            update(weight, master)
        assert_hold([weight, master], [1 - 2**-10] * 2, 0)


def test_each_of_many_weights_has_its_own_rate(eager_mode):
    first, second = start(1), start(1, 5)
    settings = {"momentum": 0.9, "rescale_grad": 0.5, "clip_gradient": 0.4, "num_weights": 2}
    for is_preloaded in (False, True):
        held = arrays(first + second)
        if is_preloaded:
            rates = mx.nd.array([0, LR]), mx.nd.array([0, WD])
            mx.nd.preloaded_multi_sgd_mom_update(*held, *rates, out=held[::3], **settings)
        else:
            mx.nd.multi_sgd_mom_update(*held, lrs=(0, LR), wds=(0, WD), out=held[::3], **settings)
        assert_hold([held[0], held[3], held[5]], [first[0] + 0.9 * first[2], *momentum(*second)])


@pytest.mark.parametrize("scale", [0.5, 0, np.inf, np.nan])
def test_adamw_skips_a_step_whose_scale_is_unusable(scale):
    w, g, m, v = start(2)
    new_m, new_v = moments(g / 2, m, v)
    stepped = w - 0.7 * (LR * new_m / np.sqrt(new_v) + WD * w), g, new_m, new_v
    one, many = arrays([w, g, m, v]), arrays([w, g, m, v])
    mx.nd.contrib.adamw_update(*one, scale, lr=LR, eta=0.7, wd=WD, out=one[0])
    mx.nd.contrib.multi_adamw_update(*([x] for x in many), scale, [LR], [WD], [0.7], out=many[:1])
    for held in (one, many):
        assert_hold(held, stepped if scale == 0.5 else (w, g, m, v))


def test_lamb_scales_its_step_to_the_weight(eager_mode):
    w, g, m, v = start(2)
    held = arrays([w, g, m, v])
    mx.nd.contrib.multi_lamb_update(*([x] for x in held), [3], [LR], [WD], out=held[:1])
    m, v = moments(g, m, v)
    direction = m / (1 - 0.9**3) / (np.sqrt(v / (1 - 0.999**3)) + 1e-6) + WD * w
    assert_hold(held, [w - LR * np.linalg.norm(w) / np.linalg.norm(direction) * direction, g, m, v], 1e-4)


def test_group_adagrad_keeps_one_number_a_row():
    w, g = start(0)
    held = arrays([w, g, np.ones((len(w), 1), np.float32)])
    mx.nd.contrib.group_adagrad_update(*held, lr=LR, out=held[0])
    history = 1 + (g * g).mean(1, keepdims=True)
    assert_hold(held, [w - LR * g / np.sqrt(history + 1e-5), g, history])


def test_questions_about_many_arrays(eager_mode):
    good, bad, flag = mx.nd.full((2, 3), 300, dtype="float16"), mx.nd.array([1, np.inf]), mx.nd.ones(1)
    assert_hold([mx.nd.multi_sum_sq(good, good[0], num_arrays=2)], [[540_000, 270_000]], 0)
    for array, expected in ((good, 1), (bad, 0), (good, 0)):
        mx.nd.multi_all_finite(array, num_arrays=1, init_output=False, out=flag)
        assert flag.asscalar() == expected
    mx.nd.reset_arrays(good, bad, num_arrays=2)
    assert_hold([good, bad, mx.nd.all_finite(bad)], [0, 0, 1], 0)


def test_misuse_is_refused_and_changes_nothing():
    weight, state = mx.nd.ones(3), mx.nd.ones(2)
    with pytest.raises(mx.MXNetError, match="their weight's shape"):
        mx.nd.sgd_mom_update(weight, weight, state, lr=1, out=weight)
    with pytest.raises(mx.MXNetError, match="lrs has 2 entries"):
        mx.nd.multi_sgd_update(weight, weight, lrs=(1, 2), wds=(0,), out=weight)
    with pytest.raises(mx.MXNetError, match="weight_1 must be floating point"):
        mx.nd.multi_sgd_update(weight, weight, *[state.astype("int32")] * 2, lrs=(1, 2), wds=(0, 0), num_weights=2)
    assert_hold([weight, state], [1, 1], 0)
