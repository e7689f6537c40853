"""`cvt`. Every number passes through 64 bits, in which it is exact."""

from __future__ import annotations

from graphc_runtime.cuda.simulator.assembler import Assembler
from graphc_runtime.cuda.simulator.instructions.floats import FTZ, ROUNDING, SAT, flush, pack, rounding, unpack
from graphc_runtime.cuda.simulator.instructions.integers import extend
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, rule

_INTEGER, _FLOAT = "[su](?:8|16|32|64)", "b?f16|f32|f64"
_TO_WHOLE = ".<whole:rni|rzi|rmi|rpi>"


def _clamp(code: Assembler, value: int, signed: bool, kind: str) -> int:
    """Brings an integer of 64 bits into the range of `kind`."""
    bits = int(kind[1:]) - (kind[0] == "s")
    if not signed:
        return code.apply("min_u64", value, code.constant(2**bits - 1))
    value = code.apply("max_s64", value, code.constant(-(2**bits) if kind[0] == "s" else 0))
    return code.apply("min_s64", value, code.constant(2 ** min(bits, 63) - 1))


def _read_float(code: Assembler, text: str, m: Modifiers) -> int:
    (value,) = unpack(code, text, m["source"], m.get("ftz") and m["source"] == "f32")
    value = code.apply("f64_of_f32", value) if m["source"] == "f32" else value
    return code.apply(f"{m['whole']}_f64", value) if m.get("whole") else value


@rule(f"cvt{SAT}.<result:{_INTEGER}>.<source:{_INTEGER}>")
def _between_integers(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    value = extend(code, code.read(a), m["source"])
    if m["sat"]:
        value = _clamp(code, value, m["source"][0] == "s", m["result"])
    code.assign(d, extend(code, value, m["result"]))


@rule(f"cvt{_TO_WHOLE}{FTZ}{SAT}.<result:{_INTEGER}>.<source:{_FLOAT}>")
def _to_integer(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    kind, value = m["result"], _read_float(code, a, m)
    whole = _clamp(code, code.apply(f"{kind[0]}64_of_f64", value), kind[0] == "s", kind)
    # NaN gives 0, or the top bit alone when either type has 64 bits.
    top_bit = (-1 if kind[0] == "s" else 1) << int(kind[1:]) - 1
    for_nan = code.constant(top_bit if "64" in kind + m["source"] else 0)
    code.assign(d, code.apply("select_u64", for_nan, whole, code.apply("nan_f64", value, value)))


@rule(f"cvt{ROUNDING}{FTZ}{SAT}.<result:f32|f64>.<source:{_INTEGER}>")
@rule(f"cvt.<rounding:rn|rz>{SAT}.<result:b?f16>.<source:{_INTEGER}>")
def _from_integer(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    value = extend(code, code.read(a), m["source"])
    with rounding(code, m["rounding"]):
        value = code.apply(f"{'f32' if m['result'] == 'f32' else 'f64'}_of_{m['source'][0]}64", value)
    code.assign(d, pack(code, [value], m["result"], m))


@rule(f"cvt(?:{ROUNDING}|{_TO_WHOLE})?{FTZ}{SAT}.<result:f32|f64>.<source:{_FLOAT}>")
@rule(f"cvt(?:.<rounding:rn|rz>|{_TO_WHOLE})?{FTZ}{SAT}<relu:.relu>?.<result:b?f16>.<source:{_FLOAT}>")
@rule("cvt.<rounding:rn|rz><relu:.relu>?.<result:b?f16x2>.<source:f32>")
def _between_floats(code: Assembler, m: Modifiers, d: str, *operands: str) -> None:
    values = [_read_float(code, text, m) for text in reversed(operands)]  # The first goes to the upper half.
    if m["result"] == "f32":
        with rounding(code, m["rounding"]):
            values = [code.apply("f32_of_f64", *values)]
        values = [flush(code, values[0], "f32")] if m["ftz"] else values
    code.assign(d, pack(code, values, m["result"], {**m, "ftz": None}))


@rule("cvt.rna.tf32.f32")
def _to_tf32(code: Assembler, m: Modifiers, d: str, a: str) -> None:
    code.assign(d, code.apply("tf32_of_f32", code.read(a, "f32")))
