"""One graph on several devices computes what it does on the CPU alone."""

import numpy as np
import pytest

import graphc as mx
from graphc import nd, sym
from small_models import assert_close, random

pytestmark = pytest.mark.usefixtures("gpu")


def there_and_back():
    """A weight and a tensor are used on both sides, that tensor is an output too, and integers cross."""
    weight = sym.var("weight")
    with mx.AttrScope(ctx_group="a"):
        hidden = sym.FullyConnected(sym.var("data"), weight, num_hidden=4, no_bias=True, name="hidden")
        signs = sym.cast(hidden > 0, "int32")
    with mx.AttrScope(ctx_group="b"):
        far = sym.broadcast_mul(hidden, sym.sum(weight)) + sym.cast(signs, "float32")
    with mx.AttrScope(ctx_group="a"):
        back = sym.BatchNorm(far * hidden, fix_gamma=False, name="bn")
    return sym.Group([sym.SoftmaxOutput(back, name="softmax"), hidden, weight])


@pytest.mark.parametrize("request_", ["write", pytest.param("add", marks=pytest.mark.slow("compiles it all again"))])
def test_an_executor(request_):
    def results(groups):
        executor = there_and_back().simple_bind(mx.cpu(), request_, group2ctx=groups, data=(5, 3))
        for seed, (name, array) in enumerate(executor.arg_dict.items()):
            executor.arg_dict[name] = nd.array(abs(random(*array.shape, seed=seed)) % 1 - 0.3, array.context)
        for _ in range(2):
            executor.forward(is_train=True)
            executor.backward([None, nd.array(random(5, 4)), nd.ones((4, 3))])
        with pytest.raises(mx.MXNetError, match="gradient of the output 'weight'"):
            executor.backward([None, nd.ones((5, 4))])
        arrays = *executor.outputs, *executor.grad_arrays, *executor.aux_arrays
        return executor, [array.asnumpy() for array in arrays]

    (executor, got), (_, want) = results({"b": mx.gpu(), "a": mx.cpu()}), results(None)
    for pair in zip(got, want, strict=True):
        assert_close(*pair)
    assert [line for line in executor.debug_str().splitlines() if line.startswith("===")] == [
        f"=== part {i}, on {ctx} ===" for i, ctx in enumerate([mx.cpu(), mx.gpu(), mx.cpu()])
    ]


@pytest.mark.slow("compiles for three devices")
def test_a_module_with_a_sparse_table_on_the_cpu(second_gpu):
    with mx.AttrScope(ctx_group="table"):
        x = sym.Embedding(sym.var("data"), input_dim=7, output_dim=5, sparse_grad=True, name="table")
    with mx.AttrScope(ctx_group="first"):
        x = sym.FullyConnected(x, num_hidden=6, name="first")
    with mx.AttrScope(ctx_group="second"):
        net = sym.SoftmaxOutput(sym.FullyConnected(sym.tanh(x), num_hidden=3, name="second"), name="softmax")

    def fit(**placement):
        mx.random.seed(0)
        module, monitor = mx.mod.Module(net, **placement), mx.mon.Monitor(1, pattern="first.*")
        batches = mx.io.NDArrayIter(np.arange(24).reshape(12, 2) % 7, np.arange(12) % 3, 4)
        module.fit(batches, num_epoch=2, optimizer_params={"learning_rate": 0.5, "momentum": 0.9})
        module.install_monitor(monitor)
        monitor.tic()
        module.forward_backward(mx.io.DataBatch([nd.ones((5, 2))], [nd.ones(5)]))
        return {**module.get_params()[0], "output": module.get_outputs()[0]}, sorted(x[1] for x in monitor.toc())

    groups = {"table": mx.cpu(), "first": mx.gpu(0), "second": [mx.gpu(1)]}
    (got, watched), (want, names) = fit(context=mx.gpu(0), group2ctxs=groups), fit()
    assert [got[f"{name}_weight"].context for name in groups] == [mx.cpu(), mx.gpu(0), mx.gpu(1)]
    assert watched == names != []
    for name, array in want.items():
        assert_close(got[name].asnumpy(), array.asnumpy())


def test_what_cannot_be_placed_raises():
    with mx.AttrScope(ctx_group="a"):
        masked = sym.contrib.boolean_mask(sym.var("x"), sym.var("mask"))
    with pytest.raises(mx.MXNetError, match="cannot be split"):
        masked.simple_bind(mx.cpu(), group2ctx={"a": mx.gpu()}, x=(2, 2), mask=(2,))
    with pytest.raises(mx.MXNetError, match=r"no gpu\(99\)"):
        masked.simple_bind(mx.cpu(), group2ctx={"a": mx.gpu(99)}, x=(2, 2), mask=(2,))
    with pytest.raises(ValueError, match="one for each of 1 contexts"):
        mx.mod.Module(masked, ["x"], None, group2ctxs={"a": [mx.cpu()] * 2})
