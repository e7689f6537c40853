import math

import numpy as np
import pytest

from graphc import metric, nd

LABELS = nd.array([0, 1, 2, 1])
SCORES = nd.array([[0.5, 0.375, 0.125], [0.5, 0.25, 0.25 - 1e-6], [0.25, 0.25, 0.5], [0.5, 0.125, 0.375]])


def value(measure, labels=LABELS, preds=SCORES):
    measure = metric.create(measure)
    assert math.isnan(measure.get()[1])
    measure.update([labels], [preds])
    return measure.get()[1]


def test_class_metrics():
    assert value("acc") == value("acc", preds=nd.array([0, 0, 2, 0])) == 0.5
    assert value(metric.TopKAccuracy(2)) == 0.75
    assert value("ce") == value("nll_loss") == pytest.approx(7 / 4 * math.log(2))
    assert value(metric.Perplexity(ignore_label=1)) == pytest.approx(2)
    assert value("acc", LABELS.reshape(1, 4), SCORES.T.reshape(1, 3, 4)) == 0.5


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_errors_never_broadcast_labels_against_predictions(shape):
    labels, preds = nd.array([1, 2]), nd.array([4, -2]).reshape(shape)
    assert [value(name, labels, preds) for name in ("mae", "mse", "rmse", "loss")] == [3.5, 12.5, 12.5**0.5, 1]


def test_local_resets_spare_the_global_value():
    both = metric.create(["acc", lambda label, pred: (float(label.sum()), len(label))])
    both.update([LABELS], [SCORES])
    both.reset_local()
    both.update([LABELS[:1]], [SCORES[:1]])
    assert both.get() == (["accuracy", "custom(<lambda>)"], [1, 0])
    assert both.get_global_name_value() == [("accuracy", 0.6), ("custom(<lambda>)", 0.8)]


def test_names_select_arrays_and_survive_the_config():
    chosen = metric.create(**metric.TopKAccuracy(2, output_names=["b"], label_names=["y"]).get_config())
    chosen.update_dict({"x": nd.zeros(4), "y": LABELS}, {"a": nd.zeros(1), "b": SCORES})
    assert chosen.get() == ("top_k_accuracy_2", 0.75)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("acc", [nd.zeros(3)], r"\(3,\).*\(4, 3\)"),
        ("acc", [LABELS, LABELS], "output_names"),
        ("ce", [LABELS - 1], "label -1"),
        ("mse", [np.zeros(4)], "one label for each"),
    ],
)
def test_mistakes_are_named(name, labels, message):
    with pytest.raises(ValueError, match=message):
        metric.create(name).update(labels, [SCORES])


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("f1", lambda label, answer: 2 * (label * answer).sum() / (label.sum() + answer.sum())),
        ("mcc", lambda label, answer: np.corrcoef(label, answer)[0, 1]),
        ("pearsonr", lambda label, answer: np.corrcoef(label, answer)[0, 1]),
    ],
)
def test_correlations_by_batch_and_overall(name, reference, average):
    batches = [np.random.default_rng(size).integers(0, 2, (2, size)) for size in (20, 9, 14)]
    measure = metric.create(**metric.create(name, average=average).get_config())
    for position, (label, answer) in enumerate(batches):
        if position == 1:
            measure.reset_local()
        measure.update([nd.array(label)], [nd.array(answer if name == "pearsonr" else np.eye(2)[answer])])
    for (_, got), seen in (measure.get(), batches[1:]), (measure.get_global(), batches):
        parts = seen if average == "macro" else [np.concatenate(seen, axis=1)]
        assert got == pytest.approx(np.mean([reference(*part) for part in parts]))


def test_pcc_takes_classes_as_they_appear_and_f1_only_two():
    measure = metric.PCC()
    measure.update([np.array([0, 1])], [np.array([0, 1])])
    measure.update([np.array([1, 2])], [np.array([2, 2])])
    assert measure.get()[1] == pytest.approx(0.7)
    with pytest.raises(ValueError, match="classes 0 to 1"):
        metric.F1().update([np.array([1, 2])], [np.eye(2)])
