"""From a graph to a list of steps for each stage: at least one for every stored value and every destination."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from graphc._ir import Graph, Value, topological_order
from graphc._passes.analysis import is_empty
from graphc._program import loops, windows
from graphc._program.backends import Backend
from graphc._program.reader import Reader
from graphc._program.schedule import AnyStep, Callback, Repeat, Schedule, Step
from graphc_kernels import expr
from graphc_kernels.axes import new_axis, ravel, real
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Contraction, Kernel, store
from graphc_runtime.extents import product, same
from graphc_runtime.program import PREPARE, Binding
from graphc_runtime.tensor import Tensor


@dataclass
class Lowering:
    graph: Graph
    stored: set[Value]
    fixed: set[Value]
    reader: Reader
    backend: Backend
    schedule_body: Callable[[Graph], Schedule]

    _named: dict[str, Buffer] = field(default_factory=dict)
    _prepared: set[Buffer] = field(default_factory=set)
    _results: dict[Value, Sequence[Buffer]] = field(default_factory=dict)  # Of primitives with several.

    def run(self) -> Schedule:
        self._schedule = Schedule({name: [] for name in (PREPARE, *self.graph.stages)})
        depths: dict[Value, int] = {}
        for value in self.graph.values():
            depths[value] = 1 + max((depths[x] for x in value.inputs), default=0)
            if value.op == "input" or (value.op == "constant" and value.size != 1):
                self._bind_source(value)
        inputs = set(self._named)

        done: set[Value] = set()
        for name, destinations in self.graph.stages.items():
            # Shallow results first: a weight's gradient is then taken as soon as it can be, which frees its inputs.
            for destination, result in sorted(destinations.items(), key=lambda item: depths[item[1]]):
                for value in topological_order([result], done):
                    if value in self.stored:
                        self._compute(PREPARE if value in self.fixed else name, value)
                self._write(name, destination, result, updating=destination in inputs)
        return self._schedule

    def _new_buffer(self, name: str, value: Value) -> Buffer:
        return Buffer(name, value.dtype, product(self.reader.shape(value)))

    def _bound(self, name: str, value: Value) -> Buffer:
        if name not in self._named:
            self._named[name] = self._new_buffer(repr(name), value)
            self._schedule.bindings[self._named[name]] = Binding(name, value.shape, value.dtype)
        binding = self._schedule.bindings[self._named[name]]
        if binding.dtype != value.dtype or not same(product(binding.shape), value.size):
            raise ValueError(f"{name!r} is both {binding.dtype}{list(binding.shape)} and {value}")
        return self._named[name]

    def _bind_source(self, value: Value) -> None:
        if value.op == "input":
            buffer = self._bound(value.attrs, value)
        else:
            buffer = self._new_buffer("constant", value)
            self._schedule.bindings[buffer] = Binding("", value.shape, value.dtype, Tensor.copy_of(value.attrs.array))
        self.reader.buffers[value] = buffer
        if value in self.fixed:
            self._prepared.add(buffer)

    def _compute(self, stage_name: str, value: Value) -> None:
        if value.op == "result":
            self.reader.buffers[value] = self._results[value.inputs[0]][value.attrs]
        elif compound := {"routine": self._routine, "loop": self._loop, "host_call": self._host_call}.get(value.op):
            self._results[value] = compound(stage_name, value)
        else:
            buffer = self.reader.buffers[value] = self._new_buffer(f"t{len(self.reader.buffers)}", value)
            self._add(stage_name, self.backend.work_for(self.reader, value, self.fixed), buffer, value)

    def _write(self, stage_name: str, destination: str, value: Value, *, updating: bool) -> None:
        buffer = self._bound(destination, value)
        if updating:
            new = self._new_buffer(f"new {buffer}", value)
            self._schedule.updates[new], buffer = buffer, new
        self._copy(stage_name, value, buffer)

    def _copy(self, stage_name: str, value: Value, buffer: Buffer) -> Buffer:
        """Write `value` in row-major order."""
        further = []
        if value.op == "insert":
            rows, (value, position) = self.reader.shape(value)[0], value.inputs
            row = expr.clipped(self.reader.read(position, ()), rows)
            further = [row * expr.index(product(self.reader.shape(value)))]
        if not is_empty(value):
            axes, point = self.reader.axes(shape := self.reader.shape(value), range(value.ndim))
            copy = store(buffer, ravel(point, shape), self.reader.read(value, point), further)
            self._add(stage_name, [Kernel(real(axes), (copy,))], buffer)
        return buffer

    def _row_major(self, stage_name: str, value: Value) -> Buffer:
        """A buffer that holds `value` in row-major order, and has at least one element."""
        if is_empty(value):
            return self._zeros(stage_name, Buffer("nothing", value.dtype, 1))
        while value.op == "reshape" and value not in self.reader.buffers:
            (value,) = value.inputs
        if value in self.reader.buffers and list(self.reader.order(value)) == list(range(value.ndim)):
            return self.reader.buffers[value]
        return self._copy(PREPARE if value in self.fixed else stage_name, value, self._new_buffer("copy", value))

    def _zeros(self, stage_name: str, buffer: Buffer) -> Buffer:
        position = new_axis("i0", buffer.size)
        fill = store(buffer, position, expr.constant(0, buffer.dtype))
        self._add(stage_name, [Kernel(real([position]), (fill,))], buffer)
        return buffer

    def _add(self, stage_name: str, work: Iterable[Kernel | Contraction], result: Buffer, *value: Value) -> None:
        computes = (*self.reader.inlined, *value)
        for item in work:
            for kernel in self.backend.stage(item, self._prepared.__contains__):
                helper = result not in kernel.writes
                ahead = helper and self._prepared.issuperset(kernel.reads) and not kernel.dimensions
                reach = windows.reach_of(self.reader, *value) if value and not helper else None
                step = Step(kernel, computes if kernel.sums or not helper else (), reach)
                self._append(PREPARE if ahead else stage_name, step)
        self.reader.forget()

    def _append(self, stage_name: str, step: AnyStep) -> None:
        self._schedule.stages[stage_name].append(step)
        if stage_name == PREPARE:
            self._prepared.update(step.writes)

    def _result_buffers(self, node: Value) -> list[Buffer]:
        sizes = ((product(map(self.reader.extent, shape)), dtype) for shape, dtype in node.attrs.specs)
        return [Buffer(f"r{len(self._results)}.{i}", dtype, size or 1) for i, (size, dtype) in enumerate(sizes)]

    def _routine(self, stage_name: str, node: Value) -> Sequence[Buffer]:
        inputs = [self._row_major(stage_name, x) for x in node.inputs]
        results = self._result_buffers(node)
        # A library runs the stage `prepare` on the host.
        if stage_name != PREPARE and (kernels := self.backend.routine(self.reader, node, inputs, results[0])):
            for kernel in kernels:
                self._append(stage_name, Step(kernel, (node,)))
            return results
        outputs = [self._zeros(stage_name, buffer) for buffer in results]
        buffers = dict(zip(node.attrs.inputs + node.attrs.outputs, inputs + outputs, strict=True))
        self._append(stage_name, Step(node.attrs.kernel, (node,)).renamed(buffers))
        return outputs

    def _host_call(self, stage_name: str, node: Value) -> Sequence[Buffer]:
        call = Callback(node, [self._row_major(stage_name, x) for x in node.inputs], self._result_buffers(node))
        self._append(stage_name, call)
        return call.writes

    def _loop(self, stage_name: str, node: Value) -> Sequence[Buffer]:
        flag, results = Buffer("running", expr.BOOL, 1), self._result_buffers(node)
        first_stack = 1 + len(node.attrs.body.carries)
        state, stacks = [flag, *results[:first_stack]], results[first_stack:]
        places = {loops.stack_name(i): stack for i, stack in enumerate(stacks)}
        for i, x in enumerate(node.inputs):
            places[loops.input_name(i)] = (
                self._copy(stage_name, x, state[i]) if state[i:] else self._row_major(stage_name, x)
            )
        for stack in () if node.attrs.fills_stacks else stacks:
            self._zeros(stage_name, stack)

        body = self.schedule_body(loops.body_graph(node))
        constants = {buffer: binding for buffer, binding in body.bindings.items() if binding.constant}
        self._schedule.bindings |= constants
        self._prepared.update(constants)
        buffers = {buffer: places[binding.name] for buffer, binding in body.bindings.items() if not binding.constant}
        before = [step.renamed(buffers) for step in body.stages[PREPARE]]
        outside = {b for step in before for b in step.reads} - {b for step in before for b in step.writes}
        for step in before:
            self._append(PREPARE if outside <= self._prepared else stage_name, step)
        turn = body.stages[loops.TURN]
        temporaries = frozenset(buffer for step in turn for buffer in step.writes).difference(body.bindings)
        self._append(stage_name, Repeat(flag, tuple(turn), temporaries).renamed(buffers))
        return results
