"""Iterators over CSV, LibSVM and MNIST files, and those that wrap others."""

import gzip
import struct

import numpy as np
import pytest

import graphc as mx

CSV = "1.5,-2,3\n4,5e2,6\n"
SVM = "1 0:0.5 2:1.5\n-1\n2 1:-2\n"

SAVED_BY_PEOPLE = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no_last_newline": lambda text: text.strip().encode(),
    "comment": lambda text: ("# saved in 2019\n" + text).encode(),
    "header": lambda text: ("größe,b,c\n" + text).encode("cp1252"),
}
AS_TABLES = {
    "semicolons": lambda text: ("sep=;\na;b;c\n" + text.replace(",", ";") + ";;\n").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "spaces": lambda text: text.replace(",", "   ").encode(),
    "quotes": lambda text: "".join('"' + line.replace(",", '", "') + '"\n' for line in text.split()).encode(),
    "trailing": lambda text: text.replace("\n", ",\n").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="table"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return tmp_path / name

    return save


def epochs(iterator, count=1):
    seen = []
    for _ in range(count):
        seen.append([(batch.label[0].asnumpy().tolist(), batch.pad) for batch in iterator])
        iterator.reset()
    return seen


def csv(path, **options):
    return mx.io.CSVIter(**{"data_csv": path, "data_shape": (3,), "batch_size": 2, **options})


@pytest.mark.parametrize("form", [*SAVED_BY_PEOPLE, *AS_TABLES])
def test_csv_as_people_save_it(saved, form):
    batch = csv(saved((SAVED_BY_PEOPLE | AS_TABLES)[form](CSV))).next()
    assert (batch.data[0].asnumpy().tolist(), batch.pad) == ([[1.5, -2, 3], [4, 500, 6]], 0)


@pytest.mark.parametrize("form", SAVED_BY_PEOPLE)
def test_libsvm_as_people_save_it(saved, form):
    batch = mx.io.LibSVMIter(data_libsvm=saved(SAVED_BY_PEOPLE[form](SVM)), data_shape=(3,), batch_size=3).next()
    assert batch.data[0].stype == "csr"
    assert batch.data[0].asnumpy().tolist() == [[0.5, 0, 1.5], [0, 0, 0], [0, -2, 0]]
    assert (batch.label[0].asnumpy().tolist(), batch.pad) == ([1, -1, 2], 0)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,2,3\n\n4,5\n", {}, "line 3: data_shape needs 3 values"),
        ("1,,3\n", {}, "line 1: value 2 is empty"),
        ("NA,NA,NA\n1,2,3\n", {}, "line 1: value 1 is 'NA'"),
        ("#N/A,2,3\n1,2,3\n", {}, "line 1: value 1 is '#N/A'"),
        ("1,5;2;3\n", {}, "line 1: .*decimal=','"),
        ("1.234;2,5;3\n", {"decimal": ","}, "line 1: value 1 is '1.234'"),
        ("Sales\na,b,c\n1,2,3\n", {}, "line 2: .*skip_rows=2"),
        ("1,2,3\n1,2.5,3\n", {"dtype": "int32"}, "line 2: value 2 is 2.5, which int32"),
        ("1,2,300\n", {"dtype": "uint8"}, "line 1: value 3 .* uint8"),
        ("1,2,1e60\n", {}, "line 1: value 3 .* float32"),
        ("a,b,c\n", {}, "no rows"),
    ],
)
def test_a_bad_csv_file_is_refused_by_line(saved, text, options, cause):
    with pytest.raises(mx.MXNetError, match=f"table.*{cause}"):
        csv(saved(text), **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:1", "index 3 does not fit"),
        ("1 1:1 1:2", "index 1 is there twice"),
        ("1 0:0,5", "'0:0,5' is not index:value"),
        ("1;0:1;2:1", "must start with one number"),
        ("0:1 2:1", "must start with one number"),
        ("1 -1:1", "not index:value"),
    ],
)
def test_a_bad_libsvm_file_is_refused_by_line(saved, line, cause):
    with pytest.raises(mx.MXNetError, match=f"table, line 3: .*{cause}"):
        mx.io.LibSVMIter(data_libsvm=saved(f"1 0:1\n\n{line}\n"), data_shape=(3,), batch_size=1)


