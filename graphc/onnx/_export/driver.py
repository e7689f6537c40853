"""From a Symbol and its parameters to an ONNX model."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

import graphc
from graphc._exceptions import BadValueError
from graphc._ir import Shape, Value, prim
from graphc._network import arrays, inference
from graphc._network.declarations import declared_dimensions
from graphc._network.lowering import lower_steps
from graphc._network.network import Network
from graphc._ops import OperatorError
from graphc._ops.slots import complete
from graphc.base import MXNetError
from graphc.onnx._export import document, guards
from graphc.onnx._export.builder import extent_of
from graphc.onnx._export.constants import Constants
from graphc.onnx._export.primitives import Target
from graphc.onnx._export.tracing import Exporting
from graphc.onnx._export.writer import Writer
from graphc.symbol import Symbol
from graphc_runtime.extents import Dimension

Declared: TypeAlias = Mapping[str, tuple[int | str, ...]]

OLDEST_OPSET, DEFAULT_OPSET = 11, 18
_TRIAL_SIZES = (224, 32), (24, 8), (4, 2), (1024, 128)
"""Named axes are traced at a typical size that the graph must accept. Each pair is a size, and the step to the next."""


class _Traced(NamedTuple):
    context: Exporting
    constants: Constants
    variables: dict[str, Value]
    values: dict[int, Value]


def export(
    symbol: Symbol,
    params: Mapping[str, NDArray[Any]],
    shapes: Mapping[str, Sequence[int | str | None]],
    dtypes: Mapping[str, Any] | None = None,
    opset: int | None = None,
    metadata: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
) -> onnx.ModelProto:
    """The graph in inference mode. In `shapes` a string names an axis that varies, and None is one without a name."""
    network, opset = symbol._network, _checked_opset(_default_opset(symbol) if opset is None else opset)
    declared = _declared(network, params, shapes)
    stored = {name: np.asarray(params[name]) for name in network.variables if name in params and name not in declared}
    types = {name: np.dtype(dtype) for name, dtype in (dtypes or {}).items() if name in network.variables}
    traced = _traced_at_some_size(network, stored, declared, types, opset)

    labels = labels_of(network)
    axes: dict[Dimension, Value] = {}
    for name in sorted(declared, key=lambda name: name in labels):
        for axis, n in enumerate(traced.variables[name].shape):
            if isinstance(n, Dimension):
                axes.setdefault(n, extent_of(traced.variables[name], axis))
    names = {x: network.entries[tensor].name for tensor, x in reversed(traced.values.items())}
    writer = Writer(Target(opset, axes), traced.constants, names)
    for tensor, name in zip(network.outputs, outputs or symbol.list_outputs(), strict=True):
        writer.add_output(traced.values[tensor], name)
    live = writer.main.prune()
    _check_expressible([call for tensor, call in writer.refused.items() if tensor in live], traced.context.titles)

    read = [name for name, x in traced.variables.items() if writer.variables.get(x) in live]
    if missing := [name for name in read if name not in declared and name in network.parameters]:
        raise BadValueError(f"The parameters lack {arrays.listing(missing)}; give an array for each, or a shape.")
    for name in dict.fromkeys([*(name for name in declared if name in read or name not in labels), *read]):
        writer.main.inputs.append((writer.tensor(traced.variables[name]), traced.variables[name]))

    used = {node.domain for node in writer.main.all_nodes()}
    model = _empty_model(opset, {domain: n for domain, n in traced.context.domains.items() if domain in used})
    onnx.helper.set_model_props(model, dict(metadata or {}))
    model.graph.name = symbol.name or "graph"
    document.fill(model.graph, writer.main)
    return model


def _default_opset(symbol: Symbol) -> int:
    """The default opset: ours, or that of an imported graph, whose operators are then written back as they came."""
    imported: list[Any] = [step.operator for step in symbol._network.steps if step.operator.is_traced]
    return max((max(op.opset, OLDEST_OPSET) for op in imported if not op.domain), default=DEFAULT_OPSET)


def _checked_opset(opset: int) -> int:
    newest = onnx.defs.onnx_opset_version()
    if not isinstance(opset, int | np.integer) or not OLDEST_OPSET <= opset <= newest:
        raise BadValueError(f"The opset is {opset!r}; use a whole number from {OLDEST_OPSET} to {newest}.")
    return int(opset)


def _empty_model(opset: int, domains: Mapping[str, int]) -> onnx.ModelProto:
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in {"": opset, **domains}.items()]
    return onnx.ModelProto(
        ir_version=onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True),
        opset_import=imports,
        producer_name="graphc",
        producer_version=graphc.__version__,
    )


def labels_of(network: Network) -> set[str]:
    """The variables that only loss heads read, as their labels."""

    def is_label(tensor: int) -> bool:
        steps = [network.steps[number] for number in network.steps_around[tensor]]
        return bool(steps) and all(step.operator.is_loss and step.tensors[0] != tensor for step in steps)

    return {name for name, tensor in network.variables.items() if is_label(tensor)}


def _declared(network: Network, params: Mapping[str, Any], shapes: Mapping[str, Sequence[Any]]) -> Declared:
    """The inputs' shapes as the caller gives them, or else as an imported graph declares them."""
    for name in shapes:
        if name not in network.variables:
            inputs = [name for name in network.variables if name not in params]
            raise BadValueError(arrays.unknown_name(name, "input", inputs))
    given = dict(shapes)
    for node in network.nodes:
        is_open = node.operator is None and node.name not in params and node.name not in given
        if is_open and (dims := declared_dimensions(node)) is not None:
            given[node.name] = dims
    return {name: _checked_shape(name, shape) for name, shape in given.items()}


