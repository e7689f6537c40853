"""Blocks that run on arrays or on symbols, and so can be traced into one graph and compiled."""

import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir.value import Budget
from graphc._network.arrays import listing
from graphc._network.precision import in_active_precision
from graphc._network.recomputation import checked_budget
from graphc.attribute import AttrScope
from graphc.base import MXNetError
from graphc.context import Context, current_context
from graphc.gluon._block import Block
from graphc.gluon._errors import DeferredInitializationError, MismatchError
from graphc.gluon._hooks import Hook
from graphc.gluon._parameter import Parameter, shape_is_known
from graphc.gluon._parameter_dict import File, ParameterDict
from graphc.gluon._structure import ONE, Form, first_leaf, flatten, regroup
from graphc.ndarray import NDArray
from graphc.symbol import Symbol
from graphc_runtime.forking import cached_property

_BACKENDS = (None, "default", "MKLDNN")
"""MXNet's names for fusing operators without changing results, which graphc always does."""

_TRACING_NOTE = (
    "hybrid_forward gets symbols, which have no shape and no values, once the block is hybridized or while its "
    "parameters wait for their shapes. Call operators through F, write shapes with 0 and -1, or make it a plain Block."
)

_stages = itertools.count()  # Blocks' names may be empty or alike.


class Trace:
    """A block's graph for one arrangement of inputs, and the compiled call of it."""

    def __init__(
        self,
        inputs: Sequence[Symbol],
        symbol: Symbol,
        input_form: Form,
        output_form: Form,
        parameters: ParameterDict,
        budget: Budget,
    ) -> None:
        self._budget = budget
        self.inputs, self.symbol, self.input_form, self.output_form = inputs, symbol, input_form, output_form
        positions = {variable.name: position for position, variable in enumerate(inputs)}
        names = list(dict.fromkeys(symbol.list_inputs()))
        self.input_positions = {name: positions[name] for name in names if name in positions}
        self.parameters = {name: parameters[name] for name in names if name in parameters}
        if clashes := [name for name in self.parameters if name in positions]:
            raise MismatchError(f"The name {listing(clashes)} is that of an input; give the parameter a prefix.")
        if unknown := [name for name in names if name not in positions and name not in parameters]:
            raise MismatchError(
                f"The graph reads {listing(unknown)}, which is neither an input nor a parameter of the block. Pass "
                "every input to each operator, and make each block that it calls a child."
            )
        self._sources = [self.parameters.get(name) or positions[name] for name in symbol.list_inputs()]

    @cached_property
    def _call(self) -> Any:
        return nd.CachedOp(self.symbol, parameters=list(self.parameters), memory_budget=self._budget)

    @cached_property
    def _call_for_internals(self) -> Any:
        return nd.CachedOp(self.symbol.get_internals(), parameters=list(self.parameters))

    def arrays(self, inputs: Sequence[NDArray], ctx: Context) -> list[NDArray]:
        return [inputs[x] if isinstance(x, int) else x._array(ctx) for x in self._sources]

    def run(self, arrays: Sequence[NDArray]) -> Any:
        outputs = self._call(*arrays)
        if self.output_form == ONE:
            return outputs
        return regroup(outputs if isinstance(outputs, list) else [outputs], self.output_form)

    def run_watched(self, arrays: Sequence[NDArray], callback: Hook, with_inputs: bool) -> Any:
        outputs, entries = self._call_for_internals(*arrays), self.symbol.get_internals()._heads
        values = dict(zip(entries, outputs if isinstance(outputs, list) else [outputs], strict=True))
        for node, operator, _ in self.symbol._network.steps:
            for position, entry in enumerate(node.inputs if with_inputs else ()):
                callback(f"{node.name}_{operator.slots[position]}", operator.name, values[entry])
            for entry in node.outputs:
                callback(entry.name, operator.name, values[entry])
        return regroup([values[head] for head in self.symbol._heads], self.output_form)


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, ...)`, where `F` is `mx.nd` or `mx.sym`.

    Its parameters arrive as keyword arguments, named after their attributes. After `hybridize`, the method is called
    once with symbols, and the graph that it returns is compiled, forward and backward.
    """

    _memory_budget: Budget = None
    _is_recomputed = False

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._active = False
        self._op_hook: tuple[Hook, bool] | None = None
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        """Forget the graphs. Libraries call it by this name after they change a block."""
        self._traces: dict[Form, Trace] = {}
        self._latest: Trace | None = None

    @property
    def _cached_graph(self) -> tuple[Any, ...]:
        """The latest graph's input variables and outputs, which scripts read by this name."""
        return () if self._latest is None else (list(self._latest.inputs), self._latest.symbol)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_traces": {}, "_latest": None}

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise BadValueError(
                f"{type(self).__name__} is a HybridBlock, so its children must be too, and a {type(block).__name__} "
                "is not. Use HybridSequential in place of Sequential, or make the parent a plain Block."
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        memory_budget: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        """Trace and compile this block at its next call, or with `active=False` run it eagerly again.

        With `clear=False` it keeps a graph that it has. `memory_budget` bounds the temporary memory of a call, as in
        `Symbol.bind`. The other arguments tune MXNet's memory and scheduling; graphc always plans both ahead, so they
        change nothing.
        """
        if backend not in _BACKENDS:
            raise UnsupportedError(f"There is no backend {backend!r}; leave it out, for graphc optimizes every graph.")
        budget = checked_budget(memory_budget)
        clear = clear or budget != self._memory_budget
        self._active, self._memory_budget = active, budget
        if clear:
            self._clear_cached_op()
        super().hybridize(active, static_alloc=static_alloc, static_shape=static_shape, **kwargs)

    def recompute(self, active: bool = True) -> None:
        """In a hybridized network, have `backward` compute this block's inner values again instead of keeping them.

        It holds from that network's next `hybridize`.
        """
        self._is_recomputed = active
        self._clear_cached_op()

    def optimize_for(
        self,
        x: Any,
        *args: Any,
        backend: str | None = None,
        clear: bool = False,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """`hybridize`, then trace for these inputs without running, so that `export` can follow."""
        self.hybridize(True, backend, clear, **kwargs)
        self._complete(self._trace((x, *args))[0].parameters, (x, *args))

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def register_op_hook(self, callback: Hook, monitor_all: bool = False) -> None:
        self._op_hook = callback, monitor_all
        super().register_op_hook(callback, monitor_all)

    # Tracing

    def _trace(self, args: Sequence[Any]) -> tuple[Trace, list[Any]]:
        """The graph for inputs arranged as `args` are, and those inputs in its order."""
        inputs, form = flatten(args, "The inputs of a block that is hybridized, or still infers its shapes,")
        if (trace := self._traces.get(form)) is None:
            variables = self._input_variables(len(inputs))
            try:
                result = self._call_on_symbols(regroup(variables, form))
            except Exception as error:
                if "Symbol" in str(error):
                    error.add_note(_TRACING_NOTE)
                raise
            outputs, output_form = flatten(result, f"The outputs of {type(self).__name__}")
            if not outputs or not all(isinstance(output, Symbol) for output in outputs):
                raise BadValueError(
                    f"{type(self).__name__}.hybrid_forward must return symbols when F is mx.sym, but returns "
                    f"{result!r:.80}. Call operators through F, and not through mx.nd."
                )
            symbol = Symbol(in_active_precision(sym.Group(outputs)._network).heads)
            parameters, budget = self.collect_params(), self._memory_budget
            trace = self._traces[form] = Trace(variables, symbol, form, output_form, parameters, budget)
        vars(self)["_latest"] = trace
        return trace, inputs

    def _input_variables(self, count: int) -> list[Symbol]:
        return [sym.var("data" if count == 1 else f"data{position}") for position in range(count)]

    def _call_on_symbols(self, args: Sequence[Any]) -> Any:
        variables = {name: parameter.var() for name, parameter in self._reg_params.items()}
        with (
            self.name_scope(),
            AttrScope(mirror_stage=f"block{next(_stages)}") if self._is_recomputed else nullcontext(),
        ):
            return self.hybrid_forward(sym, *args, **variables)

    def infer_shape(self, *args: Any) -> None:
        """Fill in the parameters' shapes from inputs like `args`. Override it where the graph cannot tell them."""
        trace, inputs = self._trace(args)
        given = {name: p.shape for name, p in trace.parameters.items() if shape_is_known(p.shape)}
        given |= {name: inputs[position].shape for name, position in trace.input_positions.items()}
        for name, shape in _by_variable(trace.symbol, trace.symbol.infer_shape_partial(**given)).items():
            if shape and name in trace.parameters:
                trace.parameters[name].shape = shape

    def infer_type(self, *args: Any) -> None:
        """Give the parameters the dtypes that inputs like `args` call for."""
        trace, inputs = self._trace(args)
        undeclared = trace.symbol(**{name: sym.var(name) for name in trace.parameters})
        given = {name: inputs[position].dtype for name, position in trace.input_positions.items()}
        for name, dtype in _by_variable(undeclared, undeclared.infer_type_partial(**given)).items():
            if dtype is not None and name in trace.parameters and np.dtype(trace.parameters[name].dtype) != dtype:
                trace.parameters[name].cast(dtype)

    def _complete(self, parameters: Mapping[str, Parameter], args: Sequence[Any]) -> None:
        """Finish the initialization that waited for these inputs."""
        if any(parameter._deferred_init and not shape_is_known(parameter.shape) for parameter in parameters.values()):
            self.infer_shape(*args)
        for parameter in parameters.values():
            parameter._finish_deferred_init()

    def export(self, path: File, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Write `path-symbol.json` and `path-EPOCH.params`, for `SymbolBlock.imports`, `Module` or `mx.load`.

        A single input is named "data", and several "data0", "data1" and so on.
        """
        if (trace := self._latest) is None:
            raise MXNetError("There is no graph to export yet. Call hybridize(), then run the block once.")
        states = set(trace.symbol.list_auxiliary_states())
        arrays = {f"{'aux' if name in states else 'arg'}:{name}": p._reduce() for name, p in trace.parameters.items()}
        trace.symbol.save(f"{os.fspath(path)}-symbol.json", remove_amp_cast)
        nd.save(f"{os.fspath(path)}-{epoch:04d}.params", arrays)

    # Running

    def forward(self, x: Any, *args: Any) -> Any:
        """Call `hybrid_forward` on arrays or on symbols, or run the compiled graph."""
        args = x, *args
        first = x if isinstance(x, NDArray) else first_leaf(args)
        if isinstance(first, Symbol):
            return self._call_on_symbols(args)
        if first is None:
            raise BadValueError(
                f"{type(self).__name__} needs an NDArray or a Symbol among its inputs, but got a {type(x).__name__}; "
                "convert it with mx.nd.array."
            )
        run, ctx = self._run_compiled if self._active else self._run_eagerly, first.context
        if ctx is current_context():
            return run(args, ctx)
        with ctx:
            return run(args, ctx)

    def _run_eagerly(self, args: Sequence[Any], ctx: Context) -> Any:
        try:
            values = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
        except DeferredInitializationError:
            self._complete(self._reg_params, args)
            values = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
        return self.hybrid_forward(nd, *args, **values)

    def _run_compiled(self, args: Sequence[Any], ctx: Context) -> Any:
        trace, inputs = self._trace(args)
        try:
            arrays = trace.arrays(inputs, ctx)
        except DeferredInitializationError:
            self._complete(trace.parameters, args)
            arrays = trace.arrays(inputs, ctx)
        return trace.run(arrays) if self._op_hook is None else trace.run_watched(arrays, *self._op_hook)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs with the operators of `F`."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward(F, x).")


def _by_variable(symbol: Symbol, inferred: tuple[Any, Any, Any]) -> dict[str, Any]:
    arguments, _, states = inferred
    return dict(zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states, strict=True))
