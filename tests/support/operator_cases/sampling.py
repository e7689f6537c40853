"""Random numbers and their densities."""

import numpy as np

from operator_cases.table import Case, fixed, generates

_DRAWS = "it draws random numbers"
_PARAMETERS = {
    "uniform": {"low": (-2, 0), "high": (4, 6)},
    "normal": {"loc": (-2, 2), "scale": (0.5, 2)},
    "gamma": {"alpha": (0.5, 4), "beta": (0.5, 2)},
    "exponential": {"lam": (0.5, 2)},
    "poisson": {"lam": (0.5, 8)},
    "negative_binomial": {"k": (1, 6), "p": (0.2, 0.8)},
    "generalized_negative_binomial": {"mu": (0.5, 4), "alpha": (0.2, 1)},
}


@generates(*(f"_random_{law}{like}" for law in _PARAMETERS for like in ("", "_like")), no_gradient=_DRAWS)
def with_attributes(d):
    ranges = _PARAMETERS[d.name.removeprefix("_random_").removesuffix("_like")]
    attrs = {key: (d.int if key == "k" else d.real)(*bounds) for key, bounds in ranges.items()}
    case = Case(d.data(), **attrs) if d.name.endswith("_like") else Case(shape=d.shape(), **attrs)
    return case.having(is_random=True)


@generates(*(f"_sample_{law}" for law in _PARAMETERS), no_gradient=_DRAWS)
def with_arrays(d):
    shape, ranges = d.shape(1, 2), _PARAMETERS[d.name.removeprefix("_sample_")]
    inputs = [d.within(*bounds, *shape) for bounds in ranges.values()]
    return Case(*inputs, **d.some(shape=d.shape(1, 2))).having(is_random=True)


@generates("_random_randint", no_gradient=_DRAWS)
def integers(d):
    return Case(low=d.int(-5, 0), high=d.int(1, 9), shape=d.shape()).having(is_random=True)


@generates("_sample_unique_zipfian", no_gradient=_DRAWS)
def zipfian(d):
    return Case(range_max=d.int(20, 50), shape=d.ints(2, 1, 5)).having(is_random=True)


@generates("_shuffle")
def shuffle(d):
    return Case(d.data()).having(is_random=True)


@generates("_sample_multinomial")
def multinomial(d):
    weights = d.within(0.2, 1, *d.shape(1, 3))
    case = Case(weights / weights.sum(-1, keepdims=True), get_prob=True, **d.some(shape=d.shape(1, 2)))
    return case.having(is_random=True)


@generates(*(f"_random_pdf_{law}" for law in _PARAMETERS))
def density(d):
    law, shape = d.name.removeprefix("_random_pdf_"), d.shape(1, 2)
    samples = d.within(0.2, 3.8, *shape, d.int(1, 4))
    samples = fixed(samples.round()) if "binomial" in law or law == "poisson" else samples
    return Case(samples, *(d.within(*bounds, *shape) for bounds in _PARAMETERS[law].values()), is_log=d.flag())


@generates("_random_pdf_dirichlet")
def dirichlet(d):
    batch, count, classes = d.ints(3, 2, 4)
    samples = d.within(0.2, 1, batch, count, classes)
    return Case(samples / np.sum(samples, -1, keepdims=True), d.within(0.5, 3, batch, classes), is_log=d.flag())
