"""What all symbolic cells share: parameters, first states, and unrolling."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

States: TypeAlias = Sequence[Symbol]
Step: TypeAlias = tuple[Symbol, list[Symbol]]
Steps: TypeAlias = Symbol | Sequence[Symbol]
"""A sequence: one symbol with a time axis, or a symbol for each step."""
Weights: TypeAlias = Mapping[str, NDArray]


class RNNParams:
    """Variables under one prefix. Cells that are given the same `RNNParams` share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable `prefix + name`, which the first call makes with `kwargs`."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.Variable(name, **kwargs)
        return self._params[name]


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise BadValueError(f"The layout {layout!r} has no time axis; use 'NTC' or 'TNC'.")
    return layout.index("T")


def arranged(length: int | None, steps: Steps, axis: int, merge: bool | None) -> Any:
    """The sequence as one symbol with time on `axis`, as a list, or with `merge=None` as it is."""
    if isinstance(steps, Symbol):
        if len(steps) != 1:
            raise BadValueError("A sequence is one symbol or a list, but this is a group; pass list(group).")
        if merge is False:
            return list(sym.split(steps, axis=axis, num_outputs=length, squeeze_axis=True))
        return steps
    if steps is None or length not in (None, len(steps)):
        raise BadValueError(f"unroll needs inputs for {length} steps, but got {len(steps or ())}.")
    return sym.concat(*(sym.expand_dims(step, axis=axis) for step in steps), dim=axis) if merge else list(steps)


def taken(weights: dict[str, NDArray], name: str) -> NDArray:
    if name not in weights:
        raise BadValueError(f"The parameters lack {name!r}; check the cell's prefix, and whether they are packed.")
    return weights.pop(name)


class BaseRNNCell:
    """One step of a recurrent network. A subclass defines `state_info` and `__call__`."""

    _gate_names: tuple[str, ...] = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._own_params = prefix, params is None
        self._params = RNNParams(prefix) if params is None else params
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Start the numbering of steps and states again, before building another graph."""
        self._init_counter = self._counter = -1
        for cell in getattr(self, "_cells", ()):
            cell.reset()

    def __call__(self, inputs: Symbol, states: States) -> Step:
        """The output of one step, and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(inputs, states).")

    @property
    def params(self) -> RNNParams:
        self._own_params = False
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """For each state, a dict with its "shape", where 0 is the batch size, and its "__layout__"."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info.")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """The first states, each made by `func(name=..., shape=..., **kwargs)`. `mx.sym.Variable` makes them inputs."""
        if self._modified:
            raise BadValueError("This cell is wrapped in another, such as a ZoneoutCell; use that one instead.")
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **{**kwargs, **(info or {})}))
        return states

    def _gate_groups(self) -> dict[str, list[str]]:
        """The names of the gates' own arrays, by the name of the parameter that joins them."""
        return {
            f"{self._prefix}{source}_{kind}": [f"{self._prefix}{source}{gate}_{kind}" for gate in self._gate_names]
            for source in (("i2h", "h2h") if self._gate_names else ())
            for kind in ("weight", "bias")
        }

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        """A copy of the dict with an array for each gate, in which form fused and unfused cells agree."""
        weights = dict(args)
        for joined, names in self._gate_groups().items():
            whole = taken(weights, joined)
            rows = len(whole) // len(names)
            weights.update((name, whole[i * rows : (i + 1) * rows].copy()) for i, name in enumerate(names))
        return weights

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        """The inverse of `unpack_weights`."""
        weights = dict(args)
        for joined, names in self._gate_groups().items():
            weights[joined] = nd.concatenate([taken(weights, name) for name in names])
        return weights

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        """Run `length` steps, and return the outputs and the last states.

        `inputs` is a list of steps, or a symbol with time where `layout` has "T". `merge_outputs` chooses one of those
        forms for the outputs; None takes whichever costs less.
        """
        self.reset()
        steps, outputs = arranged(length, inputs, time_axis(layout), merge=False), []
        states = list(self.begin_state() if begin_state is None else begin_state)
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return arranged(length, outputs, time_axis(layout), merge_outputs), states

    def _step_name(self) -> str:
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _get_activation(self, inputs: Symbol, activation: Any, **kwargs: Any) -> Any:
        """`activation` is a function of symbols, or an `act_type`."""
        if callable(activation):
            return activation(inputs, **kwargs)
        return sym.Activation(inputs, act_type=activation, **kwargs)
