"""Models that compute in 8-bit integers: after training, with ranges measured in each call, or trained for it."""

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from graphc._models.model import Model
from graphc._ops.fake_quantization import LevelType
from graphc.gluon import HybridBlock, SymbolBlock
from graphc.quantization import _blocks, _settings
from graphc.quantization._batches import batches_of
from graphc.quantization._calibrating import calibrated, dynamically_quantized
from graphc.quantization._converting import converted
from graphc.quantization._graph import Graph, model_like
from graphc.quantization._layers import layers_of
from graphc.quantization._placing import place
from graphc.quantization._report import LayerError, Report, compared
from graphc.quantization._settings import ByLayer, Choices, Settings
from graphc.symbol import Symbol

__all__ = ["LayerError", "Report", "compare", "convert", "prepare", "quantize", "quantize_dynamic"]

_T = TypeVar("_T", Model, Symbol)


def quantize(
    model: Model | HybridBlock,
    calibration: Any,
    *,
    observer: str = Settings.observer,
    percentile: float = Settings.percentile,
    momentum: float = Settings.momentum,
    weight_bits: int = Settings.weight_bits,
    per_channel: bool = True,
    activations: LevelType = "uint8",
    compensate: bool = True,
    equalize: bool = True,
    exclude: str | Iterable[str] = (),
    layers: ByLayer | None = None,
) -> Model:
    """Quantize the convolutions, dense layers and embeddings of a trained model, with ranges taken from sample data.

    `calibration` is an array or a dict of arrays whose first axis counts samples, a DataIter, or any iterable of
    batches. `observer` chooses each range: "minmax", "moving_average" (with `momentum`), "percentile" (with
    `percentile`), "entropy" or "mse". `activations` are "uint8" with a zero point, or symmetric "int8".
    With `compensate`, other weights and the bias make up for each weight's rounding, on inputs like the samples.
    `equalize` scales up the small channels between two convolutions.

    `exclude` names layers that stay float32, and `layers` gives some their own settings, as in
    `{"conv1": {"weight_bits": 8}}`. In a name, `*` stands for any text.
    """
    model = _blocks.as_model(model)
    settings = Settings(weight_bits, per_channel, activations, observer, percentile, momentum, compensate, equalize)
    choices = Choices(model.symbol._network, settings, exclude, layers, _settings.FOR_CALIBRATION)
    return calibrated(model, choices, batches_of(calibration, model))


def quantize_dynamic(
    model: Model | HybridBlock,
    *,
    weight_bits: int = Settings.weight_bits,
    per_channel: bool = True,
    exclude: str | Iterable[str] = (),
    layers: ByLayer | None = None,
) -> Model:
    """Quantize dense layers and embeddings without data. Each call measures the range of each layer's input.

    That suits transformers, whose ranges vary with the text. The options are those of `quantize`.
    """
    model = _blocks.as_model(model)
    choices = Choices(model.symbol._network, Settings(weight_bits, per_channel), exclude, layers, _settings.FOR_WEIGHTS)
    choices.excluded.update(layer.node for layer in layers_of(Graph.of(model)) if layer.kind == "convolution")
    return dynamically_quantized(model, choices)


@overload
def prepare(model: HybridBlock, **options: Any) -> SymbolBlock: ...
@overload
def prepare(model: _T, **options: Any) -> _T: ...
def prepare(  # type: ignore[misc]
    model: Model | Symbol | HybridBlock,
    *,
    momentum: float = Settings.momentum,
    weight_bits: int = Settings.weight_bits,
    per_channel: bool = True,
    activations: LevelType = "uint8",
    exclude: str | Iterable[str] = (),
    layers: ByLayer | None = None,
) -> Model | Symbol | SymbolBlock:
    """Insert fake-quantize nodes wherever `quantize` would round, so that training adapts to it. Then `convert`.

    A Symbol gives a Symbol, a Model a Model, and a block a SymbolBlock that shares its parameters. The ranges are new
    auxiliary states, which move by `1 - momentum` in each step. The other options are those of `quantize`.
    """
    if isinstance(model, HybridBlock):
        trace = _blocks.trace_of(model)
        graph = Graph(_blocks.float_symbol(trace)._network, trace.parameters)
    elif isinstance(model, Symbol):
        graph = Graph(model._network, model._network.parameters)
    else:
        graph = Graph.of(_blocks.as_model(model))
    settings = Settings(weight_bits, per_channel, activations, momentum=momentum)
    placed = place(graph, Choices(graph.network, settings, exclude, layers, _settings.FOR_TRAINING))
    if isinstance(model, HybridBlock):
        return _blocks.block_sharing(model, placed.heads, placed.states)
    return Symbol(placed.heads) if isinstance(model, Symbol) else model_like(model, placed.heads, placed.states)


def convert(model: Model | HybridBlock) -> Model:
    """The quantized model that a trained result of `prepare` stands for."""
    return converted(_blocks.as_model(model))


def compare(model: Model | HybridBlock, quantized: Model, data: Any) -> Report:
    """The error of each quantized layer and each output on `data`, which is given as to `quantize`. Print it."""
    model = _blocks.as_model(model)
    return compared(model, _blocks.as_model(quantized), batches_of(data, model))
