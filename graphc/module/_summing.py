"""Adding up the gradients of executors on several devices."""

import functools
import operator
from collections.abc import Mapping, Sequence

from graphc._ir import Graph, prim
from graphc._program import BoundProgram, compile_graph, instantiate
from graphc.ndarray import NDArray
from graphc_runtime import Tensor


def bind_sum(
    totals: Mapping[str, NDArray], others: Sequence[Mapping[str, NDArray]], device: int | None
) -> BoundProgram:
    """One Program on the device of `totals`, whose stage "add" adds the arrays of the same names to them."""
    tensors: dict[str, Tensor] = {}
    sums = {}
    for position, name in enumerate(totals):
        terms = {f"{position}.{i}": arrays[name]._tensor for i, arrays in enumerate([totals, *others])}
        tensors |= (flat := {key: term.reshaped((term.form.size,)) for key, term in terms.items()})
        values = (prim.placeholder(key, term.shape, term.dtype) for key, term in flat.items())
        sums[f"{position}.0"] = functools.reduce(operator.add, values)
    return instantiate(compile_graph(Graph({"add": sums}), device), tensors, device=device)
