"""Blocks and parameters: deferred shapes, tracing, files, hooks, and what is refused."""

import copy
import json
import pickle
import threading

import numpy as np
import onnxruntime
import pytest

import graphc as mx
from graphc import gluon, nd
from graphc.gluon import nn

X = np.random.default_rng(0).standard_normal((4, 3), np.float32)


def series(*layers, prefix=None):
    net = nn.HybridSequential(prefix=prefix)
    net.add(*layers)
    return net


def mlp(hybrid=False):
    net = series(nn.Dense(5, "tanh"), nn.Dense(2))
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybrid)
    net(nd.array(X))
    return net


def by_numpy(net, x=X):
    w1, b1, w2, b2 = (parameter.data().asnumpy() for parameter in net.collect_params().values())
    return np.tanh(x @ w1.T + b1) @ w2.T + b2


def assert_close(got, want):
    np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_weight_replaced_after_the_first_call_is_used(hybrid):
    net = mlp(hybrid)
    net[0].weight.set_data(nd.ones((5, 3)))
    assert_close(net(nd.array(X)), by_numpy(net))
    net[1].weight.data()[0] = 2
    assert_close(net(nd.array(X)), by_numpy(net))
    net.initialize(mx.init.Normal(1), force_reinit=True)
    assert_close(net(nd.array(X)), by_numpy(net))


def test_each_recorded_call_keeps_its_own_values():
    net, x = mlp(hybrid=True), nd.array(X)
    x.attach_grad()
    with mx.autograd.record():
        total = net(x) + net(2 * x)
    total.backward()
    step = np.eye(3)[:, None] * 1e-5
    above, below = (by_numpy(net, X + d) + by_numpy(net, 2 * (X + d)) for d in (step, -step))
    np.testing.assert_allclose(x.grad.asnumpy(), ((above - below) / 2e-5).sum(2).T, rtol=1e-3, atol=1e-4)


