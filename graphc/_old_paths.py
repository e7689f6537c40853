"""The submodules from which MXNet's scripts import names that their package has too."""

import sys
from types import ModuleType
from typing import Any


def add_submodules(package_name: str, *names: str) -> None:
    """Make each `package.name` importable, with the package's own contents."""
    package = sys.modules[package_name]

    def find(name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        return getattr(package, name)

    for name in names:
        module = sys.modules[f"{package_name}.{name}"] = ModuleType(f"{package_name}.{name}", package.__doc__)
        vars(module)["__getattr__"] = find
        setattr(package, name, module)
