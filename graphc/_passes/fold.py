"""Moving work from every run to compile time, or to the preparation of the parameters."""

from __future__ import annotations

from dataclasses import dataclass

from graphc._ir import Graph, Value, evaluate, prim
from graphc._ir.compound import COMPOUND
from graphc._passes.analysis import fixed_values, is_static, unrepeated, use_counts
from graphc_runtime.extents import typical


def fold_constants(graph: Graph) -> Graph:
    """Evaluate operations on constants, unless the result would be larger than they are."""

    def rule(value: Value, _: Value) -> Value:
        if not value.inputs or any(x.op != "constant" for x in value.inputs) or not is_static(value):
            return value
        if value.op in COMPOUND or typical(value.size) > sum(typical(x.size) for x in value.inputs):
            return value
        return prim.constant(evaluate([value], {})[0])

    return graph.rewritten(rule)


@dataclass(frozen=True)
class _Affine:
    """`layer * scale + shift`, where `layer` has fixed weights, and the other two are fixed vectors of its channels."""

    layer: Value
    scale: Value | None = None
    shift: Value | None = None

    def then(self, op: str, vector: Value) -> _Affine:
        if op == "mul":
            scale = vector if self.scale is None else self.scale * vector
            return _Affine(self.layer, scale, None if self.shift is None else self.shift * vector)
        vector = -vector if op == "sub" else vector
        return _Affine(self.layer, self.scale, vector if self.shift is None else self.shift + vector)

    def value(self) -> Value:
        result, (x, weights) = self.layer, self.layer.inputs
        if self.scale is not None:
            scale = prim.transpose(self.scale, (1, 0, *range(2, x.ndim))) if result.op == "conv" else self.scale
            result = result.with_inputs((x, weights * scale))
        return result if self.shift is None else result + self.shift


def fold_scales(graph: Graph) -> Graph:
    """Fold per-channel scales into the weights of the convolution or matmul before them, and sum the shifts.

    An inference BatchNorm, with any bias ahead of it, becomes one addition.
    """
    fixed, uses = fixed_values(graph), use_counts(graph)
    chains: dict[Value, _Affine] = {}  # By the value as it was.

    def rule(value: Value, old: Value) -> Value:
        if value.op in ("conv", "matmul") and old.inputs[1] in fixed and value.dtype.kind == "f":
            chains[old] = _Affine(value)
        elif value.op in ("add", "sub", "mul"):
            for side in range(1 if value.op == "sub" else 2):
                # With a second reader, the unscaled layer would have to be computed too.
                if (chain := chains.get(old.inputs[side])) and uses[old.inputs[side]] == 1:
                    vector = unrepeated(value.inputs[1 - side])
                    channel = 1 if chain.layer.op == "conv" else value.ndim - 1
                    per_channel = all(n == 1 for axis, n in enumerate(vector.shape) if axis != channel)
                    if per_channel and unrepeated(old.inputs[1 - side]) in fixed:
                        chains[old] = chain.then(value.op, vector)
                        return chains[old].value()
        return value

    return graph.rewritten(rule)
