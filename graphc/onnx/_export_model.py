"""MXNet's entry point for export."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphc import ndarray, symbol
from graphc._exceptions import BadValueError
from graphc._network.arrays import listing
from graphc.ndarray._format import without_role
from graphc.symbol import Symbol

_Shapes = Sequence[Sequence[int | str | None]] | Mapping[str, Sequence[int | str | None]]


def export_model(
    sym: Symbol | str | os.PathLike[str],
    params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | os.PathLike[str],
    in_shapes: _Shapes | None = None,
    in_types: Any = np.float32,
    onnx_file_path: str | os.PathLike[str] = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: _Shapes | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: _Shapes | None = None,
    *,
    opset_version: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> str | os.PathLike[str]:
    """Write a graph and its parameters as an ONNX model, and return `onnx_file_path`.

    `sym` and `params` are objects or files. `params` is a dict, whose keys may start with "arg:" or "aux:", or the pair
    of arguments and auxiliary states. `in_shapes` has a shape for each input, in the order of `sym.list_inputs()` or by
    name; a label that only a loss head reads needs none. `in_types` is one dtype, or one for each input. A string in a
    shape names an axis that varies. With `dynamic`, the shapes are `dynamic_input_shapes`, where None varies too.
    `run_shape_inference` stores the shapes of inner tensors. `input_type` and `input_shape` are the older names.
    """
    import onnx

    from graphc.onnx._export import export, write
    from graphc.onnx._export.driver import labels_of

    graph = sym if isinstance(sym, Symbol) else symbol.load(sym)
    arrays = _arrays(params)
    if dynamic and dynamic_input_shapes is None:
        raise BadValueError("dynamic=True needs dynamic_input_shapes, such as [(None, 3, 224, 224)].")
    given = dynamic_input_shapes if dynamic else in_shapes if input_shape is None else input_shape
    inputs = [name for name in graph._network.variables if name not in arrays]
    if not isinstance(given, Mapping) and len(given or ()) != len(inputs):
        inputs = [name for name in inputs if name not in labels_of(graph._network)]
    shapes = {} if given is None else _by_name("shapes", given, inputs)
    types = in_types if input_type is None else input_type
    names = list(shapes) or inputs
    dtypes = (
        _by_name("dtypes", types, names) if isinstance(types, list | tuple | Mapping) else dict.fromkeys(names, types)
    )
    if types is np.float32:  # The default gives way to what the graph declares.
        dtypes = {name: None if _declares_dtype(graph, name) else types for name in names}
    known = {name: dtype for name, dtype in dtypes.items() if dtype is not None}

    model = export(graph, arrays, shapes, known, opset_version, metadata)
    if run_shape_inference:
        model = onnx.shape_inference.infer_shapes(model)
    write(model, onnx_file_path)
    if verbose:
        logging.getLogger(__name__).info("Wrote %d ONNX nodes to %s", len(model.graph.node), onnx_file_path)
    return onnx_file_path


def _declares_dtype(graph: Symbol, name: str) -> bool:
    network = graph._network
    return name in network.variables and "__dtype__" in network.entries[network.variables[name]].node.attrs


def _by_name(what: str, given: Sequence[Any] | Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if len(given) != len(names):
        raise BadValueError(
            f"There are {len(given)} input {what}, but the parameters leave {len(names)} inputs: {listing(names)}. "
            "Give a list with one for each, or a dict by name."
        )
    return dict(zip(names, given, strict=True))


def _arrays(params: Any) -> dict[str, Any]:
    loaded = ndarray.load(params) if isinstance(params, str | os.PathLike) else params
    groups = loaded if isinstance(loaded, list | tuple) else [loaded]
    if not all(isinstance(group, Mapping) for group in groups):
        raise BadValueError(
            "The parameters need names; give a dict of arrays, or a .params file that was saved from one."
        )
    return {
        without_role(name): array.asnumpy() if hasattr(array, "asnumpy") else array
        for group in groups
        for name, array in group.items()
    }
