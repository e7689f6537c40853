"""What all recurrent cells share: first states, and unrolling."""

from collections.abc import Callable
from typing import Any, TypeAlias

from graphc import ndarray as nd
from graphc.gluon._errors import MismatchError
from graphc.gluon.block import Block, HybridBlock
from graphc.gluon.parameter import ParameterDict
from graphc.gluon.rnn._sequences import Steps

StateInfo: TypeAlias = list[dict[str, Any]]
Result: TypeAlias = tuple[Any, list[Any]]
"""An output or a sequence of them, and the states after it."""


class RecurrentCell(Block):
    """One step of a recurrent network: `output, states = cell(inputs, states)`.

    A subclass defines `state_info` and `forward`.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._modified = False
        self._init_counter = self._counter = -1

    def reset(self) -> None:
        """Forget the sequence so far, before stepping through another. `unroll` does so itself."""
        self._init_counter = self._counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """For each state, a dict with its "shape" and "__layout__"."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info(batch_size).")

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """The states before the first step, each made by `func(shape=..., **kwargs)`."""
        if self._modified:
            raise MismatchError(f"The cell {self.name!r} is wrapped in another; call begin_state on that one.")
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            states.append(new_state(func, f"{self._prefix}begin_state_{self._init_counter}", info, kwargs))
        return states

    def _start(self, length: int, inputs: Any, begin_state: Any, layout: str) -> tuple[Steps, list[Any]]:
        self.reset()
        steps = Steps.of(length, inputs, layout)
        return steps, self.begin_state(**steps.state_settings) if begin_state is None else begin_state

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        """Run `length` steps over one array in `layout`, or over a list of steps. Return the outputs and last states.

        The outputs are one array if `merge_outputs` is True, a list if False, and whichever is at hand if None. With
        `valid_length`, each sample's outputs are 0 past its length, and its states are those at its length.
        """
        steps, states = self._start(length, inputs, begin_state, layout)
        outputs, history = [], []
        for step in steps.split(inputs):
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if valid_length is not None:
            states = [steps.last(state, valid_length) for state in zip(*history, strict=True)]
        return steps.as_wanted(steps.masked(outputs, valid_length), merge_outputs), states

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation's name or block. Users' cells call it by this name."""
        if isinstance(activation, str):
            return F.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs) if isinstance(activation, Block) else activation(inputs, **kwargs)

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, inputs, states)`, and so can be hybridized."""


def new_state(func: Callable[..., Any], name: str, info: dict[str, Any] | None, settings: dict[str, Any]) -> Any:
    arguments = {**(info or {}), **settings}
    arguments.pop("__layout__", None)
    return func(name=name, **arguments)
