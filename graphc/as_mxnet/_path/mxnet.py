"""What `import mxnet` finds in the Python processes that a script under `python -m graphc.as_mxnet` starts."""

import importlib
import sys

del sys.modules["mxnet"]
importlib.import_module("graphc.as_mxnet")
importlib.import_module("mxnet")
