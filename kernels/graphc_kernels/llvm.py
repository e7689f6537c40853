"""The only module that touches llvmlite: IR text to object code, and object code into this process."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import llvmlite
from llvmlite import binding

from graphc_runtime.forking import hold_during_fork

VERSION = f"llvmlite {llvmlite.__version__}, LLVM {binding.llvm_version_info}"

hold_during_fork(binding.ffi.lib._lock)  # A child must not find LLVM in the middle of a call.
binding.initialize_native_target()
binding.initialize_native_asmprinter()


def host() -> tuple[str, str, list[str]]:
    """The triple, the CPU's name and its features."""
    features: list[str] = []
    with suppress(RuntimeError):  # Some systems cannot tell; the CPU's name then implies them.
        features = binding.get_host_cpu_features().flatten().split(",")
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


@functools.cache
def _machine(triple: str, cpu: str, features: str) -> Any:
    if triple != binding.get_process_triple():
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=3, reloc="pic", codemodel="small")


def _optimized(text: str, machine: Any) -> Any:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()  # LLVM would abort the process over what this turns into an exception.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1)))
    # close() does not free a pass manager, and one cannot be used twice.
    binding.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
    passes.detach()
    return module


def object_code(text: str, triple: str, cpu: str, features: str) -> bytes:
    machine = _machine(triple, cpu, features)
    with _optimized(text, machine) as module:
        return bytes(machine.emit_object(module))


def assembly(text: str, triple: str, cpu: str, features: str) -> str:
    machine = _machine(triple, cpu, features)
    with _optimized(text, machine) as module:
        return str(machine.emit_assembly(module))


class Jit:
    """Making one takes a millisecond, but it keeps memory for every library that it ever had. So a batch shares one."""

    def __init__(self) -> None:
        # JITLink loads an object as one block. The older linker may map code too far from its constants, and abort.
        self.engine, self.libraries = binding.create_lljit_compiler(use_jit_link=True), itertools.count()
        weakref.finalize(self, self.engine.close).atexit = False  # At exit, threads may still be in the code.


class LoadedCode:
    """Object code in executable memory, for as long as this object lives."""

    def __init__(self, code: bytes, symbols: Sequence[str], jit: Jit | None = None) -> None:
        self.code, jit = code, jit or Jit()
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        library = builder.link(jit.engine, f"code{next(jit.libraries)}")
        self.addresses: dict[str, int] = {symbol: library[symbol] for symbol in symbols}
        weakref.finalize(self, _unload, library, jit).atexit = False


def _unload(library: Any, jit: Jit) -> None:
    """It holds on to the JIT, which the garbage collector could otherwise take before its library."""
    library.close()
