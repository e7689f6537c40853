"""Splitting batches, clipping gradients and checking files."""

import hashlib
import math
import os
import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from graphc import autograd
from graphc import ndarray as nd
from graphc._exceptions import BadValueError, UnsupportedError
from graphc.context import Context
from graphc.gluon._hooks import HookHandle
from graphc.gluon._parameter import shape_is_known
from graphc.gluon._parameter_dict import File
from graphc.ndarray import NDArray

__all__ = [
    "HookHandle",
    "check_sha1",
    "clip_global_norm",
    "download",
    "replace_file",
    "shape_is_known",
    "split_and_load",
    "split_data",
]


def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[NDArray]:
    """Cut `data` into `num_slice` parts along `batch_axis`. Without `even_split`, the first may be longer by one."""
    length, longer = divmod(data.shape[batch_axis], num_slice)
    if even_split and longer:
        raise BadValueError(
            f"Cannot split axis {batch_axis} of an array of shape {data.shape} into {num_slice} equal parts; "
            f"use a batch size that is a multiple of {num_slice}, or pass even_split=False."
        )
    edges = accumulate((length + (part < longer) for part in range(num_slice)), initial=0)
    leading = (slice(None),) * (batch_axis % data.ndim)
    return [data[(*leading, slice(*edge)) if leading else slice(*edge)].copy() for edge in pairwise(edges)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Like `split_data`, with one part on each context."""
    if isinstance(ctx_list, Context):
        raise TypeError(f"split_and_load takes a list of contexts; write [mx.{ctx_list}].")
    if not isinstance(data, NDArray):
        data = nd.array(data, ctx_list[0])
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale `arrays` in place so that their joint 2-norm is at most `max_norm`, and return the norm that they had.

    It is a number, with a warning if it is not finite; or without `check_isfinite`, an array of one element.
    """
    if not arrays:
        raise BadValueError("clip_global_norm needs at least one array.")
    dtype = np.result_type(np.float32, *(array.dtype for array in arrays))
    with autograd.pause():
        stored: list[Any] = [array if array.stype == "default" else array.data for array in arrays]
        norms = [part.astype(dtype, copy=False).norm() for part in stored if part.size]  # All before a GPU is awaited.
        norm = math.hypot(*(each.asscalar() for each in norms))
        if check_isfinite and not math.isfinite(norm):
            warnings.warn("The arrays hold NaN or infinity, so clipping them has no meaning.", stacklevel=2)
        if (scale := max_norm / (norm + 1e-8)) < 1:
            for array in arrays:
                array *= scale
    return dtype.type(norm) if check_isfinite else nd.array([norm], arrays[0].context, dtype)


def check_sha1(filename: File, sha1_hash: str) -> bool:
    """Whether the file's SHA-1, in hexadecimal, is `sha1_hash`."""
    with open(filename, "rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest() == sha1_hash


def replace_file(src: File, dst: File) -> None:
    """Rename `src` to `dst` in one step, replacing what was there."""
    os.replace(src, dst)


def download(
    url: str,
    path: File | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Return the path of a file that was fetched by other means. graphc downloads nothing itself."""
    name = url.rsplit("/", 1)[-1]
    target = name if path is None else os.path.expanduser(path)
    if os.path.isdir(target):
        target = os.path.join(target, name)
    if overwrite or not os.path.isfile(target) or (sha1_hash and not check_sha1(target, sha1_hash)):
        raise UnsupportedError(f"graphc does not download files. Save {url} as {target}, and leave overwrite=False.")
    return target
