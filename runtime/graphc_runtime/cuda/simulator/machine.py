"""The interpreter's structures and numbers, as `native/machine.h` has them."""

from __future__ import annotations

import ctypes
import struct

LANEWISE, EFFECT, COLLECTIVE, BRANCH, BARRIER, EXIT = range(6)
GLOBAL, SHARED, LOCAL, PARAM, GENERIC = range(5)
ALLOCATION_BITS, VARIABLE_BITS, SPACE_BITS, FIRST_SPACE = 36, 24, 56, 0x70
POISON = 0xFF

SPECIAL_REGISTERS = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
SPECIAL_REGISTERS += ["%laneid", "%warpid", "the interpreter's spare"]

OPERANDS = 16
# effect, lanewise, number, kind, line, guard, negated, space, size, count, variant, operands
INSTRUCTION = struct.Struct(f"QQq8I{OPERANDS}I")


class Launch(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_char_p),
        ("constants", ctypes.c_char_p),
        ("parameters", ctypes.c_char_p),
        ("regions", ctypes.c_void_p * GENERIC),
        ("region_counts", ctypes.c_uint64 * GENERIC),
        ("device_base", ctypes.c_uint64),
        ("branch_limit", ctypes.c_uint64),
        ("constant_count", ctypes.c_uint32),
        ("register_count", ctypes.c_uint32),
        ("shared_bytes", ctypes.c_uint32),
        ("local_bytes", ctypes.c_uint32),
        ("granule_bits", ctypes.c_uint32),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("fault_line", ctypes.c_uint32),
        ("fault", ctypes.c_char * 400),
    )
