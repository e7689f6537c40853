"""Random operators. A distribution has three forms: of a given shape, like an input, and with tensor parameters."""

import math
import numbers
import types
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import numpy as np

from graphc._ir import DType, Shape, Value, indexing, prim
from graphc._ops import distributions
from graphc._ops.attributes import Count, Sizes, Within
from graphc._ops.operator import REGISTRY, Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, Types, exceeds, from_mxnet
from graphc._ops.sorting import argsort
from graphc_runtime.extents import product

Sampler: TypeAlias = Callable[..., Value]
FloatName: TypeAlias = Literal["None", "float16", "float32", "float64"]
NotNegative: TypeAlias = Annotated[float, Within(0)]


def _dtype(name: str, default: str = "float32") -> DType:
    return np.dtype(default if name == "None" else name)


class Law(Operator):
    """A distribution. The attributes that a direct subclass declares are its parameters."""

    sampler: ClassVar[Sampler]
    parameter_names: ClassVar[tuple[str, ...]]
    positive: ClassVar[tuple[str, ...]] = ()

    def check(self) -> None:
        for name in self.positive:
            if not vars(self)[name] > 0:
                raise OperatorError(f"{name} is {vars(self)[name]}, but must be above 0")

    def parameters(self) -> list[np.generic]:
        """What the sampler takes."""
        return [np.float64(vars(self)[name]) for name in self.parameter_names]

    def draw(self, context: Lowering, shape: Shape, dtype: DType) -> Value:
        parameters = (prim.constant([[number]]) for number in self.parameters())
        return prim.reshape(type(self).sampler(context, (1, product(shape)), dtype, *parameters), shape)


class _OfShape(Law):
    shape: Sizes | None = None
    ctx: str = ""
    dtype: FloatName = "None"

    inputs = ()
    deduces_shape = True

    def result_dtype(self) -> DType:
        return _dtype(self.dtype)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = from_mxnet(self.shape or ())

    def infer_types(self, types: Types) -> None:
        types["output"] = self.result_dtype()

    def lower(self, context: Lowering) -> Value:
        return self.draw(context, context.deduced_shape or self.shape or (1,), self.result_dtype())


class _Like(Law):
    floats_only = True

    def lower(self, context: Lowering, data: Value) -> Value:
        return self.draw(context, data.shape, data.dtype)


class _PerElement(Operator):
    shape: Sizes | None = ()
    dtype: FloatName = "None"

    sampler: ClassVar[Sampler]

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify(*self.inputs, fix="give all parameters one shape")
        if (first := shapes[self.inputs[0]]) is not None:
            shapes["output"] = (*first, *(self.shape or ()))

    def infer_types(self, types: Types) -> None:
        types.unify(*self.inputs)
        types["output"] = _dtype(self.dtype)

    def lower(self, context: Lowering, *parameters: Value) -> Value:
        rows, each = parameters[0].size, self.shape or ()
        columns = (prim.reshape(x, (rows, 1)) for x in parameters)
        samples = type(self).sampler(context, (rows, math.prod(each)), _dtype(self.dtype), *columns)
        return prim.reshape(samples, (*parameters[0].shape, *each))


class Refill(Operator):
    """A sampler whose size and parameters all come at run time, so that one Program serves every eager call.

    Its inputs are a matrix with the result's shape and dtype, which is not read, and the parameters as columns.
    """

    distribution: str

    name = "random"

    def input_names(self) -> tuple[str, ...]:
        return "like", *LAWS[self.distribution].parameter_names

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("like", "output")

    def infer_types(self, types: Types) -> None:
        types.unify("like", "output")

    def lower(self, context: Lowering, like: Value, *parameters: Value) -> Value:
        return LAWS[self.distribution].sampler(context, like.shape, like.dtype, *parameters)


LAWS: dict[str, type[Law]] = {}
"""The operator `_random_NAME`, by NAME."""


def like_functions() -> list[str]:
    """The names, without `_random_`, of the operators that draw a tensor like their input."""
    return [f"{name}_like" for name in LAWS if f"_random_{name}_like" in REGISTRY]


