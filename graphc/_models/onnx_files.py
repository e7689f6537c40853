"""Models to and from ONNX files. The importer and the exporter are slow to load, so each is loaded on first use."""

from collections.abc import Mapping
from typing import Any

from graphc._exceptions import BadValueError
from graphc._models import description
from graphc._models.description import Description
from graphc._models.interface import TensorInfo
from graphc.ndarray import NDArray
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
    from graphc.onnx import _export

    shapes = {}
    for name, shape, _ in about.inputs:
        if shape is None:
            raise BadValueError(
                f"ONNX needs the shape of {name!r}; give shapes, as in {{{name!r}: ('N', 3, 224, 224)}}."
            )
        shapes[name] = tuple(f"{name}_{axis}" if n is None else n for axis, n in enumerate(shape))
    dtypes = {name: dtype for name, _, dtype in about.inputs}
    texts = description.to_texts(Description(about.metadata))
    _export.write(_export.export(symbol, params, shapes, dtypes, opset, texts), path)
