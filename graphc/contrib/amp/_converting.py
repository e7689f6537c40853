"""Converting a float32 network to mixed precision."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._network.declarations import declared_dtype
from graphc._network.precision import with_casts
from graphc._ops.precision import Conditions, Policy
from graphc.base import MXNetError
from graphc.gluon import HybridBlock, SymbolBlock
from graphc.gluon._parameter import Contexts
from graphc.module import BucketingModule
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

Names = Sequence[str] | None


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Names = None,
    data_names: Names = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """`sym` with casts between its operators. Its variables stay float32, and an output may have 16 bits.

    Each list of operators replaces the default one, and the layers in `excluded_sym_names` run in float32.
    `cast_optional_params` declares in 16 bits the parameters that are only read so. Those are the variables outside
    `data_names`, or without it the ones that declare a dtype.
    """
    if not isinstance(sym, Symbol):
        raise TypeError(f"Expected a Symbol, not a {type(sym).__name__}. A Model has with_mixed_precision.")
    if isinstance(excluded_sym_names, str):
        raise TypeError(f"excluded_sym_names takes a list; write [{excluded_sym_names!r}].")
    network, policy = sym._network, Policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    parameters: Collection[str] = ()
    if cast_optional_params and data_names is None:
        parameters = [node.name for node in network.nodes if node.operator is None and "__dtype__" in node.attrs]
    elif cast_optional_params:
        parameters = network.variables.keys() - set(data_names or ())
    return Symbol(with_casts(network, policy, excluded_sym_names or (), parameters))


def convert_model(
    sym: Symbol,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """What `convert_symbol` gives, and new dicts of the parameters in the dtypes that it takes."""
    inputs = sym.list_inputs() if isinstance(sym, Symbol) else []
    data_names = [name for name in inputs if name not in arg_params and name not in aux_params]
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops
    converted = convert_symbol(sym, target_dtype, *lists, excluded_sym_names, data_names, cast_optional_params)
    dtypes = {node.name: declared_dtype(node) for node in converted._network.nodes if node.operator is None}
    args, aux = (
        {name: array.astype(dtypes.get(name) or array.dtype, copy=False) for name, array in params.items()}
        for params in (arg_params, aux_params)
    )
    return converted, args, aux


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Names = None,
    ctx: Contexts = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """A block in mixed precision with copies of the parameters, on `ctx` or else where those are now."""
    if not isinstance(block, HybridBlock):
        raise TypeError(f"Expected a HybridBlock, not a {type(block).__name__}.")
    if (trace := block._latest) is None:
        raise MXNetError("There is no graph to convert yet. Call hybridize(), then run the block once.")
    arrays = {name: parameter._reduce() for name, parameter in trace.parameters.items()}
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops
    symbol, arrays, _ = convert_model(
        trace.symbol, arrays, {}, target_dtype, *lists, excluded_sym_names, cast_optional_params
    )
    converted = SymbolBlock(symbol, list(trace.inputs))
    converted._output_form = trace.output_form
    for name, parameter in trace.parameters.items():
        converted.params[name].grad_req = parameter.grad_req
        ctx = ctx or parameter.list_ctx()
    converted.params.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    return converted


def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions | None = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> BucketingModule:
    """An unbound module with copies of the parameters. All its buckets are converted, those yet to come too."""
    if not isinstance(bucketing_mod, BucketingModule):
        raise TypeError(f"Expected a BucketingModule, not a {type(bucketing_mod).__name__}.")
    if not bucketing_mod.params_initialized:
        raise BadValueError("The module has no parameters to convert; call init_params() or set_params() first.")
    args, aux = bucketing_mod.get_params()
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops
    default = bucketing_mod._default.symbol
    _, *params = convert_model(default, args, aux, target_dtype, *lists, excluded_sym_names, cast_optional_params)

    def converted(key: Any) -> Any:
        symbol, *names = bucketing_mod._sym_gen(key)
        layers = {node.name for node in symbol._network.nodes}
        excluded = [name for name in excluded_sym_names or () if name in layers]
        return convert_model(symbol, args, aux, target_dtype, *lists, excluded, cast_optional_params)[0], *names

    options = {"fixed_param_names": bucketing_mod._fixed_param_names, "state_names": bucketing_mod._state_names}
    key = bucketing_mod._default_bucket_key
    return BucketingModule.load_dict(None, converted, key, params[0], params[1], **options, **bucketing_mod._options)
