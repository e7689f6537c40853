"""The smaller functions and modules that MXNet's scripts use."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import autograd, nd


def test_tests_of_finiteness_and_logic():
    x = nd.array([0, np.nan, -np.inf, 2])
    found = [test(x).asnumpy() for test in (nd.contrib.isnan, nd.contrib.isinf, nd.contrib.isfinite)]
    assert_array_equal(found, [[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 1]])
    assert nd.contrib.isinf(nd.array([2**31 - 1], dtype="int32")).asscalar() == 0
    assert_array_equal(nd.logical_xor(1, nd.array([0, 2])).asnumpy(), [1, 0])
    assert (nd.logical_and(0, 2), nd.logical_or(0, 2)) == (0, 1)


def test_zipfian_draws_come_as_often_as_they_say():
    mx.random.seed(0)
    drawn, expected, of_drawn = nd.contrib.rand_zipfian(nd.arange(5), 2000, 5)
    assert_allclose(expected.asnumpy(), 2000 * np.diff(np.log(np.arange(1, 7))) / np.log(6))
    assert_allclose(np.bincount(drawn.asnumpy()), expected.asnumpy(), rtol=0.2)
    assert_array_equal(of_drawn.asnumpy(), expected.asnumpy()[drawn.asnumpy()])


def test_eye_writes_to_out_and_one_element_formats_as_a_number():
    out = nd.ones((2, 2))
    assert nd.eye(2, k=1, out=out) is out
    assert_array_equal(out.asnumpy(), [[0, 1], [0, 0]])
    assert f"{out.sum():.2f}" == "1.00"


def test_the_symbol_of_a_record_computes_the_same():
    x, constant = nd.arange(6).reshape(2, 3), nd.array([1, 2, 3])
    doubling = nd.CachedOp(mx.sym.var("a") * 2)
    x.attach_grad()
    with autograd.record():
        y = nd.softmax(1 - doubling(x)[::-1][0] * constant / 20, temperature=2.0) + x.sum(axis=0)
    symbol = autograd.get_symbol(y)
    assert symbol.list_arguments() == ["var0", "var1"]
    assert_allclose(symbol.eval(var0=x, var1=constant)[0].asnumpy(), y.asnumpy(), rtol=1e-6)


def test_the_first_form_of_autograd():
    (slope,), product = mx.contrib.autograd.grad_and_loss(lambda a, b: a * b * b, 1)(nd.array([3]), nd.array([5]))
    assert (slope.asscalar(), product.asscalar()) == (30, 75)


@pytest.mark.parametrize("base", ["NumpyOp", "NDArrayOp"])
def test_the_first_form_of_python_operators(base):
    class Square(getattr(mx.operator, base)):
        def forward(self, in_data, out_data):
            assert isinstance(in_data[0], np.ndarray) == (base == "NumpyOp")
            out_data[0][:] = in_data[0] ** 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * in_data[0]

    executor = Square(need_top_grad=False)(data=mx.sym.var("x"), name="square").simple_bind(mx.cpu(), x=(2,))
    assert_array_equal(executor.forward(True, x=nd.array([1, 3]))[0].asnumpy(), [1, 9])
    executor.backward()
    assert_array_equal(executor.grad_dict["x"].asnumpy(), [2, 6])


def test_numpy_semantics_raise_where_they_are_used_and_not_at_import():
    @mx.util.use_np
    class Layer:
        pass

    for attempt in Layer, mx.util.use_np_shape(len), mx.util.set_np:
        with pytest.raises(NotImplementedError, match="NumPy semantics"):
            attempt()
    with mx.util.np_shape(False):
        assert not mx.is_np_shape()


def test_questions_about_the_installation(tmp_path):
    features = mx.runtime.Features()
    assert (features.is_enabled("cuda"), features["LAPACK"].enabled) == (mx.num_gpus() > 0, True)
    with mx.engine.bulk(7), mx.cpu(1):
        assert (mx.engine.set_bulk_size(7), mx.Context.default_ctx) == (7, mx.cpu(1))
    assert mx.operator.get_operator_arguments("Activation").names == ["data", "act_type"]
    logger = mx.log.get_logger("graphc test", str(tmp_path / "log"))
    mx.log.get_logger("graphc test").warning("once")
    logger.handlers.pop().close()
    assert (tmp_path / "log").read_text().count("] once") == 1
