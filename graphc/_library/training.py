"""A training step as one graph: the loss, its gradients, and the optimizer's update, as `Module` does them."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray as Array

from graphc import optimizer as optimizers
from graphc import symbol as sym
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir import Graph, Value, gradients, prim
from graphc._library.losses import reported_loss
from graphc._library.tracing import Dimensions, Port, Source, Traced, input_ports, next_key, shapes_of
from graphc._models.interface import TensorInfo, checked_pattern
from graphc._models.model import Model, Shapes
from graphc._network.arrays import listing
from graphc._network.lowering import variable_key
from graphc._ops import Lowering
from graphc.ndarray import NDArray
from graphc.optimizer._compiled import CompiledOptimizer, leaves
from graphc.optimizer._program import Layout, apply_rule
from graphc.symbol import Symbol
from graphc_runtime.extents import Extent

LOSS = "loss"
RATE, STEPS, RANDOM_STATE = "optimizer:learning_rate", "optimizer:steps", "optimizer:random_key"

HEADS: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
    "cross-entropy": lambda x, label: sym.SoftmaxOutput(x, label, preserve_shape=True, name="loss"),
    "squared-error": lambda x, label: sym.LinearRegressionOutput(x, label, name="loss"),
    "output": lambda x, _: sym.make_loss(x, name="loss"),
}


class Training:
    def __init__(
        self,
        model: Model,
        inputs: Sequence[Port],
        optimizer: str | optimizers.Optimizer,
        settings: Mapping[str, Any] | None,
        loss: str | None,
        freeze: Collection[str],
        label_shapes: Shapes | None,
    ) -> None:
        symbol, parameters = _with_loss(model, loss), model._arrays()
        self._network = network = symbol._network
        arrays = {name: x._tensor.array for name, x in parameters.items()}
        floats = {name: x for name, x in arrays.items() if x.dtype.kind == "f"}
        self.source = Source(inputs, arrays, frozenset(arrays.keys() - floats.keys()))
        given = {port.name for port in inputs}
        self.labels = [name for name in network.variables if name not in arrays and name not in given]
        self._label_ports = _label_ports(label_shapes or {}, self.labels, inputs)

        arguments = [name for name in dict.fromkeys(network.arguments) if name in floats]
        self._divides_by_batch = isinstance(optimizer, str) and "rescale_grad" not in (settings or {})
        self.optimizer = _optimizer(optimizer, settings, symbol, arguments)
        self._indices = {name: i for i, name in enumerate(arguments)}
        self._indices |= {name: i for i, name in self.optimizer.idx2name.items()}  # type: ignore[misc]

        self.variables: dict[str, Array[Any]] = floats | {
            RATE: np.array(self.optimizer.learning_rate, np.float64),
            STEPS: np.array(self.optimizer.begin_num_update, np.int64),
        }
        """The first contents of all that a context can change."""
        self._layouts: dict[str, Layout] = {}
        self._states: dict[str, list[str]] = {}
        for name in _unfrozen(arguments, freeze):
            self._add_state(name, parameters[name])

    def _add_state(self, name: str, weight: NDArray) -> None:
        optimizer, index = self.optimizer, self._indices[name]
        state = leaves(optimizer.create_state_multi_precision(index, weight))
        self._layouts[name] = optimizer._layout(index, [weight, weight, *state], optimizer._has_master(weight))
        self._states[name] = [f"optimizer:{name}:{i}" for i in range(len(state))]
        self.variables |= zip(self._states[name], (x._tensor.array for x in state), strict=True)

    def trace(self, dimensions: Dimensions) -> Traced:
        """Nothing is written before the second stage, so a step that refuses its data changes no variable."""
        network, shapes = self._network, shapes_of([*self.source.inputs, *self._label_ports], dimensions)
        context, variables, values = self.source.lower(network, shapes, is_train=True)
        heads = [prim.full(x.shape, 1, x.dtype) for x in context.losses]
        grads = gradients(context.losses, heads, [variables[name] for name in self._layouts])

        count = self._variable(STEPS) + 1
        batch = next((shapes[port.name][0] for port in self.source.inputs if port.shape), 1)
        settings = self._settings(count, batch if self._divides_by_batch else 1)
        new = {name: values[i] for name, i in network.variables.items() if values[i] is not variables[name]}
        for name, grad in zip(self._layouts, grads, strict=True):
            new |= self._updated(name, grad, settings, context)
        updates = {variable_key(name): x for name, x in (new | {STEPS: count}).items()} | next_key(context)
        stages = {"forward": {LOSS: reported_loss(network, values)}, "update": updates}
        graph = Graph(stages, frozenset(map(variable_key, self.source.parameters)))
        return Traced(graph, {variable_key(name): variables[name] for name in self.labels})

    def _variable(self, name: str) -> Value:
        return prim.placeholder(variable_key(name), self.variables[name].shape, self.variables[name].dtype)

    def _settings(self, count: Value, batch: Extent) -> dict[str, Value]:
        rate, t = _Number(self._variable(RATE)), _Number(prim.cast(count, np.float64))
        try:
            given: Mapping[str, Any] = self.optimizer._settings(rate, t)  # type: ignore[arg-type]
        except TypeError:
            raise _needs_python(self.optimizer) from None
        settings = {name: _Number.value_of(x) for name, x in given.items()}
        return settings | {"rescale_grad": settings["rescale_grad"] / prim.full((), batch, np.float64)}

    def _updated(self, name: str, grad: Value, shared: Mapping[str, Value], context: Lowering) -> dict[str, Value]:
        layout, index, names = self._layouts[name], self._indices[name], [name, *self._states[name]]
        scaled = {key: shared[key] * self.optimizer._multiplier(index, f"{key}_mult") for key in ("lr", "wd")}
        settings = {key: prim.cast(x, layout.working_dtype) for key, x in {**shared, **scaled}.items()}
        old = list(map(self._variable, names))
        new = apply_rule(layout, list(map(prim.reshape, [grad, *old], layout.shapes)), settings, context)
        return {key: prim.reshape(x, was.shape) for key, x, was in zip(names, new, old, strict=True)}


def _arithmetic(function: Callable[[Value, Value], Value]) -> tuple[Callable[..., _Number], Callable[..., _Number]]:
    def method(a: _Number | float, b: _Number | float) -> _Number:
        return _Number(function(_Number.value_of(a), _Number.value_of(b)))

    return method, lambda a, b: method(b, a)


class _Number:
    """A float64 that is known only in the library. An optimizer's arithmetic on it is recorded; a decision fails."""

    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self.value = value

    @staticmethod
    def value_of(x: _Number | float) -> Value:
        return x.value if isinstance(x, _Number) else prim.constant(x, np.float64)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(prim.power)

    def __bool__(self, *_: object) -> NoReturn:
        raise TypeError

    __eq__ = __ne__ = __bool__


