"""Operators that update several weights in one call. Each weight's inputs follow those of the one before."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, TypeAlias

from graphc._ops.attributes import Ints, Within
from graphc._ops.operator import MOST_SLOTS
from graphc._ops.slots import OperatorError, Types
from graphc._ops.updates import rules
from graphc._ops.updates.base import FLOAT32, MASTER, Update

Floats: TypeAlias = tuple[float, ...]
WeightCount: TypeAlias = Annotated[int, Within(1, MOST_SLOTS // 10)]


class _ManyUpdate(Update):
    states: ClassVar[tuple[str, ...]] = ()
    """The roles of each weight's inputs after the weight and its gradient."""
    counter: ClassVar[str] = "num_weights"

    variadic = True

    def weights(self) -> Sequence[Mapping[str, str]]:
        count, roles = getattr(self, self.counter), ("weight", "grad", *self.states)
        return [
            {role: f"{role}_{i}" for role in roles} | {"output": f"output{i}" if count > 1 else "output"}
            for i in range(count)
        ]

    def check(self) -> None:
        count = getattr(self, self.counter)
        for name in self.numbers():
            if isinstance(value := getattr(self, name), tuple) and len(value) != count:
                raise OperatorError(
                    f"{name} has {len(value)} entries, but {self.counter} is {count}; give one a weight"
                )
        self.specialize(auxiliary=tuple(slots[role] for slots in self.weights() for role in self.states))

    def input_names(self) -> tuple[str, ...]:
        own = (slot for slots in self.weights() for role, slot in slots.items() if role != "output")
        return *own, *self.setting_inputs

    def output_names(self) -> tuple[str, ...]:
        return tuple(slots["output"] for slots in self.weights())

    def infer_types(self, types: Types) -> None:
        super().infer_types(types)
        for slot in self.setting_inputs:
            types[slot] = FLOAT32


class ManySGD(_ManyUpdate, name="multi_sgd_update"):
    """`sgd_update` for `num_weights` weights. Each one's inputs are `weight, grad`."""

    lrs: Floats
    wds: Floats
    rescale_grad: float = 1
    clip_gradient: float = -1
    num_weights: WeightCount = 1

    rule = rules.sgd


class ManyMixedSGD(ManySGD, name="multi_mp_sgd_update"):
    """`multi_sgd_update` with a float32 master copy: each weight's inputs are `weight, grad, weight32`."""

    states = (MASTER,)


class ManyMomentum(_ManyUpdate, name="multi_sgd_mom_update"):
    """`sgd_mom_update` for `num_weights` weights. Each one's inputs are `weight, grad, mom`."""

    lrs: Floats
    wds: Floats
    momentum: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    num_weights: WeightCount = 1

    rule = rules.sgd
    states: ClassVar[tuple[str, ...]] = ("mom",)


class ManyMixedMomentum(ManyMomentum, name="multi_mp_sgd_mom_update"):
    """`multi_sgd_mom_update` with master copies. Each weight has `weight, grad, mom, weight32`."""

    states = ("mom", MASTER)


class PreloadedSGD(_ManyUpdate, name="preloaded_multi_sgd_update"):
    """`sgd_update` for `num_weights` weights. Each one's inputs are `weight, grad`.

    After them come two float32 vectors: each weight's `lr`, and each one's `wd`.
    """

    rescale_grad: float = 1
    clip_gradient: float = -1
    num_weights: WeightCount = 1

    rule = rules.sgd
    setting_inputs = ("lrs", "wds")


class PreloadedMixedSGD(PreloadedSGD, name="preloaded_multi_mp_sgd_update"):
    """`preloaded_multi_sgd_update` with a float32 master copy: each weight's inputs are `weight, grad, weight32`."""

    states = (MASTER,)


class PreloadedMomentum(_ManyUpdate, name="preloaded_multi_sgd_mom_update"):
    """`sgd_mom_update` for `num_weights` weights. Each one's inputs are `weight, grad, mom`.

    After them come two float32 vectors: each weight's `lr`, and each one's `wd`.
    """

    momentum: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    num_weights: WeightCount = 1

    rule = rules.sgd
    states: ClassVar[tuple[str, ...]] = ("mom",)
    setting_inputs = ("lrs", "wds")


class PreloadedMixedMomentum(PreloadedMomentum, name="preloaded_multi_mp_sgd_mom_update"):
    """`preloaded_multi_sgd_mom_update` with master copies. Each weight has `weight, grad, mom, weight32`."""

    states = ("mom", MASTER)


class ManyAdamW(_ManyUpdate, name="_multi_adamw_update"):
    """`_adamw_update` for `num_weights` weights: `weight, grad, mean, var` for each, then one `rescale_grad`."""

    lrs: Floats
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    wds: Floats
    etas: Floats
    clip_gradient: float = -1
    num_weights: WeightCount = 1

    rule = rules.adamw
    states: ClassVar[tuple[str, ...]] = ("mean", "var")
    setting_inputs = ("rescale_grad",)


class ManyMixedAdamW(ManyAdamW, name="_multi_mp_adamw_update"):
    """`_multi_adamw_update` with master copies. Each weight has `weight, grad, mean, var, weight32`."""

    states = ("mean", "var", MASTER)


class ManyLamb(_ManyUpdate, name="_multi_lamb_update"):
    """Both phases of `lamb_update` for `num_tensors` weights. Each one's inputs are `weight, grad, mean, var`.

    `step_count` is each weight's `t`.
    """

    learning_rates: Floats
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    wds: Floats
    rescale_grad: float = 1
    lower_bound: float = -1
    upper_bound: float = -1
    clip_gradient: float = -1
    bias_correction: bool = True
    step_count: Ints
    num_tensors: WeightCount = 1

    rule = rules.lamb
    states: ClassVar[tuple[str, ...]] = ("mean", "var")
    counter = "num_tensors"


class ManyMixedLamb(ManyLamb, name="_multi_mp_lamb_update"):
    """`_multi_lamb_update` with master copies. Each weight has `weight, grad, mean, var, weight32`."""

    states = ("mean", "var", MASTER)
