"""Gathering the Programs of all levels into one library's kernels, weights and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc._library import targets, weights
from graphc._library.c_text import braces, string
from graphc._library.kernels import Code, compile_launches, needs_gpu_to_prepare
from graphc._library.tables import (
    FIRST_TENSOR_SLOT,
    FIRST_VARIABLE_OFFSET,
    KEY_OFFSET,
    LOSS_OFFSET,
    STATE_SLOT,
    WEIGHTS_SLOT,
    Places,
    Tables,
    pointers_of,
    steps_to_run,
)
from graphc._library.tracing import Port, Source, shapes_of
from graphc._library.training import LOSS, RANDOM_STATE
from graphc._library.variants import Variant
from graphc._network.lowering import variable_key
from graphc._ops import RANDOM_KEY
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.target import Target
from graphc_runtime import Tensor, abi
from graphc_runtime.extents import Dimension, Extent, evaluate, product, variables_of
from graphc_runtime.program import Launch, Pointer
from graphc_runtime.tensor import ALIGNMENT


class Interface(NamedTuple):
    """All that a library's user sees."""

    typical: Mapping[str, int]
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    labels: Sequence[Port]
    variables: Sequence[Port]

    @property
    def dimensions(self) -> list[str]:
        return list(self.typical)


def ports_of(names: Sequence[str], variants: Sequence[Variant]) -> list[Port]:
    """The outputs or labels, with a number or a name on each axis where all Programs agree on one."""

    def axis(extents: Sequence[Extent]) -> int | str | None:
        for n in extents:
            if not variables_of(n) and all(n == other for other in extents):
                return evaluate(n, {})
            if isinstance(n, Dimension) and all(map(is_dimension, [n.name] * len(extents), extents, variants)):
                return n.name
        return None

    def is_dimension(name: str, n: Extent, variant: Variant) -> bool:
        return n == variant.dimensions[name] or (n == variant.typical[name] and variant.is_pinned(name))

    groups = zip(names, *(variant.others.values() for variant in variants), strict=True)
    return [
        Port(name, tuple(map(axis, zip(*(x.shape for x in values), strict=True))), values[0].dtype)
        for name, *values in groups
    ]


