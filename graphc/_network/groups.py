"""The dicts and lists through which users see an executor's arrays.

In MXNet, replacing one of their entries is silently ignored by the computation. Here it binds the new array.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from graphc._network.arrays import check_like, unknown_name
from graphc.ndarray import NDArray


class BoundArrays(NamedTuple):
    """What is bound, by name. An argument gets a gradient if it has both a request and an array for it."""

    args: Mapping[str, NDArray]
    grads: Mapping[str, NDArray]
    requests: Mapping[str, str]
    aux: Mapping[str, NDArray]

    @property
    def variables(self) -> dict[str, NDArray]:
        return {**self.args, **self.aux}


def _fixed(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TypeError("The entries of an executor's arrays can be replaced, but not added, removed or moved.")


class ArrayDict(dict[str, Any]):
    """Arrays by name; None stands for a gradient that is not wanted."""

    def __init__(
        self, what: str, names: Sequence[str], arrays: Mapping[str, NDArray], changed: Callable[[str, NDArray], None]
    ) -> None:
        super().__init__({name: arrays.get(name) for name in names})
        self._what, self._names, self._changed = what, names, changed
        self._list: weakref.ref[ArrayList] | None = None

    def as_list(self) -> "ArrayList":
        """The same arrays in order. The reference back is weak, since a cycle would delay freeing them."""
        arrays = ArrayList(self, self._names)
        self._list = weakref.ref(arrays)
        return arrays

    def __setitem__(self, name: str, array: Any) -> None:
        if name not in self:
            raise KeyError(unknown_name(name, "such array", self._names))
        old, entry = self[name], f"{self._what}[{name!r}]"
        if array is old:  # `arrays[name] += 1` assigns the same array back.
            return
        if old is None or not isinstance(array, NDArray):
            fix = "bind again with that gradient" if old is None else f"to copy values in, write {entry}[:] = values"
            raise TypeError(f"{entry} cannot be replaced by this {type(array).__name__}; {fix}.")
        check_like(f"The new {entry}", array, old.shape, np.dtype(old.dtype))
        super().__setitem__(name, array)
        if self._list is not None and (arrays := self._list()) is not None:
            list.__setitem__(arrays, slice(None), [self[name] for name in self._names])
        self._changed(name, array)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, array in dict(*args, **kwargs).items():
            self[name] = array

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    __delitem__ = __ior__ = clear = pop = popitem = setdefault = _fixed


class ArrayList(list[Any]):
    def __init__(self, arrays: ArrayDict, names: Sequence[str]) -> None:
        super().__init__(arrays[name] for name in names)
        self._arrays, self._names = arrays, names

    def __setitem__(self, index: Any, value: Any) -> None:
        pairs = (
            zip(self._names[index], value, strict=True) if isinstance(index, slice) else [(self._names[index], value)]
        )
        self._arrays.update(pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    __delitem__ = __iadd__ = __imul__ = append = clear = extend = insert = pop = remove = reverse = sort = _fixed