def rate_of(scale: Any) -> Any:
    """The exponential distribution's functions take its mean, and its operators the inverse."""
    if isinstance(scale, numbers.Real) and scale <= 0:
        raise OperatorError(f"exponential: scale is {scale}, but must be above 0.")
    return 1 / scale


def _law(name: str, slots: tuple[str, ...] = (), aliases: tuple[str, ...] = ()) -> Callable[[type[Law]], type[Law]]:
    """Register the three forms. `slots` names the tensor parameters, where the attributes' names do not."""

    def register(law: type[Law]) -> type[Law]:
        def form(bases: tuple[type, ...], names: tuple[str, ...], manual: str, **members: object) -> type:
            members |= {"__module__": __name__, "__doc__": f"{law.__doc__}\n\n{manual}"}
            options = {"name": names[0], "aliases": names[1:]}
            return types.new_class(names[0], bases, options, lambda body: body.update(members))

        law.parameter_names = tuple(law.__annotations__)
        of_shape = "`dtype` is float32 by default. In a graph, the result's users may decide `shape`."
        LAWS[name] = form((_OfShape, law), (f"_random_{name}", f"random_{name}", *aliases), of_shape)
        form((_Like, law), (f"_random_{name}_like",), "The result has the shape and dtype of `data`.")
        per_element = (
            "The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements."
        )
        if slots:
            per_element += f" They are named `{'` and `'.join(slots)}` here."
        names = f"_sample_{name}", f"sample_{name}"
        form((_PerElement,), names, per_element, inputs=slots or law.parameter_names, sampler=law.sampler)
        return law

    return register


@_law("uniform", aliases=("uniform",))
class Uniform(Law):
    """Numbers spread evenly from `low` up to, but not including, `high`."""

    low: float = 0
    high: float = 1

    sampler = distributions.uniform

    def check(self) -> None:
        if not self.low <= self.high:
            raise OperatorError(f"low is {self.low}, but must be at most high, which is {self.high}")


@_law("normal", ("mu", "sigma"), aliases=("normal",))
class Normal(Law):
    """Normally distributed numbers with mean `loc` and standard deviation `scale`."""

    loc: float = 0
    scale: NotNegative = 1

    sampler = distributions.normal


@_law("exponential")
class Exponential(Law):
    """Exponentially distributed numbers with the rate `lam`, and so the mean `1 / lam`."""

    lam: float = 1

    sampler, positive = distributions.exponential, ("lam",)


@_law("gamma")
class Gamma(Law):
    """Gamma-distributed numbers with the shape parameter `alpha` and the scale `beta`. Their mean is `alpha * beta`."""

    alpha: float = 1
    beta: float = 1

    sampler, positive = distributions.gamma, ("alpha", "beta")


@_law("poisson")
class Poisson(Law):
    """Poisson-distributed counts with the mean `lam`, as floats."""

    lam: NotNegative = 1

    sampler = distributions.poisson


@_law("negative_binomial")
class NegativeBinomial(Law):
    """How many trials fail before `k` have succeeded, when each succeeds with the chance `p`, as floats."""

    k: Annotated[int, Within(0)] = 1
    p: Annotated[float, Within(0, 1)] = 1

    sampler, positive = distributions.negative_binomial, ("p",)


@_law("generalized_negative_binomial")
class GeneralizedNegativeBinomial(Law):
    """Negative binomial counts with the mean `mu` and the variance `mu + alpha * mu ** 2`, as floats."""

    mu: NotNegative = 1
    alpha: NotNegative = 1

    sampler = distributions.generalized_negative_binomial


class _Range(Law):
    low: int
    high: int

    sampler, parameter_names = distributions.integers, ("low", "last")


