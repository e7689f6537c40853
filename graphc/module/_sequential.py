"""Modules in a chain."""

import copy
import logging
from collections.abc import Sequence
from typing import Any, Self

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.io import DataBatch, DataDesc
from graphc.metric import EvalMetric
from graphc.module._base import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    BaseModule,
    Descriptions,
    Initializer,
    Params,
)
from graphc.module._group import describe
from graphc.ndarray import NDArray


class SequentialModule(BaseModule):
    """Feeds each module's outputs to the next, and the gradients back. Its methods are those of `Module`."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[Any] = []
        self._metas: list[dict[str, bool]] = []
        self._label_shapes: list[DataDesc] | None = None

    def add(self, module: BaseModule, **kwargs: bool) -> Self:
        """Append a module, after which the chain must be bound again.

        With `take_labels=True` it gets the batch's labels, and the metric reads its outputs. With `auto_wiring=True`
        its inputs take the previous outputs in order, whatever their names.
        """
        if unknown := kwargs.keys() - {self.META_TAKE_LABELS, self.META_AUTO_WIRING}:
            raise BadValueError(f"add takes take_labels and auto_wiring, but not {sorted(unknown)}.")
        self._modules.append(module)
        self._metas.append(kwargs)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    def _end(self, position: int) -> Any:
        if not self._modules:
            raise MXNetError("The SequentialModule is empty; call add(module) first.")
        return self._modules[position]

    def _labelled(self) -> list[Any]:
        return [module for module, meta in zip(self._modules, self._metas, strict=True) if meta.get("take_labels")]

    @property
    def data_names(self) -> list[str]:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> list[str]:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        return self._end(0).data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._end(-1).output_shapes

    def bind(
        self,
        data_shapes: Sequence[Any],
        label_shapes: Descriptions = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: "SequentialModule | None" = None,
        grad_req: Any = "write",
    ) -> None:
        if self.binded and not force_rebind:
            self.logger.warning("The module is already bound, so bind() does nothing; pass force_rebind=True.")
            return
        self._end(0)
        twins = [None] * len(self._modules) if shared_module is None else shared_module._modules
        shapes, labelled = describe(data_shapes), self._labelled()
        for position, (module, meta, twin) in enumerate(zip(self._modules, self._metas, twins, strict=True)):
            if meta.get("auto_wiring"):
                if len(module.data_names) != len(shapes):
                    raise BadValueError(f"Module {position} takes {module.data_names}, but gets {len(shapes)} inputs.")
                pairs = zip(module.data_names, shapes, strict=True)
                shapes = [DataDesc(name, desc.shape, desc.dtype, desc.layout) for name, desc in pairs]
            labels = label_shapes if module in labelled else None
            wants_grads = inputs_need_grad or (for_training and position > 0)
            module.bind(shapes, labels, for_training, wants_grads, force_rebind, twin, grad_req)
            shapes = describe(module.output_shapes)
        self._label_shapes = describe(label_shapes) if label_shapes and labelled else None
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self.params_initialized |= shared_module is not None

    def init_params(
        self,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            return
        for module in self._modules:  # Each finds the others' names in the dicts.
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra=True)
        known = {name for group in self.get_params() for name in group}
        extra = [name for given in (arg_params, aux_params) for name in given or () if name not in known]
        if extra and not allow_extra:
            self.logger.warning("No module has parameters named %s; drop them, or pass allow_extra=True.", extra)
        self.params_initialized = True

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        groups: tuple[dict[str, NDArray], dict[str, NDArray]] = {}, {}
        for module in self._modules:
            for group, own in zip(groups, module.get_params(), strict=True):
                if twice := group.keys() & own.keys():
                    raise BadValueError(f"Two modules have parameters named {sorted(twice)}; rename those layers.")
                group.update(own)
        return groups

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self._workers = max((module._workers for module in self._modules), key=lambda x: x.size, default=self._workers)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        batch = data_batch
        for module in self._modules[:-1]:
            module.forward(batch, is_train)
            batch = copy.copy(batch)
            batch.data, batch.provide_data = module.get_outputs(), None
        self._end(-1).forward(batch, is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        for module in reversed(self._modules[1:]):
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._end(0).backward(out_grads)

    def update(self) -> None:
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return self._end(-1).get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return self._end(0).get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        for module in self._labelled():
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._modules:
            module.install_monitor(mon)

    def _end_epoch(self) -> None:
        for module in self._modules:
            module._end_epoch()
