"""Decoding, augmenting and iterating over images."""

import colorsys
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import graphc as mx
from graphc import image, nd, recordio
from graphc.io._augmenting import shifted_in_hls

PICTURES = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)


def encoded(picture, **options):
    stream = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(stream, "PNG", **options)
    return stream.getvalue()


def records(folder, pictures, labels):
    with recordio.MXRecordIO(folder / "x.rec", "w") as writer:
        for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
            writer.write(recordio.pack((0, label, number, 0), encoded(picture)))
    return folder / "x.rec"


def test_decoding_gives_upright_bytes():
    exif = Image.Exif()
    exif[0x112] = 6
    assert_array_equal(image.imdecode(encoded(PICTURES[0], exif=exif)).asnumpy(), np.rot90(PICTURES[0], -1))
    assert image.imdecode(encoded(np.uint16([[0x1234, 0xFFFF]])), 0).asnumpy().tolist() == [[[0x12], [0xFF]]]
    for mode in "P", "RGBA", "LA", "1":
        assert image.imdecode(encoded(Image.new(mode, (2, 1)))).shape == (1, 2, 3)


@pytest.mark.parametrize(
    ("contents", "cause"), [(b"", "empty"), (b"<html>", "no JPEG"), (encoded(PICTURES[0])[:90], "truncated")]
)
def test_a_bad_image_is_named(tmp_path, contents, cause):
    (tmp_path / "cat.png").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"cat\.png.*{cause}"):
        image.imread(tmp_path / "cat.png")


def test_halving_averages_blocks():
    for part in PICTURES[0], PICTURES[0, :4, :6]:
        height, width = part.shape[0] // 2, part.shape[1] // 2
        means = part.reshape(height, 2, width, 2, 3).mean((1, 3))
        assert_allclose(image.imresize(nd.array(part, dtype="uint8"), width, height).asnumpy(), means, atol=0.5)


def test_a_quarter_turn():
    square = PICTURES[0, :, :6].transpose(2, 0, 1)
    assert_allclose(image.imrotate(nd.array(square), 90).asnumpy(), np.rot90(square, axes=(1, 2)), atol=1e-3)


def test_colour_changes():
    source, values = nd.array(PICTURES[0]), PICTURES[0].astype(float)
    grey = values @ [[0.299], [0.587], [0.114]]
    factor = 1 + random.Random(1).uniform(-0.5, 0.5)
    for kind, centre in (
        (image.BrightnessJitterAug, 0),
        (image.ContrastJitterAug, grey.mean()),
        (image.SaturationJitterAug, grey),
    ):
        random.seed(1)
        assert_allclose(kind(0.5)(source).asnumpy(), centre + factor * (values - centre), atol=1e-3)
    assert_array_equal(source.asnumpy(), values)
    assert_allclose(image.HueJitterAug(0.5)(source).asnumpy() @ [[0.299], [0.587], [0.114]], grey, atol=0.3)


def test_hls_shifts_match_the_standard_library():
    def shifted(pixel):
        hue, light, vivid = colorsys.rgb_to_hls(*pixel / 255)
        return colorsys.hls_to_rgb(hue + 20 / 180, min(light + 10 / 255, 1), max(vivid - 30 / 255, 0))

    wanted = np.apply_along_axis(shifted, 2, PICTURES[0]) * 255
    assert_allclose(shifted_in_hls(PICTURES[0], 20, 10, -30), wanted, atol=0.51)


@pytest.mark.parametrize(
    ("handle", "wanted"),
    [
        ("pad", [[([0, 1, 2], 0), ([3, 4, 0], 1)]] * 2),
        ("discard", [[([0, 1, 2], 0)]] * 2),
        ("roll_over", [[([0, 1, 2], 0)], [([3, 4, 0], 1), ([1, 2, 3], 0)]]),
    ],
)
def test_image_iterator(tmp_path, handle, wanted):
    iterator = image.ImageIter(
        3, (3, 4, 4), path_imgrec=records(tmp_path, PICTURES, range(5)), last_batch_handle=handle
    )
    for epoch in wanted:
        batches = list(iterator)
        assert [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches] == epoch
        assert_array_equal(batches[0].data[0].asnumpy(), PICTURES[epoch[0][0], 1:5, 2:6].transpose(0, 3, 1, 2))
        iterator.reset()


def test_a_subclass_with_its_own_cursor_ends():
    class Once(image.ImageIter):
        source = iter([(7, encoded(PICTURES[0]))])

        def next_sample(self):
            return next(self.source)

    (batch,) = Once(3, (3, 4, 4), imglist=[[0, "unused"]])
    assert (batch.label[0].asnumpy().tolist(), batch.pad) == ([7, 7, 7], 2)


