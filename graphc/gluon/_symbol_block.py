"""A graph as a block."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import symbol as sym
from graphc._exceptions import UnsupportedError
from graphc._ir.dtypes import dtype_of, is_float, is_half
from graphc._network.arrays import unknown_name
from graphc._network.network import substitute
from graphc.gluon._errors import MismatchError
from graphc.gluon._hybrid import HybridBlock
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File, ParameterDict
from graphc.gluon._structure import flatten, regroup
from graphc.symbol import Symbol


class SymbolBlock(HybridBlock):
    """Computes the symbols `outputs` from the variables `inputs`. Every other variable is a parameter.

    Those found in `params` are shared, which is how to cut features out of a trained network. It is always compiled.
    """

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params, self._active = "", ParameterDict("", params), True
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        heads, self._output_form = flatten(outputs, "The outputs of a SymbolBlock")
        self._symbol, self._inputs = sym.Group(heads), flatten(inputs, "The inputs of a SymbolBlock")[0]
        for variable in self._inputs:
            if not isinstance(variable, Symbol) or variable.get_children() is not None:
                raise MismatchError(f"The inputs of a SymbolBlock must be variables, but one is {variable!r:.80}.")
        self._declare_parameters()
        start = len(os.path.commonprefix(list(self._params)))  # noqa: RUF071  (These are names, not paths.)
        self._reg_params = {name[start:]: parameter for name, parameter in self._params.items()}

    def _declare_parameters(self) -> None:
        graph, inputs = self._symbol, {variable.name: variable for variable in self._inputs}
        # The inputs may be other variables of the same names, with dtypes that the graph's own do not declare.
        typed = {name: x.infer_type_partial()[1][0] for name, x in inputs.items() if name in graph.list_inputs()}
        argument_types, _, state_types = graph.infer_type_partial(**typed)
        groups = ("write", graph.list_arguments(), argument_types), ("null", graph.list_auxiliary_states(), state_types)
        for grad_req, names, dtypes in groups:
            for name, dtype in zip(names, dtypes, strict=True):
                if name not in inputs and self._params._find(name) is None:
                    new = self._params.get(name, grad_req=grad_req, dtype=dtype or np.float32, allow_deferred_init=True)
                    new._var = variable_of(graph, name)

    @staticmethod
    def imports(
        symbol_file: File,
        input_names: str | Sequence[str],
        param_file: File | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """Read the two files that `export` or a Module's checkpoint wrote. Parameters keep their saved dtypes."""
        graph, names = sym.load(symbol_file), [input_names] if isinstance(input_names, str) else input_names
        variables = graph.list_inputs()
        if not any(name in variables for name in names):
            raise MismatchError(unknown_name(names[0] if names else "", "input", variables))
        block = SymbolBlock(graph, [variable_of(graph, name) for name in names])
        if param_file is not None:
            block.params.load(param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved")
        return block

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n{self._symbol} : {len(self._inputs)} -> {len(self._symbol)}\n)"

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        super().hybridize(active, *args, **kwargs)
        self._active = True

    def recompute(self, active: bool = True) -> None:
        if active:
            raise UnsupportedError("A SymbolBlock has its marks in its symbol; or pass memory_budget to hybridize.")

    def cast(self, dtype: Any) -> None:
        """Convert the floating-point parameters. Those of BatchNorm stay float32 where the rest get 16 bits."""
        self._clear_cached_op()
        self._inputs = [sym.var(variable.name) for variable in self._inputs]  # They may have declared the old dtype.
        steps = self._symbol._network.steps
        norms = {entry.node.name for step in steps if "BatchNorm" in step.operator.name for entry in step.node.inputs}
        for name, parameter in self.params.items():
            if is_float(dtype_of(parameter.dtype)):
                parameter.cast(np.float32 if name in norms and is_half(dtype_of(dtype)) else dtype)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move all parameters to other contexts."""
        self.params.reset_ctx(ctx)

    def _input_variables(self, count: int) -> list[Symbol]:
        self._check_count(count)
        return self._inputs

    def _check_count(self, count: int) -> None:
        if count != len(self._inputs):
            names = [variable.name for variable in self._inputs]
            raise MismatchError(f"This SymbolBlock takes the {len(names)} inputs {names}, but got {count}.")

    def _call_on_symbols(self, args: Sequence[Any]) -> Any:
        inputs = flatten(args, "The inputs of a SymbolBlock")[0]
        self._check_count(len(inputs))
        replacements = {variable.name: given for variable, given in zip(self._inputs, inputs, strict=True)}
        replacements |= {name: parameter.var() for name, parameter in self.params.items()}
        heads = {name: replacement._heads[0] for name, replacement in replacements.items()}
        return regroup(list(Symbol(substitute(self._symbol._network, heads, {}))), self._output_form)


def variable_of(graph: Symbol, name: str) -> Symbol:
    """The graph's own variable, with all that it declares, or a new one if the graph does not read that name."""
    network = graph._network
    return Symbol((network.entries[network.variables[name]],)) if name in network.variables else sym.var(name)
