"""DLPack's capsules."""

from __future__ import annotations

import ctypes
from typing import Any

CPU, CUDA = 1, 2  # Types of devices.

_HEADER_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


def header_of(capsule: Any) -> Header | None:
    """None if the capsule has been used, or is of another kind."""
    if (name := _name_of(capsule)) not in _HEADER_OFFSETS:
        return None
    return Header.from_address(_pointer_of(capsule, name) + _HEADER_OFFSETS[name])


class Offer:
    """Offers a bare capsule through the protocol that numpy reads."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0
