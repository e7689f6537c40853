"""What the user chose, for the model and for single layers."""

import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, get_args

from graphc._exceptions import BadValueError
from graphc._network.arrays import listing
from graphc._network.network import Network
from graphc._network.node import Node
from graphc._ops.fake_quantization import LevelType
from graphc._ops.operator import suggest
from graphc.quantization._graph import title_of
from graphc.quantization._observers import OBSERVERS

ByLayer: TypeAlias = Mapping[str, Mapping[str, Any]]

FOR_WEIGHTS = "weight_bits", "per_channel"
FOR_TRAINING = *FOR_WEIGHTS, "activations", "momentum"
FOR_CALIBRATION = *FOR_TRAINING, "observer", "percentile", "compensate", "equalize"


@dataclass(frozen=True)
class Settings:
    weight_bits: int = 7
    per_channel: bool = True
    activations: LevelType = "uint8"
    observer: str = "mse"
    percentile: float = 99.999
    momentum: float = 0.99
    compensate: bool = True
    equalize: bool = True

    def __post_init__(self) -> None:
        def require(name: str, holds: bool, allowed: str) -> None:
            if not holds:
                raise BadValueError(f"{name} is {getattr(self, name)!r:.60}; give {allowed}.")

        bits, percentile, momentum = self.weight_bits, self.percentile, self.momentum
        require("weight_bits", isinstance(bits, numbers.Integral) and 2 <= bits <= 8, "a whole number from 2 to 8")
        require("activations", self.activations in get_args(LevelType), "'uint8' or 'int8'")
        require("observer", self.observer in list(OBSERVERS), f"one of {listing(list(OBSERVERS))}")
        require("percentile", isinstance(percentile, numbers.Real) and 50 < percentile <= 100, "above 50, up to 100")
        require("momentum", isinstance(momentum, numbers.Real) and 0 <= momentum <= 1, "a number from 0 to 1")
        for name in ("per_channel", "compensate", "equalize"):
            require(name, getattr(self, name) in (True, False), "True or False")


class Choices:
    """`allowed` names the settings that mean something to the caller."""

    def __init__(
        self,
        network: Network,
        default: Settings,
        exclude: str | Iterable[str] = (),
        layers: ByLayer | None = None,
        allowed: Collection[str] = (),
    ) -> None:
        self.default = default
        self._nodes = [step.node for step in network.steps]
        patterns = [exclude] if isinstance(exclude, str) else exclude
        self.excluded = {node for pattern in patterns for node in self._matching("exclude", pattern)}
        self.special: dict[Node, Settings] = {}
        if not isinstance(layers, Mapping | None) or not all(isinstance(x, Mapping) for x in (layers or {}).values()):
            raise TypeError("layers must be a dict of dicts, such as {'conv1': {'weight_bits': 8}}.")
        for pattern, changes in (layers or {}).items():
            if unknown := [name for name in changes if name not in allowed]:
                raise BadValueError(f"layers sets {unknown[0]!r} for {pattern!r}; use {listing(list(allowed), 9)}.")
            for node in self._matching("layers", pattern):
                self.change(node, **changes)

    def change(self, node: Node, **changes: Any) -> None:
        self.special[node] = replace(self.of(node), **changes)

    def includes(self, *nodes: Node | None) -> bool:
        return self.excluded.isdisjoint(nodes)

    def of(self, *nodes: Node | None) -> Settings:
        """Those of the first that has its own."""
        return next((self.special[node] for node in nodes if node in self.special), self.default)

    def _matching(self, argument: str, pattern: str) -> list[Node]:
        if not isinstance(pattern, str):
            raise TypeError(f"{argument} takes names of layers, not {pattern!r:.60}.")
        matches = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL).fullmatch
        if found := [node for node in self._nodes if matches(node.name) or matches(title_of(node))]:
            return found
        hint = suggest(pattern, map(title_of, self._nodes))
        raise BadValueError(f"{argument} names {pattern!r}, but the model has no such layer{hint}.")
