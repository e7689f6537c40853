"""Comparing a new library with the model that it was compiled from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

import graphc
import graphc_runtime
from graphc._cli import feeding, options
from graphc._cli.comparing import deviation
from graphc._cli.files import Array
from graphc._library.assembly import Interface
from graphc._models.interface import TensorInfo
from graphc_runtime import LibraryError
from graphc_runtime.c_api import BAD_SHAPE, NO_GPU, UNSUPPORTED_CPU

TOLERANCE, HALF_TOLERANCE = 1e-3, 2e-2  # Of the largest output. Another level sums in another order.


class LibraryCheck:
    """Inputs that are not `given` are random."""

    def __init__(self, model: graphc.Model, given: Mapping[str, Array]) -> None:
        self._model, self._given = model, given
        self.differences: dict[str, float] = {}
        """The largest, as a share of the largest output, for each level that this machine runs."""

    def __call__(self, path: Path, weights: Path | None, interface: Interface, levels: Sequence[str]) -> None:
        ports, feeds = interface.inputs, list(self._feeds(interface))

        @cache
        def compiled() -> graphc.Compiled:
            return graphc.compile(
                self._model, {x.name: x.shape for x in ports}, dtypes={x.name: x.dtype for x in ports}
            )

        for level in levels:
            for arrays in feeds:
                try:
                    with graphc_runtime.load(path, weights=weights, target=level, seed=0) as library:
                        outputs = library(arrays)
                except LibraryError as error:
                    is_unserved = error.status == BAD_SHAPE and arrays is not feeds[0]
                    if is_unserved or error.status in (UNSUPPORTED_CPU, NO_GPU):
                        break
                    advice = "Give other data with --input, or pass --no-check."
                    raise graphc.MXNetError(f"The library failed its check: {error} {advice}") from None
                graphc.random.seed(0)
                for port, got, wanted in zip(interface.outputs, outputs, compiled()(arrays), strict=True):
                    self._compare(level, port.name, got, wanted)

    def _feeds(self, interface: Interface) -> Iterator[dict[str, Array]]:
        """At the typical sizes, and unless data is given, at one above."""
        shapes, typical = {name: x.shape for name, x in self._given.items()}, interface.typical
        infos = options.with_shapes([TensorInfo(*port) for port in interface.inputs], shapes)
        for step in (0, 1) if typical and not self._given else (0,):
            sized = [
                x._replace(shape=tuple(typical[n] + step if isinstance(n, str) else n for n in x.shape or ()))
                for x in infos
            ]
            yield feeding.with_random_inputs(sized, self._given)

    def _compare(self, level: str, name: str, got: Array, wanted: Array) -> None:
        absolute, scale = deviation(wanted, got)
        difference = absolute / max(scale, 1e-30)
        has_halves = got.dtype == np.float16 or any(x.dtype == np.float16 for x in self._model.params.values())
        if difference > (HALF_TOLERANCE if has_halves else TOLERANCE):
            raise graphc.MXNetError(
                f"The library's {name!r} differs from the model's by {difference:.2g} of its largest value, for "
                f"{level}, so nothing was written. If it ranks or rounds, try real data with --input, or --no-check."
            )
        self.differences[level] = max(difference, self.differences.get(level, 0))