class RandInt(_OfShape, _Range, name="_random_randint", aliases=("random_randint",)):
    """Whole numbers from `low` up to, but not including, `high`. `dtype` is int32 by default."""

    dtype: Literal["None", "int8", "int32", "int64", "uint8"] = "None"  # type: ignore[assignment]

    def result_dtype(self) -> DType:
        return _dtype(self.dtype, "int32")

    def check(self) -> None:
        if self.low >= self.high:
            raise OperatorError(f"low is {self.low}, but must be below high, which is {self.high}")
        limits = np.iinfo(self.result_dtype())
        if self.low < limits.min or self.high - 1 > limits.max:
            raise OperatorError(
                f"{limits.dtype} does not hold the numbers from {self.low} to {self.high - 1}; "
                "narrow the range, or use a wider dtype"
            )

    def parameters(self) -> list[np.generic]:
        return [np.int64(self.low), np.int64(self.high - 1)]


LAWS["randint"] = RandInt


class Multinomial(Operator, name="_sample_multinomial", aliases=("sample_multinomial",)):
    """Draw `shape` indices from each row of probabilities along the last axis of `data`.

    A row that does not sum to 1 counts as scaled so that it does. `get_prob` adds a second output: the logarithm of
    the element of `data` at each index, through which a gradient passes, as policy gradients need.
    """

    shape: Sizes | None = ()
    get_prob: bool = False
    dtype: Literal["float16", "float32", "float64", "int8", "int32", "int64", "uint8"] = "int32"

    def output_names(self) -> tuple[str, ...]:
        return ("output0", "output1") if self.get_prob else ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        if not data or data[-1] == 0:
            raise OperatorError(f"data has shape {data}, but needs a last axis with at least one probability")
        dtype = np.dtype(self.dtype)
        most = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max
        if most < 2**40 and exceeds(data[-1] - 1, most):
            raise OperatorError(f"{dtype} cannot number {data[-1]} categories; use a wider dtype")
        result: Dims = (*data[:-1], *(self.shape or ())) or (1,)
        for slot in self.output_names():
            shapes[slot] = result

    def infer_types(self, types: Types) -> None:
        types[self.output_names()[0]] = np.dtype(self.dtype)
        if self.get_prob:
            types.unify("data", "output1")
        if (dtype := types["data"]) is not None and dtype.kind != "f":
            raise OperatorError(f"it needs floating-point data, not {dtype}; convert it, as in x.astype('float32')")

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        rows = prim.reshape(data, (product(data.shape[:-1]), data.shape[-1]))
        chosen = distributions.categories(context, rows, math.prod(self.shape or ()))
        results = [prim.cast(chosen, self.dtype), prim.log(indexing.take_along(rows, chosen, 1))]
        return [prim.reshape(x, self.output_shape(data)) for x in results[: self.output_count]]


class UniqueZipfian(Operator, name="_sample_unique_zipfian"):
    """Candidates for a sampled softmax: rows of distinct int64 classes below `range_max`, `shape` in all.

    Class `c` is drawn with a chance in proportion to `log((c + 2) / (c + 1))`, and repeats are dropped. The second
    output is the number of draws that each row took.
    """

    range_max: Count
    shape: Sizes

    inputs = ()

    def check(self) -> None:
        if len(self.shape) != 2:
            raise OperatorError(f"shape is {self.shape}, but must have two extents: rows, and classes in each")
        if self.shape[1] > self.range_max:
            raise OperatorError(f"{self.range_max} classes cannot give {self.shape[1]} distinct ones; raise range_max")
        if self.range_max > 2**53:
            raise OperatorError(f"range_max is {self.range_max}, but must be at most 2 ** 53")

    def output_names(self) -> tuple[str, ...]:
        return "output0", "output1"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output0"], shapes["output1"] = self.shape, self.shape[:1]

    def infer_types(self, types: Types) -> None:
        types["output0"] = types["output1"] = np.dtype(np.int64)

    def lower(self, context: Lowering) -> list[Value]:
        return distributions.unique_log_uniform(context, self.shape[0], self.shape[1], self.range_max)


class Shuffle(Operator, name="_shuffle", aliases=("shuffle",)):
    """The input in a random order along its first axis."""

    def lower(self, context: Lowering, data: Value) -> Value:
        if not data.ndim:
            return data
        return indexing.take(data, argsort(distributions.wide_bits(context, data.shape[:1]), 0), 0)
