"""A model as a graph of primitives, at sizes that stay symbolic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir import DType, Graph, Shape, Value, evaluate, prim, topological_order
from graphc._models.interface import TensorInfo
from graphc._network import inference
from graphc._network.arrays import listing
from graphc._network.lowering import lower_steps, output_key, variable_key
from graphc._network.network import Network
from graphc._ops import RANDOM_KEY, Lowering
from graphc._ops.questions import Answer, Questions, UnansweredError
from graphc._ops.slots import complete
from graphc_runtime.extents import Dimension, Symbolic, concrete, substitute, variables_of

Dimensions = Mapping[str, Dimension]


class Port(NamedTuple):
    """A tensor that a library takes or gives. In `shape`, a string names a dimension and None follows from them."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: DType


class Traced(NamedTuple):
    graph: Graph
    others: dict[str, Value]
    """The outputs of a run, or the labels of a step, by their keys."""


class Lowered(NamedTuple):
    context: Lowering
    variables: dict[str, Value]
    values: dict[int, Value]


def input_ports(inputs: Iterable[TensorInfo]) -> list[Port]:
    """An open size gets a name of its own."""
    ports = []
    for name, shape, dtype in inputs:
        if shape is None:
            raise BadValueError(
                f"A library needs the shape of {name!r}; give it to compile, with a name for each size that stays "
                "free, as in ('N', 3, 224, 224)."
            )
        named = tuple(f"{name}_{axis}" if n is None else n for axis, n in enumerate(shape))
        ports.append(Port(name, named, np.dtype(dtype)))
    return ports


def shapes_of(ports: Iterable[Port], dimensions: Dimensions) -> dict[str, Shape]:
    return {name: tuple(n if isinstance(n, int) else dimensions[str(n)] for n in shape) for name, shape, _ in ports}


class Source(NamedTuple):
    """What both inference and training start from."""

    inputs: Sequence[Port]
    parameters: Mapping[str, Array[Any]]
    constants: frozenset[str]
    """The parameters that can never change."""

    def lower(self, network: Network, shapes: Mapping[str, Shape], is_train: bool) -> Lowered:
        """Unlike the JIT, which checks each call's shapes, this leaves guards for all that the operators require."""
        shapes = {name: x.shape for name, x in self.parameters.items()} | dict(shapes)
        given = {name: x.dtype for name, x in self.parameters.items()} | {port.name: port.dtype for port in self.inputs}
        answers: list[Answer] = []
        while (survey := inference.survey(network, shapes, given, answers, is_train)).question is not None:
            if (answer := self._answer(survey.question)) is not None:
                answers.append(answer)
            elif (fixed := _with_fixed_sizes(shapes, survey.question.value)) != shapes:
                shapes, answers = fixed, []
            else:
                raise _depends_on_data(network, survey.askers)
        if undecided := [name for name, tensor in network.variables.items() if not complete(survey.shapes[tensor])]:
            raise BadValueError(f"The shapes of {listing(undecided)} do not follow from the inputs'; state them too.")
        dtypes = inference.infer_types(network, given, default=np.dtype(np.float32))
        variables = {
            name: prim.placeholder(variable_key(name), survey.shapes[i], np.dtype(survey.dtypes[i] or dtypes[i]))  # type: ignore[arg-type]
            for name, i in network.variables.items()
        }
        context = Lowering(is_train)
        context.questions = Questions(answers)
        return Lowered(context, variables, lower_steps(network, variables, context, answers))

    def _answer(self, question: UnansweredError) -> Answer | None:
        values = topological_order([question.value])
        if _dimensions_in(values) or any(x.op == "input" and x.attrs not in self.constants for x in values):
            return None
        (found,) = evaluate([question.value], self.parameters)
        return max(int(found.item()), 0) if question.is_count else prim.Literal(found.copy())


def _dimensions_in(values: Iterable[Value]) -> set[Any]:
    extents = (n for x in values for n in (*x.shape, x.attrs) if isinstance(n, Symbolic))
    return {variable for n in extents for variable in variables_of(n)}


def _with_fixed_sizes(shapes: Mapping[str, Shape], asked: Value) -> dict[str, Shape]:
    """Arithmetic on sizes that extents cannot express is done once those sizes are numbers."""
    sizes = {n: concrete(n) for n in _dimensions_in(topological_order([asked]))}
    return {name: tuple(substitute(n, sizes) for n in shape) for name, shape in shapes.items()}


def _depends_on_data(network: Network, askers: Sequence[int]) -> Exception:
    node = network.entries[askers[-1]].node
    title = node.operator.name if node.operator else "Variable"
    return UnsupportedError(
        f"{title} {node.name!r} has a size or a setting that depends on data, and a library allocates nothing while "
        "it runs; cut the model before that layer with outputs, or make the input that decides it a parameter."
    )


def next_key(context: Lowering) -> dict[str, Value]:
    """The update that gives the next call other random numbers, as `graphc._seeds` does."""
    key = prim.placeholder(RANDOM_KEY, (2,), np.int64)
    return {RANDOM_KEY: key + prim.constant([0, 1], np.int64)} if context.streams else {}


def trace_inference(source: Source, network: Network, dimensions: Dimensions) -> Traced:
    context, _, values = source.lower(network, shapes_of(source.inputs, dimensions), is_train=False)
    outputs = {output_key(position): values[tensor] for position, tensor in enumerate(network.outputs)}
    parameters = frozenset(map(variable_key, source.parameters))
    return Traced(Graph({"forward": outputs | next_key(context)}, parameters), outputs)
