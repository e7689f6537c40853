"""Running a library that `graphc compile` made, with numpy alone."""

from __future__ import annotations

import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_double, c_int64, c_void_p
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray as Array

from graphc_runtime import c_api
from graphc_runtime.c_api import LibraryError, SharedObject, tensors
from graphc_runtime.forking import new_lock
from graphc_runtime.outputs import NamedArrays
from graphc_runtime.tensor import address_of
from graphc_runtime.threads import thread_count

MOST_CALLS_KEPT = 1024

_Shapes = tuple[tuple[int, ...], ...]
_Call = tuple[Any, Any, list[tuple[list[int], np.dtype[Any]]]]
"""The inputs and the outputs as C takes them, and the shape and dtype of each output."""


class TensorInfo(NamedTuple):
    """In `shape`, a string names a dimension, and None is a size that follows from those."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]


class _Context(NamedTuple):
    handle: c_void_p
    largest: dict[str, int]
    calls: dict[_Shapes, _Call]
    """Kept because describing tensors to C costs a small model a tenth of its time."""


class Library:
    """What `load` returns. Call it as a `graphc.Compiled`, from any number of threads.

    `inputs`, `outputs`, and for training `labels` and `variables`, list each one's `name`, `shape` and `dtype`.
    """

    def __init__(
        self,
        path: str,
        threads: int | None,
        weights: str | None,
        target: str | None,
        seed: int | None,
        device: int | None,
    ) -> None:
        self._code = code = SharedObject(path)
        self._idle: list[_Context] = []  # The last to finish is the next to run.
        self._close = weakref.finalize(self, _unload, code, self._idle)
        self._close.atexit = False  # Other threads may still be in the code.
        self._state, self._users = threading.Condition(new_lock()), 0

        if code.is_for_gpu:
            _start_simulator_if_chosen()
        elif device is not None:
            raise LibraryError(f"{path} runs on the CPU; leave device out, or compile the model with --target cuda.")
        self._device = device

        model = code.model
        self._dimensions = [name.decode() for name in model.dimensions[: model.dimension_count]]
        self.inputs, self.outputs, self.labels, self.variables = (
            [self._info(port) for port in getattr(model, f"{kind}s")[: getattr(model, f"{kind}_count")]]
            for kind in ("input", "output", "label", "variable")
        )
        about = json.loads(model.description)
        self.metadata: dict[str, Any] = about["metadata"]
        self._unread, self._output_names = about["unread"], tuple(info.name for info in self.outputs)
        self._threads = thread_count() if threads is None else threads
        self._texts = weights and os.fsencode(os.path.abspath(weights)), target and target.encode()
        self._seed = int.from_bytes(os.urandom(8)) if seed is None else seed
        self._idle.append(first := self._create(dict.fromkeys(self._dimensions, 1), self._seed))
        self.target: str = code.target(first.handle).decode()
        """The CPU's or the GPU's level whose code runs."""

    def __repr__(self) -> str:
        return f"<Library from {_names(self.inputs)} to {_names(self.outputs)}, for {self.target}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Library cannot be pickled or copied; threads can share it, and processes can load it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for the calls in progress, then stop the threads and unload the library."""
        with self._state:
            self._state.wait_for(lambda: not self._users)
            self._close()

    def __call__(self, /, *args: Any, **named: Any) -> NamedArrays:
        """Return new numpy arrays. Give inputs by name, in the order of `inputs`, or as one dict."""
        arrays = self._arrays(self.inputs, args, named)
        shapes = tuple([x.shape for x in arrays])
        context = self._acquire(shapes)
        try:
            given, taken, specs = context.calls.get(shapes) or self._describe_call(context, arrays)
            outputs = NamedArrays([np.empty(*spec) for spec in specs])
            for group, members in (given, arrays), (taken, outputs):
                for tensor, x in zip(group, members, strict=True):
                    tensor.data = address_of(x)
            self._code.call("run", context.handle, given, len(given), taken, len(taken))
        finally:
            self._release(context)
        outputs._names = self._output_names
        return outputs

    def step(self, /, *args: Any, **named: Any) -> float:
        """Train on one batch, given as the inputs and then the labels. Returns the loss before the update."""
        self._require_training("step")
        arrays = self._arrays(self.inputs + self.labels, args, named)
        inputs, labels, loss = arrays[: len(self.inputs)], arrays[len(self.inputs) :], c_double()
        with self._context(inputs) as context:
            self._code.call("step", context, tensors(inputs), len(inputs), tensors(labels), len(labels), loss)
        return loss.value

    def read(self, name: str) -> Array[Any]:
        """A copy of one of `variables`."""
        info = self._variable(name, "read")
        with self._context() as context:
            return self._read(context, info)

    def write(self, name: str, value: Any) -> None:
        """Replace one of `variables`, such as a parameter or "optimizer:learning_rate"."""
        array = _as_array(self._variable(name, "write"), value)
        with self._context() as context:
            self._code.call("write", context, name.encode(), tensors([array]))

    def _info(self, port: c_api.Port) -> TensorInfo:
        axes = zip(port.shape[: port.ndim], port.dimensions[: port.ndim], strict=True)
        shape = tuple(self._dimensions[i] if i >= 0 else n if n >= 0 else None for n, i in axes)
        return TensorInfo(port.name.decode(), shape, port.dtype.for_numpy())

    def _require_training(self, action: str) -> None:
        if not self.variables:
            raise LibraryError(f"{action} needs a library for training; compile the model with --train.")

    def _variable(self, name: str, action: str) -> TensorInfo:
        self._require_training(action)
        if (info := next((info for info in self.variables if info.name == name), None)) is None:
            raise LibraryError(f"The model has no variable named {name!r}. It has {_names(self.variables)}.")
        return info

    def _read(self, context: c_void_p, info: TensorInfo) -> Array[Any]:
        array = np.empty([int(n or 0) for n in info.shape], info.dtype)
        self._code.call("read", context, info.name.encode(), tensors([array]))
        return array

    def _arrays(self, infos: Sequence[TensorInfo], args: tuple[Any, ...], named: dict[str, Any]) -> list[Array[Any]]:
        names = [info.name for info in infos]
        if len(args) > max(len(names), 1):
            raise LibraryError(f"Got {len(args)} arrays, but the call takes {_names(infos)}.")
        is_dict = len(args) == 1 and isinstance(args[0], Mapping)
        for name, value in args[0].items() if is_dict else zip(names, args, strict=False):
            if name in named:
                raise LibraryError(f"The input {name!r} was given twice.")
            named[name] = value
        if unknown := [name for name in named if name not in names and name not in self._unread]:
            raise LibraryError(f"The model has no input named {unknown[0]!r}. It has {_names(infos)}.")
        if missing := [info for info in infos if info.name not in named]:
            raise LibraryError(f"The call lacks {_names(missing)}.")
        return [_as_array(info, named[info.name]) for info in infos]

    def _describe_call(self, context: _Context, inputs: list[Array[Any]]) -> _Call:
        given, specs = tensors(inputs), []
        for position, (_, pattern, dtype) in enumerate(self.outputs):
            shape = (c_int64 * len(pattern))()
            self._code.call("output_shape", context.handle, given, len(given), position, shape)
            specs.append((shape[:], dtype))
        if len(context.calls) == MOST_CALLS_KEPT:
            context.calls.clear()
        call = context.calls[tuple(x.shape for x in inputs)] = given, tensors([np.empty(*x) for x in specs]), specs
        return call

    @contextmanager
    def _context(self, inputs: Sequence[Array[Any]] = ()) -> Iterator[c_void_p]:
        context = self._acquire(tuple(x.shape for x in inputs))
        try:
            yield context.handle
        finally:
            self._release(context)

    def _acquire(self, shapes: _Shapes) -> _Context:
        """One that no other thread has, and that is large enough. Training has just one, which holds the variables."""
        with self._state:
            while self.variables and self._users:
                self._state.wait()
            if not self._close.alive:
                raise LibraryError("The library is closed; load it again.")
            context, self._users = self._idle.pop() if self._idle else None, self._users + 1
            seed, self._seed = self._seed, self._seed + (1 << 32)  # So a new context repeats no random numbers.
        if context is not None and shapes in context.calls:
            return context
        try:
            sizes = dict.fromkeys(self._dimensions, 1)
            for info, shape in zip(self.inputs, shapes, strict=False):
                sizes |= {name: n for name, n in zip(info.shape, shape, strict=False) if isinstance(name, str) and n}
            if context is None:
                return self._create(sizes, seed)
            fits = all(size <= context.largest[name] for name, size in sizes.items())
            return context if fits else self._grown(context, sizes, seed)
        except BaseException:
            self._release(context)
            raise

    def _release(self, context: _Context | None) -> None:
        with self._state:
            self._idle += [context] if context else []
            self._users -= 1
            self._state.notify_all()

    def _grown(self, old: _Context, sizes: dict[str, int], seed: int) -> _Context:
        try:
            new = self._create({name: max(size, old.largest[name]) for name, size in sizes.items()}, seed)
        except LibraryError:  # A large batch of short inputs and one long input may fit, though not both at once.
            new = self._create(sizes, seed)
        for info in self.variables:
            array = self._read(old.handle, info)
            self._code.call("write", new.handle, info.name.encode(), tensors([array]))
        self._code.destroy(old.handle)
        return new

    def _create(self, largest: dict[str, int], seed: int) -> _Context:
        sizes = (c_api.Size * len(largest))(*(c_api.Size(name.encode(), size) for name, size in largest.items()))
        options = c_api.Options(c_api.API_VERSION, self._threads, sizes, len(sizes), seed, *self._texts)
        call = ("create",) if self._device is None else ("create_on", self._device)
        self._code.call(*call, options, handle := c_void_p())
        return _Context(handle, largest, {})


