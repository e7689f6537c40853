"""One model with a graph for each length of sequence."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphc import model
from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc._network.bound import SharedArena
from graphc._world import writes_checkpoints
from graphc.base import MXNetError
from graphc.context import Context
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
from graphc.module._inputs import described
from graphc.module._module import DEFAULT_CONTEXT, Module
from graphc.name import NameManager
from graphc.ndarray import NDArray
from graphc.optimizer._loss_scaler import LossScaler
from graphc.symbol import Symbol

Generator = Callable[[Any], tuple[Symbol, Sequence[str] | None, Sequence[str] | None]]


class BucketingModule(BaseModule):
    """Runs each batch on the graph for its `bucket_key`, which `sym_gen(key)` gives with its data and label names.

    All buckets share one set of parameters, gradients and optimizer states, and one arena. The graph of
    `default_bucket_key` must have every parameter. The other arguments and the methods are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: Generator,
        default_bucket_key: Any = None,
        logger: Any = logging,
        context: Context | Sequence[Context] = DEFAULT_CONTEXT,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise BadValueError("BucketingModule needs a default_bucket_key: usually the longest length.")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._fixed_param_names, self._state_names = fixed_param_names, state_names
        self._options = {
            "logger": logger,
            "context": context,
            "work_load_list": work_load_list,
            "group2ctxs": group2ctxs,
            "compression_params": compression_params,
        }
        self._arena, self._monitor = SharedArena(), None
        self._grad_req: Any = "write"
        self._buckets: dict[Any, Module] = {}
        self._buckets[default_bucket_key] = self._default = self._curr_module = self._module_for(default_bucket_key)
        self._curr_bucket_key = default_bucket_key

    def _module_for(self, key: Any) -> Module:
        with NameManager():  # Layers without a name must get the same one in every bucket.
            symbol, data_names, label_names = self._sym_gen(key)
        fixed, states = self._fixed_param_names, self._state_names
        if self._buckets:
            arguments = symbol.list_arguments()
            fixed, states = ([name for name in names or () if name in arguments] for names in (fixed, states))
        options: dict[str, Any] = {**self._options, "fixed_param_names": fixed, "state_names": states}
        module = Module(symbol, data_names, label_names, **options)
        module._arena = self._arena
        return module

    @property
    def symbol(self) -> Any:
        return self._curr_module.symbol

    @property
    def data_names(self) -> list[str]:
        return self._curr_module.data_names

    @property
    def output_names(self) -> list[str]:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return self._curr_module.output_shapes

    def bind(
        self,
        data_shapes: Sequence[Any],
        label_shapes: Descriptions = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: "BucketingModule | None" = None,
        grad_req: Any = "write",
        *,
        memory_budget: int | str | None = None,
    ) -> None:
        """Bind the default bucket. The others are bound when a batch first needs them."""
        rebinds, shared = force_rebind or not self.binded, None if shared_module is None else shared_module._default
        self._default.bind(
            data_shapes,
            label_shapes,
            for_training,
            inputs_need_grad,
            force_rebind,
            shared,
            grad_req,
            memory_budget=memory_budget,
        )
        if rebinds:
            self._buckets, self._grad_req = {self._default_bucket_key: self._default}, grad_req
            self._curr_module, self._curr_bucket_key = self._default, self._default_bucket_key
            self._follow_default()

    def _follow_default(self) -> None:
        default = self._default
        self.binded, self.for_training, self.inputs_need_grad = True, default.for_training, default.inputs_need_grad
        self.params_initialized, self.optimizer_initialized = default.params_initialized, default.optimizer_initialized
        self._workers = default._workers
        for module in self._buckets.values():
            module.params_initialized = self.params_initialized
            if self.optimizer_initialized and module is not default:
                module.borrow_optimizer(default)

    def switch_bucket(self, bucket_key: Any, data_shapes: Sequence[Any], label_shapes: Descriptions = None) -> None:
        """Make that bucket the current one, binding it to these shapes if it is new."""
        if bucket_key not in self._buckets:
            module, requests = self._module_for(bucket_key), self._grad_req
            if isinstance(requests, Mapping):
                requests = {name: requests[name] for name in module.symbol.list_arguments() if name in requests}
            shared = self._default._bound("switch_bucket")
            module._memory_budget = self._default._memory_budget
            module._bind(data_shapes, label_shapes, self.for_training, self.inputs_need_grad, shared, requests)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
            self._follow_default()
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def init_params(
        self,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self._follow_default()

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        return self._default.get_params()

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self._follow_default()

    def _scale_loss(self, scaler: LossScaler) -> None:
        self._default._scale_loss(scaler)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        key = self._default_bucket_key if data_batch.bucket_key is None else data_batch.bucket_key
        if key in self._buckets:
            self._curr_module, self._curr_bucket_key = self._buckets[key], key
        else:
            data = data_batch.provide_data or described(self._default.data_shapes, data_batch.data)
            labels = data_batch.provide_label or described(self._default.label_shapes, data_batch.label)
            self.switch_bucket(key, data, labels)
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        self._curr_module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._buckets.values():
            module.install_monitor(mon)
        self._monitor = mon

    def _end_epoch(self) -> None:
        self._default._end_epoch()

    def save_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        self._default.save_optimizer_states(fname)

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        self._default.load_optimizer_states(fname)

    def _resume(self, params: Path, states: Path) -> None:
        self._default._resume(params, states)
        self.params_initialized = True
        if self.binded:
            self._follow_default()

    def save_checkpoint(self, prefix: str | os.PathLike[str], epoch: int, remove_amp_cast: bool = False) -> None:
        """Write `PREFIX-EPOCH.params`, `PREFIX-KEY-symbol.json` for each bucket, and their keys to `PREFIX.buckets`."""
        if odd := [key for key in self._buckets if not isinstance(key, int | np.integer)]:
            raise BadValueError(f"A checkpoint takes integer bucket keys, not {odd[0]!r}; call save_params instead.")
        if not writes_checkpoints():
            return
        for key, module in self._buckets.items():
            module.symbol.save(f"{os.fspath(prefix)}-{key}-symbol.json", remove_amp_cast)
        nd.save(f"{os.fspath(prefix)}.buckets", nd.array(list(self._buckets), dtype=np.int32))
        self.save_params(model._epoch_path(prefix, epoch, "params"))

    @staticmethod
    def load(
        prefix: str | os.PathLike[str],
        epoch: int,
        sym_gen: Generator | None = None,
        default_bucket_key: Any = None,
        **kwargs: Any,
    ) -> "BucketingModule":
        """Build a module from what `save_checkpoint` wrote. `sym_gen` gives the input names, and any other bucket."""
        stored: Any = nd.load(path := f"{os.fspath(prefix)}.buckets")
        if not (isinstance(stored, list) and len(stored) == 1 and stored[0].ndim == 1):
            raise MXNetError(f"{path} does not hold a list of bucket keys.")
        symbols = {key: sym.load(f"{os.fspath(prefix)}-{key}-symbol.json") for key in map(int, stored[0].asnumpy())}
        args, aux = model.load_params(prefix, epoch)
        return BucketingModule.load_dict(symbols, sym_gen, default_bucket_key, args, aux, **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Symbol] | None = None,
        sym_gen: Generator | None = None,
        default_bucket_key: Any = None,
        arg_params: Params = None,
        aux_params: Params = None,
        **kwargs: Any,
    ) -> "BucketingModule":
        """Like `load`, from the graphs by their keys and from the parameters."""
        if sym_gen is None or arg_params is None:
            raise BadValueError("A BucketingModule is loaded with its sym_gen and its parameters; give both.")

        def saved_or_new(key: Any) -> Any:
            symbol, *names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), *names

        module = BucketingModule(saved_or_new, default_bucket_key, **kwargs)
        module._default._preload(arg_params, aux_params or {})
        module.params_initialized = True
        return module
