"""Operators that users write as functions on symbols."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple

from graphc._ir import Value, prim
from graphc._network.subgraph import Subgraph
from graphc._ops import Lowering, Operator, OperatorError
from graphc._ops.joint import with_joint_gradient
from graphc._ops.operator import attributes_of
from graphc._ops.slots import Shapes, Types
from graphc_runtime.forking import cached_property


class Traced(NamedTuple):
    forward: Subgraph
    backward: Subgraph | None = None
    """From the outputs' gradients, the outputs and the inputs, to the gradients of the inputs at `differentiated`."""
    differentiated: Sequence[int] = ()


class Defined(Operator):
    """Its graph is lowered in its place, so the compiler cannot tell it from the operators that it is made of."""

    trace: ClassVar[Callable[[Mapping[str, Any]], Traced]]

    @cached_property
    def _traced(self) -> Traced:
        return type(self).trace({name: getattr(self, a.field) for name, a in attributes_of(type(self)).items()})

    def check(self) -> None:
        forward = self._traced.forward
        states, learned = (tuple(self.inputs[i] for i in group) for group in (forward.states, forward.learned))
        self.specialize(auxiliary=states, learned=tuple(slot for slot in learned if slot not in states))

    def output_names(self) -> tuple[str, ...]:
        count = len(self._traced.forward.network.outputs)
        return ("output",) if count == 1 else tuple(f"output{i}" for i in range(count))

    def infer_shapes(self, shapes: Shapes) -> None:
        self._traced.forward.infer_slots(shapes, self.inputs, self.slots[self.input_count :])

    def infer_types(self, types: Types) -> None:
        self._traced.forward.infer_slots(types, self.inputs, self.slots[self.input_count :])

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        forward, backward, differentiated = self._traced
        outer_losses = len(context.losses)
        outputs, updates = forward.lower(context, inputs)
        for position, new in updates.items():
            context.update(inputs[position], new)
        if backward is None:
            return outputs
        sources, positions = [inputs[i] for i in differentiated], context.positions
        self._check_gradients(backward, [*outputs, *outputs, *inputs], sources)
        del context.losses[outer_losses:]

        def gradients(grads: list[Value], results: list[Value]) -> list[Value]:
            with ExitStack() as turns:
                for position in positions:
                    turns.enter_context(context.turn(position))
                return backward.lower(context, [*grads, *results, *inputs])[0]

        return with_joint_gradient([prim.stop_gradient(x) for x in outputs], sources, gradients)

    @staticmethod
    def _check_gradients(backward: Subgraph, inputs: Sequence[Value], sources: Sequence[Value]) -> None:
        try:
            backward.infer(Shapes, [x.shape for x in inputs], [x.shape for x in sources])
            backward.infer(Types, [x.dtype for x in inputs], [x.dtype for x in sources])
        except OperatorError as error:
            raise OperatorError(f"in its gradient, {error}") from None
