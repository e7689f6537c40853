"""What scripts written for MXNet rely on without saying so, and the mistakes that their authors make."""

import pickle

import numpy as np
import pytest

import graphc as mx
from graphc import autograd, gluon, nd
from graphc.gluon import nn


def gradient(function):
    x = nd.array([1, 2, 3])
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy().tolist()


def test_the_gradient_by_one_variable_comes_in_a_list():
    assert gradient(lambda x: autograd.grad(x * x * x, x, create_graph=True)[0]) == [6, 12, 18]


def test_a_copy_by_array_is_recorded():
    assert gradient(lambda x: nd.array(x) * x) == [2, 4, 6]
    assert gradient(lambda x: nd.array(x, mx.cpu(1), "float64")) == [1, 1, 1]


def test_a_tie_with_a_number_gives_the_array_the_gradient():
    assert gradient(lambda x: nd.maximum(2, x)) == gradient(lambda x: nd.maximum(x, 2)) == [0, 1, 1]
    assert gradient(lambda x: nd.minimum(2, x)) == gradient(lambda x: nd.minimum(x, 2)) == [1, 1, 0]


def test_one_element_in_numpy_serves_as_a_number():
    loss, total = nd.array([2.5]).asnumpy(), 0
    total += loss
    total += loss
    assert ("%.1f %d" % (total / 2, loss), float(loss[None])) == ("2.5 2", 2.5)  # noqa: UP031
    assert (repr(loss), type(loss.sum()), type(loss.mean())) == (repr(np.float32([2.5])), np.float32, np.float32)
    assert type(loss + np.ones(2)) is type(pickle.loads(pickle.dumps(loss))) is np.ndarray


def test_numerals_become_numbers():
    assert nd.array(["1", " 2.5\n"]).asnumpy().tolist() == [1, 2.5]


@pytest.mark.parametrize("load", [nd.load, mx.sym.load, nn.Dense(1).load_parameters])
def test_a_missing_checkpoint_is_caught_either_way(load, tmp_path):
    with pytest.raises(mx.MXNetError, match="absent") as caught:
        load(str(tmp_path / "absent"))
    assert isinstance(caught.value, FileNotFoundError)


def test_an_optimizer_may_override_the_rates_of_several_weights():
    class Doubled(mx.optimizer.SGD):
        def _get_lrs(self, indices):
            return [2 * rate for rate in super()._get_lrs(indices)]

    weight = nd.ones(1)
    mx.optimizer.get_updater(Doubled(learning_rate=0.25))(0, nd.ones(1), weight)
    assert weight.asscalar() == 0.5


def test_a_script_may_set_the_count_of_updates():
    optimizer = mx.optimizer.SGD()
    optimizer._index_update_count[0] = 5
    mx.optimizer.get_updater(optimizer)(0, nd.ones(1), nd.ones(1))
    assert optimizer.num_update == 6


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("upsampling0_weight", np.outer([1, 3, 3, 1], [1, 3, 3, 1])[None, None] / 16),
        ("stn_loc_weight", np.zeros((6, 2))),
        ("stn_loc_bias", np.eye(2, 3).ravel()),
    ],
)
def test_the_start_of_a_plain_name_chooses_first_values(name, wanted):
    array = nd.ones(wanted.shape)
    mx.init.Xavier()(name, array)
    assert array.asnumpy().tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: nn.Sequential(nn.Dense(1)), r"add\(\)"),
        (lambda: nn.Dense(1).initialize(mx.init.Xavier), r"write Xavier\(\)"),
        (lambda: gluon.utils.split_and_load(nd.ones(2), mx.cpu()), r"\[mx.cpu\(0\)\]"),
    ],
)
def test_a_mistake_is_told_with_its_fix(mistake, advice):
    with pytest.raises(TypeError, match=advice):
        mistake()


def test_asking_a_traced_input_for_its_shape_is_explained():
    block = nn.HybridLambda(lambda F, x: x.reshape((x.shape[0], -1)))
    block.hybridize()
    with pytest.raises(AttributeError, match="write shapes with 0 and -1"):
        block(nd.ones((2, 2)))