def test_threads_share_a_hybridized_block():
    net, results = mlp(hybrid=True), {}

    def call(scale):
        results[scale] = [net(nd.array(X * scale)) for _ in range(20)][-1]

    threads = [threading.Thread(target=call, args=[scale]) for scale in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for scale in (1, 2, 3):
        assert_close(results[scale], by_numpy(net, X * scale))


class Nested(nn.HybridBlock):
    def hybrid_forward(self, F, x, pair=None):
        return x if pair is None else (x + pair[0], [pair[1] * 2, None])


def test_inputs_and_outputs_nest_and_each_arrangement_gets_its_graph():
    block, x = Nested(), nd.array(X)
    block.hybridize()
    total, (double, nothing) = block(x, [x + 1, x + 2])
    assert_close(total, 2 * X + 1)
    assert_close(double, 2 * X + 4)
    assert nothing is None
    assert_close(block(x), X)
    with pytest.raises(ValueError, match="one is 3"):
        block(x, 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_weights_and_gradients(duplicate):
    net = mlp(hybrid=True)
    twin, before = duplicate(net), by_numpy(net)
    twin[1].bias.set_data(nd.array([1, 2]))
    with mx.autograd.record():
        y = twin(nd.array(X))
    y.backward()
    assert_close(y, before + np.array([1, 2]))
    assert_close(net(nd.array(X)), before)
    assert_close(twin[1].bias.grad(), [4, 4])
    assert_close(net[1].bias.grad(), [0, 0])


@pytest.mark.parametrize("save", ["save_parameters", "save_params", "export"])
def test_every_naming_of_a_file_loads(save, tmp_path):
    def build():
        net = nn.HybridSequential(prefix="net_")
        with net.name_scope():
            net.add(nn.Dense(5, "tanh"), nn.Dense(2))
        return net

    net, other = build(), build()
    net.initialize()
    net.optimize_for(nd.array(X))
    getattr(net, save)(tmp_path / "net")
    other.load_parameters(tmp_path / ("net-0000.params" if save == "export" else "net"))
    assert_close(other(nd.array(X)), by_numpy(net))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"1.bias": None}, "missing '1.bias'"),
        ({"2.bias": nd.ones(2)}, "no '2.bias'"),
        ({"1.bias": nd.ones(3)}, r"shape \(2,\)"),
        ({"1.bias": nd.ones(2, dtype="float64")}, "cast_dtype"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(change, complaint, tmp_path):
    net, path = mlp(), tmp_path / "other.params"
    before = by_numpy(net)
    mlp().save_parameters(path)
    nd.save(path, {name: array for name, array in (nd.load(path) | change).items() if array is not None})
    with pytest.raises(AssertionError, match=f"other.params.*{complaint}"):
        net.load_parameters(path)
    np.testing.assert_array_equal(by_numpy(net), before)


def test_shared_parameters_are_saved_once_on_request(tmp_path):
    def tied():
        first = nn.Dense(3, in_units=3)
        return series(first, nn.Dense(3, params=first.params))

    net, other = tied(), tied()
    net.initialize()
    net.save_parameters(tmp_path / "net", deduplicate=True)
    other.load_parameters(tmp_path / "net")
    assert len(nd.load(tmp_path / "net")) == 2
    assert_close(other[0].weight.data(), net[1].weight.data().asnumpy())


def test_save_and_load_keep_what_is_hybridized(tmp_path):
    net, other = mlp(hybrid=True), mlp()
    net.save(tmp_path / "net")
    other.load(tmp_path / "net")
    assert_close(other(nd.array(X)), by_numpy(net))
    assert other._cached_graph
    assert json.loads((tmp_path / "net-model.json").read_text())["hybridsequential0"]["hybridized"]
    with pytest.raises(mx.MXNetError, match=r"net-model\.json.*dense0"):
        nn.Dense(2).load(tmp_path / "net")
    (tmp_path / "net-model.json").write_text('{"hybridsequential0": ')
    with pytest.raises(mx.MXNetError, match=r"net-model\.json"):
        other.load(tmp_path / "net")


def test_a_symbol_block_shares_weights_and_nests():
    net, data = mlp(), mx.sym.var("data")
    hidden = net(data).get_internals()[f"{net[0].prefix}tanh_fwd_output"]
    rebuilt = series(gluon.SymbolBlock(hidden, data, net.collect_params()), net[1])
    net[0].bias.set_data(nd.ones(5))
    for hybrid in (False, True):
        rebuilt.hybridize(hybrid)
        assert_close(rebuilt(nd.array(X)), by_numpy(net))
    with pytest.raises(ValueError, match="takes the 1 inputs"):
        rebuilt[0](nd.array(X), nd.array(X))


def test_an_export_goes_through_onnx_and_trains_again(tmp_path):
    net = mlp(hybrid=True)
    net.export(tmp_path / "net")
    mx.load(tmp_path / "net-symbol.json").save(tmp_path / "net.onnx", {"data": ("N", 3)})
    block = mx.contrib.onnx.import_to_gluon(tmp_path / "net.onnx", mx.cpu())
    with mx.autograd.record():
        y = block(nd.array(X))
    y.backward()
    assert_close(y, onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"data": X})[0])
    assert_close(block.params[net[1].bias.name].grad(), [4, 4])
    with pytest.raises(mx.MXNetError, match="'date'"):
        gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "date")


def test_cast_reaches_an_imported_graph_and_its_next_export(tmp_path):
    net = mlp(hybrid=True)
    net.export(tmp_path / "net")
    for _ in range(2):
        block = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
        block.cast("float64")
        np.testing.assert_allclose(block(nd.array(X, dtype="float64")).asnumpy(), by_numpy(net, np.float64(X)), 1e-12)
        block.export(tmp_path / "net")


def test_batch_norm_keeps_float32_in_a_float16_network():
    net = series(nn.Dense(2, in_units=3), nn.BatchNorm(in_channels=2))
    net.initialize()
    net.cast("float16")
    assert (net[0].weight.data().dtype, net[1].gamma.data().dtype) == (np.float16, np.float32)
    assert net(nd.array(X, dtype="float16")).dtype == np.float16


def test_infer_type_follows_the_inputs():
    layer = nn.Dense(2)
    layer.infer_type(nd.ones((1, 3), dtype="float64"))
    assert np.dtype(layer.weight.dtype) == np.float64


