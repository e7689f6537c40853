"""The loops that train, score and predict, written against the steps that any module provides."""

import itertools
import logging
import operator
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphc import metric as metrics
from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc._world import World
from graphc.base import MXNetError
from graphc.initializer import Uniform
from graphc.io import DataBatch
from graphc.metric._merging import can_merge, merged
from graphc.model import BatchEndParam, _load_tagged, _save_tagged
from graphc.module._progress import EpochProgress
from graphc.ndarray import NDArray

Callbacks: TypeAlias = Callable[..., Any] | Sequence[Callable[..., Any]] | None
Initializer: TypeAlias = Callable[[str, NDArray], None] | None
Params: TypeAlias = Mapping[str, NDArray] | None
Descriptions: TypeAlias = Sequence[Any] | None

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


def _listed(callbacks: Callbacks) -> list[Callable[..., Any]]:
    if callbacks is None:
        return []
    return list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]


class BaseModule:
    """`fit`, `score` and `predict`, for a subclass that defines the single steps."""

    _workers = World()
    """Those who train together, as `init_optimizer` found them."""

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = False
        self.for_training = False
        self.inputs_need_grad = False
        self.params_initialized = False
        self.optimizer_initialized = False
        self._symbol: Any = None

    @property
    def symbol(self) -> Any:
        return self._symbol

    @property
    def data_names(self) -> Any:
        raise NotImplementedError

    @property
    def output_names(self) -> Any:
        raise NotImplementedError

    @property
    def data_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def label_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def output_shapes(self) -> Any:
        raise NotImplementedError

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Train on the iterator `train_data` from `begin_epoch` up to `num_epoch`, scoring `eval_data` after each.

        It binds, initializes the parameters and builds the optimizer, except where that is already done. Epoch
        callbacks get `(epoch, symbol, arg_params, aux_params)`, and the others a `BatchEndParam`.
        """
        if num_epoch is None:
            raise BadValueError("fit needs num_epoch, the epoch at which to stop.")
        if not hasattr(train_data, "provide_data"):
            raise TypeError(
                f"fit takes an iterator such as mx.io.NDArrayIter(data, label, batch_size), "
                f"not a {type(train_data).__name__}."
            )
        eval_metric = metrics.create(eval_metric)
        validation_metric = eval_metric if validation_metric is None else metrics.create(validation_metric)
        if force_rebind or not self.binded:
            self.bind(train_data.provide_data, train_data.provide_label, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        if force_init or not self.params_initialized or arg_params is not None or aux_params is not None:
            self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)

        batches = 0
        for epoch in range(begin_epoch, num_epoch):
            start = time.monotonic()
            eval_metric.reset()
            self._begin_epoch(epoch, train_data)
            with EpochProgress(epoch, num_epoch, operator.length_hint(train_data, batches), eval_metric) as progress:
                batches, values = self._train_epoch(
                    train_data, eval_metric, epoch, _listed(batch_end_callback), progress, monitor, sparse_row_id_fn
                )
            self._end_epoch()
            for name, value in values:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.monotonic() - start)
            if callbacks := _listed(epoch_end_callback):
                arg_params, aux_params = self.get_params()
                for callback in callbacks:
                    callback(epoch, self.symbol, arg_params, aux_params)
            scores = []
            if eval_data is not None:
                scores = self.score(
                    eval_data, validation_metric, None, eval_batch_end_callback, eval_end_callback, epoch=epoch
                )
            overall = self._over_workers(validation_metric, takes_part=eval_data is not None)
            for name, value in scores if overall is validation_metric else overall.get_name_value():
                self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _over_workers(self, metric: metrics.EvalMetric, takes_part: bool = True) -> metrics.EvalMetric:
        return metric if self._workers.size == 1 else merged(metric, takes_part and can_merge(metric))

    def _begin_epoch(self, epoch: int, train_data: Any) -> None:
        """`fit` calls this before each epoch's first batch."""

    def _end_epoch(self) -> None:
        """`fit` calls this after each epoch's last batch."""

    def _train_epoch(
        self,
        train_data: Iterable[DataBatch],
        eval_metric: metrics.EvalMetric,
        epoch: int,
        callbacks: Sequence[Callable[..., Any]],
        progress: EpochProgress,
        monitor: Any,
        sparse_row_id_fn: Any,
    ) -> tuple[int, list[tuple[str, float]]]:
        """Return the number of batches and the metric's values. Callbacks read the locals here by MXNet's names."""
        data_iter = iter(train_data) if self._workers.size == 1 else self._workers.in_step(train_data)
        next_data_batch = next(data_iter, None)
        if next_data_batch is None:
            raise MXNetError(
                f"The training iterator has no batch for epoch {epoch}. If it was used before, call its reset(); "
                "otherwise check that it has at least batch_size samples."
            )
        nbatch = 0
        while (data_batch := next_data_batch) is not None:
            self.prepare(data_batch, sparse_row_id_fn)
            if monitor is not None:
                monitor.tic()
            self.forward_backward(data_batch)
            self.update()
            self._score_batch(eval_metric, data_batch)
            if monitor is not None:
                with progress.hidden():
                    monitor.toc_print()
            progress.advance()
            next_data_batch = next(data_iter, None)
            if end_of_batch := next_data_batch is None:
                # Read now, since a callback may reset the metric.
                values = self._over_workers(eval_metric).get_global_name_value()
            if callbacks:
                with progress.hidden():
                    param = BatchEndParam(epoch, nbatch, eval_metric, locals())
                    for callback in callbacks:
                        callback(param)
            nbatch += 1
        progress.finish(values)
        return nbatch, values

    def _score_batch(self, metric: metrics.EvalMetric, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(metric, batch.label)

    def _run_inference(
        self, eval_data: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: Any
    ) -> Iterator[DataBatch]:
        """Yield each batch once its outputs are ready."""
        if reset:
            eval_data.reset()
        for batch in itertools.islice(eval_data, num_batch):
            self.prepare(batch, sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        score_end_callback: Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, float]]:
        """Measure `eval_metric` over an iterator. As in MXNet, the samples that pad the last batch count too."""
        metric = eval_metric = metrics.create(eval_metric)
        metric.reset()
        nbatch = 0
        for eval_batch in self._run_inference(eval_data, num_batch, reset, sparse_row_id_fn):
            self._score_batch(metric, eval_batch)
            for callback in _listed(batch_end_callback):
                callback(BatchEndParam(epoch, nbatch, metric, locals()))
            nbatch += 1
        for callback in _listed(score_end_callback):
            callback(BatchEndParam(epoch, nbatch, metric, locals()))
        return metric.get_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """Yield `(outputs, batch number, batch)`. The outputs are copies, without the padding."""
        for nbatch, batch in enumerate(self._run_inference(eval_data, num_batch, reset, sparse_row_id_fn)):
            outputs = [output[: -batch.pad] if batch.pad else output for output in self.get_outputs()]
            yield [output.copy() for output in outputs], nbatch, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """Run an iterator, or one array, through the model.

        Returns one array, or a list of them for several outputs. Without `merge_batches`, returns a list of outputs
        for each batch. One array of input gives only the first output, unless `always_output_list` is set.
        """
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([eval_data]), is_train=False)  # type: ignore[list-item]
            outputs = self.get_outputs()
            return [output.copy() for output in outputs] if always_output_list else outputs[0].copy()
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not batches or not merge_batches:
            return batches
        joined = [nd.concatenate(parts) for parts in zip(*batches, strict=True)]
        return joined if always_output_list or len(joined) > 1 else joined[0]

    def forward_backward(self, data_batch: DataBatch) -> None:
        """Run a training forward pass, then compute the gradients."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def set_params(
        self,
        arg_params: Params,
        aux_params: Params,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, those not given keep theirs."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: str | os.PathLike[str]) -> None:
        """Write the parameters in the form of a checkpoint's `.params` file."""
        _save_tagged(fname, *self.get_params())

    def load_params(self, fname: str | os.PathLike[str]) -> None:
        """Read what `save_params` or `save_checkpoint` wrote."""
        self.set_params(*_load_tagged(fname))

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: Any = None) -> None:
        """Called before each batch of `fit`, `score` and `predict`.

        In MXNet it fetches the rows of sparse parameters that `sparse_row_id_fn(data_batch)` names. Here every row is
        always at hand and up to date, so there is nothing to fetch.
        """

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays that the module keeps between batches: none, unless a subclass has some."""
        return []

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        if states:
            raise BadValueError(f"A {type(self).__name__} has no states to set.")

    # The steps that a subclass defines; `Module` describes them.

    def install_monitor(self, mon: Any) -> None:
        raise NotImplementedError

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
        raise NotImplementedError

    def init_params(
        self,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        raise NotImplementedError

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        raise NotImplementedError

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        raise NotImplementedError

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        raise NotImplementedError

    def update_metric(self, eval_metric: metrics.EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        raise NotImplementedError
