"""The base of all layers and networks: names, children, parameters and hooks."""

import re
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from graphc import ndarray as nd
from graphc._checks import CheckError
from graphc.gluon._errors import MismatchError
from graphc.gluon._hooks import Hook, HookHandle, Hooks
from graphc.gluon._parameter import DEFAULT_INIT, Contexts, Parameter
from graphc.gluon._parameter_dict import File, ParameterDict, load_into, read_named
from graphc.name import NameManager, Prefix
from graphc.ndarray._format import without_role

_scope: ContextVar["Block | None"] = ContextVar("block_whose_name_scope_is_open", default=None)


class Block:
    """A layer or a network. A subclass assigns its children as attributes, and defines `forward`.

    `prefix` starts the names of its parameters; by default it is the class's name and a number. With `params`, another
    block's `ParameterDict`, the two share their parameters.
    """

    # Scripts and libraries read `_children`, `_reg_params` and `_collect_params_with_prefix`, so those names stay.

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        if not isinstance(prefix, str | None):
            raise TypeError(f"A block's prefix is a string, not a {type(prefix).__name__}; give layers to add().")
        self._empty_prefix = prefix == ""
        parent = _scope.get()
        if prefix is None:
            prefix = (
                parent._number(self._alias()) if parent is not None else NameManager.current.get(None, self._alias())
            ) + "_"
        if params is not None:
            self._params = ParameterDict(params.prefix, params)
        elif parent is not None:
            self._params = ParameterDict(parent.params.prefix + prefix, parent.params._shared)
        else:
            self._params = ParameterDict(prefix)
        self._prefix: str = prefix if parent is None else parent.prefix + prefix
        self._name = self._prefix.removesuffix("_")
        self._name_counts: Counter[str] = Counter()
        self._children: OrderedDict[str, Block] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: Hooks = OrderedDict()
        self._forward_pre_hooks: Hooks = OrderedDict()

    def __repr__(self) -> str:
        return self._listing({key: value for key, value in vars(self).items() if isinstance(value, Block)})

    def _listing(self, blocks: "dict[str, Block]") -> str:
        lines = "\n".join(f"  ({key}): {indented(repr(block))}" for key, block in blocks.items())
        return f"{type(self).__name__}(\n{lines}\n)"

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        if isinstance(old, Block | Parameter) and not isinstance(value, type(old)):
            raise TypeError(
                f"{type(self).__name__}.{name} is a {type(old).__name__}, and cannot become a {type(value).__name__}; "
                "use another attribute."
            )
        if isinstance(value, Block | Parameter) and "_children" not in self.__dict__:
            raise MismatchError(f"{type(self).__name__}.__init__ must call super().__init__() before it sets {name}.")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            if name in self._reg_params:
                raise MismatchError(
                    f"{type(self).__name__}.{name} cannot be replaced. Change its values with set_data, or share "
                    "parameters by passing params= to the constructor."
                )
            self._reg_params[name] = value
        super().__setattr__(name, value)

    # Names

    def _alias(self) -> str:
        """What the automatic prefix is made from."""
        return type(self).__name__.lower()

    def _number(self, alias: str) -> str:
        self._name_counts[alias] += 1
        return f"{alias}{self._name_counts[alias] - 1}"

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @contextmanager
    def name_scope(self) -> Iterator[None]:
        """Blocks and symbols made in this `with` block get names that start with this block's prefix."""
        if self._empty_prefix:
            yield
            return
        token = _scope.set(self)
        try:
            with Prefix(self.prefix):
                yield
        finally:
            _scope.reset(token)

    # Children and parameters

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Make `block` a part of this one. Assigning it to an attribute does the same."""
        if not isinstance(block, Block):
            raise TypeError(f"The children of {type(self).__name__} must be blocks, but got {block!r:.80}.")
        self._children[str(len(self._children)) if name is None else name] = block

    def apply(self, fn: "Callable[[Block], object]") -> Self:
        """Call `fn` on every block inside this one, children first, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters, without those of its children."""
        return self._params

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and all inside it, or those whose names start with a match of `select`."""
        self._warn_of_loose_blocks()
        found = ParameterDict(self._params.prefix)
        found.update({name: p for name, p in self.params.items() if not select or re.match(select, name)})
        for child in self._children.values():
            found.update(child.collect_params(select=select))
        return found

    def _warn_of_loose_blocks(self) -> None:
        children = set(self._children.values())

        def holds_one(value: Any) -> bool:
            if isinstance(value, list | tuple | dict):
                return any(map(holds_one, value.values() if isinstance(value, dict) else value))
            return isinstance(value, Block) and value not in children

        for name, value in vars(self).items():
            if isinstance(value, list | tuple | dict) and holds_one(value):
                warnings.warn(
                    f"The blocks in {type(self).__name__}.{name} are not its children, so their parameters are left "
                    "out. Put them in an nn.Sequential, or call register_child on each.",
                    stacklevel=3,
                )

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attribute names, such as "features.0.weight"."""
        start = f"{prefix}." if prefix else ""
        found = {start + name: parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            found |= child._collect_params_with_prefix(start + name)
        return found

    def initialize(
        self, init: Any = DEFAULT_INIT, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Fill each parameter by its own initializer, or else by `init`. Unknown shapes wait for the first batch."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile each HybridBlock inside this block, or with `active=False` run them eagerly again."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert all parameters to another dtype."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self.params.values():
            parameter.cast(dtype)

    # Files

    def save_parameters(self, filename: File, deduplicate: bool = False) -> None:
        """Write the parameters by their places in the network, so that prefixes do not matter when loading.

        With `deduplicate`, a shared parameter is written once.
        """
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            last_paths = {parameter: path for path, parameter in parameters.items()}
            parameters = {path: parameter for parameter, path in last_paths.items()}
        nd.save(filename, {path: parameter._reduce() for path, parameter in parameters.items()})

    def load_parameters(
        self,
        filename: File,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save_parameters`, `save_params` or `export` wrote. After an error, no parameter has changed.

        With `cast_dtype`, dtypes may differ: `dtype_source` says whether the "current" or the "saved" one stays.
        """
        arrays = {without_role(name): array for name, array in read_named(filename).items()}
        by_name = dict(self.collect_params().items())
        unprefixed = {name.removeprefix(self.prefix): parameter for name, parameter in by_name.items()}
        namings = (self._collect_params_with_prefix(), unprefixed, by_name)
        parameters = max(namings, key=lambda naming: len(naming.keys() & arrays.keys()))
        load_into(parameters, arrays, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def save_params(self, filename: File) -> None:
        """Write the parameters by their names less this block's prefix. `save_parameters` replaced this."""
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self, filename: File, ctx: Contexts = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The older name of `load_parameters`."""
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: File) -> None:
        """Write `prefix-model.params`, and to `prefix-model.json` the tree of blocks and their graphs."""
        from graphc.gluon import _architecture

        _architecture.save(self, prefix)

    def load(self, prefix: File) -> None:
        """Read what `save` wrote into a network that was built the same way, and hybridize what was hybridized."""
        from graphc.gluon import _architecture

        _architecture.load(self, prefix)

    # Running

    def register_forward_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(block, inputs)` before each call of this block."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(block, inputs, output)` after each call of this block."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Hook, monitor_all: bool = False) -> None:
        """Have hybridized blocks call `callback(name, operator_name, array)` with every operator's outputs.

        With `monitor_all` it gets their inputs too. Storing every value makes the graph slower.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def __call__(self, *args: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        try:
            output = self.forward(*args)
        except CheckError as error:
            error.add_note(f"  in block {self.name!r}, a {type(self).__name__}")
            raise
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, output)
        return output

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs from the inputs."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def summary(self, *inputs: Any) -> None:
        """Run the network on `inputs`, and print each layer's output shape and number of parameters."""
        from graphc.gluon._summary import summary

        print(summary(self, inputs))


def indented(text: str) -> str:
    """`text` with every line but the first moved right."""
    return text.replace("\n", "\n  ")
