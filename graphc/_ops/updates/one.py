"""Operators that update one weight.

Each returns the new weight and updates its auxiliary states in place. None has a gradient.
"""

from collections.abc import Sequence
from typing import ClassVar

from graphc._ops.attributes import Count
from graphc._ops.slots import Shapes, Types
from graphc._ops.updates import rules
from graphc._ops.updates.base import FLOAT32, MASTER, Update


class SGD(Update, name="sgd_update"):
    """`weight - lr * (g + wd * weight)`, where `g = clip(rescale_grad * grad)`.

    Like all update operators it returns the new weight, so pass `out=weight`. `clip` keeps a number within
    `clip_gradient` of 0, unless that is negative. `lazy_update` concerns only sparse gradients.
    """

    lr: float
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    lazy_update: bool = True

    rule = rules.sgd
    inputs: ClassVar[tuple[str, ...]] = ("weight", "grad")


class MixedSGD(SGD, name="mp_sgd_update"):
    """`sgd_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too."""

    inputs = ("weight", "grad", MASTER)
    auxiliary = (MASTER,)


class Momentum(Update, name="sgd_mom_update"):
    """`weight + mom`, after `mom = momentum * mom - lr * (clip(rescale_grad * grad) + wd * weight)`."""

    lr: float
    momentum: float = 0
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    lazy_update: bool = True

    rule = rules.sgd
    inputs: ClassVar[tuple[str, ...]] = ("weight", "grad", "mom")
    auxiliary: ClassVar[tuple[str, ...]] = ("mom",)


class MixedMomentum(Momentum, name="mp_sgd_mom_update"):
    """`sgd_mom_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too."""

    inputs = ("weight", "grad", "mom", MASTER)
    auxiliary = ("mom", MASTER)


class Nesterov(Update, name="nag_mom_update"):
    """Nesterov's momentum: `weight + momentum * mom - step`, after `mom = momentum * mom - step`.

    `step` is `lr * (clip(rescale_grad * grad) + wd * weight)`.
    """

    lr: float
    momentum: float = 0
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1

    rule = rules.nesterov
    inputs: ClassVar[tuple[str, ...]] = ("weight", "grad", "mom")
    auxiliary: ClassVar[tuple[str, ...]] = ("mom",)


class MixedNesterov(Nesterov, name="mp_nag_mom_update"):
    """`nag_mom_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too.

    The stored `mom` takes its decay term from the new weight.
    """

    rule = rules.mixed_nesterov
    inputs = ("weight", "grad", "mom", MASTER)
    auxiliary = ("mom", MASTER)


class SignSGD(Update, name="signsgd_update"):
    """`(1 - lr * wd) * weight - lr * sign(grad)`. `rescale_grad` and `clip_gradient` play no part in a sign."""

    lr: float
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1

    rule = rules.sign_sgd
    inputs = ("weight", "grad")


class Signum(Update, name="signum_update"):
    """`(1 - lr * wd_lh) * weight + lr * sign(mom)`.

    First, `mom = momentum * mom - (1 - momentum) * (clip(rescale_grad * grad) + wd * weight)`.
    """

    lr: float
    momentum: float = 0
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    wd_lh: float = 0

    rule = rules.signum
    inputs = ("weight", "grad", "mom")
    auxiliary = ("mom",)


class Adam(Update, name="adam_update"):
    """`weight - lr * mean / (sqrt(var) + epsilon)`, with no bias correction.

    First `mean` keeps `beta1` of itself and takes the rest from `g = clip(rescale_grad * grad + wd * weight)`, and
    `var` does the same with `beta2` and `g * g`.
    """

    lr: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    lazy_update: bool = True

    rule = rules.adam
    inputs = ("weight", "grad", "mean", "var")
    auxiliary = ("mean", "var")


class AdamW(Update, name="_adamw_update"):
    """Adam with decoupled decay: `weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`.

    `mean` and `var` follow `g = clip(rescale_grad * grad)` as in `adam_update`. `rescale_grad` is a float32 input of
    shape (1,); where it is 0, infinite or NaN, nothing changes.
    """

    lr: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    wd: float = 0
    eta: float
    clip_gradient: float = -1

    rule = rules.adamw
    inputs: ClassVar[tuple[str, ...]] = ("weight", "grad", "mean", "var", "rescale_grad")
    auxiliary: ClassVar[tuple[str, ...]] = ("mean", "var")
    setting_inputs = ("rescale_grad",)

    def infer_types(self, types: Types) -> None:
        super().infer_types(types)
        types["rescale_grad"] = FLOAT32


class MixedAdamW(AdamW, name="_mp_adamw_update"):
    """`_adamw_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too."""

    inputs = ("weight", "grad", "mean", "var", MASTER, "rescale_grad")
    auxiliary = ("mean", "var", MASTER)


class RMSProp(Update, name="rmsprop_update"):
    """`weight - lr * g / sqrt(n + epsilon)`, kept within `clip_weights` of 0 unless that is negative.

    First `n = gamma1 * n + (1 - gamma1) * g * g`, where `g = clip(rescale_grad * grad + wd * weight)`.
    """

    lr: float
    gamma1: float = 0.95
    epsilon: float = 1e-8
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    clip_weights: float = -1

    rule = rules.rmsprop
    inputs = ("weight", "grad", "n")
    auxiliary = ("n",)


