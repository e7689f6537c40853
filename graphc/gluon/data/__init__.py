"""Datasets, samplers, and the loader that makes batches of them."""

import typing as _t

from graphc.gluon import _lazy
from graphc.gluon.data import batchify, dataloader, dataset, sampler
from graphc.gluon.data.dataloader import DataLoader
from graphc.gluon.data.dataset import *
from graphc.gluon.data.sampler import *

__all__ = ["DataLoader", "batchify", "dataloader", "dataset", "sampler", "vision"]
__all__ += dataset.__all__
__all__ += sampler.__all__

if _t.TYPE_CHECKING:
    from graphc.gluon.data import vision
else:
    __getattr__, __dir__ = _lazy.hooks(__name__, {})
