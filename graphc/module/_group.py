"""A symbol's arrays, and its executors: one for each context, at each of the input shapes seen lately."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc._network.binding import declared_stypes, sparse_gradients
from graphc._network.bound import SharedArena
from graphc._network.splitting import variable_places
from graphc._program import BoundProgram
from graphc.context import Context, _device_of, _usable
from graphc.executor import Executor
from graphc.io import DataDesc
from graphc.kvstore._buckets import GradientSum
from graphc.module._summing import bind_sum
from graphc.ndarray import NDArray
from graphc.symbol import Symbol
from graphc_runtime.forking import cached_property

# Training, its last short batch, validation and its last short batch can alternate without binding again.
_SHAPES_KEPT = 4


def describe(inputs: Sequence[Any]) -> list[DataDesc]:
    """Turn `(name, shape)` pairs and DataDescs into DataDescs whose shapes are tuples."""
    described = []
    for entry in inputs:
        if not (isinstance(entry, tuple | list) and len(entry) >= 2 and isinstance(entry[0], str)):
            raise TypeError(f"Expected a list of (name, shape) pairs or DataDescs, but got {inputs!r}.")
        rest = (entry.dtype, entry.layout) if isinstance(entry, DataDesc) else entry[2:]
        described.append(DataDesc(entry[0], tuple(entry[1]), *rest))
    return described


def is_label(name: str) -> bool:
    """Scripts bind a classifier for inference with `label_names=None`, which leaves its label among the parameters."""
    return name.endswith("label")


class Devices(NamedTuple):
    """Contexts, with the share of a batch that each takes, and where each puts the graph's groups."""

    contexts: Sequence[Context]
    loads: Sequence[float]
    groups: Sequence[Mapping[str, Context]]

    def slices(self, inputs: Sequence[DataDesc]) -> list[slice]:
        if len(self.contexts) == 1:
            return [slice(None)]
        sizes = {desc.shape[axis] for desc in inputs if (axis := batch_axis(desc)) >= 0}
        if len(sizes) != 1:
            raise BadValueError(f"To be split among contexts, the inputs need one batch size, but they are {inputs}.")
        size = sizes.pop()
        ends = accumulate(round(size * load / sum(self.loads)) for load in self.loads[:-1])
        parts = [slice(*pair) for pair in pairwise([0, *(min(end, size) for end in ends), size])]
        if any(part.start == part.stop for part in parts):
            raise BadValueError(f"A batch of {size} leaves one of {len(parts)} contexts nothing; use fewer contexts.")
        return parts


