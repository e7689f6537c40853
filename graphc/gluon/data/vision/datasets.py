"""Datasets of images in local files. An image is a uint8 NDArray of (height, width, channels)."""

from graphc.gluon.data.vision._benchmarks import CIFAR10, CIFAR100, MNIST, FashionMNIST
from graphc.gluon.data.vision._folders import ImageFolderDataset, ImageRecordDataset
from graphc.gluon.data.vision._voc import VOCDetection, VOCSegmentation

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageRecordDataset",
    "VOCDetection",
    "VOCSegmentation",
]
