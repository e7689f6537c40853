import contextlib
import itertools
import random
import re

import numpy as np
import pytest

import graphc as mx
from graphc._network.recomputation import checked_budget
from graphc._program.rerunning import Job, Planner, extra_work
from graphc.gluon import nn
from graphc_kernels.expr import Buffer
from graphc_runtime.abi import ARENA_SLOT

BATCH, WIDTH = 512, 8
LAYER = 4 * BATCH * WIDTH  # Bytes.


def chain(depth, mark=lambda layer: contextlib.nullcontext()):
    x = mx.sym.var("data")
    for layer in range(depth):
        with mark(layer):
            x = mx.sym.FullyConnected(x, num_hidden=WIDTH, no_bias=True, name=f"fc{layer}").tanh()
    return mx.sym.MakeLoss(x)


def with_states(mark=lambda layer: contextlib.nullcontext()):
    """Residual blocks with statistics, random masks and a concatenation."""
    x = mx.sym.var("data")
    for layer in range(4):
        with mark(layer):
            y = mx.sym.FullyConnected(x, num_hidden=WIDTH, no_bias=True, name=f"wide{layer}")
            y = mx.sym.Dropout(mx.sym.BatchNorm(y, fix_gamma=False, name=f"norm{layer}").relu())
            x = x + mx.sym.FullyConnected(mx.sym.concat(y, x), num_hidden=WIDTH, no_bias=True, name=f"narrow{layer}")
    return mx.sym.MakeLoss(x * x)


def bound(net, ctx=None, batch=BATCH, **options):
    executor, rng = net.simple_bind(ctx or mx.cpu(), data=(batch, WIDTH), **options), np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = rng.uniform(-0.6, 0.6, array.shape)
    return executor


def step(executor, backwards=1):
    mx.random.seed(1)
    executor.forward(is_train=True)
    for _ in range(backwards):
        for grad in executor.grad_arrays:
            grad[:] = np.nan
        executor.backward()
    return [x.asnumpy() for x in executor.outputs + executor.grad_arrays + executor.aux_arrays]


def arena(executor):
    executor.debug_str()
    instance = executor._runners["training"].instance
    return instance.program.plans[ARENA_SLOT].lay_out(instance.sizes)[1]


def launches(executor):
    return sum(map(len, executor._runners["training"].instance.program.stages.values()))


def least_budget(net, **options):
    with pytest.raises(mx.MXNetError, match="least") as error:
        bound(net, memory_budget=1, **options)
    return int(re.search(r"shapes is (\d+) bytes", str(error.value))[1])


def assert_same_bits(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("backwards", [1, 3])
def test_a_budget_changes_no_gradient_mask_or_statistic(backwards):
    net = with_states()
    plain, least = bound(net), least_budget(net)
    want, most = step(plain), arena(plain)
    assert least < 0.6 * most
    for budget in least, (least + most) // 2:
        executor = bound(net, memory_budget=budget)
        assert_same_bits(step(executor, backwards), want)
        assert arena(executor) <= budget


def test_an_ample_budget_costs_nothing():
    plain, ample = bound(chain(8)), bound(chain(8), memory_budget="1GB")
    assert (arena(ample), launches(ample)) == (arena(plain), launches(plain))


def test_activations_are_recomputed_before_any_product():
    x = mx.sym.var("data")
    for layer in range(8):
        x = mx.sym.sin(mx.sym.FullyConnected(x, num_hidden=WIDTH, no_bias=True, name=f"fc{layer}"))
    plain, fitted = bound(mx.sym.MakeLoss(x)), bound(mx.sym.MakeLoss(x), memory_budget=12 * LAYER)
    assert_same_bits(step(fitted, backwards=2), step(plain))
    first_backward = fitted.debug_str().partition("end of loop")[2]  # That loop is for a second `backward`.
    again = [line for line in first_backward.splitlines() if "again" in line]
    assert again
    assert not any("matmul" in line for line in again)


@pytest.mark.slow("compiles for symbolic sizes")
def test_a_budget_holds_at_every_batch_size():
    net, budget = chain(8), 7 * LAYER
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", (BATCH // 4, WIDTH))], memory_budget=budget)
    module.set_params({name: x for name, x in bound(net).arg_dict.items() if name != "data"}, {})
    for batch in BATCH // 4, BATCH // 2, BATCH, BATCH - 3:
        plain = bound(net, batch=batch)
        plain.copy_params_from(module.get_params()[0])
        module.forward_backward(mx.io.DataBatch([plain.arg_dict["data"]]))
        (executor,) = module._exec_group.execs
        np.testing.assert_allclose(executor.grad_dict["fc0_weight"].asnumpy(), step(plain)[2], rtol=1e-4, atol=1e-5)
        assert arena(executor) <= budget


@pytest.mark.slow("simulates many kernels")
def test_a_budget_on_a_gpu(gpu):
    net, options = chain(6), {"ctx": mx.gpu(), "batch": 64}
    executor = bound(net, memory_budget=least_budget(net, **options), **options)
    assert_same_bits(step(executor, backwards=2), step(plain := bound(net, **options)))
    assert arena(executor) < arena(plain)


@pytest.mark.slow("plans several budgets")
def test_a_custom_operator_runs_once():
    calls = []

    @mx.operator.register("counted_double")
    class Counted(mx.operator.CustomOpProp):
        def create_operator(self, *_):
            return Double()

    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            calls.append(is_train)
            self.assign(out_data[0], req[0], in_data[0] * 2)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * 2)

    net = chain(12)(data=mx.sym.Custom(mx.sym.var("data"), op_type="counted_double"))
    assert_same_bits(step(bound(net, memory_budget=least_budget(net)), backwards=2), step(bound(net)))
    assert len(calls) == 2


