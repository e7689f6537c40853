"""The forms in which users give sample data, and running a model on it to see its inner tensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._models import compile
from graphc._models.description import Description
from graphc._models.feeds import as_array
from graphc._models.interface import unknown_input
from graphc._models.model import Model, described
from graphc._network.arrays import listing
from graphc._network.node import Entry
from graphc.io import DataBatch, DataIter
from graphc.quantization._graph import Array
from graphc.symbol import Symbol

_BATCH = 4  # All observed tensors of a batch are in memory at once.


def batches_of(data: Any, model: Model) -> Iterator[dict[str, Array]]:
    """One array or dict is a whole data set, which is cut along its first axis. Anything else yields batches."""
    if isinstance(data, Mapping) or hasattr(data, "shape"):
        batches: Iterable[dict[str, Array]] = _cut(_by_name(data, model), model)
    elif isinstance(data, DataIter):
        batches = _iterated(data, model)
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        batches = (_by_name(batch, model) for batch in data)
    else:
        raise TypeError(f"The data must be an array, a dict of arrays or an iterable of batches, not {data!r:.60}.")
    is_empty = True
    for batch in batches:
        if all(x.size for x in batch.values()):
            is_empty = False
            yield batch
    if is_empty:
        raise BadValueError("The data is empty; give at least one sample.")


def _by_name(batch: Any, model: Model) -> dict[str, Array]:
    names = model._input_names
    if isinstance(batch, DataBatch):
        batch = batch.data
    if not isinstance(batch, Mapping):  # What follows the inputs, as in a DataLoader's pairs, are labels.
        is_several = isinstance(batch, list | tuple) and all(hasattr(x, "shape") for x in batch[:1])
        batch = dict(zip(names, batch if is_several else [batch], strict=False))
    for name in batch:
        if name not in names and name not in model._labels:
            raise unknown_input(name, names)
    return {name: as_array(name, batch[name]) for name in names if name in batch}


def _cut(arrays: dict[str, Array], model: Model) -> Iterator[dict[str, Array]]:
    counts = {x.shape[:1] for x in arrays.values()}
    if len(counts) != 1 or () in counts:
        yield arrays
        return
    (count,) = counts.pop()
    fixed = [shape[0] for _, shape, _ in model.inputs if shape and isinstance(shape[0], int) and shape[0]]
    size = fixed[0] if fixed else _BATCH
    for start in range(0, count, size):
        first = max(min(start, count - size), 0) if fixed else start  # The graph may take no smaller batch.
        yield {name: x[first : first + size] for name, x in arrays.items()}


def _iterated(data: Any, model: Model) -> Iterator[dict[str, Array]]:
    data.reset()
    names = [entry[0] for entry in data.provide_data]
    for batch in data:
        is_named = all(name in model._input_names for name in names)
        yield _by_name(dict(zip(names, batch.data, strict=True)) if is_named else batch, model)


class Probe:
    """Computes some of a model's tensors."""

    def __init__(self, model: Model, entries: Sequence[Entry]) -> None:
        self._entries = tuple(dict.fromkeys(entries))
        symbol = Symbol(self._entries)
        inputs = tuple(info for info in model.inputs if info.name in symbol._network.variables)
        self._compiled = compile(described(symbol, model.params, Description({}, inputs)))

    def __call__(self, batch: Mapping[str, Array]) -> dict[Entry, Array]:
        names = [info.name for info in self._compiled.inputs]
        if missing := [name for name in names if name not in batch]:
            raise BadValueError(f"The data lacks the input {listing(missing)}; give dicts of arrays by name.")
        feeds = {name: batch[name] for name in names}
        return dict(zip(self._entries, self._compiled(feeds), strict=True))
