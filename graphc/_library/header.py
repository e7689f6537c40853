"""The C header of a library: a comment on this model, and then the declarations that all have."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from graphc._library.assembly import Interface
from graphc._library.c_text import in_comment, string
from graphc._library.linking import NATIVE
from graphc._library.tracing import Port


def header_text(name: str, interface: Interface, facts: Sequence[str], *, for_gpu: bool, mxpred: bool) -> str:
    parts = ["api.h", *["gpu.h"] * for_gpu, *["training.h"] * bool(interface.variables), *["predict.h"] * mxpred]
    declarations = "\n".join((NATIVE / part).read_text().replace("MODEL_", f"{name}_") for part in parts)
    lines = [line for fact in facts for line in textwrap.wrap(fact, 114)]
    for title, ports in ("Inputs", interface.inputs), ("Labels", interface.labels), ("Outputs", interface.outputs):
        lines += ["", f"{title}:", *_listed(ports)] if ports else []
    if any(None in port.shape for port in interface.outputs):
        lines.append(f"{name}_output_shape gives the sizes that are marked with a question mark.")
    lines += ["", *(f"    {line}" for line in _example(name, interface))]
    comment = "\n".join(f" * {in_comment(line)}".rstrip() for line in lines).removeprefix(" *")
    return (
        f"/*{comment}\n */\n\n#ifndef GRAPHC_MODEL_{name}\n#define GRAPHC_MODEL_{name}\n\n"
        + "#include <stdbool.h>\n" * mxpred
        + (NATIVE / "types.h").read_text()
        + f'\n#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{declarations}\n#ifdef __cplusplus\n}}\n#endif\n\n#endif\n'
    )


def _listed(ports: Iterable[Port]) -> list[str]:
    return [
        f"  {position}  {name}: {dtype} ({', '.join('?' if n is None else str(n) for n in shape)})"
        for position, (name, shape, dtype) in enumerate(ports)
    ]


def _example(name: str, interface: Interface) -> list[str]:
    lines = [f"const graphc_model *about = {name}_describe();", "graphc_options options = GRAPHC_DEFAULT_OPTIONS;"]
    if interface.dimensions:
        largest = ", ".join(f"{{{string(key)}, {size}}}" for key, size in interface.typical.items())
        lines.append(f"const graphc_size largest[] = {{{largest}}};")
        lines.append(f"options.largest = largest, options.largest_count = {len(interface.dimensions)};")
    lines += [f"{name}_context *context;", "graphc_error error;"]
    lines.append(f"if ({name}_create(&options, &context, &error)) puts(error.message);")
    for role, data, ports in ("inputs", "x", interface.inputs), ("outputs", "y", interface.outputs):
        lines.append(f"graphc_tensor {role}[{max(len(ports), 1)}];")
        for i, port in enumerate(ports[:8]):
            shape = "NULL" if all(isinstance(n, int) for n in port.shape) else f"{data}{i}_shape"
            lines.append(f"{role}[{i}] = graphc_tensor_for(&about->{role}[{i}], {data}{i}, {shape});")
    counted = f"inputs, {len(interface.inputs)}, outputs, {len(interface.outputs)}"
    return [*lines, f"if ({name}_run(context, {counted}, &error)) puts(error.message);", f"{name}_destroy(context);"]
