"""Stochastic variance-reduced gradients."""

from graphc.contrib.svrg_optimization import svrg_module

__all__ = ["svrg_module"]
