"""What one call at a time needs for itself: an arena, and Programs bound to it."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _seeds
from graphc._ir import DType
from graphc._models.planning import Plan, Planner, Sizes
from graphc._network.answering import Answers, Question, answer_all, carriers
from graphc._network.lowering import variable_key
from graphc._ops import RANDOM_KEY
from graphc._program import Instance, Workspace, instantiate
from graphc_runtime import Tensor

MOST_INSTANCES = 512


class _Pass(NamedTuple):
    plan: Plan
    instance: Instance | None
    blanks: dict[str, Tensor]
    """What it points at while another one runs, so that it keeps no arrays of an old call alive."""
    is_random: bool


class Caller:
    """All its Instances share one arena, which grows to the largest size seen."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._keys = tuple(map(variable_key, planner.feeds))
        self._workspace = Workspace()
        self._passes: dict[tuple[Sizes, Answers], _Pass] = {}
        self._last: list[_Pass] = []
        self._blank = np.empty(0, np.uint8)  # Never touched, so a large one takes no real memory.
        self._key = Tensor.zeros((2,), np.int64)
        self._has_key = False
        self._may_ask = planner.network.may_ask
        self._host_state: dict[Any, Any] = {}

    def run(self, arrays: list[Array[Any]]) -> list[Array[Any]]:
        """`arrays` go with the planner's `feeds`, and are C-ordered and of their dtypes."""
        sizes = tuple([x.shape for x in arrays])
        answers: Answers = ()
        self._has_key = False
        if self._may_ask:
            answers = answer_all(
                lambda before: self._pass(sizes, before).plan.question, partial(self._compute, arrays, sizes)
            )
        return self._run_pass(arrays, sizes, answers)

    def _compute(self, arrays: list[Array[Any]], sizes: Sizes, question: Question, before: Answers) -> Array[Any]:
        outputs = self._run_pass(arrays, sizes, before)
        if question.variable is None:
            return outputs[0]
        key = variable_key(question.variable)
        return arrays[self._keys.index(key)] if key in self._keys else self._planner.weights[key].array

    def _run_pass(self, arrays: list[Array[Any]], sizes: Sizes, answers: Answers) -> list[Array[Any]]:
        plan, instance, _, is_random = current = self._pass(sizes, answers)
        depth = len(answers)
        if depth == len(self._last) or self._last[depth] is not current:
            self._release_from(depth)
            self._last.append(current)
        if is_random and not self._has_key:  # All passes of one call draw the same numbers.
            self._key.array[...], self._has_key = _seeds.next_key(), True
        outputs = []
        if instance is not None:
            for key, x in zip(self._keys, arrays, strict=False):
                instance.rebind(key, Tensor(x))
            for key, shape, dtype in plan.results:
                outputs.append(output := np.empty(shape, dtype))
                instance.rebind(key, Tensor(output))
            instance.run("forward")
        return outputs

    def _pass(self, sizes: Sizes, answers: Answers) -> _Pass:
        return self._passes.get((sizes, answers)) or self._bind(sizes, answers)

    def _release_from(self, depth: int) -> None:
        while len(self._last) > depth:
            _, instance, blanks, _ = self._last.pop()
            if instance is not None:
                for key, blank in blanks.items():
                    instance.rebind(key, blank)

    def _bind(self, sizes: Sizes, answers: Answers) -> _Pass:
        planner = self._planner
        plan = planner.plan(sizes, answers)
        bound = _Pass(plan, None, {}, is_random=False)
        if (program := plan.program) is not None:
            feeds = zip(self._keys, sizes, planner.feeds.values(), strict=True)
            blanks = {key: self._blank_tensor(shape, dtype) for key, shape, dtype in (*feeds, *plan.results)}
            tensors = planner.weights | blanks | carriers(answers) | {RANDOM_KEY: self._key}
            instance = instantiate(program, tensors, self._host_state, planner.threads, self._workspace)
            bound = _Pass(plan, instance, blanks, RANDOM_KEY in program.inputs)
        if len(self._passes) >= MOST_INSTANCES:
            del self._passes[next(iter(self._passes))]
        self._passes[sizes, answers] = bound
        return bound

    def _blank_tensor(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if size > self._blank.size:
            self._blank = np.empty(2 * size, np.uint8)
        return Tensor(self._blank[:size].view(dtype).reshape(shape))
