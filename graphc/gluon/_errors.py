"""Gluon's errors. Each is also of the built-in kind that scripts written for MXNet catch."""

from graphc._exceptions import BadValueError
from graphc.base import MXNetError


class DeferredInitializationError(MXNetError):
    """A parameter has no values yet, because its shape waits for the first batch."""


class MismatchError(BadValueError, AssertionError):
    """Names, shapes, dtypes or settings do not fit together."""


class StaleGradientError(MXNetError, UserWarning):
    """No backward pass has reached a parameter since its last update."""


def require_choice(what: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise MismatchError(f"{what} is {value!r}; use {' or '.join(map(repr, choices))}.")
