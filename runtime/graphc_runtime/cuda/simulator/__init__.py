"""A GPU in software, for tests: a library that stands in for NVIDIA's driver, and runs PTX on the host.

`ptx` reads a module, `instructions` turns its statements into the operations of the interpreter in `native`, and
`fake_driver` answers the driver's API with the devices, memory and streams of `hardware`.
"""

from graphc_runtime.cuda.simulator.library import install

__all__ = ["install"]
