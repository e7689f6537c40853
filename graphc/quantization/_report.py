"""How far each layer of a quantized model is from the float model's."""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphc._exceptions import BadValueError
from graphc._models.model import Model
from graphc._network.node import Entry, Node
from graphc.quantization._batches import Probe
from graphc.quantization._equalizing import EXPONENTS, equalized
from graphc.quantization._graph import Array, Builder, kind_of, title_of
from graphc.quantization._layers import counterparts
from graphc.symbol import Symbol

_QUANTIZERS = "_onnx_QuantizeLinear", "_onnx_DynamicQuantizeLinear"


class LayerError(NamedTuple):
    name: str
    alone: float
    """When it is given the float model's input: what rounding that input and its weights costs."""
    accumulated: float
    """Within the quantized model."""


@dataclass(frozen=True)
class Report:
    """An error is the root mean square of the difference from the float model, over that of the float values."""

    layers: list[LayerError]
    outputs: dict[str, float]

    def __str__(self) -> str:
        rows = [("layer", "alone", "accumulated")]
        rows += [(name, f"{alone:.2%}", f"{accumulated:.2%}") for name, alone, accumulated in self.layers]
        rows += [(f"output {name}", "", f"{error:.2%}") for name, error in self.outputs.items()]
        width = max(len(name) for name, _, _ in rows)
        return "\n".join(f"{name:{width}}  {alone:>7}  {accumulated:>11}" for name, alone, accumulated in rows)


class _Error:
    def __init__(self) -> None:
        self._noise = self._signal = 0.0

    def add(self, expected: Array, found: Array) -> None:
        if expected.shape != found.shape:  # The data decides its size, as it does the number of boxes.
            self._noise = math.nan
            return
        x = expected.astype(np.result_type(expected, np.float32), copy=False)
        self._noise += float(np.square(x - found).sum(dtype=np.float64))
        self._signal += float(np.square(x).sum(dtype=np.float64))

    @property
    def relative(self) -> float:
        return math.sqrt(self._noise / (self._signal or 1))


def _alone(node: Node, source: Entry, originals: Container[str]) -> Entry:
    """A quantized layer with what was put before it, reading `source`. `originals` names the float model's nodes."""
    chain = [node]
    while kind_of(chain[-1]) not in _QUANTIZERS:
        if not chain[-1].inputs:
            raise BadValueError(f"The quantized model does not round the input of {title_of(node)!r}.")
        chain.append(chain[-1].inputs[0].node)
    while (before := chain[-1].inputs[0].node).name not in originals and kind_of(before) in ("Flatten", "_onnx_Mul"):
        chain.append(before)
    new = {chain[-1].inputs[0]: source}

    def moved(entry: Entry) -> Entry:
        if entry not in new:  # The scale of a dynamic quantizer takes a second way to the result.
            is_between = entry.node in chain or any(x.node in chain for x in entry.node.inputs)
            inputs = map(moved, entry.node.inputs) if is_between else entry.node.inputs
            new.update(zip(entry.node.outputs, entry.node.with_inputs(inputs).outputs, strict=True))
        return new[entry]

    return moved(Entry(node, 0))


def compared(model: Model, quantized: Model, batches: Iterable[Mapping[str, Array]]) -> Report:
    pairs = counterparts(model, quantized)
    if not pairs or model._output_names != quantized._output_names:
        raise BadValueError("The second model must be what graphc.quantization made of the first.")
    noted = {layer.node: node.attrs[EXPONENTS] for layer, node in pairs if EXPONENTS in node.attrs}
    model = equalized(model, {node: np.array([*map(int, digits)]) for node, digits in noted.items()})
    build, originals = Builder(quantized.symbol._network), {node.name for node in model.symbol._network.nodes}
    sources = {x.data: build.variable("input", np.zeros(0), {}) for x, _ in pairs if x.kind != "table"}
    # Indices are not rounded, so a table is alone as it is.
    alone = [Entry(node, 0) if x.kind == "table" else _alone(node, sources[x.data], originals) for x, node in pairs]
    inside = [Entry(node, 0) for _, node in pairs] + list(quantized.symbol._heads)
    exact = [layer.output for layer, _ in pairs] + list(model.symbol._heads)

    run_exact, run_inside = Probe(model, [*exact, *sources]), Probe(quantized, inside)
    run_alone = Probe(Model(Symbol((*alone, *inside)), quantized.params), alone)
    errors_alone, errors_inside = [_Error() for _ in alone], [_Error() for _ in inside]
    for batch in batches:
        expected = run_exact(batch)
        inputs = {variable.name: expected[entry] for entry, variable in sources.items()}
        for run, entries, errors in ((run_alone, alone, errors_alone), (run_inside, inside, errors_inside)):
            found = run({**batch, **inputs})
            for old, new, error in zip(exact, entries, errors, strict=False):
                error.add(expected[old], found[new])
    layers = zip(pairs, errors_alone, errors_inside, strict=False)
    return Report(
        [LayerError(title_of(layer.node), own.relative, total.relative) for (layer, _), own, total in layers],
        {name: error.relative for name, error in zip(model._output_names, errors_inside[len(pairs) :], strict=True)},
    )
