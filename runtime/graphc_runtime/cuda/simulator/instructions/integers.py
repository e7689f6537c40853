"""Integers, bits and predicates. Those of 16 bits are computed in 32."""

from __future__ import annotations

from graphc_runtime.cuda.simulator.assembler import Assembler
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, elements, rule

INTEGER = "<type:[su](?:16|32|64)>"
ANY_INTEGER = "<type:[bsu](?:16|32|64)>"
COMBINED = "(?:.<combine:and|or|xor>)?"


def unsigned(kind: str) -> str:
    """The interpreter's type for operations that ignore the sign."""
    return "u64" if kind.endswith("64") else "u32"


def computed(kind: str) -> str:
    return "s" + unsigned(kind)[1:] if kind[0] == "s" else unsigned(kind)


def extend(code: Assembler, value: int, kind: str) -> int:
    """All 64 bits of an integer."""
    return value if kind.endswith("64") else code.apply(f"extend_{kind.replace('b', 'u')}", value)


def read(code: Assembler, text: str, kind: str) -> int:
    value = code.read(text, kind)
    return extend(code, value, kind) if kind.endswith("16") else value


def set_predicates(code: Assembler, combine: str | None, targets: str, results: list[int], other: str | None) -> None:
    """The end of a `setp`. Its second target, if it has one and `results` does not, takes the opposite."""
    names = [name.strip() for name in targets.split("|")]
    if len(names) > len(results):
        results = [*results, code.negate(results[0])]
    if combine:
        results = [code.apply(f"{combine}_u32", result, code.read(other or "", "pred")) for result in results]
    for name, result in zip(names, results, strict=True):
        code.assign(name, result)


@rule(f"<op:add|sub>.{INTEGER}")
@rule(f"<op:mul|mad>.lo.{INTEGER}")
@rule("<op:and|or|xor>.<type:pred|b16|b32|b64>")
def _wrapping(code: Assembler, m: Modifiers, d: str, *operands: str) -> None:
    a, b, *c = [code.read(text, m["type"]) for text in operands]
    code.assign(d, code.apply(f"{m['op']}_{unsigned(m['type'])}", a, b, *c))


@rule(f"<op:div|rem|min|max>.{INTEGER}")
@rule("<op:abs>.<type:s16|s32|s64>")
@rule("<op:popc|clz|brev>.<type:b32|b64>")
@rule("<op:shl>.<type:b16|b32|b64>")
@rule("<op:bfe>.<type:[su](?:32|64)>")
@rule("<op:prmt>.<type:b32>")
def _exact(code: Assembler, m: Modifiers, d: str, *operands: str) -> None:
    kinds = [m["type"], "u32" if m["op"] == "shl" else m["type"], m["type"]]
    values = [read(code, text, kind) for text, kind in zip(operands, kinds, strict=False)]
    code.assign(d, code.apply(f"{m['op']}_{computed(m['type'])}", *values))


@rule(f"shr.{ANY_INTEGER}")
def _shift_right(code: Assembler, m: Modifiers, d: str, a: str, b: str) -> None:
    code.assign(d, code.apply(f"shr_{computed(m['type'])}", read(code, a, m["type"]), code.read(b)))


@rule("<op:add|min|max>.<type:[su]16>x2")
def _pairs(code: Assembler, m: Modifiers, d: str, a: str, b: str) -> None:
    kind = computed(m["type"])
    halves = [
        code.apply(
            "add_u32" if m["op"] == "add" else f"{m['op']}_{kind}",
            *(code.apply(f"bfe_{kind}", code.read(text), code.constant(start), code.constant(16)) for text in (a, b)),
        )
        for start in (0, 16)
    ]
    code.assign(d, code.apply("join16_u32", *halves))


