"""First values for parameters, chosen by the parameter's name. Also available as `mx.init`."""

# MXNet's scripts configure the root logger, often with nothing but setLevel.
# ruff: noqa: LOG015

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from graphc import ndarray as nd
from graphc._class_registry import ClassRegistry
from graphc._exceptions import BadValueError
from graphc._packed_rnn import Packing
from graphc.ndarray import NDArray

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]


class InitDesc(str):
    """A parameter's name, carrying its variable's attributes and the initializer of the whole model."""

    attrs: Mapping[str, str]
    global_init: Any

    def __new__(cls, name: str, attrs: Mapping[str, str] | None = None, global_init: Any = None) -> Self:
        desc = super().__new__(cls, name)
        desc.attrs, desc.global_init = attrs or {}, global_init
        return desc


_METHOD_BY_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "running_mean": "_init_zero",
    "running_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class Initializer:
    """The base of initializers. A subclass defines `_init_weight(name, array)` and passes its arguments up.

    Only names that end in "weight" get the subclass's values. Biases and betas start at 0 and gammas at 1, and a
    variable's own `init` overrides all of that.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        self._describe: Callable[[NDArray], str] | None = None

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None) -> Self:
        """Log each parameter once it is filled, with `print_func(array)` or its root mean square."""
        self._describe = (print_func or _root_mean_square) if verbose else None
        return self

    def dumps(self) -> str:
        """The JSON from which `create` builds this initializer again."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_plain)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr`, the parameter named `desc`."""
        if not isinstance(desc, InitDesc):
            desc = InitDesc(desc, _attributes_by_prefix(desc))
        if desc.global_init is None:
            desc.global_init = self
        if own := desc.attrs.get("__init__"):
            create(own)._init_weight(desc, arr)
        else:
            methods = (method for suffix, method in _METHOD_BY_SUFFIX.items() if desc.endswith(suffix))
            getattr(self, next(methods, "_init_default"))(desc, arr)
        if describe := getattr(self, "_describe", None):  # Subclasses often skip __init__.
            logging.info("Initialized %s: %s", desc, describe(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight(name, arr).")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[:] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[:] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise BadValueError(
            f"Cannot tell how to initialize {name!r} from its name. If it is a parameter, end its name in 'weight', "
            f"'bias', 'gamma' or 'beta', or declare it with mx.sym.Variable({name!r}, init=...). "
            "If it is an input, list it in the Module's data_names or label_names."
        )


def _attributes_by_prefix(name: str) -> dict[str, str]:
    """Scripts from before `InitDesc` pass a plain name, whose start marks two kinds of layer."""
    if name.startswith("upsampling"):
        return {"__init__": "bilinear"}
    if name.startswith("stn_loc") and name.endswith(("weight", "bias")):  # A spatial transformer starts as identity.
        return {"__init__": Constant([1, 0, 0, 0, 1, 0] if name.endswith("bias") else 0).dumps()}
    return {}


def _root_mean_square(array: NDArray) -> str:
    return f"{np.sqrt(np.square(array.asnumpy(), dtype=np.float64).mean()):g}"


def _plain(value: Any) -> Any:
    if isinstance(value, NDArray | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    raise TypeError(f"An initializer's arguments must fit JSON, and a {type(value).__name__} does not.")


_registry = ClassRegistry(Initializer, "initializer")
register = _registry.register
alias = _registry.alias
create = _registry.create


class Load:
    """Take values from `param`, a dict or a `.params` file, and leave the other names to `default_init`."""

    def __init__(
        self,
        param: str | os.PathLike[str] | Mapping[str, NDArray],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = nd.load(param) if isinstance(param, str | os.PathLike) else param
        if not isinstance(arrays, Mapping):
            raise BadValueError("Load needs arrays with names: a dict, or a file that was saved from one.")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            if self.param[name].shape != arr.shape:
                raise BadValueError(
                    f"The parameter {name!r} has shape {arr.shape}, but the loaded one has {self.param[name].shape}."
                )
            arr[:] = self.param[name]
        elif self.default_init is None:
            raise BadValueError(f"{name!r} is not among the loaded parameters; give Load a default_init.")
        else:
            self.default_init(name, arr)
        if self.verbose:
            logging.info("Initialized %s by %s", name, "loading" if name in self.param else "default")


class Mixed:
    """Use the initializer of the first regular expression in `patterns` that matches the start of the name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Callable[[str, NDArray], None]]) -> None:
        if len(patterns) != len(initializers):
            raise BadValueError(f"Mixed got {len(patterns)} patterns but {len(initializers)} initializers.")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                initializer(name, arr)
                return
        raise BadValueError(f"No pattern of Mixed matches {name!r}; end the patterns with '.*' to cover the rest.")


@register
@alias("zeros")
class Zero(Initializer):
    """Weights of 0."""

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Weights of 1."""

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Weights of `value`, a number or an array that broadcasts to their shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = self.value


@register
class Uniform(Initializer):
    """Weights drawn evenly between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        nd.random.uniform(-self.scale, self.scale, out=arr)


@register
class Normal(Initializer):
    """Weights drawn from a normal distribution with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        nd.random.normal(0, self.sigma, out=arr)


@register
class Xavier(Initializer):
    """Random weights on the scale `sqrt(magnitude / fan)`: the bound if "uniform", the deviation if "gaussian".

    The fan is the number of connections into a unit ("in"), out of one ("out"), or their mean ("avg").
    """

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        if rnd_type not in ("uniform", "gaussian"):
            raise BadValueError(f"rnd_type is {rnd_type!r}; use 'uniform' or 'gaussian'.")
        if factor_type not in ("avg", "in", "out"):
            raise BadValueError(f"factor_type is {factor_type!r}; use 'avg', 'in' or 'out'.")
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise BadValueError(
                f"{type(self).__name__} needs at least two axes, but {name!r} has shape {arr.shape}. "
                "Give that variable an init of its own."
            )
        outputs, inputs, *window = arr.shape
        units = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        scale = math.sqrt(self.magnitude / (units * math.prod(window)))
        if self.rnd_type == "uniform":
            nd.random.uniform(-scale, scale, out=arr)
        else:
            nd.random.normal(0, scale, out=arr)


@register
class MSRAPrelu(Xavier):
    """Gaussian weights that keep the variance through rectifiers whose negative side has the given `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """Deconvolution weights that interpolate linearly along height and width."""

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise BadValueError(f"Bilinear needs a weight with four axes, but {name!r} has shape {arr.shape}.")
        scale = math.ceil(arr.shape[3] / 2)
        centre = scale - (1 if scale % 2 else 0.5)
        rows, columns = (1 - np.abs(np.arange(size) - centre) / scale for size in arr.shape[2:])
        arr[:] = np.outer(rows, columns)


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix whose rows, or if there are more of those its columns, are orthonormal.

    All axes but the first count as columns. `rand_type`, "uniform" or "normal", is the law of the draws.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        if rand_type not in ("uniform", "normal"):
            raise BadValueError(f"rand_type is {rand_type!r}; use 'uniform' or 'normal'.")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape = arr.shape[0], math.prod(arr.shape[1:])
        drawn = nd.random.uniform(-1, 1, shape) if self.rand_type == "uniform" else nd.random.normal(0, 1, shape)
        left, _, right = np.linalg.svd(drawn.asnumpy().astype(np.float64), full_matrices=False)
        arr[:] = self.scale * (left @ right).reshape(arr.shape)


@register
class LSTMBias(Initializer):
    """The bias of an LSTM's four gates: `forget_bias` for the second, which forgets, and 0 for the others."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = arr.shape[0] // 4
        arr[:] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


@register
class FusedRNN(Initializer):
    """The parameter vector of the `RNN` operator, filled gate by gate with `init`, or else the model's initializer.

    The biases of an LSTM's forget gates are `forget_bias`.
    """

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        layers = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=self._init and self._init.dumps(), **layers, forget_bias=forget_bias)
        self._packing, self._forget_bias = Packing(mode, num_hidden, num_layers, bidirectional), forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        overall = getattr(name, "global_init", None)
        if (fill := self._init or overall) in (None, self):
            raise BadValueError(f"FusedRNN has nothing to fill {name!r} with; give it an init.")
        for part, place, shape in self._packing.parts(arr.size):
            if part.endswith("_f_bias"):
                arr[place] = self._forget_bias
            else:
                fill(InitDesc(part, global_init=overall), arr[place].reshape(shape))
