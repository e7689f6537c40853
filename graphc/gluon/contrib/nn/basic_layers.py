"""Parallel branches, pixel shuffles, and layers for sparse weights and several devices."""

from typing import Any, ClassVar

from graphc import ndarray as nd
from graphc.gluon.nn import BatchNorm, Block, HybridBlock, HybridSequential, Sequential
from graphc.gluon.nn._convolution import Extents, per_axis
from graphc.gluon.parameter import ParameterDict

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Sequential):
    """Gives the same input to each of its blocks, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_copy(self) -> "Concurrent":
        return type(self)(self.axis, self._prefix)

    def forward(self, x: Any) -> Any:
        return nd.concat(*(block(x) for block in self), dim=self.axis)


class HybridConcurrent(HybridSequential):
    """A `Concurrent` of HybridBlocks."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_copy(self) -> "HybridConcurrent":
        return type(self)(self.axis, self._prefix)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(*(block(x) for block in self), dim=self.axis)


class Identity(HybridBlock):
    """Returns its input, as a branch of a `HybridConcurrent` may."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An `Embedding` whose weight and gradient are both row-sparse."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": True}
        sparse = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        shape = input_dim, output_dim
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, dtype=dtype, **sparse)

    def forward(self, x: Any) -> Any:
        return nd.Embedding(x, self.weight._array(x.context), **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """BatchNorm over the batches of all workers that mpiexec started. In one process it is `BatchNorm`."""

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        super().__init__(1, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        del self._kwargs["axis"]
        self._kwargs |= {"ndev": num_devices or 1, "key": self.prefix}

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.contrib.SyncBatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class _PixelShuffle(HybridBlock):
    _rank: ClassVar[int]

    def __init__(self, factor: Extents) -> None:
        super().__init__()
        self._factors = tuple(map(int, per_axis("factor", factor, self._rank)))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # The fastest factor among the channels belongs to the last axis, so the axes are served from last to first.
        for axis, factor in reversed(list(enumerate(self._factors, 2))):
            order = [0, 1, *range(3, axis + 2), 2, *range(axis + 2, self._rank + 3)]
            x = F.transpose(F.reshape(x, shape=(0, -4, -1, factor, -2)), axes=order)
            x = F.reshape(x, shape=(0,) * axis + (-3, -2))
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors[0] if self._rank == 1 else self._factors})"


class PixelShuffle1D(_PixelShuffle):
    """Turns (N, C * f, W) into (N, C, W * f)."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Turns (N, C * f1 * f2, H, W) into (N, C, H * f1, W * f2). One number is the factor of both axes."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Like `PixelShuffle2D`, for depth, height and width."""

    _rank = 3