def test_a_list_file(tmp_path):
    (tmp_path / "my cat.png").write_bytes(encoded(PICTURES[0]))
    (tmp_path / "x.lst").write_text("4\t1.5\t2\tmy cat.png\r\n\r\n", "utf-8-sig")
    batch = image.ImageIter(1, (3, 6, 8), 2, path_imglist=tmp_path / "x.lst", path_root=tmp_path).next()
    assert batch.label[0].asnumpy().tolist() == [[1.5, 2]]
    (tmp_path / "x.lst").write_text("4,1,cat.png")
    with pytest.raises(mx.MXNetError, match=r"x\.lst, line 1"):
        image.ImageIter(1, (3, 6, 8), path_imglist=tmp_path / "x.lst")


def test_record_iterator(tmp_path):
    options = {"path_imgrec": records(tmp_path, PICTURES, range(5)), "data_shape": (3, 4, 4), "batch_size": 5}
    centres = PICTURES[:, 1:5, 2:6].transpose(0, 3, 1, 2)
    batch = mx.io.ImageRecordIter(mean_g=10, std_b=4, scale=2, mirror=True, **options).next()
    wanted = (centres[..., ::-1] - np.reshape([0, 10, 0], (3, 1, 1))) * np.reshape([2, 2, 0.5], (3, 1, 1))
    assert_array_equal(batch.data[0].asnumpy(), wanted)
    for _ in range(2):  # The mean is computed, and then loaded.
        centred = mx.io.ImageRecordIter(mean_img=tmp_path / "mean", **options).next().data[0]
        assert_allclose(centred.asnumpy(), centres - centres.mean(0), atol=1e-4)
    with pytest.raises(mx.MXNetError, match="label_width is 2, but the record at byte 0"):
        mx.io.ImageRecordIter(label_width=2, **options).next()


@pytest.mark.parametrize(
    "changes",
    [
        {"rand_crop": True, "rand_mirror": True, "pad": 2, "max_random_contrast": 0.2},
        {
            "random_resized_crop": True,
            "min_random_area": 0.3,
            "max_aspect_ratio": 0.2,
            "brightness": 0.3,
            "pca_noise": 0.1,
        },
        {"max_rotate_angle": 20, "max_shear_ratio": 0.1, "min_random_scale": 0.5, "random_h": 20},
    ],
)
def test_random_records_depend_on_the_seed_and_not_on_threads(tmp_path, changes):
    options = {
        "path_imgrec": records(tmp_path, PICTURES, range(5)),
        "data_shape": (3, 4, 4),
        "batch_size": 5,
        **changes,
    }
    batches = [
        mx.io.ImageRecordIter(shuffle=True, seed=seed, preprocess_threads=threads, **options).next()
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    ]
    same, again, other = (batch.data[0].asnumpy()[np.argsort(batch.label[0].asnumpy())] for batch in batches)
    assert_array_equal(same, again)
    assert (same != other).any()


def marked(folder):
    """Black pictures whose one object is white."""
    picture = np.zeros((40, 60, 3), np.uint8)
    picture[10:30, 12:36] = 255
    return records(folder, [picture] * 12, [[2, 5, 7, 0.2, 0.25, 0.6, 0.75]] * 12)


def check_boxes(data, objects):
    for picture, (kind, *box) in zip(data.asnumpy(), objects, strict=True):
        rows, columns = np.nonzero(picture[0] > 127)
        assert kind == 7
        assert_allclose(np.array(box) * 32, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)
    assert len(np.unique(objects, axis=0)) > 6


def test_boxes_follow_their_objects(tmp_path):
    random.seed(0)
    changes = {"rand_crop": 0.7, "rand_pad": 0.7, "rand_mirror": True, "pad_val": 0, "inter_method": 1}
    iterator = image.ImageDetIter(12, (3, 32, 32), marked(tmp_path), **changes)
    iterator.reshape(label_shape=(2, 5))
    batch = iterator.next()
    check_boxes(batch.data[0], batch.label[0].asnumpy()[:, 0])
    assert (batch.label[0].asnumpy()[:, 1] == -1).all()
    iterator.reset()
    assert [255, 0, 0] in next(iterator.draw_next((255, 0, 0), id2labels={7: "box"})).reshape(-1, 3).tolist()


def test_boxes_follow_their_objects_in_records(tmp_path):
    changes = {"rand_crop_prob": 0.7, "min_crop_scales": 0.4, "rand_pad_prob": 0.7, "max_pad_scale": 2, "fill_value": 0}
    batch = mx.io.ImageDetRecordIter(
        path_imgrec=marked(tmp_path),
        data_shape=(3, 32, 32),
        batch_size=12,
        rand_mirror_prob=0.5,
        label_pad_width=8,
        **changes,
    ).next()
    labels = batch.label[0].asnumpy()
    assert (labels[:, [0, 1, 2, 3, 4, 5, -1]] == [3, 32, 32, 7, 2, 5, -1]).all()
    check_boxes(batch.data[0], labels[:, 6:11])
