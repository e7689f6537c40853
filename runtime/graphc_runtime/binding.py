"""What a Program that is bound to tensors has on any device: checked tensors, sizes, and prepared weights."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from graphc_runtime.abi import ARENA_SLOT, FIRST_TENSOR_SLOT, PREPARED_SLOT
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.forking import new_lock
from graphc_runtime.program import Launch, Pointer, Program
from graphc_runtime.tensor import Tensor

Shapes = Mapping[str, tuple[int, ...]]
M = TypeVar("M")

_count = attrgetter("count")


class Prepared(Generic[M]):
    """What a Program derives from its parameters. Instances on the same parameters share it."""

    _shared: ClassVar[WeakValueDictionary[tuple[object, ...], Prepared[Any]]] = WeakValueDictionary()

    def __init__(self, memory: M, parameters: Sequence[Tensor]) -> None:
        self.memory = memory
        self._versions = [tensor.version for tensor in parameters]
        self._seen: list[int] | None = None
        self._lock = new_lock()

    @classmethod
    def of(cls, owner: Hashable, parameters: Sequence[Tensor], allocate: Callable[[], M]) -> Prepared[M]:
        key = (owner, *parameters)
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(allocate(), parameters))

    def is_stale(self) -> bool:
        return list(map(_count, self._versions)) != self._seen

    def refresh(self, prepare: Callable[[], None]) -> None:
        with self._lock:
            if (counts := list(map(_count, self._versions))) != self._seen:
                prepare()
                self._seen = counts


class BoundProgram(ABC):
    """One thread at a time may use it.

    The bindings in `lent` have only a shape: each call of `run_on` brings arrays for them, and keeps none.
    """

    threads = 0
    """How many of the CPU's may work on it."""

    def __init__(
        self, program: Program, tensors: Mapping[str, Tensor], host_state: dict[Any, Any], lent: Shapes
    ) -> None:
        self.program, self._host_state = program, host_state
        self.layer_names: Mapping[str, str] = {}
        """What this caller calls the Program's layers, where that differs: networks of one structure share Programs."""

        self._bindings = bindings = dict(enumerate(program.bindings, FIRST_TENSOR_SLOT))
        self._slots = {binding.name: slot for slot, binding in bindings.items() if not binding.constant}
        self._tensors = {slot: b.constant or tensors[b.name] for slot, b in bindings.items() if b.name not in lent}
        self._written = {
            stage: [self._slots[name] for name in names if name not in lent]
            for stage, names in program.destinations.items()
        }
        spare = FIRST_TENSOR_SLOT + len(bindings)  # For arrays that the Program does not use.
        self._lent_slots = [self._slots.get(name, spare) for name in lent]
        self._shapes = {name: tensors[name].shape for name, _ in program.dimensions.values() if name not in lent}
        # What is prepared depends on no size.
        self._layouts = {PREPARED_SLOT: program.plans[PREPARED_SLOT].lay_out({})}
        self._check_tensors()
        self._take_sizes(lent)

    @abstractmethod
    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""

    @abstractmethod
    def run_on(self, stage: str, arrays: Sequence[NDArray[Any]]) -> None:
        """`arrays` go with `lent`. Nothing checks that they are C-ordered, aligned, and of their shapes and dtypes."""

    @abstractmethod
    def _lay_out(self) -> None:
        """Follow new sizes."""

    @abstractmethod
    def _rebound(self, slot: int) -> None:
        """Follow a new tensor."""

    @abstractmethod
    def _how_launched(self, stage: str) -> Sequence[str]:
        """A remark on each step, for `describe`."""

    def _check_tensors(self) -> None:
        """Kernels check nothing, so each tensor is checked here, and its shape in `_take_sizes` if that can vary."""
        self._resizable: list[int] = []
        for slot, binding in enumerate(self.program.bindings, FIRST_TENSOR_SLOT):
            array = self._tensors[slot].form if slot in self._tensors else None
            if array is not None and array.dtype != binding.dtype:
                raise ValueError(f"{binding.name!r} is {array.dtype}, but must be {binding.dtype}")
            if array is None or array.shape != binding.shape:
                self._resizable.append(slot)
        for slot in (slot for slots in self._written.values() for slot in slots):
            if not self._tensors[slot].form.flags.writeable:
                name = self.program.bindings[slot - FIRST_TENSOR_SLOT].name
                raise ValueError(f"{name!r} is read-only, but the Program writes it")

    def _take_sizes(self, lent: Shapes) -> None:
        program, shapes = self.program, {**self._shapes, **lent}
        sizes: dict[Atom, int] = {n: shapes[name][axis] for n, (name, axis) in program.dimensions.items()}
        if not program.serves(sizes):
            raise ValueError(f"this Program was not compiled for the sizes {sizes}")
        for slot in self._resizable:
            binding = program.bindings[slot - FIRST_TENSOR_SLOT]
            given = self._tensors[slot].shape if slot in self._tensors else lent[binding.name]
            if given != (shape := tuple(evaluate(n, sizes) for n in binding.shape)):
                raise ValueError(f"{binding.name!r} is {binding.dtype}{given}, but must be {binding.dtype}{shape}")
        self.sizes = sizes | {size: evaluate(extent, sizes) for size, extent in program.derived.items()}
        self._layouts = self._layouts | {ARENA_SLOT: program.plans[ARENA_SLOT].lay_out(self.sizes)}
        self._lay_out()

    def resized(self, lent: Shapes) -> Self:
        """One for other shapes of the same lent arrays. It shares all else with this one, so they must take turns."""
        other = copy.copy(self)
        other._take_sizes(lent)
        return other

    def rebind(self, name: str, tensor: Tensor) -> None:
        """Use another tensor of the same shape and dtype. A name that the Program does not use is ignored."""
        if (slot := self._slots.get(name)) is None:
            return
        old, new = self._tensors[slot], tensor
        if name in self.program.parameters or new.shape != old.shape or new.dtype != old.dtype:
            raise ValueError(f"{name!r} is a parameter, or {new.dtype}{new.shape} is not {old.dtype}{old.shape}")
        self._tensors[slot] = tensor
        self._rebound(slot)

    def _offset(self, pointer: Pointer) -> int:
        """From the start of its slot."""
        return pointer.offset + (0 if pointer.block is None else self._layouts[pointer.slot][0][pointer.block])

    def describe(self) -> str:
        """The fused kernels of each stage, and the memory."""
        lines = []
        for name, steps in self.program.stages.items():
            lines.append(f"{name}: {sum(isinstance(step, Launch) for step in steps)} kernels")
            for i, (step, remark) in enumerate(zip(steps, self._how_launched(name), strict=True)):
                layers = ", ".join(repr(self.layer_names.get(layer, layer)) for layer in step.layers)
                lines.append(f"{i:5} {step.label}" + f" for {layers}" * bool(layers) + remark)
        for name, slot in ("arena", ARENA_SLOT), ("prepared", PREPARED_SLOT):
            blocks = len(self.program.plans[slot].sizes)
            lines.append(f"{name}: {self._layouts[slot][1]:,} bytes for {blocks} blocks")
        return "\n".join(lines)
