"""One symbol, with its parameters and its optimizer."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphc import model
from graphc import optimizer as optimizers
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._network.binding import declared_stypes
from graphc._network.bound import SharedArena
from graphc._world import World, world, writes_checkpoints
from graphc.base import MXNetError
from graphc.context import Context, _usable, cpu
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
from graphc.module._filling import fill_params, fill_states
from graphc.module._group import Devices, ExecutorGroup, batch_axis, groups_by_context, is_label, merged, part_of
from graphc.module._inputs import GradRequests, checked_inputs, checked_names, grad_requests, joined, resized
from graphc.module._sharing import bind_shared_step, share_params
from graphc.module._updating import NO_COMPRESSION, bind_step, optimizer_for, store_for
from graphc.ndarray import NDArray
from graphc.optimizer._loss_scaler import LossScaler
from graphc.symbol import Symbol
from graphc_runtime.files import write_atomically

DEFAULT_CONTEXT = cpu()


class Module(BaseModule):
    """Trains and runs `symbol`. Its arguments that are not in `data_names` or `label_names` are parameters.

    The steps go in this order: `bind`, `init_params`, `init_optimizer`, then `forward`, `backward` and `update` for
    each batch. `fit` does them all. Arguments in `state_names` keep their values between batches, and are not learned.
    Several contexts each take a part of the batch, in proportion to `work_load_list`.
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
    ) -> None:
        super().__init__(logger)
        contexts = [_usable(ctx) for ctx in (context if isinstance(context, Sequence) else [context])]
        loads = [1.0] * len(contexts) if work_load_list is None else list(work_load_list)
        if not contexts or len(loads) != len(contexts) or min(loads) <= 0:
            raise BadValueError(f"Each of the contexts {contexts} needs one positive load, but the loads are {loads}.")
        if compression_params and len(contexts) > 1:
            raise UnsupportedError(NO_COMPRESSION)
        self._symbol, self._context = symbol, contexts
        self._devices = Devices(contexts, loads, groups_by_context(group2ctxs, len(contexts)))
        self._arguments = symbol.list_arguments()
        self._data_names = checked_names(self._arguments, "data_names", data_names)
        self._label_names = checked_names(self._arguments, "label_names", label_names, required=False)
        self._fixed_param_names = checked_names(self._arguments, "fixed_param_names", fixed_param_names)
        self._state_names = checked_names(self._arguments, "state_names", state_names)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in self._arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        layouts = (symbol[i].attr("__layout__") for i in range(len(self._output_names)))
        self._output_axes = [DataDesc.get_batch_axis(layout) for layout in layouts]
        self._arena, self._monitor = SharedArena(), None
        self._memory_budget: int | str | None = None
        self._data_shapes: list[DataDesc] = []
        self._label_shapes: list[DataDesc] | None = None
        self._needed_labels = [name for name in self._label_names if name in self._arguments]
        self._label_slots: list[DataDesc] = []  # Where a batch's labels go. With none, they are left out.
        self._exec_group: ExecutorGroup | None = None
        self._loaded: tuple[dict[str, NDArray], dict[str, NDArray]] = {}, {}  # From `load`, until `bind`.
        self._read_states: Callable[[optimizers.Updater], None] | None = None  # From `load`, until `init_optimizer`.
        self._updater: optimizers.Updater | None = None
        self._loss_scaler: LossScaler | None = None
        self._step: Callable[[], None] | None = None

    # Descriptions

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._bound("data_shapes")
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._bound("label_shapes")
        return self._label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._bound("output_shapes")
        outputs = self._outputs(merge=True)
        return [(name, output.shape) for name, output in zip(self._output_names, outputs, strict=True)]

    def _bound(self, action: str) -> ExecutorGroup:
        if self._exec_group is None:
            raise MXNetError(f"Call bind(data_shapes=...) before {action}.")
        return self._exec_group

    def _ready(self, action: str) -> ExecutorGroup:
        group = self._bound(action)
        if not self.params_initialized:
            raise MXNetError(f"Call init_params() or set_params() before {action}.")
        return group

    # Binding

    def bind(
        self,
        data_shapes: Sequence[Any],
        label_shapes: Descriptions = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: "Module | None" = None,
        grad_req: GradRequests = "write",
        *,
        memory_budget: int | str | None = None,
    ) -> None:
        """Allocate arrays for inputs given as `(name, shape)` pairs or DataDescs.

        `force_rebind` keeps the parameters' values. With `shared_module`, the two use the very same parameters.
        `memory_budget` holds for each context, as in `Symbol.bind`.
        """
        if self.binded and not force_rebind:
            self.logger.warning("The module is already bound, so bind() does nothing; pass force_rebind=True.")
            return
        shared = None if shared_module is None else shared_module._ready("sharing a module")
        self._memory_budget = memory_budget
        self._bind(data_shapes, label_shapes, for_training, inputs_need_grad, shared, grad_req)
        if shared_module is not None and shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _bind(
        self,
        data_shapes: Sequence[Any],
        label_shapes: Descriptions,
        for_training: bool,
        inputs_need_grad: bool,
        shared: ExecutorGroup | None,
        grad_req: GradRequests,
    ) -> None:
        if inputs_need_grad and not for_training:
            raise BadValueError("inputs_need_grad=True needs for_training=True.")
        data, labels = checked_inputs(
            data_shapes, label_shapes, self._data_names, self._needed_labels if for_training else []
        )
        learning = set(self._param_names).difference(self._fixed_param_names)
        learning.update(self._data_names if inputs_need_grad else ())
        requests = grad_requests(self._arguments, learning, grad_req if for_training else "null")
        names = self._param_names, self._state_names
        group = ExecutorGroup(
            self._symbol, self._devices, data + labels, *names, requests, shared, self._arena, self._memory_budget
        )
        if self._monitor is not None:
            group.install_monitor(self._monitor)
        if shared is not None:
            if own := [name for name in group.params if name not in shared.params and not is_label(name)]:
                raise BadValueError(f"shared_module lacks the parameters {own}, so they would have no values.")
            self.params_initialized = True
        elif self.params_initialized:
            previous = (
                self._loaded if self._exec_group is None else (self._exec_group.params, self._exec_group.mean_aux())
            )
            fill_params(group, self._symbol, None, *previous, allow_missing=False)
        self._exec_group, self._step, self._loaded = group, None, ({}, {})
        self._data_shapes, self._label_shapes = data, labels or None
        expects_labels = for_training and self._needed_labels
        self._label_slots = labels or [DataDesc(name, ()) for name in self._label_names if expects_labels]
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def reshape(self, data_shapes: Sequence[Any], label_shapes: Descriptions = None) -> None:
        """Change the input shapes and keep the parameters. `forward` does this by itself when a batch differs."""
        group = self._bound("reshape")
        needed = self._needed_labels if self.for_training else []
        data, labels = checked_inputs(data_shapes, label_shapes, self._data_names, needed)
        group.reshape(data + labels)
        self._label_slots = labels or self._label_slots
        self._data_shapes, self._label_shapes = data, labels or None

    # Parameters

    def init_params(
        self,
        initializer: Initializer = DEFAULT_INITIALIZER,
        arg_params: Params = None,
        aux_params: Params = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy parameters from `arg_params` and `aux_params`, and fill those not given with `initializer`.

        A dict that is given must be complete unless `allow_missing` is set. Names that the symbol lacks draw a warning
        unless `allow_extra` is set.
        """
        if self.params_initialized and not force_init:
            warnings.warn("The parameters are already set and stay as they are; pass force_init=True.", stacklevel=2)
            return
        group = self._bound("setting parameters")
        known = {*self._arguments, *group.aux}
        extra = [name for given in (arg_params, aux_params) for name in given or () if name not in known]
        if extra and not allow_extra:
            message = f"The symbol has no parameters named {extra}; drop them, or call set_params with allow_extra."
            if allow_missing and initializer is None:  # Misspelt names would make this call do nothing.
                raise BadValueError(message)
            self.logger.warning(message)
        fill_params(group, self._symbol, initializer, arg_params, aux_params, allow_missing)
        self.params_initialized = True
        if initializer is not None and self._workers.size > 1:
            share_params(group)

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """Copies of the arguments and of the auxiliary states, by name, in their declared storage types."""
        if self._exec_group is None and self.params_initialized:
            args, aux = self._loaded
        else:
            group = self._ready("get_params")
            args, aux = group.params, group.mean_aux()
        stypes = declared_stypes(self._symbol._network)
        copies = {name: array.tostype(stypes.get(name, "default")) for name, array in args.items()}
        return copies, {name: array.copy() for name, array in aux.items()}

    @property
    def _arg_params(self) -> dict[str, NDArray]:
        """Scripts know the arrays themselves by this name and the next."""
        return self._loaded[0] if self._exec_group is None else self._exec_group.params

    @property
    def _aux_params(self) -> dict[str, NDArray]:
        return self._loaded[1] if self._exec_group is None else self._exec_group.aux

    def _preload(self, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
        self._loaded, self.params_initialized = (dict(arg_params), dict(aux_params)), True

    def _end_epoch(self) -> None:
        if self._exec_group is not None and len(self._context) > 1:
            self._exec_group.spread_aux(self._exec_group.mean_aux())

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`. Unmerged, each is a list with one array for each context."""
        executors = self._ready("get_states").execs
        states = [[executor.arg_dict[name] for executor in executors] for name in self._state_names]
        return [merged(parts, 0) for parts in states] if merge_multi_context else states

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Copy `states`, in either form of `get_states`, or fill all states with `value`."""
        fill_states(self._ready("set_states"), self._state_names, states, value)

    def install_monitor(self, mon: Any) -> None:
        """Have a `mx.mon.Monitor` watch this module, at every input shape."""
        if mon is not self._monitor:
            self._bound("install_monitor").install_monitor(mon)
        self._monitor = mon

    # Training

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: str | optimizers.Optimizer = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer. One given by name divides gradients by the batch size and spares biases from decay.

        With the kvstore "dist_sync", that is the batch size of all workers together, and all take rank 0's parameters.
        """
        group = self._ready("init_optimizer")
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The module keeps the optimizer that it has; pass force_init=True to init_optimizer.")
            return
        store = store_for(kvstore)
        self._workers = world() if store.num_workers > 1 else World()
        batch_size = sum(self._workers.gather("init_optimizer", self._batch_size()))
        optimizer = optimizer_for(optimizer, optimizer_params, self._symbol, self._param_names, batch_size)
        updater = optimizers.Updater(optimizer)
        if self._read_states is not None:
            self._read_states(updater)
        self._read_states = None
        if self._workers.size > 1:
            self._workers.begin_training()
            share_params(group)
        self._use(updater)
        store._share(group.params, updater)

    def _batch_size(self) -> int:
        for desc in self._data_shapes:
            if (axis := batch_axis(desc)) >= 0:
                return desc.shape[axis]
        raise BadValueError(f"No layout of {self._data_shapes} has an 'N', so the batch size is unknown.")

    def borrow_optimizer(self, shared_module: "Module") -> None:
        """Use another module's optimizer and states."""
        self._use(shared_module._optimizing("borrow_optimizer"))
        self._workers = shared_module._workers

    def _use(self, updater: optimizers.Updater) -> None:
        self._updater, self._optimizer, self._step = updater, updater.optimizer, None
        self.optimizer_initialized = True
        updater._scale_loss(self._loss_scaler or updater._loss_scaler)

    def _scale_loss(self, scaler: LossScaler) -> None:
        self._loss_scaler = scaler
        if self._updater is not None:
            self._updater._scale_loss(scaler)

    def _optimizing(self, action: str) -> optimizers.Updater:
        if self._updater is None:
            raise MXNetError(f"Call init_optimizer() before {action}.")
        return self._updater

    def forward(self, data_batch: DataBatch | list[DataBatch], is_train: bool | None = None) -> None:
        """Copy the batch in and compute the outputs. `is_train` defaults to the `for_training` of `bind`."""
        group = self._ready("forward")
        if isinstance(data_batch, list):
            data_batch = joined(data_batch, self._data_shapes, self._label_slots)
        data = data_batch.data or ()
        labels = (getattr(data_batch, "label", None) or ())[: len(self._label_slots)]
        arrays = [*data, *labels]
        shapes = [array.shape for array in arrays]
        if len(data) != len(self._data_shapes) or shapes != group.input_shapes[: len(shapes)]:
            self.reshape(*resized(data, labels, self._data_shapes, self._label_slots))
        if self._updater is not None and (scaler := self._updater._loss_scaler):
            for executor in group.execs:
                executor._scale_loss(scaler.loss_scale)
        group.forward(arrays, self.for_training if is_train is None else is_train)

    def _training(self, action: str) -> ExecutorGroup:
        group = self._ready(action)
        if not self.for_training:
            raise MXNetError(f"{action} needs a module bound with for_training=True; bind it with force_rebind=True.")
        return group

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute gradients for the last `forward`. Outputs that are not losses need their `out_grads`."""
        group = self._training("backward")
        if self._needed_labels and self._label_shapes is None:
            raise BadValueError(f"The batch had no labels, but training needs {self._needed_labels}.")
        group.backward(out_grads, self._output_axes)

    def update(self) -> None:
        """Apply the optimizer to every parameter that has a gradient, which is first summed over any workers."""
        if self._step is None:
            bind = bind_shared_step if self._workers.size > 1 else bind_step
            self._step = bind(self._training("update"), self._optimizing("update"))
        self._step()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the last `forward`, which the next one overwrites. Unmerged, each is a list by context."""
        self._ready("get_outputs")
        return self._outputs(merge_multi_context)

    def _outputs(self, merge: bool) -> list[Any]:
        executors = self._bound("get_outputs").execs
        if merge and len(executors) == 1:
            return list(executors[0].outputs)
        outputs = [list(parts) for parts in zip(*(executor.outputs for executor in executors), strict=True)]
        return list(map(merged, outputs, self._output_axes)) if merge else outputs

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data from the last `backward`, in the order of `data_names`."""
        executors = self._ready("get_input_grads").execs
        if not self.inputs_need_grad:
            raise MXNetError("get_input_grads needs a module bound with inputs_need_grad=True.")
        grads = [[executor.grad_dict[name] for executor in executors] for name in self._data_names]
        axes = {desc.name: batch_axis(desc) for desc in self._data_shapes}
        return list(map(merged, grads, map(axes.__getitem__, self._data_names))) if merge_multi_context else grads

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Add the last outputs to a metric. With `pre_sliced`, `labels` has one list of arrays for each context."""
        group, slots = self._ready("update_metric"), self._label_slots
        for position, (executor, part) in enumerate(zip(group.execs, group.slices, strict=True)):
            own = labels[position] if pre_sliced else [labels] if isinstance(labels, NDArray) else labels or ()
            if part.stop is not None and not pre_sliced:
                axes = [*map(batch_axis, slots), *[0] * len(own)]
                own = [part_of(label, axis, part) for label, axis in zip(own, axes, strict=False)]
            names = [desc.name for desc in slots] or list(self._label_names)
            names += [f"label{number}" for number in range(len(names), len(own))]
            outputs = dict(zip(self._output_names, executor.outputs, strict=True))
            eval_metric.update_dict(dict(zip(names, own, strict=False)), outputs)

    # Files

    @staticmethod
    def load(
        prefix: str | os.PathLike[str], epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> "Module":
        """Build a module from a checkpoint; `kwargs` go to the constructor. States are read by `init_optimizer`."""
        symbol, args, aux = model.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._preload(args, aux)
        if load_optimizer_states:
            path = model._epoch_path(prefix, epoch, "states")
            module._read_states = lambda updater: updater._restore(Path(path).read_bytes(), path)
        return module

    def _resume(self, params: Path, states: Path) -> None:
        """Read both files now, whether or not `bind` and `init_optimizer` are yet to come."""
        (self.set_params if self.binded else self._preload)(*model._load_tagged(params))
        if self.optimizer_initialized:
            self.load_optimizer_states(states)
        else:
            contents = states.read_bytes()
            self._read_states = lambda updater: updater._restore(contents, "the checkpoint's optimizer states")

    def save_checkpoint(
        self,
        prefix: str | os.PathLike[str],
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Write `PREFIX-symbol.json`, `PREFIX-EPOCH.params` and, if asked, `PREFIX-EPOCH.states`: on rank 0 alone."""
        if save_optimizer_states and writes_checkpoints():  # First, since resuming looks for the parameters.
            self.save_optimizer_states(model._epoch_path(prefix, epoch, "states"))
        model.save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)

    def save_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Write the optimizer's states and its counts of updates, but not its settings."""
        contents = self._optimizing("saving optimizer states").get_states()
        with write_atomically(fname) as stream:
            stream.write(contents)

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Read what `save_optimizer_states` wrote for the same model and kind of optimizer."""
        updater = self._optimizing("loading optimizer states")
        updater._restore(Path(fname).read_bytes(), os.fspath(fname))
        self._optimizer = updater.optimizer
