"""Mixed precision: products in float16 or bfloat16, with weights and sensitive operators in float32."""

from graphc._old_paths import add_submodules
from graphc.contrib.amp._converting import convert_bucketing_module, convert_hybrid_block, convert_model, convert_symbol
from graphc.contrib.amp._lists import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
)
from graphc.contrib.amp._training import disable, init, init_trainer, scale_loss, unscale
from graphc.optimizer._loss_scaler import LossScaler

__all__ = [
    "LossScaler",
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "disable",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "scale_loss",
    "unscale",
]

add_submodules(__name__, "amp", "loss_scaler")
