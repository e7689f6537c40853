"""What a monitor sees of a network."""

from collections.abc import Callable, Container
from typing import NamedTuple, Self

from graphc._network.network import Network
from graphc.ndarray import NDArray


class Watch(NamedTuple):
    callback: Callable[[str, NDArray], object]
    is_active: Callable[[], bool]
    names: list[str]
    tensors: tuple[int, ...]
    arrays: list[NDArray]
    """Where the tensors go. The executor fills this list."""
    gradients: list[tuple[str, str]]
    """The name under which a gradient is shown, and its variable."""

    @classmethod
    def of(
        cls,
        network: Network,
        callback: Callable[[str, NDArray], object],
        with_inputs: bool,
        is_active: Callable[[], bool],
        is_wanted: Callable[[str], object],
        differentiated: Container[str],
    ) -> Self:
        slots = [
            (f"{node.name}_{slot}", tensor)
            for node, operator, tensors in network.steps
            for position, (slot, tensor) in enumerate(zip(operator.slots, tensors, strict=True))
            if with_inputs or position >= len(node.inputs)
        ]
        gradients = [
            (f"{step.node.name}_backward_output{position}", source.name)
            for step in reversed(network.steps)
            for position, (source, _) in enumerate(step.node.inputs)
            if source.operator is None and source.name in differentiated
        ]
        slots, gradients = [x for x in slots if is_wanted(x[0])], [x for x in gradients if is_wanted(x[0])]
        return cls(callback, is_active, [name for name, _ in slots], tuple(t for _, t in slots), [], gradients)