@rule("neg.<type:s16|s32|s64>")
def _negative(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    code.assign(d, code.apply(f"sub_{unsigned(m['type'])}", code.constant(0), code.read(a)))


@rule("not.<type:pred|b16|b32|b64>")
def _invert(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    ones = code.constant(1 if m["type"] == "pred" else -1)
    code.assign(d, code.apply(f"xor_{unsigned(m['type'])}", code.read(a, m["type"]), ones))


@rule(f"(?:mul|mad).<part:hi>.{INTEGER}")
@rule("(?:mul|mad).<part:wide>.<type:[su](?:16|32)>")
def _long_product(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str | None = None) -> None:
    kind = m["type"]
    operation = "mulwide" if m["part"] == "wide" or kind.endswith("16") else "mulhi"
    product = code.apply(f"{operation}_{computed(kind)}", read(code, a, kind), read(code, b, kind))
    if m["part"] == "hi" and kind.endswith("16"):
        product = code.apply("shr_u32", product, code.constant(16))
    code.assign(d, code.apply("add_u64", product, code.read(c)) if c else product)


@rule("<op:add|sub><takes:c>?<gives:.cc>?.<type:[su](?:32|64)>")
def _carrying(code: Assembler, m: Modifiers, d: str, a: str, b: str) -> None:
    kind, flag = unsigned(m["type"]), code.named("carry flag")
    result, carry = code.read(a), code.constant(0)
    for term in [code.read(b), *([extend(code, flag, "u32")] if m["takes"] else [])]:
        before, result = result, code.apply(f"{m['op']}_{kind}", result, term)
        wrapped = code.apply(f"lt_{kind}", result if m["op"] == "add" else before, term)
        carry = code.apply("or_u32", carry, wrapped)
    if m["gives"]:
        code.assign(flag, carry)
    code.assign(d, result)


@rule("shf.<way:l|r>.<mode:clamp|wrap>.b32")
def _funnel_shift(code: Assembler, m: Modifiers, d: str, low: str, high: str, distance: str) -> None:
    operation, limit = ("min_u32", 32) if m["mode"] == "clamp" else ("and_u32", 31)
    steps = code.apply(operation, code.read(distance), code.constant(limit))
    if m["way"] == "l":
        steps = code.apply("sub_u32", code.constant(32), steps)
    code.assign(d, code.apply("shr_u64", code.apply("join_u32", code.read(low), code.read(high)), steps))


@rule("bfi.<type:b32|b64>")
def _insert_bits(code: Assembler, m: Modifiers, d: str, bits: str, into: str, start: str, length: str) -> None:
    shift = code.apply("and_u32", code.read(start), code.constant(255))
    mask = code.apply("shl_u64", code.apply("bfe_u64", code.constant(-1), code.constant(0), code.read(length)), shift)
    changes = code.apply("xor_u64", code.apply("shl_u64", code.read(bits), shift), code.read(into))
    code.assign(d, code.apply("xor_u64", code.read(into), code.apply("and_u64", changes, mask)))


@rule("bfind.<type:u32|u64>")
def _highest_bit(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    top = code.constant(int(m["type"][1:]) - 1)
    code.assign(d, code.apply("sub_u32", top, code.apply(f"clz_{m['type']}", code.read(a))))


@rule("szext.<mode:clamp|wrap>.<type:s32|u32>")
def _extend_bits(code: Assembler, m: Modifiers, d: str, a: str, b: str) -> None:
    operation, limit = ("min_u32", 32) if m["mode"] == "clamp" else ("and_u32", 31)
    length = code.apply(operation, code.read(b), code.constant(limit))
    code.assign(d, code.apply(f"bfe_{m['type']}", code.read(a), code.constant(0), length))


@rule("lop3.b32")
def _truth_table(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str, table: str) -> None:
    result = code.constant(0)
    for row in range(8):
        if int(table, 0) >> row & 1:
            x, y, z = (
                code.apply("xor_u32", code.read(text), code.constant(0 if row & bit else -1))
                for text, bit in ((a, 4), (b, 2), (c, 1))
            )
            result = code.apply("or_u32", result, code.apply("and_u32", code.apply("and_u32", x, y), z))
    code.assign(d, result)


@rule(f"setp.<test:eq|ne>{COMBINED}.{ANY_INTEGER}")
@rule(f"setp.<test:lt|le|gt|ge>{COMBINED}.{INTEGER}")
@rule(f"setp.<test:lo|ls|hi|hs>{COMBINED}.<type:u16|u32|u64>")
def _compare(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str | None = None) -> None:
    test, kind = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(m["test"]) or m["test"], m["type"]
    x, y = read(code, a, kind), read(code, b, kind)
    if test[0] == "g":
        test, x, y = "l" + test[1], y, x
    result = code.apply(f"{test}_{computed(kind) if test[0] == 'l' else unsigned(kind)}", x, y)
    set_predicates(code, m["combine"], d, [result], c)


@rule("selp.<type:[bsu](?:16|32|64)|f32|f64>")
def _select(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str) -> None:
    kind = m["type"]
    code.assign(d, code.apply(f"select_{unsigned(kind)}", code.read(a, kind), code.read(b, kind), code.read(c, "pred")))


@rule("mov.<type:pred|[bsu](?:16|32|64)|f32|f64>")
def _move(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    kind = m["type"]
    if d[0] == "{":
        parts, whole = elements(d), code.apply("mov_u64", code.read(a, kind))
        for index, part in enumerate(parts):
            code.assign(part, code.apply("shr_u64", whole, code.constant(index * int(kind[1:]) // len(parts))))
    elif a[0] == "{":
        parts, whole = elements(a), code.constant(0)
        width = int(kind[1:]) // len(parts)
        for index, part in enumerate(parts):
            placed = code.apply("shl_u64", extend(code, code.read(part), f"u{width}"), code.constant(index * width))
            whole = code.apply("or_u64", whole, placed)
        code.assign(d, whole)
    else:
        code.assign(d, code.apply(f"mov_{unsigned(kind)}", code.read(a, kind)))
