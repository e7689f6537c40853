"""Reading graph JSON of every MXNet release."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from graphc._exceptions import open_existing
from graphc._network import onednn
from graphc._network.declarations import declared_dtype, declared_shape
from graphc._network.flow import Flow
from graphc._network.node import SHORT_ANNOTATIONS, Entry, Node, describe_source, stored_form
from graphc._network.subgraph import MOST_NESTING, Subgraph
from graphc._ops import REGISTRY, Operator, OperatorError
from graphc._ops.attributes import as_text
from graphc._ops.operator import ONNX_PREFIX, attributes_of, suggest
from graphc.base import MXNetError

MOST_BYTES = 256 << 20
MOST_NODES = 1_000_000
"""Those of subgraphs count too. ResNet-152 has about 1,300 nodes in 0.3 MB."""

_TOO_LARGE = f"it is larger than the limit of {MOST_BYTES >> 20} MiB for a graph; check that it is the -symbol.json"
_UNVERSIONED = 800
_ATTRIBUTE_KEYS = ("param", "attr", "attrs")  # A later one wins a clash.
_NODE_KEYS = {"op", "name", "inputs", "control_deps", "subgraphs", "backward_source_id", *_ATTRIBUTE_KEYS}
_OTHER_FORMATS = {
    b"\x12\x01\0\0\0\0\0\0": "it is a .params file of arrays; read it with nd.load, and pass the -symbol.json here",
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "it is HTML or XML, probably the error page of a failed download; download it again",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"PK\x03\x04": "it is a zip archive; unpack it first",
}

Link: TypeAlias = tuple[int, int]
"""A node's number in the file, and one of its outputs."""


class _DamagedError(Exception):
    """What is wrong with a file, whose name `from_json` adds."""


class _Record(NamedTuple):
    op: str
    name: str
    attrs: dict[str, str]
    inputs: list[Link]
    subgraphs: list["_Graph"]


class _Graph(NamedTuple):
    records: dict[int, _Record]
    heads: list[Link]


@dataclass
class _File:
    """What all graphs of a file share."""

    source: str
    version: int
    outputs: int = 0
    """Of the nodes made so far. A few bytes can claim many."""


def from_file(path: str | os.PathLike[str]) -> tuple[Entry, ...]:
    with open_existing(path) as stream:
        if os.fstat(stream.fileno()).st_size > MOST_BYTES:
            raise MXNetError(f"Cannot load the graph in {os.fspath(path)}: {_TOO_LARGE}.")
        contents = bytearray()
        while len(contents) <= MOST_BYTES and (chunk := stream.read(1 << 20)):  # A pipe tells no size.
            contents += chunk
    return from_json(bytes(contents), os.fspath(path))


def from_json(contents: str | bytes, source: str) -> tuple[Entry, ...]:
    """The heads of the graph in `contents`. `source` names the file in errors, now and when the graph is used."""
    try:
        if len(contents) > MOST_BYTES:
            raise _DamagedError(_TOO_LARGE)
        raw = _parse(contents)
        _check_limits(raw)
        graph = _graph(raw)
        _check_supported(graph)
        return _build(graph, _File(source, _version(raw)))
    except _DamagedError as error:
        raise MXNetError(f"Cannot load the graph in {source}: {error}.") from None


def _check_limits(raw: dict[str, Any]) -> None:
    """Walk the graphs level by level, before any work is done on a node."""
    level, count = [raw], 0
    for _ in range(MOST_NESTING + 1):
        count += sum(len(graph["nodes"]) for graph in level)
        if count > MOST_NODES:
            raise _DamagedError(f"it has more than the limit of {MOST_NODES:,} nodes; use a loop instead of unrolling")
        level = [inner for graph in level for node in graph["nodes"] for inner in _raw_subgraphs(node)]
    if level:
        raise _DamagedError(f"its subgraphs are nested deeper than the limit of {MOST_NESTING}")


def _raw_subgraphs(node: Any) -> list[dict[str, Any]]:
    graphs = node.get("subgraphs", []) if isinstance(node, dict) else []
    if not isinstance(graphs, list) or not all(
        isinstance(g, dict) and isinstance(g.get("nodes"), list) for g in graphs
    ):
        raise _DamagedError(f'"subgraphs" of node {node.get("name")!r:.80} must be a list of graphs')
    return graphs


def _graph(raw: dict[str, Any]) -> _Graph:
    heads = _links(raw.get("heads"), len(raw["nodes"]), '"heads"')
    if not heads:
        raise _DamagedError('"heads" is empty, so the graph has no output')
    return _Graph(_reachable(raw["nodes"], heads), heads)


