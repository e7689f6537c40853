"""A library's training step, beside `Module`'s and beside the definitions of the losses."""

import numpy as np
import pytest

import graphc as mx
import graphc_runtime
from libraries import needs
from small_models import assert_close, random

pytestmark = needs("cc")

X, CLASSES, TARGETS = random(6, 5), np.float32([0, 2, 1, 1, 0, 2]), random(6, 3, seed=3)
PARAMS = {"fc_weight": random(3, 5, seed=1), "fc_bias": random(3, seed=2)}
SCORES = X.astype(np.float64) @ PARAMS["fc_weight"].T + PARAMS["fc_bias"]
SURPRISE = np.log(np.exp(SCORES).sum(1)) - SCORES[range(6), CLASSES.astype(int)]

every_optimizer = pytest.mark.slow("compiles a library for each optimizer")
every_loss = pytest.mark.slow("compiles a library for each loss")


def dense():
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")


@pytest.fixture
def trainer(tmp_path):
    def export(symbol, params=PARAMS, shape=X.shape, **options):
        mx.compile(mx.Model(symbol, params), {"data": shape}).export_library(tmp_path / "x.so", train=True, **options)
        return graphc_runtime.load(tmp_path / "x.so", seed=1)

    return export


def trained_by_module(symbol, batches, optimizer="sgd", settings=(), **options):
    module = mx.mod.Module(symbol, label_names=["label"], **options)
    module.bind([("data", batches[0][0].shape)], [("label", batches[0][1].shape)])
    module.set_params({name: mx.nd.array(x) for name, x in PARAMS.items()}, {})
    module.init_optimizer(optimizer=optimizer, optimizer_params=dict(settings))
    mx.random.seed(1)
    for x, label in batches:
        module.forward_backward(mx.io.DataBatch([mx.nd.array(x)], [mx.nd.array(label)]))
        module.update()
    return {name: x.asnumpy() for name, x in module.get_params()[0].items()}


def assert_has(library, params):
    for name, x in params.items():
        assert_close(library.read(name), x)


@pytest.mark.parametrize(
    "optimizer",
    [
        "adam",
        *(
            pytest.param(x, marks=every_optimizer)
            for x in ["adamw", "nag", "rmsprop", "adadelta", "ftml", "lamb", "dcasgd"]
        ),
    ],
)
def test_optimizers_follow_module_through_dropout(trainer, optimizer):
    net = mx.sym.SoftmaxOutput(mx.sym.Dropout(dense(), p=0.3), mx.sym.var("label"))
    settings = {"learning_rate": 0.05, "wd": 0.1, "clip_gradient": 0.3}
    library = trainer(net, optimizer=optimizer, optimizer_params=settings)
    for _ in range(4):
        library.step(X, CLASSES)
    assert library.read("optimizer:steps") == 4
    assert_has(library, trained_by_module(net, [(X, CLASSES)] * 4, optimizer, settings))


HINGES = np.maximum(1 - np.where(np.eye(3)[CLASSES.astype(int)], SCORES, -SCORES), 0)
HEADS = {
    "LinearRegressionOutput": ({}, TARGETS, ((SCORES - TARGETS) ** 2).mean()),
    "MAERegressionOutput": ({}, TARGETS, abs(SCORES - TARGETS).mean()),
    "LogisticRegressionOutput": ({}, np.float32(TARGETS > 0), np.logaddexp(0, -np.sign(TARGETS) * SCORES).mean()),
    "SVMOutput": ({}, CLASSES, (HINGES**2).sum(1).mean()),
    "SoftmaxOutput": ({"use_ignore": True, "ignore_label": 1}, CLASSES, SURPRISE[CLASSES != 1].mean()),
}


@every_loss
@pytest.mark.parametrize("head", HEADS)
def test_each_head_reports_its_loss(trainer, head):
    attributes, label, loss = HEADS[head]
    net = getattr(mx.sym, head)(dense(), mx.sym.var("label"), **attributes)
    library = trainer(net)
    assert library.step(data=X, label=label) == pytest.approx(loss, rel=1e-5)
    assert_has(library, trained_by_module(net, [(X, label)]))


def test_a_loss_is_attached_and_frozen_parameters_stay_as_batches_grow(trainer):
    library = trainer(dense(), shape=("N", 5), loss="cross-entropy", freeze=["*_bias"], typical={"N": 4})
    assert library.labels == [("label", ("N",), np.float32)]
    assert library.step(X[:2], CLASSES[:2]) == pytest.approx(SURPRISE[:2].mean(), rel=1e-5)
    library.step(X, CLASSES)
    weight = PARAMS["fc_weight"].astype(np.float64)
    for n in 2, 6:
        chances = np.exp(X[:n] @ weight.T + PARAMS["fc_bias"])
        weight -= 0.01 / n * (chances / chances.sum(1, keepdims=True) - np.eye(3)[CLASSES[:n].astype(int)]).T @ X[:n]
    assert_has(library, {"fc_weight": weight, "fc_bias": PARAMS["fc_bias"]})
    library.write("fc_bias", [1, 2, 3])
    assert_close(library(X)[0], X @ weight.T + [1, 2, 3])


def test_a_refused_batch_changes_nothing(trainer):
    rows = mx.sym.take(mx.sym.var("table"), mx.sym.var("data"), mode="raise")
    library = trainer(rows * rows, {"table": TARGETS}, (2,), loss="output", optimizer_params={"learning_rate": 1})
    with pytest.raises(graphc_runtime.LibraryError, match="index 9 is out of range"):
        library.step([0, 9])
    assert_has(library, {"table": TARGETS, "optimizer:steps": np.array(0)})
    assert library.step([0, 1]) == pytest.approx((TARGETS[:2] ** 2).mean())
    assert_has(library, {"table": np.concatenate([0 * TARGETS[:2], TARGETS[2:]])})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"loss": None}, "no loss head; give one of cross-entropy"),
        ({"freeze": ["conv*"]}, "matches none"),
        ({"freeze": ["*"]}, "no parameter to train"),
        ({"optimizer": "nadam"}, "Nadam runs Python in each step"),
        ({"optimizer": "asgd"}, "ASGD runs Python in each step"),
        ({"optimizer_params": {"lr_scheduler": mx.lr_scheduler.FactorScheduler(3)}}, "set the rate between steps"),
        ({"optimizer_params": {"rate": 1}}, "rate"),
        ({"label_shapes": {"target": (6,)}}, "no label named 'target'"),
    ],
)
def test_what_cannot_be_trained_is_refused(trainer, options, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        trainer(dense(), **{"loss": "cross-entropy"} | options)
