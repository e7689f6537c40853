"""MXNet's oldest interface for training, on top of `Module`."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphc import callback, io, metric, model
from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.context import Context, cpu
from graphc.module._base import DEFAULT_INITIALIZER, Callbacks, Initializer
from graphc.module._bucketing import BucketingModule
from graphc.module._module import Module
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

_LOG_VALIDATION = callback.LogValidationMetricsCallback()


class FeedForward:
    """A symbol with its parameters, which trains on iterators or on arrays. `kwargs` are the optimizer's settings.

    `symbol` may be a function from a bucket key to a symbol. With `epoch_size`, an epoch has that many batches, and the
    iterator restarts whenever it ends. Arrays are cut into batches of `numpy_batch_size`.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Initializer = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen: Any = None if isinstance(symbol, Symbol) else symbol
        self.ctx = list(ctx) if isinstance(ctx, Sequence) else [ctx or cpu()]
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.kwargs, self.initializer = optimizer, kwargs, initializer
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params
        self.arg_params, self.aux_params = arg_params, aux_params
        self._predictor: tuple[Any, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_predictor": None}

    def _iterator(self, data: Any, labels: Any = None, is_train: bool = False) -> Any:
        if not isinstance(data, NDArray | np.ndarray):
            if not hasattr(data, "provide_data"):
                raise TypeError(f"X must be an iterator, an NDArray or a numpy array, not a {type(data).__name__}.")
            return data
        if labels is None and is_train:
            raise BadValueError("Training on an array X needs its labels y.")
        if labels is not None and labels.shape[1:] == (1,):
            labels = labels.reshape((-1,))
        size = min(len(data), self.numpy_batch_size)
        return io.NDArrayIter(data, labels, size, is_train, "roll_over" if is_train else "pad")

    def _module(self, data: Any, for_training: bool, **options: Any) -> Any:
        data_names = [desc[0] for desc in data.provide_data]
        if self.sym_gen is not None:
            self.symbol = self.sym_gen(data.default_bucket_key)
        arguments = self.symbol.list_arguments()
        label_names = [desc[0] for desc in data.provide_label or () if desc[0] in arguments]
        label_names += [name for name in arguments if name.endswith("label") and name not in label_names + data_names]
        options["context"] = self.ctx if for_training else self.ctx[0]
        if self.sym_gen is None:
            module: Any = Module(self.symbol, data_names, label_names, **options)
        else:
            generate = self.sym_gen
            module = BucketingModule(
                lambda key: (generate(key), data_names, label_names), data.default_bucket_key, **options
            )
        module.bind(data.provide_data, data.provide_label if for_training else None, for_training)
        return module

    def _ready_to_predict(self, data: Any) -> Any:
        if self.arg_params is None:
            raise MXNetError("The model has no parameters yet; call fit, or give arg_params.")
        key = self.symbol, [desc[0] for desc in data.provide_data]
        if self._predictor is None or self._predictor[0][0] is not key[0] or self._predictor[0][1] != key[1]:
            self._predictor = key, self._module(data, for_training=False)
        self._predictor[1].set_params(self.arg_params, self.aux_params or {}, allow_extra=self.allow_extra_params)
        return self._predictor[1]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Any = None,
        eval_end_callback: Callbacks = _LOG_VALIDATION,
        eval_batch_end_callback: Callbacks = None,
    ) -> None:
        """Train, starting from `arg_params` where it has them. `eval_data` is an iterator or a pair of arrays."""
        data = self._iterator(X, y, is_train=True)
        if isinstance(eval_data, tuple | list):
            inputs, labels = (np.array(part) if isinstance(part, list) else part for part in eval_data)
            eval_data = self._iterator(inputs, labels, is_train=True)
        module = self._module(data, True, logger=logger or logging, work_load_list=work_load_list)
        module.init_params(self.initializer, self.arg_params, self.aux_params, True, False, self.allow_extra_params)
        data.reset()
        try:
            module.fit(
                data if self.epoch_size is None else _Resized(data, self.epoch_size),
                eval_data,
                eval_metric,
                epoch_end_callback,
                batch_end_callback,
                kvstore,
                self.optimizer,
                self.kwargs,
                None if eval_end_callback is _LOG_VALIDATION else eval_end_callback,  # Module logs the same line.
                eval_batch_end_callback,
                begin_epoch=self.begin_epoch,
                num_epoch=self.num_epoch,
                monitor=monitor,
            )
        finally:  # An interrupt keeps what was learned.
            self.arg_params, self.aux_params = module.get_params()

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """The output as a numpy array, or a list for several. With `return_data`: `(outputs, data, labels)`."""
        data = self._iterator(X)
        groups: tuple[list[Any], ...] = [], [], []
        for outputs, _, batch in self._ready_to_predict(data).iter_predict(data, num_batch, reset):
            groups[0].append([output.asnumpy() for output in outputs])
            for group, arrays in zip(groups[1:], (batch.data, batch.label) if return_data else (), strict=False):
                arrays = arrays or [nd.zeros(len(batch.data[0]))]
                group.append([array.asnumpy()[: len(array) - (batch.pad or 0)] for array in arrays])
        joined = [[np.concatenate(parts) for parts in zip(*group, strict=True)] for group in groups]
        results = tuple(arrays[0] if len(arrays) == 1 else arrays for arrays in joined)
        return results if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        reset: bool = True,
    ) -> Any:
        """The metric's value over the iterator `X`."""
        data, measure = self._iterator(X), metric.create(eval_metric)
        self._ready_to_predict(data).score(data, measure, num_batch, batch_end_callback, reset=reset)
        return measure.get()[1]

    def save(self, prefix: str | os.PathLike[str], epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint for `epoch`, by default `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise BadValueError("save needs an epoch and parameters; give the epoch, and call fit first.")
        model.save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params or {}, remove_amp_cast)

    @staticmethod
    def load(
        prefix: str | os.PathLike[str], epoch: int, ctx: Context | Sequence[Context] | None = None, **kwargs: Any
    ) -> "FeedForward":
        """A model from a checkpoint, whose training goes on from `epoch`."""
        symbol, args, aux = model.load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=args, aux_params=aux, begin_epoch=epoch, **kwargs)

    @staticmethod
    def create(
        symbol: Any,
        X: Any,
        y: Any = None,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Initializer = DEFAULT_INITIALIZER,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: Callbacks = _LOG_VALIDATION,
        eval_batch_end_callback: Callbacks = None,
        **kwargs: Any,
    ) -> "FeedForward":
        """Build a model and fit it."""
        made = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        callbacks = epoch_end_callback, batch_end_callback
        ending = eval_end_callback, eval_batch_end_callback
        made.fit(X, y, eval_data, eval_metric, *callbacks, kvstore, logger, work_load_list, None, *ending)
        return made


class _Resized:
    """Epochs of a fixed number of batches, which pay no heed to where the data ends."""

    def __init__(self, data: Any, batches: int) -> None:
        self._data, self._batches = data, batches
        self._source = iter(data)
        self.provide_data, self.provide_label = data.provide_data, data.provide_label

    def __iter__(self) -> Iterator[io.DataBatch]:
        for _ in range(self._batches):
            if (batch := next(self._source, None)) is None:
                self._data.reset()
                self._source = iter(self._data)
                if (batch := next(self._source, None)) is None:
                    return
            yield batch

    def reset(self) -> None:
        """The next epoch goes on where this one stopped."""
