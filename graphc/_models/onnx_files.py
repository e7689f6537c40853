"""Models to and from ONNX files. The importer and the exporter are slow to load, so each is loaded on first use."""

from collections.abc import Mapping
from typing import Any

from graphc._exceptions import BadValueError
from graphc._models import description
from graphc._models.description import Description
from graphc._models.interface import TensorInfo
from graphc.ndarray import NDArray
from graphc.ndarray._dtypes import as_dtype
from graphc.symbol import Symbol


def read(model: Any, source: str) -> tuple[Symbol, dict[str, NDArray], Description]:
    """`model` is a path, a file's contents or a ModelProto, and `source` names it in errors."""
    from graphc.onnx._importer import import_model

    imported = import_model(model)
    inputs, outputs = (
        tuple(TensorInfo(name, declared[name].shape, declared[name].dtype) for name in names)
        for names, declared in ((list(imported.inputs), imported.inputs), (imported.output_names, imported.outputs))
    )
    about = Description(description.from_texts(imported.metadata, source).metadata, inputs, outputs)
    return imported.symbol, imported.arg_params | imported.aux_params, about


def write(path: str, symbol: Symbol, params: Mapping[str, NDArray], about: Description, opset: int | None) -> None:
    from onnx import helper

    from graphc.onnx import _export

    variables, shapes = symbol._network.variables, {}
    for name, shape, _ in about.inputs:
        if name in variables:
            if shape is None:
                example = {name: ("N", 3, 224, 224)}
                raise BadValueError(f"ONNX needs the shape of {name!r}; give shapes, as in {example}.")
            shapes[name] = shape
    arrays = {name: array._tensor.array for name, array in params.items()}
    dtypes = {name: dtype for name, _, dtype in about.inputs}
    texts = description.to_texts(Description(about.metadata))
    model = _export.export(symbol, arrays, shapes, dtypes, opset, texts, [info.name for info in about.outputs] or None)
    for position, (name, shape, dtype) in enumerate(about.inputs):
        if name not in variables:  # Callers of the file that it came from still feed it.
            element = helper.np_dtype_to_tensor_dtype(as_dtype(dtype))
            model.graph.input.insert(position, helper.make_tensor_value_info(name, element, shape))
    _export.write(model, path)
