"""Gluon's blocks as graphs, and back."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from graphc import initializer
from graphc._exceptions import BadValueError
from graphc._models.description import Description
from graphc._models.interface import TensorInfo
from graphc._models.model import Model, described
from graphc._network.node import Entry
from graphc._network.precision import without_casts
from graphc.context import Context
from graphc.gluon import HybridBlock, SymbolBlock
from graphc.gluon._hybrid import Trace
from graphc.gluon._structure import regroup
from graphc.symbol import Symbol, var


def trace_of(block: HybridBlock) -> Trace:
    if block._latest is not None:
        return block._latest
    try:
        return block._trace(block._inputs if isinstance(block, SymbolBlock) else [var("data")])[0]
    except TypeError as error:
        raise BadValueError(
            f"The {type(block).__name__} does not take one input ({error}); call hybridize(), and run it once."
        ) from error


def float_symbol(trace: Trace) -> Symbol:
    """Without the casts of mixed precision, as `export` writes it."""
    return Symbol(without_casts(trace.symbol._network).heads)


def trace_for(block: HybridBlock, arrays: Sequence[Any]) -> None:
    """Trace it, and finish its initialization. Arrays that it does not take, such as labels, may follow its inputs."""
    if isinstance(block, SymbolBlock):
        most = len(block._inputs)
    else:
        taken = list(inspect.signature(block.hybrid_forward).parameters.values())[1:]
        count = sum(x.kind == x.POSITIONAL_OR_KEYWORD and x.name not in block._reg_params for x in taken)
        most = len(arrays) if any(x.kind == x.VAR_POSITIONAL for x in taken) else count
    block.optimize_for(*arrays[:most])


def as_model(model: Any) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, HybridBlock):
        raise TypeError(
            f"Give a Model or a HybridBlock, not a {type(model).__name__}; make one with graphc.load, or with "
            "graphc.Model(symbol, arg_params | aux_params)."
        )
    trace = trace_of(model)
    params = {name: parameter._reduce() for name, parameter in trace.parameters.items()}
    inputs = tuple(TensorInfo(str(variable.name), None, None) for variable in trace.inputs)
    return described(float_symbol(trace), params, Description({}, inputs))


def _like(trace: Trace, symbol: Symbol, params: Any = None) -> SymbolBlock:
    return SymbolBlock(regroup(list(symbol), trace.output_form), list(trace.inputs), params)


def block_sharing(block: HybridBlock, heads: Sequence[Entry], states: Mapping[str, Any]) -> SymbolBlock:
    """A block for another graph, with the parameters of `block` and some new ones that start as zeros."""
    trace = trace_of(block)
    new = _like(trace, Symbol(tuple(heads)), block.collect_params())
    started = [x for x in trace.parameters.values() if x._data is not None or x._deferred_init]
    for name, state in states.items():
        parameter = new.params[name]
        parameter.shape, parameter.init = state.shape, initializer.Zero()
        if started:
            parameter.initialize(ctx=started[0].list_ctx())
    return new


def block_of(model: Model, like: HybridBlock, ctx: Context) -> SymbolBlock:
    """A block for inference with a model that was made from `like`."""
    new = _like(trace_of(like), model.symbol)
    new.params.setattr("grad_req", "null")
    new.params.load_dict(model.params, ctx, cast_dtype=True, dtype_source="saved")
    return new
