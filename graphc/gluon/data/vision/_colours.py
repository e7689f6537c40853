"""Transforms that leave every pixel in its place. Random ones draw from `mx.random`."""

from typing import Any

import numpy as np

from graphc.gluon.block import HybridBlock


class _Operation(HybridBlock):
    """One operator of `F.image`."""

    def __init__(self, operator: str, **attributes: Any) -> None:
        super().__init__()
        self._operator, self._attributes = operator, attributes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, **self._attributes)


class Cast(HybridBlock):
    """Convert to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, self._dtype)


class ToTensor(_Operation):
    """From (height, width, channels) bytes, or a batch, to float32 (channels, height, width) between 0 and 1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operation):
    """`(x - mean) / std` of (channels, height, width) floats, or a batch. Each is a number, or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", mean=tuple(np.ravel(mean).tolist()), std=tuple(np.ravel(std).tolist()))


def _around_one(spread: float) -> dict[str, float]:
    return {"min_factor": max(0, 1 - spread), "max_factor": 1 + spread}


class RandomBrightness(_Operation):
    """Scale the brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", **_around_one(brightness))


class RandomContrast(_Operation):
    """Scale the contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", **_around_one(contrast))


class RandomSaturation(_Operation):
    """Scale the saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", **_around_one(saturation))


class RandomHue(_Operation):
    """Turn the hue by up to `hue` of a full turn."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", **_around_one(hue))


class RandomColorJitter(_Operation):
    """All four of those changes, in a random order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__(
            "random_color_jitter", brightness=brightness, contrast=contrast, saturation=saturation, hue=hue
        )


class RandomLighting(_Operation):
    """Add AlexNet's lighting noise, of the standard deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)
