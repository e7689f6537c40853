"""Writing to tensors, whose memory may be someone else's."""

from typing import Any

from numpy.typing import NDArray

from graphc._exceptions import BadValueError
from graphc_runtime import Tensor


def require_writable(tensor: Tensor) -> None:
    if not tensor.form.flags.writeable:
        raise BadValueError("This array is read-only, as is the memory that it shares; write to a copy().")


def write(tensor: Tensor, contents: NDArray[Any]) -> Tensor:
    require_writable(tensor)
    tensor.array[...] = contents
    tensor.touch()
    return tensor


def assign(tensor: Tensor, source: Tensor) -> Tensor:
    require_writable(tensor)
    tensor.assign(source)
    return tensor
