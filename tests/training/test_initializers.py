import numpy as np
import pytest

import graphc as mx
from graphc import init, nd


def filled(initializer, name, shape=(2,), **attributes):
    array = nd.full(shape, 7)
    initializer(init.InitDesc(name, attributes), array)
    return array.asnumpy()


def test_the_name_decides_unless_the_variable_has_its_own():
    suffixes = ["weight", "bias", "gamma", "beta", "moving_mean", "moving_var"]
    assert [filled(init.Constant(5), f"x_{suffix}")[0] for suffix in suffixes] == [5, 0, 1, 0, 0, 1]
    assert filled(init.Zero(), "x_bias", __init__=init.Constant(nd.array([2, 3])).dumps()).tolist() == [2, 3]
    assert filled(init.Zero(), "anything", __init__="ones").tolist() == [1, 1]
    with pytest.raises(ValueError, match="'mystery'"):
        filled(init.Zero(), "mystery")


@pytest.mark.parametrize(
    ("initializer", "deviation", "is_bounded"),
    [
        (init.Uniform(0.3), 0.3 / 3**0.5, True),
        (init.Normal(0.2), 0.2, False),
        (init.Xavier(), (2 / (288 + 1152)) ** 0.5, True),
        (init.Xavier("gaussian", "in", 2), (2 / 288) ** 0.5, False),
        (init.MSRAPrelu("out", 0.5), (2 / 1.25 / 1152) ** 0.5, False),
    ],
)
def test_spread(initializer, deviation, is_bounded):
    mx.random.seed(0)
    scaled = filled(init.create(initializer.dumps()), "conv_weight", (128, 32, 3, 3)) / deviation
    assert [scaled.mean(), scaled.std()] == pytest.approx([0, 1], abs=0.02)
    assert (np.abs(scaled).max() < 1.74) == is_bounded


def test_bilinear():
    ramp = [0.25, 0.75, 0.75, 0.25]
    np.testing.assert_array_equal(filled(init.Bilinear(), "up_weight", (2, 1, 4, 4))[1, 0], np.outer(ramp, ramp))


def test_mixed_and_load(tmp_path):
    nd.save(tmp_path / "p", {"arg:b_weight": nd.array([4, 5])})
    mixed = init.Mixed(["a.*", ".*"], [init.One(), init.Load(tmp_path / "p", init.Zero())])
    assert [filled(mixed, f"{layer}_weight").tolist() for layer in "abc"] == [[1, 1], [4, 5], [0, 0]]
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        filled(mixed, "b_weight", (3,))


@pytest.mark.parametrize("shape", [(3, 2, 2, 2), (5, 2)])
def test_orthogonal_weights(shape):
    weight = mx.nd.zeros(shape)
    mx.init.Orthogonal(2, "normal")("w_weight", weight)
    np.testing.assert_allclose(np.linalg.svd(weight.asnumpy().reshape(shape[0], -1))[1], 2, atol=1e-5)


def test_the_registry_functions_share_the_built_in_names():
    @mx.registry.get_alias_func(mx.init.Initializer, "initializer")("Sevens")
    class Seven(mx.init.Constant):
        pass

    assert mx.init.create('["sevens", {"value": 7}]').value == 7
    assert type(mx.registry.get_create_func(mx.init.Initializer, "kind")(kind="zeros")) is mx.init.Zero
    assert mx.registry.get_registry(mx.init.Initializer)["sevens"] is Seven
