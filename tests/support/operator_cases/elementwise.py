"""Operators that work on each element by itself."""

import numpy as np

from operator_cases.table import Case, fixed, generates

_DOMAINS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "rcbrt", "reciprocal", "cbrt"], (0.2, 4)),
    **dict.fromkeys(["arcsin", "arccos", "arctanh", "erfinv"], (-0.95, 0.95)),
    **dict.fromkeys(["gamma", "gammaln"], (0.2, 5)),
    "arccosh": (1.1, 4),
    "tan": (-1.3, 1.3),
}
_ANYWHERE = (
    *("abs", "arcsinh", "arctan", "ceil", "cos", "cosh", "degrees", "erf", "exp", "expm1", "fix", "floor", "negative"),
    *("logical_not", "radians", "relu", "rint", "round", "sigmoid", "sign", "sin", "sinh", "softsign", "square"),
    *("tanh", "trunc", "_copy", "zeros_like", "ones_like", "_contrib_div_sqrt_dim"),
)
_TESTS = (
    *("equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"),
    *("logical_and", "logical_or", "logical_xor"),
)
_ARITHMETIC = "add", "sub", "mul", "div"
_OTHERS = "maximum", "minimum", "hypot", "mod", "power"


@generates(*_ANYWHERE, *_DOMAINS)
def unary(d):
    return Case(d.within(*_DOMAINS.get(d.name, (-3, 3)), *d.shape()))


def _operands(d, left, right):
    x, y = d.normal(*left), d.normal(*right)
    if "power" in d.name:
        return np.abs(x) + 0.3, y
    return x, y + 0.4 * np.sign(y) if "div" in d.name or "mod" in d.name else y


@generates(
    *(f"elemwise_{name}" for name in _ARITHMETIC),
    *(f"_{name}" for name in _OTHERS + _TESTS),
    "_grad_add",
    "_scatter_elemwise_div",
)
def binary(d):
    shape = d.shape()
    return Case(*_operands(d, shape, shape))


@generates(*(f"broadcast_{name}" for name in _ARITHMETIC + _OTHERS + _TESTS))
def broadcasting(d):
    shape = d.shape()
    other = [d.pick(1, n) if n > 1 else d.pick(1, 3) for n in shape][d.int(0, len(shape) - 1) :]
    return Case(*_operands(d, *d.pick((shape, other), (other, shape))))


@generates(*(f"_{name}_scalar" for name in ("plus", "minus", "rminus", "mul", "div", *_OTHERS, *_TESTS)))
@generates("_scatter_plus_scalar", "_scatter_minus_scalar")
def with_scalar(d):
    shape = d.shape()
    return Case(_operands(d, shape, shape)[0], scalar=d.pick(d.real(0.3, 2), -d.real(0.3, 2), 2, 3, -1, 0.5))


@generates("_rdiv_scalar", "_rmod_scalar", "_rpower_scalar")
def with_scalar_first(d):
    shape = d.shape()
    return Case(_operands(d, shape, shape)[1], scalar=d.real(0.3, 3))


@generates("add_n")
def add_n(d):
    shape = d.shape()
    return Case(*(d.normal(*shape) for _ in range(d.int(1, 5))))


@generates("where")
def where(d):
    shape = d.shape()
    return Case(d.indices(-1, 1, *d.pick(shape, shape[:1])), d.normal(*shape), d.normal(*shape))


@generates("clip")
def clip(d):
    return Case(d.data(), a_min=d.real(-1, 0), a_max=d.real(0.1, 1))


@generates("Activation")
def activation(d):
    return Case(d.data(), act_type=d.pick("relu", "sigmoid", "softrelu", "softsign", "tanh"))


@generates("LeakyReLU")
def leaky_relu(d):
    x, kind = d.data(2), d.pick("elu", "gelu", "leaky", "prelu", "prelu", "rrelu", "selu")
    slopes = [d.normal(d.pick(1, x.shape[1]))] * (kind == "prelu")
    case = Case(x, *slopes, act_type=kind, **d.some(slope=d.real(0.1, 1)))
    return case.having(is_random=kind == "rrelu", live_outputs=[0])


@generates("hard_sigmoid")
def hard_sigmoid(d):
    return Case(d.data() * 2, **d.some(alpha=d.real(0.1, 0.6), beta=d.real(0.2, 0.8)))


@generates("smooth_l1")
def smooth_l1(d):
    return Case(d.data(), scalar=d.real(0.5, 2))


@generates("_contrib_quadratic")
def quadratic(d):
    return Case(d.data(), **d.some(a=d.real(-2, 2), b=d.real(-2, 2), c=d.real(-2, 2)))


@generates("Cast", "amp_cast")
def cast(d):
    return Case(d.data(), dtype="float64")


@generates("amp_multicast")
def multicast(d):
    count = d.int(1, 3)
    return Case(*(d.data() for _ in range(count)), num_outputs=count, **d.some(cast_narrow=d.flag()))


@generates("cast_storage")
def cast_storage(d):
    return Case(d.data(), stype="default")


@generates("_identity_with_attr_like_rhs")
def identity_like(d):
    x = d.data()
    return Case(x, fixed(x * 2))


@generates("BlockGrad", "_contrib_round_ste", "_contrib_sign_ste", "_contrib_gradientmultiplier")
def with_a_gradient_by_decree(d):
    """Their gradient is that of `factor * x`."""
    attrs = {"scalar": d.real(-2, 2)} if "multiplier" in d.name else {}
    factor = attrs.get("scalar", d.name != "BlockGrad")
    return Case(d.data(), **attrs).having(objective=lambda inputs, _, heads: factor * np.sum(inputs[0] * heads[0]))
