"""What all callers of a compiled model share: its weights, its Programs, and what each set of shapes leads to."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from graphc._exceptions import BadValueError
from graphc._ir import DType, Graph, Shape
from graphc._models.interface import TensorInfo, as_dims, as_pattern
from graphc._models.model import Dtypes, Model, Shapes
from graphc._network import arrays, inference
from graphc._network.answering import Answers, Question, carriers, open_question, with_answers
from graphc._network.lowering import Task, lower, output_key, variable_key
from graphc._network.network import Network
from graphc._ops import OperatorError
from graphc._ops.questions import UnansweredError
from graphc._program import Program, ProgramFamily
from graphc.ndarray._dtypes import as_dtype
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.forking import cached_property

K = TypeVar("K")
V = TypeVar("V")

MOST_PLANS = 1024
MOST_FAMILIES = 32

Sizes = tuple[tuple[int, ...], ...]
"""The shape of each input that the graph reads."""


class Plan(NamedTuple):
    """One pass: it gives the outputs, or the answer to the next question."""

    program: Program | None
    """None if a variable is the answer."""
    results: tuple[tuple[str, tuple[int, ...], DType], ...]
    """The key, shape and dtype of each array that the Program writes."""
    question: Question | None


class Planner:
    """Thread-safe. Whoever needs a new Program compiles it, while those who need none carry on."""

    def __init__(
        self, model: Model, shapes: Shapes | None, dtypes: Dtypes | None, threads: int | None, device: int | None = None
    ) -> None:
        self.device = device
        self.network = network = model._network
        self.model = copy.copy(model)
        self.model.params = model._arrays()  # Those compiled, whatever the user puts in their place later.
        self.threads, self.labels, self.output_names = threads, frozenset(model._labels), model._output_names
        self.inputs = model._inputs_with(shapes, dtypes)
        self.feeds = {name: as_dtype(dtype) for name, _, dtype in self.inputs if name in network.variables}
        params = {name: array._tensor for name, array in model._arrays().items() if name in network.variables}
        self.weights = {variable_key(name): tensor for name, tensor in params.items()}

        self._weight_shapes = {name: tensor.shape for name, tensor in params.items()}
        self._types = self.feeds | {name: tensor.dtype for name, tensor in params.items()}
        self._patterns = {name: shape for name, shape, _ in self.inputs if name in self.feeds}
        self._varying = {
            (variable_key(name), axis): n or f"{name}[{axis}]"
            for name, shape in self._patterns.items()
            for axis, n in enumerate(shape or ())
            if not isinstance(n, int)
        }
        self._needs_no_survey = network.is_traced and all(step.operator.is_traced for step in network.steps)
        self._families: dict[Task, ProgramFamily] = {}
        self._plans: dict[tuple[Sizes, Answers], Plan] = {}

    @cached_property
    def outputs(self) -> list[TensorInfo]:
        shapes = {name: as_dims(pattern) for name, pattern in self._patterns.items()}
        known = inference.survey(self.network, shapes | self._weight_shapes, self._types)
        return [
            TensorInfo(name, as_pattern(known.shapes[tensor]), known.dtypes[tensor])
            for name, tensor in zip(self.output_names, self.network.outputs, strict=True)
        ]

    def compile_or_check(self) -> None:
        """Schedules are chosen for real sizes, so where some are open, the first call must bring them."""
        if None in self._patterns.values() or self._varying:
            _ = self.outputs
        else:
            self.plan(tuple(self._patterns.values()), ())  # type: ignore[arg-type]  # Every extent is a number.

    def plan(self, sizes: Sizes, answers: Answers) -> Plan:
        if (plan := self._plans.get((sizes, answers))) is None:
            given = dict(zip(self.feeds, sizes, strict=True))
            try:
                variables = given | self._weight_shapes
                plan = (None if answers else self._unsurveyed_plan(variables)) or self._new_plan(variables, answers)
            except OperatorError as error:
                raise self._misfit(given, error) from None
            remember(self._plans, (sizes, answers), plan, MOST_PLANS)
        return plan

    def _unsurveyed_plan(self, variables: Mapping[str, tuple[int, ...]]) -> Plan | None:
        """Imported operators have no shape rules but their lowering, whose guards a Program keeps.

        So unless one of them asks about data, a Program that serves the sizes has checked them, and knows the outputs.
        """
        if not self._needs_no_survey:
            return None
        task = Task(is_train=False, results=tuple(self.network.outputs), askers=())
        shapes = {variable_key(name): shape for name, shape in variables.items()}
        try:
            program = self._family(task).program_for(shapes, self._varying)
        except UnansweredError:
            self._needs_no_survey = False
            return None
        except OperatorError:  # The survey tells it in numbers.
            return None
        sizes: dict[Atom, int] = {n: shapes[name][axis] for n, (name, axis) in program.dimensions.items()}
        written = {binding.name: binding for binding in program.bindings}
        outputs = (written[output_key(position)] for position in range(len(self.network.outputs)))
        return Plan(
            program, tuple((x.name, tuple(evaluate(n, sizes) for n in x.shape), x.dtype) for x in outputs), None
        )

    def _family(self, task: Task) -> ProgramFamily:
        if (family := self._families.get(task)) is None:
            family = ProgramFamily(
                partial(_graph, self.network, self._types, task, frozenset(self.weights)), self.device
            )
            family = remember(self._families, task, family, MOST_FAMILIES)
        return family

    def _new_plan(self, variables: Mapping[str, tuple[int, ...]], answers: Answers) -> Plan:
        network = self.network
        survey = inference.survey(network, variables, self._types, answers)
        if (question := open_question(survey, variables)) is None:
            task = Task(is_train=False, results=tuple(network.outputs))
            decided = arrays.decided_shapes(network, survey.shapes)
            results = [(decided[tensor], as_dtype(survey.dtypes[tensor])) for tensor in network.outputs]
        elif question.variable is None:
            task, results = Task(is_train=False, asks=True), [(question.shape, question.dtype)]
        else:
            return Plan(None, (), question)
        task = with_answers(task, answers, network, lambda: survey)
        shapes = {variable_key(name): shape for name, shape in variables.items()}
        shapes |= {key: carrier.array.shape for key, carrier in carriers(answers).items()}
        program = self._family(task).program_for(shapes, self._varying)
        return Plan(program, tuple((output_key(i), *result) for i, result in enumerate(results)), question)

    def _misfit(self, given: Mapping[str, tuple[int, ...]], error: OperatorError) -> Exception:
        def described(name: str) -> str:
            pattern = self._patterns[name]
            expected = "" if pattern in (None, given[name]) else f", where the model was compiled for {pattern}"
            return f"{name!r} has the shape {given[name]}{expected}"

        if not given:
            return error
        return BadValueError(f"The graph cannot run on these inputs: {'; '.join(map(described, given))}.\n{error}")


def remember(cache: dict[K, V], key: K, value: V, most: int) -> V:
    """Each step is atomic, so threads need no lock. Of two that bring the same key, both get the first one's value."""
    if len(cache) >= most:
        for oldest in list(cache)[: len(cache) - most * 7 // 8]:
            cache.pop(oldest, None)
    return cache.setdefault(key, value)


def _graph(
    network: Network, dtypes: Mapping[str, DType], task: Task, weights: frozenset[str], shapes: Mapping[str, Shape]
) -> Graph:
    """An executor guesses which variables are parameters, and a model knows."""
    return replace(lower(network, shapes, dtypes, task), parameters=weights)
