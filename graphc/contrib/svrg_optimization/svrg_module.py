"""A `Module` that trains with Johnson and Zhang's stochastic variance-reduced gradient."""

import logging
from collections.abc import Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.context import Context
from graphc.io import DataBatch
from graphc.module._module import DEFAULT_CONTEXT, Module
from graphc.ndarray import NDArray, zeros
from graphc.symbol import Symbol

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """The optimizer gets `g(weights) - g(snapshot) + the mean of g(snapshot) over all batches`.

    `update_full_grads` takes the snapshot and that mean, and `fit` calls it every `update_freq` epochs.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] = DEFAULT_CONTEXT,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
        update_freq: int | None = None,
    ) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq is {update_freq!r}, but must be the number of epochs between snapshots.")
        if update_freq < 1:
            raise BadValueError(f"update_freq is {update_freq}, but must be at least 1.")
        rest = work_load_list, fixed_param_names, state_names, group2ctxs, compression_params
        super().__init__(symbol, data_names, label_names, logger, context, *rest)
        self.update_freq = update_freq
        self._mod_aux = Module(symbol, data_names, label_names, logger, context, *rest)
        self._full_grads: dict[str, NDArray] | None = None

    def _bind(
        self,
        data_shapes: Any,
        label_shapes: Any,
        for_training: bool,
        inputs_need_grad: bool,
        shared: Any,
        grad_req: Any,
    ) -> None:
        super()._bind(data_shapes, label_shapes, for_training, inputs_need_grad, shared, grad_req)
        if for_training:
            self._mod_aux._bind(data_shapes, label_shapes, True, False, None, "write")

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the parameters, and their mean gradient over the iterator, which this uses up.

        As in MXNet, the mean that was taken before enters the sum as one more gradient.
        """
        self._training("update_full_grads")
        self._mod_aux.set_params(*self.get_params())
        grads = self._mod_aux._training("update_full_grads").grads
        totals = self._full_grads or {name: zeros(x.shape, x.context, x.dtype) for name, x in grads.items()}
        batches = 0.0
        train_data.reset()
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            totals = {name: totals[name] + grad for name, grad in grads.items()}
            batches += 1 - (batch.pad or 0) / self._mod_aux._batch_size()
        if not batches:
            raise MXNetError("The iterator has no batch to take the full gradient on.")
        self._full_grads = {name: total / batches for name, total in totals.items()}

    def forward(self, data_batch: DataBatch | list[DataBatch], is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._full_grads is not None and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, is_train=True)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        super().backward(out_grads)
        if self._full_grads is not None:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        """Correct the gradients, once there is a snapshot, and apply the optimizer."""
        if self._full_grads is not None:
            at_snapshot = self._mod_aux._training("update").grads
            for name, grad in self._training("update").grads.items():
                grad[:] = grad - at_snapshot[name] + self._full_grads[name]
        super().update()

    def _begin_epoch(self, epoch: int, train_data: Any) -> None:
        if epoch % self.update_freq == 0 or self._full_grads is None:
            self.update_full_grads(train_data)
            train_data.reset()