def _checked_shape(name: str, shape: Any) -> tuple[int | str, ...]:
    try:
        if isinstance(shape, str):
            raise TypeError
        dims = [f"{name}_dim{axis}" if n is None else n for axis, n in enumerate(shape)]
        checked = tuple(n if isinstance(n, str) else operator.index(n) for n in dims)
        if all(n != "" if isinstance(n, str) else n >= 0 for n in checked):
            return checked
    except TypeError:
        pass
    raise BadValueError(
        f"The shape of {name!r} is {shape!r}; give a tuple of sizes and names, like ('N', 3, 224, 224)."
    )


def _trials(declared: Declared) -> Iterator[dict[str, Shape]]:
    """Distinct sizes come first, so that axes are taken to be equal only where the graph needs that."""
    names = dict.fromkeys(n for shape in declared.values() for n in shape if isinstance(n, str))
    spreads = [(size, step * spread) for spread in (1, 0) for size, step in _TRIAL_SIZES]
    for sizes in dict.fromkeys(tuple(size + i * step for i in range(len(names))) for size, step in spreads):
        axes = {name: Dimension(name, size) for name, size in zip(names, sizes, strict=True)}
        yield {name: tuple(axes[n] if isinstance(n, str) else n for n in shape) for name, shape in declared.items()}


def _traced_at_some_size(
    network: Network, params: Mapping[str, NDArray[Any]], declared: Declared, dtypes: Mapping[str, Any], opset: int
) -> _Traced:
    failures = []
    for shapes in _trials(declared):
        shapes |= {name: array.shape for name, array in params.items()}
        try:
            return _traced(network, params, shapes, dtypes, opset)
        except OperatorError as error:
            failures.append((error, shapes))
    first, shapes = failures[0]
    names = list(dict.fromkeys(n for shape in declared.values() for n in shape if isinstance(n, str)))
    if not names or not any(name in str(first) for name in names):
        raise first
    advice = f"The export lets {arrays.listing(names)} vary; give a number for an axis that the graph fixes."
    raise OperatorError("\n  ".join([str(first), *guards.merges(network, shapes), advice]))


def _traced(
    network: Network,
    params: Mapping[str, NDArray[Any]],
    shapes: Mapping[str, Shape],
    dtypes: Mapping[str, Any],
    opset: int,
) -> _Traced:
    given = {**dtypes, **{name: array.dtype for name, array in params.items()}}
    types = inference.infer_types(network, given, default=np.dtype(np.float32))
    found = dict(shapes)
    if lacking := [name for name in network.variables if name not in shapes]:
        typed = {name: types[tensor] for name, tensor in network.variables.items()}
        inferred = inference.survey(network, shapes, typed).shapes
        found |= {name: dims for name in lacking if complete(dims := inferred[network.variables[name]])}
        if undecided := [name for name in lacking if name not in found]:
            raise MXNetError(f"The shapes of {arrays.listing(undecided)} are unknown; give the shape of each input.")
    variables = {name: prim.placeholder(name, found[name], np.dtype(types[i])) for name, i in network.variables.items()}
    constants = Constants({variables[name]: array for name, array in params.items()})
    context = Exporting(network, opset, constants)
    return _Traced(context, constants, variables, lower_steps(network, variables, context))


def _check_expressible(calls: Sequence[Value], titles: Mapping[str, str]) -> None:
    layers: dict[str, dict[str, None]] = {}
    places = {name: place for place, name in enumerate(titles)}
    for call in sorted(calls, key=lambda call: places.get(call.origin, 0)):
        layers.setdefault(titles.get(call.origin, call.attrs.name), {})[call.origin] = None
    if layers:
        listed = "; ".join(f"{title} (in {arrays.listing(list(names), 3)})" for title, names in layers.items())
        raise OperatorError(
            f"These operators cannot be exported to ONNX: {listed}. "
            "Cut the graph before them, or give each a converter with mx.onnx.register_converter."
        )
