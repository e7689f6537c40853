"""Importing this makes `import mxnet` and its submodules resolve to graphc, for code that cannot be edited.

`python -m graphc.as_mxnet script.py` does the same for a whole script.
"""

from graphc.as_mxnet import _finder

__all__: list[str] = []

_finder.install()
