"""Numbers that a lowering needs, and that depend on the graph's inputs.

A lowering asks for them in a fixed order. At the first question without an answer it stops, a small Program computes
that value, and the lowering starts again. `graphc._network.answering` does the running.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from graphc._ir import Value
from graphc._ir.prim import Literal
from graphc._ops.slots import OperatorError
from graphc_runtime.extents import Extent, Symbolic

Answer: TypeAlias = int | Symbolic | Literal
"""A count, which can turn symbolic, or contents, for which a Program is specialized."""


class UnansweredError(Exception):
    """The value that must be computed before lowering can go on."""

    def __init__(self, value: Value, is_count: bool) -> None:
        super().__init__(f"the lowering needs the contents of {value}")
        self.value, self.is_count = value, is_count


class DivergedError(Exception):
    """A lowering asks other questions than were answered, as one on symbolic sizes may, since it knows less."""


class Questions:
    def __init__(self, answers: Iterable[Answer] = (), expected: Sequence[int] | None = None) -> None:
        self._remaining, self._expected = iter(answers), expected
        self._given: dict[tuple[Value, bool], Answer] = {}
        self.step = 0
        """Tells the step that is being lowered from the others."""
        self.askers: list[int] = []
        """The step behind each question. If there are `expected` ones, they must be those."""

    def count(self, value: Value) -> Extent:
        """An integer scalar as an extent. A negative one counts as 0."""
        answer = self._answer(value, is_count=True)
        assert not isinstance(answer, Literal)
        return answer

    def contents(self, value: Value) -> NDArray[Any]:
        answer = self._answer(value, is_count=False)
        assert isinstance(answer, Literal)
        return answer.array

    def _answer(self, value: Value, is_count: bool) -> Answer:
        if (value, is_count) not in self._given:
            self.askers.append(self.step)
            if self._expected is not None and list(self._expected[: len(self.askers)]) != self.askers:
                raise DivergedError
            if (answer := next(self._remaining, None)) is None:
                raise UnansweredError(value, is_count)
            self._given[value, is_count] = answer
        return self._given[value, is_count]


class NoQuestions(Questions):
    """Stands in where nothing can be computed ahead, such as the body of a loop."""

    def _answer(self, value: Value, is_count: bool) -> Answer:
        raise OperatorError("a size or a setting depends on data inside a loop, which is not supported")