def _with_loss(model: Model, loss: str | None) -> Symbol:
    has_head = any(step.operator.is_loss for step in model.symbol._network.steps)
    if has_head and loss is not None:
        raise BadValueError("The model has a loss head; leave loss out, or cut the model before its head with outputs.")
    if has_head:
        return model.symbol
    if loss not in HEADS:
        problem = "The model has no loss head" if loss is None else f"There is no loss {loss!r}"
        raise BadValueError(f"{problem}; give one of {', '.join(HEADS)} as loss, for its first output.")
    label = "label"
    while label in model.symbol._network.variables:
        label += "_"
    return HEADS[loss](Symbol(model.symbol._heads[:1]), sym.var(label))


def _label_ports(shapes: Shapes, labels: Sequence[str], inputs: Sequence[Port]) -> list[Port]:
    ports = input_ports(TensorInfo(name, checked_pattern(name, shape), None) for name, shape in shapes.items())
    for name, shape, _ in ports:
        if name not in labels:
            raise BadValueError(f"The model has no label named {name!r}. It has {listing(labels)}.")
        if any(isinstance(n, str) and all(n not in port.shape for port in inputs) for n in shape):
            raise BadValueError(f"The shape of {name!r} is {shape}; use numbers, and the names in the inputs' shapes.")
    return ports


def _unfrozen(arguments: Sequence[str], freeze: Collection[str]) -> list[str]:
    frozen: set[str] = set()
    for pattern in [freeze] if isinstance(freeze, str) else freeze:
        if not (matches := [name for name in arguments if name == pattern or fnmatchcase(name, pattern)]):
            raise BadValueError(f"freeze has {pattern!r}, which matches none of {listing(arguments)}.")
        frozen.update(matches)
    if len(frozen) == len(arguments):
        raise BadValueError("The model has no parameter to train; give it some, or freeze fewer.")
    return [name for name in arguments if name not in frozen]


def _optimizer(
    given: str | optimizers.Optimizer, settings: Mapping[str, Any] | None, symbol: Symbol, names: Sequence[str]
) -> CompiledOptimizer:
    if isinstance(given, str):
        try:
            made = optimizers.create(
                given, **{"sym": symbol, "param_idx2name": dict(enumerate(names)), **(settings or {})}
            )
        except TypeError as error:
            raise BadValueError(
                f"The optimizer {given!r} cannot be made from {dict(settings or {})}: {error}"
            ) from None
    elif not isinstance(given, optimizers.Optimizer):
        raise TypeError(f"optimizer must be a name or an Optimizer, not {given!r}.")
    elif settings:
        raise BadValueError("optimizer_params are for an optimizer that is given by name; leave them out.")
    else:
        made = copy.copy(given)
        made.idx2name = made.idx2name or dict(enumerate(names))
    if made.lr_scheduler is not None:
        raise UnsupportedError("A library cannot run an lr_scheduler; leave it out, and set the rate between steps.")
    if not isinstance(made, CompiledOptimizer) or not made._is_rule_alone() or made._progress_names:
        raise _needs_python(made)
    return made


def _needs_python(optimizer: optimizers.Optimizer) -> Exception:
    return UnsupportedError(
        f"The optimizer {type(optimizer).__name__} runs Python in each step, and a library has none; "
        "use another, such as sgd, adam or adamw."
    )
