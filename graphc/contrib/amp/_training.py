"""Switching mixed precision on, and scaling the loss."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphc import autograd
from graphc._ir.dtypes import is_half
from graphc._ops.precision import Conditions, Policy
from graphc.base import MXNetError
from graphc.gluon import Trainer
from graphc.module import BucketingModule, Module
from graphc.ndarray import NDArray, _tape
from graphc.optimizer._loss_scaler import LossScaler


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Conditions | None = None,
    fp32_ops: Sequence[str] | None = None,
) -> None:
    """From now on, use mixed precision in calls on arrays, and in what is bound or first run after `hybridize`.

    `target_dtype` is "float16" or "bfloat16". Each list of operators replaces the default one.
    """
    Policy.active = Policy(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)


def disable() -> None:
    """Undo `init`. What was bound or hybridized meanwhile stays as it is."""
    Policy.active = None


def init_trainer(
    optimizer_or_trainer: Trainer | Module | BucketingModule, loss_scaler: LossScaler | None = None
) -> LossScaler:
    """Have a Trainer or a module skip each step whose gradients overflow, and return the scaler that it uses.

    A Trainer's loss goes through `scale_loss`. A module needs nothing more, and its gradients are never seen scaled.
    The scale is saved and loaded with the optimizer's states.
    """
    owner = optimizer_or_trainer
    if not isinstance(owner, Trainer | Module | BucketingModule):
        raise TypeError(f"Loss scaling needs a Trainer, a Module or a BucketingModule, not a {type(owner).__name__}.")
    scaler = loss_scaler or LossScaler()
    owner._scale_loss(scaler)
    return scaler


@contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Give the loss, or a list of losses, times the scale. Call `backward` on that; `step` divides the scale out."""
    trainer, losses = optimizer_or_trainer, list(loss) if isinstance(loss, list | tuple) else [loss]
    scale = _scaler_of(trainer).loss_scale
    if _passes_a_loss_head(losses):
        warnings.warn(
            "A loss head such as SoftmaxOutput ignores the loss scale, so the loss stays unscaled. "
            "Use one of gluon.loss, or a Module.",
            stacklevel=3,
        )
        scale = 1.0
    trainer._grad_scale = scale
    with autograd.record(autograd.is_training()):  # So that the block may also stand after the recording.
        scaled = [(x.astype("float32") if is_half(x._held.dtype) else x) * scale for x in losses]
    yield scaled if isinstance(loss, list | tuple) else scaled[0]


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the scale now, so that they can be clipped or read before `step`."""
    trainer = optimizer_or_trainer
    _scaler_of(trainer)
    with autograd.pause():
        for parameter in trainer._params if trainer._grad_scale != 1 else ():
            for grad in parameter._grad or ():
                grad *= 1 / trainer._grad_scale
    trainer._grad_scale = 1.0


def _scaler_of(trainer: Trainer) -> LossScaler:
    if not isinstance(trainer, Trainer):
        raise TypeError(f"Expected a Trainer, not a {type(trainer).__name__}. A module scales its own loss.")
    if trainer._amp_loss_scaler is None:
        raise MXNetError("This Trainer has no loss scale; call amp.init_trainer(trainer) first.")
    return trainer._amp_loss_scaler


def _passes_a_loss_head(losses: Sequence[NDArray]) -> bool:
    waiting = [loss._entry[0] for loss in losses if loss._entry is not None]
    seen = set(waiting)
    while waiting:
        if isinstance(node := waiting.pop(), _tape.Call) and node.plan.has_losses:
            return True
        sources = {source[0] for source in node.sources if source} - seen
        seen |= sources
        waiting += sources
    return False
