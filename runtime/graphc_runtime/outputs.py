"""What a call of a model returns."""

from __future__ import annotations

from typing import Any, SupportsIndex, overload

from numpy.typing import NDArray as Array


class NamedArrays(list[Array[Any]]):
    """A list of arrays that can also be read by name, as in `outputs["softmax_output"]` or `dict(outputs)`."""

    __slots__ = ("_names",)
    _names: tuple[str, ...]

    def keys(self) -> list[str]:
        return list(self._names)

    def __contains__(self, key: object) -> bool:
        return key in self._names if isinstance(key, str) else list.__contains__(self, key)

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> Array[Any]: ...
    @overload
    def __getitem__(self, key: slice, /) -> list[Array[Any]]: ...
    def __getitem__(self, key: Any, /) -> Any:
        if isinstance(key, str):
            if self._names.count(key) != 1:
                raise self._unknown(key)
            key = self._names.index(key)
        return list.__getitem__(self, key)

    def _unknown(self, key: str) -> KeyError:
        return KeyError(f"{key!r} does not name one of the outputs {', '.join(self._names)}")
