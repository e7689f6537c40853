"""Datasets of images, and their transforms."""

import random
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import graphc as mx
from graphc import nd
from graphc.gluon.data import vision
from graphc.gluon.data.vision import transforms

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        Image.fromarray(contents).save(path, "PNG")
    else:
        path.write_bytes(contents)


def test_an_image_folder(tmp_path):
    for name in "dog/1.PNG", "cat/2.png", "cat/._2.png", ".ipynb_checkpoints/3.png", "cat/notes.txt":
        write(tmp_path / name, PICTURE)
    with pytest.warns(UserWarning, match=r"notes\.txt"):
        dataset = vision.ImageFolderDataset(tmp_path)
    assert (dataset.synsets, [label for _, label in dataset]) == (["cat", "dog"], [0, 1])
    assert_array_equal(dataset[0][0].asnumpy(), PICTURE)


def test_mnist_and_cifar(tmp_path):
    with pytest.raises(FileNotFoundError, match="downloads nothing"):
        vision.MNIST(tmp_path)
    write(tmp_path / "t10k-images-idx3-ubyte", struct.pack(">4I", 2051, 1, 1, 2) + b"\1\2")
    write(tmp_path / "t10k-labels.idx1-ubyte", struct.pack(">2I", 2049, 1) + b"\7")
    picture, label = vision.MNIST(tmp_path, train=False)[0]
    assert (picture.asnumpy().tolist(), label) == ([[[1], [2]]], 7)
    write(tmp_path / "cifar-100-binary" / "train.bin", bytes([3, 40, *[1] * 1024, *[2] * 1024, *[3] * 1024]))
    picture, label = vision.CIFAR100(tmp_path, fine_label=True)[0]
    assert (picture.shape, picture.asnumpy()[5, 5].tolist(), label) == ((32, 32, 3), [1, 2, 3], 40)


def test_pascal_voc(tmp_path):
    year = tmp_path / "VOC2007"
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>8</xmax><ymax>5.5</ymax></bndbox>"
    person = f"<object><name>Person</name><difficult>1</difficult><part><name>hand</name></part>{box}</object>"
    write(year / "Annotations" / "a.xml", f"<annotation>{person}</annotation>".encode())
    write(year / "JPEGImages" / "a.jpg", PICTURE)
    write(year / "SegmentationClass" / "a.png", np.tile(np.uint8([0, 15, 255, 0]), (6, 2)))
    for task in "Main", "Segmentation":
        write(year / "ImageSets" / task / "train.txt", b"a\r\n\r\n")
    assert vision.VOCDetection(tmp_path, [(2007, "train")])[0][1].tolist() == [[0, 1, 7, 4.5, 14, 1]]
    assert vision.VOCSegmentation(year)[0][1].asnumpy()[0, :4].tolist() == [0, 15, -1, 0]
    with pytest.raises(mx.MXNetError, match=r"a\.xml: object 1 is a 'person'"):
        vision.VOCDetection(year, "train", ["cat"])[0]


def test_a_pipeline():
    steps = [
        transforms.CenterCrop((4, 2)),
        lambda x: 255 - x,
        transforms.ToTensor(),
        transforms.Normalize(0.5, (1, 2, 4)),
    ]
    wanted = ((255 - PICTURE[2:4, 2:6]) / 255 - 0.5) / [1, 2, 4]
    assert_allclose(
        transforms.Compose(steps)(nd.array(PICTURE, dtype="uint8")).asnumpy(), wanted.transpose(2, 0, 1), atol=1e-6
    )


@pytest.mark.parametrize(
    "steps",
    [
        [transforms.RandomFlipLeftRight(), transforms.RandomFlipTopBottom(), transforms.RandomCrop(20, pad=4)],
        [transforms.RandomResizedCrop(32, (0.4, 1)), transforms.CenterCrop(24)],
        [transforms.RandomApply([transforms.Resize((48, 40))], 0.7), transforms.CropResize(2, 3, 24, 24)],
        [transforms.Compose([transforms.RandomRotation((-40, 40))])],
        [
            transforms.ToTensor(),
            transforms.RandomFlipLeftRight(),
            transforms.Rotate(90),
            lambda x: x.transpose((1, 2, 0)) * 255,
        ],
    ],
)
def test_a_mask_moves_with_its_image(steps):
    random.seed(0)
    np.random.seed(0)
    mask = np.kron([[1, 5], [9, 13]], np.ones((16, 16), np.float32)).astype(np.float32)
    picture = nd.array(np.dstack([mask * 10 + 10] * 3), dtype="uint8")
    results = [[x.asnumpy() for x in transforms.WithMask(steps)(picture, mask)] for _ in range(8)]
    for moved, classes in results:
        assert set(np.unique(classes)) <= {-1, 1, 5, 9, 13}
        assert (np.abs(moved[..., 0] - (classes * 10 + 10)) < 20).mean() > 0.9
    assert len({classes.tobytes() for _, classes in results}) > 1


def test_a_transform_that_would_leave_the_mask_behind_is_refused():
    with pytest.raises(mx.MXNetError, match="changed the image's size"):
        transforms.WithMask([lambda x: x[1:]])(nd.array(PICTURE), PICTURE[..., 0])
