"""The default lists of operators. They are the same for both dtypes, and ONNX's operators start with `_onnx_`."""

from collections.abc import Iterable
from typing import Any

from graphc._ops import REGISTRY
from graphc._ops.precision import CONDITIONAL, NARROW, WIDEST, checked_half, is_as_given, operator_names


def _listed(target_dtype: Any, names: Iterable[str]) -> list[str]:
    checked_half(target_dtype)
    return sorted(spelling for name in names for spelling in (name, *getattr(REGISTRY.get(name), "aliases", ())))


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs are converted to 16 bits."""
    return _listed(target_dtype, NARROW)


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators whose 16-bit inputs are converted to float32."""
    return _listed(target_dtype, (name for name in operator_names() - NARROW - WIDEST if not is_as_given(name)))


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that run in the dtype that they are given."""
    return _listed(target_dtype, filter(is_as_given, operator_names()))


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators whose inputs are converted to the widest among them."""
    return _listed(target_dtype, WIDEST)


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """The operators that run in float32 when an attribute has one of some values."""
    checked_half(target_dtype)
    return [(name, attribute, list(values)) for name, attribute, values in CONDITIONAL]


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The loss heads, which make their own gradient."""
    return _listed(target_dtype, {kind.name for kind in REGISTRY.values() if kind.is_loss})


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]]:
    """The inputs that stay float32 beside 16-bit data, by operator. An empty name stands for the data."""
    checked_half(target_dtype)
    return {name: ["", *REGISTRY[name].inputs[1:]] for name in ("BatchNorm", "_contrib_BatchNormWithReLU")}
