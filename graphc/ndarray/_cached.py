"""A symbol as a function of arrays, which is how a hybridized block runs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc import _seeds
from graphc._exceptions import BadValueError
from graphc._ir import Value, prim
from graphc._ir.value import Budget
from graphc._network import inference
from graphc._network.answering import Answers, Question, answer_all, carriers, open_question, with_answers
from graphc._network.lowering import Task, lower_steps
from graphc._network.network import Network
from graphc._network.recomputation import checked_budget
from graphc._ops.questions import DivergedError, Questions, UnansweredError
from graphc._ops.slots import complete
from graphc.context import Context, _device_of, current_context
from graphc.ndarray import _calls
from graphc.ndarray._array import NDArray, wrap
from graphc.ndarray._computation import Computation, Signature, Spec, Trace, lowering_for
from graphc.ndarray._cutting import Cut, cut_after
from graphc.ndarray._plans import plan_for, signature_of
from graphc.ndarray._tape import state
from graphc_runtime import Tensor
from graphc_runtime.extents import concrete

if TYPE_CHECKING:
    from graphc.symbol import Symbol

_DENSE = {NDArray}


class Networked(Computation):
    """Its inputs are the network's variables, and then a carrier for each count that the data decided."""

    name = "CachedOp"
    is_network, takes_images = True, False

    def __init__(self, network: Network, task: Task, parameters: frozenset[str]) -> None:
        super().__init__()
        self.network, self._task = network, task
        self.budget, self.recomputed = task.budget, network.recomputed
        named = enumerate(network.variables)
        self.parameters = frozenset(i for i, name in named if name in parameters and not task.is_train)

    def _answers(self, shapes: Sequence[Any]) -> list[Any]:
        counts = (shape[0] for shape in shapes[len(self.network.variables) :])
        return [next(counts) if answer is None else answer for answer in self._task.answers]

    def outline(self, signature: Signature) -> list[Spec] | None:
        if self._task.asks:
            return None
        answers = tuple(self._answers([shape for shape, _ in signature]))
        found = _survey(self.network, signature[: len(self.network.variables)], self._task.is_train, answers)
        shapes: list[Any] = [found.shapes[tensor] for tensor in self.network.outputs]
        if not all(map(complete, shapes)):
            return None  # Tracing says why.
        dtypes = (np.dtype(found.dtypes[tensor] or np.float32) for tensor in self.network.outputs)
        return list(zip(shapes, dtypes, strict=True))

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        network, task = self.network, self._task
        context, answers = lowering_for(task.is_train, inputs, wanted), self._answers([x.shape for x in inputs])
        context.questions = Questions(answers, task.askers)
        for name, x in zip(network.variables, inputs, strict=False):
            x.origin = name
        try:
            values = lower_steps(network, dict(zip(network.variables, inputs, strict=False)), context, answers)
        except DivergedError:
            fixed = [prim.placeholder(x.attrs, tuple(map(concrete, x.shape)), x.dtype) for x in inputs]
            return Networked(network, replace(task, askers=None), frozenset()).trace(fixed, wanted)
        except UnansweredError as question:
            if not task.asks:
                raise
            return Trace(inputs, [question.value], {})
        states = enumerate(values[tensor] for tensor in network.variables.values())
        updates = {i: new for i, new in states if new is not inputs[i]}
        return Trace(inputs, [values[tensor] for tensor in network.outputs], updates, context.losses)


def _survey(network: Network, signature: Signature, is_train: bool, answers: Answers) -> inference.Survey:
    shapes, dtypes = (dict(zip(network.variables, (spec[i] for spec in signature), strict=True)) for i in (0, 1))
    return inference.survey(network, shapes, dtypes, answers, is_train)  # type: ignore[arg-type]


class _Function:
    """A network as a function of its variables, in either mode."""

    def __init__(self, network: Network, parameters: frozenset[str], budget: Budget) -> None:
        self._network, self._budget = network, budget
        self._computation = functools.lru_cache(64)(functools.partial(Networked, network, parameters=parameters))
        self._by_mode = [self._computation(Task(is_train, budget=budget)) for is_train in (False, True)]
        self._survey = functools.lru_cache(64)(functools.partial(_survey, network))

    def __call__(self, inputs: Sequence[NDArray], ctx: Context, out: Sequence[NDArray] | None) -> Sequence[NDArray]:
        if not self._network.may_ask:
            return _calls.call(self._by_mode[state.training], inputs, ctx, out)
        key = Tensor(_seeds.next_key())
        computation, counts = self._settled([array._tensor for array in inputs], key, _device_of(ctx))
        return _calls.call(computation, [*inputs, *(wrap(count, ctx) for count in counts)], ctx, out, key)

    def _settled(self, tensors: list[Tensor], key: Tensor, device: int | None) -> tuple[Networked, list[Tensor]]:
        """Compute all that sizes depend on."""
        network, is_train = self._network, state.training
        survey = functools.partial(self._survey, signature_of(tensors), is_train)
        variables = dict(zip(network.variables, tensors, strict=True))

        def after(answers: Answers, asks: bool) -> tuple[Networked, list[Tensor]]:
            task = with_answers(
                Task(is_train, asks=asks, budget=self._budget), answers, network, lambda: survey(answers)
            )
            return self._computation(task), list(carriers(answers).values())

        def compute(question: Question, before: Answers) -> Any:
            if question.variable is not None:
                return variables[question.variable].array
            probe, counts = after(before, asks=True)
            return plan_for(probe.on(device), signature_of(tensors + counts)).runner.run(tensors + counts, key)[0].array

        return after(answer_all(lambda before: open_question(survey(before), variables), compute), asks=False)


