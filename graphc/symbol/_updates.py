"""The update operators of `mx.sym.contrib`, which take a plain number for `rescale_grad` too."""

from typing import Any

from graphc.symbol._generated import function_for
from graphc.symbol._symbol import Symbol


def _scale(rescale_grad: Symbol | float) -> Any:
    return rescale_grad if isinstance(rescale_grad, Symbol) else function_for("_full")(shape=(1,), value=rescale_grad)


def adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """The operator `_adamw_update`, where `rescale_grad` may be a number."""
    arguments = weight, grad, mean, var, _scale(rescale_grad), lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return function_for("_adamw_update")(*arguments, out=out, name=name, **kwargs)


def mp_adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    weight32: Symbol,
    rescale_grad: Symbol | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """The operator `_mp_adamw_update`, where `rescale_grad` may be a number."""
    inputs = weight, grad, mean, var, weight32, _scale(rescale_grad)
    settings = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return function_for("_mp_adamw_update")(*inputs, *settings, out=out, name=name, **kwargs)
