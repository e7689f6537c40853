"""Whole Programs in the disk cache, so that a process that meets a graph again runs no pass and lowers nothing.

An entry is a line of JSON, and then the bytes of the kernels and constants that it refers to.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from graphc._ir import Graph
from graphc._ir.compound import HostFunction
from graphc._program.fingerprint import Fingerprint, UnknownError
from graphc_kernels import cache, llvm
from graphc_kernels.cpu.emitting import ENTRY
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.target import Target
from graphc_kernels.version import cache_key, source_hash
from graphc_runtime.extents import Dimension, Extremum, Polynomial, Quotient, Symbolic
from graphc_runtime.program import Binding, HostCall, Jump, Launch, Operand, Plan, Pointer, Program
from graphc_runtime.tensor import Tensor

LEAST_VALUES = 150  # A smaller graph is built about as fast as it is read.
MOST_BYTES = 32 << 20

_RECORDS = {kind.__name__: kind for kind in (Binding, HostCall, Jump, Launch, Operand, Plan, Pointer, Program)}
_EXTENTS = {kind.__name__: kind for kind in (Dimension, Extremum, Polynomial, Quotient)}


class Entry:
    """The place of one graph's Program."""

    def __init__(self, key: str, functions: Sequence[HostFunction]) -> None:
        self._key, self._functions = key, functions

    def load(self) -> Program | None:
        return None if (found := cache.find(self._key)) is None else _Reader(found, self._functions).program

    def save(self, program: Program) -> None:
        with suppress(UnknownError):
            cache.keep(self._key, _Writer(program, self._functions).contents)


def entry_for(
    graph: Graph, dimensions: Mapping[Dimension, tuple[str, int]], target: Target | Gpu, disabled: Collection[str]
) -> Entry | None:
    if len(graph.values()) < LEAST_VALUES:
        return None
    try:
        fingerprint = Fingerprint(graph)
    except UnknownError:
        return None
    sources = [(dimension.key, place) for dimension, place in dimensions.items()]
    about = ascii((_passes_version(), fingerprint.digest, sources, sorted(disabled)))
    return Entry(cache_key(f"program {about}", target), fingerprint.functions)


@functools.cache
def _passes_version() -> str:
    package = Path(__file__).parents[1]
    return source_hash(package / name for name in ("_ir", "_passes", "_program")) + np.__version__


class _Writer:
    """All but numbers, text and tuples become objects with one member, which names their kind."""

    def __init__(self, program: Program, functions: Sequence[HostFunction]) -> None:
        self._functions = {id(function): position for position, function in enumerate(functions)}
        self._bytes = bytearray()
        self._extents: dict[Symbolic, int] = {}
        self._positions: dict[int, int] = {}  # Of each launch's kernel, by its address. On a GPU those are the same.
        spans = [self._kernel(position, code) for position, code in enumerate(program.code)]
        text = json.dumps([spans, self._plain(dataclasses.replace(program, code=()))], separators=(",", ":"))
        self.contents = text.encode() + b"\n" + self._bytes

    def _kernel(self, position: int, code: Any) -> object:
        if isinstance(code, llvm.LoadedCode):
            self._positions[code.addresses[ENTRY]] = position
            return {"kernel": self._span(code.code)}
        self._positions[position] = position
        return {
            "ptx": [*self._span(code.ptx.encode()), *map(self._plain, (code.dimensions, code.blocks, code.threads))]
        }

    def _span(self, contents: bytes) -> list[int]:
        self._bytes += contents
        if len(self._bytes) > MOST_BYTES:
            raise UnknownError
        return [len(self._bytes) - len(contents), len(self._bytes)]

    def _plain(self, thing: Any) -> object:
        if thing is None or type(thing) in (bool, int, float, str):
            return thing
        if type(thing) is tuple:
            return [*map(self._plain, thing)]
        if (name := type(thing).__name__) in _RECORDS:
            if isinstance(thing, Launch):
                thing = dataclasses.replace(thing, address=self._positions[thing.address])
            return {name: [self._plain(getattr(thing, field.name)) for field in dataclasses.fields(thing)]}
        if isinstance(thing, Symbolic):
            if thing in self._extents:
                return {"again": [self._extents[thing]]}
            written = self._extent(thing)
            self._extents[thing] = len(self._extents)
            return written
        if isinstance(thing, np.integer):
            return int(thing)
        if isinstance(thing, frozenset):
            return {"set": self._plain(tuple(thing))}
        if isinstance(thing, dict):
            return {"dict": self._plain(tuple(thing.items()))}
        if isinstance(thing, np.dtype) and thing.kind in "biuf":
            return {"dtype": [thing.str]}
        if isinstance(thing, Tensor):
            return {"tensor": [self._plain(thing.array.dtype), thing.array.shape, *self._span(thing.array.tobytes())]}
        if id(thing) in self._functions:
            return {"function": [self._functions[id(thing)]]}
        raise UnknownError

    def _extent(self, n: Symbolic) -> object:
        if isinstance(n, Dimension):
            return {"Dimension": self._plain((n.name, n.typical, n.interval[0]))}
        if isinstance(n, Polynomial):
            return {"Polynomial": [self._plain(n.terms)]}
        if isinstance(n, Quotient):
            return {"Quotient": self._plain(n.operands)}
        if isinstance(n, Extremum):
            return {"Extremum": self._plain((n.larger, *n.operands))}
        raise UnknownError


class _Reader:
    """Only the code that wrote an entry reads it, since the key has a hash of that code."""

    def __init__(self, contents: bytes, functions: Sequence[HostFunction]) -> None:
        text, self._bytes = contents.split(b"\n", 1)
        self._functions, self._jit = functions, llvm.Jit()
        self._extents: list[Symbolic] = []
        self._kernels: list[object] = []
        self._addresses: list[int] = []
        program: Program = json.loads(text, object_hook=self._thing)[1]
        self.program = dataclasses.replace(program, code=tuple(self._kernels))

    def _thing(self, written: dict[str, list[Any]]) -> object:
        ((kind, members),) = written.items()
        fields = _tuples(members)
        if kind == "Launch":
            return Launch(self._addresses[fields[0]], *fields[1:])
        if kind in _RECORDS:
            return _RECORDS[kind](*fields)
        match kind:
            case "again":
                return self._extents[fields[0]]
            case "set":
                return frozenset(fields)
            case "dict":
                return dict(fields)
            case "dtype":
                return np.dtype(fields[0])
            case "function":
                return self._functions[fields[0]]
            case "tensor":
                dtype, shape, start, end = fields
                return Tensor.copy_of(np.frombuffer(self._bytes[start:end], dtype).reshape(shape))
            case "kernel":
                self._kernels.append(code := llvm.LoadedCode(self._bytes[fields[0] : fields[1]], [ENTRY], self._jit))
                self._addresses.append(code.addresses[ENTRY])
                return None
            case "ptx":
                from graphc_runtime.cuda.code import DeviceCode

                self._addresses.append(len(self._kernels))
                self._kernels.append(DeviceCode(self._bytes[fields[0] : fields[1]].decode(), *fields[2:]))
                return None
        self._extents.append(_EXTENTS[kind](*fields))
        return self._extents[-1]


def _tuples(members: list[Any]) -> tuple[Any, ...]:
    return tuple([_tuples(x) if type(x) is list else x for x in members])
