"""Which operators mixed precision runs in 16 bits. An operator that no list names runs in float32."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import combinations
from typing import Any, ClassVar

from graphc._exceptions import BadValueError
from graphc._ir import DType, Value, prim
from graphc._ir.dtypes import dtype_of, is_float, is_half
from graphc._ops.operator import ONNX_PREFIX, REGISTRY, Operator, attributes_of, suggest


def _names(mxnet: str, onnx: str) -> frozenset[str]:
    return frozenset([*mxnet.split(), *(ONNX_PREFIX + name for name in onnx.split())])


NARROW = _names("Convolution Deconvolution FullyConnected RNN", "Conv ConvTranspose FusedMatMul Gemm MatMul")

# Their inputs need not agree, and 16 bits in give 16 bits out without harm. BatchNorm's statistics are always wide.
AS_GIVEN = _names(
    """Activation BatchNorm BlockGrad Cast Dropout Embedding Flatten Pad Pooling Reshape SequenceLast SequenceMask
    SequenceReverse SliceChannel SwapAxis _contrib_AdaptiveAvgPooling2D _contrib_BatchNormWithReLU _contrib_div_sqrt_dim
    _copy _div_scalar _equal_scalar _greater_equal_scalar _greater_scalar _lesser_equal_scalar _lesser_scalar
    _maximum_scalar _minimum_scalar _minus_scalar _mul_scalar _not_equal_scalar _plus_scalar _rminus_scalar _split_v2
    abs all_finite amp_cast amp_multicast batch_take broadcast_axis broadcast_like broadcast_to cast_storage ceil clip
    depth_to_space erf expand_dims floor gather_nd hard_sigmoid max min multi_all_finite multi_sum_sq negative ones_like
    pick relu repeat reset_arrays reshape_like reverse round shape_array sigmoid sign size_array slice slice_axis
    slice_like softsign space_to_depth squeeze take tanh tile transpose zeros_like""",
    """Abs AveragePool DepthToSpace Erf Expand Flatten Gather Gelu GlobalMaxPool HardSigmoid HardSwish Identity
    LeakyRelu MaxPool Neg Relu Reshape Shape Sigmoid Size Slice SpaceToDepth Split Squeeze Tanh Tile Transpose
    Unsqueeze""",
)

WIDEST = _names(
    """Concat LeakyReLU UpSampling _contrib_interleaved_matmul_encdec_qk _contrib_interleaved_matmul_encdec_valatt
    _contrib_interleaved_matmul_selfatt_qk _contrib_interleaved_matmul_selfatt_valatt _equal _greater _greater_equal
    _lesser _lesser_equal _maximum _minimum _not_equal add_n batch_dot broadcast_add broadcast_div broadcast_equal
    broadcast_greater broadcast_greater_equal broadcast_lesser broadcast_lesser_equal broadcast_maximum
    broadcast_minimum broadcast_mul broadcast_not_equal broadcast_sub dot elemwise_add elemwise_div elemwise_mul
    elemwise_sub stack where""",
    "Add Clip Concat Div Max Min Mul PRelu Sub Sum Where",
)

CONDITIONAL = (("Activation", "act_type", ("softrelu",)), ("LeakyReLU", "act_type", ("elu", "selu")))
"""Operators that run in float32 when an attribute has one of these values."""

Conditions = Iterable[tuple[str, str, Sequence[str]]]


class Treatment(Enum):
    NARROW = auto()  # Its floats are converted to 16 bits.
    WIDE = auto()  # Its 16-bit inputs are converted to float32.
    WIDEST = auto()  # Its floats are converted to the widest among them.
    AS_GIVEN = auto()


def is_as_given(name: str) -> bool:
    """An optimizer's operators write to their inputs, whose dtypes the optimizer chose."""
    return name in AS_GIVEN or "_update" in name


