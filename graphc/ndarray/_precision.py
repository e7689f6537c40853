"""Mixed precision for eager calls, whose dtypes are known."""

from __future__ import annotations

from collections.abc import Sequence

from graphc._ir import DType
from graphc._ir.dtypes import is_half
from graphc._ops import Operator
from graphc._ops.precision import Policy, Treatment, convertible
from graphc.ndarray._dtypes import FLOAT32


def conversions(policy: Policy, operator: Operator, dtypes: Sequence[DType]) -> dict[int, DType]:
    """The new dtypes of the inputs that need one, by position. float64 is left alone."""
    treatment = policy.treatment(operator)
    if treatment is Treatment.AS_GIVEN or (treatment is not Treatment.NARROW and not any(map(is_half, dtypes))):
        return {}
    floats = {i: dtypes[i] for i in convertible(operator) if dtypes[i] == FLOAT32 or is_half(dtypes[i])}
    if treatment is Treatment.WIDEST and len(set(floats.values())) < 2:
        return {}
    wanted = policy.dtype if treatment is Treatment.NARROW else FLOAT32
    return {position: wanted for position, dtype in floats.items() if dtype != wanted}