def _build(graph: _Graph, file: _File) -> tuple[Entry, ...]:
    outputs: dict[int, list[Entry]] = {}
    restater = onednn.Restater(file.source)
    for number, record in graph.records.items():
        inputs = [_entry(link, outputs, f"node {record.name!r}") for link in record.inputs]
        if restater.handles(record.op, inputs):
            subgraphs = [_build(inner, file) for inner in record.subgraphs]
            outputs[number] = restater.outputs(record.op, record.name, record.attrs, inputs, subgraphs)
        else:
            outputs[number] = _node(record, restater.ordinary(inputs), file).outputs
        file.outputs += len(outputs[number])
        if file.outputs > MOST_NODES:
            raise _DamagedError(f"its nodes have more than the limit of {MOST_NODES:,} outputs in all")
    return tuple(restater.ordinary([_entry(link, outputs, '"heads"') for link in graph.heads]))


def _parse(contents: str | bytes) -> dict[str, Any]:
    try:
        # Given bytes, json finds the encoding: UTF-8, 16 or 32, with or without a mark.
        graph = json.loads(contents.removeprefix("\ufeff") if isinstance(contents, str) else contents)
    except RecursionError:
        raise _DamagedError("its nesting is too deep for a graph file") from None
    except ValueError as error:
        raise _DamagedError(_diagnose(contents, error)) from None
    if not isinstance(graph, dict) or not isinstance(graph.get("nodes"), list):
        raise _DamagedError('it is JSON, but has no list of "nodes"; pass the -symbol.json that Symbol.save wrote')
    return graph


def _diagnose(contents: str | bytes, error: ValueError) -> str:
    start = (contents[:256].encode(errors="replace") if isinstance(contents, str) else contents[:256]).lstrip()
    if not contents.strip():
        return "it is empty; save or download it again"
    for mark, explanation in _OTHER_FORMATS.items():
        if start.startswith(mark):
            return explanation
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start} is not valid {error.encoding}; if it is a graph file, save it as UTF-8"
    if isinstance(error, json.JSONDecodeError) and error.doc.lstrip().startswith("{"):
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            return f"it is truncated at line {error.lineno}; save or download it again"
        return f"its JSON is broken at line {error.lineno}, column {error.colno} ({error.msg}); repair it there"
    return f"it is not graph JSON ({error}); load_json takes a graph's text, and load a file's name"


def _version(graph: dict[str, Any]) -> int:
    match graph.get("attrs", {}):
        case {"mxnet_version": [_, int(version)]}:
            return version
        case dict(attrs) if "mxnet_version" not in attrs:
            return _UNVERSIONED
    raise _DamagedError('"attrs" must look like {"mxnet_version": ["int", 10901]}')


def _links(entries: Any, node_count: int, owner: str) -> list[Link]:
    if not isinstance(entries, list):
        raise _DamagedError(f"{owner} must be a list of [node, output] entries")
    for entry in entries:
        if not (isinstance(entry, list) and len(entry) in (2, 3) and all(type(n) is int for n in entry)):
            raise _DamagedError(f"{owner} holds {entry!r:.60}, which is no [node, output] entry")
        if not 0 <= entry[0] < node_count:
            raise _DamagedError(f"{owner} refers to node {entry[0]}, which is out of range for {node_count} nodes")
    return [(entry[0], entry[1]) for entry in entries]


def _record(raw_nodes: list[Any], number: int) -> _Record:
    raw = raw_nodes[number]
    if not (isinstance(raw, dict) and isinstance(raw.get("op"), str) and isinstance(raw.get("name"), str)):
        raise _DamagedError(f'node {number} needs an "op" and a "name", both strings')
    if unknown := raw.keys() - _NODE_KEYS:  # A misspelt "attrs" would silently give every attribute its default.
        key = min(unknown)
        raise _DamagedError(f"node {raw['name']!r} has the unknown key {key!r:.60}{suggest(key, _NODE_KEYS)}")
    attrs: dict[str, str] = {}
    for key in _ATTRIBUTE_KEYS:
        group = raw.get(key, {})
        if not isinstance(group, dict) or not all(isinstance(value, str | int | float) for value in group.values()):
            raise _DamagedError(f'"{key}" of node {raw["name"]!r} must map names to strings')
        attrs |= {name: as_text(value) for name, value in group.items()}
    inputs = _links(raw.get("inputs"), len(raw_nodes), f'"inputs" of node {raw["name"]!r}')
    return _Record(raw["op"], raw["name"], attrs, inputs, [*map(_graph, _raw_subgraphs(raw))])


def _reachable(raw_nodes: list[Any], heads: list[Link]) -> dict[int, _Record]:
    """The nodes that the heads depend on, inputs first, whatever their order in the file."""
    done: dict[int, _Record] = {}
    path: dict[int, _Record] = {}  # The nodes being visited, from a head down.
    pending: list[Iterator[Link]] = [iter(heads)]
    while pending:
        for number, _ in pending[-1]:
            if number in path:
                raise _DamagedError(f"it has a cycle, for node {path[number].name!r} depends on its own output")
            if number not in done:
                path[number] = _record(raw_nodes, number)
                pending.append(iter(path[number].inputs))
                break
        else:
            pending.pop()
            if path:
                done.update([path.popitem()])
    return done


