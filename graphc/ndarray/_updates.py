"""The update operators of `mx.nd.contrib` that take lists of arrays, or a plain number for `rescale_grad`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from graphc._exceptions import BadValueError
from graphc.ndarray._array import NDArray
from graphc.ndarray._creation import full
from graphc.ndarray._operators import function_for

Arrays: TypeAlias = Sequence[NDArray]
Numbers: TypeAlias = Sequence[float]


def _scale(rescale_grad: NDArray | float, weight: NDArray) -> NDArray:
    return rescale_grad if isinstance(rescale_grad, NDArray) else full((1,), rescale_grad, weight.context)


def _interleaved(*lists: Arrays) -> list[NDArray]:
    if len({len(arrays) for arrays in lists}) != 1 or not lists[0]:
        lengths = ", ".join(str(len(arrays)) for arrays in lists)
        raise BadValueError(f"The lists of weights, gradients and states have {lengths} arrays; give one a weight.")
    return [array for arrays in zip(*lists, strict=True) for array in arrays]


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """The operator `_adamw_update`, where `rescale_grad` may be a number."""
    inputs = weight, grad, mean, var, _scale(rescale_grad, weight)
    return function_for("_adamw_update")(*inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, out, **kwargs)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> Any:
    """The operator `_mp_adamw_update`, where `rescale_grad` may be a number."""
    inputs = weight, grad, mean, var, weight32, _scale(rescale_grad, weight)
    return function_for("_mp_adamw_update")(*inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, out, **kwargs)


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`adamw_update` for lists of arrays. `size`, if given, is their length."""
    inputs = *_interleaved(weights, grads, mean, var), _scale(rescale_grad, weights[0])
    settings = {"lrs": lrs, "wds": wds, "etas": etas, "num_weights": size or len(weights)}
    return function_for("_multi_adamw_update")(*inputs, out=out, **settings, **kwargs)


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`mp_adamw_update` for lists of arrays. `size`, if given, is their length."""
    inputs = *_interleaved(weights, grads, mean, var, weights32), _scale(rescale_grad, weights[0])
    settings = {"lrs": lrs, "wds": wds, "etas": etas, "num_weights": size or len(weights)}
    return function_for("_multi_mp_adamw_update")(*inputs, out=out, **settings, **kwargs)


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """The operator `_multi_lamb_update` for lists of arrays. `num_tensors`, if given, is their length."""
    inputs = _interleaved(weights, grads, mean, var)
    settings = {"learning_rates": lrs, "wds": wds, "step_count": step_count, "num_tensors": num_tensors or len(weights)}
    return function_for("_multi_lamb_update")(*inputs, out=out, **settings, **kwargs)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """The operator `_multi_mp_lamb_update` for lists of arrays. `num_tensors`, if given, is their length."""
    inputs = _interleaved(weights, grads, mean, var, weights32)
    settings = {"learning_rates": lrs, "wds": wds, "step_count": step_count, "num_tensors": num_tensors or len(weights)}
    return function_for("_multi_mp_lamb_update")(*inputs, out=out, **settings, **kwargs)
