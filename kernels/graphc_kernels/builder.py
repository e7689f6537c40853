"""LLVM IR as text, with structured control flow.

A pure instruction is emitted once, in the outermost scope that has its operands. That is all the common-subexpression
elimination and loop-invariant code motion that kernels get, and it lets LLVM run three cheap passes instead of O3.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count


@dataclass(eq=False)
class Scope:
    """A loop body or a branch. Its lines join its parent's when it closes, so the parent can still grow before it."""

    depth: int
    floor: int  # The depth of the innermost branch, which a load may not leave.
    lines: list[str] = field(default_factory=list)
    known: dict[str, Reg] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reg:
    """An SSA value or a constant. It prints with its type, as an operand does."""

    type: str
    text: str
    depth: int = 0

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def integer(number: int, type: str = "i64") -> Reg:
    return Reg(type, str(number))


def vector_of(type: str, width: int) -> str:
    return type if width == 1 else f"<{width} x {type}>"


def split_type(type: str) -> tuple[str, int]:
    """The element type and the width."""
    if not type.startswith("<"):
        return type, 1
    width, element = type[1:-1].split(" x ")
    return element, int(width)


def mangled(type: str) -> str:
    """A type as the names of intrinsics spell it."""
    element, width = split_type(type)
    name = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return name if width == 1 else f"v{width}{name}"


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self.functions: list[Function] = []

    def function(self, name: str, parameters: Sequence[str], result: str = "void") -> Function:
        self.functions.append(Function(self, name, parameters, result))
        return self.functions[-1]

    def zeros(self, size: int) -> Reg:
        """The address of `size` zero bytes."""
        self.declarations[f"@zeros{size} = internal constant [{size} x i8] zeroinitializer, align 64"] = None
        return Reg("ptr", f"@zeros{size}")

    def __str__(self) -> str:
        return "\n".join([*self.declarations, *map(str, self.functions)])


