"""The Symbol class, and calling an operator to get one."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from graphc import _executors
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._network import arrays, binding, inference
from graphc._network.declarations import checked_dtype, checked_shape
from graphc._network.groups import BoundArrays
from graphc._network.network import Network, duplicate, substitute
from graphc._network.node import Entry, Node, caller, describe_source, listed_form, stored_form
from graphc._network.precision import without_casts
from graphc._network.reading import from_json
from graphc._network.recomputation import checked_budget
from graphc._network.splitting import variable_places
from graphc._network.writing import to_json
from graphc._ops import REGISTRY, OperatorError, parse_call
from graphc._ops.operator import is_annotation
from graphc._ops.slots import UNKNOWN, complete, from_mxnet
from graphc.attribute import AttrScope
from graphc.base import MXNetError, NotImplementedForSymbol
from graphc.context import Context, _usable
from graphc.executor import Executor
from graphc.name import NameManager
from graphc.ndarray import NDArray
from graphc_runtime.files import write_atomically
from graphc_runtime.forking import cached_property

Arrays: TypeAlias = Sequence[NDArray] | Mapping[str, NDArray]
Requests: TypeAlias = str | Sequence[str] | Mapping[str, str]
Inferred: TypeAlias = tuple[Any, Any, Any]

NUMBERS = (numbers.Real, np.bool_)


def compose(spelling: str, arguments: dict[str, Any]) -> Symbol:
    """Add the operator named `spelling` to a graph. Each input that is not given becomes a new variable."""
    kind, source = REGISTRY[spelling], caller()
    given_name, notes = arguments.pop("name", None), AttrScope.current.get(arguments.pop("attr", None))
    if given_name is not None and not isinstance(given_name, str):
        raise TypeError(f"The name of a {spelling} must be a string, not {type(given_name).__name__}.")
    if arguments.pop("out", None) is not None:
        raise TypeError(f"{spelling} on symbols cannot write to `out`; use the symbol that it returns.")
    name = NameManager.current.get(given_name, spelling.lower())
    try:
        call = parse_call(kind, stored_form(notes) | stored_form(arguments), Symbol, f"{kind.name} {name!r}")
    except OperatorError as error:
        raise OperatorError(f"{error}\n  {describe_source(source)}") from None
    inputs = [
        Entry(Node(None, f"{name}_{slot}", dict(call.texts), (), source), 0) if given is None else given._heads[0]
        for slot, given in zip(call.operator.slots, call.inputs, strict=False)
    ]
    node = Node(call.operator, name, call.texts, tuple(inputs), source)
    for slot, given in zip(call.operator.slots, call.inputs, strict=False):
        if given is not None and len(given._heads) > 1:
            raise node.error(f"{slot} is a group of {len(given)} outputs; pick one, as in symbol[0]")
    node.check_states()
    node.set_default_initializers()
    return Symbol(tuple(node.outputs))


def with_scalar(spelling: str, data: Any, number: Any) -> Symbol:
    return compose(spelling, {"data": data, "scalar": number * 1})  # MXNet reads 1 as a number, but not True.


def _arithmetic(with_symbol: str | None, with_number: str) -> Callable[[Symbol, Any], Symbol]:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, NUMBERS):
            return with_scalar(with_number, self, other)
        if isinstance(other, Symbol) and with_symbol is not None:
            return compose(with_symbol, {"lhs": self, "rhs": other})
        if isinstance(other, NDArray | np.ndarray):
            raise TypeError("A Symbol and an array cannot be combined; make a variable, and bind the array to it.")
        return NotImplemented

    return method


def _for_arrays(name: str) -> Callable[..., NoReturn]:
    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedForSymbol(refuse, None)

    refuse.__name__ = name
    return refuse


class Symbol:
    """One or more outputs of a graph of operators. It holds no data: `bind` gives it some.

    Make one with `var`, with an operator such as `FullyConnected`, or with `load`. Arithmetic on two symbols needs
    equal shapes; the `broadcast_` operators broadcast.
    """

    __array_ufunc__ = None  # Makes numpy's scalars defer to our operators.

    def __init__(self, heads: tuple[Entry, ...]) -> None:
        self._heads = heads

    @cached_property
    def _network(self) -> Network:
        return Network(self._heads)

    def _only_node(self) -> Node | None:
        node = self._heads[0].node
        return node if all(head.node is node for head in self._heads) else None

    # Names and attributes

    @property
    def name(self) -> str | None:
        """The name of the node that makes the outputs, or None for a group from several nodes."""
        node = self._only_node()
        return node.name if node else None

    def __repr__(self) -> str:
        if self.name is not None:
            return f"<Symbol {self.name}>"
        return f"<Symbol group [{', '.join(head.node.name for head in self._heads)}]>"

    def _repr_html_(self) -> str | None:
        from graphc._pictures.networks import for_notebook

        return for_notebook(self._network, self._network.parameters if self._network.steps else (), repr(self))

    def attr(self, key: str) -> str | None:
        """One of this node's attributes as text, or None if it was not given."""
        return self.list_attr().get(key)

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """This node's attributes as text."""
        if recursive:
            raise UnsupportedError("list_attr cannot be recursive; use attr_dict().")
        node = self._only_node()
        return listed_form(node.attrs) if node else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has some, by the node's name."""
        found: dict[str, dict[str, str]] = {}
        for node in self._network.nodes:
            if node.attrs:
                found.setdefault(node.name, {}).update(listed_form(node.attrs))
        return found

    def _set_attr(self, **kwargs: str) -> None:
        """Annotate this node. Scripts call this despite its underscore."""
        node, notes = self._only_node(), stored_form(AttrScope(**kwargs).get(None))
        if node is None:
            raise MXNetError("A group has no attributes of its own; set them on one of its outputs.")
        settings = {key: text for key, text in notes.items() if not is_annotation(key)}
        if settings and node.operator and node.operator.parse(node.attrs | settings) != node.operator:
            raise node.error("only annotations such as __note__ can be set afterwards; make a new operator")
        node.attrs.update(notes)

    def list_arguments(self) -> list[str]:
        """The variables that are not auxiliary states, depth first."""
        return list(self._network.arguments)

    def list_auxiliary_states(self) -> list[str]:
        """The variables that operators update themselves, such as BatchNorm's moving statistics."""
        return list(self._network.auxiliary_states)

    def list_inputs(self) -> list[str]:
        """All variables, depth first."""
        return list(self._network.inputs)

    def list_outputs(self) -> list[str]:
        """The names of the outputs, such as `fc1_output`."""
        return [head.name for head in self._heads]

    # Parts

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        return (Symbol((head,)) for head in self._heads)

    def __getitem__(self, index: int | str | slice) -> Symbol:
        """Pick outputs by position, by a slice of positions, or by a name from `list_outputs`."""
        if isinstance(index, str):
            heads = tuple({head: None for head in self._heads if head.name == index})
            if not heads:
                raise BadValueError(arrays.unknown_name(index, "output", self.list_outputs()))
            if len(heads) > 1:
                raise BadValueError(f"{len(heads)} outputs are named {index!r}; pick one by its position.")
            return Symbol(heads)
        if not isinstance(index, slice | numbers.Integral):
            raise TypeError(
                f"A Symbol is indexed by output, not by {index!r}; to cut its data, use slice or slice_axis."
            )
        heads = self._heads[index if isinstance(index, slice) else slice(index, index + 1 or None)]
        if not heads:
            raise IndexError(f"{index} picks none of the symbol's {len(self)} outputs.")
        return Symbol(heads)

    def get_internals(self) -> Symbol:
        """A group of every variable and every operator's outputs, from which to pick an inner layer by name."""
        return Symbol(tuple(entry for node in self._network.nodes for entry in node.outputs))

    def get_children(self) -> Symbol | None:
        """A group of the inputs of this symbol's nodes, or None for a variable."""
        nodes = dict.fromkeys(head.node for head in self._heads)
        children = tuple(entry for node in nodes for entry in node.inputs)
        return Symbol(children) if children else None

    def __call__(self, *args: Symbol, **kwargs: Any) -> Symbol:
        """Return this graph with variables replaced by symbols, by name or in the order of `list_arguments`.

        `name` renames the last node. This symbol does not change, and shares the other variables with the result.
        """
        name, network = kwargs.pop("name", None), self._network
        replacements = _per_variable(network, args, kwargs)
        for key, symbol in replacements.items():
            if not isinstance(symbol, Symbol) or len(symbol) > 1:
                raise TypeError(f"{key!r} must be replaced by a Symbol with one output, not by {symbol!r}.")
        renamed = {node: name} if name and (node := self._only_node()) else {}
        return Symbol(substitute(network, {key: symbol._heads[0] for key, symbol in replacements.items()}, renamed))

    def __copy__(self) -> Symbol:
        return Symbol(duplicate(self._network))

    def __deepcopy__(self, memo: object) -> Symbol:
        return self.__copy__()

    # Arithmetic. The old spellings give the automatic names that MXNet gives, such as _plus0.

    __add__, __radd__ = _arithmetic("_Plus", "_PlusScalar"), _arithmetic(None, "_PlusScalar")
    __sub__, __rsub__ = _arithmetic("_Minus", "_MinusScalar"), _arithmetic(None, "_RMinusScalar")
    __mul__, __rmul__ = _arithmetic("_Mul", "_MulScalar"), _arithmetic(None, "_MulScalar")
    __truediv__, __rtruediv__ = _arithmetic("_Div", "_DivScalar"), _arithmetic(None, "_RDivScalar")
    __mod__, __rmod__ = _arithmetic("_Mod", "_ModScalar"), _arithmetic(None, "_RModScalar")
    __pow__, __rpow__ = _arithmetic("_Power", "_PowerScalar"), _arithmetic(None, "_RPowerScalar")
    __gt__ = _arithmetic("_greater", "_greater_scalar")
    __ge__ = _arithmetic("_greater_equal", "_greater_equal_scalar")
    __lt__ = _arithmetic("_lesser", "_lesser_scalar")
    __le__ = _arithmetic("_lesser_equal", "_lesser_equal_scalar")
    __eq__ = _arithmetic("_equal", "_equal_scalar")  # type: ignore[assignment]
    __ne__ = _arithmetic("_not_equal", "_not_equal_scalar")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Symbol:
        return self * -1.0

    def __abs__(self) -> Symbol:
        return compose("abs", {"data": self})

    def __bool__(self) -> NoReturn:
        raise TypeError("A Symbol has no truth value, for it holds no data. To test for one, write `is not None`.")

    if TYPE_CHECKING:

        def __getattr__(self, operator: str) -> Callable[..., Symbol]:
            """The package adds a method for each operator in FLUENT_METHODS."""

    # Inference

    def infer_shape(self, *args: Any, **kwargs: Any) -> Inferred:
        """Return the shapes of the arguments, outputs and auxiliary states that follow from those given.

        Give shapes by name or in the order of `list_arguments`; 0 is an unknown extent. If some stay unknown, it warns
        and returns three Nones. Shapes that contradict each other raise an MXNetError.
        """
        shapes = self._shapes(args, kwargs)
        return self._grouped(shapes) if self._decided("shape", [complete(s) for s in shapes]) else (None, None, None)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_shape`, but an unknown shape comes back as (), and an unknown extent as 0."""
        return self._grouped([tuple(0 if n is UNKNOWN else n for n in s or ()) for s in self._shapes(args, kwargs)])

    def infer_type(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_shape`, for dtypes, which come back as numpy classes such as `numpy.float32`."""
        types = self._types(args, kwargs)
        return self._grouped(types) if self._decided("dtype", [t is not None for t in types]) else (None, None, None)

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_type`, but an unknown dtype comes back as None."""
        return self._grouped(self._types(args, kwargs))

    def _shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        given = _per_variable(self._network, args, kwargs)
        dims = {name: from_mxnet(checked_shape(name, shape)) for name, shape in given.items()}
        return inference.infer_shapes(self._network, dims)

    def _types(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        given = _per_variable(self._network, args, kwargs)
        dtypes = {name: checked_dtype(name, dtype) for name, dtype in given.items()}
        return [None if dtype is None else dtype.type for dtype in inference.infer_types(self._network, dtypes)]

    def _decided(self, what: str, decided: Sequence[bool]) -> bool:
        if undecided := [entry.name for entry, done in zip(self._network.entries, decided, strict=True) if not done]:
            message = f"Cannot decide the {what} of {arrays.listing(undecided)}; give the first one's too."
            warnings.warn(message, stacklevel=3)
        return not undecided

    def _grouped(self, values: Sequence[Any]) -> Inferred:
        network = self._network
        return (
            [values[network.variables[name]] for name in network.arguments],
            [values[tensor] for tensor in network.outputs],
            [values[network.variables[name]] for name in network.auxiliary_states],
        )

    # Running

    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
        *,
        memory_budget: int | str | None = None,
    ) -> Executor:
        """Return an executor that runs on these very arrays, each given as a dict or as a list in listing order.

        An argument gets a gradient if `args_grad` has an array for it and its `grad_req` is "write" or "add".
        `group2ctx` has a context for the operators of each `ctx_group`. `shared_exec` is a hint on temporary memory.
        `memory_budget` bounds that memory by recomputing: a count of bytes, a size like "900MB", or "auto".
        """
        network = self._network
        ctx = _usable(ctx)
        given = BoundArrays(
            arrays.arrays_by_name("args", args, network.arguments, required=True),
            arrays.arrays_by_name("args_grad", args_grad, network.arguments, required=False),
            arrays.requests_by_name(grad_req, network.arguments),
            arrays.arrays_by_name("aux_states", aux_states, network.auxiliary_states, required=True),
        )
        return _executors.bind(network, ctx, given, checked_budget(memory_budget), group2ctx)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Requests = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: MutableMapping[str, NDArray] | None = None,
        *,
        memory_budget: int | str | None = None,
        **kwargs: Any,
    ) -> Executor:
        """Return an executor on new arrays of zeros, whose shapes follow from the input shapes in `kwargs`.

        A dtype that does not follow from `type_dict` or a declaration is float32. The auxiliary states of `shared_exec`
        are reused, and so are its arguments in `shared_arg_names` with their gradients. Other arguments reuse the
        memory in the dict `shared_buffer` where it suffices, and leave theirs in it otherwise.
        `memory_budget` is as in `bind`.
        """
        ctx, requests = _usable(ctx), arrays.requests_by_name(grad_req, self._network.arguments)
        lent = binding.Lent.by(shared_exec, shared_arg_names or ())
        places = variable_places(self._network, ctx, group2ctx)
        args, grads, aux = binding.allocate(
            self._network, places, kwargs, type_dict or {}, requests, lent, shared_buffer
        )
        binding.make_sparse(self._network, args, grads, stype_dict or {}, {*lent.args, *(shared_buffer or ())})
        given = BoundArrays(args, grads, requests, aux)
        return _executors.bind(self._network, ctx, given, checked_budget(memory_budget), group2ctx)

    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """Bind the arrays in `kwargs` to the variables of those names, and return the outputs of an inference pass."""
        return self.bind(_usable(ctx), kwargs, aux_states=kwargs).forward()

    def optimize_for(self, backend: str, args: Any = None, aux: Any = None, ctx: Any = None, **kwargs: Any) -> Symbol:
        """The symbol itself. MXNet's backends fuse layers and keep the results; graphc does that for every graph."""
        return self.get_backend_symbol(backend)

    def get_backend_symbol(self, backend: str) -> Symbol:
        """The symbol itself, for MXNet's backends that only make a graph faster."""
        if backend not in ("default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN"):
            raise UnsupportedError(f"The backend {backend!r} is not supported; bind the symbol as it is.")
        return self

    def gradient(self, wrt: Sequence[str]) -> NoReturn:
        raise UnsupportedError("As in MXNet, a symbol has no symbolic gradient; bind it and call backward.")

    asnumpy, asscalar, as_in_context, backward = map(_for_arrays, ("asnumpy", "asscalar", "as_in_context", "backward"))
    copy, detach, wait_to_read = map(_for_arrays, ("copy", "detach", "wait_to_read"))

    # Text and files

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph as JSON that MXNet 1.9.1 reads too. `remove_amp_cast` leaves mixed precision's casts out."""
        return to_json(without_casts(self._network) if remove_amp_cast else self._network)

    def save(self, fname: str | os.PathLike[str], remove_amp_cast: bool = True) -> None:
        """Write `tojson` to a file. A failed write leaves an earlier file as it was."""
        contents = self.tojson(remove_amp_cast).encode()
        with write_atomically(fname) as stream:
            stream.write(contents)

    def __getstate__(self) -> dict[str, str]:
        return {"handle": self.tojson(remove_amp_cast=False)}

    def __setstate__(self, state: Mapping[str, str]) -> None:
        self._heads = from_json(state["handle"], "a pickle")

    def debug_str(self) -> str:
        """The graph with one line for each node. An executor's `debug_str` shows what it compiles to."""
        lines = []
        for node in self._network.nodes:
            settings = (f"{key}={text}" for key, text in node.attrs.items())
            parts = [*(entry.name for entry in node.inputs), *settings] if node.operator else []
            lines.append(f"{node.name} = {node.operator.name if node.operator else 'Variable'}({', '.join(parts)})")
        return "\n".join([*lines, f"outputs: {', '.join(self.list_outputs())}"])


def _per_variable(network: Network, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What a call gave for variables, by position or by name. None stands for nothing."""
    if args and kwargs:
        raise BadValueError("Give the arguments either by position or by name, not both ways.")
    if len(args) > len(network.arguments):
        raise BadValueError(f"Got {len(args)} values for the arguments {arrays.listing(network.arguments)}.")
    for name in kwargs:
        if name not in network.variables:
            raise BadValueError(arrays.unknown_name(name, "input", network.inputs))
    given = {**dict(zip(network.arguments, args, strict=False)), **kwargs}
    return {name: value for name, value in given.items() if value is not None}
