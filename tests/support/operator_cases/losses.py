"""Losses. A loss head ignores its head gradient, so its case states the loss that it stands for."""

import numpy as np

from operator_cases.table import Case, fixed, generates


@generates("SoftmaxOutput")
def softmax_output(d):
    layout = d.pick({}, {"multi_output": True}, {"preserve_shape": True})
    x, axis = (d.data(3), 1 if "multi_output" in layout else -1) if layout else (d.data(2, 2), 1)
    classes, spatial = x.shape[axis], x[0, 0].size if "multi_output" in layout else 1
    label = d.indices(0, classes - 1, *x.sum(axis).shape)
    scale, normalization, use_ignore = d.real(0.5, 2), d.pick("null", "batch", "valid"), d.flag()
    smoothing = d.pick(0, 0.25) if classes > 1 and "multi_output" not in layout else 0
    counted = np.asarray(label != 1 if use_ignore else label >= 0)
    divisor = {"null": spatial, "batch": label.size, "valid": max(counted.sum(), 1)}[normalization]
    wanted = np.where(
        np.asarray(label)[..., None] == np.arange(classes), 1 - smoothing, smoothing / max(classes - 1, 1)
    )

    def cross_entropy(inputs, outputs, heads):
        return -np.sum(counted[..., None] * wanted * np.log(np.moveaxis(outputs[0], axis, -1))) * scale / divisor

    attrs = {"grad_scale": scale, "normalization": normalization, "smooth_alpha": smoothing, **layout}
    attrs |= {"use_ignore": True, "ignore_label": 1} if use_ignore else {}
    return Case(x, label, **attrs).having(objective=cross_entropy)


@generates("LinearRegressionOutput", "MAERegressionOutput", "LogisticRegressionOutput")
def regression(d):
    x, scale = d.data(), d.real(0.5, 2)
    label = d.within(0, 1, *x.shape)
    loss = {
        "LinearRegressionOutput": lambda y: (y - label) ** 2 / 2,
        "MAERegressionOutput": lambda y: np.abs(y - label),
        "LogisticRegressionOutput": lambda y: -label * np.log(y) - (1 - label) * np.log(1 - y),
    }[d.name]
    case = Case(x, fixed(label), grad_scale=scale)
    return case.having(objective=lambda _, outputs, __: loss(outputs[0]).sum() * scale * len(x) / x.size)


@generates("SVMOutput")
def hinge(d):
    x, margin, weight, linear = d.data(2, 2), d.real(0.5, 2), d.real(0.5, 2), d.flag()
    label = d.indices(0, x.shape[1] - 1, len(x))
    signs = np.where(np.asarray(label)[:, None] == np.arange(x.shape[1]), 1, -1)

    def loss(inputs, outputs, heads):
        return weight * np.sum(np.maximum(margin - signs * outputs[0], 0) ** (1 if linear else 2))

    return Case(x, label, margin=margin, regularization_coefficient=weight, use_linear=linear).having(objective=loss)


@generates("MakeLoss")
def scaled_loss(d):
    x, scale, threshold, normalization = d.data(), d.real(0.5, 2), d.real(-1, 1), d.pick("null", "batch", "valid")
    divisor = {"null": 1, "batch": len(x), "valid": max(np.sum(x > threshold), 1)}[normalization]
    case = Case(x, grad_scale=scale, valid_thresh=threshold, normalization=normalization)
    return case.having(objective=lambda _, outputs, __: outputs[0].sum() * scale / divisor)


@generates("make_loss")
def plain_loss(d):
    return Case(d.data()).having(objective=lambda _, outputs, __: outputs[0].sum())


@generates("IdentityAttachKLSparseReg")
def sparsity_penalty(d):
    x, target, penalty, momentum = d.within(0.1, 0.9, *d.shape(2, 2)), d.real(0.1, 0.5), d.real(0.1, 1), d.real(0, 0.9)
    average = d.within(0.2, 0.8, x.shape[1])

    def loss(inputs, outputs, heads):
        """The divergence of the moving average, weighted so that each sample gets its whole derivative."""
        moved = momentum * average + (1 - momentum) * inputs[0].mean(0)
        divergence = -target * np.log(moved) - (1 - target) * np.log(1 - moved)
        return np.sum(outputs[0] * heads[0]) + penalty * divergence.sum() * len(x) / (1 - momentum)

    return Case(x, fixed(average), sparseness_target=target, penalty=penalty, momentum=momentum).having(objective=loss)


@generates("softmax_cross_entropy")
def cross_entropy(d):
    x = d.data(2, 2)
    return Case(x, d.indices(0, x.shape[1] - 1, len(x)))


@generates("CTCLoss")
def ctc(d):
    batch, longest, classes, blank = d.int(1, 3), d.int(1, 3), d.int(3, 6), d.pick("first", "last")
    steps, first = 2 * longest + d.int(0, 3), int(blank == "first")
    labels, counts = d.indices(first, classes - 2 + first, batch, longest), d.indices(1, longest, batch)
    labels[np.arange(longest) >= counts[:, None]] = first - 1
    attrs = {"blank_label": blank, "use_data_lengths": d.flag(), "use_label_lengths": d.flag()}
    lengths = [d.indices(2 * longest, steps, batch)] * attrs["use_data_lengths"] + [counts] * attrs["use_label_lengths"]
    return Case(d.normal(steps, batch, classes), labels, *lengths, **attrs).having(live_outputs=[0])


@generates("_contrib_hawkesll")
def hawkes(d):
    batch, marks, steps = d.ints(3, 1, 4)
    rates = d.within(0.5, 2, batch, marks), d.within(0.1, 0.8, marks), d.within(0.5, 2, marks)
    state, lags = fixed(d.within(0, 1, batch, marks)), fixed(d.within(0.1, 1, batch, steps))
    kinds = np.array(d.indices(0, marks - 1, batch, steps), np.int32)
    case = Case(*rates, state, lags, kinds, d.indices(1, steps, batch), fixed([steps + 1] * batch))
    return case.having(live_outputs=[0])
