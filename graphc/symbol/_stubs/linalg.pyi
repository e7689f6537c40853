"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.symbol import Symbol as _Symbol
