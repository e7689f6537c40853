"""From a graph to a list of kernels for each stage: at least one for every stored value and every destination."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from graphc._ir import Graph, Value, topological_order
from graphc._passes.layout import Order
from graphc._program import contractions, windows
from graphc._program.reader import Reader
from graphc_kernels import expr
from graphc_kernels.axes import merge_summed, ravel, real
from graphc_kernels.cpu.staging import stage
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Contraction, Kernel, store
from graphc_kernels.target import Target
from graphc_runtime.extents import Dimension, Extent, product, same
from graphc_runtime.program import PREPARE, Binding
from graphc_runtime.tensor import Tensor


@dataclass(frozen=True)
class Step:
    kernel: Kernel
    computes: tuple[Value, ...]  # For people to read.

    @property
    def label(self) -> str:
        kernel = self.kernel
        ops = "+".join(dict.fromkeys(value.op for value in self.computes)) or "copy"
        layers = ", ".join(dict.fromkeys(repr(value.origin) for value in self.computes if value.origin))
        loops = " x ".join(str(axis.extent) for axis in kernel.axes) or "1"
        return f"{ops} [{loops}] -> {', '.join(map(str, kernel.writes))}" + (f" for {layers}" if layers else "")


@dataclass
class Schedule:
    """The kernels of a Program, in order."""

    stages: dict[str, list[Step]]
    bindings: dict[Buffer, Binding] = field(default_factory=dict)  # All other buffers are the planner's.
    updates: dict[Buffer, Buffer] = field(default_factory=dict)  # The new contents of an input, and that input.
    derived: dict[Dimension, Extent] = field(default_factory=dict)

    def __str__(self) -> str:
        steps = ((name, step) for name, stage in self.stages.items() for step in stage)
        return "\n\n".join(f"# {name}: {step.label}\n{step.kernel}" for name, step in steps)


def lower(
    graph: Graph, stored: set[Value], fixed: set[Value], orders: Mapping[Value, Order], target: Target
) -> Schedule:
    return _Lowering(graph, stored, fixed, Reader(orders), target).run()


class _Lowering:
    def __init__(self, graph: Graph, stored: set[Value], fixed: set[Value], reader: Reader, target: Target) -> None:
        self.graph, self.stored, self.fixed, self.reader, self.target = graph, stored, fixed, reader, target
        self.schedule = Schedule({name: [] for name in (PREPARE, *graph.stages)})
        self.named: dict[str, Buffer] = {}
        self.prepared: set[Buffer] = set()

    def run(self) -> Schedule:
        depths: dict[Value, int] = {}
        for value in self.graph.values():
            depths[value] = 1 + max((depths[x] for x in value.inputs), default=0)
            if value.op == "input" or (value.op == "constant" and value.size != 1):
                self._bind_source(value)
        inputs = set(self.named)

        done: set[Value] = set()
        for name, destinations in self.graph.stages.items():
            # Shallow results first: a weight's gradient is then taken as soon as it can be, which frees its inputs.
            for destination, result in sorted(destinations.items(), key=lambda item: depths[item[1]]):
                for value in topological_order([result], done):
                    if value in self.stored:
                        self._compute(name, value)
                self._write(name, destination, result, updating=destination in inputs)
        self.schedule.derived = {size: extent for extent, size in self.reader.derived.items()}
        return self.schedule

    def _new_buffer(self, name: str, value: Value) -> Buffer:
        return Buffer(name, value.dtype, product(self.reader.shape(value)))

    def _bound(self, name: str, value: Value) -> Buffer:
        if name not in self.named:
            self.named[name] = self._new_buffer(repr(name), value)
            self.schedule.bindings[self.named[name]] = Binding(name, value.shape, value.dtype)
        binding = self.schedule.bindings[self.named[name]]
        if binding.dtype != value.dtype or not same(product(binding.shape), value.size):
            raise ValueError(f"{name!r} is both {binding.dtype}{list(binding.shape)} and {value}")
        return self.named[name]

    def _bind_source(self, value: Value) -> None:
        if value.op == "input":
            buffer = self._bound(value.attrs, value)
        else:
            buffer = self._new_buffer("constant", value)
            self.schedule.bindings[buffer] = Binding("", value.shape, value.dtype, Tensor.copy_of(value.attrs.array))
        self.reader.buffers[value] = buffer
        if value in self.fixed:
            self.prepared.add(buffer)

    def _compute(self, stage_name: str, value: Value) -> None:
        buffer = self.reader.buffers[value] = self._new_buffer(f"t{len(self.reader.buffers)}", value)
        rule = _RULES.get(value.op, _lower_elementwise)
        self._add(PREPARE if value in self.fixed else stage_name, rule(self.reader, value), value, buffer)

    def _write(self, stage_name: str, destination: str, value: Value, *, updating: bool) -> None:
        if 0 in value.shape:
            self.schedule.bindings[Buffer("empty", value.dtype, 0)] = Binding(destination, value.shape, value.dtype)
            return
        buffer = self._bound(destination, value)
        if updating:
            new = self._new_buffer(f"new {buffer}", value)
            self.schedule.updates[new], buffer = buffer, new
        shape = self.reader.shape(value)
        loops, point = self.reader.axes(shape, range(value.ndim))
        kernel = Kernel(real(loops), (store(buffer, ravel(point, shape), self.reader.read(value, point)),))
        self._add(stage_name, [kernel], None, buffer)

    def _add(self, stage_name: str, work: Iterable[Kernel | Contraction], value: Value | None, result: Buffer) -> None:
        computes = (*self.reader.inlined, *([value] if value is not None else []))
        for item in work:
            for kernel in stage(item, self.target, self.prepared.__contains__):
                helper = result not in kernel.writes
                ahead = helper and self.prepared.issuperset(kernel.reads) and not kernel.dimensions
                if ahead or stage_name == PREPARE:
                    self.prepared.update(kernel.writes)
                step = Step(kernel, computes if kernel.sums or not helper else ())
                self.schedule.stages[PREPARE if ahead else stage_name].append(step)
        self.reader.forget()


def _lower_elementwise(reader: Reader, value: Value) -> list[Kernel]:
    loops, point = reader.axes(reader.shape(value), reader.order(value))
    element = reader.compute(value, point)
    return [Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, point), element),))]


def _lower_reduce(reader: Reader, value: Value) -> list[Kernel]:
    (x,), (kind, axes) = value.inputs, value.attrs
    loops, kept = reader.axes(reader.shape(value), reader.order(x))
    summed, rest = reader.axes([n if i in axes else 1 for i, n in enumerate(reader.shape(x))], reader.order(x), "r")
    total = expr.reduce(kind, summed, reader.read(x, [a + b for a, b in zip(kept, rest, strict=True)]))
    return [Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, kept), merge_summed(total)),))]


def _lower_concat(reader: Reader, value: Value) -> list[Kernel]:
    """One copy for each part, which fusion moves into the kernel that makes the part."""
    kernels, starts = [], [0] * value.ndim
    for part in value.inputs:
        loops, point = reader.axes(reader.shape(part), reader.order(value))
        offset = reader.offset(value, [start + i for start, i in zip(starts, point, strict=True)])
        kernels.append(Kernel(real(loops), (store(reader.buffers[value], offset, reader.read(part, point)),)))
        starts[value.attrs] += reader.shape(part)[value.attrs]
    return kernels


_Rule = Callable[[Reader, Value], Sequence[Kernel | Contraction]]


def _convolution(dense: _Rule, depthwise: _Rule) -> _Rule:
    return lambda reader, value: (depthwise if windows.is_depthwise(value) else dense)(reader, value)


_RULES: dict[str, _Rule] = {
    "reduce": _lower_reduce,
    "concat": _lower_concat,
    "matmul": contractions.lower_matmul,
    "conv": _convolution(contractions.lower_conv, windows.lower_depthwise),
    "conv_input_grad": _convolution(contractions.lower_conv_input_grad, windows.lower_depthwise),
    "conv_weight_grad": _convolution(contractions.lower_conv_weight_grad, windows.lower_depthwise_weight_grad),
    "pool": windows.lower_pool,
    "pool_choice": windows.lower_pool_choice,
    "unpool": windows.lower_unpool,
}
