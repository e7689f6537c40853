"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from graphc import autograd
from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.context import Context
from graphc.ndarray import NDArray

LEAST_SCALE, MOST_SCALE = 2.0**-14, 2.0**24

_log = logging.getLogger(__name__)


class LossScaler:
    """The factor on the loss. It halves after a step that overflows, and doubles after `growth_interval` good steps."""

    def __init__(self, init_scale: float = 2.0**16, growth_interval: int = 2000) -> None:
        if not LEAST_SCALE <= init_scale <= MOST_SCALE or not 1 <= growth_interval < math.inf:
            raise BadValueError(
                f"A LossScaler needs an init_scale from 2**-14 to 2**24 and a positive growth_interval, but got "
                f"{init_scale} and {growth_interval}."
            )
        self._loss_scale, self._unskipped, self._scale_seq_len = float(init_scale), 0, growth_interval

    @property
    def loss_scale(self) -> float:
        return self._loss_scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Whether a gradient of these Gluon parameters is infinite or NaN. It adapts the scale, as a step does."""
        return self._skips(grad for parameter in params for grad in parameter._grad or ())

    def _skips(self, grads: Iterable[NDArray]) -> bool:
        if not _all_finite(grads):
            self._loss_scale, self._unskipped = max(self._loss_scale / 2, LEAST_SCALE), 0
            _log.info("A gradient overflowed, so the step is skipped. The loss scale is now %g.", self._loss_scale)
            return True
        self._unskipped += 1
        if self._unskipped >= self._scale_seq_len:
            self._loss_scale, self._unskipped = min(self._loss_scale * 2, MOST_SCALE), 0
        return False


def _all_finite(grads: Iterable[Any]) -> bool:
    by_context: defaultdict[Context, list[NDArray]] = defaultdict(list)
    for grad in grads:
        if (values := grad if grad.stype == "default" else grad.data).size:
            by_context[grad.context].append(values)
    with autograd.pause():
        return all(nd.multi_all_finite(*group, num_arrays=len(group)).asscalar() for group in by_context.values())
