"""ONNX's operators. Importing this package registers the lowerings in all its modules; see `base`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
