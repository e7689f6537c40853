"""Writes docs/operators.md and the stubs that editors read. Run `python -m graphc._ops.manual` in a checkout."""

import importlib
import inspect
import sys
import textwrap
import types
import typing
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

from graphc._ops import REGISTRY, Operator
from graphc._ops.calling import manual_of
from graphc._ops.namespaces import PREFIXES, names_under
from graphc._ops.operator import attributes_of
from graphc_runtime.files import write_atomically

COMMAND = "python -m graphc._ops.manual"

_INTRODUCTION = f"""# Operators

Each operator is both `mx.sym.NAME` and `mx.nd.NAME`. Arguments come in MXNet's order: inputs, then attributes. All
inputs of an operator share one dtype unless its entry says otherwise. [migrating.md](migrating.md) lists where
results differ from MXNet's.

Graph files use the names below. `_contrib_NAME` is called as `mx.sym.contrib.NAME`, and likewise for `_linalg_`,
`_image_` and `_random_`. The other names with an underscore are what arithmetic and indexing make; they are in
`mx.sym._internal`.

This page is generated: `{COMMAND}`.
"""

_STUB_HEADER = '''"""Signatures for editors and type checkers. Generated: `{command}`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.{package} import {array} as _{array}
'''
_TRAILING = {"name": "str | None", "attr": "_t.Mapping[str, str] | None", "out": "_t.Any"}


def _is_built_in(kind: type[Operator]) -> bool:
    return kind.__module__.startswith("graphc._ops.") and kind.__doc__ is not None


def _topic(kind: type[Operator]) -> str:
    return kind.__module__.split(".")[2].replace("_", " ").strip().capitalize()


def manual() -> str:
    kinds = sorted(
        filter(_is_built_in, set(REGISTRY.values())),
        key=lambda kind: (_topic(kind), kind.name.startswith("_"), kind.name.lower(), kind.name),
    )
    parts = [_INTRODUCTION]
    for topic, group in groupby(kinds, _topic):
        parts.append(f"## {topic}\n")
        for kind in group:
            aliases = f"Also named {', '.join(f'`{alias}`' for alias in kind.aliases)}.\n\n" if kind.aliases else ""
            parts.append(f"### `{kind.name}`\n\n{aliases}{manual_of(kind)}\n")
    return "\n".join(parts)


def _accepted(annotation: Any) -> str:
    """The type that a caller may pass for an attribute."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _accepted(arguments[0])
    if origin is Literal:
        is_dtype = any(str(option).endswith(("int8", "32")) for option in arguments)
        return "_DType" if is_dtype else f"_t.Literal{list(arguments)}"
    if origin is tuple:
        return f"_t.Sequence[{_accepted(arguments[0])}] | {_accepted(arguments[0]).removesuffix(' | None')}"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_accepted, arguments))
    return {int: "int", float: "float", bool: "bool", type(None): "None"}.get(annotation, "_t.Any")


def _parameter(kind: type[Operator], parameter: inspect.Parameter, array: str) -> str:
    name, default = parameter.name, parameter.default
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"*{name}: {array}"
    if parameter.kind is parameter.VAR_KEYWORD:
        return f"**{name}: _t.Any"
    if name in attributes_of(kind):
        fields = {f: a for base in reversed(kind.__mro__) for f, a in inspect.get_annotations(base).items()}
        accepted = _accepted(fields[attributes_of(kind)[name].field])
    else:
        accepted = _TRAILING.get(name, array)
    if default is None and not accepted.endswith(("None", "_t.Any")):
        accepted += " | None"
    return f"{name}: {accepted} = {'...' if repr(default).lstrip('-') in ('inf', 'nan') else repr(default)}"


def _declaration(name: str, kind: type[Operator], function: Callable[..., Any], array: str) -> str:
    parameters = [_parameter(kind, p, array) for p in inspect.signature(function).parameters.values()]
    lines = [""]
    for parameter in parameters:
        if lines[-1] and len(lines[-1]) + len(parameter) > 114:
            lines.append("")
        lines[-1] += f" {parameter},"
    text = textwrap.indent(manual_of(kind).replace("\\", "\\\\").replace('"""', "'''"), "    ").lstrip()
    result = "_Symbol" if array == "_Symbol" else "_t.Any"  # An array, or a list of them.
    return "\n".join([f"def {name}(", *(f"   {line}" for line in lines), f") -> {result}:", f'    """{text}\n    """'])


def stub(package: str, namespace: str) -> str:
    array = {"symbol": "Symbol", "ndarray": "NDArray"}[package]
    module = importlib.import_module(f"graphc.{package}.{namespace}")
    importer = importlib.import_module(f"graphc.{package}") if namespace == "op" else module
    parts = [_STUB_HEADER.format(command=COMMAND, package=package, array=array)]
    declared: dict[type[Operator], str] = {}
    for name in names_under(PREFIXES[namespace]):
        spelling = PREFIXES[namespace] + name
        kind, function = REGISTRY[spelling], getattr(importer, name)
        if not _is_built_in(kind) or function is not getattr(sys.modules[f"graphc.{package}"]._internal, spelling):
            continue  # A function written by hand has taken the name.
        if kind in declared:
            parts.append(f"{name} = {declared[kind]}\n")
        else:
            declared[kind] = name
            parts.append(_declaration(name, kind, function, f"_{array}") + "\n")
    return "\n".join(parts)


def generated_files() -> dict[str, str]:
    """The contents of each, by its path in a checkout."""
    files = {"docs/operators.md": manual()}
    for package in "symbol", "ndarray":
        files[f"graphc/{package}/_stubs/__init__.pyi"] = ""
        files |= {f"graphc/{package}/_stubs/{namespace}.pyi": stub(package, namespace) for namespace in PREFIXES}
    return files


if __name__ == "__main__":
    for relative, contents in generated_files().items():
        with write_atomically(Path(__file__).parents[2] / relative) as stream:
            stream.write(contents.encode())
