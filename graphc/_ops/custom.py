"""The operator that runs a user's Python between kernels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Value, host_call, prim
from graphc._ops.joint import with_joint_gradient
from graphc._ops.operator import Lowering, Operator, is_annotation, suggest
from graphc._ops.slots import OperatorError, Shapes, Types, complete, from_mxnet
from graphc.context import cpu
from graphc_runtime import Tensor
from graphc_runtime.extents import concrete

Arrays = Sequence[NDArray[Any]]


class Registered(NamedTuple):
    describe: Callable[..., Any]
    """Makes a CustomOpProp from the attributes."""
    wrap: Callable[[Tensor], Any]
    """Makes the array that the user's code sees. That class belongs to a later stage."""


REGISTERED: dict[str, Registered] = {}


class Custom(Operator, name="Custom"):
    """An operator written in Python, and registered as `op_type` with `mx.operator.register`.

    Give its inputs by position or by its own names for them. Other keywords go to its `CustomOpProp` as strings.
    """

    op_type: str

    variadic = True

    def __init__(self, op_type: str, settings: Mapping[str, str]) -> None:
        self._registered, self.settings = REGISTERED[op_type], settings
        try:
            self._prop = self._registered.describe(**settings)
        except TypeError as error:
            raise OperatorError(f"{op_type!r} cannot be made from {dict(settings)!r:.200}: {error}") from error
        self._arguments, states = tuple(self._prop.list_arguments()), tuple(self._prop.list_auxiliary_states())
        self.specialize(auxiliary=states)
        super().__init__(op_type=op_type)
        self._identity = self._registered, op_type, tuple(sorted(settings.items()))
        if len({*self._arguments, *states}) < self.input_count or not self.output_count:
            raise OperatorError(f"{op_type!r} must list an output, and distinct names for its arguments and states")
        # An output may be named like an input.
        labels = (*self.input_names(), *(f"output {i}" for i in range(self.output_count)))
        self.positions = {label: position for position, label in enumerate(labels)}

    @classmethod
    def parse(cls, texts: Mapping[str, str]) -> Self:
        settings = {key: text for key, text in texts.items() if not is_annotation(key)}
        if (op_type := settings.pop("op_type", None)) is None:
            raise OperatorError("op_type is missing; give the name that was passed to mx.operator.register")
        if op_type not in REGISTERED:
            raise OperatorError(
                f"no operator is registered as {op_type!r:.100}{suggest(op_type, REGISTERED)}; "
                "first import the module that calls mx.operator.register for it"
            )
        return cls(op_type, settings)

    def input_names(self) -> tuple[str, ...]:
        return (*self._arguments, *self.auxiliary)

    def output_names(self) -> tuple[str, ...]:
        return tuple(self._prop.list_outputs())

    def _by_slot(self, method: str, answer: Any) -> dict[str, Any]:
        """Read the lists for the arguments, the outputs and, if there are any, the auxiliary states."""
        counts = [len(self._arguments), self.output_count, len(self.auxiliary)]
        try:
            arguments, outputs, states = groups = (*answer, ()) if len(answer) == 2 else answer
            fits = list(map(len, groups)) == counts
        except (TypeError, ValueError):
            fits = False
        if not fits:
            raise OperatorError(
                f"{method} of {self.op_type!r} gave {answer!r:.200}, but must give lists for the arguments, "
                f"the outputs and the auxiliary states, of the lengths {counts}"
            )
        return dict(zip(self.positions, (*arguments, *states, *outputs), strict=True))

    def infer_shapes(self, shapes: Shapes) -> None:
        given = [[*map(concrete, dims)] if complete(dims) else None for dims in shapes.values[: len(self._arguments)]]
        if given and given[0] is None:
            return
        try:
            answer = self._prop.infer_shape([dims or [] for dims in given])
        except Exception as error:
            if None in given and isinstance(error, IndexError | ValueError):  # It may need a shape that comes later.
                return
            raise OperatorError(f"infer_shape of {self.op_type!r} raised {error!r}") from error
        has_empty = any(0 in dims for dims in given if dims)
        for slot, dims in self._by_slot("infer_shape", answer).items():
            extents = tuple(map(int, dims))
            shapes[slot] = extents if has_empty and extents else from_mxnet(extents)

    def infer_types(self, types: Types) -> None:
        given = [None if dtype is None else dtype.type for dtype in types.values[: len(self._arguments)]]
        if not given or given[0] is not None:
            for slot, dtype in self._by_slot("infer_type", self._prop.infer_type(given)).items():
                types[slot] = None if dtype is None else np.dtype(dtype)

    def _heads_needed(self) -> list[int]:
        """The outputs whose gradients `backward` reads."""
        outputs, inputs = self.output_count, len(self._arguments)
        numbers = list(range(2 * outputs + inputs))
        needed = self._prop.declare_backward_dependency(
            numbers[:outputs], numbers[outputs:-outputs], numbers[-outputs:]
        )
        return [i for i in range(outputs) if i in needed]

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        count, blank = len(self._arguments), [None] * self.output_count
        shapes = Shapes(self.positions, [*(x.shape for x in inputs), *blank])
        types = Types(self.positions, [*(x.dtype for x in inputs), *blank])
        self.infer_shapes(shapes)
        self.infer_types(types)
        specs = [(s, t) for s, t in zip(shapes.values, types.values, strict=True) if complete(s) and t is not None]
        if len(specs) < len(self.slots):
            raise OperatorError(f"infer_shape or infer_type of {self.op_type!r} leaves an output undecided")

        arguments, heads = inputs[:count], self._heads_needed()
        requests = [context.requests.get(x, "write") for x in arguments]
        calls = _Calls(self, context.new_identity(), context.is_train, requests, heads)
        # Reading the loop's position keeps a call whose inputs never change from being moved out of the loop.
        results = host_call(self.op_type, calls.forward, [*inputs, *context.positions], specs[count:])
        states, outputs = results[: len(self.auxiliary)], results[len(self.auxiliary) :]
        for old, new in zip(inputs[count:], states, strict=True):
            context.update(old, new)

        def gradients(grads: list[Value], _: list[Value]) -> Sequence[Value | None]:
            read = [*arguments, *results, *(grads[i] for i in heads)]
            return host_call(f"gradient of {self.op_type}", calls.backward, read, specs[:count])

        stated = with_joint_gradient([prim.stop_gradient(x) for x in outputs], arguments, gradients)
        if not heads:
            context.losses += stated
        return stated


