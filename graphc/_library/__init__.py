"""Compiling a model to a shared library or a static archive. docs/deployment.md is the manual.

| module | job |
|---|---|
| `tracing`, `training` | a model's inference, or its training step, as a graph on symbolic sizes |
| `variants`, `guards` | the Programs that together serve all sizes, and what each needs in words |
| `kernels`, `weights`, `tables`, `assembly` | objects or PTX; prepared weights; Programs as C arrays; all three |
| `native/` | the C that reads those arrays, and drives the JIT's own walker and thread pool, or NVIDIA's driver |
| `targets`, `linking`, `elf` | levels of CPUs and GPUs; from objects to one file |
| `header`, `checkpoint`, `exporting` | the C header; what `MXPred*` accepts; the driver |
"""

from graphc._library.exporting import Exported, Options, export

__all__ = ["Exported", "Options", "export"]
