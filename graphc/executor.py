"""A symbol bound to arrays, which runs forward and backward."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir.value import Budget
from graphc._network import arrays, inference
from graphc._network.bound import Bound, Runner, SharedArena
from graphc._network.declarations import checked_shape
from graphc._network.groups import ArrayDict, BoundArrays
from graphc._network.lowering import LOSS_SCALE_KEY, Task, gradient_key
from graphc._network.network import Network
from graphc._network.watching import Watch
from graphc._ops.slots import from_mxnet
from graphc.base import MXNetError
from graphc.context import Context, _device_of
from graphc.ndarray import NDArray, _on_gpu, sparse
from graphc_runtime import Tensor

__all__ = ["Executor"]


class Executor:
    """What `Symbol.bind` and `Symbol.simple_bind` return. It is not to be run from two threads at once.

    It shares its arrays with whoever gave them, and sees what is written to them. Binding checks every shape and dtype;
    code is compiled when a pass first runs.
    """

    def __init__(self, network: Network, ctx: Context, given: BoundArrays, budget: Budget = None) -> None:
        self._network, self._ctx, self._budget = network, ctx, budget
        variables = {name: array._tensor for name, array in given.variables.items()}
        self._bound = bound = Bound(network, variables, _device_of(ctx))
        self._shapes, self._dtypes = bound.variable_shapes, bound.variable_dtypes
        self._runners = bound.runners
        self._hold(given, lambda name, x: bound.rebind(name, x._tensor), lambda *_: bound.runners.clear())
        self._outputs = self._allocate(network.outputs)
        self._output_list = list(self._outputs)
        self._last_pass: tuple[str, Runner] | None = None
        self._monitor: Watch | None = None
        self._arena = SharedArena()
        self._loss_scale: Tensor | None = None
        if isinstance(budget, int) and not network.may_ask:  # A budget that cannot be met is an error of binding.
            self._prepare("training" if self._requests else "inference")
            self._runners.clear()

    def _hold(
        self,
        given: BoundArrays,
        on_new_variable: Callable[[str, NDArray], None],
        on_new_grad: Callable[[str, NDArray], None],
    ) -> None:
        network, (args, grads, requests, aux) = self._network, given
        for name, grad in grads.items():
            arrays.check_like(f"The gradient array of {name!r}", grad, self._shapes[name], self._dtypes[name])
        arrays.warn_of_tied_parameters(network)
        self._requests = tuple((name, requests[name]) for name in args if name in requests and name in grads)
        self._arg_dict = ArrayDict("arg_dict", network.arguments, args, on_new_variable)
        self._grad_dict = ArrayDict("grad_dict", network.arguments, grads, on_new_grad)
        self._aux_dict = ArrayDict("aux_dict", network.auxiliary_states, aux, on_new_variable)
        self._arg_arrays = self._arg_dict.as_list()
        self._grad_arrays = self._grad_dict.as_list()
        self._aux_arrays = self._aux_dict.as_list()

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        """The arguments by name. Write to an array with `[:] =`; assigning to an entry binds another array."""
        return self._arg_dict

    @property
    def grad_dict(self) -> dict[str, NDArray]:
        """The gradient of each argument, or None where there is no array for it."""
        return self._grad_dict

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states by name."""
        return self._aux_dict

    @property
    def arg_arrays(self) -> list[NDArray]:
        """The arguments, in the order of `list_arguments`."""
        return self._arg_arrays

    @property
    def grad_arrays(self) -> list[NDArray]:
        """The entries of `grad_dict`, in the order of `list_arguments`."""
        return self._grad_arrays

    @property
    def aux_arrays(self) -> list[NDArray]:
        """The auxiliary states, in the order of `list_auxiliary_states`."""
        return self._aux_arrays

    @property
    def outputs(self) -> list[NDArray]:
        """The arrays that every forward pass overwrites. Copy what you want to keep.

        An output whose size depends on data is replaced by a new array when that size changes.
        """
        return self._output_list

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        names = [head.name for head in self._network.heads]
        if len(set(names)) < len(names):
            raise BadValueError(f"The outputs {arrays.listing(names)} have no distinct names; use `outputs`.")
        return dict(zip(names, self._outputs, strict=True))

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy `kwargs` into the arguments of those names, compute the outputs and return them.

        With `is_train`, dropout is on, and BatchNorm uses the batch's statistics and updates its auxiliary states.
        """
        if kwargs:
            self._feed(kwargs)
        mode = "training" if is_train else "inference"
        asked = self._settle(bool(is_train))
        runner = self._runners.get(mode) or self._prepare(mode)
        if runner.is_random and not asked:
            self._bound.draw_key()
        if self._monitor is not None and self._monitor.is_active():
            self._watch(self._monitor, mode)
        self._arena.owner = runner
        runner.instance.run("forward")
        self._last_pass = mode, runner
        return self._output_list

    def _feed(self, values: Mapping[str, Any]) -> None:
        if stray := values.keys() - self._arg_dict.keys():
            raise TypeError(arrays.unknown_name(min(stray), "argument", self._network.arguments))
        _copy([(name, source, self._arg_dict[name]) for name, source in values.items()])

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Compute the gradients of the last forward pass.

        `out_grads` is the gradient of each output: an array, a list, or a dict by output name. A loss head needs none.
        After an inference pass, or with `is_train=False`, the gradients are those of inference mode.
        """
        if not self._requests:
            return
        if self._last_pass is None or self._runners.get(self._last_pass[0]) is not self._last_pass[1]:
            raise MXNetError("backward needs a forward pass on the arrays now bound; call forward(is_train=True).")
        mode = "training" if is_train and self._last_pass[0] == "training" else "inference gradients"
        runner = self._runners.get(mode) or self._prepare(mode)
        if mode == "training" and self._arena.owner is not runner:
            raise MXNetError("backward needs this graph's forward pass, but another bucket or shape has run since.")
        if runner.heads or out_grads is not None:
            self._load_heads(runner.heads, out_grads)
        runner.instance.run("backward")
        self._report_gradients()

    def _report_gradients(self) -> None:
        if self._monitor is not None and self._monitor.is_active():
            for shown, name in self._monitor.gradients:
                self._monitor.callback(shown, self._grad_dict[name])

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the bound arrays, converting their dtype. If one does not fit, nothing is copied."""
        copies = []
        groups = ("argument", arg_params, self._arg_dict), ("auxiliary state", aux_params or {}, self._aux_dict)
        for what, params, bound in groups:
            for name, source in params.items():
                if name in bound:
                    copies.append((name, source, bound[name]))
                elif not allow_extra_params:
                    problem = arrays.unknown_name(name, what, list(bound))
                    raise BadValueError(f"{problem} Pass allow_extra_params=True to skip such names.")
        _copy(copies)

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> "Executor":
        """Return an executor for the input shapes in `kwargs`, which shares this one's arrays.

        An array that shrinks shares the first part of its memory. One that grows needs `allow_up_sizing`, and starts as
        zeros. `partial_shaping` lets arrays that are not named in `kwargs` change too.
        """
        network = self._network
        if stray := kwargs.keys() - network.variables.keys():
            raise BadValueError(arrays.unknown_name(min(stray), "input", network.inputs))
        given = {name: from_mxnet(checked_shape(name, shape)) for name, shape in kwargs.items()}
        found = inference.infer_shapes_near(network, given, self._shapes, self._dtypes)
        shapes = arrays.decided_shapes(network, found)

        def resized(name: str, array: NDArray) -> NDArray:
            shape, dtype = shapes[network.variables[name]], self._dtypes[name]
            change = f"reshape would change {name!r} from {array.shape} to {shape}"
            if shape != array.shape and name not in kwargs and not partial_shaping:
                raise MXNetError(f"{change}. If that is meant, name it too or pass partial_shaping=True.")
            if array.stype != "default":
                return array if shape == array.shape else sparse.zeros(array.stype, shape, array.context, dtype)
            view = arrays.leading_view(array, shape, dtype)
            if view is None and not allow_up_sizing:
                raise MXNetError(f"{change}, which needs new memory; pass allow_up_sizing=True.")
            return arrays.zeros(shape, dtype, array.context) if view is None else view

        args, grads, aux = (
            {name: resized(name, array) for name, array in group.items() if array is not None}
            for group in (self._arg_dict, self._grad_dict, self._aux_dict)
        )
        return self._bind_to(BoundArrays(args, grads, dict(self._requests), aux))

    def _bind_to(self, given: BoundArrays) -> "Executor":
        from graphc._executors.sparse import bind_on_one_device  # It builds on this module.

        return bind_on_one_device(self._network, self._ctx, given, self._budget)

    def set_monitor_callback(self, callback: Callable[[str, NDArray], object], monitor_all: bool = False) -> None:
        """Have each forward pass call `callback(name, array)` for every operator's outputs.

        `monitor_all` adds their inputs. Fusion removes such tensors, so a second pass makes them, in reused arrays.
        """
        self._watch_with(callback, monitor_all, lambda: True, bool, False)

    def _watch_with(
        self,
        callback: Callable[[str, NDArray], object],
        with_inputs: bool,
        is_active: Callable[[], bool],
        is_wanted: Callable[[str], object],
        gradients: bool,
    ) -> None:
        differentiated = dict(self._requests) if gradients else ()
        self._monitor = Watch.of(self._network, callback, with_inputs, is_active, is_wanted, differentiated)
        self._monitor.arrays[:] = self._allocate(self._monitor.tensors)
        for mode in ("training", "inference"):
            self._runners.pop(f"watched {mode}", None)

    def _share_arena(self, arena: SharedArena) -> None:
        """Call before the first pass."""
        self._arena = arena

    def _scale_loss(self, scale: float) -> None:
        """Have gradients carry this factor inside `backward`. Call before a forward pass."""
        if self._loss_scale is None:
            self._loss_scale = Tensor.zeros((), np.float32)
            self._runners.clear()
        if self._loss_scale.array != scale:
            self._loss_scale.array[...] = scale
            self._loss_scale.touch()

    def _take_outputs(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        """Write the first outputs into these arrays, and return all. Call before the first pass."""
        self._outputs[: len(arrays)] = self._output_list[: len(arrays)] = arrays
        return self._output_list

    def get_optimized_symbol(self) -> Any:
        """The bound symbol itself, since graphc optimizes below the level of symbols; `debug_str` shows how."""
        from graphc.symbol import Symbol  # It builds on this module.

        return Symbol(self._network.heads)

    def debug_str(self) -> str:
        """The fused kernels and the arena of each pass that has run, or else of the one that `grad_req` implies."""
        if not self._runners:
            self._settle(bool(self._requests))
            self._prepare("training" if self._requests else "inference")
        return "\n\n".join(f"== {mode} ==\n{runner.instance.describe()}" for mode, runner in self._runners.items())

    def _allocate(self, tensors: Sequence[int], old: Sequence[NDArray] = ()) -> list[NDArray]:
        kept = {array._tensor: array for array in old}
        memory = self._bound.allocate(tensors, list(kept))
        return [kept[tensor] if tensor in kept else NDArray(tensor, self._ctx) for tensor in memory]

    def _settle(self, is_train: bool) -> bool:
        """Find each size that depends on data, and fit the outputs to them. Returns whether there is any."""
        asked = self._bound.settle(is_train)
        if self._network.may_ask and not self._runners:
            self._outputs[:] = self._output_list[:] = self._allocate(self._network.outputs, self._outputs)
            if self._monitor is not None:
                self._monitor.arrays[:] = self._allocate(self._monitor.tensors, self._monitor.arrays)
        return asked

    def _prepare(self, mode: str) -> Runner:
        outputs = tuple(self._network.outputs)
        task = {
            "inference": Task(is_train=False, results=outputs, updates_states=True),
            "training": Task(is_train=True, results=outputs, updates_states=True, requests=self._requests),
            "inference gradients": Task(is_train=False, requests=self._requests),
        }[mode]
        if task.requests or self._budget != "auto":
            task = replace(task, budget=self._budget)
        self._runners[mode] = self._instantiate(task, self._outputs, shares=task.results is not None)
        return self._runners[mode]

    def _instantiate(self, task: Task, results: Sequence[NDArray], shares: bool = False) -> Runner:
        if shares:
            self._arena.owner = None  # The arena may grow, which loses what it holds.
        grads = {gradient_key(name): self._grad_dict[name]._tensor for name, _ in task.requests}
        if task.requests and self._loss_scale is not None:
            task, grads[LOSS_SCALE_KEY] = replace(task, scales_loss=True), self._loss_scale
        return self._bound.instantiate(
            task, [array._tensor for array in results], grads, self._arena.memory if shares else None
        )

    def _listed_heads(self, out_grads: Any) -> Sequence[Any]:
        entries = self._network.heads
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(entry.name) for entry in entries]
        elif not isinstance(out_grads, list | tuple):
            out_grads = [out_grads]
        if len(out_grads) > len(entries):
            raise BadValueError(f"backward got {len(out_grads)} head gradients for {len(entries)} outputs.")
        return list(out_grads)

    def _load_heads(self, heads: Mapping[int, Tensor], out_grads: Any) -> None:
        entries, out_grads, copies = self._network.heads, self._listed_heads(out_grads), []
        for position, head in heads.items():
            name = entries[position].name
            if position >= len(out_grads) or out_grads[position] is None:
                raise MXNetError(
                    f"backward needs the gradient of the output {name!r}, which is no loss. Pass it in out_grads, "
                    "or wrap that output in MakeLoss or BlockGrad."
                )
            copies.append((f"the gradient of {name}", out_grads[position], NDArray(head)))
        _copy(copies)

    def _watch(self, monitor: Watch, mode: str) -> None:
        """Run before the real pass, with its random key, and leave the auxiliary states to it."""
        if not monitor.tensors:
            return
        if (key := f"watched {mode}") not in self._runners:
            self._runners[key] = self._instantiate(Task(mode == "training", monitor.tensors), monitor.arrays)
        self._runners[key].instance.run("forward")
        for name, array in zip(monitor.names, monitor.arrays, strict=True):
            monitor.callback(name, array)


def _copy(copies: Sequence[tuple[str, Any, NDArray]]) -> None:
    """Copy each named source to its array, once all are known to fit."""
    for name, source, target in copies:
        if not isinstance(source, NDArray | np.ndarray):
            raise BadValueError(f"{name!r} must be an NDArray or a numpy array, not {type(source).__name__}.")
        if source.shape != target.shape:
            raise BadValueError(
                f"{name!r} is bound with shape {target.shape}, but was given {source.shape}. "
                "Pass an array of that shape, or get an executor for the other with reshape."
            )
    for _, source, target in copies:
        if target.stype != "default":
            target[:] = source
        elif target._tensor.device is not None:
            _on_gpu.spread(target._tensor, source._tensor if isinstance(source, NDArray) else source)
        else:
            target._tensor.array[...] = source._tensor.array if isinstance(source, NDArray) else source
            target._tensor.touch()
