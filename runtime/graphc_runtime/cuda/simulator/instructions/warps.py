"""Shuffles, votes and tensor cores."""

from __future__ import annotations

from graphc_runtime.cuda.simulator.assembler import SPACES, Assembler
from graphc_runtime.cuda.simulator.instructions import floats
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, elements, rule
from graphc_runtime.cuda.simulator.machine import COLLECTIVE

_MMA = "mma.sync.aligned.m16n8k"


@rule("bar.warp.sync")
def _synchronize(code: Assembler, m: Modifiers, members: str) -> None:
    code.effect("synchronize_warp", code.read(members), kind=COLLECTIVE)


@rule("activemask.b32")
def _active_lanes(code: Assembler, m: Modifiers, d: str) -> None:
    code.effect("active_lanes", code.register(d))


@rule("shfl.sync.<mode:up|down|bfly|idx>.b32")
def _shuffle(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str, members: str) -> None:
    results = [code.register(name.strip()) for name in f"{d}|_".split("|")[:2]]
    variant = ["up", "down", "bfly", "idx"].index(m["mode"])
    code.effect("shuffle", code.read(members), *results, *map(code.read, (a, b, c)), kind=COLLECTIVE, variant=variant)


@rule("vote.sync.<mode:all|any|uni>.pred")
@rule("vote.sync.<mode:ballot>.b32")
def _vote(code: Assembler, m: Modifiers, d: str, a: str, members: str) -> None:
    variant = ["all", "any", "uni", "ballot"].index(m["mode"])
    code.effect("vote", code.read(members), code.register(d), code.read(a, "pred"), kind=COLLECTIVE, variant=variant)


@rule("redux.sync.<op:add|min|max>.<type:s32|u32>")
@rule("redux.sync.<op:and|or|xor>.<type:b32>")
def _reduce(code: Assembler, m: Modifiers, d: str, a: str, members: str) -> None:
    combine = f"{m['op']}_{m['type'] if m['op'] in ('min', 'max') else 'u32'}"
    code.effect("reduce", code.read(members), code.register(d), code.read(a), kind=COLLECTIVE, combine=combine)


@rule("ldmatrix.sync.aligned.m8n8.x<count:1|2|4><trans:.trans>?(?:.<space:shared>(?:::cta)?)?.b16")
def _load_matrix(code: Assembler, m: Modifiers, d: str, address: str) -> None:
    (base, offset), count = code.address(address), int(m["count"])
    operands = [code.constant(-1), base, *map(code.register, elements(d, count))]
    space, transposed = SPACES[m["space"]], bool(m["trans"])
    code.effect(
        "load_matrix", *operands, kind=COLLECTIVE, number=offset, space=space, size=16, count=count, variant=transposed
    )


@rule(f"{_MMA}<depth:8|16>.row.col.<sums:f16|f32>.<type:f16>.f16.(?P=sums)")
@rule(f"{_MMA}<depth:8|16>.row.col.<sums:f32>.<type:bf16>.bf16.f32")
@rule(f"{_MMA}<depth:4|8>.row.col.<sums:f32>.<type:tf32>.tf32.f32")
def _multiply_matrices(code: Assembler, m: Modifiers, d: str, a: str, b: str, c: str) -> None:
    count = int(m["depth"]) // (4 if m["type"] == "tf32" else 8)
    left = [code.read(text) for text in elements(a, 2 * count)] + [0] * (4 - 2 * count)
    right = [code.read(text) for text in elements(b, count)]
    if m["sums"] == "f32":
        results = [code.register(name) for name in elements(d, 4)]
        addends = [code.read(text, "f32") for text in elements(c, 4)]
    else:
        results = addends = [
            code.apply("f32_of_f64", value) for text in elements(c, 2) for value in floats.unpack(code, text, "f16x2")
        ]
    operands, variant = [code.constant(-1), *results, *addends, *left, *right], ["f16", "bf16", "tf32"].index(m["type"])
    code.effect("multiply_matrices", *operands, kind=COLLECTIVE, count=count, variant=variant)
    if m["sums"] == "f16":
        for name, pair in zip(elements(d, 2), (results[:2], results[2:]), strict=True):
            code.assign(name, floats.pack(code, [code.apply("f64_of_f32", value) for value in pair], "f16x2", {}))
