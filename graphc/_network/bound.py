"""A network on the tensors of its variables: the sizes that follow from them, and the Programs bound to them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphc import _seeds
from graphc._network import arrays, inference
from graphc._network.answering import Answers, Question, answer_all, carriers, open_question, with_answers
from graphc._network.lowering import Task, family_for, head_key, output_key, variable_key
from graphc._network.network import Network
from graphc._ops import RANDOM_KEY
from graphc._program import BoundProgram, Workspace, instantiate
from graphc_runtime import Tensor, placing

_SURVEYS_KEPT = 64


class Runner(NamedTuple):
    instance: BoundProgram
    is_random: bool
    heads: dict[int, Tensor]
    """Where the head gradients that it reads go, by the output's position."""


class SharedArena:
    """Memory for passes that take turns. `owner` is the one whose values it holds now."""

    def __init__(self) -> None:
        self.memory = Workspace()
        self.owner: Runner | None = None


class _Probe(NamedTuple):
    """The Program that answers one question, after those `before` it were answered so."""

    before: Answers
    runner: Runner
    result: Tensor


class Bound:
    """One thread at a time may use it. Making it checks every shape and dtype, and compiles nothing.

    Sizes may depend on the variables' contents (see `graphc._ops.questions`), so each forward pass starts with
    `settle`. Whoever only wants outputs calls `forward`.
    """

    def __init__(self, network: Network, variables: Mapping[str, Tensor], device: int | None = None) -> None:
        self.network, self._variables, self._device = network, dict(variables), device
        self.variable_shapes = {name: tensor.shape for name, tensor in variables.items()}
        self.variable_dtypes = {name: tensor.dtype for name, tensor in variables.items()}
        self.runners: dict[str, Runner] = {}
        """For the caller to keep its runners in. It is emptied when they no longer fit."""
        self._retired: list[Runner] = []
        self._probes: dict[tuple[bool, int], _Probe] = {}
        self._surveys: dict[tuple[bool, Answers], inference.Survey] = {}
        self._answers: Answers = ()
        self._key = Tensor.zeros((2,), np.int64)
        self._host_state: dict[Any, Any] = {}  # A CustomOp is one instance in all passes.
        self._outputs: list[Tensor] = []
        self._adopt(self._survey(False, ()))

    def rebind(self, name: str, tensor: Tensor) -> None:
        """Give a variable another tensor of the same shape and dtype."""
        self._variables[name] = tensor
        self.runners.clear()
        self._probes.clear()

    def allocate(self, tensors: Sequence[int], old: Sequence[Tensor] = ()) -> list[Tensor]:
        """Memory for those tensors of the network: the one of `old` in the same place, if it still fits."""
        specs = [(self.shapes[tensor], np.dtype(self.dtypes[tensor] or np.float32)) for tensor in tensors]
        kept = {i: x for i, x in enumerate(old) if (x.shape, x.dtype) == specs[i]}
        return [kept.get(i) or placing.zeros(*spec, self._device) for i, spec in enumerate(specs)]

    def forward(self) -> list[Tensor]:
        """Run an inference pass. The next one overwrites the tensors that it returns."""
        asked = self.settle(is_train=False)
        if (runner := self.runners.get("forward")) is None:
            self._outputs = self.allocate(self.network.outputs, self._outputs)
            task = Task(is_train=False, results=tuple(self.network.outputs))
            runner = self.runners["forward"] = self.instantiate(task, self._outputs)
        if runner.is_random and not asked:
            self.draw_key()
        runner.instance.run("forward")
        return self._outputs

    def draw_key(self) -> None:
        self._key.array[...] = _seeds.next_key()
        self._key.touch()

    def settle(self, is_train: bool) -> bool:
        """Compute all that sizes depend on, and return whether there was any. If so, the pass has its random key."""
        if not self.network.may_ask:
            return False
        answers = answer_all(
            lambda before: open_question(self._survey(is_train, before), self._variables),
            partial(self._compute, is_train),
        )
        if answers != self._answers or self._is_open:
            self._adopt(self._survey(is_train, answers))
            self._answers = answers
            # They are kept until their successors exist, which then take over their prepared weights.
            self._retired = list(self.runners.values()) or self._retired
            self.runners.clear()
        return bool(answers)

    def instantiate(
        self,
        task: Task,
        results: Sequence[Tensor],
        others: Mapping[str, Tensor] | None = None,
        memory: Workspace | None = None,
    ) -> Runner:
        """Bind a Program for the sizes last settled. `others` are the gradients that it writes, by their keys."""
        return self._instantiate(task, self._answers, results, others or {}, memory)

    def _adopt(self, survey: inference.Survey) -> None:
        self.shapes = arrays.decided_shapes(self.network, survey.shapes)
        self.dtypes, self._is_open = survey.dtypes, survey.question is not None

    def _survey(self, is_train: bool, answers: Answers) -> inference.Survey:
        if (survey := self._surveys.pop((is_train, answers), None)) is None:
            survey = inference.survey(self.network, self.variable_shapes, self.variable_dtypes, answers, is_train)
            if len(self._surveys) == _SURVEYS_KEPT:
                del self._surveys[next(iter(self._surveys))]
        self._surveys[is_train, answers] = survey
        return survey

    def _compute(self, is_train: bool, question: Question, before: Answers) -> Any:
        if not before:
            self.draw_key()
        if question.variable is not None:
            return self._variables[question.variable].array
        place = is_train, len(before)
        if (probe := self._probes.get(place)) is None or probe.before != before:
            result = Tensor.zeros(question.shape, question.dtype)
            runner = self._instantiate(Task(is_train, asks=True), before, [result], {})
            probe = self._probes[place] = _Probe(before, runner, result)
        probe.runner.instance.run("forward")
        return probe.result.array

    def _instantiate(
        self,
        task: Task,
        answers: Answers,
        results: Sequence[Tensor],
        others: Mapping[str, Tensor],
        memory: Workspace | None = None,
    ) -> Runner:
        task = with_answers(task, answers, self.network, lambda: self._survey(task.is_train, answers))
        tensors = {variable_key(name): tensor for name, tensor in self._variables.items()} | carriers(answers)
        family, source = family_for(self.network, self.variable_dtypes, task, self._device)
        program = family.program_for({key: tensor.shape for key, tensor in tensors.items()})
        written = {output_key(position): tensor for position, tensor in enumerate(results)} | dict(others)
        tensors |= written
        arrays.check_disjoint(tensors, {*written, *program.destinations.get("forward", ())})
        outputs = enumerate(self.network.outputs)
        heads = {i: self.allocate([tensor])[0] for i, tensor in outputs if head_key(i) in program.inputs}
        tensors |= {head_key(position): head for position, head in heads.items()} | {RANDOM_KEY: self._key}
        instance = instantiate(program, tensors, self._host_state, memory=memory, device=self._device)
        if source is not self.network:
            pairs = zip(source.steps, self.network.steps, strict=True)
            instance.layer_names = {theirs.node.name: ours.node.name for theirs, ours in pairs}
        return Runner(instance, RANDOM_KEY in program.inputs, heads)