class Policy:
    """Each list that is given replaces the default one. Where `wide` is given, operators in no list are WIDEST."""

    active: ClassVar[Policy | None] = None
    """The one for all arrays, bound symbols and hybridized blocks."""

    def __init__(
        self,
        dtype: Any,
        narrow: Iterable[str] | None = None,
        wide: Iterable[str] | None = None,
        conditional: Conditions | None = None,
    ) -> None:
        self.dtype = checked_half(dtype)
        self._conditions = _checked_conditions(CONDITIONAL if conditional is None else conditional)
        chosen = [set(map(_operator_name, _listed(names))) for names in (narrow, wide)]
        for first, second in combinations([*chosen, set(self._conditions if conditional else ())], 2):
            if both := sorted(first & second):
                raise BadValueError(f"{both} cannot be in two lists of operators; keep each in one.")
        self._narrow = NARROW if narrow is None else chosen[0]
        self._wide = None if wide is None else chosen[1]

    def treatment(self, operator: Operator) -> Treatment:
        name = operator.name
        is_met = any(str(vars(operator)[field]) in values for field, values in self._conditions.get(name, ()))
        if name in (self._wide or ()) or is_met:
            return Treatment.WIDE
        if name in self._narrow:
            return Treatment.NARROW
        if is_as_given(name):
            return Treatment.AS_GIVEN
        is_widest = name in WIDEST or (self._wide is not None and name not in NARROW)
        return Treatment.WIDEST if is_widest else Treatment.WIDE


def convertible(operator: Operator) -> list[int]:
    """The positions of the inputs that may be converted: neither states nor counts."""
    fixed = {*operator.auxiliary, *operator.updated, "sequence_length"}
    return [position for position, slot in enumerate(operator.slots[: operator.input_count]) if slot not in fixed]


def scaled(x: Value, factor: Value) -> Value:
    """`x` times a float32 number, in its own dtype."""
    if not is_float(x.dtype):
        return x
    wide = prim.cast(x, "float32") if is_half(x.dtype) else x
    return prim.cast(wide * prim.cast(factor, wide.dtype), x.dtype)


def with_scaled_gradient(x: Value, factor: Value) -> Value:
    return prim.with_gradient(x, [x], lambda grad, _: [scaled(grad, factor)]) if is_float(x.dtype) else x


def checked_half(dtype: Any) -> DType:
    try:
        if is_half(found := dtype_of(dtype)) and found.name in ("float16", "bfloat16"):
            return found
    except TypeError:
        pass
    raise BadValueError(f'Mixed precision is in "float16" or "bfloat16", not in {dtype!r:.80}.')


def operator_names() -> set[str]:
    """MXNet's and ONNX's."""
    from graphc._ops.onnx.base import DEFINITIONS

    return {kind.name for kind in REGISTRY.values()} | {ONNX_PREFIX + name for _, name in DEFINITIONS}


def _listed(names: Iterable[str] | None) -> Iterable[str]:
    if isinstance(names, str):
        raise TypeError(f"Operators are given as a list; write [{names!r}].")
    return names or ()


def _operator_name(spelling: str) -> str:
    if spelling in REGISTRY:
        return REGISTRY[spelling].name
    if spelling not in (known := operator_names()):
        raise BadValueError(f"There is no operator {spelling!r:.80}{suggest(str(spelling), known)}.")
    return spelling


def _checked_conditions(conditions: Conditions) -> Mapping[str, list[tuple[str, set[str]]]]:
    checked: dict[str, list[tuple[str, set[str]]]] = {}
    for condition in conditions:
        match condition:
            case (str(spelling), str(key), [*values]) if spelling in REGISTRY:
                if attribute := attributes_of(REGISTRY[spelling]).get(key):
                    checked.setdefault(REGISTRY[spelling].name, []).append((attribute.field, set(map(str, values))))
                    continue
        raise BadValueError(
            f"{condition!r:.100} does not name an operator, one of its attributes and a list of values, as "
            "('Activation', 'act_type', ['softrelu']) does."
        )
    return checked
