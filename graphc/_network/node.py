"""Nodes, and where in the user's program they come from."""

import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from graphc._ops import Operator, OperatorError

SHORT_ANNOTATIONS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")
"""Annotations that may be written without their underscores. They are stored with them."""

Source: TypeAlias = tuple[str, int] | str
"""A file and line of Python, or the name of the graph file that a node was read from."""


class Entry(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int

    @property
    def name(self) -> str:
        node, operator = self.node, self.node.operator
        return node.name if operator is None else f"{node.name}_{operator.slots[operator.input_count + self.output]}"


class Node:
    """An operator applied to inputs, or a variable, whose `operator` is None. Only annotations ever change."""

    __slots__ = ("attrs", "inputs", "name", "operator", "source")

    def __init__(
        self, operator: Operator | None, name: str, attrs: dict[str, str], inputs: tuple[Entry, ...], source: Source
    ) -> None:
        self.operator, self.name, self.attrs, self.inputs, self.source = operator, name, attrs, inputs, source

    @property
    def outputs(self) -> list[Entry]:
        return [Entry(self, i) for i in range(self.operator.output_count if self.operator else 1)]

    def with_inputs(self, inputs: Iterable[Entry]) -> "Node":
        """This very node if they are its own."""
        inputs = tuple(inputs)
        return self if inputs == self.inputs else Node(self.operator, self.name, dict(self.attrs), inputs, self.source)

    def inputs_in(self, slots: Iterable[str]) -> list["Node"]:
        """The nodes that feed those of `slots` that this node has."""
        positions = self.operator.positions if self.operator else {}
        count = len(self.inputs)
        return [self.inputs[positions[slot]].node for slot in slots if positions.get(slot, count) < count]

    def error(self, problem: object, *details: str) -> OperatorError:
        title = f"{self.operator.name if self.operator else 'Variable'} {self.name!r}"
        return OperatorError("\n  ".join([f"{title}: {problem}.", *details, describe_source(self.source)]))

    def check_states(self) -> None:
        """An operator writes to its auxiliary states, and only a variable has storage to write to."""
        for state in self.inputs_in(self.operator.auxiliary if self.operator else ()):
            if state.operator is not None:
                raise self.error(f"an auxiliary state must be a variable, but {state.name!r} is an operator; use var()")

    def set_default_initializers(self) -> None:
        for slot, initializer in self.operator.initializers.items() if self.operator else ():
            for node in self.inputs_in([slot]):
                if node.operator is None:
                    node.attrs.setdefault("__init__", initializer)


def stored_form(attrs: Mapping[str, str]) -> dict[str, str]:
    return {f"__{key}__" if key in SHORT_ANNOTATIONS else key: text for key, text in attrs.items()}


def listed_form(attrs: Mapping[str, str]) -> dict[str, str]:
    """As MXNet lists them: a short annotation appears under both spellings."""
    return {**attrs, **{key: attrs[f"__{key}__"] for key in SHORT_ANNOTATIONS if f"__{key}__" in attrs}}


def caller() -> Source:
    """The innermost line that is not graphc's. Its text is looked up only if there is an error to show."""
    frame = sys._getframe(1)
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("graphc."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def describe_source(source: Source) -> str:
    if isinstance(source, str):
        return f"loaded from {source}"
    text = linecache.getline(*source).strip()
    return f"made at {source[0]}:{source[1]}" + (f": {text}" if text else "")


def depth_first(heads: Iterable[Entry]) -> list[Node]:
    """The nodes that `heads` depend on, inputs first and left to right. An unrolled graph is too deep to recurse on."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Entry]]] = [(None, iter(heads))]
    while stack:
        for node, _ in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(node.inputs)))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order