class Function:
    def __init__(self, module: Module, name: str, parameters: Sequence[str], result: str) -> None:
        self.module, self.name, self.result = module, name, result
        self.parameters = [Reg(type, f"%arg{i}") for i, type in enumerate(parameters)]
        self.convention, self.attributes = "", "nounwind"
        self.returned = Reg(result, "zeroinitializer")
        self.exit_label = ""  # Of the counting loop that was opened last.
        self._scopes = [Scope(0, 0)]
        self._allocas: list[str] = []
        self._numbers = count()

    def __str__(self) -> str:
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {self.convention}{self.result} @{self.name}({parameters}) {self.attributes} {{"
        end = "ret void" if self.result == "void" else f"ret {self.returned}"
        return "\n".join([head, *self._allocas, *self._scopes[0].lines, end, "}"])

    # Instructions

    def do(self, line: str) -> None:
        self._scopes[-1].lines.append(line)

    def here(self, type: str, instruction: str) -> Reg:
        """An instruction that stays where it is."""
        return self._define(self._scopes[-1], type, instruction)

    def pure(self, type: str, instruction: str, *operands: Reg, floor: int = 0) -> Reg:
        """An instruction that cannot trap and depends on `operands` alone."""
        scope = self._scopes[max(floor, *(operand.depth for operand in operands))]
        if instruction not in scope.known:
            scope.known[instruction] = self._define(scope, type, instruction)
        return scope.known[instruction]

    def read(self, type: str, instruction: str, *operands: Reg) -> Reg:
        """A load of memory that does not change while it is in use. It leaves loops, but not branches."""
        return self.pure(type, instruction, *operands, floor=self._scopes[-1].floor)

    def _define(self, scope: Scope, type: str, instruction: str) -> Reg:
        reg = Reg(type, f"%v{next(self._numbers)}", scope.depth)
        scope.lines.append(f"{reg.text} = {instruction}")
        return reg

    def binary(self, opcode: str, a: Reg, b: Reg) -> Reg:
        return self.pure(a.type, f"{opcode} {a}, {b.text}", a, b)

    def compare(self, test: str, a: Reg, b: Reg) -> Reg:
        """`test` is, say, "icmp slt"."""
        return self.pure(vector_of("i1", split_type(a.type)[1]), f"{test} {a}, {b.text}", a, b)

    def select(self, condition: Reg, a: Reg, b: Reg) -> Reg:
        return self.pure(a.type, f"select {condition}, {a}, {b}", condition, a, b)

    def convert(self, opcode: str, x: Reg, element: str) -> Reg:
        type = vector_of(element, split_type(x.type)[1])
        return x if type == x.type else self.pure(type, f"{opcode} {x} to {type}", x)

    def advance(self, pointer: Reg, type: str, steps: Reg) -> Reg:
        return self.pure(pointer.type, f"getelementptr {type}, {pointer}, {steps}", pointer, steps)

    def call_text(self, result: str, name: str, *arguments: Reg) -> str:
        """Declare an outside function, and return the instruction that calls it."""
        self.module.declarations[f"declare {result} @{name}({', '.join(x.type for x in arguments)})"] = None
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def intrinsic(self, name: str, *arguments: Reg) -> Reg:
        """A pure intrinsic whose result has the type of its first argument."""
        type = arguments[0].type
        return self.pure(type, self.call_text(type, f"llvm.{name}.{mangled(type)}", *arguments), *arguments)

    def shuffle(self, a: Reg, b: Reg, picks: Sequence[int]) -> Reg:
        """Lanes of `a` followed by `b`. A negative pick leaves its lane undefined."""
        mask = ", ".join(f"i32 {pick if pick >= 0 else 'poison'}" for pick in picks)
        type = f"<{len(picks)} x {split_type(a.type)[0]}>"
        return self.pure(type, f"shufflevector {a}, {b}, <{len(picks)} x i32> <{mask}>", a, b)

    def extract(self, x: Reg, lane: int) -> Reg:
        element, width = split_type(x.type)
        return x if width == 1 else self.pure(element, f"extractelement {x}, i32 {lane}", x)

    def gather(self, lanes: Sequence[Reg], width: int) -> Reg:
        """A vector of these scalars, and zeros after them."""
        vector = Reg(f"<{width} x {lanes[0].type}>", "zeroinitializer")
        for i, lane in enumerate(lanes):
            vector = self.pure(vector.type, f"insertelement {vector}, {lane}, i32 {i}", vector, lane)
        return vector

    def resized(self, x: Reg, width: int) -> Reg:
        """The first `width` lanes of a vector or a scalar, with zeros for those that it lacks."""
        have = split_type(x.type)[1]
        if have == width:
            return x
        if 1 in (have, width):
            return self.gather([x], width) if have == 1 else self.extract(x, 0)
        return self.shuffle(x, Reg(x.type, "zeroinitializer"), [min(lane, have) for lane in range(width)])

    def splat(self, x: Reg, width: int) -> Reg:
        """`x` in every lane. A vector stays as it is."""
        if width == 1 or x.type.startswith("<"):
            return x
        if not x.text.startswith("%"):
            return Reg(vector_of(x.type, width), f"splat ({x})")
        one = self.gather([x], 1)
        return self.shuffle(one, one, [0] * width)

    # Variables and control flow

    def variable(self, initial: Reg) -> Variable:
        address = f"%slot{next(self._numbers)}"
        self._allocas.append(f"{address} = alloca {initial.type}")
        variable = Variable(self, initial.type, address)
        variable.set(initial)
        return variable

    @contextmanager
    def _scope(self, opening: list[str], closing: list[str], *, branch: bool) -> Iterator[None]:
        parent = self._scopes[-1]
        self._scopes.append(Scope(parent.depth + 1, parent.depth + 1 if branch else parent.floor, opening))
        yield
        parent.lines += self._scopes.pop().lines + closing

    @contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        n = next(self._numbers)
        opening = [f"br {condition}, label %then{n}, label %end{n}", f"then{n}:"]
        with self._scope(opening, [f"br label %end{n}", f"end{n}:"], branch=True):
            yield

    @contextmanager
    def loop(self, start: Reg, stop: Reg, step: int = 1) -> Iterator[Reg]:
        """Count from `start` while below `stop`. The test is at the bottom, with one more ahead of the loop."""
        counter, n = self.variable(start), next(self._numbers)
        enter = self.here("i1", f"icmp slt {start}, {stop.text}")
        opening = [f"br {enter}, label %loop{n}, label %end{n}", f"loop{n}:"]
        with self._scope(opening, [f"end{n}:"], branch=False):
            position, self.exit_label = counter.get(), f"end{n}"
            yield position
            following = self.here("i64", f"add nsw {position}, {step}")
            counter.set(following)
            self.do(f"br {self.here('i1', f'icmp slt {following}, {stop.text}')}, label %loop{n}, label %end{n}")

    @contextmanager
    def forever(self) -> Iterator[str]:
        """Repeat the block. Yields the label that `leave_if` takes."""
        n = next(self._numbers)
        with self._scope([f"br label %loop{n}", f"loop{n}:"], [f"br label %loop{n}", f"end{n}:"], branch=True):
            yield f"end{n}"

    def leave_if(self, condition: Reg, label: str) -> None:
        n = next(self._numbers)
        self.do(f"br {condition}, label %{label}, label %stay{n}\nstay{n}:")


@dataclass(frozen=True)
class Variable:
    """A mutable local. LLVM's SROA turns it into registers."""

    function: Function
    type: str
    address: str

    def get(self) -> Reg:
        return self.function.here(self.type, f"load {self.type}, ptr {self.address}")

    def set(self, value: Reg) -> None:
        self.function.do(f"store {value}, ptr {self.address}")
