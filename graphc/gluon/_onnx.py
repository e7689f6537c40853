"""An ONNX model as a block."""

from graphc.gluon._parameter import Contexts
from graphc.gluon._symbol_block import SymbolBlock, variable_of
from graphc.onnx import _importer
from graphc.onnx._import_file import ModelSource


def import_to_gluon(model_file: ModelSource, ctx: Contexts = None) -> SymbolBlock:
    """A block that takes an ONNX model's inputs in order, has its weights on `ctx`, and can be trained."""
    model = _importer.import_model(model_file)
    block = SymbolBlock(model.symbol, [variable_of(model.symbol, name) for name in model.inputs])
    block.params.load_dict(model.arg_params | model.aux_params, ctx, cast_dtype=True, dtype_source="saved")
    return block
