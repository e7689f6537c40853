"""The arrays that an executor is bound to: checking those given, and allocating the rest."""

import math
import warnings
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, MutableMapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._network.network import Network
from graphc._ops.operator import suggest
from graphc._ops.slots import Dims, complete
from graphc.base import MXNetError
from graphc.context import Context
from graphc.ndarray import NDArray, _memory
from graphc_runtime import Tensor

T = TypeVar("T")
Shape = tuple[int, ...]

_REQUESTS = ("null", "write", "add")


def by_name(what: str, given: Mapping[str, T] | Sequence[T] | None, names: Sequence[str]) -> dict[str, T]:
    """Read an argument that is a dict, whose other keys do not matter, or a list in the order of `names`."""
    if given is None or isinstance(given, Mapping):
        return {name: given[name] for name in names if name in given} if given else {}
    if not isinstance(given, list | tuple):
        raise TypeError(f"{what} must be a list or a dict, not {type(given).__name__}.")
    if len(given) != len(names):
        raise BadValueError(f"{what} has {len(given)} entries, but needs one for each of {listing(names)}.")
    found: dict[str, T] = {}
    for name, entry in zip(names, given, strict=True):
        first = found.setdefault(name, entry)
        if first is not entry and not (isinstance(entry, str) and first == entry):
            raise BadValueError(f"Two variables are named {name!r}, but {what} differs for them; rename one.")
    return found


def arrays_by_name(what: str, given: Any, names: Sequence[str], *, required: bool) -> dict[str, NDArray]:
    arrays = {name: array for name, array in by_name(what, given, names).items() if array is not None}
    for name, array in arrays.items():
        if not isinstance(array, NDArray):
            raise TypeError(f"{what}[{name!r}] is of type {type(array).__name__}; convert it with mx.nd.array.")
    if required and (missing := [name for name in names if name not in arrays]):
        raise BadValueError(f"{what} lacks {listing(missing)}; give an array for each, or use simple_bind.")
    return arrays


def requests_by_name(grad_req: Any, names: Sequence[str]) -> dict[str, str]:
    """The arguments that want a gradient, each with "write" or "add"."""
    requests = dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else by_name("grad_req", grad_req, names)
    for name, request in requests.items():
        if request not in _REQUESTS:
            raise BadValueError(f"grad_req is {request!r} for {name!r}; use 'write', 'add' or 'null'.")
    return {name: request for name, request in requests.items() if request != "null"}


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(map(repr, names[:most])) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def unknown_name(name: str, what: str, names: Sequence[str]) -> str:
    return f"The symbol has no {what} named {name!r}{suggest(str(name), names)}. It has {listing(names)}."


def decided_shapes(network: Network, shapes: Sequence[Dims | None], given: Iterable[str] = ()) -> list[Shape]:
    """The shapes of all tensors, or an error that says which are still open. What data will decide is 0 for now."""
    if all(map(complete, shapes)):
        return list(shapes)  # type: ignore[arg-type]  # No extent is symbolic here.
    if undecided := [name for name, tensor in network.variables.items() if not complete(shapes[tensor])]:
        stray = [name for name in given if name not in network.variables]
        raise MXNetError(
            f"The shapes of {listing(undecided)} do not follow from those given. Give the first one's too, "
            f"as in {undecided[0]}=(...), or declare it with var(..., shape=...)."
            + (f" {unknown_name(stray[0], 'input', network.inputs)}" if stray else "")
        )
    if network.may_ask:
        return [(0,) if shape is None else tuple(n if isinstance(n, int) else 0 for n in shape) for shape in shapes]
    tensor = next(tensor for tensor, shape in enumerate(shapes) if not complete(shape))
    problem = f"its shape {shapes[tensor] or '(?)'} cannot be deduced from its consumers; state every extent"
    raise network.entries[tensor].node.error(problem)


def warn_of_tied_parameters(network: Network) -> None:
    """Two layers that got one name by mistake would silently share their weights."""
    if len(network.inputs) > len(network.variables):
        seen: set[str] = set()
        for name in network.inputs:
            if name in seen and name in network.parameters:
                message = f"Several variables are named {name!r}, so they share one array. If they should not, rename."
                warnings.warn(message, stacklevel=6)
                return
            seen.add(name)


def zeros(shape: Shape, dtype: DType, ctx: Context) -> NDArray:
    return NDArray(_memory.zeros(shape, np.dtype(dtype), ctx), ctx)


def leading_view(array: NDArray, shape: Shape, dtype: DType) -> NDArray | None:
    """An array of `shape` in the first part of `array`'s memory, if it fits there."""
    memory = array._tensor.form
    if memory.dtype != dtype or memory.size < math.prod(shape):
        return None
    if memory.shape == shape:
        return array
    return NDArray(array._tensor.view(memory.reshape(-1)[: math.prod(shape)].reshape(shape)), array.context)


def pooled(pool: MutableMapping[str, NDArray] | None, key: str, shape: Shape, dtype: DType, ctx: Context) -> NDArray:
    """Reuse the pool's array if it is large enough, and otherwise leave a new one there."""
    if pool is None:
        return zeros(shape, dtype, ctx)
    if key in pool and (view := leading_view(pool[key], shape, dtype)) is not None:
        return view
    pool[key] = zeros(shape, dtype, ctx)
    return pool[key]


def check_like(what: str, array: NDArray, shape: Shape, dtype: DType) -> None:
    if (array.shape, np.dtype(array.dtype)) != (shape, dtype):
        raise BadValueError(f"{what} is {np.dtype(array.dtype)} {array.shape}, but must be {dtype} {shape}.")


def check_disjoint(tensors: Mapping[str, Tensor], written: Container[str]) -> None:
    """A Program assumes that what it writes is nothing else that it reads or writes."""
    blocks: dict[int, list[str]] = defaultdict(list)
    for key, tensor in tensors.items():
        blocks[id(tensor.version)].append(key)
    for keys in blocks.values():
        for a, b in combinations(keys, 2):
            if (a in written or b in written) and tensors[a].overlaps(tensors[b]):
                raise BadValueError(
                    f"{a!r} and {b!r} are bound to the same memory, which the executor would overwrite. "
                    "Give each its own array; to tie weights, use one variable in both places."
                )