class _Calls(NamedTuple):
    """The host calls of one node. The user's code gets copies, since it may keep an array from one call to the next."""

    operator: Custom
    identity: int
    is_train: bool
    requests: list[str]
    heads: list[int]

    def _instance(self, state: dict[Any, Any], arguments: Arrays) -> Any:
        signature = [list(x.shape) for x in arguments], [x.dtype.type for x in arguments]
        if self.identity not in state or state[self.identity][0] != repr(signature):
            state[self.identity] = repr(signature), self.operator._prop.create_operator(cpu(), *signature)
        return state[self.identity][1]

    def _wrapped(self, arrays: Arrays) -> tuple[list[Tensor], list[Any]]:
        tensors = [Tensor.copy_of(array) for array in arrays]
        return tensors, [*map(self.operator._registered.wrap, tensors)]

    def forward(self, state: dict[Any, Any], inputs: Arrays, outputs: Arrays) -> None:
        count, end = len(self.requests), self.operator.input_count
        _, in_data = self._wrapped(inputs[:count])
        states, aux = self._wrapped(inputs[count:end])
        results, out_data = self._wrapped(outputs[len(states) :])
        self._instance(state, inputs[:count]).forward(
            is_train=self.is_train, req=["write"] * len(results), in_data=in_data, out_data=out_data, aux=aux
        )
        for output, tensor in zip(outputs, states + results, strict=True):
            output[...] = tensor.array

    def backward(self, state: dict[Any, Any], inputs: Arrays, outputs: Arrays) -> None:
        count, end = len(self.requests), self.operator.input_count
        made = inputs[end : len(self.operator.slots)]
        heads = dict(zip(self.heads, inputs[len(self.operator.slots) :], strict=True))
        states, aux = self._wrapped(inputs[count:end])
        grads, in_grad = self._wrapped(outputs)
        self._instance(state, inputs[:count]).backward(
            req=list(self.requests),
            out_grad=self._wrapped([heads[i] if i in heads else np.zeros_like(x) for i, x in enumerate(made)])[1],
            in_data=self._wrapped(inputs[:count])[1],
            out_data=self._wrapped(made)[1],
            in_grad=in_grad,
            aux=aux,
        )
        if any(tensor.version.count for tensor in states):
            raise OperatorError(f"backward of {self.operator.op_type!r} wrote an auxiliary state; only forward may.")
        for output, tensor in zip(outputs, grads, strict=True):
            output[...] = tensor.array
