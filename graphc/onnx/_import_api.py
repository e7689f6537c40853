"""MXNet's functions for reading ONNX models."""

from graphc.ndarray import NDArray
from graphc.onnx import _importer
from graphc.onnx._import_file import ModelSource
from graphc.symbol import Symbol


def import_model(model_file: ModelSource) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Return the symbol, the arguments and the auxiliary states of an ONNX model: a path, its bytes or a ModelProto.

    Inputs and parameters keep their names, and each operator is named after its first output.
    """
    imported = _importer.import_model(model_file)
    return imported.symbol, imported.arg_params, imported.aux_params


def get_model_metadata(model_file: ModelSource) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The (name, shape) pairs of a model, under "input_tensor_data" and "output_tensor_data". An open extent is 0."""
    groups = zip(("input_tensor_data", "output_tensor_data"), _importer.read_interface(model_file), strict=True)
    return {
        key: [(name, tuple(n if isinstance(n, int) else 0 for n in info.shape or ())) for name, info in group.items()]
        for key, group in groups
    }
