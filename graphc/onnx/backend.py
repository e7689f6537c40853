"""ONNX's Backend API: `prepare(model).run(inputs)`. Importing this module imports onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._network.bound import Bound
from graphc.base import MXNetError
from graphc.onnx._importer import import_model
from graphc_runtime import Tensor
from graphc_runtime.forking import new_lock

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A prepared model. Code is generated when it first runs, and inputs are fed to that code."""

    def __init__(self, model: Any) -> None:
        self._model = import_model(model)
        self._outputs = base.namedtupledict("Outputs", self._model.output_names)
        self._bound: Bound | None = None
        self._tensors = {name: x._tensor for name, x in (self._model.arg_params | self._model.aux_params).items()}
        self._lock = new_lock()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dict by name, or one array. Outputs can be indexed by name too."""
        network = self._model.symbol._network
        arrays = {name: array for name, array in self._checked(inputs).items() if name in network.variables}
        with self._lock:
            if self._bound is None or any(self._bound.variable_shapes[name] != x.shape for name, x in arrays.items()):
                self._bound = None
                self._tensors |= {name: Tensor.zeros(x.shape, x.dtype) for name, x in arrays.items()}
                self._bound = Bound(network, self._tensors)
            for name, array in arrays.items():
                self._tensors[name].array[...] = array
                self._tensors[name].touch()
            return self._outputs(*(tensor.array.copy() for tensor in self._bound.forward()))

    def _checked(self, inputs: Any) -> dict[str, np.ndarray[Any, Any]]:
        wanted = self._model.inputs
        if not isinstance(inputs, Mapping):
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) != len(wanted):
                raise BadValueError(f"The model has the inputs {list(wanted)}, but got {len(inputs)}.")
            inputs = dict(zip(wanted, inputs, strict=True))
        if inputs.keys() != wanted.keys():
            raise BadValueError(f"The model has the inputs {list(wanted)}, but got {list(inputs)}.")
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        for name, array in arrays.items():
            if array.dtype != wanted[name].dtype:
                raise BadValueError(f"The input {name!r} is {array.dtype}; convert it to {wanted[name].dtype}.")
        return arrays


class Backend(base.Backend):
    """Runs models on the CPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the model can be imported."""
        try:
            cls.prepare(model, device)
        except MXNetError:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`model` is a ModelProto, its bytes or a path."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"The device {device!r} is not supported; use 'CPU'.")
        return BackendRep(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` or else the newest opset."""
        helper = onnx.helper
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.get("opset_version", onnx.defs.onnx_opset_version() if node.domain in ("", "ai.onnx") else 1)
        graph = helper.make_graph([node], "node", declared, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
