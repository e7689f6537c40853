"""What one call at a time needs for itself: an arena, and Programs bound to it."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _seeds
from graphc._models.planning import Plan, Planner, Sizes, remember
from graphc._network.answering import Answers, Question, answer_all, carriers
from graphc._network.lowering import variable_key
from graphc._ops import RANDOM_KEY
from graphc._program import BoundProgram, Program, Workspace, instantiate
from graphc_runtime import Tensor
from graphc_runtime.pages import require_memory

MOST_INSTANCES = 512
MOST_PROGRAMS = 16


class _Pass(NamedTuple):
    plan: Plan
    instance: BoundProgram | None
    is_random: bool


class Caller:
    """All its Instances share one arena, which grows to the largest size seen."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._keys = tuple(map(variable_key, planner.feeds))
        self._workspace = Workspace()
        self._passes: dict[tuple[Sizes, Answers], _Pass] = {}
        self._instances: dict[tuple[Program, Answers], BoundProgram] = {}
        self._key = Tensor.zeros((2,), np.int64)
        self._has_key = False
        self._host_state: dict[Any, Any] = {}

    def run(self, arrays: list[Any], sizes: Sizes) -> list[Array[Any]]:
        """`arrays` go with the planner's `feeds`, and are C-ordered, of their dtypes and of these shapes.

        A GPU takes Tensors too.
        """
        self._has_key = False
        first = self._passes.get((sizes, ())) or self._bind(sizes, ())
        if first.plan.question is None:
            return self._run_pass(arrays, first)
        answers = answer_all(
            lambda before: self._pass(sizes, before).plan.question, partial(self._compute, arrays, sizes)
        )
        return self._run_pass(arrays, self._pass(sizes, answers))

    def _compute(self, arrays: list[Any], sizes: Sizes, question: Question, before: Answers) -> Array[Any]:
        outputs = self._run_pass(arrays, self._pass(sizes, before))
        if question.variable is None:
            return outputs[0]
        key = variable_key(question.variable)
        given = arrays[self._keys.index(key)] if key in self._keys else self._planner.weights[key]
        return given.array if isinstance(given, Tensor) else given

    def _run_pass(self, arrays: list[Any], current: _Pass) -> list[Array[Any]]:
        plan, instance, is_random = current
        if is_random and not self._has_key:  # All passes of one call draw the same numbers.
            self._key.array[...], self._has_key = _seeds.next_key(), True
            self._key.touch()
        outputs = []
        for _, shape, dtype in plan.results:
            outputs.append(np.empty(shape, dtype))
        if instance is not None:
            instance.run_on("forward", arrays + outputs)
        return outputs

    def _pass(self, sizes: Sizes, answers: Answers) -> _Pass:
        return self._passes.get((sizes, answers)) or self._bind(sizes, answers)

    def _bind(self, sizes: Sizes, answers: Answers) -> _Pass:
        planner = self._planner
        plan = planner.plan(sizes, answers)
        bound = _Pass(plan, None, is_random=False)
        if (program := plan.program) is not None:
            lent = dict(zip(self._keys, sizes, strict=True)) | {key: shape for key, shape, _ in plan.results}
            if known := self._instances.get((program, answers)):
                instance = known.resized(lent)
            else:
                tensors = planner.weights | carriers(answers) | {RANDOM_KEY: self._key}
                instance = instantiate(
                    program, tensors, self._host_state, planner.threads, self._workspace, lent, planner.device
                )
                remember(self._instances, (program, answers), instance, MOST_PROGRAMS)
            bound = _Pass(plan, instance, RANDOM_KEY in program.inputs)
            require_memory(sum(math.prod(shape) * dtype.itemsize for _, shape, dtype in plan.results))
        return remember(self._passes, (sizes, answers), bound, MOST_INSTANCES)
