"""Floating point. The 16-bit types are computed in float64, and approximate instructions give the rounded truth."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from graphc_runtime.cuda.simulator.assembler import Assembler
from graphc_runtime.cuda.simulator.instructions.integers import COMBINED, set_predicates
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, rule
from graphc_runtime.cuda.simulator.ptx import literal

FLOAT = "<type:f32|f64|b?f16(?:x2)?>"
HALF = "<type:b?f16(?:x2)?>"
ROUNDING = "(?:.<rounding:rn|rz|rm|rp>)"
FTZ, SAT = "<ftz:.ftz>?", "<sat:.sat>?"
TEST = "<test:(?:eq|ne|lt|le|gt|ge)u?|num|nan>"

_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
_ARGUMENTS = {"fma": 3} | dict.fromkeys(["add", "sub", "mul", "div", "min", "max", "copysign"], 2)
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}


def computed(kind: str) -> str:
    return "f32" if kind == "f32" else "f64"


def number(code: Assembler, value: float, kind: str) -> int:
    return code.constant(literal(repr(value), computed(kind)))


def flush(code: Assembler, value: int, kind: str) -> int:
    return code.apply(f"flush_{computed(kind)}", value, number(code, _SMALLEST_NORMAL[kind.removesuffix("x2")], kind))


def unpack(code: Assembler, text: str, kind: str, ftz: object = None) -> list[int]:
    """An operand's one or two numbers, in the type that they are computed in."""
    values = [code.read(text, kind)]
    if kind.endswith("x2"):
        values.append(code.apply("shr_u32", values[0], code.constant(16)))
    if "16" in kind:
        values = [code.apply(f"f64_of_{kind.removesuffix('x2')}", value) for value in values]
    return [flush(code, value, kind) for value in values] if ftz else values


def pack(code: Assembler, values: list[int], kind: str, m: Modifiers) -> int:
    """The inverse of `unpack`, with the modifiers that act on a result."""
    if m.get("relu"):
        zero = code.constant(0)
        values = [code.apply("unless_nan_f64", code.apply("max_f64", x, zero), x, x) for x in values]
    if m.get("sat"):
        values = [code.apply(f"saturate_{computed(kind)}", value) for value in values]
    if m.get("ftz"):
        values = [flush(code, value, kind) for value in values]
    if "16" in kind:
        towards_zero = code.constant(m.get("rounding") == "rz")
        values = [code.apply(f"{kind.removesuffix('x2')}_of_f64", value, towards_zero) for value in values]
    return code.apply("join16_u32", *values) if kind.endswith("x2") else values[0]


@contextmanager
def rounding(code: Assembler, mode: str | None) -> Iterator[None]:
    variant = ["rn", "rz", "rm", "rp"].index(mode or "rn")
    if variant:
        code.effect("set_rounding", variant=variant)
    yield
    if variant:
        code.effect("set_rounding")


@rule(f"<op:add|sub|mul>{ROUNDING}?{FTZ}{SAT}.<type:f32|f64>")
@rule(f"<op:add|sub|mul>(?:.rn)?{FTZ}{SAT}.{HALF}")
@rule(f"<op:fma|mad>{ROUNDING}{FTZ}{SAT}.<type:f32|f64>")
@rule(f"<op:fma>.rn{FTZ}{SAT}<relu:.relu>?.{HALF}")
@rule(f"<op:div|rcp|sqrt>{ROUNDING}{FTZ}.<type:f32|f64>")
@rule(f"<op:div>.(?:approx|full){FTZ}.<type:f32>")
@rule(f"<op:sqrt|lg2|sin|cos>.approx{FTZ}.<type:f32>")
@rule(f"<op:rcp|rsqrt>.approx{FTZ}.<type:f32|f64>")
@rule(f"<op:ex2|tanh>.approx{FTZ}.<type:f32|b?f16(?:x2)?>")
@rule(f"<op:neg|abs>{FTZ}.{FLOAT}")
@rule(f"<op:min|max>{FTZ}<nan:.NaN>?.{FLOAT}")
@rule("<op:copysign>.<type:f32|f64>")
def _arithmetic(code: Assembler, m: Modifiers, d: str, *operands: str) -> None:
    kind, name = m["type"], m["op"].replace("mad", "fma")
    if len(operands) != _ARGUMENTS.get(name, 1):
        raise ValueError(name)
    arguments = list(zip(*[unpack(code, text, kind, m.get("ftz")) for text in operands], strict=True))
    with rounding(code, m.get("rounding")):
        results = [code.apply(f"{name}_{computed(kind)}", *values) for values in arguments]
    if m.get("nan"):
        pairs = zip(results, arguments, strict=True)
        results = [code.apply(f"unless_nan_{computed(kind)}", result, *values) for result, values in pairs]
    code.assign(d, pack(code, results, kind, m))


def _test(code: Assembler, test: str, kind: str, x: int, y: int) -> int:
    if test in _OPPOSITES:
        return code.negate(_test(code, _OPPOSITES[test], kind, x, y))
    if test[0] == "g":
        test, x, y = "l" + test[1], y, x
    return code.apply(f"{test}_{computed(kind)}", x, y)


@rule(f"setp.{TEST}{COMBINED}{FTZ}.{FLOAT}")
def _compare(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str | None = None) -> None:
    pairs = zip(unpack(code, a, m["type"], m["ftz"]), unpack(code, b, m["type"], m["ftz"]), strict=True)
    set_predicates(code, m["combine"], d, [_test(code, m["test"], m["type"], x, y) for x, y in pairs], c)


@rule("testp.<test:finite|infinite|number|notanumber>.<type:f32|f64>")
def _classify(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    kind, test = m["type"], {"finite": "lt", "infinite": "eq", "number": "num", "notanumber": "nan"}[m["test"]]
    magnitude = code.apply(f"abs_{kind}", code.read(a, kind))
    code.assign(d, _test(code, test, kind, magnitude, number(code, float("inf"), kind)))
