"""MXNet's interface to `graphc.quantization`. The graphs that it returns use ONNX's operators, not oneDNN's."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc._models import Model
from graphc._network.arrays import listing
from graphc._network.node import Entry, Node
from graphc._ops import REGISTRY
from graphc.context import Context, cpu
from graphc.gluon import HybridBlock, SymbolBlock
from graphc.ndarray import NDArray
from graphc.quantization import _blocks
from graphc.quantization._batches import Probe, batches_of
from graphc.quantization._calibrating import calibrated, dynamically_quantized
from graphc.quantization._converting import converted
from graphc.quantization._graph import FAKE, Array, Graph, kind_of
from graphc.quantization._layers import layers_of
from graphc.quantization._observers import Observer, Range
from graphc.quantization._placing import with_fakes
from graphc.quantization._settings import Choices, Settings
from graphc.symbol import Symbol

__all__ = [
    "calib_graph",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]

_Params: TypeAlias = dict[str, NDArray]
_Names: TypeAlias = Sequence[str] | None

_CPU = cpu()
_OBSERVERS = {"naive": "minmax", "entropy": "entropy"}
_UNCALIBRATED = None, "none"


def _one_of(name: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        raise BadValueError(f"{name} is {value!r:.60}; give one of {', '.join(map(repr, allowed))}.")


def _choices(
    model: Model, ctx: Context, names: _Names, operators: _Names, calib_mode: Any, dtype: str, mode: str, scales: str
) -> Choices:
    _one_of("quantized_dtype", dtype, "int8", "uint8", "auto")
    _one_of("quantize_mode", mode, "smart", "full")
    _one_of("quantize_granularity", scales, "tensor-wise", "channel-wise")
    if not isinstance(ctx, Context):
        raise BadValueError(f"ctx is {ctx!r:.60}; give one context.")
    if not all(isinstance(x, list | tuple | None) for x in (names, operators)):
        raise BadValueError("The layers and the operators to exclude must be lists of names.")
    network, observer = model.symbol._network, _OBSERVERS.get(calib_mode, "minmax")
    choices = Choices(network, Settings(activations="int8" if dtype == "int8" else "uint8", observer=observer))
    kinds = {REGISTRY[name].name if name in REGISTRY else name for name in operators or ()}
    choices.excluded.update(node for node in network.nodes if node.name in (names or ()) or kind_of(node) in kinds)
    if unknown := sorted({*(names or ())} - {node.name for node in network.nodes}):
        warnings.warn(f"The model has no layer {listing(unknown)} to exclude.", stacklevel=3)
    if scales == "tensor-wise":  # As with oneDNN, a convolution has a scale for each channel either way.
        for layer in layers_of(Graph.of(model)):
            if layer.kind == "dense":
                choices.change(layer.node, per_channel=False)
    return choices


def _first_examples(data: Any, model: Model, count: int | None, logger: Any) -> Iterator[dict[str, Array]]:
    """Whole batches, until there are `count` examples."""
    if data is None:
        raise BadValueError("calib_data is missing; give a DataIter or a DataLoader, or calib_mode='none'.")
    seen = 0
    for batch in batches_of(data, model):
        yield batch
        seen += getattr(data, "batch_size", 0) or len(next(iter(batch.values())))
        if count is not None and seen >= count:
            break
    if logger:
        logger.info(f"Calibrated on {seen} examples")


def _quantized(model: Model, choices: Choices, calib_mode: Any, batches: Iterator[Mapping[str, Array]]) -> Model:
    _one_of("calib_mode", calib_mode, *_UNCALIBRATED, *_OBSERVERS)
    if calib_mode in _UNCALIBRATED:
        return dynamically_quantized(model, choices)
    return calibrated(model, choices, batches)


def quantize_model(
    sym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    data_names: Sequence[str] = ("data",),
    label_names: _Names = ("softmax_label",),
    ctx: Context = _CPU,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> tuple[Symbol, _Params, _Params]:
    """The quantized symbol, its arguments and its auxiliary states.

    `calib_mode` "naive" or "entropy" takes ranges from `num_calib_examples` of `calib_data`, and "none" measures them
    in each call. `quantized_dtype` "int8" makes activations symmetric, and "uint8" or "auto" gives them a zero point.
    `quantize_granularity` concerns the weights of dense layers. Both values of `quantize_mode` quantize alike.
    """
    inputs = {*data_names, *(label_names or ())}
    model = Model(sym, {name: x for name, x in {**arg_params, **aux_params}.items() if name not in inputs})
    options = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    choices = _choices(model, ctx, excluded_sym_names, excluded_op_names, *options)
    result = _quantized(model, choices, calib_mode, _first_examples(calib_data, model, num_calib_examples, logger))
    return result.symbol, result.arg_params, result.aux_params


quantize_model_mkldnn = quantize_model


def _watched(prepared: Symbol) -> dict[str, Node]:
    """The fake-quantize nodes, by the name under which a monitor of the float graph sees their input."""
    found: dict[Node, str] = {}
    for node, operator, _ in prepared._network.steps:
        for slot, (fake, _) in zip(operator.slots, node.inputs, strict=False):
            if kind_of(fake) == FAKE:
                source = fake.inputs[0]
                found.setdefault(fake, source.name if source.node.operator else f"{node.name}_{slot}")
    return {name: fake for fake, name in found.items()}


class _Collector:
    """Give `collect` to `set_monitor_callback` of the float model's executor, with `monitor_all=True`."""

    def __init__(self, names: Iterable[str], settings: Settings) -> None:
        self.include_layer = list(names)
        self._observers = {name: Observer(name, settings) for name in self.include_layer}

    def collect(self, name: str, arr: NDArray) -> None:
        if name in self._observers:
            self._observers[name].add(arr.asnumpy())

    @property
    def min_max_dict(self) -> dict[str, Range]:
        return {name: observer.range() for name, observer in self._observers.items() if observer.batches}


