"""What the lowering of an ONNX operator is written with.

    @onnx_operator("Squeeze")
    def squeeze(node: OnnxNode, data: Value, axes: Value | None = None) -> Value: ...

A lowering is a function on Values with NumPy's rules. An absent optional input is None. It may return more outputs than
the node has, and those are dropped. It is also the operator's shape and type rule, so it raises `node.error(...)` on
inputs that do not fit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphc._ir import DType, Value, prim
from graphc._ops.onnx import known
from graphc._ops.operator import Lowering
from graphc._ops.slots import OperatorError
from graphc_runtime.extents import Extent, Symbolic

Lower: TypeAlias = Callable[..., Value | Sequence[Value]]
_L = TypeVar("_L", bound=Lower)

_TYPE_NAMES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool"}
_TYPE_NAMES |= {10: "float16", 11: "float64", 12: "uint32", 13: "uint64"}
DTYPES: dict[int, DType] = {code: np.dtype(name) for code, name in _TYPE_NAMES.items()}
"""The element types that we compute with, by ONNX's code."""


@dataclass(frozen=True)
class Definition:
    lower: Lower
    since: int
    until: int | None


DEFINITIONS: dict[tuple[str, str], list[Definition]] = {}
"""The lowerings of each (domain, operator)."""


def onnx_operator(*names: str, domain: str = "", since: int = 1, until: int | None = None) -> Callable[[_L], _L]:
    """Register a lowering for the opsets from `since` to `until`, both included."""

    def register(lower: _L) -> _L:
        for name in names:
            DEFINITIONS.setdefault((domain, name), []).append(Definition(lower, since, until))
        return lower

    return register


def lowering_of(domain: str, name: str, opset: int) -> Lower | None:
    fitting = (d for d in DEFINITIONS.get((domain, name), ()) if d.since <= opset <= (d.until or opset))
    return next((definition.lower for definition in fitting), None)


class OnnxNode:
    """One node while it is lowered.

    Attributes are ints, floats, str, lists of those, and numpy arrays. One that the file leaves out has the default of
    ONNX's schema, if there is one. One that differs from its default must be read, or the node is refused.
    """

    def __init__(
        self,
        op_type: str,
        opset: int,
        attributes: Mapping[str, Any],
        defaults: Mapping[str, Any],
        outputs: int,
        context: Lowering,
    ) -> None:
        self.op_type, self.opset, self.outputs, self.context = op_type, opset, outputs, context
        self._attributes = {**defaults, **attributes}
        self.unread = set(attributes)

    def __contains__(self, name: str) -> bool:
        return name in self._attributes

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise self.error(f"the attribute {name!r} is missing")
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return self._attributes.get(name, default)

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change this node's result."""
        self.unread.difference_update(names)

    def error(self, message: str) -> OperatorError:
        """The exception to raise. The node's name is added to it."""
        return OperatorError(message)

    def dtype(self, code: int) -> DType:
        """The dtype of one of ONNX's element types."""
        if code not in DTYPES:
            raise self.error(
                f"ONNX's element type {code} is not supported; use one of {', '.join(_TYPE_NAMES.values())}"
            )
        return DTYPES[code]

    def axis(self, axis: int, rank: int) -> int:
        """`axis`, checked and counted from the front."""
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is outside a tensor with {rank} dimensions")
        return axis % rank

    def known(self, value: Value) -> NDArray[Any] | None:
        """The contents of a small tensor if they are constant, else None. Use it only to make better code."""
        return known.contents(value, self.context)

    def extents(self, value: Value) -> list[Extent]:
        """The elements of a small integer tensor. Those that come from shapes may be symbolic.

        If they depend on the graph's inputs they are computed first, and each distinct result gets its own Program.
        """
        return [n if isinstance(n, Symbolic) else int(n) for n in known.required(value, self.context).flat]

    def array(self, value: Value) -> NDArray[Any]:
        """The contents of a small tensor. Each distinct result gets its own Program."""
        return known.fixed(known.required(value, self.context), value.dtype)

    def count(self, value: Value) -> Extent:
        """An int64 scalar that depends on data and is not negative, as an extent. One Program serves many counts."""
        return known.count(value, self.context)


def from_extents(extents: Iterable[Extent]) -> Value:
    """An int64 vector, from which `OnnxNode.extents` gives these extents back."""
    extents = list(extents)
    if not any(isinstance(n, Symbolic) for n in extents):
        return prim.constant(np.array(extents, np.int64))
    return prim.concat([prim.full((1,), n, prim.INDEX) for n in extents], 0)
