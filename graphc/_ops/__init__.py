"""MXNet's operators. Each is one class, from which `mx.sym.X`, `mx.nd.X`, its manual and its JSON form all come.

A front end makes its functions with `make_function`, reads their arguments with `parse_call`, and either records the
operator in a graph or gives it Values with `apply`:

    call = parse_call(REGISTRY["softmax"], {"data": x, "axis": 0}, NDArray)
    outputs = apply(call.operator, [value_of(x) for x in call.inputs], Lowering(is_train=False))
"""

# Importing a module registers its operators.
from graphc._ops import (  # noqa: F401
    activations,
    attention,
    binary,
    casts,
    colours,
    convolution,
    creation,
    ctc,
    custom,
    deformable,
    dense,
    densities,
    detection,
    fake_quantization,
    hawkes,
    images,
    indexing,
    layout,
    linalg,
    losses,
    normalization,
    ordering,
    patches,
    pooling,
    quantization,
    random_operators,
    recurrent,
    reductions,
    repetition,
    resizing,
    sequences,
    sized,
    sketches,
    slicing,
    softmax_kin,
    sparse,
    unary,
    updates,
    warping,
)
from graphc._ops.calling import Call, apply, make_function, parse_call
from graphc._ops.fluent import FLUENT_METHODS
from graphc._ops.operator import RANDOM_KEY, REGISTRY, Lowering, Operator
from graphc._ops.slots import OperatorError

__all__ = [
    "FLUENT_METHODS",
    "RANDOM_KEY",
    "REGISTRY",
    "Call",
    "Lowering",
    "Operator",
    "OperatorError",
    "apply",
    "make_function",
    "parse_call",
]
