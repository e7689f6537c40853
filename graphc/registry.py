"""Naming the subclasses of any class by strings, as initializers, metrics and optimizers are named."""

from collections.abc import Callable
from typing import Any

from graphc._class_registry import ClassRegistry

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]


def get_registry(base_class: type[Any]) -> dict[str, type[Any]]:
    """A copy of what is registered under `base_class`, by name in lower case."""
    return dict(ClassRegistry(base_class, base_class.__name__).classes)


def get_register_func(base_class: type[Any], nickname: str) -> Callable[..., Any]:
    """A class decorator `register(klass, name=None)`. Messages call the classes by `nickname`."""
    return ClassRegistry(base_class, nickname).register


def get_alias_func(base_class: type[Any], nickname: str) -> Callable[..., Any]:
    """A function `alias(*aliases)`, which gives a decorator that registers a class under each of those names."""
    return ClassRegistry(base_class, nickname).alias


def get_create_func(base_class: type[Any], nickname: str) -> Callable[..., Any]:
    """A function that builds a registered class from its name and arguments, or from JSON of those."""
    return ClassRegistry(base_class, nickname).create
