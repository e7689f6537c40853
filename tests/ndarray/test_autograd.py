"""The tape, against finite differences and derivatives worked out by hand."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import autograd, nd


def marked(values, dtype="float64", request="write"):
    array = nd.array(values, dtype=dtype)
    array.attach_grad(request)
    return array


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def assert_differentiates(function, *values, tolerance=1e-6):
    """Along a random direction for each input. `function` is called while recording."""

    def run(values):
        arrays = [marked(x) for x in values]
        with autograd.record():
            result = function(*arrays)
        return arrays, result, normal(*result.shape, seed=9)

    arrays, result, head = run(values)
    result.backward(nd.array(head, dtype="float64"))
    for i, array in enumerate(arrays):
        direction = normal(*array.shape, seed=20 + i)
        moved = ([x + sign * 1e-6 * direction if j == i else x for j, x in enumerate(values)] for sign in (1, -1))
        high, low = ((run(each)[1].asnumpy() * head).sum() for each in moved)
        assert_allclose((array.grad.asnumpy() * direction).sum(), (high - low) / 2e-6, rtol=tolerance, atol=tolerance)


def test_a_chain_with_shared_and_broadcast_inputs(eager_mode):
    assert_differentiates(lambda x, b: nd.tanh(x * x + b) / (2 + abs(x)), normal(2, 3), normal(3, seed=1))


@pytest.mark.parametrize(
    "derive",
    [
        lambda x: x[1],
        lambda x: x[-1, 2, 0],
        lambda x: x[:, ::-2, None, 1:],
        lambda x: x[..., 2],
        lambda x: x[0] * x.slice_axis(axis=0, begin=1, end=2)[0] + (x + x)[1] + x[0] + x.sum(axis=0) * x[1],
        lambda x: x[[1, 1, 0]],
        lambda x: x[[0, 1], :, nd.array([3, 3])],
        lambda x: x[np.array([True, False])],
        lambda x: x.reshape(0, -1).T,
        lambda x: x.flatten().expand_dims(0).squeeze(),
        lambda x: x.copy() * x.as_in_context(mx.cpu(1)).astype("float64"),
        lambda x: x.copyto(nd.zeros(x.shape, dtype="float64")),
        lambda x: x[0].broadcast_to((2, 3, 4)),
        lambda x: nd.concatenate([x, x * x], axis=1),
        lambda x: nd.stack(*x) + nd.split(x, 2, axis=0)[1],
        lambda x: nd.contrib.boolean_mask(x, nd.array([0, 1])),
        lambda x: nd.contrib.foreach(lambda item, total: (item * total, item + total), x, x[0])[0],
    ],
)
def test_views_copies_and_indices_are_recorded(derive):
    assert_differentiates(derive, normal(2, 3, 4))


def test_writes_in_place_are_recorded():
    def function(x, row):
        factor, out = nd.ones(3, dtype="float64") * 2, nd.zeros((2, 3), dtype="float64")
        y = x * factor
        factor[:] = 5  # The product above keeps its 2.
        factor *= row
        y *= y
        y[0] = row
        y[:, [2]] = 7
        out[1] = factor
        out += y
        return nd.sigmoid(out, out=out)

    assert_differentiates(function, normal(2, 3) / 3, normal(3, seed=1) / 3)


def test_writes_that_the_record_cannot_follow_are_refused():
    x = marked([[1, 2]])
    with autograd.record():
        with pytest.raises(mx.MXNetError, match="pause"):
            x += 1
        with pytest.raises(mx.MXNetError, match="through a view"):
            (x * 2)[0][:] = 1
        with pytest.raises(mx.MXNetError, match="through a view"):
            nd.zeros((2, 2))[0][:] = x[0]
    assert_array_equal(x.asnumpy(), [[1, 2]])


def test_requests_and_arrays_that_get_nothing():
    written, added, blocked, unused = marked([1]), marked([1], request="add"), marked([1]), marked([1])
    blocked.grad[:] = unused.grad[:] = 9
    for _ in range(2):
        with autograd.record():
            y = written * 2 + added * 3 + nd.BlockGrad(nd.log(blocked - 1) > 0)
        y.backward()
    assert [x.grad.asscalar() for x in (written, added, blocked, unused)] == [2, 6, 0, 9]
    assert [x._fresh_grad for x in (written, blocked, unused)] == [True, True, False]


def test_a_gradient_buffer_may_be_the_head_or_a_factor():
    x, y = marked([1, 2]), marked([3, 4])
    x.grad[:] = [5, 6]
    with autograd.record():
        z = x * x.grad + y
    z.backward(x.grad)
    assert_array_equal([x.grad.asnumpy(), y.grad.asnumpy()], [[25, 36], [5, 6]])


def test_a_loss_head_sends_its_own_gradient():
    x = marked([[0, 0]])
    with autograd.record():
        y = nd.BlockGrad(nd.SoftmaxOutput(x, nd.array([1], dtype="float64")))
    y.backward()
    assert_array_equal(x.grad.asnumpy(), [[0.5, -0.5]])


def test_derivatives_up_to_the_fourth():
    x = marked([0.3, 1.1])
    with autograd.record():
        y = nd.sin(x)
        for _ in range(3):
            y = autograd.grad(y, x, create_graph=True)[0]
    y.backward()
    assert_allclose([y.asnumpy(), x.grad.asnumpy()], [-np.cos([0.3, 1.1]), np.sin([0.3, 1.1])])


def critic(F, x, weight, gamma, beta, mean, var):
    y = F.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=3, no_bias=True)
    y = F.tanh(F.BatchNorm(y, gamma, beta, mean, var, fix_gamma=False))
    y = F.Pooling(y, kernel=(2, 2), stride=(2, 2), pool_type="max")
    y = F.Pooling(y, kernel=(2, 2), pool_type="avg")
    return F.square(F.softmax(F.flatten(y)))


@pytest.mark.parametrize(
    ("hybrid", "eager_mode"), [(False, "auto"), (False, "compiled"), (True, "auto")], indirect=["eager_mode"]
)
def test_a_gradient_penalty_matches_finite_differences(hybrid, eager_mode):
    names = "x", "weight", "gamma", "beta", "mean", "var"
    compiled = nd.CachedOp(critic(mx.sym, *map(mx.sym.var, names)))

    def penalty(x, *parameters):
        arrays = x, *parameters, nd.zeros(3, dtype="float64"), nd.ones(3, dtype="float64")
        score = compiled(*arrays) if hybrid else critic(nd, *arrays)
        slope = autograd.grad(score, x, create_graph=True)[0]
        return ((slope.flatten().norm(axis=1) - 1) ** 2).mean() + score.sum()

    assert_differentiates(penalty, normal(3, 2, 4, 4), normal(3, 2, 3, 3, seed=1), normal(3, seed=2), normal(3, seed=3))


def test_images_keep_their_meaning_while_they_stay_channels_last():
    x, head = marked(normal(8, 5, 32, 32)), normal(8, 5, 16, 16, seed=1)
    with autograd.record():
        pooled = nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="sum")
        assert not pooled._held.array.flags.c_contiguous
        y = nd.tanh(pooled) * pooled
    want = x.asnumpy().reshape(8, 5, 16, 2, 16, 2).sum(axis=(3, 5))
    assert_allclose(nd.sum(pooled, axis=(2, 3)).asnumpy(), want.sum(axis=(2, 3)))
    pooled[0][1] = 0  # A view converts it, and then shares its memory.
    assert not pooled.asnumpy()[0, 1].any()
    y.backward(nd.array(head, dtype="float64"))
    slope = head * (np.tanh(want) + want / np.cosh(want) ** 2)
    assert_allclose(y.asnumpy(), np.tanh(want) * want, atol=1e-12)
    assert_allclose(x.grad.asnumpy(), slope.repeat(2, 2).repeat(2, 3), atol=1e-12)


def test_dropout_sends_its_gradient_through_the_same_mask():
    x = marked(np.ones(50), "float32")
    with autograd.record():
        first, second = nd.Dropout(x), nd.Dropout(x)
    assert (first.asnumpy() != second.asnumpy()).any()
    first.backward()
    assert_array_equal(x.grad.asnumpy(), first.asnumpy())


def test_a_freed_record_is_refused_and_its_results_become_constants():
    x = marked([2])
    with autograd.record():
        shared = x * x
        first, second = shared * 2, shared * 3
    first.backward()
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        second.backward()
    with autograd.record():
        later = shared * x
    later.backward()
    assert x.grad.asscalar() == 4


def test_a_long_record_needs_no_recursion_and_no_collector():
    x = y = marked([1])
    gc.disable()
    try:
        with autograd.record():
            first = weakref.ref((y := -y)._tensor)
            for _ in range(4999):
                y = -y
        y.backward(retain_graph=True)
        del y
        assert first() is None
    finally:
        gc.enable()
    assert x.grad.asscalar() == 1


def test_modes_belong_to_a_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append((autograd.is_recording(), autograd.is_training())))
    with autograd.record():
        thread.start()
        thread.join()
    assert seen == [(False, False)]


class Reversal(autograd.Function):
    def forward(self, x):
        return x

    def backward(self, grad):
        grad *= -1
        return grad


def test_a_function_may_return_its_input_and_write_to_its_head():
    x = marked([3])
    with autograd.record():
        y = x * 5 + Reversal()(x)
    y.backward()
    assert x.grad.asscalar() == 4


def test_misuse_is_explained():
    class Short(Reversal):
        def backward(self, grad):
            return grad[:1]

    x, other = marked([1, 2]), marked([1])
    with autograd.record():
        y = Short()(x)
    for attempt, message in [
        (lambda: y.backward(nd.ones(3)), "must be alike"),
        (lambda: autograd.grad(y, [other]), "variable 0"),
        (lambda: (x * 2).backward(), "was not recorded"),
        (lambda: autograd.mark_variables(x, other), "cannot be kept"),
        (y.backward, r"Short.backward gave a gradient of shape \(1,\)"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            attempt()
