"""Blocks that ran under `amp.init` are quantized as if they had not."""

import numpy as np
import pytest

import graphc as mx
from graphc.contrib import amp
from graphc.quantization import convert, prepare, quantize
from quantized_models import error, integer_weights
from small_models import random

X = random(16, 6)


@pytest.fixture
def block():
    mx.random.seed(0)
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(5, "relu", in_units=6), mx.gluon.nn.Dense(3, in_units=5))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    yield net
    amp.disable()


def test_after_training(block):
    plain = integer_weights(quantize(block, X))
    amp.init("float16")
    block.hybridize()
    assert block(mx.nd.array(X)).dtype == np.float16
    np.testing.assert_equal(integer_weights(quantize(block, X)), plain)


def test_training_for_it(block):
    want = block(mx.nd.array(X)).asnumpy()
    amp.init("bfloat16")
    block.hybridize()
    prepared = prepare(block)
    with mx.autograd.train_mode():
        prepared(mx.nd.array(X))
    quantized = convert(prepared)
    assert len(integer_weights(quantized)) == 2
    assert error(mx.compile(quantized)(X)[0], want) < 0.05