def test_memory_grows_as_the_square_root_of_depth(monkeypatch):
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    for depth in 4, 16, 64:
        assert arena(bound(chain(depth))) <= (1.5 * depth**0.5 + 3) * LAYER


def test_the_planner_spends_the_least_work_on_a_chain():
    """With room for all but n activations, n layers must run again."""
    values, grads = ([Buffer(f"{name}{i}", np.dtype("uint8"), 1) for i in range(40)] for name in "xg")
    forward = [Job(tuple(values[:i][-1:]), (x,)) for i, x in enumerate(values)]
    order = forward + [Job((values[i], *grads[i + 1 : i + 2]), (grads[i],)) for i in reversed(range(40))]
    recipes = {job.makes[0]: Job(job.reads, job.makes, cost=1, rank=i) for i, job in enumerate(forward)}
    planner = Planner(dict.fromkeys(values + grads, 1), recipes)
    for limit in 35, 25, 15:
        thinner = (thin for thin, peak in planner.descent(order) if peak <= limit)
        best = min((planner.thickened(thin, limit) for thin in itertools.islice(thinner, 6)), key=extra_work)
        assert planner.peak(best) <= limit
        assert extra_work(best) <= 1.1 * (planner.peak(order) - limit)


@pytest.mark.parametrize("seed", range(10))
def test_the_planner_keeps_to_its_limit_on_any_graph(seed):
    chance, values = random.Random(seed), [Buffer(f"x{i}", np.dtype("uint8"), 1) for i in range(30)]
    forward = [Job(tuple(chance.sample(values[:i][-6:], min(i, 2))), (x,)) for i, x in enumerate(values)]
    order = forward + [Job(job.reads, ()) for job in reversed(forward)]
    recipes = {x.makes[0]: Job(x.reads, x.makes, cost=chance.uniform(1, 9), rank=i) for i, x in enumerate(forward)}
    planner = Planner({x: chance.randint(1, 20) for x in values}, recipes)
    for thin, peak in planner.descent(order):
        thick = planner.thickened(thin, peak)
        assert planner.peak(thick) <= peak
        assert [job for job in thick if not job.cost] == order


@pytest.mark.parametrize(
    "mark",
    [
        lambda layer: mx.AttrScope(mirror_stage=f"stage{layer}"),
        lambda layer: mx.AttrScope(force_mirroring=str(layer < 2)),
    ],
    ids=["mirror_stage", "force_mirroring"],
)
def test_marked_layers_are_recomputed(mark):
    plain, marked = bound(with_states()), bound(with_states(mark))
    for got, want in zip(step(marked, backwards=2), step(plain), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * abs(want).max())
    assert arena(marked) < arena(plain)


def test_mirror_stage_true_keeps_that_output():
    net = chain(16)
    plain = bound(net)
    want = step(plain)
    for node in list(net.get_internals())[12::12]:
        node._set_attr(mirror_stage="True")
    marked = bound(net)
    assert_same_bits(step(marked), want)
    assert arena(marked) <= 10 * LAYER < 16 * LAYER <= arena(plain)


@pytest.mark.parametrize("how", ["marks", "budget"])
def test_gluon(how):
    net = nn.HybridSequential()
    for _ in range(4):
        net.add(block := nn.HybridSequential(prefix=""))
        block.add(*(nn.Dense(WIDTH, "tanh", use_bias=False) for _ in range(4)))
    net.initialize(mx.init.Xavier())
    data = mx.nd.random.normal(shape=(BATCH, WIDTH))

    def gradients_and_arena(**options):
        net.hybridize(**options)
        with mx.autograd.record():
            out = net(data)
        out.backward(retain_graph=True)
        out.backward()
        (family,) = (x for plans in net._latest._call._whole._by_mode[1].shared.values() for x in _families(plans))
        size = family._members[-1][1].plans[ARENA_SLOT].lay_out({})[1]
        return [p.grad().asnumpy() for p in net.collect_params().values()], size

    want, before = gradients_and_arena()
    for block in net if how == "marks" else ():
        block.recompute()
    got, after = gradients_and_arena(memory_budget="160KB" if how == "budget" else None)
    assert_same_bits(got, want)
    assert after <= 10 * LAYER < before


def _families(shared):
    return [x for group in shared.values() for x in group if x._members] if isinstance(shared, dict) else []


def test_budgets_for_inference_and_for_graphs_that_keep_nothing():
    with pytest.raises(mx.MXNetError, match="least"):
        bound(chain(4), grad_req="null", memory_budget=LAYER // 2)
    for budget in 1, "auto":
        executor = bound(mx.sym.MakeLoss(mx.sym.var("data") * 2), memory_budget=budget)
        assert (step(executor, backwards=2)[1] == 2).all()


def test_budgets_are_read_and_checked():
    given = 900, 2e9, "900MB", "1.5 GiB", "64k", "auto"
    assert list(map(checked_budget, given)) == [900, 2 * 10**9, 900 << 20, 3 << 29, 1 << 16, "auto"]
    for bad in 0, -1, True, float("nan"), float("inf"), "", "lots", "9 PB", "0MB", [1]:
        with pytest.raises(ValueError, match="memory_budget"):
            bound(chain(1), memory_budget=bad)
