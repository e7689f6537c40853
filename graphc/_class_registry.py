"""Classes that users may name by a string: initializers, metrics and optimizers."""

import json
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from graphc._exceptions import BadValueError

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type[Any])

_CLASSES: dict[type[Any], dict[str, Any]] = {}


class ClassRegistry(Generic[Base]):
    """Maps names, in any letter case, to the subclasses of `base`. All registries of one base share their names."""

    def __init__(self, base: type[Base], kind: str) -> None:
        self.base, self.kind = base, kind
        self.classes: dict[str, type[Base]] = _CLASSES.setdefault(base, {})

    def register(self, klass: Class, name: str | None = None) -> Class:
        if self.base not in klass.__mro__:
            raise TypeError(f"Only a subclass of {self.base.__name__} can be registered, not {klass.__name__}.")
        self.classes[(name or klass.__name__).lower()] = klass
        return klass

    def alias(self, *aliases: str) -> Callable[[Class], Class]:
        def register_all(klass: Class) -> Class:
            for name in aliases:
                self.register(klass, name)
            return klass

        return register_all

    def create(self, wanted: object = None, /, *args: Any, **kwargs: Any) -> Base:
        """Accept an instance, a name, a dict with the key `kind`, or JSON of such a dict or of `[name, arguments]`."""
        if wanted is None:
            wanted = kwargs.pop(self.kind, None)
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
        raise BadValueError(f"There is no {self.kind} named {name!r}; use one of {choices}.")
