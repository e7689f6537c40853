"""A model compiled for inference, which any number of threads may call."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._models.callers import Caller
from graphc._models.feeds import as_feed_on_any_device
from graphc._models.interface import TensorInfo, unknown_input
from graphc._models.model import Dtypes, Model, Shapes
from graphc._models.planning import Planner
from graphc._network.arrays import listing
from graphc._ops.operator import suggest
from graphc_runtime.abi import MOST_THREADS
from graphc_runtime.outputs import NamedArrays

if TYPE_CHECKING:
    from graphc.optimizer import Optimizer

MOST_IDLE_CALLERS = max(8, os.cpu_count() or 1)


class Outputs(NamedArrays):
    """A list of arrays that can also be read by name, as in `outputs["softmax_output"]` or `dict(outputs)`."""

    __slots__ = ()

    def _unknown(self, key: str) -> KeyError:
        names = self._names
        if key in names:
            return UnknownOutputError(f"Several outputs are named {key!r}; pick one by its position.")
        return UnknownOutputError(f"No output is named {key!r}{suggest(key, names)}; there are {listing(names)}.")


class UnknownOutputError(BadValueError, KeyError):
    __str__ = Exception.__str__  # A KeyError would quote its message.


class Compiled:
    """What `graphc.compile` returns. Call it from any number of threads, with inputs of any shapes that fit the graph.

    It shares the arrays of its model's parameters, and sees what is written to them.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._names = tuple(info.name for info in planner.inputs)
        self._feeds = tuple(planner.feeds.items())
        self._required = planner.feeds.keys()
        self._positional = len(self._names) if self._names == tuple(self._required) != () else None
        """How many arrays a call by position has, if each of them is read."""
        self._output_names = tuple(planner.output_names)
        self._idle = [Caller(planner)]  # The last to finish is the next to run, so one thread keeps one arena warm.

    @property
    def inputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each input, as it was compiled."""
        return list(self._planner.inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each output, for the shapes in `inputs`."""
        return list(self._planner.outputs)

    def __repr__(self) -> str:
        return f"<Compiled from {listing(self._names)} to {listing(self._output_names)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Compiled cannot be pickled or copied; threads can share it, and a Model can be pickled.")

    def __call__(self, /, *args: Any, **named: Any) -> Outputs:
        """Return new numpy arrays. Give inputs by name, in the order of `inputs`, or as one dict.

        An input is a numpy array in any memory order, an NDArray, a list, or anything that has DLPack.
        """
        if not args and named.keys() == self._required:
            given: Iterable[Any] = map(named.__getitem__, self._required)
        elif not named and len(args) == self._positional and type(args[0]) is np.ndarray:
            given = args
        else:
            given = map(self._by_name(args, named).__getitem__, self._required)
        arrays, sizes = [], []
        for x, (name, dtype) in zip(given, self._feeds):  # noqa: B905 - The keyword would cost a tiny call 5%.
            if not (type(x) is np.ndarray and x.dtype is dtype and x.flags.carray):
                x = as_feed_on_any_device(name, x, dtype, self._planner.device)
            arrays.append(x)
            sizes.append(x.shape)
        try:
            caller = self._idle.pop()  # Atomic, so no lock is needed, and none is held at a fork.
        except IndexError:
            caller = Caller(self._planner)
        try:
            outputs = Outputs(caller.run(arrays, tuple(sizes)))
        finally:
            if len(self._idle) < MOST_IDLE_CALLERS:
                self._idle.append(caller)
        outputs._names = self._output_names
        return outputs

    def export_library(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        target: str | Sequence[str] | None = None,
        typical: Mapping[str, int] | Sequence[Mapping[str, int]] | None = None,
        weights: str | os.PathLike[str] | None = None,
        glibc: str | None = None,
        mxpred: bool = False,
        train: bool = False,
        optimizer: str | Optimizer | None = None,
        optimizer_params: Mapping[str, Any] | None = None,
        loss: str | None = None,
        freeze: Collection[str] = (),
        label_shapes: Shapes | None = None,
    ) -> None:
        """Write a shared library (`libNAME.so`) or a static archive (`libNAME.a`), and its C header beside it.

        `name` starts the names of its functions. `target` is "host", "x86-64-v1" to "x86-64-v4", "aarch64", "sm_75" to
        "sm_90", a list of levels to choose from at load, or "x86-64" or "cuda" for the usual list. By default it is
        "host", or "cuda" if this was compiled for a GPU. `typical` gives the sizes of named dimensions to be fastest
        at, or a list of such. `weights` names a file for them, if they are not to be inside. `glibc` is the oldest to
        load with, such as "2.17". `mxpred` adds MXNet's predict calls.

        `train` adds a training step with `optimizer`, by default SGD, which is given as to `Module.init_optimizer`.
        For a model with no loss head, `loss` is "cross-entropy", "squared-error" or "output". `freeze` lists the
        parameters to leave alone, with `*` for any text. `label_shapes` gives those that do not follow from the inputs.
        """
        from graphc._library import Options, export

        planner = self._planner
        if target is None:
            target = "host" if planner.device is None else "cuda"
        training = train, optimizer, optimizer_params, loss, freeze, label_shapes
        options = Options(name, target, planner.threads, typical, weights, glibc, mxpred, *training)
        export(planner.model, planner.inputs, path, options)

    def _by_name(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        given: Iterable[tuple[str, Any]] = zip(self._names, args, strict=False)
        if len(args) == 1 and type(args[0]) is not np.ndarray and isinstance(args[0], Mapping):
            given = args[0].items()
        elif len(args) > len(self._names):
            raise BadValueError(f"Got {len(args)} arrays, but the model's inputs are {listing(self._names)}.")
        for name, value in given:
            if name in named:
                raise BadValueError(f"The input {name!r} was given twice.")
            named[name] = value
        if named.keys() != self._required:
            for name in named:
                if name not in self._names and name not in self._planner.labels:
                    raise unknown_input(name, self._names)
            if missing := [x for x in self._planner.inputs if x.name in self._required and x.name not in named]:
                needs = ", ".join(f"{x.name!r} ({x.dtype}{'' if x.shape is None else f' {x.shape}'})" for x in missing)
                raise BadValueError(f"The call lacks the input {needs}; it has {listing(list(named))}.")
        return named


def compile(
    model: Model,
    shapes: Shapes | None = None,
    *,
    target: str = "cpu",
    threads: int | None = None,
    dtypes: Dtypes | None = None,
) -> Compiled:
    """Compile a model for inference.

    `shapes` gives those of the inputs, where the model does not declare them; a string names a dimension, which one
    compilation then serves at every size. If all sizes are known, the code is compiled now, and otherwise at the first
    call. `dtypes` gives those of inputs that do not follow from the parameters. `threads` bounds the threads of a call.
    `target` is "cpu", or "cuda" for the first GPU and "cuda:1" for the second; outputs come back to the host.
    """
    if not isinstance(model, Model):
        raise TypeError(f"compile takes a Model, not a {type(model).__name__}; make one with graphc.load or Model.")
    device = _device_of(target)
    if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads <= MOST_THREADS):
        raise BadValueError(f"threads is {threads!r}; give a whole number from 1 to {MOST_THREADS}, or None for all.")
    planner = Planner(model, shapes, dtypes, None if threads is None else int(threads), device)
    planner.compile_or_check()
    return Compiled(planner)


def _device_of(target: str) -> int | None:
    if target == "cpu":
        return None
    if not (named := re.fullmatch("cuda(?::([0-9]+))?", str(target))):
        raise UnsupportedError(
            f"The target {target!r} is not supported; use 'cpu', 'cuda', or 'cuda:1' for another GPU."
        )
    from graphc._devices import target_of

    target_of(device := int(named[1] or 0))
    return device
