"""Datasets of images, and transforms for them."""

from graphc.gluon.data.vision import datasets, transforms
from graphc.gluon.data.vision.datasets import *

__all__ = ["datasets", "transforms"]
__all__ += datasets.__all__
