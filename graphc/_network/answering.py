"""Answering questions about data (see `graphc._ops.questions`), for executors and compiled models alike."""

from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray as Array

from graphc._ir import DType
from graphc._ir.prim import Literal
from graphc._network.inference import Survey
from graphc._network.lowering import Task, count_key
from graphc._network.network import Network
from graphc._ops import sized
from graphc_runtime import Tensor
from graphc_runtime.extents import evaluate

Answers = tuple[int | Literal, ...]
"""What data decided so far."""


class Question(NamedTuple):
    """The array that is needed next."""

    shape: tuple[int, ...]
    dtype: DType
    is_count: bool
    variable: str | None
    """The variable that is this array. With None, the Program of a Task that `asks` computes it."""


def open_question(survey: Survey, variables: Container[str]) -> Question | None:
    if survey.question is None:
        return None
    value = survey.question.value
    variable = value.attrs if value.op == "input" and value.attrs in variables else None
    return Question(tuple(evaluate(n, {}) for n in value.shape), value.dtype, survey.question.is_count, variable)


def answer_all(
    question_after: Callable[[Answers], Question | None], compute: Callable[[Question, Answers], Array[Any]]
) -> Answers:
    """Both functions get the answers so far. The array that `compute` returns is not kept."""
    answers: Answers = ()
    while (question := question_after(answers)) is not None:
        found = compute(question, answers)
        answers += (max(int(found.item()), 0) if question.is_count else Literal(found.copy()),)
    return answers


def with_answers(task: Task, answers: Answers, network: Network, survey: Callable[[], Survey]) -> Task:
    """`survey` gives the one made with these answers. Counts stay out of the task; they arrive in `carriers`."""
    contents = tuple(None if isinstance(answer, int) else answer for answer in answers)
    return replace(task, answers=contents, askers=survey().askers if network.is_traced else None)


def carriers(answers: Answers) -> dict[str, Tensor]:
    """The inputs whose sizes tell a Program the counts."""
    return {count_key(i): sized.carrier(n) for i, n in enumerate(answers) if isinstance(n, int)}
