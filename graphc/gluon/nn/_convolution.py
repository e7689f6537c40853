"""Convolution and transposed convolution. A number stands for the same extent on every axis."""

import numbers
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from graphc.gluon._errors import MismatchError, require_choice
from graphc.gluon.block import HybridBlock
from graphc.gluon.nn.activations import Activation

Extents: TypeAlias = int | Sequence[int]

LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
"""For each number of spatial axes, channels first and channels last."""


def per_axis(what: str, extents: Any, rank: int) -> tuple[int, ...]:
    found: tuple[Any, ...] = (extents,) * rank if isinstance(extents, numbers.Real) else tuple(extents)
    if len(found) != rank:
        raise MismatchError(f"{what} is {extents!r}; give one number, or {rank} for the {rank} spatial axes.")
    return found


def weight_shape(outer: int, inner: int, kernel: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return (outer, *kernel, inner) if layout.endswith("C") else (outer, inner, *kernel)


def window_settings(
    rank: int, kernel_size: Extents, strides: Extents, padding: Extents, dilation: Extents
) -> dict[str, Any]:
    return {
        "kernel": per_axis("kernel_size", kernel_size, rank),
        "stride": per_axis("strides", strides, rank),
        "dilate": per_axis("dilation", dilation, rank),
        "pad": per_axis("padding", padding, rank),
    }


class _Conv(HybridBlock):
    _rank: ClassVar[int]

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents,
        padding: Extents,
        dilation: Extents,
        groups: int,
        layout: str,
        activation: str | None,
        use_bias: bool,
        weight_initializer: Any,
        bias_initializer: Any,
        in_channels: int,
        output_padding: Extents | None = None,
        **kwargs: Any,
    ) -> None:
        """It is transposed if it has an `output_padding`. Libraries edit `_kwargs`, the operator's attributes."""
        super().__init__(**kwargs)
        require_choice("layout", layout, *LAYOUTS[self._rank])
        if channels % groups or in_channels % groups:
            raise MismatchError(f"{groups} groups must divide channels={channels} and in_channels={in_channels}.")
        self._channels, self._in_channels = channels, in_channels
        self._kwargs = window_settings(self._rank, kernel_size, strides, padding, dilation)
        self._kwargs |= {"num_filter": channels, "num_group": groups, "no_bias": not use_bias, "layout": layout}
        if output_padding is None:
            self._op_name, outer, inner = "Convolution", channels, in_channels
        else:
            self._op_name, outer, inner = "Deconvolution", in_channels, channels
            self._kwargs["adj"] = per_axis("output_padding", output_padding, self._rank)
        shape = weight_shape(outer, inner // groups, self._kwargs["kernel"], layout)
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, allow_deferred_init=True)
        self.bias = None
        if use_bias:
            self.bias = self.params.get("bias", shape=(channels,), init=bias_initializer, allow_deferred_init=True)
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        settings, shape = self._kwargs, self.weight.shape or (0, 0)
        inner = shape[settings["layout"].index("C")]
        parts = [f"{inner or None} -> {shape[0]}", f"kernel_size={settings['kernel']}", f"stride={settings['stride']}"]
        for label, key, usual in (("padding", "pad", 0), ("dilation", "dilate", 1), ("output_padding", "adj", 0)):
            if any(extent != usual for extent in settings.get(key, ())):
                parts.append(f"{label}={settings[key]}")
        parts += [f"groups={settings['num_group']}"] * (settings["num_group"] != 1)
        parts += ["bias=False"] * (self.bias is None) + [str(self.act)] * (self.act is not None)
        return f"{type(self).__name__}({', '.join(parts)})"


class Conv1D(_Conv):
    """Convolves over width, giving `channels` outputs. An `in_channels` of 0 is inferred."""

    _rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, **kwargs)


class Conv2D(_Conv):
    """Convolves over height and width, giving `channels` outputs. An `in_channels` of 0 is inferred."""

    _rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, **kwargs)


class Conv3D(_Conv):
    """Convolves over depth, height and width, giving `channels` outputs. An `in_channels` of 0 is inferred."""

    _rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1, 1),
        padding: Extents = (0, 0, 0),
        dilation: Extents = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, **kwargs)


class Conv1DTranspose(_Conv):
    """The transpose of `Conv1D`, which `strides` make larger. `output_padding` adds to the far sides."""

    _rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        output_padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, output_padding, **kwargs)


class Conv2DTranspose(_Conv):
    """The transpose of `Conv2D`, which `strides` make larger. `output_padding` adds to the far sides."""

    _rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        output_padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, output_padding, **kwargs)


class Conv3DTranspose(_Conv):
    """The transpose of `Conv3D`, which `strides` make larger. `output_padding` adds to the far sides."""

    _rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1, 1),
        padding: Extents = (0, 0, 0),
        output_padding: Extents = (0, 0, 0),
        dilation: Extents = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout
        rest = activation, use_bias, weight_initializer, bias_initializer, in_channels
        super().__init__(*geometry, *rest, output_padding, **kwargs)
