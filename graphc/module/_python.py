"""Modules whose computation is written in Python."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.io import DataBatch
from graphc.metric import EvalMetric
from graphc.module._base import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    BaseModule,
    Descriptions,
    Initializer,
    Params,
)
from graphc.ndarray import NDArray


class PythonModule(BaseModule):
    """A module with no parameters.

    A subclass defines `forward`, `backward`, `get_outputs`, `get_input_grads` and `_compute_output_shapes`, which
    returns `(name, shape)` pairs and may read `_data_shapes` and `_label_shapes`.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), list(output_names)
        self._label_names = None if label_names is None else list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

    def _compute_output_shapes(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _compute_output_shapes().")

    def bind(
        self,
        data_shapes: Sequence[Any],
        label_shapes: Descriptions = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        """Note the shapes. `shared_module` and `grad_req` concern parameters, of which there are none."""
        if self.binded and not force_rebind:
            self.logger.warning("The module is already bound, so bind() does nothing; pass force_rebind=True.")
            return
        for shapes, names in ((data_shapes, self._data_names), (label_shapes, self._label_names)):
            if shapes and (given := [entry[0] for entry in shapes]) != names:
                raise BadValueError(f"{type(self).__name__} takes the inputs {names}, but got {given}.")
        self._data_shapes, self._label_shapes = data_shapes, label_shapes or None
        self._output_shapes = self._compute_output_shapes()
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        return {}, {}

    def init_params(
        self,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is nothing to update."""

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Add the outputs to a metric, if the module was bound with labels."""
        if self._label_shapes is not None:
            eval_metric.update(labels[0] if pre_sliced else labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """The end of a chain: its output is its input, and `grad_func(scores, labels)` gives the loss's gradient."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise BadValueError(f"A PythonLossModule has one input and one label, not {data_names} and {label_names}.")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._scores, self._labels = (arrays[0] if arrays else None for arrays in (data_batch.data, data_batch.label))

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        if out_grads is not None:
            raise BadValueError("A PythonLossModule is a loss, so its backward takes no out_grads.")
        if self._scores is None:
            raise MXNetError("Call forward before backward.")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may do so without a `grad_func`."""
        if self._grad_func is None:
            raise NotImplementedError("Give the PythonLossModule a grad_func, or define _backward_impl().")
        grad = self._grad_func(self._scores, self._labels)
        self._scores_grad = grad if isinstance(grad, NDArray) else nd.array(grad)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]

    def install_monitor(self, mon: Any) -> None:
        """It has no inner values to show."""
