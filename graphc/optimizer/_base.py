"""What every optimizer shares: rates, decay, their multipliers, and the count of updates."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc._class_registry import Class, ClassRegistry
from graphc._exceptions import BadValueError
from graphc._ir.dtypes import is_half
from graphc.ndarray import NDArray

Index: TypeAlias = int | str


class UpdateCounts(Mapping[Index, int]):
    """How often each parameter was updated, held in an array so that one operation advances them all."""

    def __init__(self, counts: Mapping[Index, int]) -> None:
        self._slots = {index: slot for slot, index in enumerate(counts)}
        self.counts = np.array(list(counts.values()), np.int64)

    def slots_of(self, indices: Iterable[Index], start: int) -> Array[np.intp]:
        """Positions in `counts`. A parameter not seen before begins at `start`."""
        slots = [self._slots.setdefault(index, len(self._slots)) for index in indices]
        if new := len(self._slots) - len(self.counts):
            self.counts = np.append(self.counts, [start] * new)
        return np.array(slots, np.intp)

    def __getitem__(self, index: Index) -> int:
        return int(self.counts[self._slots[index]])

    def __setitem__(self, index: Index, count: int) -> None:
        slots = self.slots_of([index], count)
        self.counts[slots] = count

    def __iter__(self) -> Iterator[Index]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)


class Optimizer:
    """The base of optimizers. A subclass defines `create_state` and `update`.

    Gradients are multiplied by `rescale_grad` and clipped to `±clip_gradient`. `param_idx2name` and `sym` let names
    and variables' attributes set multipliers. With `multi_precision`, 16-bit weights get a float32 master copy.
    """

    opt_registry: ClassVar[dict[str, type["Optimizer"]]]
    _progress_names: ClassVar[tuple[str, ...]] = ()
    """The attributes that updates change, which are saved with the states."""

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        self.rescale_grad = rescale_grad
        self.wd = wd
        self.clip_gradient = clip_gradient
        self.lr = 0.01 if learning_rate is None else learning_rate
        self.lr_scheduler = lr_scheduler
        if lr_scheduler is not None and learning_rate is not None:
            lr_scheduler.base_lr = learning_rate  # type: ignore[attr-defined]
        self.begin_num_update = self.num_update = begin_num_update
        self.multi_precision = multi_precision
        self.idx2name: dict[Index, str] = dict(param_idx2name or {})
        self.param_dict = param_dict or {}
        self.aggregate_num = 0
        self._index_update_count = UpdateCounts({})
        self._bound_rules: dict[Index, Any] = {}  # What `update` last bound for each weight.
        attributes, arguments = ({}, ()) if sym is None else (sym.attr_dict(), sym.list_arguments())
        self._attributes = {name: attributes[name] for name in arguments if name in attributes}
        self.set_lr_mult({})
        self.set_wd_mult({})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bound_rules": {}}

    @staticmethod
    def register(klass: Class) -> Class:
        """A class decorator that lets `create` and `Module` find an optimizer by its class name."""
        return _registry.register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        """Build the optimizer that is registered under `name`, in any letter case."""
        return _registry.create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The rate at the current `num_update`, before multipliers."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise BadValueError("This optimizer's lr_scheduler sets its rate; change or remove the scheduler instead.")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        raise BadValueError("set_lr_scale was withdrawn from MXNet; call set_lr_mult instead.")

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Replace the rate multipliers, by index or name. Other parameters keep their `lr_mult` attribute."""
        self.lr_mult: dict[Index, float] = {**self._declared("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Replace the decay multipliers. By default, only names that end in "_weight" or "_gamma" decay."""
        names = self.idx2name.values()
        exempt: dict[Index, float] = {name: 0.0 for name in names if not name.endswith(("_weight", "_gamma"))}
        self.wd_mult: dict[Index, float] = {**exempt, **self._declared("__wd_mult__"), **args_wd_mult}

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """What `update` keeps for one weight: None, an array, or a tuple of those."""
        return None

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update(index, weight, grad, state).")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Like `create_state`, but `(master copy, its state)` for a weight that has one."""
        if not self._has_master(weight):
            return self.create_state(index, weight)
        master = weight.tostype("default").astype(np.float32)
        return master, self.create_state(index, master)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Like `update`, for a state from `create_state_multi_precision`."""
        if isinstance(weight, list | tuple):
            for arguments in zip(index, weight, grad, state, strict=True):
                self.update_multi_precision(*arguments)
            return
        if not self._has_master(weight):
            self.update(index, weight, grad, state)
            return
        master, inner = state
        self.update(index, master, grad.astype(np.float32), inner)
        weight[:] = master

    def _has_master(self, weight: NDArray) -> bool:
        return self.multi_precision and is_half(np.dtype(weight.dtype))

    def _declared(self, key: str) -> dict[Index, float]:
        return {name: float(attributes[key]) for name, attributes in self._attributes.items() if key in attributes}

    def _multiplier(self, index: Index, kind: str) -> float:
        """`kind` is "lr_mult" or "wd_mult"."""
        if index in self.param_dict:
            return float(getattr(self.param_dict[index], kind))
        table = getattr(self, kind)
        return float(table.get(index, table.get(self.idx2name.get(index), 1.0)))

    def _name_of(self, index: Index) -> str:
        return str(self.idx2name.get(index) or getattr(self.param_dict.get(index), "name", str(index)))

    def _advance(self, slots: Array[np.intp]) -> list[int]:
        counts = self._index_update_count.counts
        counts[slots] = advanced = counts[slots] + 1
        numbers: list[int] = advanced.tolist()
        self.num_update = max(self.num_update, *numbers)
        return numbers

    def _bind(self, updater: Any, indices: Sequence[Index], grads: Any, weights: Any) -> Callable[[], None] | None:
        """A function that updates all these weights together, if this optimizer has a way to do so."""
        return None

    # Users' optimizers call the rest by these names.

    def _update_count(self, index: Index | list[Index] | tuple[Index, ...]) -> None:
        indices = index if isinstance(index, list | tuple) else [index]
        self._advance(self._index_update_count.slots_of(indices, self.begin_num_update))

    def _get_lr(self, index: Index) -> float:
        return self.learning_rate * self._multiplier(index, "lr_mult")

    def _get_wd(self, index: Index) -> float:
        return self.wd * self._multiplier(index, "wd_mult")

    def _get_lrs(self, indices: Iterable[Index]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Iterable[Index]) -> list[float]:
        return [self._get_wd(index) for index in indices]


_registry = ClassRegistry(Optimizer, "optimizer")
Optimizer.opt_registry = _registry.classes
register = Optimizer.register
create = Optimizer.create_optimizer
