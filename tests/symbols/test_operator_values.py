"""Operators against numpy, and their gradients against finite differences."""

import itertools
import math

import numpy as np
import pytest

import graphc as mx

sym = mx.sym
x, y, z = sym.var("x"), sym.var("y"), sym.var("z")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def bound(symbol, grad_req="write", **values):
    shapes, dtypes = ({name: getattr(a, what) for name, a in values.items()} for what in ("shape", "dtype"))
    executor = symbol.simple_bind(mx.cpu(), grad_req, dtypes, **shapes)
    for name, array in values.items():
        (executor.arg_dict | executor.aux_dict)[name][:] = array
    return executor


def result(symbol, **values):
    return bound(symbol, "null", **values).forward()[0].asnumpy()


def gradient(symbol, head=None, **values):
    executor = bound(symbol, **values)
    executor.forward(is_train=True)
    executor.backward(head)
    return executor.grad_dict["x"].asnumpy()


def softmax(a, axis):
    return np.exp(a) / np.exp(a).sum(axis, keepdims=True)


def convolve(data, weight, stride, pad, dilate, groups):
    padded = np.pad(data, [(0, 0), (0, 0), *((p, p) for p in pad)])
    spans = [(k - 1) * d + 1 for k, d in zip(weight.shape[2:], dilate, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, range(2, data.ndim))
    windows = windows[(slice(None), slice(None), *(slice(None, None, step) for step in stride + dilate))]
    at, tap = "xyz"[: len(stride)], "ijk"[: len(stride)]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate([np.einsum(f"nc{at}{tap},oc{tap}->no{at}", *pair) for pair in pairs], 1)


def pool(data, reduce, kernel, stride, pad, rounding=math.floor, fill=None):
    """With `fill`, padding is data of that value; without, it is left out."""
    axes = list(zip(data.shape[2:], kernel, stride, pad, strict=True))
    out = np.empty(data.shape[:2] + tuple(rounding((n + 2 * p - k) / s) + 1 for n, k, s, p in axes))
    padded = np.pad(data, [(0, 0), (0, 0), *((p, p) for p in pad)], constant_values=np.nan if fill is None else fill)
    for n, c, *at in np.ndindex(out.shape):
        window = padded[(n, c, *(slice(i * s, i * s + k) for i, (_, k, s, _) in zip(at, axes, strict=True)))]
        out[(n, c, *at)] = reduce(window[~np.isnan(window)])
    return out


def batch_norm(a, gamma, beta):
    return (a - a.mean((0, 1))) / np.sqrt(a.var((0, 1)) + 0.01) * gamma + beta


def last(a):
    return np.moveaxis(a, 1, -1)


def first(a):
    return np.moveaxis(a, -1, 1)


erf = np.vectorize(math.erf)
MATRIX, IMAGE, PAIR = [(3, 5)], [(2, 3, 6, 7)], [(3, 5), (3, 5)]
WINDOW = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 0)}

