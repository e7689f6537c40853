"""Loads, stores, atomics and asynchronous copies. Threads take turns, so orderings and cache hints change nothing."""

from __future__ import annotations

from graphc_runtime.cuda.simulator import machine
from graphc_runtime.cuda.simulator.assembler import SPACES, Assembler
from graphc_runtime.cuda.simulator.instructions import integers
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, elements, rule
from graphc_runtime.cuda.simulator.ptx import PtxError

_ORDER = "(?:.(?:weak|volatile|relaxed|acquire|release|acq_rel|sc|cta|gpu|sys))*"
_SPACE = "(?:.<space:global|shared|local|param|const>(?:::cta|::entry)?)?"
_HINTS = r"(?:.(?:nc|ca|cg|cs|lu|cv|wb|wt|L1::\w+|L2::\d+B|L2::evict_\w+))*"
_ACCESS = f"{_ORDER}{_SPACE}{_HINTS}(?:.v<count:2|4>)?.<type:[bsu](?:8|16|32|64)|f32|f64>"
_ATOMIC = f"<name:atom|red>{_ORDER}{_SPACE}{_ORDER}"


def _transfer(code: Assembler, operation: str, m: Modifiers, address: str, values: list[int]) -> None:
    (base, offset), size = code.address(address), int(m["type"][1:]) // 8
    if size * len(values) > 16:
        raise PtxError("an access has at most 16 bytes")
    space, signed = SPACES[m["space"]], m["type"][0] == "s"
    code.effect(operation, base, *values, number=offset, space=space, size=size, count=len(values), variant=signed)


@rule(f"ldu?{_ACCESS}")
def _load(code: Assembler, m: Modifiers, d: str, address: str) -> None:
    _transfer(code, "load", m, address, [code.register(name) for name in elements(d, int(m["count"] or 1))])


@rule(f"st{_ACCESS}")
def _store(code: Assembler, m: Modifiers, address: str, a: str) -> None:
    _transfer(code, "store", m, address, [code.read(text, m["type"]) for text in elements(a, int(m["count"] or 1))])


@rule("cvta<back:.to>?.<space:global|shared|local|param|const>.u64")
def _convert_address(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    space = SPACES[m["space"]]
    window = 0 if space == machine.GLOBAL else machine.FIRST_SPACE + space << machine.SPACE_BITS
    code.assign(d, code.apply("sub_u64" if m["back"] else "add_u64", code.read(a), code.constant(window)))


@rule(f"{_ATOMIC}.<op:and|or|xor|exch>.<type:b32|b64>")
@rule(f"{_ATOMIC}.<op:cas>.<type:b16|b32|b64>")
@rule(f"{_ATOMIC}.<op:add|min|max>.<type:[su](?:32|64)>")
@rule(f"{_ATOMIC}.<op:inc|dec>.<type:u32>")
@rule(f"{_ATOMIC}.<op:add>.(?:noftz.)?<type:f32|f64|b?f16(?:x2)?>")
def _atomic(code: Assembler, m: Modifiers, *operands: str) -> None:
    d, address, *arguments = operands if m["name"] == "atom" else ("_", *operands)
    kind, space, (base, offset) = m["type"], SPACES[m["space"]], code.address(address)
    if "f" in kind:
        combine = "add_flushed_f32" if kind == "f32" and space != machine.SHARED else f"add_{kind}"
        values = [code.read(text, kind) for text in arguments]
    else:
        combine = f"{m['op']}_{integers.computed(kind) if m['op'] in ('min', 'max') else integers.unsigned(kind)}"
        values = [integers.read(code, text, kind) for text in arguments]
    size = 4 if kind.endswith("x2") else int(kind[-2:]) // 8
    code.effect("atomic", base, code.register(d), *values, combine=combine, number=offset, space=space, size=size)


@rule(r"cp.async.<cache:ca|cg>.shared(?:::cta)?.global(?:.L2::\d+B)?")
def _copy_async(code: Assembler, m: Modifiers, target: str, source: str, size: str, wanted: str | None = None) -> None:
    if int(size) not in ((16,) if m["cache"] == "cg" else (4, 8, 16)):
        raise PtxError(f"cp.async.{m['cache']} cannot copy {size} bytes")
    (base, offset), (source_base, source_offset) = code.address(target), code.address(source)
    start, count = code.apply("add_u64", source_base, code.constant(source_offset)), code.read(wanted or size)
    if wanted and code.is_predicate(wanted):  # It says whether to ignore the source.
        count = code.apply("select_u32", code.constant(0), code.read(size), count)
    code.effect("copy_async", base, start, count, number=offset, space=machine.SHARED, size=int(size))


@rule("cp.async.commit_group")
def _commit(code: Assembler, m: Modifiers) -> None:
    code.effect("commit_copies")


@rule("cp.async.wait_group")
def _wait(code: Assembler, m: Modifiers, groups_left: str) -> None:
    code.effect("wait_copies", number=int(groups_left, 0))


@rule("cp.async.wait_all")
def _wait_all(code: Assembler, m: Modifiers) -> None:
    code.effect("commit_copies")
    code.effect("wait_copies")


@rule(f"membar.(?:cta|gl|sys)|fence{_ORDER}|prefetch(?:.global|.local)?.L[12]")
def _hint(code: Assembler, m: Modifiers, *operands: str) -> None:
    pass
