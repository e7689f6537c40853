"""The driver: a model and options go in, and files come out."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import graphc
from graphc._exceptions import BadValueError
from graphc._library import elf, guards, linking, targets, weights
from graphc._library.assembly import Assembly, Interface, ports_of
from graphc._library.checkpoint import known_checkpoint
from graphc._library.header import header_text
from graphc._library.tracing import Source, input_ports, trace_inference
from graphc._library.training import Training
from graphc._library.variants import Search, Sizes, Variant
from graphc._models.interface import TensorInfo
from graphc._models.model import Model, Shapes
from graphc.base import MXNetError
from graphc.optimizer import Optimizer
from graphc_runtime.files import write_atomically
from graphc_runtime.tensor import HUGE_PAGE

MOST_BYTES_INSIDE = 1900 << 20  # Code reaches its data by signed 32-bit offsets.
_WRITE_BYTES = 4 * HUGE_PAGE  # Linux caches a file in huge pages only if it is written in pieces that large.


@dataclass(frozen=True)
class Options:
    """The keywords of `Compiled.export_library`, which explains them."""

    name: str | None = None
    target: str | Sequence[str] = "host"
    threads: int | None = None
    typical: Sizes | Sequence[Sizes] | None = None
    weights: str | os.PathLike[str] | None = None
    glibc: str | None = None
    mxpred: bool = False
    train: bool = False
    optimizer: str | Optimizer | None = None
    optimizer_params: Mapping[str, Any] | None = None
    loss: str | None = None
    freeze: Collection[str] = ()
    label_shapes: Shapes | None = None


class Exported(NamedTuple):
    library: Path
    header: Path
    weights: Path | None
    name: str
    interface: Interface
    targets: list[str]
    limits: list[str]
    """What the free sizes must meet."""
    glibc: str | None
    """The oldest that it loads with. An archive needs the one that it is linked against."""
    linker: str
    weight_bytes: int


Check = Callable[[Path, Path | None, Interface, Sequence[str]], None]
"""It gets a shared library, its file of weights and the names of its levels, before any file is replaced."""


def export(
    model: Model,
    inputs: Sequence[TensorInfo],
    path: str | os.PathLike[str],
    options: Options,
    check: Check | None = None,
) -> Exported:
    library, header, weights_file = _destinations(Path(path), options.weights)
    name, is_archive = _checked_name(options.name, library), library.suffix == ".a"
    levels, glibc = targets.levels_for(options.target, options.threads), linking.glibc_version(options.glibc)
    names, toolchain = [level.name for level in levels], linking.find_toolchain(levels[0].architecture, glibc)
    for_gpu = levels[0].capability > 0

    read = [info for info in inputs if info.name in model._network.variables]
    unread = [info.name for info in inputs if info not in read] + model._labels
    assembly, interface, limits = _assemble(model, read, levels, options)
    stored = assembly.weights
    if weights_file is None and stored.size > MOST_BYTES_INSIDE:
        raise BadValueError(f"{stored.size:,} bytes of weights are too many for one library; name a file as weights.")
    total = weights.checksum(stored.chunks) if weights_file else 0
    outside = (weights_file.name, total) if weights_file else None
    about = {"graphc": graphc.__version__, "targets": names, "limits": limits}
    description = json.dumps(about | {"unread": unread, "metadata": model.metadata})
    checkpoint = known_checkpoint(assembly.tables, model, unread) if options.mxpred else "0"

    with tempfile.TemporaryDirectory(prefix="graphc-library-") as folder:
        build = linking.Build(Path(folder), name, toolchain, for_gpu=for_gpu)
        build.add_runtime(training=options.train, mxpred=options.mxpred)
        build.add_tables(assembly.source_text(interface, description, outside, checkpoint))
        for code, number in assembly.kernels.items():
            build.add_kernel(number, code.contents)
        drafts = {}
        if weights_file is None:
            build.add_data("weights", stored.size, stored.chunks)
        else:
            drafts[weights_file] = _written(build.folder / "weights", [stored.file_header(total), *stored.chunks])
        shared = build.shared_library(library.name)  # For an archive too: it shows that no symbol is missing.
        needed = _needed_glibc(shared, glibc, toolchain)
        if check is not None:
            check(shared, weights_file and drafts[weights_file], interface, names)
        exported = Exported(
            *(library, header, weights_file, name, interface, names, limits),
            *(None if is_archive else needed, toolchain.name, stored.size),
        )
        text = header_text(name, interface, _facts(exported, for_gpu), for_gpu=for_gpu, mxpred=options.mxpred)
        drafts[header] = _written(build.folder / "header", [text.encode()])
        _install(drafts | {library: build.archive() if is_archive else shared})
    return exported


def _assemble(
    model: Model, inputs: Sequence[TensorInfo], levels: Sequence[targets.Level], options: Options
) -> tuple[Assembly, Interface, list[str]]:
    ports, typical = input_ports(inputs), options.typical or []
    arrays = {name: x._tensor.array for name, x in model._arrays().items()}
    source, training = Source(ports, arrays, frozenset(arrays)), None
    settings = options.optimizer_params, options.loss, options.freeze, options.label_shapes
    if options.train:
        training = Training(model, ports, options.optimizer or "sgd", *settings)
        source = training.source
    elif options.optimizer or any(settings):
        raise BadValueError("optimizer, optimizer_params, loss, freeze and label_shapes need train; add it.")
    runs = Search(partial(trace_inference, source, model._network), ports, _as_list(typical), batch=1)
    steps = training and Search(training.trace, ports, _as_list(typical), batch=32)

    found = [(runs.variants(level.target), steps.variants(level.target) if steps else []) for level in levels]
    assembly = Assembly(source, training.variables if training else {})
    for level, (running, stepping) in zip(levels, found, strict=True):
        assembly.add_level(level, running, stepping)
    outputs = ports_of(model._output_names, [variant for running, _ in found for variant in running])
    labels = ports_of(training.labels, [variant for _, stepping in found for variant in stepping]) if training else []
    return assembly, Interface(runs.typical[0], ports, outputs, labels, assembly.variables), _limits(found[0][0])


def _as_list(typical: Sizes | Sequence[Sizes]) -> Sequence[Sizes]:
    if isinstance(typical, Mapping):
        return [typical]
    if not (isinstance(typical, Sequence) and all(isinstance(sizes, Mapping) for sizes in typical)):
        raise TypeError(f"typical must be a dict such as {{'N': 8}}, or a list of those, not {typical!r:.60}.")
    return typical


def _limits(variants: Sequence[Variant]) -> list[str]:
    """What all the Programs need, without bounds that a tighter one implies."""
    first, *others = (list(guards.in_words(variant.program.guards).values()) for variant in variants)
    shared = [text for text in first if all(text in texts for texts in others)]
    return list({re.sub("[0-9]+$", "", text): text for text in reversed(shared)}.values())[::-1]


def _destinations(library: Path, weights_file: str | os.PathLike[str] | None) -> tuple[Path, Path, Path | None]:
    if not (match := re.fullmatch(r"(.+?)\.(a|so(\.[0-9]+)*)", library.name)):
        raise BadValueError(f"Cannot tell a format from {library}; end it in .so, or in .a for a static archive.")
    files = library, library.with_name(f"{match[1]}.h"), None if weights_file is None else Path(weights_file)
    named = [file for file in files if file is not None]
    if len({file.resolve() for file in named}) < len(named):
        raise BadValueError(f"The weights cannot go to {weights_file}, which is written too; try {match[1]}.weights.")
    for file in named:
        if file.is_dir() or not file.parent.is_dir():
            problem = "it is a folder" if file.is_dir() else f"the folder {file.parent} does not exist"
            raise BadValueError(f"Cannot write {file}: {problem}.")
    return files


def _checked_name(name: str | None, library: Path) -> str:
    if name is None:
        name = "_".join(re.findall("[A-Za-z0-9]+", re.sub(r"^lib|\.(a|so[.0-9]*)$", "", library.name)))
        return name if name[:1].isalpha() else f"model_{name}".rstrip("_")
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)):
        raise BadValueError(f"The name {name!r} cannot start a C function's; use letters, digits and underscores.")
    return name


def _needed_glibc(shared: Path, wanted: tuple[int, ...] | None, toolchain: linking.Toolchain) -> str | None:
    needed = elf.oldest_glibc(shared)
    if needed and wanted and needed[:2] > wanted:
        raise MXNetError(
            f"Linked by {toolchain.name}, the library needs glibc {linking.dotted(needed)}; to aim at "
            f"{linking.dotted(wanted)}, run `pip install '.[ziglang]'` in graphc's clone."
        )
    return linking.dotted(needed) if needed else None


def _facts(exported: Exported, for_gpu: bool) -> list[str]:
    facts = [f"The C API of {exported.library.name}, which graphc {graphc.__version__} compiled."]
    system = f" with glibc {exported.glibc} or later" if exported.glibc else ""
    levels = ", ".join("the CPU that it was compiled on" if name == "host" else name for name in exported.targets)
    facts.append(f"It runs on Linux{system}, and has code for {levels}.")
    facts += ["It needs NVIDIA's driver and a GPU of one of those levels or later."] * for_gpu
    if exported.library.suffix == ".a":
        facts.append(f"Link it with {' '.join(linking.system_flags(for_gpu))}.")
    if exported.weights:
        facts.append(f"It reads its weights from {exported.weights.name}.")
    return facts + [f"It needs {', '.join(exported.limits)}."] * bool(exported.limits)


def _written(path: Path, chunks: Iterable[bytes | memoryview]) -> Path:
    with path.open("wb") as file:
        file.writelines(chunks)
    return path


def _install(drafts: Mapping[Path, Path]) -> None:
    """No file is replaced until all are written. A process that has the old library loaded keeps it."""
    with ExitStack() as files:
        for destination, draft in drafts.items():
            with draft.open("rb") as contents:
                shutil.copyfileobj(contents, file := files.enter_context(write_atomically(destination)), _WRITE_BYTES)
            file.flush()
            if not destination.exists():
                os.fchmod(file.fileno(), draft.stat().st_mode)
