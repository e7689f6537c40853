"""The optimizers of ONNX's training domain. Each takes a rate, a step count, and equally many tensors of each role."""

from collections.abc import Callable, Sequence

from graphc._ir import Value, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator

_DOMAIN = "ai.onnx.preview.training"


def _each(
    node: OnnxNode,
    update: Callable[..., Sequence[Value]],
    rate: Value,
    step: Value,
    tensors: Sequence[Value],
    roles: int,
) -> list[Value]:
    """Apply `update(rate, step, weight, regularized gradient, *states)`, and group its results by role."""
    count, left = divmod(len(tensors), roles)
    if left or not count:
        raise node.error(f"it needs {roles} tensors for each weight, but has {len(tensors)}")
    results = []
    for weight, grad, *states in (tensors[i::count] for i in range(count)):
        scalars = (prim.cast(x, weight.dtype) for x in (rate, step))
        results.append(update(*scalars, weight, grad + weight * node["norm_coefficient"], *states))
    return [x for role in zip(*results, strict=True) for x in role]


@onnx_operator("Momentum", domain=_DOMAIN)
def momentum(node: OnnxNode, rate: Value, step: Value, *tensors: Value) -> list[Value]:
    if node["mode"] not in ("standard", "nesterov"):
        raise node.error(f"mode is {node['mode']!r}, but must be 'standard' or 'nesterov'")

    def update(rate: Value, step: Value, weight: Value, grad: Value, speed: Value) -> list[Value]:
        speed = speed * node["alpha"] + prim.select(step > 0, grad * node["beta"], grad)
        return [weight - rate * (grad + speed * node["alpha"] if node["mode"] == "nesterov" else speed), speed]

    return _each(node, update, rate, step, tensors, 3)


@onnx_operator("Adagrad", domain=_DOMAIN)
def adagrad(node: OnnxNode, rate: Value, step: Value, *tensors: Value) -> list[Value]:
    def update(rate: Value, step: Value, weight: Value, grad: Value, squares: Value) -> list[Value]:
        squares, rate = squares + grad * grad, rate / (1 + step * node["decay_factor"])
        return [weight - rate * grad / (prim.sqrt(squares) + node["epsilon"]), squares]

    return _each(node, update, rate, step, tensors, 3)


@onnx_operator("Adam", domain=_DOMAIN)
def adam(node: OnnxNode, rate: Value, step: Value, *tensors: Value) -> list[Value]:
    alpha, beta = node["alpha"], node["beta"]

    def update(rate: Value, step: Value, weight: Value, grad: Value, mean: Value, square: Value) -> list[Value]:
        mean, square = mean * alpha + grad * (1 - alpha), square * beta + grad * grad * (1 - beta)
        correction = prim.select(step > 0, prim.sqrt(1 - prim.power(beta, step)) / (1 - prim.power(alpha, step)), 1)
        moved = weight - rate * correction * mean / (prim.sqrt(square) + node["epsilon"])
        return [moved * (1 - node["norm_coefficient_post"]), mean, square]

    return _each(node, update, rate, step, tensors, 4)
