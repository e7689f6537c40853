"""Dense, normalizing and recurrent layers."""

import math

import numpy as np

from operator_cases.table import Case, fixed, generates


@generates("FullyConnected")
def dense(d):
    x, units, flatten, no_bias = d.data(2), d.pick(1, 3, 17), d.flag(), d.flag()
    weight = d.normal(units, math.prod(x.shape[1:]) if flatten else x.shape[-1])
    return Case(x, weight, *[d.normal(units)] * (not no_bias), num_hidden=units, flatten=flatten, no_bias=no_bias)


@generates("Dropout")
def dropout(d):
    x = d.data(2)
    return Case(x, p=d.real(0.1, 0.6), **d.some(axes=(d.int(0, x.ndim - 1),))).having(is_random=True)


@generates("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU")
def batch_norm(d):
    x = d.normal(*d.ints(d.pick(2, 4) if d.name != "BatchNorm" else d.int(2, 5), 2, 4)) + 1
    attrs = d.some(eps=d.real(0.001, 0.1), momentum=d.real(0.5, 1), fix_gamma=False, use_global_stats=d.flag())
    if d.name == "BatchNorm":
        attrs |= d.some(axis=d.axis(x.ndim), output_mean_var=d.flag())
    if "Sync" in d.name:
        attrs["key"] = f"key{d.int(0, 10**9)}"
    n = x.shape[attrs.get("axis", 1)]
    states = fixed(d.normal(n)), fixed(d.within(0.5, 2, n))
    return Case(x, d.normal(n), d.normal(n), *states, **attrs).having(live_outputs=[0])


@generates("LayerNorm")
def layer_norm(d):
    x = d.data(2)
    axis, attrs = d.axis(x.ndim), d.some(output_mean_var=d.flag())
    scale, shift = d.normal(2, x.shape[axis])
    return Case(x, scale, shift, axis=axis, eps=d.real(0.001, 0.1), **attrs).having(live_outputs=[0])


@generates("GroupNorm")
def group_norm(d):
    groups = d.int(1, 3)
    x = d.normal(d.int(1, 3), groups * d.int(1, 3), *d.ints(d.int(1, 2), 2, 4))
    attrs = d.some(eps=d.real(0.001, 0.1), output_mean_var=d.flag())
    return Case(x, *d.normal(2, groups), num_groups=groups, **attrs).having(live_outputs=[0])


@generates("InstanceNorm")
def instance_norm(d):
    x = d.data(3, 5)
    return Case(x, *d.normal(2, x.shape[1]), **d.some(eps=d.real(0.001, 0.1)))


@generates("L2Normalization")
def l2_normalization(d):
    return Case(d.data(3), mode=d.pick("instance", "channel", "spatial"), eps=d.real(0.001, 0.1))


@generates("LRN")
def local_response(d):
    attrs = d.some(alpha=d.real(0.1, 1), beta=d.real(0.3, 1), knorm=d.real(1, 3))
    return Case(d.data(4, 4), nsize=d.pick(1, 3, 5), **attrs)


@generates("RNN")
def recurrent(d):
    mode, layers, directions = d.pick("rnn_relu", "rnn_tanh", "gru", "gru", "lstm", "lstm"), d.int(1, 2), d.int(1, 2)
    (steps, batch, width), size = d.ints(3, 1, 4), d.int(2, 5)
    attrs = {"mode": mode, "num_layers": layers, "bidirectional": directions == 2, "state_size": size}
    gates, shown, lengths = {"gru": 3, "lstm": 4}.get(mode, 1), size, []
    if mode == "lstm" and not d.int(0, 2):
        shown = attrs["projection_size"] = d.int(1, size - 1)
    if mode == "lstm" and not d.int(0, 3):
        attrs |= {"lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.75}
    if not d.int(0, 4):
        attrs["use_sequence_length"], lengths = True, [np.array(d.indices(1, steps, batch), np.int32)]
    if layers > 1 and not d.int(0, 4):
        attrs["p"] = 0.25
    widths = [width, *[shown * directions] * (layers - 1)]
    projection = shown * size * ("projection_size" in attrs)
    count = directions * sum(gates * size * (n + shown + 2) + projection for n in widths)
    states = [d.normal(layers * directions, batch, n) for n in [shown, size][: 1 + (mode == "lstm")]]
    case = Case(d.normal(steps, batch, width), d.normal(count) / 2, *states, *lengths, state_outputs=d.flag(), **attrs)
    return case.having(is_random="p" in attrs)
