import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphc as mx
from graphc import nd

VALUES = np.float32([[1, 2, 3], [4, 5, 6]])
SHAPE = struct.pack("<i2q", 2, 2, 3)
CPU_FLOAT32, GPU_FLOAT32 = struct.pack("<3i", 1, 0, 0), struct.pack("<3i", 2, 1, 0)
V2 = struct.pack("<Ii", 0xF993FAC9, 0) + SHAPE + CPU_FLOAT32 + VALUES.tobytes()


def file_of(records, names=()):
    labels = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return struct.pack("<3Q", 0x112, 0, len(records)) + b"".join(records) + struct.pack("<Q", len(names)) + labels


@pytest.mark.parametrize(
    "head",
    [
        struct.pack("<3I", 2, 2, 3),
        struct.pack("<I", 0xF993FAC8) + SHAPE,
        struct.pack("<Ii", 0xF993FAC9, 0) + SHAPE,
        struct.pack("<Ii", 0xF993FACA, 0) + SHAPE,
    ],
    ids=["before V1", "V1", "V2", "V3"],
)
def test_every_generation_loads(head):
    loaded = nd.load_frombuffer(file_of([head + GPU_FLOAT32 + VALUES.tobytes()], [b"w"]))
    assert_array_equal(loaded["w"].asnumpy(), VALUES, strict=True)
    assert loaded["w"].context == mx.cpu()


def test_saving_writes_mxnets_bytes(tmp_path):
    nd.save(tmp_path / "a", {"größe": nd.array(VALUES)})
    assert (tmp_path / "a").read_bytes() == file_of([V2], ["größe".encode()])


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int8", "int32", "int64", "bool", "bfloat16"])
def test_dtypes_and_odd_shapes_survive(tmp_path, dtype):
    arrays = [nd.array(values, dtype=dtype) for values in (VALUES, 3, np.zeros((2, 0)))]
    nd.save(tmp_path / "a", arrays)
    for got, want in zip(nd.load(tmp_path / "a"), arrays, strict=True):
        assert_array_equal(got.asnumpy(), want.asnumpy(), strict=True)


def test_an_uninitialized_record_does_not_hide_the_next():
    blank, full = nd.load_frombuffer(file_of([struct.pack("<Iii", 0xF993FAC9, -1, 0), V2]))
    assert blank.size == 0
    assert_array_equal(full.asnumpy(), VALUES)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html>", "HTML"),
        (b'\xef\xbb\xbf{"nodes": []}', "swapped"),
        (b"hello, world", "not a .params file"),
        (file_of([struct.pack("<Iii2q", 0xF993FAC9, 0, 2, 2**32, 2**32) + CPU_FLOAT32]), "truncated"),
        (file_of([struct.pack("<Iii3q", 0xF993FAC9, 0, 3, 2**62, 2**62, 0) + CPU_FLOAT32]), "too large"),
        (file_of([struct.pack("<Iii2q", 0xF993FAC9, 0, 2, -2, -2) + CPU_FLOAT32]), "negative"),
        (file_of([struct.pack("<Ii", 0xF993FAC9, 2) + SHAPE]), "truncated"),
        (file_of([V2, V2], [b"w", b"w"]), "two arrays are named 'w'"),
        (file_of([V2, V2], [b"w"]), "names"),
        (file_of([V2], [b"\xff"]), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, contents, cause):
    (tmp_path / "net.params").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"net\.params: .*{cause}"):
        nd.load(tmp_path / "net.params")


def test_every_truncation_is_refused():
    contents = file_of([V2, V2], [b"a", b"b"])
    for length in range(1, len(contents)):
        with pytest.raises(mx.MXNetError, match="truncated"):
            nd.load_frombuffer(contents[:length])


def test_mutations_load_or_are_refused_cleanly():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(3000):
        contents = np.frombuffer(file_of([V2, V2], [b"a", b"b"]), np.uint8).copy()
        contents[rng.integers(len(contents), size=2)] = rng.choice([0, 1, 12, 127, 128, 255], 2)
        try:
            assert sum(array.size for array in nd.load_frombuffer(contents.tobytes()).values()) < len(contents)
        except mx.MXNetError:
            refused += 1
        except AttributeError:  # The count of names became 0, which makes a valid list.
            assert isinstance(nd.load_frombuffer(contents.tobytes()), list)
    assert 0 < refused < 3000


def test_a_failed_save_keeps_the_old_file(tmp_path):
    nd.save(tmp_path / "a", [nd.array(VALUES)])
    with pytest.raises(UnicodeEncodeError):  # Raised once the arrays are already written.
        nd.save(tmp_path / "a", {"\ud800": nd.ones(2)})
    with pytest.raises(TypeError, match=r"mx\.nd\.array"):
        nd.save(tmp_path / "a", [VALUES])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [file_of([V2])]
