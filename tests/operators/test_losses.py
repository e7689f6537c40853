"""Losses, against their definitions."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from bound_operator import run


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def ctc_by_every_path(logits, label, blank):
    chances, total, visits = softmax(logits), 0, np.zeros(logits.shape)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [token for token, _ in itertools.groupby(path) if token != blank] == label:
            chance = chances[range(len(path)), path].prod()
            total += chance
            visits[range(len(path)), path] += chance
    return (-math.log(total), chances - visits / total) if total else (0, visits)


@pytest.mark.parametrize(("side", "blank", "padding", "a", "b"), [("first", 0, 0, 1, 2), ("last", 2, -1, 0, 1)])
def test_ctc_sums_every_path(side, blank, padding, a, b):
    cases = [([a, b, a], 5), ([a, a], 3), ([], 4), ([b], 1), ([b, b, b], 4)]  # The last cannot fit.
    for time, samples in ((5, cases), (7, cases[:3])):
        logits, head = normal(time, len(samples), 3), normal(len(samples))
        labels = np.array([label + [padding] * (3 - len(label)) for label, _ in samples], np.int32)
        steps = np.array([count for _, count in samples], np.float32)
        logits[np.arange(time)[:, None] >= steps] = np.nan
        settings = {"blank_label": side, "use_data_lengths": True}
        (losses,), (grad,) = run(mx.sym.CTCLoss, logits, labels, steps, heads=[head], passes=3, **settings)
        for i, (label, count) in enumerate(samples):
            loss, slope = ctc_by_every_path(logits[:count, i], label, blank)
            assert_allclose(losses[i], loss)
            assert_allclose(grad[:count, i], 3 * head[i] * slope, atol=1e-12)
            assert_array_equal(grad[count:, i], 0)


def test_ctc_keeps_its_digits_on_a_long_sequence():
    time, length = 3000, 200
    label = np.resize(np.float32([1, 2, 3]), (1, length))
    (loss,), (grad,) = run(mx.sym.CTCLoss, np.zeros((time, 1, 4), np.float32), label, heads=[[1]])
    # All paths are equally likely, and there are (time + length choose 2 * length) of them.
    assert_allclose(loss, time * math.log(4) - math.log(math.comb(time + length, 2 * length)), rtol=1e-6)
    assert_allclose(grad[0, 0, 1], 0.25 - 2 * length / (time + length), atol=1e-6)


def test_ctc_gives_nan_for_a_class_or_length_out_of_range():
    labels, lengths = np.array([[1, 9], [1, 9], [1, 2.0]]), np.array([1, 2, 3.0])

    def loss(data, label, lengths):
        return mx.sym.CTCLoss(data, label, label_lengths=lengths, use_label_lengths=True)

    assert np.isnan(run(loss, normal(4, 3, 3), labels, lengths)[0]).tolist() == [False, True, True]


@pytest.mark.parametrize("linear", [False, True])
def test_svm_sends_the_slope_of_the_hinge(linear):
    scores, label = normal(2, 3, 4), np.array([[0, 3, 1], [2, 2, 0.0]])
    settings = {"margin": 0.5, "regularization_coefficient": 0.3, "use_linear": linear}
    (output,), (grad,) = run(mx.sym.SVMOutput, scores, label, heads=[scores], **settings)
    side = np.eye(4)[label.astype(int)] * 2 - 1
    shortfall = np.maximum(0.5 - side * scores, 0)
    assert_array_equal(output, scores)
    assert_allclose(grad, -0.3 * side * (shortfall > 0 if linear else 2 * shortfall))


def test_cross_entropy_is_exact_for_an_unlikely_class():
    logits, label = normal(3, 5) * 40, np.array([4, 0, 2.0])
    (loss,), (grad,) = run(mx.sym.softmax_cross_entropy, logits, label, heads=[[2]])
    hit = np.eye(5)[[4, 0, 2]]
    assert_allclose(loss, -(hit * np.log(softmax(logits))).sum())
    assert_allclose(grad, 2 * (softmax(logits) - hit), atol=1e-12)


def test_the_relatives_of_softmax():
    x = normal(2, 3, 4)
    assert_allclose(run(mx.sym.softmin, x, axis=0, temperature=2)[0], softmax(-x / 2, 0))
    assert_allclose(run(mx.sym.SoftmaxActivation, x, mode="channel")[0], softmax(x, 1))
    (output,), (grad,) = run(mx.sym.SoftmaxActivation, x, heads=[x])
    assert_allclose(output, softmax(x))
    assert_allclose(grad, softmax(x) * (x - (x * softmax(x)).sum(-1, keepdims=True)))


def test_the_sparseness_penalty_follows_a_moving_average():
    x, head = softmax(normal(5, 3)), normal(5, 3)
    symbol = mx.sym.IdentityAttachKLSparseReg(mx.sym.var("x"), penalty=0.5, name="kl")
    executor = symbol.simple_bind(mx.cpu(), x=x.shape)
    executor.forward(x=mx.nd.array(x))
    average = np.zeros(3)
    for _ in range(2):
        assert_allclose(executor.aux_dict["kl_moving_avg"].asnumpy(), average, rtol=1e-5)
        executor.forward(is_train=True)
        executor.backward(mx.nd.array(head))
        average = 0.9 * average + 0.1 * x.mean(0)
        want = head + 0.5 * (0.9 / (1 - average) - 0.1 / average)
        assert_allclose(executor.grad_dict["x"].asnumpy(), want, atol=1e-5)


def hawkes(base, alpha, beta, state, lags, marks, length, end):
    """The sum of the events' log intensities, less the integral of all intensities; and the final state."""
    events = list(zip(np.cumsum(lags), marks, strict=True))[: int(length)]

    def memory(k, now):
        return state[k] * np.exp(-beta[k] * now) + sum(
            np.exp(beta[k] * (t - now)) for t, m in events if m == k and t < now
        )

    last = np.array([memory(k, end) for k in range(len(base))])
    counts = np.bincount(marks[: int(length)], minlength=len(base))
    logs = sum(np.log(base[k] + alpha[k] * beta[k] * memory(k, t)) for t, k in events)
    return logs - (base * end + alpha * (state + counts - last)).sum(), last


def test_hawkes_likelihood_and_its_gradient_by_the_decay():
    rng = np.random.default_rng(0)
    base, alpha, beta, state, lags = (rng.uniform(0.1, 1, shape) for shape in ((3, 2), 2, 2, (3, 2), (3, 5)))
    rest = state, lags, rng.integers(0, 2, (3, 5), np.int32), np.array([5, 2, 0.0]), np.full(3, 6.0)

    def reference(beta):
        return zip(*(hawkes(row[0], alpha, beta, *row[1:]) for row in zip(base, *rest, strict=True)), strict=True)

    heads = [np.ones(3), np.zeros((3, 2))]
    outputs, (grad,) = run(mx.sym.contrib.hawkesll, base, alpha, beta, *rest, heads=heads, of=[2])
    for got, want in zip(outputs, reference(beta), strict=True):
        assert_allclose(got, want)
    slopes = [(sum(next(reference(beta + h))) - sum(next(reference(beta - h)))) / 2e-6 for h in np.eye(2) * 1e-6]
    assert_allclose(grad, slopes, rtol=1e-6)