class CentredRMSProp(Update, name="rmspropalex_update"):
    """Graves's RMSProp: `weight + delta`, kept within `clip_weights` of 0 unless that is negative.

    With `d = clip(rescale_grad * grad + wd * weight)`, `n` and `g` keep `gamma1` of themselves and take the rest from
    `d * d` and `d`. Then `delta = gamma2 * delta - lr * d / sqrt(n - g * g + epsilon)`.
    """

    lr: float
    gamma1: float = 0.95
    gamma2: float = 0.9
    epsilon: float = 1e-8
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    clip_weights: float = -1

    rule = rules.centred_rmsprop
    inputs = ("weight", "grad", "n", "g", "delta")
    auxiliary = ("n", "g", "delta")


class FTRL(Update, name="ftrl_update"):
    """`(sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd)`, or 0 where `abs(z) <= lamda1`.

    First, with `g = clip(rescale_grad * grad)`, `z += g - (sqrt(n + g * g) - sqrt(n)) * weight / lr` and `n += g * g`.
    """

    lr: float
    lamda1: float = 0.01
    beta: float = 1
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1

    rule = rules.ftrl
    inputs = ("weight", "grad", "z", "n")
    auxiliary = ("z", "n")


class FTML(Update, name="ftml_update"):
    """Update number `t` of Follow the Moving Leader: `-z / new_d`, where `new_d` then replaces `d`.

    First, with `g = clip(rescale_grad * grad + wd * weight)`:

        v = beta2 * v + (1 - beta2) * g * g
        new_d = (1 - beta1**t) / lr * (sqrt(v / (1 - beta2**t)) + epsilon)
        z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * weight
    """

    lr: float
    beta1: float = 0.6
    beta2: float = 0.999
    epsilon: float = 1e-8
    t: Count
    wd: float = 0
    rescale_grad: float = 1
    clip_grad: float = -1

    rule = rules.ftml
    inputs = ("weight", "grad", "d", "v", "z")
    auxiliary = ("d", "v", "z")


class LambDirection(Update, name="lamb_update_phase1"):
    """The direction of LAMB's update number `t`: `mean / (sqrt(var) + epsilon) + wd * weight`.

    `mean` and `var` follow `g = clip(rescale_grad * grad)` as in `adam_update`. With `bias_correction` they enter the
    direction divided by `1 - beta1**t` and `1 - beta2**t`.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    t: int
    bias_correction: bool = True
    wd: float
    rescale_grad: float = 1
    clip_gradient: float = -1

    rule = rules.lamb_direction
    inputs: ClassVar[tuple[str, ...]] = ("weight", "grad", "mean", "var")
    auxiliary: ClassVar[tuple[str, ...]] = ("mean", "var")


class MixedLambDirection(LambDirection, name="mp_lamb_update_phase1"):
    """`lamb_update_phase1` for `weight32`, the master copy of a narrower weight. The direction is float32."""

    inputs = ("weight", "grad", "mean", "var", MASTER)

    def narrow_roles(self) -> Sequence[str]:
        return "weight", "grad"


class LambStep(Update, name="lamb_update_phase2"):
    """`weight - lr * r1 / r2 * g`, where `r1` and `r2`, of shape (1,), are the norms of `weight` and the direction `g`.

    `r1` is first kept within the bounds that are not negative. If either norm is 0, their ratio counts as 1.
    """

    lr: float
    lower_bound: float = -1
    upper_bound: float = -1

    rule = rules.lamb_step
    inputs: ClassVar[tuple[str, ...]] = ("weight", "g", "r1", "r2")
    setting_inputs = ("r1", "r2")

    def infer_types(self, types: Types) -> None:
        super().infer_types(types)
        types.unify("g", *self.setting_inputs)


class MixedLambStep(LambStep, name="mp_lamb_update_phase2"):
    """`lamb_update_phase2` in float32 on `weight32`, the master copy of a narrower weight, which it updates too."""

    inputs = ("weight", "g", "r1", "r2", MASTER)
    auxiliary = (MASTER,)

    def narrow_roles(self) -> Sequence[str]:
        return "weight", "output"


class AdaGrad(Update, name="_sparse_adagrad_update"):
    """`weight - lr * (g / sqrt(history + epsilon) + wd * weight)`, where `g = clip(rescale_grad * grad)`.

    `g * g` is first added to `history`.
    """

    lr: float
    epsilon: float = 1e-7
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1

    rule = rules.adagrad
    inputs = ("weight", "grad", "history")
    auxiliary = ("history",)


class GroupAdaGrad(Update, name="_contrib_group_adagrad_update"):
    """`weight - lr * g / sqrt(history + epsilon)`, where `g = clip(rescale_grad * grad)`.

    `history` has one number for each row of `weight`, to which the mean of that row of `g * g` is first added.
    """

    lr: float
    rescale_grad: float = 1
    clip_gradient: float = -1
    epsilon: float = 1e-5

    rule = rules.group_adagrad
    inputs = ("weight", "grad", "history")
    auxiliary = ("history",)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("weight", "grad", "output")
        if shapes["weight"] is not None:
            rows, _ = shapes.of_rank("weight", 2, "(rows and columns)")
            shapes.require("history", (rows, 1)[: len(shapes["history"] or (rows, 1))], "give it one number a row")
