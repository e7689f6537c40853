"""Optimizer steps and quantization."""

import numpy as np

from operator_cases.table import Case, generates

OPTIMIZER_STEP = "it is part of an optimizer's step"
_ROUNDS = "it rounds to or from integers"

# The states after the weight and the gradient, where + is positive, and the settings beside the common ones.
_RULES = {
    "sgd_update": ("", ""),
    "signsgd_update": ("", ""),
    "sgd_mom_update": ("s", "momentum"),
    "nag_mom_update": ("s", "momentum"),
    "signum_update": ("s", "momentum wd_lh"),
    "adam_update": ("s+", "beta1 beta2 epsilon"),
    "_sparse_adagrad_update": ("+", "epsilon"),
    "ftrl_update": ("s+", "lamda1 beta"),
    "rmsprop_update": ("+", "gamma1 epsilon clip_weights"),
    "rmspropalex_update": ("+ss", "gamma1 gamma2 epsilon clip_weights"),
    "ftml_update": ("++s", "beta1 beta2 epsilon"),
    "lamb_update_phase1": ("s+", "beta1 beta2 epsilon"),
    "_adamw_update": ("s+", "beta1 beta2 epsilon"),
}
_MIXED = "mp_sgd_update", "mp_sgd_mom_update", "mp_nag_mom_update", "mp_lamb_update_phase1", "_mp_adamw_update"


def _tensors(d, states):
    """A weight, its gradient and its states, and in mixed precision its float32 copy."""
    shape = d.shape()
    weight, grad = d.normal(2, *shape)
    rest = [d.within(1, 2, *shape) if state == "+" else d.within(-0.3, 0.3, *shape) for state in states]
    if "mp_" not in d.name:
        return [weight, grad, *rest]
    return [weight.astype(np.float16), grad.astype(np.float16), *(x.astype(np.float32) for x in (*rest, weight))]


def _settings(d, *names):
    return d.some(**{name: d.real(0.1, 0.9) for name in names})


@generates(*_RULES, *_MIXED, no_gradient=OPTIMIZER_STEP)
def step(d):
    states, own = _RULES[d.name.replace("mp_", "")]
    inputs, attrs = _tensors(d, states), {"lr": d.real(0.1, 0.5), "wd": d.real(0, 0.2)}
    attrs |= _settings(d, *own.split(), "rescale_grad", "clip_grad" if "ftml" in d.name else "clip_gradient")
    if "ftml" in d.name or "lamb" in d.name:
        attrs["t"] = d.int(1, 9)
    if "lamb" in d.name:
        del attrs["lr"]
        attrs |= d.some(bias_correction=d.flag())
    if "adamw" in d.name:
        inputs.append(np.float32([attrs.pop("rescale_grad", 1)]))
        attrs["eta"] = d.real(0.5, 1)
    return Case(*inputs, **attrs)


@generates("lamb_update_phase2", "mp_lamb_update_phase2", no_gradient=OPTIMIZER_STEP)
def lamb_step(d):
    weight, _, *master = _tensors(d, "")
    rest = (x.astype(np.float32) for x in (d.normal(*weight.shape), *d.within(0, 2, 2, 1)))
    return Case(weight, *rest, *master, lr=d.real(0.1, 0.5), **d.some(lower_bound=0.5, upper_bound=1.25))


@generates("_contrib_group_adagrad_update", no_gradient=OPTIMIZER_STEP)
def group_adagrad(d):
    shape, attrs = d.shape(2, 2), _settings(d, "rescale_grad", "clip_gradient", "epsilon")
    return Case(*d.normal(2, *shape), d.within(1, 2, shape[0], 1), lr=d.real(0.1, 0.5), **attrs)


