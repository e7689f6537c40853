"""From a graph of primitives to a Program, and from a Program to something that runs."""

from collections.abc import Callable, Mapping

from graphc._ir import Graph, Shape, evaluate
from graphc_runtime import Tensor

__all__ = ["Instance", "Program", "ProgramFamily", "compile_graph", "instantiate"]


class Program:
    """Immutable, and shared by all its instances."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.inputs = frozenset(v.attrs for v in graph.values() if v.op == "input")
        """The names of the tensors that it really reads. A loss head's head gradient is not among them."""


class Instance:
    """A Program bound to tensors, with an arena of its own."""

    def __init__(self, program: Program, tensors: Mapping[str, Tensor]) -> None:
        self.program, self._tensors = program, dict(tensors)
        self._seen: dict[str, object] = {}

    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""
        stages = self.program.graph.stages
        first = next(iter(stages))
        arrays = {name: tensor.array for name, tensor in self._tensors.items()}
        if stage == first:
            self._seen = {name: arrays[name].copy() for name in stages[first]}
        results = [a.copy() for a in evaluate(list(stages[stage].values()), arrays | self._seen)]  # type: ignore
        for name, array in zip(stages[stage], results, strict=True):
            self._tensors[name].array[...] = array
            self._tensors[name].touch()

    def describe(self) -> str:
        """The fused kernels of each stage, and the arena."""
        return str(self.program.graph)


def compile_graph(graph: Graph) -> Program:
    return Program(graph)


def instantiate(program: Program, tensors: Mapping[str, Tensor]) -> Instance:
    """Bind every input and destination by name; other entries are ignored."""
    return Instance(program, tensors)


class ProgramFamily:
    """The Programs of one computation at the sizes seen so far. Thread-safe and bounded.

    `build` gets a shape for each name given to `program_for`, in which extents that have varied are symbolic, and
    returns the graph. Give every input whose shape can vary; any other placeholder's shape must follow from these.
    """

    def __init__(self, build: Callable[[Mapping[str, Shape]], Graph]) -> None:
        self._build = build

    def program_for(self, shapes: Mapping[str, tuple[int, ...]]) -> Program:
        return compile_graph(self._build(shapes))
