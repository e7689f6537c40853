"""A graph with its parameters."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._ir.dtypes import is_float
from graphc._models import checkpoints, onnx_files, parameters, preprocessing
from graphc._models.description import Description, checked_metadata
from graphc._models.interface import Pattern, TensorInfo, as_dims, as_pattern, by_input, checked_pattern, unknown_input
from graphc._models.unlabelled import without_labels
from graphc._network import inference
from graphc._network.arrays import listing
from graphc._network.declarations import declared_dimensions, declared_dtype, declared_shape
from graphc._network.network import Network, substitute
from graphc._network.node import Entry, Node
from graphc._network.precision import cast_of, with_casts
from graphc._ops import OperatorError
from graphc._ops.operator import suggest
from graphc._ops.precision import Policy
from graphc.ndarray import NDArray
from graphc.ndarray._dtypes import FLOAT32, as_dtype
from graphc.symbol import Symbol
from graphc_runtime.files import write_atomically
from graphc_runtime.forking import cached_property

Path = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int | str | None]]
Dtypes = Mapping[str, DTypeLike]


class Model:
    """A Symbol, the arrays of its parameters, and metadata such as class names.

    `params` holds arguments and auxiliary states alike, by name; an `arg:` or `aux:` tag is dropped, and so is an array
    that the symbol does not use. NDArrays are shared and other arrays copied. Every other variable is an input, unless
    it is a label that only a loss head reads. The values of `metadata` are what JSON can hold.
    """

    _origin: checkpoints.Origin | None = None

    def __init__(
        self, symbol: Symbol, params: Mapping[str, Any] | None = None, metadata: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError(f"A Model needs a Symbol, not a {type(symbol).__name__}; graphc.load reads a file.")
        if isinstance(metadata, Mapping) and any(isinstance(value, NDArray) for value in metadata.values()):
            raise TypeError("metadata holds arrays; give all parameters in one dict, as in arg_params | aux_params.")
        self._symbol = symbol
        self.params = parameters.for_variables({} if params is None else params, symbol._network.variables)
        self.metadata = checked_metadata(metadata)
        self._declared_inputs: tuple[TensorInfo, ...] = ()
        self._declared_outputs: tuple[TensorInfo, ...] = ()

    @property
    def symbol(self) -> Symbol:
        return self._symbol

    @property
    def arg_params(self) -> dict[str, NDArray]:
        """The parameters that are arguments, as `Module` takes them."""
        states = set(self._symbol._network.auxiliary_states)
        return {name: array for name, array in self._arrays().items() if name not in states}

    @property
    def aux_params(self) -> dict[str, NDArray]:
        """The parameters that are auxiliary states."""
        states = set(self._symbol._network.auxiliary_states)
        return {name: array for name, array in self._arrays().items() if name in states}

    @property
    def inputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each input, as far as the model declares them."""
        return list(self._inputs_with(None, None))

    @property
    def outputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each output, as far as they follow from what the model declares."""
        known = self._survey(self.inputs)
        declared = self._declared_outputs or [TensorInfo(name, None, None) for name in self._output_names]
        return [
            TensorInfo(
                name, as_pattern(known.shapes[tensor]) if shape is None else shape, dtype or known.dtypes[tensor]
            )
            for (name, shape, dtype), tensor in zip(declared, self._network.outputs, strict=True)
        ]

    def __repr__(self) -> str:
        count = sum(array.size for array in self._arrays().values())
        return f"<Model from {listing(self._input_names)} to {listing(self._output_names)}, {count:,} parameters>"

    def _repr_html_(self) -> str | None:
        from graphc._pictures.networks import for_notebook

        return for_notebook(self._network, self.params, repr(self), self._survey(self.inputs).shapes)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_network"}

    def cut(self, outputs: str | Sequence[str]) -> Model:
        """A model whose outputs are these layers, without the layers, parameters and inputs that are then unused.

        A name is that of a layer ("pool1"), of one of its outputs ("pool1_output"), or of an ONNX node or tensor.
        """
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        if not names:
            raise BadValueError("outputs is empty; name at least one layer.")
        kept = {info.name: info for info in self._declared_outputs}
        choices = self._entries_by_name()
        heads: list[Entry] = []
        infos: list[TensorInfo] = []
        for name in names:
            if name not in choices:
                last = listing([step.node.name for step in self._symbol._network.steps[-6:]])
                raise BadValueError(f"The model has no layer {name!r}{suggest(str(name), choices)}. Its last: {last}.")
            if len({entry.node for entry in choices[name]}) > 1:
                raise BadValueError(f"Several layers are named {name!r}; pick one from symbol.get_internals().")
            heads += choices[name]
            labels = [name] if len(choices[name]) == 1 else [entry.name for entry in choices[name]]
            infos += (kept.get(label, TensorInfo(label, None, None)) for label in labels)
        symbol = Symbol(tuple(heads))
        inputs = tuple(info for info in self._declared_inputs if info.name in symbol._network.variables)
        model = described(symbol, self.params, Description(self.metadata, inputs, tuple(infos)))
        model._origin = self._origin and self._origin._replace(was_cut=True)
        return model

    def with_preprocessing(
        self,
        *,
        mean: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        bgr: bool = False,
        uint8_nhwc: bool = False,
        input: str | None = None,
    ) -> Model:
        """A model that first computes `(x - mean) * scale` on an input whose axis 1 holds the channels.

        `mean` and `scale` are one number, or one for each channel in this model's order. `bgr` takes the three channels
        in the reverse of that order, and `uint8_nhwc` takes uint8 images with the channels last. `input` names the
        input, if several could be meant.
        """
        network, old = self._symbol._network, self._image_input(input)
        taken = {node.name for node in network.nodes}
        stem = preprocessing.stem_for(old, taken, mean, scale, bgr, uint8_nhwc)
        try:
            self._survey([stem.gives])
        except OperatorError as error:
            problem = f"mean, scale, bgr and uint8_nhwc imply the shape {stem.gives.shape} for {old.name!r}"
            raise BadValueError(f"{problem}, which does not fit the graph.\n{error}") from None
        symbol = Symbol(substitute(network, {old.name: stem.symbol._heads[0]}, {}))
        inputs = tuple(stem.takes if info.name == old.name else info for info in self.inputs)
        return described(symbol, self.params | stem.params, Description(self.metadata, inputs, self._declared_outputs))

    def with_mixed_precision(
        self, dtype: DTypeLike = "float16", *, exclude: Sequence[str] = (), cast_params: bool = False
    ) -> Model:
        """A model with the same inputs and outputs, whose products run in "float16" or "bfloat16".

        The layers named in `exclude` stay in float32. `cast_params` stores the products' weights in 16 bits too.
        """
        arrays, outputs = self._arrays(), self.outputs
        excluded = [exclude] if isinstance(exclude, str) else exclude
        heads = with_casts(self._symbol._network, Policy(dtype), excluded, arrays.keys() if cast_params else ())
        # `amp_cast` leaves integers alone, and an output of unknown dtype is float32 if it is a float.
        restored = (
            new
            if new == old or not is_float(info.dtype or FLOAT32)
            else cast_of(new, str(info.dtype or FLOAT32), new.node)
            for new, old, info in zip(heads, self._symbol._heads, outputs, strict=True)
        )
        symbol = Symbol(tuple(restored))
        declared = {node.name: declared_dtype(node) for node in symbol._network.nodes if not node.operator}
        params = {name: array.astype(declared[name] or array.dtype, copy=False) for name, array in arrays.items()}
        names = self._declared_outputs or tuple(TensorInfo(info.name, None, None) for info in outputs)
        return described(symbol, params, Description(self.metadata, self._declared_inputs, names))

    def save(
        self,
        path: Path,
        shapes: Shapes | None = None,
        *,
        dtypes: Dtypes | None = None,
        params: Path | None = None,
        epoch: int | None = None,
        opset: int | None = None,
    ) -> None:
        """Write the format that the end of `path` names. A failed write leaves earlier files as they were.

        - `NAME-symbol.json`: the graph. The parameters go to `NAME-0000.params`, to `epoch`'s file or to `params`.
        - `.onnx`: for `opset`. It needs the shape of each input that the model does not declare.
        - `.safetensors`, `.npz` or `.params`: the parameters alone.

        `shapes` and `dtypes` declare those of the inputs; a string in a shape names a dimension.
        """
        path = os.fspath(path)
        suffix = os.path.splitext(path)[1].lower()
        options = {"shapes": shapes, "dtypes": dtypes, "params": params, "epoch": epoch, "opset": opset}
        allowed = {".json": ("shapes", "dtypes", "params", "epoch"), ".onnx": ("shapes", "dtypes", "opset")}
        if suffix not in (*allowed, *parameters.SUFFIXES):
            raise BadValueError(
                f"Cannot tell a format from {path}; end it in -symbol.json, .onnx, .safetensors or .npz."
            )
        for option, value in options.items():
            if value is not None and option not in allowed.get(suffix, ()):
                raise BadValueError(f"{option} has no meaning for a {suffix} file; leave it out.")
        if suffix == ".onnx":
            onnx_files.write(path, self._symbol, self._arrays(), self._description(shapes, dtypes), opset)
        elif suffix == ".json":
            about = self._description(shapes, dtypes)
            if shapes:
                self._survey(about.inputs)  # Raises if they do not fit.
            graph = checkpoints.graph_text(self._symbol, about)
            self._write(saved := checkpoints.parameter_path(path, params, epoch), {path: graph})
            if epoch is None:
                checkpoints.warn_if_shadowed(path, saved)
        else:
            self._write(path, {})

    def _description(self, shapes: Shapes | None, dtypes: Dtypes | None) -> Description:
        """What was declared of the outputs holds only for the inputs that were declared with it."""
        inputs, outputs = self._inputs_with(shapes, dtypes), self._declared_outputs
        if (shapes or dtypes) and any(info not in self._declared_inputs for info in inputs):
            outputs = tuple(TensorInfo(info.name, None, None) for info in outputs)
        return Description(self.metadata, inputs, outputs)

    def _write(self, path: str, beside: Mapping[str, bytes]) -> None:
        """No file is replaced until all are written. The parameters come last, as resuming looks for them."""
        states, suffix = set(self._symbol._network.auxiliary_states), os.path.splitext(path)[1].lower()
        with ExitStack() as files:
            stream = files.enter_context(write_atomically(path))
            parameters.write(stream, suffix, self._arrays(), states, self.metadata)
            stream.flush()
            for other, contents in beside.items():
                stream = files.enter_context(write_atomically(other))
                stream.write(contents)
                stream.flush()

    # What the compiler and the file formats need

    @cached_property
    def _network(self) -> Network:
        """All that inference computes."""
        return without_labels(self._symbol._network)

    def _arrays(self) -> dict[str, NDArray]:
        """`params`, which the user may have changed."""
        return parameters.for_variables(self.params, self._symbol._network.variables)

    @property
    def _input_names(self) -> list[str]:
        names = dict.fromkeys([*(info.name for info in self._declared_inputs), *self._network.variables])
        return [name for name in names if name not in self.params]

    @property
    def _labels(self) -> list[str]:
        return [name for name in self._symbol._network.variables if name not in self._network.variables]

    @property
    def _output_names(self) -> list[str]:
        return [info.name for info in self._declared_outputs] or self._symbol.list_outputs()

    def _survey(self, inputs: Sequence[TensorInfo]) -> inference.Survey:
        """The shapes and dtypes of `_network`'s tensors, as far as they follow from these inputs."""
        arrays = {name: array._tensor.array for name, array in self._arrays().items()}
        shapes = {name: as_dims(shape) for name, shape, _ in inputs} | {name: x.shape for name, x in arrays.items()}
        dtypes = {name: dtype for name, _, dtype in inputs} | {name: x.dtype for name, x in arrays.items()}
        return inference.survey(self._network, shapes, dtypes)

    def _types(self, inputs: Mapping[str, DType | None]) -> list[DType | None]:
        given = {info.name: info.dtype for info in self._declared_inputs} | dict(inputs)
        given |= {name: array._tensor.dtype for name, array in self._arrays().items()}
        return inference.infer_types(self._network, given, default=FLOAT32)

    def _inputs_with(self, shapes: Shapes | None, dtypes: Dtypes | None) -> tuple[TensorInfo, ...]:
        """The inputs, with what a user gave in place of what is declared."""
        names, labels = self._input_names, self._labels
        patterns = {name: checked_pattern(name, x) for name, x in by_input("shapes", shapes, names, labels).items()}
        types = self._types({name: as_dtype(x) for name, x in by_input("dtypes", dtypes, names, labels).items()})
        nodes = {node.name: node for node in self._network.nodes if node.operator is None}
        found = {info.name: info for info in self._declared_inputs}
        for name, tensor in self._network.variables.items():
            shape = found[name].shape if name in found else _declared_pattern(nodes[name])
            found[name] = TensorInfo(name, shape, types[tensor])
        return tuple(found[name]._replace(shape=patterns.get(name, found[name].shape)) for name in names)

    def _entries_by_name(self) -> dict[str, list[Entry]]:
        layers: dict[str, list[Entry]] = {}
        tensors: dict[str, list[Entry]] = {}
        onnx_nodes: dict[str, list[Entry]] = {}
        for entry in self._symbol._network.entries:
            layers.setdefault(entry.node.name, []).append(entry)
            tensors.setdefault(entry.name, []).append(entry)
            if (imported := _imported_name(entry)) is not None:
                tensors[imported] = [entry]
            if "__layer__" in entry.node.attrs:
                onnx_nodes.setdefault(entry.node.attrs["__layer__"], []).append(entry)
        heads = zip(self._declared_outputs, self._symbol._heads, strict=False)
        return onnx_nodes | layers | tensors | {info.name: [entry] for info, entry in heads}

    def _image_input(self, name: str | None) -> TensorInfo:
        inputs = {info.name: info for info in self.inputs if info.name in self._network.variables}
        if name is None:
            images = [key for key, info in inputs.items() if len(info.shape or ()) == 4]
            likely = list(inputs) if len(inputs) == 1 else images or [key for key in inputs if key == "data"]
            if len(likely) != 1:
                raise BadValueError(f"Name one of {listing(list(inputs))} as input= of Model.with_preprocessing.")
            (name,) = likely
        if name not in inputs:
            raise unknown_input(name, inputs)
        info = inputs[name]
        if info.shape is None:  # The weights of a first convolution may tell the rank.
            return info._replace(shape=as_pattern(self._survey([info]).shapes[self._network.variables[name]]))
        return info


def _declared_pattern(variable: Node) -> Pattern | None:
    named = declared_dimensions(variable)
    return as_pattern(declared_shape(variable)) if named is None else named


def _imported_name(entry: Entry) -> str | None:
    """What an ONNX file calls one of a node's several outputs."""
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(entry.node.attrs["__outputs__"])[entry.output])
    return None


def described(symbol: Symbol, params: Mapping[str, Any], about: Description) -> Model:
    model = Model(symbol, params, about.metadata)
    model._declared_inputs, model._declared_outputs = about.inputs, about.outputs
    return model
