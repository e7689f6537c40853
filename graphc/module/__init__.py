"""Training and running a symbol. Also available as `mx.mod`."""

from graphc._old_paths import add_submodules as _add_submodules
from graphc.module._base import BaseModule
from graphc.module._bucketing import BucketingModule
from graphc.module._module import Module
from graphc.module._python import PythonLossModule, PythonModule
from graphc.module._sequential import SequentialModule

__all__ = ["BaseModule", "BucketingModule", "Module", "PythonLossModule", "PythonModule", "SequentialModule"]

_add_submodules(__name__, "base_module", "bucketing_module", "module", "python_module", "sequential_module")