def _operators_in(graph: _Graph) -> Iterator[str]:
    for record in graph.records.values():
        yield record.op
        for inner in record.subgraphs:
            yield from _operators_in(inner)


def _check_supported(graph: _Graph) -> None:
    used = (op for op in _operators_in(graph) if op not in onednn.OPERATORS)
    missing = Counter(op for op in used if not (op == "null" or op in REGISTRY or op.startswith(ONNX_PREFIX)))
    if missing:
        listed = ", ".join(f"{op!r:.80} ({count} node{'s' * (count > 1)})" for op, count in sorted(missing.items()))
        raise _DamagedError(f"graphc does not support these operators: {listed}. docs/operators.md lists those it has")


def _entry(link: Link, outputs: dict[int, list[Entry]], owner: str) -> Entry:
    entries, output = outputs[link[0]], link[1]
    if not 0 <= output < len(entries):
        raise _DamagedError(f"{owner} refers to output {output} of {entries[0].node.name!r}, which has {len(entries)}")
    return entries[output]


def _node(record: _Record, inputs: list[Entry], file: _File) -> Node:
    """Build a node, bringing what older releases wrote up to date."""
    attrs, version, source = stored_form(record.attrs), file.version, file.source
    if record.op == "null":
        return _variable(record, attrs, source)
    for_inputs = {key: attrs.pop(key) for key in list(attrs) if key.endswith(SHORT_ANNOTATIONS)}
    if version < 905 and record.op in ("argmax", "argmin") and attrs.get("axis") == "-1":
        del attrs["axis"]  # It meant the flattened array.
    operator = _operator(record, attrs, file)
    slots = operator.slots[: operator.input_count]
    if version < 900:  # Auxiliary states were no inputs yet.
        for slot in slots[len(inputs) :]:
            if slot in operator.auxiliary:
                state = _Record("null", f"{record.name}_{slot}", {}, [], [])
                inputs.append(Entry(_variable(state, dict(attrs), source), 0))
    node = Node(operator, record.name, attrs, tuple(inputs), source)
    if len(inputs) != len(slots):
        raise node.error(f"it has {len(inputs)} inputs, but needs {len(slots)}: {', '.join(slots[:12])}")
    node.check_states()
    for key, text in for_inputs.items():
        _annotate_input(node, key, text)
    if version < 904:
        node.set_default_initializers()
    return node


def _variable(record: _Record, attrs: dict[str, str], source: str) -> Node:
    node = Node(None, record.name, attrs, (), source)
    try:
        if record.inputs or record.subgraphs:
            raise OperatorError("it has inputs or subgraphs, which only an operator may have")
        declared_shape(node)
        declared_dtype(node)
    except OperatorError as error:
        raise node.error(error) from None
    return node


def _operator(record: _Record, attrs: dict[str, str], file: _File) -> Operator:
    if record.op.startswith(ONNX_PREFIX):
        return _onnx_operator(record, attrs, file.source)
    kind, count = REGISTRY[record.op], str(len(record.inputs))
    if kind.variadic and "num_args" in attributes_of(kind) and attrs.setdefault("num_args", count).strip() != count:
        raise _DamagedError(f"node {record.name!r} has {count} inputs, but its num_args differs")
    try:
        if issubclass(kind, Flow):
            return kind.holding([Subgraph(_build(inner, file)) for inner in record.subgraphs], attrs)
        if record.subgraphs:
            raise OperatorError("it has subgraphs, which only a loop or a branch may have")
        return kind.parse(attrs)
    except OperatorError as error:
        raise OperatorError(f"{kind.name} {record.name!r}: {error}.\n  {describe_source(file.source)}") from None


def _onnx_operator(record: _Record, attrs: dict[str, str], source: str) -> Operator:
    from graphc._ops.onnx.node import OnnxOperator  # Most graphs have none.

    try:
        return OnnxOperator.stored(record.op, attrs)
    except OperatorError as error:
        raise OperatorError(f"{record.op} {record.name!r}: {error}.\n  {describe_source(source)}") from None


def _annotate_input(node: Node, key: str, text: str) -> None:
    """Move an attribute such as `weight_lr_mult` to the variable in that slot. With none there, keep it as a note."""
    annotation = next(short for short in SHORT_ANNOTATIONS if key.endswith(short))
    match node.inputs_in([key.removesuffix(f"_{annotation}")]):
        case [Node(operator=None) as variable]:
            variable.attrs[f"__{annotation}__"] = text
        case _:
            node.attrs[f"__{key}__"] = text
