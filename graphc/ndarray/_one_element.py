"""What `asnumpy` gives for one element, so that `"%f" % loss.asnumpy()` works as it did before numpy 2.4."""

from typing import Any

import numpy as np


class OneElement(np.ndarray[Any, Any]):
    """A numpy array that `float` and `int` accept at any rank. It prints and pickles as a plain one."""

    def _plain(self) -> Any:
        return self.view(np.ndarray)

    def __float__(self) -> float:
        return float(self._plain().squeeze())

    def __int__(self) -> int:
        return int(self._plain().squeeze())

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """Arithmetic keeps this class while there is one element, as in a running sum of losses."""
        if return_scalar:
            return array.view(np.ndarray)[()]
        kind = OneElement if array.size == 1 and array.ndim else np.ndarray
        return array if type(array) is kind else array.view(kind)
