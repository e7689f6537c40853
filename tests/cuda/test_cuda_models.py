"""Compiled models, executors, arrays and training on a GPU, through the public API."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc as mx
from graphc import gluon, nd
from graphc_runtime.instance import Instance
from small_models import assert_close, classified, classifier, perceptron, random

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def no_cpu(monkeypatch):
    """Call it, and neither the CPU's kernels nor the interpreter's scripts can run any more."""

    def forbid():
        monkeypatch.setattr(Instance, "run", None)
        monkeypatch.setattr("graphc.ndarray._script.Script.run", None)

    return forbid


def test_a_compiled_model_takes_any_size_and_sees_new_weights(no_cpu):
    model = classifier()
    no_cpu()
    compiled = mx.compile(model, {"data": ("N", 3, "H", "W")}, target="cuda")
    for shape in (2, 3, 5, 4), (1, 3, 9, 7), (2, 3, 5, 4), (5, 3, 20, 3), (2, 3, 5, 4):
        assert_close(compiled(x := random(*shape))[0], classified(model, x))
    model.params["bn_gamma"][:], model.params["fc_weight"][:] = random(5, seed=8), random(4, 5, seed=9)
    assert_close(compiled(x)[0], classified(model, x))
    with ThreadPoolExecutor(3) as pool:
        batches = [random(2, 3, 5, 4, seed=seed) for seed in range(6)]
        for x, (got,) in zip(batches, pool.map(compiled, batches), strict=True):
            assert_close(got, classified(model, x))


def fit(contexts):
    mx.random.seed(0)
    module = mx.mod.Module(perceptron(), context=contexts)
    batches = mx.io.NDArrayIter(random(24, 6), np.arange(24) % 4, 8)
    module.fit(batches, num_epoch=2, optimizer_params={"learning_rate": 0.3, "momentum": 0.9})
    return [array.asnumpy() for group in module.get_params() for _, array in sorted(group.items())]


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow("compiles for two devices"))])
def test_a_module_learns_what_it_does_on_the_cpu(count):
    if mx.num_gpus() < count:
        pytest.skip(f"needs {count} GPUs")
    for got, want in zip(*(fit(list(map(kind, range(count)))) for kind in (mx.gpu, mx.cpu)), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("hybridized", [True, pytest.param(False, marks=pytest.mark.slow("compiles each operator"))])
def test_a_gluon_network_has_the_losses_of_the_cpu(hybridized, no_cpu):
    def losses(ctx):
        net = gluon.nn.HybridSequential()
        net.add(
            gluon.nn.Conv2D(4, 3, activation="relu", in_channels=2),
            gluon.nn.MaxPool2D(),
            gluon.nn.Dense(3, in_units=16),
        )
        net.initialize(mx.init.Zero(), ctx=ctx)
        for seed, parameter in enumerate(net.collect_params().values()):
            parameter.set_data(nd.array(random(*parameter.shape, seed=seed) / 3, ctx))
        net.hybridize(hybridized)
        trainer, criterion = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05}), gluon.loss.L2Loss()
        for seed in range(4):
            with mx.autograd.record():
                loss = criterion(net(nd.array(random(5, 2, 6, 6, seed=seed), ctx)), nd.ones((5, 3), ctx))
            loss.backward()
            trainer.step(5)
            assert loss.context == ctx
            yield loss.asnumpy()

    want = np.array(list(losses(mx.cpu())))
    no_cpu()
    assert_close(np.array(list(losses(mx.gpu()))), want)


def test_arrays_compute_on_the_gpu_and_views_stay_coherent(no_cpu):
    mx.random.seed(1)
    noise = nd.random.uniform(shape=(3, 4)).asnumpy()
    no_cpu()
    mx.random.seed(1)
    x = nd.random.uniform(shape=(3, 4), ctx=mx.gpu())
    assert_close(x.asnumpy(), noise)
    executor = (mx.sym.var("x") * 2).bind(mx.gpu(), {"x": x})
    executor.forward()
    row = x[1]
    row += 1
    noise[1] += 1
    assert_close(executor.forward()[0].asnumpy(), noise * 2)
    assert_close(nd.sort(x, is_ascend=False).asnumpy(), -np.sort(-noise))


def test_gradients_cross_between_devices():
    x, w = nd.array(random(2, 3, 4, 4), mx.gpu()), nd.array(random(5, 3, 1, 1))
    x.attach_grad()
    with mx.autograd.record():
        y = nd.Convolution((x * x).as_in_context(mx.cpu()), w, kernel=(1, 1), num_filter=5, no_bias=True)
    y.backward()
    assert_close(x.grad.asnumpy(), 2 * x.asnumpy() * w.asnumpy().sum(0))


def test_a_custom_operator_runs_between_kernels():
    class Triple(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 3)

    @mx.operator.register("triple_beside_a_gpu")
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Triple()

    symbol = mx.sym.Custom(mx.sym.var("x") + 1, op_type="triple_beside_a_gpu") - 2
    assert symbol.eval(mx.gpu(), x=nd.array([1, 2], mx.gpu()))[0].asnumpy().tolist() == [4, 7]


def test_the_profiler_times_each_kernel(tmp_path):
    executor = perceptron().simple_bind(mx.gpu(), grad_req="null", data=(8, 6))
    mx.profiler.set_config(filename=tmp_path / "trace.json")
    mx.profiler.dumps(reset=True)
    mx.profiler.set_state("run")
    try:
        outputs = [executor.forward()[0].asnumpy() for _ in range(2)]
    finally:
        mx.profiler.set_state("stop")
    rows = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["operator"]
    (row,) = (row for name, row in rows.items() if name.startswith("forward: scores matmul"))
    assert (row["Count"], row["Min"] > 0) == (2, True)
    assert_close(outputs[1], np.full((8, 4), 0.25))


def test_a_whole_program_comes_from_the_disk_cache(monkeypatch):
    monkeypatch.setattr("graphc._program.keeping.LEAST_VALUES", 1)
    model, shapes = classifier(), {"data": ("N", 3, "H", "W")}
    mx.compile(model, shapes, target="cuda")(random(2, 3, 5, 4))
    monkeypatch.setattr("graphc._program.build.Lowering", None)
    compiled = mx.compile(model, shapes, target="cuda")
    for x in random(2, 3, 5, 4), random(5, 3, 20, 3):
        assert_close(compiled(x)[0], classified(model, x))


def test_running_out_of_memory_is_survived():
    x = mx.sym.broadcast_to(mx.sym.var("x"), (1 << 18, 1 << 20))
    huge = mx.sym.sum(mx.sym.dot(x, x, transpose_b=True))
    with pytest.raises(mx.MXNetError, match="out of memory"):
        huge.eval(mx.gpu(), x=nd.ones((1, 1), mx.gpu()))
    assert (nd.ones(2, mx.gpu()) + 1).asnumpy().tolist() == [2, 2]
    free, total = mx.context.gpu_memory_info()
    assert 0 < free <= total


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.compile(classifier(), target="cuda:99"), r"no gpu\(99\)"),
        (lambda: nd.sparse.zeros("csr", (2, 2), mx.gpu()), "Sparse arrays cannot be on gpu"),
        (lambda: nd.ones((2, 2), mx.gpu()).tostype("row_sparse"), "Sparse arrays cannot be on gpu"),
    ],
)
def test_what_is_not_there_raises(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_without_a_gpu_there_is_no_fallback():
    script = "import graphc as mx; print(mx.num_gpus()); mx.nd.ones(2, mx.gpu())"
    environment = os.environ | {"GRAPHC_CUDA": "driver", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert done.stdout == "0\n"
    assert "MXNetError: gpu(0) cannot be used" in done.stderr
