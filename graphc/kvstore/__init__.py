"""Key-value stores, which sum the gradients of several contexts and may apply an optimizer. Also `mx.kv`."""

from graphc._old_paths import add_submodules as _add_submodules
from graphc.kvstore._base import KVStoreBase
from graphc.kvstore._local import KVStore, create

__all__ = ["KVStore", "KVStoreBase", "create"]

_add_submodules(__name__, "base", "kvstore")
