"""ONNX Runtime's way of running a model, so that a server switches by one import."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._models import compile, description, onnx_files
from graphc._models.description import Description
from graphc._models.feeds import as_array
from graphc._models.interface import TensorInfo
from graphc._models.model import described

_PROVIDER = "CPUExecutionProvider"
_ONNX_NAMES = {"float32": "float", "float64": "double"}


class NodeArg(NamedTuple):
    """An input or an output. `type` is like "tensor(float)"; `shape` has numbers, names, and None where it is open."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX model, given as a path or as bytes, with the methods of `onnxruntime.InferenceSession`.

    Any number of threads may call `run`. Of `sess_options`, `intra_op_num_threads` bounds the threads; its other
    settings and the providers' options steer ONNX Runtime's own machinery, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        wanted = [provider if isinstance(provider, str) else provider[0] for provider in providers or ()]
        if wanted and _PROVIDER not in wanted:
            warnings.warn(f"None of the providers {wanted} is available, so the model runs on the CPU.", stacklevel=2)
        source = "the model" if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model = model = described(*onnx_files.read(path_or_bytes, source))
        self._compiled = compile(model, threads=getattr(sess_options, "intra_op_num_threads", None) or None)
        self._inputs = {info.name: info for info in self._compiled.inputs}

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that are no initializers, in the file's order."""
        return list(map(_node_arg, self._inputs.values()))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self._model.outputs))

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_modelmeta(self) -> ModelMetadata:
        """Its `custom_metadata_map` has the file's `metadata_props`."""
        return ModelMetadata(description.to_texts(Description(self._model.metadata)))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Array[Any]]:
        """Return those outputs, or with None all. As in ONNX Runtime, an input must be as the file declares it."""
        if isinstance(output_names, str) or not isinstance(input_feed, Mapping):
            raise TypeError("run takes a list of output names or None, and then a dict of the inputs by name.")
        if getattr(run_options, "terminate", False):
            raise UnsupportedError("run_options.terminate is set, and a run cannot be terminated; leave it unset.")
        feeds = dict(input_feed)
        for name in feeds.keys() & self._inputs.keys():
            feeds[name] = _checked(self._inputs[name], feeds[name])
        outputs = self._compiled(feeds)
        return [outputs[name] for name in output_names] if output_names else list(outputs)


def _checked(info: TensorInfo, value: Any) -> Array[Any]:
    name, shape, dtype = info
    array = as_array(name, value)
    if isinstance(value, np.ndarray) and array.dtype != dtype and array.dtype.newbyteorder("=") != dtype:
        raise BadValueError(f"The input {name!r} is {array.dtype}, but must be {dtype}; convert it with astype.")
    if shape is not None and shape != array.shape:
        fixed = (n != wanted for n, wanted in zip(array.shape, shape, strict=False) if isinstance(wanted, int))
        if len(shape) != array.ndim or any(fixed):
            raise BadValueError(f"The input {name!r} has the shape {array.shape}, but must have {shape}.")
    return array


def _node_arg(info: TensorInfo) -> NodeArg:
    element = "undefined" if info.dtype is None else _ONNX_NAMES.get(info.dtype.name, info.dtype.name)
    return NodeArg(info.name, f"tensor({element})", list(info.shape or ()))
