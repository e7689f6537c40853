"""Post-training quantization: the float model's tensors give the ranges that training would have found."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

import numpy as np

from graphc._exceptions import BadValueError
from graphc._models.model import Model
from graphc._network.node import Entry
from graphc.quantization._batches import Probe
from graphc.quantization._compensation import Moments
from graphc.quantization._converting import converted
from graphc.quantization._equalizing import EXPONENTS, equalized, exponents_for
from graphc.quantization._graph import Array, Graph, model_like
from graphc.quantization._layers import counterparts
from graphc.quantization._observers import Observer
from graphc.quantization._placing import place, with_fakes
from graphc.quantization._settings import Choices

_EQUALIZING_BATCHES = 8  # They are needed twice, and data may come only once.


def calibrated(model: Model, choices: Choices, batches: Iterator[Mapping[str, Array]]) -> Model:
    first = [{name: x.copy() for name, x in batch.items()} for batch in islice(batches, _EQUALIZING_BATCHES)]
    exponents = exponents_for(model, choices, first)
    quantized = _observed(equalized(model, exponents), choices, chain(first, batches))
    for layer, node in counterparts(model, quantized):
        if layer.node in exponents:
            node.attrs[EXPONENTS] = "".join(map(str, exponents[layer.node]))
    return quantized


def _observed(model: Model, choices: Choices, batches: Iterable[Mapping[str, Array]]) -> Model:
    graph = Graph.of(model)
    placed = place(graph, choices)
    observers = {name: (x, Observer(x.name, settings)) for name, (x, settings) in placed.ranges.items()}
    moments = {
        name: (layer.data, Moments(layer, graph.array(layer.weight).shape))
        for name, (layer, settings) in placed.layers.items()
        if settings.compensate and layer.kind != "table"
    }
    watchers: list[tuple[Entry, Observer | Moments]] = [*observers.values(), *moments.values()]
    if watchers:  # Tables need none.
        for found in map(Probe(model, [entry for entry, _ in watchers]), batches):
            for entry, watcher in watchers:
                if found[entry].size:
                    watcher.add(found[entry])
    for _, observer in observers.values():
        if not observer.batches:
            raise BadValueError(f"Calibration saw no value of {observer.name!r}; give data that reaches it.")
    states = {name: np.array([*x.range(), x.batches], np.float32) for name, (_, x) in observers.items()}
    return converted(model_like(model, placed.heads, states), {name: x for name, (_, x) in moments.items() if x.count})


def dynamically_quantized(model: Model, choices: Choices) -> Model:
    return converted(with_fakes(model, choices, activations=False), dynamic=True)
