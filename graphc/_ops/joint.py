"""A stated gradient for several results at once."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from graphc._ir import Value, prim
from graphc_runtime.extents import Extent

JointRule = Callable[[list[Value], list[Value]], Sequence[Value | None]]


def with_joint_gradient(results: Sequence[Value], inputs: Sequence[Value], rule: JointRule) -> list[Value]:
    """`results`, whose gradients go to `inputs` in one call of `rule(gradients, results)`.

    A result that gets no gradient counts with zeros. The gradients meet in one vector, which the forward pass never
    computes.
    """
    floats = {i: x for i, x in enumerate(results) if x.dtype.kind == "f"}
    if len(results) == 1:
        return [prim.with_gradient(results[0], inputs, lambda grad, result: rule([grad], [result]))]
    if not floats:
        return list(results)
    bounds: list[Extent] = [0, *accumulate(x.size for x in floats.values())]

    def unpacked(vector: Value) -> dict[int, Value]:
        return {
            i: prim.cast(prim.reshape(prim.slice_axis(vector, 0, begin, end), x.shape), x.dtype)
            for (i, x), (begin, end) in zip(floats.items(), pairwise(bounds), strict=True)
        }

    def jointly(vector: Value, _: Value) -> Sequence[Value | None]:
        grads = unpacked(vector)
        return rule([grads[i] if i in grads else prim.zeros_like(x) for i, x in enumerate(results)], wrapped)

    zeros = prim.full(bounds[-1:], 0, np.result_type(*(x.dtype for x in floats.values())))
    parts = unpacked(prim.with_gradient(zeros, inputs, jointly))
    wrapped = [
        prim.with_gradient(x, [parts[i]], lambda grad, _: [grad]) if i in parts else x for i, x in enumerate(results)
    ]
    return wrapped