# name: (symbol, the same in numpy, the shapes of x, y and z)
CASES = {
    "arithmetic": ((x + y) * (x - y) / (y * y + 1), lambda a, b: (a + b) * (a - b) / (b * b + 1), PAIR),
    "scalars": ((2 - x) * 3 + 1 / (x**2 + 1) - x / 4, lambda a: (2 - a) * 3 + 1 / (a**2 + 1) - a / 4, MATRIX),
    "power": (abs(x) ** y + 2**x + abs(y) ** 1.5, lambda a, b: abs(a) ** b + 2**a + abs(b) ** 1.5, PAIR),
    "mod": (x % y + x % -0.3 + 5 % y, lambda a, b: a % b + a % -0.3 + 5 % b, PAIR),
    "extremes": (sym.maximum(x, y) * sym.minimum(0.2, y), lambda a, b: np.maximum(a, b) * np.minimum(0.2, b), PAIR),
    "comparisons": ((x > y) * x + (x <= 0) * y + (x != y), lambda a, b: (a > b) * a + (a <= 0) * b + 1, PAIR),
    "broadcast": (sym.broadcast_div(x, y), np.divide, [(2, 1, 3), (4, 1)]),
    "unary": (
        x.exp().sqrt() + x.square().log() - x.tanh(),
        lambda a: np.exp(a / 2) + np.log(a * a) - np.tanh(a),
        MATRIX,
    ),
    "sigmoid": (sym.negative(x).sigmoid() + x.relu(), lambda a: 1 / (1 + np.exp(a)) + a * (a > 0), MATRIX),
    "clip": (x.clip(-0.5, 0.3), lambda a: a.clip(-0.5, 0.3), MATRIX),
    "add_n": (sym.add_n(x, y, x), lambda a, b: 2 * a + b, PAIR),
    "softrelu": (sym.Activation(x, "softrelu"), lambda a: np.logaddexp(a, 0), MATRIX),
    "softsign": (sym.Activation(x, "softsign"), lambda a: a / (1 + abs(a)), MATRIX),
    "leaky": (sym.LeakyReLU(x, slope=0.1), lambda a: np.maximum(a, 0.1 * a), MATRIX),
    "elu": (sym.LeakyReLU(x, act_type="elu", slope=2), lambda a: np.where(a > 0, a, 2 * np.expm1(a)), MATRIX),
    "selu": (
        sym.LeakyReLU(x, act_type="selu"),
        lambda a: np.where(a > 0, 1.0507009873554805 * a, 1.7580993408473766 * np.expm1(a)),
        MATRIX,
    ),
    "gelu": (sym.LeakyReLU(x, act_type="gelu"), lambda a: a * (1 + erf(a / 2**0.5)) / 2, MATRIX),
    "prelu follows channels": (
        sym.LeakyReLU(x, y, act_type="prelu"),
        lambda a, slope: np.where(a > 0, a, a * slope[:, None, None]),
        [(1, 4, 4, 4), (4,)],
    ),
    "softmax": (x.softmax(axis=1, temperature=2), lambda a: softmax(a / 2, 1), [(2, 3, 4)]),
    "log_softmax": (x.log_softmax(), lambda a: np.log(softmax(a, -1)), MATRIX),
    "dense": (
        sym.FullyConnected(x, y, z, 4),
        lambda a, w, b: a.reshape(2, 15) @ w.T + b,
        [(2, 3, 5), (4, 15), (4,)],
    ),
    "dense on the last axis": (
        sym.FullyConnected(x, y, num_hidden=4, no_bias=True, flatten=False),
        lambda a, w: a @ w.T,
        [(2, 3, 5), (4, 5)],
    ),
    "dot": (sym.dot(x, y, True, True), lambda a, b: np.einsum("kij,lk->ijl", a, b), [(4, 2, 3), (5, 4)]),
    "convolution 1-d": (
        sym.Convolution(x, y, z, kernel=3, stride=2, pad=1, num_filter=5),
        lambda a, w, b: convolve(a, w, (2,), (1,), (1,), 1) + b[:, None],
        [(2, 3, 9), (5, 3, 3), (5,)],
    ),
    "convolution NHWC": (
        sym.Convolution(x, y, z, **WINDOW, dilate=(1, 2), num_filter=6, num_group=2, layout="NHWC"),
        lambda a, w, b: last(convolve(first(a), first(w), (2, 2), (1, 0), (1, 2), 2)) + b,
        [(2, 5, 7, 4), (6, 3, 2, 2), (6,)],
    ),
    "convolution 3-d": (
        sym.Convolution(x, y, kernel=(2, 1, 3), pad=(0, 0, 1), num_filter=3, no_bias=True),
        lambda a, w: convolve(a, w, (1, 1, 1), (0, 0, 1), (1, 1, 1), 1),
        [(1, 2, 3, 4, 5), (3, 2, 2, 1, 3)],
    ),
    "max pool": (
        sym.Pooling(x, **WINDOW, pooling_convention="full"),
        lambda a: pool(a, np.max, **WINDOW, rounding=math.ceil),
        IMAGE,
    ),
    "mean pool counts padding but no overhang": (
        sym.Pooling(x, **WINDOW, pool_type="avg", pooling_convention="full"),
        lambda a: pool(a, np.mean, **WINDOW, rounding=math.ceil, fill=0),
        IMAGE,
    ),
    "mean pool without padding": (
        sym.Pooling(x, **WINDOW, pool_type="avg", count_include_pad=False, layout="NHWC"),
        lambda a: last(pool(first(a), np.mean, **WINDOW)),
        [(2, 5, 7, 3)],
    ),
    "norm pool": (
        sym.Pooling(x, **WINDOW, pool_type="lp", p_value=2),
        lambda a: pool(a, np.linalg.norm, **WINDOW),
        IMAGE,
    ),
    "same pool": (
        sym.Pooling(x, kernel=3, stride=2, pooling_convention="same"),
        lambda a: np.stack([a[..., i : i + 3].max(-1) for i in range(0, 7, 2)], -1),
        [(2, 3, 7)],
    ),
    "global max pool": (sym.Pooling(x, global_pool=True), lambda a: a.max((2, 3), keepdims=True), IMAGE),
    "global mean pool": (
        sym.Pooling(x, (9, 9), "avg", global_pool=True),
        lambda a: a.mean((2, 3), keepdims=True),
        IMAGE,
    ),
    "batch norm": (sym.BatchNorm(x, y, z, eps=0.01, fix_gamma=False, axis=-1), batch_norm, [(4, 2, 3), (3,), (3,)]),
    "sum": (x.sum(axis=(1, -1), exclude=True, keepdims=True), lambda a: a.sum((0, 2), keepdims=True), IMAGE),
    "mean of all": (x.mean(), lambda a: a.mean()[None], MATRIX),
    "max and min": (x.max(axis=0) - x.min(axis=-2), lambda a: np.ptp(a, 0), MATRIX),
    "argmax": (x.argmax(axis=1) * 5 + x.argmin(axis=1), lambda a: a.argmax(1) * 5.0 + a.argmin(1), MATRIX),
    "reshape codes": (x.reshape((-3, -4, -1, 2, -2)), lambda a: a.reshape(6, 3, 2, 7), IMAGE),
    "reshape reversed": (x.reshape((-1, 0), reverse=True), lambda a: a.reshape(36, 7), IMAGE),
    "axes": (x.expand_dims(1).transpose((2, 0, 1)).squeeze(-1).flatten(), np.transpose, MATRIX),
    "concat of split": (
        sym.concat(*reversed(list(x.split(3, axis=2))), dim=-1),
        lambda a: np.concatenate(np.split(a, 3, 2)[::-1], -1),
        IMAGE,
    ),
    "slices": (
        x.slice((None, -1), (None, None), (1, -2)).slice_axis(-1, 1, -2),
        lambda a: a[:, ::-2, :, 1:-2],
        IMAGE,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_value_matches_numpy_and_gradient_matches_finite_differences(case):
    symbol, reference, shapes = CASES[case]
    values = {name: normal(*shape, seed=ord(name)) for name, shape in zip("xyz", shapes, strict=False)}
    executor = bound(symbol, **values)
    expected = reference(*values.values())
    np.testing.assert_allclose(executor.forward(is_train=True)[0].asnumpy(), expected, 1e-9, 1e-12, strict=True)

    head = normal(*expected.shape)
    executor.backward(head)
    for (name, value), seed in itertools.product(values.items(), range(3)):
        step = 1e-7 * normal(*value.shape, seed=seed)
        ahead, behind = (reference(*(values | {name: value + sign * step}).values()) for sign in (1, -1))
        change = (executor.grad_dict[name].asnumpy() * step).sum()
        assert change == pytest.approx(((ahead - behind) * head).sum() / 2, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("case", ["convolution NHWC", "mean pool counts padding but no overhang", "global max pool"])
def test_one_symbol_serves_several_sizes(case):
    symbol, reference, (shape, *parameters) = CASES[case]
    for batch, grow in [(2, 0), (3, 1), (1, 4), (5, 3)]:
        image = [n + grow * (axis in ((1, 2) if "NHWC" in case else (2, 3))) for axis, n in enumerate(shape)]
        values = {name: normal(*s) for name, s in zip("xyz", [(batch, *image[1:]), *parameters], strict=False)}
        np.testing.assert_allclose(result(symbol, **values), reference(*values.values()), 1e-9, 1e-12)


def test_a_slice_may_be_empty_at_some_sizes():
    for size in (3, 5, 6, 4, 9):
        np.testing.assert_array_equal(result(x.slice(1, -4, -1), x=normal(size)), normal(size)[1:-4:-1], strict=True)


def test_integers_truncate_and_take_the_divisors_sign():
    a, b = np.array([7, -7, 7, -7, 5], np.int32), np.array([2, 2, -2, -2, 0], np.int32)
    assert result(x / y, x=a, y=b).tolist() == [3, -3, -3, 3, 0]
    assert result(x % y, x=a, y=b).tolist() == [1, 1, -1, -1, 0]
    assert result(x**y, x=a, y=b).tolist() == [49, 49, 0, 0, 1]
    assert result(x * 1.9, x=a).tolist() == a.tolist()


def test_small_integers_do_not_wrap_in_a_mean_or_a_bound():
    a = np.array([200, 101], np.uint8)
    assert result(x.mean(), x=a).tolist() == [150]
    assert result(x.clip(-5, 300), x=a).tolist() == [200, 101]


def test_a_large_int64_scalar_is_exact():
    assert result(x + (2**60 + 1), x=np.array([2], np.int64)).tolist() == [2**60 + 3]


def test_float16_accumulates_in_float32():
    assert result(x.mean(), x=np.full(5000, 100, np.float16)).tolist() == [100]


def test_ties():
    a = np.array([[[1.0, 3, 3]]])
    assert gradient(x.max(), np.ones(1), x=a).ravel().tolist() == [0, 1, 1]
    for pooling in (sym.Pooling(x, kernel=3), sym.Pooling(x, global_pool=True)):
        assert gradient(pooling, np.ones((1, 1, 1)), x=a).ravel().tolist() == [0, 1, 0]
    assert gradient(sym.maximum(x, y), np.ones_like(a), x=a, y=a).ravel().tolist() == [1, 1, 1]
    assert result(x.argmax(), x=a).tolist() == [1]


def test_extreme_inputs_stay_finite_and_nan_is_kept():
    a = np.array([-1000, 1000], np.float32)
    assert result(sym.Activation(x, "softrelu"), x=a).tolist() == [0, 1000]
    assert gradient(sym.LeakyReLU(x, act_type="elu"), np.ones(2), x=a).tolist() == [0, 1]
    assert np.isnan(result(x.relu(), x=a * np.nan)).all()


def test_relu_leaves_its_input_intact():
    pooled = sym.Pooling(x, kernel=1, pool_type="avg")
    assert result(pooled + pooled.relu(), x=np.array([[[-1.0, 2]]])).ravel().tolist() == [-1, 4]


def test_softmax_with_lengths():
    a, lengths = normal(3, 4), np.array([2, 0, 4], np.int32)
    masked = sym.softmax(x, y, use_length=True)
    np.testing.assert_allclose(
        result(masked, x=a, y=lengths), [[*softmax(a[0, :2], 0), 0, 0], [0] * 4, softmax(a[2], 0)]
    )
    assert not gradient(masked, normal(3, 4), x=a, y=lengths)[1].any()


def test_batch_norm_states_and_fixed_gamma():
    a, half = normal(6, 3), np.full(3, 0.5)
    layer = sym.BatchNorm(x, momentum=0.75, eps=0.01, output_mean_var=True, name="bn")
    executor = bound(layer, x=a, bn_gamma=half, bn_moving_mean=half, bn_moving_var=half)
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), (a - 0.5) / np.sqrt(0.51))
    output, mean, inverse = (array.asnumpy() for array in executor.forward(is_train=True))
    np.testing.assert_allclose([mean, inverse], [a.mean(0), (a.var(0) + 0.01) ** -0.5])
    np.testing.assert_allclose(output, (a - mean) * inverse)
    states = [array.asnumpy() for array in executor.aux_arrays]
    np.testing.assert_allclose(states, [0.375 + a.mean(0) / 4, 0.375 + a.var(0) / 4])
    executor.backward(a)
    assert not executor.grad_dict["bn_gamma"].asnumpy().any()


def test_layers_that_share_a_state_update_it_in_turn():
    states = {"moving_mean": sym.var("mean"), "moving_var": sym.var("var"), "momentum": 0.5}
    executor = bound(sym.BatchNorm(x, **states) + sym.BatchNorm(x * 2, **states), x=np.full((2, 1), 8.0))
    executor.forward(is_train=True)
    assert executor.aux_dict["mean"].asnumpy().tolist() == [(8 / 2 + 16) / 2]


@pytest.mark.parametrize(("normalization", "divisor"), [("null", 1), ("batch", 4), ("valid", 3)])
def test_softmax_output(normalization, divisor):
    a, labels = normal(4, 3), np.array([2.0, 0, 1, 2])
    settings = {"use_ignore": True, "ignore_label": 1, "smooth_alpha": 0.2, "grad_scale": 3}
    target = np.where(np.eye(3)[[2, 0, 1, 2]], 0.8, 0.1)
    expected = (softmax(a, 1) - target) * (labels != 1)[:, None] * 3 / divisor
    head = sym.SoftmaxOutput(x, y, normalization=normalization, **settings)
    np.testing.assert_allclose(gradient(head, x=a, y=labels), expected)


def test_softmax_output_for_pixels_and_for_probabilities():
    a, labels = normal(2, 3, 4), np.arange(8).reshape(2, 4) % 3
    target = first(np.eye(3)[labels])
    head = sym.SoftmaxOutput(x, y, multi_output=True)
    np.testing.assert_allclose(gradient(head, x=a, y=labels * 1.0), (softmax(a, 1) - target) / 4)
    np.testing.assert_allclose(gradient(head, x=a, y=target), softmax(a, 1) - target)


def test_other_losses_ignore_the_head_gradient():
    a, target, head = normal(3, 2), normal(3, 2, seed=1), np.full((3, 2), 99.0)
    for loss, expected in [
        (sym.LinearRegressionOutput(x, y, 4), (a - target) * 2),
        (sym.LogisticRegressionOutput(x, y), (1 / (1 + np.exp(-a)) - target) / 2),
        (sym.MAERegressionOutput(x, y), np.sign(a - target) / 2),
        (sym.MakeLoss(x * y, grad_scale=6, normalization="batch"), target * 2),
        (sym.BlockGrad(sym.make_loss(x * y)), target),
    ]:
        np.testing.assert_allclose(gradient(loss, head, x=a, y=target), expected)


def test_dropout_draws_a_new_mask_for_each_node_and_pass():
    executor = bound(sym.Group([sym.Dropout(x, p=0.25), sym.Dropout(x, p=0.25, axes=[0])]), x=np.ones((4, 1000)))
    assert (executor.forward()[0].asnumpy() == 1).all()
    plain, shared = (output.asnumpy() for output in executor.forward(is_train=True))
    assert set(plain.flat) == {0, 4 / 3}
    assert (plain == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert (shared == shared[0]).all()
    assert (shared[0] != plain[0]).any()
    executor.backward([np.ones((4, 1000))] * 2)
    np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), plain + shared)
    assert (executor.forward(is_train=True)[0].asnumpy() != plain).any()


def test_zeros_take_their_batch_from_their_consumer():
    symbol = x + sym.full((0, 2), 3, dtype="float64")
    for batch in (1, 2, 5):
        np.testing.assert_array_equal(result(symbol, x=np.ones((batch, 2))), np.full((batch, 2), 4))
