"""Rules that turn gradients into new weights."""

from graphc.optimizer._base import Optimizer, create, register
from graphc.optimizer._rules import SGD, Adam
from graphc.optimizer._updater import Updater, get_updater

__all__ = ["SGD", "Adam", "Optimizer", "Updater", "create", "get_updater", "register"]
