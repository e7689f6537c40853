"""Lazy updates, sparse executors and the kvstore."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import nd, sym

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("lazy", [True, False])
def test_a_lazy_update_skips_decay_and_momentum_on_other_rows(lazy, stype):
    want, velocity = RNG.standard_normal((9, 5000)), np.zeros((9, 5000))  # So wide that a block has three rows.
    weight = nd.array(want).tostype(stype)
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(0.5, lazy, learning_rate=0.1, wd=0.2))
    for rows in [0, 2, 3, 5, 8], [], [2, 7]:
        grad = np.zeros_like(want)
        grad[rows] = RNG.standard_normal((len(rows), 5000))
        updater([0], [nd.array(grad).tostype("row_sparse")], [weight])
        moved = rows if lazy else slice(None)
        velocity[moved] = 0.5 * velocity[moved] - 0.1 * (grad + 0.2 * want)[moved]
        want[moved] += velocity[moved]
    assert_allclose(weight.asnumpy(), want, atol=1e-5)


def test_lazy_lars_takes_the_norm_of_the_whole_weight():
    weight, grad = nd.array([[3], [4]]), nd.array([[0], [2]]).tostype("row_sparse")
    mx.optimizer.get_updater(mx.optimizer.LARS(learning_rate=1, eta=0.1))(0, grad, weight)
    assert_allclose(weight.asnumpy(), [[3], [3.5]])


@pytest.mark.parametrize("request_", ["write", "add"])
def test_an_executor_sums_every_lookup_into_a_row_sparse_gradient(request_):
    x, table = sym.var("x", stype="csr"), sym.var("table", shape=(40, 3))
    found = sym.Embedding(sym.var("ids") + 1, table, input_dim=40, output_dim=3, sparse_grad=True)
    executor = (sym.dot(x.square(), table) + found).simple_bind(mx.cpu(), {"table": request_}, x=(4, 40), ids=(4,))
    w, want, output = RNG.standard_normal((40, 3)), 0, executor.outputs[0]
    w[39] = np.inf  # Nothing reads this row, though spare entries point at it.
    for density in 0, 0.1, 0.9, 0.1:  # The third outgrows the first capacity.
        dense = RNG.standard_normal((4, 40)) * (RNG.random((4, 40)) < density) * (np.arange(40) < 39)
        ids, head = np.array([-5, 6, 6, 20]), RNG.standard_normal((4, 3))
        executor.forward(True, x=nd.array(dense).tostype("csr"), ids=ids, table=w)
        executor.backward(head)
        combined = (dense**2 + np.eye(40)[(ids + 1).clip(0)])[:, :39]
        assert_allclose(output.asnumpy(), combined @ w[:39], atol=1e-4)
        want = combined.T @ head + (want if request_ == "add" else 0)
        grad = executor.grad_dict["table"]
        assert_array_equal(grad.indices.asnumpy(), np.flatnonzero(want.any(axis=1)))
        assert_allclose(grad.asnumpy()[:39], want, atol=1e-4)


def test_a_module_step_costs_by_the_stored_entries():
    columns = 1 << 20
    scores = sym.dot(sym.var("data", stype="csr"), sym.var("w_weight", shape=(columns, 1), stype="row_sparse"))
    module = mx.mod.Module(sym.LinearRegressionOutput(scores, name="softmax"))
    module.bind([("data", (1 << 10, columns))], [("softmax_label", (1 << 10, 1))])
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer_params={"learning_rate": 1 << 9, "wd": 1 / (1 << 11)})
    x = nd.sparse.csr_matrix(([1.0, 1.0], ([0, 7], [5, columns - 1])), (1 << 10, columns))
    batch = mx.io.DataBatch([x], [nd.zeros((1 << 10, 1))])
    for measured in False, True:
        if measured:
            tracemalloc.start()
        module.prepare(batch, lambda batch: {"w_weight": batch.data[0].indices})
        module.forward_backward(batch)
        module.update()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    weight = module.get_params()[0]["w_weight"]
    assert (weight.stype, peak < columns) == ("row_sparse", True)
    assert weight.asnumpy()[[4, 5, -1], 0].tolist() == [1, 1 / 16, 1 / 16]


def test_a_store_sums_replaces_and_then_optimizes():
    store, out = mx.kv.create("local"), [nd.zeros(2), nd.zeros(2, mx.cpu(1))]
    store.init(["w", 3], [nd.zeros(2), nd.ones(2)])
    store.pushpull("w", [nd.full(2, 100), nd.full(2, 500)], out)
    assert [array.asnumpy().tolist() for array in out] == [[600, 600]] * 2
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    store.push("w", [nd.array([1, 2]), nd.array([3, 4])])
    store.pull(["w", 3], out)
    assert [array.asnumpy().tolist() for array in out] == [[598, 597], [1, 1]]


def test_a_store_gives_chosen_rows():
    store, out = mx.kv.create("device"), nd.sparse.zeros("row_sparse", (4, 1))
    store.init(0, nd.array([[1], [2], [3], [4]]).tostype("row_sparse"))
    store.row_sparse_pull(0, out, row_ids=nd.array([3, 0, 3]))
    assert (out.indices.asnumpy().tolist(), out.data.asnumpy().tolist()) == ([0, 3], [[1], [4]])
    with pytest.raises(mx.MXNetError, match="has 4 rows"):
        store.row_sparse_pull(0, out, row_ids=nd.array([4]))


def test_compression_carries_the_remainder_over():
    store, out, seen = mx.kv.create("device"), nd.zeros(3), []
    store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
    store.init(0, nd.zeros(3))
    for _ in range(2):
        store.pushpull(0, nd.array([0.3, -0.7, 9]), out)
        seen.append(out.asnumpy().tolist())
    assert seen == [[0, -0.5, 0.5], [0.5, -0.5, 0.5]]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda store: store.init("w", nd.ones(2)), "already has"),
        (lambda store: store.push("v", nd.ones(2)), "no key 'v'"),
        (lambda store: store.push("w", nd.ones(1)), r"shape \(2,\)"),
        (lambda store: store.save_optimizer_states("unused"), "set_optimizer"),
        (lambda store: mx.kv.create("dist_async"), "not supported"),
    ],
)
def test_mistakes_with_a_store_are_named(attempt, message):
    store = mx.kv.create()
    store.init("w", nd.zeros(2))
    with pytest.raises(mx.MXNetError, match=message):
        attempt(store)
