"""Giving values to a Module's parameters and states: to all of them, or after an error to none."""

from collections.abc import Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.initializer import InitDesc
from graphc.module._base import Initializer, Params
from graphc.module._group import ExecutorGroup, is_label, part_of
from graphc.ndarray import NDArray
from graphc.symbol import Symbol


def fill_params(
    group: ExecutorGroup,
    symbol: Symbol,
    initializer: Initializer,
    arg_params: Params,
    aux_params: Params,
    allow_missing: bool,
) -> None:
    copies, fresh, missing = [], [], []
    for targets, given in ((group.params, arg_params), (group.aux, aux_params)):
        for name, target in targets.items():
            source = None if given is None else given.get(name)
            if source is not None and source.shape == target.shape:
                copies.append((target, source))
            elif is_label(name) and not group.grads:
                continue  # Inference does not read it.
            elif source is not None:
                raise BadValueError(
                    f"The parameter {name!r} has shape {target.shape}, but the given value has {source.shape}. "
                    "To train that layer afresh, remove it from the dict and pass allow_missing=True."
                )
            elif not allow_missing and (given is not None or initializer is None):
                missing.append(name)
            else:
                fresh.append((name, target))
    if missing:
        raise MXNetError(f"No values were given for {missing}; supply them, or pass allow_missing=True.")
    if initializer is not None:
        attributes = symbol.attr_dict()
        for name, target in fresh:
            initializer(InitDesc(name, attributes.get(name)), target)
    for target, source in copies:
        target[:] = source
    filled = {name for name, _ in fresh if initializer is not None} | {*(aux_params or ())}
    group.spread_aux({name: array for name, array in group.aux.items() if name in filled})


def fill_states(group: ExecutorGroup, names: list[str], states: Sequence[Any] | None, value: float | None) -> None:
    targets = [[executor.arg_dict[name] for executor in group.execs] for name in names]
    if (states is None) == (value is None) or len(states or targets) != len(targets):
        raise BadValueError(f"set_states takes either a value or one state for each of {names}.")
    copies: list[tuple[NDArray, Any]] = []
    for name, parts, given in zip(names, targets, states or [value] * len(targets), strict=True):
        if isinstance(given, NDArray):
            given = [part_of(given, 0, part) for part in group.slices]
        if states and [array.shape for array in given] != [array.shape for array in parts]:
            shapes = [[array.shape for array in arrays] for arrays in (parts, given)]
            raise BadValueError(f"The state {name!r} has the shapes {shapes[0]}, but was given {shapes[1]}.")
        copies += zip(parts, given if states else [value] * len(parts), strict=True)
    for target, source in copies:
        target[:] = source
