"""What all update operators share: applying a rule to each weight, in float32 at least, and writing its states back."""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Value, prim
from graphc._ops.operator import Lowering, Operator, attributes_of
from graphc._ops.slots import OperatorError, Shapes, Types
from graphc._ops.updates.rules import Rule

MASTER = "weight32"
"""The role of the float32 copy that mixed-precision updates work on."""

SETTINGS_KEY = "settings"
"""The name of the float64 input that a `fed` operator reads."""

FLOAT32 = np.dtype(np.float32)

# What the rules call a setting, where an operator spells it otherwise.
_SETTING_NAMES = {
    "clip_grad": "clip_gradient",
    "etas": "eta",
    "learning_rates": "lr",
    "lrs": "lr",
    "step_count": "t",
    "wds": "wd",
}
_OFF_IF_NEGATIVE = ("clip_grad", "clip_gradient", "clip_weights", "upper_bound")


class Update(Operator):
    """A subclass names its `rule`. One weight's inputs are that weight, its gradient, its states, then `MASTER`."""

    rule: ClassVar[Rule]
    setting_inputs: ClassVar[tuple[str, ...]] = ()
    """The input slots that hold settings: one number, or one for each weight."""

    _is_fed = False

    def weights(self) -> Sequence[Mapping[str, str]]:
        """For each weight, the slot of each of its inputs by role, and last of its output."""
        return [{role: role for role in (*self.inputs, "output") if role not in self.setting_inputs}]

    def infer_shapes(self, shapes: Shapes) -> None:
        for slots in self.weights():
            shapes.unify(*slots.values(), fix="a gradient and every state have their weight's shape")
        for slot in self.setting_inputs:
            shapes[slot] = (len(self.weights()) if slot in _SETTING_NAMES else 1,)

    def infer_types(self, types: Types) -> None:
        for slots in self.weights():
            narrow = self.narrow_roles() if MASTER in slots else slots
            types.unify(*(slots[role] for role in narrow))
            if (dtype := types[slots["weight"]]) is not None and dtype.kind != "f":
                raise OperatorError(f"{slots['weight']} must be floating point, not {dtype}; convert it with astype")
            for role in slots.keys() - set(narrow):
                types.require(slots[role], FLOAT32, "a mixed-precision update keeps it in float32")

    def narrow_roles(self) -> Sequence[str]:
        """What has the weight's dtype in a mixed-precision update."""
        return "weight", "grad", "output"

    def numbers(self) -> dict[str, tuple[float, ...]]:
        """The attributes that are settings: each is one number, or one for each weight."""
        found = {}
        for name in attributes_of(type(self)):
            value = getattr(self, name)
            value = math.inf if name in _OFF_IF_NEGATIVE and value < 0 else value
            found[name] = tuple(map(float, value)) if isinstance(value, tuple) else (float(value),)
        return found

    def fed(self) -> tuple[Self, NDArray[np.float64]]:
        """An operator that reads its settings from `SETTINGS_KEY`, and what to put there.

        It is equal for all settings, so a rate that changes at every step compiles nothing.
        """
        twin = copy.copy(self)
        twin._is_fed, twin._identity = True, (self.name, f"(for {len(self.weights())} weights)")
        return twin, np.concatenate(list(self.numbers().values()))

    def _table(self) -> dict[str, Value]:
        numbers = self.numbers()
        if not self._is_fed:
            return {name: prim.constant(entries, np.float64) for name, entries in numbers.items()}
        starts = list(accumulate(map(len, numbers.values()), initial=0))
        vector = prim.placeholder(SETTINGS_KEY, starts[-1:], np.float64)
        return {name: prim.slice_axis(vector, 0, *starts[i : i + 2]) for i, name in enumerate(numbers)}

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        given = dict(zip(self.slots, inputs, strict=False))
        table = self._table() | {slot: given[slot] for slot in self.setting_inputs}
        return [self._step(context, given, slots, table, position) for position, slots in enumerate(self.weights())]

    def _step(
        self,
        context: Lowering,
        given: Mapping[str, Value],
        slots: Mapping[str, str],
        table: Mapping[str, Value],
        position: int,
    ) -> Value:
        weight, grad, *states = (given[slot] for role, slot in slots.items() if role not in (MASTER, "output"))
        working = given[slots.get(MASTER, slots["weight"])]
        dtype = np.promote_types(working.dtype, FLOAT32)
        settings = {}
        for name, vector in table.items():
            entry = prim.slice(vector, [position if name in _SETTING_NAMES and vector.size != 1 else 0], [1])
            settings[_SETTING_NAMES.get(name, name)] = prim.cast(prim.reshape(entry, ()), dtype)
        result, *new_states = type(self).rule(
            prim.cast(working, dtype), prim.cast(grad, dtype), [prim.cast(x, dtype) for x in states], settings
        )
        for state, contents in zip(states, new_states, strict=True):
            context.update(state, prim.cast(contents, state.dtype))
        if slots.get(MASTER) in self.auxiliary:
            context.update(working, result)
        return prim.stop_gradient(prim.cast(result, weight.dtype) if "output" in self.narrow_roles() else result)