def groups_by_context(group2ctxs: Any, count: int) -> list[Mapping[str, Context]]:
    """From a dict for each context, or one whose values are a context for all or a list with one for each."""

    def for_each(given: Any) -> list[Any]:
        listed = list(given) if isinstance(given, Sequence) else [given]
        if len(listed) not in (1, count):
            raise BadValueError(f"group2ctxs needs one entry, or one for each of {count} contexts, but has {given}.")
        return listed * (count // len(listed))

    dicts = enumerate(for_each(group2ctxs or {}))
    return [{name: _usable(for_each(placed)[i]) for name, placed in groups.items()} for i, groups in dicts]


def batch_axis(desc: DataDesc) -> int:
    return DataDesc.get_batch_axis(desc.layout)


def part_of(array: NDArray, axis: int, part: slice) -> NDArray:
    return array if axis < 0 or part.stop is None else array[(*[slice(None)] * axis, part) if axis else part]


def _share_of(desc: DataDesc, part: slice) -> DataDesc:
    if part.stop is None or (axis := batch_axis(desc)) < 0:
        return desc
    shape = *desc.shape[:axis], part.stop - part.start, *desc.shape[axis + 1 :]
    return DataDesc(desc.name, shape, desc.dtype, desc.layout)


class ExecutorGroup:
    """Every executor shares `params`, which are on the first context; another GPU keeps copies that follow them.

    Executors on the first's device sum their gradients into `grads` as they go. Those of the others are added after.
    Each context has its own auxiliary states, as in MXNet, whose scripts also know `execs` and the `_arrays` lists.
    """

    def __init__(
        self,
        symbol: Symbol,
        devices: Devices,
        inputs: Sequence[DataDesc],
        param_names: Sequence[str],
        state_names: Sequence[str],
        grad_req: Mapping[str, str],
        shared: "ExecutorGroup | None",
        arena: SharedArena,
        memory_budget: int | str | None,
    ) -> None:
        self._arguments, self._devices, self._arena = frozenset(symbol.list_arguments()), devices, arena
        self.param_names, self.aux_names = list(param_names), symbol.list_auxiliary_states()
        self.params: dict[str, NDArray] = {}
        self.grads: dict[str, NDArray] = {}
        self._monitor: Any = None
        self._first: list[Executor] = []
        self._home = _device_of(devices.contexts[0])
        self._grads_elsewhere: list[dict[str, NDArray]] = []
        for position, (ctx, part) in enumerate(zip(devices.contexts, devices.slices(inputs), strict=True)):
            places = variable_places(symbol._network, ctx, groups := devices.groups[position])
            args, aux = _allocate(symbol, places, [_share_of(d, part) for d in inputs if d.name in self._arguments])
            grads, is_home = _allocate_grads(symbol, args, grad_req), _device_of(ctx) == self._home
            if shared is not None:
                twin = shared._first[min(position, len(shared._first) - 1)]
                for own, theirs in (
                    (args, shared.params),
                    (aux, twin.aux_dict),
                    (grads, shared.grads if is_home else {}),
                ):
                    _adopt(own, theirs)
                for name in (name for name in state_names if name in twin.arg_dict):
                    args[name] = twin.arg_dict[name] if twin.arg_dict[name].shape == args[name].shape else args[name]
            learned = {name: args[name] for name in param_names if name in grads or not is_label(name)}
            if not position:
                self.params = {name: args[name] for name in param_names}
                self.grads = {name: grads[name] for name in param_names if name in grads}
            _adopt(args, {name: self.params[name] for name in learned})
            if is_home:
                grads |= self.grads
            else:
                self._grads_elsewhere.append(grads)
            requests = {**grad_req, **dict.fromkeys(self.grads if position else (), "add" if is_home else "write")}
            self._first.append(
                symbol.bind(ctx, args, grads or None, requests, aux, groups, memory_budget=memory_budget)
            )
        self.aux: dict[str, NDArray] = dict(self._first[0].aux_dict)
        self._executors = {tuple(inputs): self._adopted(self._first)}
        self.reshape(inputs)
        self._lender = shared if shared is not None and self.grads.keys() <= shared.grads.keys() else None
        self.sums: GradientSum | None = None

    @property
    def root(self) -> "ExecutorGroup":
        """The group that owns these gradients, and perhaps more."""
        return self if self._lender is None else self._lender.root

    def _adopted(self, executors: list[Executor]) -> list[Executor]:
        if len(executors) == 1:  # Several all keep their values from forward to backward.
            executors[0]._share_arena(self._arena)
        for executor in executors if self._monitor is not None else ():
            self._monitor.install(executor)
        return executors

    def install_monitor(self, monitor: Any) -> None:
        self._monitor = monitor
        for executors in self._executors.values():
            for executor in executors:
                monitor.install(executor)

    def reshape(self, inputs: Sequence[DataDesc]) -> None:
        """Switch to executors for these shapes. Inputs that are left out follow from the others."""
        key, slices = tuple(inputs), self._devices.slices(inputs)
        if key in self._executors:
            self.execs = self._executors.pop(key)
        else:
            pairs = zip(self._first, slices, strict=True)
            self.execs = self._adopted([self._reshaped(first, inputs, part) for first, part in pairs])
        self._executors[key], self.slices = self.execs, slices
        if len(self._executors) > _SHAPES_KEPT:
            del self._executors[next(iter(self._executors))]
        self.input_shapes, self.axes = [desc.shape for desc in inputs], [batch_axis(desc) for desc in inputs]
        self._targets = [[executor.arg_dict.get(desc.name) for desc in inputs] for executor in self.execs]

    def _reshaped(self, first: Executor, inputs: Sequence[DataDesc], part: slice) -> Executor:
        shapes = {desc.name: _share_of(desc, part).shape for desc in inputs if desc.name in self._arguments}
        executor = first.reshape(partial_shaping=True, allow_up_sizing=True, **shapes)
        arrays = {**executor.arg_dict, **executor.aux_dict}
        for name, array in {**self.params, **self.aux}.items():
            if arrays[name].shape != array.shape and (name in self.grads or not is_label(name)):
                raise BadValueError(
                    f"The input shapes {shapes} would change the parameter {name!r} from {array.shape} to "
                    f"{arrays[name].shape}. Resize the data, or use a network that pools globally."
                )
        return executor

    def forward(self, arrays: Sequence[NDArray], is_train: bool) -> None:
        """Copy the leading inputs in, and run. A label that only a metric reads has no place in the graph."""
        for targets, part in zip(self._targets, self.slices, strict=False):
            for target, array, axis in zip(targets, arrays, self.axes, strict=False):
                if target is not None:
                    _copy(array if part.stop is None else part_of(array, axis, part), target)
        if self._grads_elsewhere:
            self._send_params()
        for executor in self.execs:
            executor.forward(is_train)

    def _send_params(self) -> None:
        """Before any GPU has its pass queued, so that all work at once."""
        from graphc._devices import prefetch

        for device in map(_device_of, self._devices.contexts):
            if device is not None and device != self._home:
                prefetch((array._tensor for array in self.params.values()), device)

    @cached_property
    def _sum(self) -> BoundProgram:
        return bind_sum(self.grads, self._grads_elsewhere, self._home)

    def backward(self, out_grads: Any, axes: Sequence[int]) -> None:
        if out_grads is None or len(self.execs) == 1:
            for executor in self.execs:
                executor.backward(out_grads)
        else:
            heads = list(zip(out_grads if isinstance(out_grads, list | tuple) else [out_grads], axes, strict=False))
            for executor, part in zip(self.execs, self.slices, strict=True):
                executor.backward([None if grad is None else part_of(grad, axis, part) for grad, axis in heads])
        if self._grads_elsewhere and self.grads:
            self._sum.run("add")

    def mean_aux(self) -> dict[str, NDArray]:
        """Copies of the auxiliary states, averaged over the contexts."""
        if len(self.execs) == 1:
            return {name: array.copy() for name, array in self.aux.items()}
        means = (np.mean([array.asnumpy() for array in arrays], axis=0) for arrays in self.aux_arrays)
        return {name: nd.array(x, dtype=self.aux[name].dtype) for name, x in zip(self.aux_names, means, strict=True)}

    def spread_aux(self, values: Mapping[str, NDArray]) -> None:
        """Give every context these auxiliary states."""
        for executor in self._first if len(self._first) > 1 else ():
            for name, value in values.items():
                executor.aux_dict[name][:] = value

    @property
    def param_arrays(self) -> list[list[NDArray]]:
        return [[self.params[name]] for name in self.param_names]

    @property
    def grad_arrays(self) -> list[list[NDArray | None]]:
        return [[self.grads.get(name)] for name in self.param_names]

    @property
    def aux_arrays(self) -> list[list[NDArray]]:
        return [[executor.aux_dict[name] for executor in self.execs] for name in self.aux_names]


def merged(parts: Sequence[NDArray], axis: int) -> NDArray:
    """One array from those of the contexts. With no batch axis, they are all alike."""
    return parts[0] if len(parts) == 1 or axis < 0 else nd.concatenate(parts, axis)


def _copy(source: Any, target: NDArray) -> None:
    if (
        type(source) is type(target) is NDArray
        and source._tensor.dtype == target._tensor.dtype
        and source.shape == target.shape
    ):
        target._tensor.assign(source._tensor)
    else:
        target[:] = source


def _allocate(
    symbol: Symbol, places: Mapping[str, Context], inputs: Sequence[DataDesc]
) -> tuple[dict[str, NDArray], ...]:
    names = symbol.list_arguments(), symbol.list_auxiliary_states()
    given = dict(inputs)
    arg_shapes, _, aux_shapes = symbol.infer_shape_partial(**given)
    unknown = [name for name, shape in zip(names[0], arg_shapes, strict=True) if not shape or 0 in shape]
    if unknown:
        raise BadValueError(
            f"The shapes of {unknown} do not follow from the inputs {given}. List each input in data_names or "
            "label_names and give its shape, or declare the variable with shape=."
        )
    # Iterators and bare shapes say float32 by default, which must not override the type of an imported input.
    imported = {name for name, attrs in symbol.attr_dict().items() if "__dims__" in attrs}
    dtypes = {desc.name: desc.dtype for desc in inputs if desc.name not in imported or desc.dtype != np.float32}
    arg_types, _, aux_types = symbol.infer_type_partial(**dtypes)
    groups = zip(names, (arg_shapes, aux_shapes), (arg_types, aux_types), strict=True)
    # A row-sparse parameter is kept dense: lookups and lazy updates then touch only their rows.
    csr = {name for name, stype in declared_stypes(symbol._network).items() if stype == "csr" and name in given}
    return tuple(
        {
            name: nd.zeros(shape, places[name], dtype or np.float32, stype="csr" if name in csr else None)
            for name, shape, dtype in zip(*group, strict=True)
        }
        for group in groups
    )


def _allocate_grads(symbol: Symbol, args: Mapping[str, NDArray], grad_req: Mapping[str, str]) -> dict[str, NDArray]:
    wanted = {name: array for name, array in args.items() if grad_req[name] != "null"}
    sparse = sparse_gradients(symbol._network, args, wanted)
    return sparse | {name: nd.zeros(x.shape, x.context, x.dtype) for name, x in wanted.items() if name not in sparse}


def _adopt(own: dict[str, NDArray], theirs: Mapping[str, NDArray]) -> None:
    for name in own.keys() & theirs.keys():
        if (own[name].shape, own[name].dtype) == (theirs[name].shape, theirs[name].dtype):
            own[name] = theirs[name]
        elif not is_label(name):
            mine, other = (f"{np.dtype(array.dtype)} {array.shape}" for array in (own[name], theirs[name]))
            raise BadValueError(f"Cannot share {name!r}: it is {mine} here, but {other} in shared_module.")
