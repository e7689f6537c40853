"""Iterators that feed batches to a `Module`."""

from graphc.io._arrays import NDArrayIter
from graphc.io._batch import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter"]
