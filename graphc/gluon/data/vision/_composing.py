"""Transforms made of others."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc.gluon.block import Block, HybridBlock
from graphc.gluon.data.vision._colours import ToTensor
from graphc.gluon.data.vision._geometry import Resize
from graphc.gluon.nn import HybridSequential, Lambda, Sequential
from graphc.image._functions import image_of
from graphc.ndarray import NDArray


def _is_fusible(step: Any) -> bool:
    return isinstance(step, HybridBlock) and not isinstance(step, Resize)  # Resize has Programs for any size.


class Compose(Sequential):
    """Apply `transforms`, which are blocks or functions, in turn. Neighbours that are hybrid are compiled together."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        super().__init__()
        for is_fusible, group in itertools.groupby(transforms, _is_fusible):
            blocks = [step if isinstance(step, Block) else Lambda(step) for step in group]
            if is_fusible and len(blocks) > 1:
                fused = HybridSequential()
                fused.add(*blocks)
                fused.hybridize()
                blocks = [fused]
            self.add(*blocks)


class RandomApply(Sequential):
    """With the chance `p`, apply `transforms`: one transform, or a list."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.p = p
        self.transforms = Compose(transforms) if isinstance(transforms, list | tuple) else transforms

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


def _drawn(transform: Any) -> Iterator[Any]:
    """The single transforms of one application."""
    if isinstance(transform, RandomApply):
        if random.random() < transform.p:
            yield from _drawn(transform.transforms)
    elif isinstance(transform, Sequential | HybridSequential):
        for position in range(len(transform)):
            yield from _drawn(transform[position])
    else:
        yield transform


class WithMask(Block):
    """Apply `transforms` to a (height, width, channels) image and its mask of classes, with the same random draws.

    Crops, flips, resizing and rotations move both, and never blend classes. Where they uncover a part of the mask, it
    gets `fill`. All other transforms change the image alone.
    """

    def __init__(self, transforms: Any, fill: float = -1) -> None:
        super().__init__()
        self.transforms = Compose(transforms if isinstance(transforms, list | tuple) else [transforms])
        self._fill = fill

    def forward(self, x: NDArray, mask: Any) -> tuple[NDArray, NDArray]:
        given = np.asarray(mask)
        if given.ndim not in (2, 3) or given.shape[:2] != x.shape[:2]:
            raise BadValueError(f"The mask has shape {given.shape}, which is not the height and width of {x.shape}.")
        # Bytes have no -1, and get 255 for it, which is their usual mark for pixels to ignore.
        classes, fill, is_tensor = np.atleast_3d(given), np.array(self._fill).astype(given.dtype), False
        for step in _drawn(self.transforms):
            if not hasattr(step, "_with_mask"):
                x, is_tensor = step(x), is_tensor or isinstance(step, ToTensor)
            elif is_tensor:
                moved, classes = step._with_mask(x.transpose((1, 2, 0)), classes, fill)
                x = moved.transpose((2, 0, 1))
            else:
                x, classes = step._with_mask(x, classes, fill)
            if classes.shape[:2] not in (x.shape[:2], x.shape[1:]):
                raise BadValueError(f"{type(step).__name__} changed the image's size, and cannot do so to a mask.")
        return x, image_of(np.array(classes if given.ndim == 3 else classes[..., 0], order="C"), x)