class CachedOp:
    """A symbol, compiled as a function of the arrays for its `list_inputs()`. Calls are recorded like any operator's.

    It takes any shapes and dtypes, and may be called from several threads. `parameters` names the inputs that seldom
    change, on which inference works ahead. `flags` are MXNet's hints on memory, and have no effect.
    `memory_budget` is as in `Symbol.bind`.
    """

    def __init__(
        self,
        sym: Symbol,
        flags: Any = (),
        *,
        parameters: Iterable[str] | None = None,
        memory_budget: int | str | None = None,
    ) -> None:
        self._network = network = sym._network
        self._parameters = network.parameters if parameters is None else frozenset(parameters)
        self._budget = checked_budget(memory_budget)
        self._whole = _Function(network, self._parameters, self._budget)
        self._cuts: dict[tuple[int, ...], tuple[Cut, _Function] | None] = {}
        self._lookups = [
            step
            for step in network.steps
            if vars(step.operator).get("sparse_grad") or step.operator.name == "_contrib_SparseEmbedding"
        ]
        """The steps whose gradient is sparse although their inputs are dense."""
        is_plain = not self._lookups and len(network.inputs) == len(network.variables)
        self._plain_count = len(network.inputs) if is_plain else None
        """How many dense arrays can go straight to the whole network."""

    def __call__(self, *args: NDArray, out: Any = None, default_ctx: Any = None) -> Any:
        """Return the output, or a list if there are several."""
        function, inputs = self._whole, args
        if len(args) != self._plain_count or {*map(type, args)} != _DENSE:
            function, inputs = self._beyond_sparse(self._variables(args))
        ctx = args[0]._ctx if args else default_ctx or current_context()
        if out is None:
            outputs = function(inputs, ctx, None)
            return outputs[0] if len(outputs) == 1 else outputs
        function(inputs, ctx, [out] if isinstance(out, NDArray) else out)
        return out

    def _beyond_sparse(self, inputs: Sequence[NDArray]) -> tuple[_Function, Any]:
        """Run the operators on sparse arrays, and return what is left to run, with its inputs."""
        sparse = tuple(i for i, array in enumerate(inputs) if array.stype != "default")
        if not ((sparse or self._lookups) and (parts := self._cut(sparse))):
            return self._whole, inputs
        (first, _, needed), function = parts
        arrays = dict(zip(self._network.variables.values(), inputs, strict=True))
        for _, operator, tensors in first:
            reads, writes = [arrays[x] for x in tensors[: operator.input_count]], tensors[operator.input_count :]
            arrays.update(zip(writes, _calls.invoke(operator, reads, inputs[0]._ctx), strict=True))
        return function, [arrays[tensor] for tensor in needed]

    def _cut(self, sparse: tuple[int, ...]) -> tuple[Cut, _Function] | None:
        if sparse not in self._cuts:
            variables = list(self._network.variables.values())
            tensors = {variables[position] for position in sparse}
            readers = [step for step in self._network.steps if tensors.intersection(step.tensors)]
            cut = cut_after(self._network, [*self._lookups, *readers])
            self._cuts[sparse] = cut and (cut, _Function(cut.rest, self._parameters, self._budget))
        return self._cuts[sparse]

    def _variables(self, args: Sequence[NDArray]) -> Sequence[NDArray]:
        names = self._network.inputs
        if len(args) != len(names):
            raise BadValueError(f"The graph takes {len(names)} arrays ({', '.join(names):.300}), but got {len(args)}.")
        for array in args:
            if not isinstance(array, NDArray):
                name = names[[each is array for each in args].index(True)]
                raise TypeError(f"{name!r} is of type {type(array).__name__}; convert it with mx.nd.array.")
        if len(names) == len(self._network.variables):
            return args
        found: dict[str, NDArray] = {}
        for name, array in zip(names, args, strict=True):
            if found.setdefault(name, array) is not array:
                raise BadValueError(f"Two variables are named {name!r}, but their arrays differ; rename one.")
        return list(found.values())