def quantize_graph(
    sym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    ctx: Context = _CPU,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, _Params, _Params, Any]:
    """A symbol for `calib_graph`, its parameters, and a collector whose `collect` is to monitor the float model.

    With `calib_mode="customize"` the collector is `LayerOutputCollector`, which must fill its `min_max_dict`. With
    "none" there is no collector, and the symbol is finished. The other arguments are those of `quantize_model`.
    """
    model = Model(sym, {**arg_params, **aux_params})
    options = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    choices = _choices(model, ctx, excluded_sym_names, excluded_op_names, *options)
    _one_of("calib_mode", calib_mode, *_UNCALIBRATED, *_OBSERVERS, *["customize"] * (LayerOutputCollector is not None))
    if calib_mode in _UNCALIBRATED:
        result, collector = dynamically_quantized(model, choices), None
    else:
        result, is_own = with_fakes(model, choices), calib_mode == "customize"
        collector = LayerOutputCollector if is_own else _Collector(_watched(result.symbol), choices.default)
    return result.symbol, result.arg_params, result.aux_params, collector


def calib_graph(
    qsym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = logging,
) -> tuple[Symbol, _Params, _Params]:
    """Finish what `quantize_graph` began, whose choices of `calib_mode` and `quantized_dtype` hold."""
    _one_of("calib_mode", calib_mode, *_OBSERVERS, "customize")
    ranges, watched = collector.min_max_dict, _watched(qsym)
    if missing := [name for name in watched if name not in ranges]:
        raise BadValueError(
            f"The collector has no range for {listing(missing)}; run the float model with "
            "set_monitor_callback(collector.collect, monitor_all=True)."
        )
    states = {fake.inputs[1].name: np.array([*ranges[name], 1], np.float32) for name, fake in watched.items()}
    result = converted(Model(qsym, {**arg_params, **aux_params, **states}))
    return result.symbol, result.arg_params, result.aux_params


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: _Names = None,
    exclude_layers_match: _Names = None,
    exclude_operators: _Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = _CPU,
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> SymbolBlock:
    """A quantized block. `calib_data` is a DataIter or a DataLoader; without it, `data_shapes` describes the inputs.

    `exclude_layers_match` excludes the layers whose names contain one of its texts. See `quantize_model` for the rest.
    """
    network.hybridize()
    _blocks.trace_for(network, [nd.zeros(shape, ctx) for shape in _shapes(calib_data, data_shapes)])
    model = _blocks.as_model(network)
    layers = [step.node.name for step in model.symbol._network.steps]
    names = [*(exclude_layers or ()), *(x for x in layers if any(part in x for part in exclude_layers_match or ()))]
    options = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    batches = _first_examples(calib_data, model, num_calib_examples, logger)
    choices = _choices(model, ctx, names, exclude_operators, *options)
    if calib_mode != "customize" or LayerOutputCollector is None:
        return _blocks.block_of(_quantized(model, choices, calib_mode, batches), network, ctx)

    params = model.arg_params, model.aux_params
    qsym = with_fakes(model, choices).symbol
    by_name: dict[str, Entry] = {entry.name: entry for entry in model.symbol._network.entries}
    entries = {name: by_name[fake.inputs[0].name] for name, fake in _watched(qsym).items()}
    probe = Probe(model, list(entries.values()))
    for found in map(probe, batches):
        for name, entry in entries.items():
            LayerOutputCollector.collect(name, nd.array(found[entry]))
    qsym, arguments, states = calib_graph(qsym, *params, LayerOutputCollector, "customize")
    return _blocks.block_of(Model(qsym, arguments | states), network, ctx)


def _shapes(calib_data: Any, data_shapes: Sequence[Any] | None) -> list[tuple[int, ...]]:
    """Of the inputs, and perhaps of labels after them."""
    if described := data_shapes or getattr(calib_data, "provide_data", None):
        return [entry[1] for entry in described]
    if (first := next(iter(() if calib_data is None else calib_data), None)) is None:
        raise BadValueError("The shapes of the inputs are unknown; give calib_data or data_shapes.")
    return [x.shape for x in (first if isinstance(first, list | tuple) else [first])]


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: _Names = None,
    exclude_layers_match: _Names = None,
    exclude_operators: _Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = _CPU,
    logger: Any = None,
) -> SymbolBlock:
    """`quantize_net_v2`, with one scale for the weight of each dense layer."""
    return quantize_net_v2(
        network,
        quantized_dtype,
        quantize_mode,
        "tensor-wise",
        exclude_layers,
        exclude_layers_match,
        exclude_operators,
        calib_data,
        data_shapes,
        calib_mode,
        num_calib_examples,
        ctx,
        logger=logger,
    )