@generates(
    *(
        f"{preloaded}multi_{mixed}sgd_{momentum}update"
        for preloaded in ("", "preloaded_")
        for mixed in ("", "mp_")
        for momentum in ("", "mom_")
    ),
    no_gradient=OPTIMIZER_STEP,
)
def many_steps(d):
    count, moves = d.int(1, 3), "mom_" in d.name
    inputs = [x for _ in range(count) for x in _tensors(d, "s" * moves)]
    rates, decays = (tuple(d.real(0.1, 0.5) for _ in range(count)) for _ in range(2))
    attrs = {"num_weights": count} | _settings(d, "rescale_grad", "clip_gradient", *["momentum"] * moves)
    weights = range(0, len(inputs), len(inputs) // count)
    if "preloaded" in d.name:
        return Case(*inputs, np.float32(rates), np.float32(decays), **attrs).having(weights=weights)
    return Case(*inputs, lrs=rates, wds=decays, **attrs).having(weights=weights)


@generates(
    *(f"_multi_{mixed}{rule}_update" for mixed in ("", "mp_") for rule in ("adamw", "lamb")), no_gradient=OPTIMIZER_STEP
)
def many_adaptive_steps(d):
    count = d.int(1, 3)
    inputs = [x for _ in range(count) for x in _tensors(d, "s+")]
    rates, decays, etas = (tuple(d.real(0.1, 0.5) for _ in range(count)) for _ in range(3))
    attrs = {"wds": decays} | _settings(d, "beta1", "beta2", "epsilon", "clip_gradient")
    if "adamw" in d.name:
        case = Case(*inputs, np.float32([0.5]), lrs=rates, etas=etas, num_weights=count, **attrs)
    else:
        attrs |= d.some(bias_correction=d.flag(), rescale_grad=0.5, lower_bound=0.5, upper_bound=2)
        case = Case(*inputs, learning_rates=rates, step_count=d.ints(count, 1, 9), num_tensors=count, **attrs)
    return case.having(weights=range(0, len(inputs), len(inputs) // count))


@generates("multi_lars", no_gradient=OPTIMIZER_STEP)
def lars(d):
    inputs = d.within(0.1, 2, 4, d.int(1, 5)).astype(np.float32)
    return Case(*inputs, eta=d.real(0.1, 1), eps=d.real(0.01, 0.1), **_settings(d, "rescale_grad"))


@generates("all_finite", "multi_all_finite", "reset_arrays", no_gradient=OPTIMIZER_STEP)
def over_arrays(d):
    inputs = [d.data() for _ in range(1 if d.name == "all_finite" else d.int(1, 3))]
    if "finite" in d.name and d.flag():
        inputs[-1].flat[0] = d.pick(np.inf, np.nan)
    return Case(*inputs, **({} if d.name == "all_finite" else {"num_arrays": len(inputs)}))


@generates("multi_sum_sq")
def sums_of_squares(d):
    count = d.int(1, 3)
    case = Case(*(d.data() for _ in range(count)), num_arrays=count)
    return case.having(step=1)  # It is quadratic, so any step is exact, and rounds its output to float32.


def _range(d):
    return np.float32([d.real(-3, -0.5)]), np.float32([d.real(0.5, 3)])


@generates("_contrib_quantize", no_gradient=_ROUNDS)
def quantize(d):
    low, high = _range(d)
    return Case(np.float32(d.within(low[0], high[0], *d.shape())), low, high, out_type=d.pick("int8", "uint8"))


@generates("_contrib_quantize_v2", "_contrib_quantize_asym", no_gradient=_ROUNDS)
def quantize_calibrated(d):
    attrs = {"out_type": d.pick("int8", "uint8", "auto")} if "v2" in d.name else {}
    low = 0 if attrs.get("out_type") == "uint8" else d.pick(0, -2)
    attrs |= d.pick({}, {"min_calib_range": low, "max_calib_range": 3})
    return Case(np.float32(d.within(low, 3, *d.shape())), **attrs)


@generates("_contrib_fake_quantize", "_contrib_fake_quantize_weight")
def fake_quantize(d):
    """Inside the range, their gradient is that of `x`."""
    x = d.within(-1, 1, *d.shape())
    if "weight" in d.name:
        case = Case(x, bits=d.int(2, 8), axis=d.pick(0, -1))
    else:
        case = Case(x, np.float32([-3, 2, 500]), level_type=d.pick("int8", "uint8"))
    return case.having(objective=lambda inputs, _, heads: np.sum(inputs[0] * heads[0]))


@generates("_contrib_dequantize", no_gradient=_ROUNDS)
def dequantize(d):
    return Case(d.rng.integers(-127, 128, d.shape()).astype(d.pick(np.int8, np.uint8)), *_range(d))


@generates("_contrib_requantize", no_gradient=_ROUNDS)
def requantize(d):
    attrs = d.pick({}, {"min_calib_range": -1, "max_calib_range": 2})
    return Case(d.rng.integers(-(2**30), 2**30, d.shape(), np.int32), *_range(d), **attrs)


@generates("_contrib_calibrate_entropy", no_gradient="it chooses a threshold")
def calibrate(d):
    bins = 2 * d.int(10, 30) + 1
    counts, edges = np.histogram(d.normal(2000), bins, (-4, 4))
    return Case(np.float32(counts), np.float32(edges), num_quantized_bins=d.pick(7, 15))
