"""The base class of operators, and the registry that its subclasses join."""

import difflib
import functools
import inspect
import typing
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from graphc._ir import Shape, Value, prim
from graphc._ir.dtypes import is_bfloat16, is_float
from graphc._ops.attributes import REQUIRED, Attribute, kind_of
from graphc._ops.questions import Questions
from graphc._ops.slots import OperatorError, Shapes, Types, complete
from graphc_runtime.extents import Extent

REGISTRY: dict[str, type["Operator"]] = {}
"""Every operator, under its name and under each alias."""

ONNX_PREFIX = "_onnx_"
"""Starts the names of imported operators, which `graphc._ops.onnx` makes on demand."""

MOST_SLOTS = 100_000
"""A bound on one operator's inputs or outputs, so that a damaged count cannot exhaust memory."""

RANDOM_KEY = "key"
"""The name of the int64[2] input that random operators read. Fill it anew for each run."""

_TURN_MIXER = 0x5851F42D4C957F2D  # Odd and large, so that the keys of nested turns do not meet.


class Lowering:
    """What operators may ask for while they are lowered. All operators of one graph share it."""

    def __init__(self, is_train: bool, key: Value | None = None) -> None:
        """Random numbers come from `key`, if given, instead of from RANDOM_KEY."""
        self.is_train = is_train
        self.updates: dict[Value, Value] = {}
        """The new contents of each auxiliary state that was updated, by the Value that the operator was given."""
        self.streams = 0
        """How many draws were made. If any, the graph reads RANDOM_KEY."""
        self.deduced_shape: Shape | None = None
        self.count: Extent | None = None
        """What `count` gave, for an operator whose size depends on data."""
        self.losses: list[Value] = []
        """The Values that send a gradient even when none reaches them."""
        self.requests: Mapping[Value, str] = {}
        """The `grad_req` of each variable."""
        self.positions: tuple[Value, ...] = ()
        """The position of each loop that is being traced."""
        self.questions = Questions()
        self.notes: dict[Hashable, Any] = {}
        """What a family of operators keeps for the length of this lowering."""
        self._identities = 0
        self._key = prim.placeholder(RANDOM_KEY, (2,), "int64") if key is None else key

    def uniform(self, shape: Shape) -> Value:
        """float32 numbers in [0, 1), independent of every other draw."""
        self.streams += 1
        return prim.random_uniform(self._key, self.streams - 1, shape)

    def bits(self, shape: Shape) -> Value:
        """Random int32 words, independent of every other draw."""
        self.streams += 1
        return prim.random_bits(self._key, self.streams - 1, shape)

    def apply(self, operator: "Operator", inputs: Sequence[Value]) -> list[Value]:
        """Lower one operator. The exporter overrides this, to write some as ONNX's own."""
        results = operator.lower(self, *inputs)
        return [results] if isinstance(results, Value) else list(results)

    def update(self, state: Value, contents: Value) -> None:
        self.updates[state] = prim.stop_gradient(contents)

    def new_identity(self) -> int:
        """A number that the asking node gets in every lowering of its graph."""
        self._identities += 1
        return self._identities

    @contextmanager
    def turn(self, position: Value) -> Iterator[None]:
        """Trace a loop's body inside this, and its random numbers are new on each turn."""
        outer = self._key, self.positions
        self._key = self._key * prim.constant([1, _TURN_MIXER], "int64") + prim.constant([0, 1], "int64") * position
        self.positions += (position,)
        try:
            yield
        finally:
            self._key, self.positions = outer