def _start_simulator_if_chosen() -> None:
    from graphc_runtime.cuda import simulated

    if simulated():
        from graphc_runtime.cuda.simulator import install

        install()


def _unload(code: SharedObject, contexts: list[_Context]) -> None:
    while contexts:
        code.destroy(contexts.pop().handle)
    code.close()


def _names(infos: Sequence[TensorInfo]) -> str:
    return ", ".join(repr(info.name) for info in infos[:12]) + ", ..." * (len(infos) > 12) or "nothing"


def _as_array(info: TensorInfo, value: Any) -> Array[Any]:
    """A C-ordered array of the right dtype. Floats may round, but no other value changes."""
    if type(value) is np.ndarray and value.dtype == info.dtype and value.flags.carray:
        return value
    try:
        is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array = np.from_dlpack(value) if is_foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LibraryError(f"{info.name!r}, a {type(value).__name__}, is no array on the CPU: {error}") from None
    if array.dtype.kind in ("biuf" if info.dtype.kind == "f" or not array.size else "biu"):
        converted = np.require(array, info.dtype, ["C", "A", "E"])
        if info.dtype.kind == "f" or array.dtype == info.dtype or np.array_equal(converted, array):
            return converted
    raise LibraryError(f"{info.name!r} is {array.dtype}, but must be {info.dtype}, which cannot hold its values.")


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    target: str | None = None,
    seed: int | None = None,
    device: int | None = None,
) -> Library:
    """Load a library that `graphc compile` made. That runs its code, so load only files that you trust.

    `threads` is the number that one call uses. `weights` names the file of weights, if it is not beside the library.
    `target` picks one of the library's levels, instead of the best. `seed` fixes its random numbers. `device` is the
    number of the GPU, by default 0, for a library that runs on one.
    """
    if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads < 2**31):
        raise ValueError(f"threads is {threads!r}; give a whole number from 1, or None for all cores.")
    if device is not None and not (isinstance(device, int | np.integer) and 0 <= device < 2**31):
        raise ValueError(f"device is {device!r}; give the number of a GPU, from 0.")
    return Library(os.fsdecode(path), threads, None if weights is None else os.fsdecode(weights), target, seed, device)
