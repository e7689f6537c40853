"""What optimizers and loss scalers ask of all their arrays at once."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Within
from graphc._ops.common import widened
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import Shapes, Types
from graphc._ops.updates.base import FLOAT32

ArrayCount: TypeAlias = Annotated[int, Within(1, MOST_SLOTS)]


def _arrays(count: int) -> tuple[str, ...]:
    return tuple(f"array_{i}" for i in range(count))


class SumsOfSquares(Operator, name="multi_sum_sq"):
    """The sum of the squares of each array, as a float32 vector."""

    num_arrays: ArrayCount

    variadic = True

    def input_names(self) -> tuple[str, ...]:
        return _arrays(self.num_arrays)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = (self.num_arrays,)

    def infer_types(self, types: Types) -> None:
        types["output"] = FLOAT32

    def lower(self, context: Lowering, *arrays: Value) -> Value:
        wide = (prim.cast(x, np.promote_types(x.dtype, FLOAT32)) for x in arrays)
        sums = (prim.cast(prim.reduce_sum(x * x, range(x.ndim)), FLOAT32) for x in wide)
        return prim.concat([prim.reshape(total, (1,)) for total in sums], 0)


class Lars(Operator, name="multi_lars"):
    """Each layer's rate under LARS: `lrs * eta * w / (rescale_grad * g + wds * w + eps)`.

    `w` and `g` are the square roots of `weights_sum_sq` and `grads_sum_sq`. Where either is 0 the rate stays `lrs`.
    """

    eta: float
    eps: float
    rescale_grad: float = 1

    inputs = ("lrs", "weights_sum_sq", "grads_sum_sq", "wds")
    floats_only = True

    def lower(self, context: Lowering, *inputs: Value) -> Value:
        rates, weight_squares, grad_squares, decays = map(widened, inputs)
        w, g = prim.sqrt(weight_squares), prim.sqrt(grad_squares)
        scaled = rates * self.eta * w / (self.rescale_grad * g + decays * w + self.eps)
        return prim.stop_gradient(prim.cast(prim.select((w > 0) & (g > 0), scaled, rates), inputs[0].dtype))


class _Finiteness(Operator):
    def checked_slots(self) -> tuple[str, ...]:
        return self.inputs

    def input_names(self) -> tuple[str, ...]:
        return self.checked_slots() if vars(self)["init_output"] else (*self.checked_slots(), "out")

    def infer_shapes(self, shapes: Shapes) -> None:
        for slot in self.slots[len(self.checked_slots()) :]:
            shapes[slot] = (1,)

    def infer_types(self, types: Types) -> None:
        for slot in self.slots[len(self.checked_slots()) :]:
            types[slot] = FLOAT32

    def lower(self, context: Lowering, *inputs: Value) -> Value:
        count = len(self.checked_slots())
        result = inputs[count] if inputs[count:] else prim.full((1,), 1, FLOAT32)
        for x in inputs[:count]:
            if x.dtype.kind == "f":
                faults = prim.select(prim.absolute(x) < math.inf, prim.constant(0, FLOAT32), 1)
                result = prim.select(prim.reduce_sum(faults, range(x.ndim)) > 0, 0, result)
        return prim.stop_gradient(result)


class AllFinite(_Finiteness, name="all_finite"):
    """0 if any element is infinite or NaN, and otherwise 1, as float32 of shape (1,).

    With `init_output=False`, finite data leaves what `out` held, so several calls can share one flag.
    """

    init_output: bool = True


class ManyAllFinite(_Finiteness, name="multi_all_finite"):
    """`all_finite` over `num_arrays` arrays together."""

    num_arrays: ArrayCount = 1
    init_output: bool = True

    variadic = True

    def checked_slots(self) -> tuple[str, ...]:
        return _arrays(self.num_arrays)


class ResetArrays(Operator, name="reset_arrays"):
    """Fill `num_arrays` arrays with zeros, in place. It has no output."""

    num_arrays: ArrayCount

    variadic = True

    def check(self) -> None:
        self.specialize(auxiliary=self.input_names())

    def input_names(self) -> tuple[str, ...]:
        return _arrays(self.num_arrays)

    def output_names(self) -> tuple[str, ...]:
        return ()

    def infer_shapes(self, shapes: Shapes) -> None:
        """The arrays have nothing to do with each other."""

    def infer_allowed_types(self, types: Types) -> None:
        """Any dtype has a zero."""

    def lower(self, context: Lowering, *arrays: Value) -> list[Value]:
        for x in arrays:
            context.update(x, prim.zeros_like(x))
        return []
