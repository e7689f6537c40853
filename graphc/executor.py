"""A symbol bound to arrays, which runs forward and backward."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphc import _seeds
from graphc._exceptions import BadValueError
from graphc._network import arrays, inference
from graphc._network.groups import ArrayDict
from graphc._network.lowering import Task, count_key, family_for, gradient_key, head_key, output_key, variable_key
from graphc._network.network import Network
from graphc._ops import RANDOM_KEY, sized
from graphc._ops.slots import from_mxnet
from graphc._program import Instance, instantiate
from graphc.base import MXNetError
from graphc.context import Context
from graphc.ndarray import NDArray
from graphc_runtime import Tensor

__all__ = ["Executor"]


class _Runner(NamedTuple):
    instance: Instance
    is_random: bool
    heads: dict[int, Tensor]
    """Where the head gradients that it reads go, by the output's position."""
    source: Network
    """The network that its Program was made from, which has this one's structure but may have other names."""

    def describe(self, network: Network) -> str:
        pairs = zip(self.source.steps, network.steps, strict=True)
        return self.instance.describe({theirs.node.name: ours.node.name for theirs, ours in pairs})


class Executor:
    """What `Symbol.bind` and `Symbol.simple_bind` return. It is not to be run from two threads at once.

    It shares its arrays with whoever gave them, and sees what is written to them. Binding checks every shape and dtype;
    code is compiled when a pass first runs.
    """

    def __init__(
        self,
        network: Network,
        ctx: Context,
        args: Mapping[str, NDArray],
        grads: Mapping[str, NDArray],
        requests: Mapping[str, str],
        aux: Mapping[str, NDArray],
    ) -> None:
        memory = {name: array._tensor.array for name, array in {**args, **aux}.items()}
        self._network, self._ctx = network, ctx
        self._dtypes = {name: array.dtype for name, array in memory.items()}
        self._shapes = {name: array.shape for name, array in memory.items()}
        self._all_types = inference.infer_types(network, self._dtypes)
        self._all_shapes = arrays.decided_shapes(network, inference.infer_shapes(network, self._shapes))
        for name, grad in grads.items():
            arrays.check_like(f"The gradient array of {name!r}", grad, self._shapes[name], self._dtypes[name])
        arrays.warn_of_tied_parameters(network)

        self._requests = tuple((name, requests[name]) for name in args if name in requests and name in grads)
        self._runners: dict[str, _Runner] = {}
        self._arg_dict = ArrayDict("arg_dict", network.arguments, args, self._runners.clear)
        self._grad_dict = ArrayDict("grad_dict", network.arguments, grads, self._runners.clear)
        self._aux_dict = ArrayDict("aux_dict", network.auxiliary_states, aux, self._runners.clear)
        self._arg_arrays = self._arg_dict.as_list()
        self._grad_arrays = self._grad_dict.as_list()
        self._aux_arrays = self._aux_dict.as_list()
        self._outputs = self._allocate(network.outputs)
        self._output_list = list(self._outputs)
        self._key = Tensor.zeros((2,), np.int64)
        self._last_pass: tuple[str, _Runner] | None = None
        self._monitor: _Monitor | None = None
        self._host_state: dict[Any, Any] = {}  # A CustomOp is one instance in all of this executor's passes.
        self._counts: list[int] = []
        self._count = arrays.zeros((), np.dtype(np.int64), ctx)
        self._retired: list[_Runner] = []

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
            if stray := kwargs.keys() - self._arg_dict.keys():
                raise TypeError(arrays.unknown_name(min(stray), "argument", self._network.arguments))
            _copy([(name, source, self._arg_dict[name]._tensor) for name, source in kwargs.items()])
        mode = "training" if is_train else "inference"
        if counted := self._network.counted:
            self._draw_key()
            self._recount(mode)
        runner = self._runners.get(mode) or self._prepare(mode)
        if runner.is_random and not counted:
            self._draw_key()
        if self._monitor is not None:
            self._watch(self._monitor, mode)
        runner.instance.run("forward")
        self._last_pass = mode, runner
        return self._output_list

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
        if runner.heads or out_grads is not None:
            self._load_heads(runner.heads, out_grads)
        runner.instance.run("backward")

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
                    copies.append((name, source, bound[name]._tensor))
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
        given = {name: from_mxnet(inference.checked_shape(name, shape)) for name, shape in kwargs.items()}
        shapes = arrays.decided_shapes(network, inference.infer_shapes_near(network, given, self._shapes))

        def resized(name: str, array: NDArray) -> NDArray:
            shape, dtype = shapes[network.variables[name]], self._dtypes[name]
            change = f"reshape would change {name!r} from {array.shape} to {shape}"
            if shape != array.shape and name not in kwargs and not partial_shaping:
                raise MXNetError(f"{change}. If that is meant, name it too or pass partial_shaping=True.")
            view = arrays.leading_view(array, shape, dtype)
            if view is None and not allow_up_sizing:
                raise MXNetError(f"{change}, which needs new memory; pass allow_up_sizing=True.")
            return arrays.zeros(shape, dtype, self._ctx) if view is None else view

        args, grads, aux = (
            {name: resized(name, array) for name, array in group.items() if array is not None}
            for group in (self._arg_dict, self._grad_dict, self._aux_dict)
        )
        return Executor(network, self._ctx, args, grads, dict(self._requests), aux)

    def set_monitor_callback(self, callback: Callable[[str, NDArray], object], monitor_all: bool = False) -> None:
        """Have each forward pass call `callback(name, array)` for every operator's outputs.

        `monitor_all` adds their inputs. Fusion removes such tensors, so a second pass makes them, in reused arrays.
        """
        watched = [
            (f"{node.name}_{slot}", tensor)
            for node, operator, tensors in self._network.steps
            for slot, tensor in list(zip(operator.slots, tensors, strict=True))[
                0 if monitor_all else len(node.inputs) :
            ]
        ]
        tensors = tuple(tensor for _, tensor in watched)
        self._monitor = _Monitor(callback, [name for name, _ in watched], tensors, self._allocate(tensors))
        for mode in ("training", "inference"):
            self._runners.pop(f"watched {mode}", None)

    def debug_str(self) -> str:
        """The fused kernels and the arena of each pass that has run, or else of the one that `grad_req` implies."""
        if not self._runners:
            self._recount(mode := "training" if self._requests else "inference")
            self._prepare(mode)
        return "\n\n".join(f"== {mode} ==\n{runner.describe(self._network)}" for mode, runner in self._runners.items())

    def _allocate(self, tensors: Sequence[int]) -> list[NDArray]:
        return [arrays.zeros(self._all_shapes[t], np.dtype(self._all_types[t]), self._ctx) for t in tensors]

    def _draw_key(self) -> None:
        self._key.array[...] = _seeds.next_key()
        self._key.touch()

    def _recount(self, mode: str) -> None:
        """Find each size that depends on data, by running what it depends on, and fit the outputs to them."""
        network, valid = self._network, set[str]()
        for position in range(len(network.counted)):
            valid |= {f"count {position} in training", f"count {position} in inference"}
            if (name := f"count {position} in {mode}") not in self._runners:
                self._runners[name] = self._instantiate(Task(mode == "training", counts=position), [self._count])
            self._runners[name].instance.run("forward")
            counts = [*self._counts[:position], int(self._count)]
            if counts != self._counts[: position + 1]:
                # They are kept until their successors exist, which then take over their prepared weights.
                stale = [self._runners.pop(key) for key in list(self._runners) if key not in valid]
                self._retired = stale or self._retired
                self._all_shapes = arrays.decided_shapes(network, inference.infer_shapes(network, self._shapes, counts))
                self._counts = counts
        watched = [(self._monitor.arrays, self._monitor.tensors)] if self._monitor else []
        for group, tensors in (self._outputs, network.outputs), *watched:
            for position, tensor in enumerate(tensors):
                if group[position].shape != self._all_shapes[tensor]:
                    (group[position],) = self._allocate([tensor])
        self._output_list[:] = self._outputs

    def _prepare(self, mode: str) -> _Runner:
        outputs = tuple(self._network.outputs)
        task = {
            "inference": Task(is_train=False, results=outputs, updates_states=True),
            "training": Task(is_train=True, results=outputs, updates_states=True, requests=self._requests),
            "inference gradients": Task(is_train=False, requests=self._requests),
        }[mode]
        self._runners[mode] = self._instantiate(task, self._outputs)
        return self._runners[mode]

    def _instantiate(self, task: Task, results: Sequence[NDArray]) -> _Runner:
        network = self._network
        shapes = {variable_key(name): shape for name, shape in self._shapes.items()}
        counts = {count_key(i): sized.carrier(count) for i, count in enumerate(self._counts[: task.counts])}
        shapes |= {key: carrier.array.shape for key, carrier in counts.items()}
        family, source = family_for(network, self._dtypes, task)
        program = family.program_for(shapes)
        written = {output_key(position): array._tensor for position, array in enumerate(results)}
        written |= {gradient_key(name): self._grad_dict[name]._tensor for name, _ in task.requests}
        tensors = {variable_key(name): array._tensor for name, array in (self._arg_dict | self._aux_dict).items()}
        tensors |= written
        arrays.check_disjoint(tensors, {*written, *program.destinations.get("forward", ())})
        heads = {
            position: Tensor.zeros(output.shape, output.dtype)
            for position, output in enumerate(self._outputs)
            if head_key(position) in program.inputs
        }
        tensors |= {head_key(position): head for position, head in heads.items()} | {RANDOM_KEY: self._key}
        instance = instantiate(program, tensors | counts, self._host_state)
        return _Runner(instance, RANDOM_KEY in program.inputs, heads, source)

    def _load_heads(self, heads: Mapping[int, Tensor], out_grads: Any) -> None:
        entries = self._network.heads
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(entry.name) for entry in entries]
        elif not isinstance(out_grads, list | tuple):
            out_grads = [out_grads]
        if len(out_grads) > len(entries):
            raise BadValueError(f"backward got {len(out_grads)} head gradients for {len(entries)} outputs.")
        copies = []
        for position, head in heads.items():
            name = entries[position].name
            if position >= len(out_grads) or out_grads[position] is None:
                raise MXNetError(
                    f"backward needs the gradient of the output {name!r}, which is no loss. Pass it in out_grads, "
                    "or wrap that output in MakeLoss or BlockGrad."
                )
            copies.append((f"the gradient of {name}", out_grads[position], head))
        _copy(copies)

    def _watch(self, monitor: "_Monitor", mode: str) -> None:
        """Run before the real pass, with its random key, and leave the auxiliary states to it."""
        if (key := f"watched {mode}") not in self._runners:
            self._runners[key] = self._instantiate(Task(mode == "training", monitor.tensors), monitor.arrays)
        self._runners[key].instance.run("forward")
        for name, array in zip(monitor.names, monitor.arrays, strict=True):
            monitor.callback(name, array)


class _Monitor(NamedTuple):
    callback: Callable[[str, NDArray], object]
    names: list[str]
    tensors: tuple[int, ...]
    arrays: list[NDArray]


def _copy(copies: Sequence[tuple[str, Any, Tensor]]) -> None:
    """Copy each named source to its tensor, once all are known to fit."""
    for name, source, target in copies:
        if not isinstance(source, NDArray | np.ndarray):
            raise BadValueError(f"{name!r} must be an NDArray or a numpy array, not {type(source).__name__}.")
        if source.shape != target.array.shape:
            raise BadValueError(
                f"{name!r} is bound with shape {target.array.shape}, but was given {source.shape}. "
                "Pass an array of that shape, or get an executor for the other with reshape."
            )
    for _, source, target in copies:
        target.array[...] = source._tensor.array if isinstance(source, NDArray) else source
        target.touch()