class Operator:
    """One of MXNet's operators with its attributes parsed. Instances are immutable, and equal if those are.

    A subclass that is given a name is registered: `class Tile(Operator, name="tile", aliases=("Tile",))`. Its
    annotated fields are its attributes, in the order of MXNet's signature, and its docstring is the user's manual.
    It defines `lower(self, context, *inputs)`, which returns one Value or a sequence of them, and overrides what else
    differs from the defaults: one input, one output, and the same shape and dtype in every slot.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]

    inputs: ClassVar[tuple[str, ...]] = ("data",)
    """Every input slot that the operator can have. `input_names` says which of them an instance has."""
    variadic: ClassVar[bool] = False
    """Whether it takes any number of inputs, which its attribute `num_args` counts."""
    learned: ClassVar[tuple[str, ...]] = ()
    """The input slots that hold learned parameters."""
    auxiliary: ClassVar[tuple[str, ...]] = ()
    """The input slots that hold state which the operator itself updates."""
    updated: ClassVar[tuple[str, ...]] = ()
    """The input slots that it updates too, although MXNet lists their variables as arguments."""
    initializers: ClassVar[Mapping[str, str]] = {}
    """The `__init__` annotation that the variable in a slot gets, unless it has one."""
    floats_only: ClassVar[bool] = False
    """Whether its first output must be floating point."""
    is_loss: ClassVar[bool] = False
    """Whether it sends a gradient to its input even when none reaches its output."""
    deduces_shape: ClassVar[bool] = False
    """Whether `lower` needs `context.deduced_shape`, because its consumers may decide its shape."""
    is_traced: ClassVar[bool] = False
    """Whether its shapes and dtypes are found by lowering it, since they depend on the contents of small inputs."""

    if typing.TYPE_CHECKING:

        def lower(self, *arguments: Any, **_: Any) -> Value | Sequence[Value]: ...

    def __init_subclass__(cls, name: str | None = None, aliases: tuple[str, ...] = ()) -> None:
        if name is not None:
            cls.name, cls.aliases = name, aliases
            for spelling in (name, *aliases):
                if REGISTRY.setdefault(spelling, cls) is not cls:
                    raise ValueError(f"An operator named {spelling!r} is already registered.")

    def __init__(self, **values: Any) -> None:
        """Take parsed values. Use `parse` for what comes from users and files."""
        fields = {a.field: values.get(a.name, a.default) for a in attributes_of(type(self)).values()}
        vars(self).update(fields)
        # Text tells 0.0 from -0.0, and makes NaN equal itself.
        self._identity: tuple[object, ...] = (type(self), repr(fields))
        self.check()
        self.slots = (*self.input_names(), *self.output_names())
        self.input_count = len(self.input_names())
        self.output_count = len(self.slots) - self.input_count
        self.positions = {slot: position for position, slot in enumerate(self.slots)}

    @classmethod
    def parse(cls, texts: Mapping[str, str]) -> Self:
        """Build an operator from attributes as graph JSON stores them. Annotations (`__key__`) are skipped."""
        settings = tuple(item for item in texts.items() if not is_annotation(item[0]))
        return typing.cast(Self, _parse(typing.cast(Hashable, cls), settings))

    def specialize(self, **traits: tuple[str, ...]) -> None:
        """Give this instance its own `auxiliary`, `updated` or `learned` slots, where the class cannot tell."""
        vars(self).update(traits)

    @property
    def counted_axis(self) -> int | None:
        """The axis of the outputs whose extent `count` computes from data, if there is one. See `sized`."""
        return None

    def count(self, *inputs: Value) -> Value:
        """That extent, as an int64 scalar."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise OperatorError if the attributes contradict each other."""

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"arg{i}" for i in range(vars(self)["num_args"])) if self.variadic else self.inputs

    def output_names(self) -> tuple[str, ...]:
        return ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        """Fill in what follows from what is known, in either direction, and raise OperatorError on a misfit."""
        shapes.unify()

    def infer_types(self, types: Types) -> None:
        types.unify()

    def infer_allowed_types(self, types: Types) -> None:
        self.infer_types(types)
        dtype = types.values[self.input_count]
        if self.floats_only and dtype is not None and not is_float(dtype):
            raise OperatorError(f"it needs floating-point data, not {dtype}; convert it, as in x.astype('float32')")

    def output_shape(self, *inputs: Value) -> Shape:
        """The first output's shape by the shape rule, which saves `lower` from working it out again."""
        shapes = Shapes(self.positions, [*(x.shape for x in inputs), *[None] * self.output_count])
        self.infer_shapes(shapes)
        shape = shapes.values[self.input_count]
        assert complete(shape)
        return shape

    def lowered(self, context: Lowering, inputs: Sequence[Value]) -> list[Value]:
        """Lower inputs that are known to fit."""
        if any(is_bfloat16(x.dtype) for x in inputs):
            return self._lowered_in_float32(context, inputs)
        return context.apply(self, inputs)

    def _lowered_in_float32(self, context: Lowering, inputs: Sequence[Value]) -> list[Value]:
        """So no operator needs to know bfloat16, and its results are rounded once."""
        types = Types(self.positions, [*(x.dtype for x in inputs), *[None] * self.output_count])
        self.infer_types(types)
        wide = [prim.cast(x, "float32") if is_bfloat16(x.dtype) else x for x in inputs]
        results = context.apply(self, wide)
        for given, state in zip(inputs, wide, strict=True):
            if state in context.updates:
                context.updates[given] = prim.cast(context.updates.pop(state), given.dtype)
        dtypes = types.values[self.input_count :]
        return [x if dtype is None else prim.cast(x, dtype) for x, dtype in zip(results, dtypes, strict=True)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operator) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"{self.name}{self._identity[1]}"


def is_annotation(key: str) -> bool:
    return len(key) > 4 and key.startswith("__") and key.endswith("__")


def suggest(word: str, choices: typing.Iterable[str]) -> str:
    """Return " (did you mean ...?)", or nothing where no choice is close."""
    close = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


_schemas: dict[type[Operator], dict[str, Attribute]] = {}


def attributes_of(kind: type[Operator]) -> dict[str, Attribute]:
    """An operator's schema, by attribute name. It is read on first use, which keeps importing quick."""
    if kind not in _schemas:
        fields = {f: a for base in reversed(kind.__mro__) for f, a in inspect.get_annotations(base).items()}
        attributes = [
            Attribute(field.removesuffix("_"), field, kind_of(annotation), getattr(kind, field, REQUIRED))
            for field, annotation in fields.items()
            if ClassVar not in (annotation, typing.get_origin(annotation))
        ]
        _schemas[kind] = {attribute.name: attribute for attribute in attributes}
    return _schemas[kind]


@functools.lru_cache(maxsize=4096)
def _parse(kind: type[Operator], texts: tuple[tuple[str, str], ...]) -> Operator:
    return kind(**read_attributes(kind, texts))


def read_attributes(kind: type[Operator], texts: typing.Iterable[tuple[str, str]]) -> dict[str, Any]:
    schema, values = attributes_of(kind), {}
    for key, text in texts if schema else ():  # As in MXNet, an operator with no attributes takes any as notes.
        if key not in schema:
            raise OperatorError(
                f"it has no attribute {key!r:.100}{suggest(key, schema)}. Its attributes are {', '.join(schema)}; "
                "a note of your own needs a name like __note__"
            )
        try:
            values[key] = schema[key].kind.read(text.strip())
        except ValueError:
            raise OperatorError(f"{key} is {text!r:.100}, but must be {schema[key].kind.description}") from None
    for attribute in schema.values():
        if attribute.default is REQUIRED and attribute.name not in values:
            raise OperatorError(f"{attribute.name} is missing; give it as {attribute.kind.description}")
    return values
