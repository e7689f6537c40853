"""Layers that standardize their input, then scale it by `gamma` and shift it by `beta`."""

from typing import Any

from graphc._ir.dtypes import dtype_of, is_half
from graphc.gluon.block import HybridBlock
from graphc.gluon.parameter import Parameter, ParameterDict


class _Normalization(HybridBlock):
    _kwargs: dict[str, Any]
    gamma: Parameter

    def _vector(self, name: str, length: int, init: Any, learned: bool) -> Parameter:
        return self.params.get(
            name,
            grad_req="write" if learned else "null",
            shape=(length,),
            init=init,
            allow_deferred_init=True,
            differentiable=learned or not self._fixes_for_good,
        )

    _fixes_for_good = False
    """Whether a vector that is not learned ignores a later change of its `grad_req`."""

    def _settings(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": (self.gamma.shape or (0,))[0]}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self._settings().items())})"


class _BatchNorm(_Normalization):
    _fixes_for_good = True

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"axis": axis, "eps": epsilon, "momentum": momentum}
        self._kwargs |= {"fix_gamma": not scale, "use_global_stats": use_global_stats}
        if in_channels:
            self.in_channels = in_channels
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)
        self.running_mean = self._vector("running_mean", in_channels, running_mean_initializer, False)
        self.running_var = self._vector("running_var", in_channels, running_variance_initializer, False)

    def cast(self, dtype: Any) -> None:
        """For 16-bit data the parameters stay float32, since statistics need its range."""
        super().cast("float32" if is_half(dtype_of(dtype)) else dtype)

    def _settings(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": super()._settings()["in_channels"] or None}


class BatchNorm(_BatchNorm):
    """Standardizes each channel along `axis`: by the batch in training, and by running averages otherwise.

    `center` and `scale` say whether `beta` and `gamma` are learned. `use_global_stats` uses the averages always.
    """

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(_BatchNorm):
    """`BatchNorm`, then ReLU."""

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.contrib.BatchNormWithReLU(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class InstanceNorm(_Normalization):
    """Standardizes each channel of each sample. `axis` is that of the channels."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon = axis, epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(array: Any) -> Any:
            return array if self._axis == 1 else F.swapaxes(array, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Normalization):
    """Standardizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis, self._epsilon = axis, epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Normalization):
    """Standardizes each of `num_groups` runs of channels in each sample. `gamma` and `beta` have a value per group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self._num_groups, self._epsilon = num_groups, epsilon
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def _settings(self) -> dict[str, Any]:
        return self._kwargs
