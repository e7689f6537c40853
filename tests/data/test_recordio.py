"""RecordIO files."""

import pickle

import numpy as np
import pytest

import graphc as mx
from graphc import recordio

MAGIC = bytes.fromhex("0a23d7ce")


def test_the_bytes_on_disk(tmp_path):
    records = [b"a", b"", b"head" + MAGIC + b"x" + MAGIC]
    with recordio.MXRecordIO(tmp_path / "x.rec", "w") as writer:
        for record in records:
            writer.write(record)
    parts = ["01000000 61000000", "00000000", "04000020 68656164", "05000060 780a23d7ce000000"]
    assert (tmp_path / "x.rec").read_bytes() == b"".join(MAGIC + bytes.fromhex(part) for part in parts)
    assert list(iter(recordio.MXRecordIO(tmp_path / "x.rec", "r").read, None)) == records


def test_keys_headers_and_pickles(tmp_path):
    paths = tmp_path / "x.idx", tmp_path / "x.rec"
    writer = recordio.MXIndexedRecordIO(*paths, "w", str)
    writer.write_idx("a cat", recordio.pack((0, [1, 2], 3, 4), b"one"))
    writer.write_idx("b", recordio.pack((0, 2.5, 0, 0), b"two"))
    del writer
    reader = pickle.loads(pickle.dumps(recordio.MXIndexedRecordIO(*paths, "r", str)))
    assert recordio.unpack(reader.read_idx("b")) == ((0, 2.5, 0, 0), b"two")
    header, payload = recordio.unpack(reader.read_idx("a cat"))
    assert (header.flag, header.label.tolist(), header.id, header.id2, payload) == (2, [1, 2], 3, 4, b"one")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "x.rec").write_bytes(b"old")
    with pytest.raises(TypeError, match="encode"), recordio.MXRecordIO(tmp_path / "x.rec", "w") as writer:
        writer.write("text")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_damage_is_refused(tmp_path):
    whole = MAGIC + bytes.fromhex("04000020 68656164") + MAGIC + bytes.fromhex("04000060 7461696c")
    cases = [(whole[:cut], "truncated") for cut in range(1, len(whole))]
    for contents, cause in [*cases, (b"<html></html>", "no RecordIO file"), (whole[:12] * 2, "damaged")]:
        (tmp_path / "x.rec").write_bytes(contents)
        with pytest.raises(mx.MXNetError, match=rf"x\.rec.*{cause}"):
            recordio.MXRecordIO(tmp_path / "x.rec", "r").read()


def test_images_are_packed_in_bgr_order():
    picture = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    record = recordio.pack_img((0, 1, 0, 0), picture, img_fmt=".png")
    assert recordio.unpack_img(record)[1].tolist() == picture.tolist()
    assert mx.image.imdecode(recordio.unpack(record)[1]).asnumpy().tolist() == picture[..., ::-1].tolist()
    assert recordio.unpack_img(recordio.pack_img((0, 1, 0, 0), picture[..., 0]))[1].shape == (2, 3)
