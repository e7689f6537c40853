"""Classes that users may name by a string: initializers, metrics and optimizers."""

import json
from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

from graphc._exceptions import BadValueError, UnsupportedError

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type[Any])


class ClassRegistry(Generic[Base]):
    """Maps names, in any letter case, to the subclasses of `base`.

    `missing` lists MXNet's names that graphc lacks, so that they are not reported as typing mistakes.
    """

    def __init__(self, base: type[Base], kind: str, missing: Collection[str] = ()) -> None:
        self.base, self.kind, self.missing = base, kind, missing
        self.classes: dict[str, type[Base]] = {}

    def register(self, klass: Class, name: str | None = None) -> Class:
        if self.base not in klass.__mro__:
            raise TypeError(f"Only a subclass of {self.base.__name__} can be registered, not {klass.__name__}.")
        self.classes[(name or klass.__name__).lower()] = klass
        return klass

    def alias(self, *names: str) -> Callable[[Class], Class]:
        def register_all(klass: Class) -> Class:
            for name in names:
                self.register(klass, name)
            return klass

        return register_all

    def create(self, wanted: object, /, *args: Any, **kwargs: Any) -> Base:
        """Accept an instance, a name, a dict with the key `kind`, or JSON of such a dict or of `[name, arguments]`."""
        if isinstance(wanted, self.base):
            if args or kwargs:
                raise BadValueError(f"The {self.kind} is already built, so it takes no further arguments.")
            return wanted
        if isinstance(wanted, str) and wanted.lstrip().startswith(("[", "{")):
            try:
                wanted = json.loads(wanted)
            except ValueError as error:
                raise BadValueError(f"The {self.kind} description {wanted!r} is not valid JSON: {error}.") from None
        match wanted:
            case str(name):
                return self._find(name)(*args, **kwargs)
            case [str(name), dict(stored)]:
                return self._find(name)(*args, **{**stored, **kwargs})
            case dict(stored) if isinstance(stored.get(self.kind), str):
                rest = {key: value for key, value in stored.items() if key != self.kind}
                return self._find(stored[self.kind])(*args, **{**rest, **kwargs})
        raise BadValueError(f"Expected the name of the {self.kind} or a {self.base.__name__} object, not {wanted!r}.")

    def _find(self, name: str) -> type[Base]:
        if name.lower() in self.classes:
            return self.classes[name.lower()]
        choices = ", ".join(sorted(self.classes))
        if name.lower() in self.missing:
            raise UnsupportedError(f"The {self.kind} {name!r} is not supported yet; use one of {choices}.")
        raise BadValueError(f"There is no {self.kind} named {name!r}; use one of {choices}.")
