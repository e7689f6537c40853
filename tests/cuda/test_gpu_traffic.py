"""Only what a script feeds or reads crosses the bus, only reading waits, and warm steps are CUDA graphs."""

import re
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
from gpu_traffic import traffic
from graphc import gluon, nd
from small_models import assert_close, classified, classifier, perceptron, random

pytestmark = pytest.mark.usefixtures("simulated_gpu")

GPU = mx.gpu()
SMALL = 400  # Bytes enough for a random key and the optimizer's settings.


def assert_only_queues(counts, fed, graphs):
    assert fed <= counts["to device"] <= fed + SMALL
    assert (counts["to host"], counts["waits"], counts["cuMemAlloc"]) == (0, 0, 0)
    assert (counts["cuGraphLaunch"], counts["cuLaunchKernel"]) == (graphs, 0)


def test_a_compiled_model_moves_its_input_and_its_output_and_follows_other_addresses():
    model = classifier()
    compiled, inputs = mx.compile(model, {"data": (2, 3, 5, 4)}, target="cuda"), random(3, 2, 3, 5, 4)
    compiled(inputs[0]), compiled(inputs[1])
    with traffic() as counts:
        (got,) = compiled(inputs[2])
    assert_close(got, classified(model, inputs[2]))
    assert (counts["to device"], counts["to host"]) == (inputs[2].nbytes, got.nbytes)
    there = nd.array(inputs, GPU)
    with traffic() as counts:
        for i in range(3):
            assert_close(compiled(there[i])[0], classified(model, inputs[i]))
    assert (counts["to device"], counts["cuGraphLaunch"], counts["cuLaunchKernel"]) == (0, 3, 0)
    assert 0 < counts["cuGraphExecKernelNodeSetParams"] <= 6


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow("compiles for two devices"))])
def test_a_module_step(count):
    module = mx.mod.Module(perceptron(), context=list(map(mx.gpu, range(count))))
    module.bind([("data", (8, 6))], [("softmax_label", (8,))])
    module.init_params()
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9})
    for _ in range(3):
        with traffic() as counts:
            module.forward_backward(mx.io.DataBatch([nd.array(random(8, 6))], [nd.zeros(8)]))
            module.update()
    assert_only_queues(counts, 8 * 7 * 4, graphs=3 * count)
    weights = sum(array.size * 4 for array in module.get_params()[0].values())
    assert weights * (count - 1) <= counts["between devices"] <= 2 * weights * (count - 1)


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow("compiles for two devices"))])
def test_a_hybridized_step_and_its_weights(count, tmp_path):
    def train(contexts):
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Dense(16, "tanh", in_units=32), gluon.nn.Dense(3, in_units=16))
        net.initialize(ctx=contexts)
        for seed, parameter in enumerate(net.collect_params().values()):
            parameter.set_data(random(*parameter.shape, seed=seed) / 4)
        net.hybridize()
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}, update_on_kvstore=False)
        for step in range(4):
            if step == 1:
                trainer.save_states(tmp_path / "states")
                trainer.load_states(tmp_path / "states")
            with traffic() as counts:
                with mx.autograd.record():
                    outputs = [net(x) for x in gluon.utils.split_and_load(nd.array(random(4, 32)), contexts)]
                mx.autograd.backward(outputs)
                trainer.step(4)
        return counts, [x.asnumpy() for parameter in net.collect_params().values() for x in parameter.list_data()]

    (counts, got), (_, want) = (train(list(map(kind, range(count)))) for kind in (mx.gpu, mx.cpu))
    for pair in zip(got, want, strict=True):
        assert_close(*pair)
    if count > 1:
        del counts["cuLaunchKernel"]  # Each parameter's sum.
    assert_only_queues(counts, 4 * 32 * 4, graphs=3 * count)


def test_a_chain_of_calls():
    x = nd.array(want := random(40, 40), GPU)
    for _ in range(2):
        with traffic() as counts:
            y = (nd.relu(x) * 2 + nd.ones((40, 40), GPU)).astype(np.float64).reshape(20, 80).copy()
            y[0] = y[1]
            y[:, 3].copyto(pinned := nd.zeros(20, mx.cpu_pinned(), np.float64))
        pinned.wait_to_read()
    assert counts["to device"] == 4 + 20 * 8  # A scalar, and the column's positions.
    assert (counts["to host"], counts["waits"]) == (20 * 8, 0)
    with traffic() as counts:
        assert_close(y[0].asnumpy(), np.maximum(want[2:4].ravel(), 0) * 2 + 1)
    assert counts["to host"] == 80 * 8


def test_no_code_downloads_an_array_to_describe_it():
    describing = re.compile(r"\._(held|tensor)\.array\.(shape|dtype|ndim|size|nbytes)\b")
    assert [path for path in Path(mx.__file__).parent.rglob("*.py") if describing.search(path.read_text())] == []


def test_waitall_runs_what_is_queued_on_every_gpu():
    from graphc_runtime.cuda.simulator import install

    arrays = [nd.ones(3, mx.gpu(i)) for i in range(2)]
    assert sum(bool(stream.queue) for stream in install()._streams) == len(arrays)
    nd.waitall()
    assert not any(stream.queue for stream in install()._streams)


@pytest.mark.parametrize("kind", ["device", "local"])
def test_a_device_store_sums_and_updates_on_the_gpus(kind):
    store, contexts = mx.kv.create(kind), [mx.gpu(0), mx.gpu(1)]
    store.init([0, 1], [nd.zeros(500), nd.zeros(500)])
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    grads = [[nd.full(500, 1 + key + i, ctx) for i, ctx in enumerate(contexts)] for key in range(2)]
    weights = [[nd.zeros(500, ctx) for ctx in contexts] for _ in range(2)]
    for _ in range(2):
        with traffic() as counts:
            store.pushpull([0, 1], grads, weights)
    assert [[set(x.asnumpy()) for x in copies] for copies in weights] == [[{-6}, {-6}], [{-10}, {-10}]]
    if kind == "device":
        assert (counts["to host"], counts["waits"], counts["between devices"]) == (0, 0, 4 * 2000)
        assert counts["to device"] <= SMALL
