"""Where MXNet's scripts also find the functions that make, save and load arrays."""

from graphc.ndarray._creation import array, empty, zeros
from graphc.ndarray._files import load, load_frombuffer, save

__all__ = ["array", "empty", "load", "load_frombuffer", "save", "zeros"]
