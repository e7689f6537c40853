"""The attributes of an optimizer and of its schedule, as plain data that is saved beside the states."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc import lr_scheduler
from graphc._exceptions import BadValueError
from graphc.optimizer._base import Optimizer

Attributes = dict[str, Any]
_NOT_SETTINGS = ("lr_scheduler", "param_dict", "num_update")


def class_name(instance: object) -> str:
    return type(instance).__name__.lower()


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    return value is None or isinstance(value, int | float | str | np.integer | np.floating | np.bool_)


def attributes(instance: object, everything: bool) -> Attributes:
    """All public attributes that are plain data, or only those that training itself changes."""
    own = getattr(instance, "__dict__", {})
    names = own if everything else getattr(instance, "_progress_names", ())
    return {name: own[name] for name in names if name[0] != "_" and name not in _NOT_SETTINGS and _is_plain(own[name])}


def describe(optimizer: Optimizer, everything: bool) -> Attributes:
    schedule = optimizer.lr_scheduler
    return {
        "whole": everything,
        "optimizer": attributes(optimizer, everything),
        "schedule": None if schedule is None else class_name(schedule),
        "schedule_attributes": attributes(schedule, everything),
    }


def restored(optimizer: Optimizer, name: str, saved: Mapping[str, Any]) -> Optimizer:
    """A copy of `optimizer` with the saved attributes, or if they are whole and of another class, one of that class."""
    if name == class_name(optimizer):
        result = copy.copy(optimizer)
    elif saved["whole"] and name in Optimizer.opt_registry:
        result = Optimizer.create_optimizer(name)
        result.param_dict = optimizer.param_dict
    else:
        raise BadValueError(
            f"they were saved by {name!r}, but the optimizer is {class_name(optimizer)!r}. "
            "Use the same optimizer, or start without the states"
        )
    _assign(result, saved["optimizer"])
    result.lr_scheduler = _schedule(optimizer.lr_scheduler, saved)
    return result


def _schedule(current: Any, saved: Mapping[str, Any]) -> Any:
    name = saved["schedule"]
    if current is not None and class_name(current) == name:
        schedule = copy.copy(current)
    elif not saved["whole"]:
        return current
    elif name is None:
        return None
    else:
        kinds = {kind.lower(): getattr(lr_scheduler, kind) for kind in lr_scheduler.__all__}
        if name not in kinds or kinds[name] is lr_scheduler.LambdaScheduler:
            raise BadValueError(
                f"their schedule, a {name!r}, is code that no file holds. Give it to the optimizer first"
            )
        schedule = object.__new__(kinds[name])
    _assign(schedule, saved["schedule_attributes"])
    return schedule


def _assign(instance: object, values: Mapping[str, Any]) -> None:
    """A file may set data, and may not hide a method."""
    for name, value in values.items():
        if name[:1] == "_" or name in _NOT_SETTINGS or callable(getattr(instance, name, None)):
            raise BadValueError(f"{name!r} is no setting of {type(instance).__name__}")
        vars(instance)[name] = value
