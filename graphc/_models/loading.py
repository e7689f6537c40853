"""Opening a model of any format."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from graphc._exceptions import BadValueError, MissingFileError
from graphc._models import checkpoints, description, onnx_files, parameters
from graphc._models.model import Model, Path, described
from graphc._network.arrays import listing
from graphc._network.network import PARAMETER_MARK
from graphc.base import MXNetError
from graphc.ndarray import NDArray

_WEIGHT_SUFFIXES = ("weight", "bias", "gamma", "beta", "parameters")


def load(
    path: Path,
    params: Path | None = None,
    *,
    epoch: int | None = None,
    outputs: str | Sequence[str] | None = None,
    mean: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    bgr: bool = False,
    uint8_nhwc: bool = False,
) -> Model:
    """Read an ONNX file, or an MXNet checkpoint by the name of its graph, of its parameters, or by its prefix.

    A checkpoint's parameters are those of `epoch`, by default the last. `params` names another `.params`,
    `.safetensors` or `.npz` file for them; with ONNX, its arrays replace those of the same names.

    `outputs` cuts the model as `Model.cut` does, and the other options are those of `Model.with_preprocessing`.
    """
    path = _file_name("path", path, "graphc.onnx.import_model takes a file's bytes or a ModelProto")
    if params is not None:
        params = _file_name("params", params, "an epoch is given as epoch=, and arrays go to graphc.Model")
    if params is not None and epoch is not None:
        raise BadValueError("params and epoch both say which parameters to read; give one of them.")
    path, weights = _locate(path, params, epoch)
    if is_onnx := _is_onnx(path):
        if epoch is not None:
            raise BadValueError(f"{path} is no MXNet checkpoint, so it has no epochs; leave epoch out.")
        model = described(*onnx_files.read(path, path))
        if weights is not None:
            _replace_parameters(model, weights)
    else:
        symbol, about = checkpoints.read_graph(path)
        if about.outputs and len(about.outputs) != len(symbol):
            raise description.damaged(path)
        prefix = checkpoints.prefix_of(path)
        weights = weights or checkpoints.parameters_for(
            prefix, None if epoch is None else checkpoints.checked_epoch(epoch)
        )
        arrays, metadata = ({}, {}) if weights is None else parameters.read(weights)
        model = described(symbol, arrays, about._replace(metadata={**about.metadata, **metadata}))
        model._origin = checkpoints.Origin.of(path)
    if outputs is not None:
        model = model.cut(outputs)
    if not is_onnx:
        _check_complete(model, path, weights)
    if mean is not None or scale is not None or bgr or uint8_nhwc:
        model = model.with_preprocessing(mean=mean, scale=scale, bgr=bgr, uint8_nhwc=uint8_nhwc)
    return model


def _file_name(what: str, given: object, advice: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{what} must be a file's name, not {type(given).__name__}; {advice}.")
    return os.fsdecode(given)


def _locate(path: str, weights: str | None, epoch: int | None) -> tuple[str, str | None]:
    """The file with the graph, and that of the parameters if the user named one."""
    if weights is not None and not os.path.isfile(weights):
        raise MissingFileError(f"Cannot load {weights}: there is no such file.")
    if not os.path.isfile(path):
        if graph := checkpoints.graph_for(path):
            return graph, weights
        cause = "it is a folder; name the model in it" if os.path.isdir(path) else "there is no such file or checkpoint"
        raise MissingFileError(f"Cannot load {path}: {cause}.")
    stem, suffix = os.path.splitext(path)
    if suffix.lower() not in parameters.SUFFIXES:
        return path, weights
    if weights is not None or epoch is not None:
        raise BadValueError(f"{path} holds parameters; with params or epoch, name the graph or the prefix first.")
    if graph := checkpoints.graph_for(checkpoints.prefix_of(path)) or checkpoints.graph_for(stem):
        return graph, path
    raise MXNetError(
        f"Cannot load {path}: it can hold only parameters, and {checkpoints.prefix_of(path)}-symbol.json is not beside "
        "it; name the graph, and give this file as params."
    )


def _is_onnx(path: str) -> bool:
    """The contents decide where they can. Otherwise the name says whose error explains the file best."""
    with open(path, "rb") as stream:
        start = stream.read(64)
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return path.lower().endswith(".onnx")
    return start.startswith(b"\x08") or not path.lower().endswith(".json")


def _replace_parameters(model: Model, path: str) -> None:
    arrays, metadata = parameters.read(path)
    _check_literals(model, arrays, path)
    found = parameters.for_variables(arrays, model.params)
    if not found:
        raise MXNetError(f"{path} has none of the model's parameters, which are {listing(list(model.params), 4)}.")
    for name, new in found.items():
        old = model.params[name]._tensor.array
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            given = new._tensor.array
            raise MXNetError(f"{name!r} in {path} is {given.dtype} {given.shape}, but must be {old.dtype} {old.shape}.")
    model.params |= found
    model.metadata |= metadata


def _check_literals(model: Model, arrays: Mapping[str, NDArray], path: str) -> None:
    """Some initializers became part of the graph, where a new value would go unnoticed."""
    from graphc._ops.onnx.node import OnnxOperator

    for node in model.symbol._network.nodes:
        operator = node.operator
        if isinstance(operator, OnnxOperator) and operator.op_type == "Literal" and node.name in arrays:
            new, old = arrays[node.name]._tensor.array, operator.attributes["value"]
            if not np.array_equal(new.ravel(), old.ravel(), equal_nan=True):
                raise MXNetError(
                    f"{node.name!r} in {path} differs from the model's, which is a constant of the graph and no "
                    "parameter; change it in the ONNX file."
                )


def _check_complete(model: Model, path: str, weights: str | None) -> None:
    """A weight that the file lacks would pass for an input. One that a layer learns and is named so is none."""
    network, declared = model._network, {info.name for info in model._declared_inputs}
    learned = {node.name for step in network.steps for node in step.node.inputs_in(step.operator.learned)}
    needed = {name for name in learned if name.endswith(_WEIGHT_SUFFIXES)} | set(network.auxiliary_states)
    needed |= {node.name for node in network.nodes if PARAMETER_MARK in node.attrs}
    if missing := [name for name in model._input_names if name in needed and name not in declared]:
        if weights is None:
            raise MissingFileError(
                f"Cannot load {path}: there is no {checkpoints.prefix_of(path)}-NNNN.params beside it; "
                "name the file of its parameters as params."
            )
        raise MXNetError(f"Cannot load {path}: {weights} lacks {listing(missing, 4)}; is it another model's file?")