class Assembly:
    """`variables` are the first contents of what each context has a copy of. Other parameters are prepared now."""

    def __init__(self, source: Source, variables: Mapping[str, Array[Any]]) -> None:
        self.tables, self.weights = Tables(), weights.Weights()
        self.kernels: dict[Code, int] = {}
        """The number of each."""
        self._source = source
        self._parameters = {variable_key(name): Tensor(x) for name, x in source.parameters.items()}
        self._levels: list[str] = []

        self.variables = [Port(name, x.shape, x.dtype) for name, x in variables.items()]
        self._offsets: dict[str, int] = {}
        initial, self._state_bytes = [np.zeros(FIRST_VARIABLE_OFFSET, np.uint8)], FIRST_VARIABLE_OFFSET
        is_zero = {name: not np.any(weights.bytes_of(x)) for name, x in variables.items()}
        for name in sorted(variables, key=is_zero.__getitem__):  # Zeros come last, and take no room in the file.
            self._offsets[name], padding = self._state_bytes, -variables[name].nbytes % ALIGNMENT
            self._state_bytes += variables[name].nbytes + padding
            if not is_zero[name]:
                initial += np.frombuffer(weights.bytes_of(variables[name]), np.uint8), np.zeros(padding, np.uint8)
        self._initial = self.weights.add(state := np.concatenate(initial)), len(state)
        if variables:
            self.variables.append(Port(RANDOM_STATE, (2,), np.dtype(np.int64)))
            self._offsets[RANDOM_STATE] = KEY_OFFSET

    def add_level(self, level: targets.Level, running: Sequence[Variant], training: Sequence[Variant]) -> None:
        tables, tasks = self.tables, (running, training)
        programs = [tables.array("Program", [self._program(x, level.target) for x in variants]) for variants in tasks]
        features = tables.array("Feature", (braces(string(name), *bits) for name, *bits in level.features))
        counts = braces(*map(len, tasks))
        needs = len(level.features), features, level.capability
        self._levels.append(braces(string(level.name), *needs, counts, braces(*programs)))

    def _program(self, variant: Variant, target: Target | Gpu) -> str:
        prepares = bool(self.variables) or (isinstance(target, Gpu) and needs_gpu_to_prepare(variant.program))
        steps = list(steps_to_run(variant.program, prepares=prepares))
        places = self._places(variant, target, [x for step in steps for x in pointers_of(step)], prepares=prepares)
        launches = [step for step in steps if isinstance(step, Launch)]
        compiled = zip(launches, compile_launches(launches, variant.calls, target), strict=True)
        kernels = {x.address: (self.kernels.setdefault(code, len(self.kernels)), n) for x, (code, n) in compiled}
        return self.tables.program(variant, places, kernels, self._tensor_bytes(variant) * isinstance(target, Gpu))

    def _tensor_bytes(self, variant: Variant) -> list[Extent]:
        shapes = shapes_of(self._source.inputs, variant.dimensions)
        inputs = [product(shapes[port.name]) * port.dtype.itemsize for port in self._source.inputs]
        return inputs + [x.size * x.dtype.itemsize for x in variant.others.values()]

    def _places(self, variant: Variant, target: Target | Gpu, pointers: Sequence[Pointer], *, prepares: bool) -> Places:
        program = variant.program
        keys = [*(variable_key(port.name) for port in self._source.inputs), *variant.others]
        known = {key: (slot, 0) for slot, key in enumerate(keys, FIRST_TENSOR_SLOT)}
        known |= {variable_key(name): (STATE_SLOT, offset) for name, offset in self._offsets.items()}
        known |= {RANDOM_KEY: (STATE_SLOT, KEY_OFFSET), LOSS: (STATE_SLOT, LOSS_OFFSET)}
        bindings = {}
        for slot in dict.fromkeys(pointer.slot for pointer in pointers if pointer.block is None):
            binding = program.bindings[slot - abi.FIRST_TENSOR_SLOT]
            stored = binding.constant or (None if binding.name in known else self._parameters[binding.name])
            bindings[slot] = known[binding.name] if stored is None else (WEIGHTS_SLOT, self.weights.add(stored.array))
        if prepares:
            return Places(bindings, None)
        blocks = dict.fromkeys(x.block for x in pointers if x.slot == abi.PREPARED_SLOT and x.block is not None)
        found = weights.prepare(program, variant.calls, target, self._parameters, blocks)
        return Places(bindings, {block: self.weights.add(contents) for block, contents in found.items()})

    def source_text(self, interface: Interface, description: str, file: tuple[str, int] | None, checkpoint: str) -> str:
        """`file` is the name and the checksum of the weights, unless they are inside."""
        tables, names = self.tables, interface.dimensions
        groups = interface.inputs, interface.outputs, interface.labels, interface.variables
        model = braces(
            *("GRAPHC_API_VERSION", len(names), *map(len, groups), tables.strings(names)),
            *(*(tables.ports(ports, names) for ports in groups), string(description)),
        )
        kernels = {f"MODEL__kernel{number}": code[1:] for code, number in self.kernels.items()}
        whole = braces(
            *(model, len(self._levels), tables.array("Level", self._levels)),
            *(len(kernels), tables.array("Kernel", (braces(name, *counts) for name, counts in kernels.items()))),
            tables.strings(tables.pieces),
            *(("0", string(file[0])) if file else ("MODEL__weights", "0")),
            *(self.weights.size, f"{file[1] if file else 0}u", self._state_bytes, *self._initial),
            *(tables.array("int64_t", (self._offsets[port.name] for port in interface.variables)), checkpoint),
        )
        declarations = [f"extern const char {name}[];" for name in ("MODEL__weights", *kernels)]
        return "\n".join(
            ['#include "tables.h"', *declarations, *tables.lines, f"const Tables MODEL__tables = {whole};\n"]
        )