def test_csv_options(saved):
    path = saved("Title\n0;1;2\n1,5;2;3\n")
    assert csv(path, decimal=",", skip_rows=1, header=True, batch_size=1).getdata().asnumpy().tolist() == [[1.5, 2, 3]]
    exact = csv(saved(f"{2**62 + 1},2.0,3\n"), dtype="int64", batch_size=1)
    assert exact.getdata().asnumpy().tolist() == [[2**62 + 1, 2, 3]]
    with pytest.raises(mx.MXNetError, match=r"has 2 rows, but .* has 1"):
        csv(saved(CSV), label_csv=saved("1\n", "labels"))
    with pytest.warns(UserWarning, match="no argument 'shuffle'"):
        csv(saved(CSV), shuffle=True)


def test_the_last_batch_is_filled_from_the_next_epoch(saved):
    path = saved("1\n2\n3\n4\n5\n")
    options = {"data_shape": 1, "label_csv": path, "batch_size": 3}
    first = [([1, 2, 3], 0), ([4, 5, 1], 1)]
    assert epochs(csv(path, **options), 4) == [first, [([2, 3, 4], 0), ([5, 1, 2], 2)], [([3, 4, 5], 0)], first]
    assert epochs(csv(path, round_batch=False, **options), 2) == [first, first]


def test_libsvm_parts_and_sparse_labels(saved):
    options = {"data_libsvm": saved("1 qid:3 2:1 0:4 # note\n2\n3\n"), "data_shape": (3,), "batch_size": 1}
    assert epochs(mx.io.LibSVMIter(num_parts=2, part_index=1, **options)) == [[([3], 0)]]
    batch = mx.io.LibSVMIter(label_libsvm=saved("0 1:7\n0\n0\n", "labels"), label_shape=(2,), **options).next()
    assert [x.asnumpy().tolist() for x in batch.data + batch.label] == [[[4, 0, 1]], [[0, 7]]]


def test_mnist(saved):
    images = saved(gzip.compress(struct.pack(">4I", 2051, 3, 1, 2) + bytes([0, 64, 128, 32, 9, 9])), "images.gz")
    labels = saved(struct.pack(">2I", 2049, 3) + bytes([7, 8, 9]))
    (batch,) = mx.io.MNISTIter(image=images, label=labels, batch_size=2, shuffle=False, flat=True)
    assert [x.asnumpy().tolist() for x in batch.data + batch.label] == [[[0, 0.25], [0.5, 0.125]], [7, 8]]
    with pytest.raises(mx.MXNetError, match="not a file of MNIST images"):
        mx.io.MNISTIter(image=labels, label=images)


def numbers(count):
    return mx.io.NDArrayIter(np.zeros((count, 1)), np.arange(count), 2)


def test_resizing_starts_over():
    assert epochs(mx.io.ResizeIter(numbers(4), 3)) == [[([0, 1], 0), ([2, 3], 0), ([0, 1], 0)]]
    assert epochs(mx.io.ResizeIter(numbers(4), 1, reset_internal=False), 2) == [[([0, 1], 0)], [([2, 3], 0)]]


def test_prefetching_joins_and_renames():
    joined = mx.io.PrefetchingIter([numbers(3), numbers(3)], [{"data": "a"}, {"data": "b"}])
    assert [desc.name for desc in joined.provide_data] == ["a", "b"]
    assert len(joined.next().data) == 2
    joined.reset()
    assert epochs(joined, 2) == epochs(numbers(3), 2)
    with pytest.raises(mx.MXNetError, match="do not end together"):
        list(mx.io.PrefetchingIter([numbers(2), numbers(4)]))


def test_prefetching_keeps_refilled_arrays_apart_and_passes_errors_on():
    class Refilling(mx.io.DataIter):
        array = mx.nd.zeros(1)

        def next(self):
            self.array += 1
            if self.array > 3:
                raise OSError("the disk is gone")
            return mx.io.DataBatch([self.array])

    iterator = mx.io.PrefetchingIter(Refilling(1))
    assert [batch.data[0].asscalar() for batch in [next(iterator) for _ in range(3)]] == [1, 2, 3]
    with pytest.raises(OSError, match="disk"):
        next(iterator)
