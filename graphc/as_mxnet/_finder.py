"""An import hook under which each `mxnet.x` is the very module `graphc.x`, so that no class exists twice."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import graphc

API_VERSION = "1.9.1"

_LEFT_OUT = ("np", "npx", "numpy", "numpy_extension", "rtc", "contrib.tensorrt")


def _root(spec: ModuleSpec) -> ModuleType:
    """A stand-in for `graphc` that differs in its version, which libraries compare with MXNet's."""
    root = ModuleType("mxnet", graphc.__doc__)
    root.__spec__ = spec
    vars(root).update(__version__=API_VERSION, __path__=[], __file__=graphc.__file__, __all__=graphc.__all__)
    vars(root).update(__getattr__=lambda name: getattr(graphc, name), __dir__=lambda: dir(graphc))
    return root


def _counterpart(name: str) -> ModuleType | None:
    parent_name, _, last = name.rpartition(".")
    parent = graphc if parent_name == "mxnet" else sys.modules[parent_name]
    if (real := f"{parent.__name__}.{last}") in sys.modules or importlib.util.find_spec(real) is not None:
        return importlib.import_module(real)
    return alias if isinstance(alias := getattr(parent, last, None), ModuleType) else None  # Such as mxnet.nd.


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "mxnet":
            return None
        if inner in _LEFT_OUT:
            raise ModuleNotFoundError(f"graphc stands in for mxnet here, and has no {name}.", name=name)
        if inner and _counterpart(name) is None:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _root(spec) if spec.name == "mxnet" else None

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        if name == "mxnet" or (real := _counterpart(name)) is None:
            return
        sys.modules[name] = real
        # Importing a loaded submodule anew would overwrite a function of the same name, such as vision.alexnet.
        for inner, module in list(sys.modules.items()):
            if inner.startswith(f"{real.__name__}."):
                sys.modules.setdefault(name + inner.removeprefix(real.__name__), module)


def install() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if sys.modules.get("mxnet") is not None:
        raise ImportError("mxnet is already imported; import graphc.as_mxnet before anything that imports it.")
    sys.modules.pop("mxnet", None)
    sys.meta_path.insert(0, _Finder())
