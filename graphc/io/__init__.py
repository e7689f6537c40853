"""Iterators that feed batches to a `Module`."""

from graphc.io._arrays import NDArrayIter
from graphc.io._batch import DataBatch, DataDesc, DataIter
from graphc.io._csv import CSVIter
from graphc.io._files import MXDataIter
from graphc.io._image_records import ImageDetRecordIter, ImageRecordInt8Iter, ImageRecordIter, ImageRecordUInt8Iter
from graphc.io._libsvm import LibSVMIter
from graphc.io._mnist import MNISTIter
from graphc.io._wrappers import PrefetchingIter, ResizeIter

ImageRecordIter_v1 = ImageRecordIter
ImageRecordUInt8Iter_v1 = ImageRecordUInt8Iter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
