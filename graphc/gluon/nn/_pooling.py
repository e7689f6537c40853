"""Pooling and padding. `strides` default to `pool_size`, and `ceil_mode` keeps a last window that is cut short."""

from typing import Any, ClassVar

from graphc.gluon._errors import require_choice
from graphc.gluon.block import HybridBlock
from graphc.gluon.nn._convolution import LAYOUTS, Extents, per_axis


class _Pooling(HybridBlock):
    _rank: ClassVar[int]
    _kind: ClassVar[str]

    def __init__(
        self,
        pool_size: Extents,
        strides: Extents | None,
        padding: Extents,
        layout: str,
        ceil_mode: bool,
        count_include_pad: bool | None = None,
        global_pool: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("layout", layout, *LAYOUTS[self._rank])
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis("pool_size", pool_size, self._rank),
            "stride": per_axis("strides", pool_size if strides is None else strides, self._rank),
            "pad": per_axis("padding", padding, self._rank),
            "global_pool": global_pool,
            "pool_type": self._kind,
            "layout": layout,
            "pooling_convention": "full" if ceil_mode else "valid",
        }
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        window = "size={kernel}, stride={stride}, padding={pad}".format(**self._kwargs)
        kind = "global_pool={global_pool}, pool_type={pool_type}, layout={layout}".format(**self._kwargs)
        return f"{type(self).__name__}({window}, ceil_mode={self._kwargs['pooling_convention'] == 'full'}, {kind})"


class MaxPool1D(_Pooling):
    """The largest element of each window over width."""

    _rank, _kind = 1, "max"

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class MaxPool2D(_Pooling):
    """The largest element of each window over height and width."""

    _rank, _kind = 2, "max"

    def __init__(
        self,
        pool_size: Extents = (2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class MaxPool3D(_Pooling):
    """The largest element of each window over depth, height and width."""

    _rank, _kind = 3, "max"

    def __init__(
        self,
        pool_size: Extents = (2, 2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_Pooling):
    """The mean of each window over width."""

    _rank, _kind = 1, "avg"

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, count_include_pad, **kwargs)


class AvgPool2D(_Pooling):
    """The mean of each window over height and width."""

    _rank, _kind = 2, "avg"

    def __init__(
        self,
        pool_size: Extents = (2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, count_include_pad, **kwargs)


class AvgPool3D(_Pooling):
    """The mean of each window over depth, height and width."""

    _rank, _kind = 3, "avg"

    def __init__(
        self,
        pool_size: Extents = (2, 2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, count_include_pad, **kwargs)


class GlobalMaxPool1D(_Pooling):
    """The largest element over the whole width."""

    _rank, _kind = 1, "max"

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class GlobalMaxPool2D(_Pooling):
    """The largest element over the whole height and width."""

    _rank, _kind = 2, "max"

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class GlobalMaxPool3D(_Pooling):
    """The largest element over the whole depth, height and width."""

    _rank, _kind = 3, "max"

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class GlobalAvgPool1D(_Pooling):
    """The mean over the whole width."""

    _rank, _kind = 1, "avg"

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class GlobalAvgPool2D(_Pooling):
    """The mean over the whole height and width."""

    _rank, _kind = 2, "avg"

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class GlobalAvgPool3D(_Pooling):
    """The mean over the whole depth, height and width."""

    _rank, _kind = 3, "avg"

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, global_pool=True, **kwargs)


class ReflectionPad2D(HybridBlock):
    """Extends images by mirroring. `padding` is one width, or `pad_width` as the operator `pad` takes it."""

    def __init__(self, padding: Extents = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = per_axis("padding", padding, 8)
        self._padding = widths if isinstance(padding, tuple | list) else (0, 0, 0, 0, *widths[4:])

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
