"""Kernel specs in, object code out. Its modules are internal to graphc."""

__all__: list[str] = []
