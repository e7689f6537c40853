"""Importing this makes `import mxnet` and its submodules resolve to graphc, for code that cannot be edited.

It also gives numpy back such names as `np.float`. For a whole script, use `python -m graphc.as_mxnet script.py`.
"""

from graphc.as_mxnet import _finder, _old_numpy

__all__: list[str] = []

_finder.install()
_old_numpy.restore()
