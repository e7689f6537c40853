"""Small models with numpy references, for the tests of `graphc.Model` and `graphc.compile`."""

import numpy as np

import graphc as mx

METADATA = {"classes": ["chat é", "犬", 'a "b"\\\n\t\x01', "🐈"], "licence": "CC0", "digits": "12", "size": {"n": 1.5}}


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def classifier():
    """Images of three channels and any size in, four probabilities out."""
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=5, no_bias=True, name="conv")
    x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name="bn"), name="relu")
    x = mx.sym.mean(x, axis=(2, 3), name="pool")
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=4, name="fc"), name="softmax")
    shapes = {"conv_weight": (5, 3, 1, 1), "fc_weight": (4, 5), "fc_bias": (4,)}
    shapes |= {f"bn_{slot}": (5,) for slot in ("gamma", "beta", "moving_mean", "moving_var")}
    params = {name: random(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    params["bn_moving_var"] = 1 + params["bn_moving_var"] ** 2
    return mx.Model(symbol, params, METADATA)


def pooled(model, x):
    p = {name: array.asnumpy().astype(np.float64) for name, array in model.params.items()}
    x = np.einsum("nchw,oc->nhwo", x, p["conv_weight"][:, :, 0, 0])
    x = (x - p["bn_moving_mean"]) / np.sqrt(p["bn_moving_var"] + 1e-3) * p["bn_gamma"] + p["bn_beta"]
    return np.maximum(x, 0).mean((1, 2))


def classified(model, x):
    scores = np.exp(pooled(model, x) @ model.params["fc_weight"].asnumpy().T + model.params["fc_bias"].asnumpy())
    return scores / scores.sum(1, keepdims=True)


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


HOSTILE_NAMES = [
    "</script><script>document.title='broken'</script>",
    '<img src=x onerror="document.title=1">',
    "<!-- \"double\" 'single' &amp; ]]> {{script}} \\N",
    "line\nbreak\ttab\x00\x1b[2J\u2028\u202e",
    "畳み込み層 слой طبقة 🐈",
    "__proto__",
    "long" * 100,
    "twin",
    "twin",
]


def with_hostile_names():
    """A chain of products, on an input of four columns."""
    x, params = mx.sym.var("<data>"), {}
    for number, name in enumerate(HOSTILE_NAMES):
        params[f"{name}{number}_weight"] = random(4, 4, seed=number)
        x = mx.sym.FullyConnected(x, mx.sym.var(f"{name}{number}_weight"), num_hidden=4, no_bias=True, name=name)
    return mx.Model(x, params)


def perceptron():
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, name="hidden")
    x = mx.sym.Dropout(mx.sym.relu(mx.sym.BatchNorm(x, name="bn")), p=0.25)
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=4, name="scores"), name="softmax")