def test_an_operator_hook_sees_every_output():
    net, seen = mlp(hybrid=True), {}
    net.register_op_hook(lambda name, operator, array: seen.update({name: (operator, array)}))
    assert_close(net(nd.array(X)), by_numpy(net))
    assert [operator for operator, _ in seen.values()] == ["FullyConnected", "Activation", "FullyConnected"]
    assert_close(seen[f"{net[1].name}_fwd_output"][1], by_numpy(net))


def test_summary_counts_parameters_and_leaves_the_block_as_it_was(capsys):
    net = mlp(hybrid=True)
    net.summary(nd.array(X))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Dense-3", "(4,", "2)", "12"] in lines
    assert ["Total", "params:", "32"] in lines
    assert net._active
    assert not net[0]._forward_hooks


def test_initializers_go_by_the_parameter_and_not_by_its_name():
    params = gluon.ParameterDict("p_")
    scale, own = params.get("bias", shape=2), params.get("own", shape=2, init="ones")
    constant = params.get_constant("table", [3, 4])
    params.initialize(mx.init.Mixed([".*"], [mx.init.Zero()]))
    params.initialize(mx.init.Constant(7), force_reinit=True)
    constant.grad_req = "write"
    assert [p.data().asnumpy().tolist() for p in (scale, own, constant)] == [[7, 7], [1, 1], [3, 4]]
    assert constant.grad_req == "null"


def test_values_set_before_the_first_batch_are_kept():
    layer = nn.Dense(2, use_bias=False)
    layer.initialize()
    layer.weight.set_data(nd.ones((2, 3)))
    assert_close(layer(nd.array(X)), X @ np.ones((3, 2)))


def test_contexts():
    layer = nn.Dense(2, in_units=3)
    layer.initialize(ctx=mx.cpu(1))
    with pytest.raises(mx.MXNetError, match=r"on \[cpu\(1\)\] and not on cpu\(0\)"):
        layer(nd.array(X))
    before = layer.weight.data().asnumpy()
    layer.collect_params().reset_ctx([mx.cpu(0), mx.cpu(2), mx.cpu(3)])
    assert layer(nd.array(X, mx.cpu(2))).context == mx.cpu(2)
    np.testing.assert_array_equal(layer.weight._reduce().asnumpy(), before)


class Forgetful(nn.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.FullyConnected(x, num_hidden=2, name="fc")


class Shapeless(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.gain = self.params.get("gain", shape=(0,), allow_deferred_init=True)

    def hybrid_forward(self, F, x, gain):
        return x, gain


def run(block, hybrid=True):
    block.initialize()
    block.hybridize(hybrid)
    return block(nd.array(X))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: nn.Dense(2)(nd.array(X)), "has not been initialized"),
        (lambda: nn.Dense(2)(X), "convert it with mx.nd.array"),
        (lambda: run(Forgetful()), "fc_weight.*neither an input nor a parameter"),
        (lambda: run(Shapeless(), hybrid=False), "define infer_shape"),
        (lambda: series(nn.Sequential()), "Use HybridSequential"),
        (lambda: series(nn.Dense(1, prefix="a_"), nn.Dense(1, prefix="a_")).collect_params(), "named 'a_weight'"),
        (lambda: nn.Dense(3, params=nn.Dense(2).params), r"\(2, 0\), which does not fit \(3, 0\)"),
        (lambda: mlp()[0].weight.set_data(nd.ones(5)), "does not fit"),
        (lambda: nn.Dense(2).export("unwritten"), "hybridize"),
        (lambda: nn.Dense(2).hybridize(backend="TensorRT"), "no backend"),
        (lambda: nn.Conv2D(2, (3, 3, 3)), "2 spatial axes"),
        (lambda: nn.Dense(2).initialize(ctx=mx.gpu(99)), r"gpu\(99\)"),
    ],
)
def test_mistakes_are_explained(mistake, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        mistake()


def test_blocks_in_a_plain_list_are_pointed_out():
    block = gluon.Block()
    block.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match="Block.layers"):
        assert not list(block.collect_params())
