"""Convolutions that first predict, by an ordinary convolution, where each tap of each window reads."""

import math
from typing import Any, ClassVar

from graphc.gluon._errors import require_choice
from graphc.gluon.nn import Activation, HybridBlock
from graphc.gluon.nn._convolution import Extents, window_settings
from graphc.gluon.parameter import Parameter, ParameterDict

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(HybridBlock):
    _operator: ClassVar[str]
    _numbers_per_tap: ClassVar[int]

    def __init__(
        self,
        channels: int,
        kernel_size: Extents = (1, 1),
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: Extents | None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        require_choice("layout", layout, "NCHW")
        require_choice("op_name", op_name, None, self._operator)
        require_choice("adj", adj, None)
        window = window_settings(2, kernel_size, strides, padding, dilation)
        window.update(num_group=groups, layout=layout)
        self._taps = math.prod(window["kernel"]) * num_deformable_group
        predicted = self._taps * self._numbers_per_tap
        self._kwargs_offset = window | {"num_filter": predicted, "no_bias": not offset_use_bias}
        self._kwargs = window | {"num_filter": channels, "no_bias": not use_bias}
        self._kwargs["num_deformable_group"] = num_deformable_group

        def declare(name: str, shape: tuple[int, ...], init: Any) -> Parameter:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        filter_shape = in_channels // groups, *window["kernel"]
        self.offset_weight = declare("offset_weight", (predicted, *filter_shape), offset_weight_initializer)
        self.offset_bias = declare("offset_bias", (predicted,), offset_bias_initializer) if offset_use_bias else None
        self.deformable_conv_weight = declare("deformable_conv_weight", (channels, *filter_shape), weight_initializer)
        self.deformable_conv_bias = declare("deformable_conv_bias", (channels,), bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def _sampling(self, F: Any, predicted: Any) -> list[Any]:
        """The operator's inputs between the data and the weight."""
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        sampling = self._sampling(F, F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset))
        convolve = getattr(F.contrib, self._operator)
        y = convolve(x, *sampling, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        outputs, inputs, *_ = self.deformable_conv_weight.shape or (0, 0)
        window = "kernel_size={kernel}, stride={stride}, padding={pad}".format(**self._kwargs)
        return f"{type(self).__name__}({inputs or None} -> {outputs}, {window})"


class DeformableConvolution(_Deformable):
    """Each tap moves by a learned offset (Dai and others, 2017). `num_deformable_group` runs of channels share one."""

    _operator, _numbers_per_tap = "DeformableConvolution", 2

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """Each tap is also scaled by a learned factor between 0 and 2 (Zhu and others, 2018)."""

    _operator, _numbers_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _sampling(self, F: Any, predicted: Any) -> list[Any]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        return [offsets, 2 * F.sigmoid(F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None))]
