"""Vocabularies, files of word vectors, and padding."""

import gzip
import struct
from collections import Counter

import pytest

import graphc as mx
from graphc.contrib.text import embedding, utils, vocab

TEXT = "the 1 2\n. . . 3 4\ncafé 5 6\n"
BINARY = b"3 2\n" + b"".join(
    token.encode() + b" " + struct.pack("<2f", n, n + 1) + b"\n" for token, n in (("the", 1), (".", 3), ("café", 5))
)


def test_a_vocabulary():
    counter = utils.count_tokens_from_str("c B b\na  a d <pad>", to_lower=True)
    words = vocab.Vocabulary(counter, 3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "a", "b", "c"]
    assert (words.to_indices(["b", "d"]), words.to_tokens(2)) == ([3, 0], "a")


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("glove.txt", TEXT.encode()),
        ("windows.txt", ("3 2\n" + TEXT).replace("\n", " \r\n").encode("utf-8-sig")),
        ("vectors.bin", BINARY),
        ("vectors.bin.gz", gzip.compress(BINARY, mtime=0)),
    ],
)
def test_files_of_vectors(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    vectors = embedding.create("word2vec", pretrained_file_path=tmp_path / name)
    assert vectors.idx_to_vec.asnumpy().tolist() == [[0, 0], [1, 2], [3, 4], [5, 6]]
    assert vectors.get_vecs_by_tokens("Café", lower_case_backup=True).asnumpy().tolist() == [5, 6]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("x.txt", b"a 1 2\nb 3\n", "line 2: it needs a token and 2 numbers"),
        ("x.txt", b"a 1 2\nb 3 4 5\n", "line 2: it needs a token and 2 numbers"),
        ("x.txt", b"a 1 2\nb 3 4,5\n", "line 2: '4,5' is not a number"),
        ("x.txt", b"3 2\na 1 2\n", "first line says 3"),
        ("x.txt", b"caf\xe9 1 2\n", "give its encoding"),
        ("x.bin", BINARY[:-3], "truncated or damaged at vector 3"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=cause):
        embedding.Word2Vec(tmp_path / name)


def test_vectors_for_a_vocabulary(tmp_path):
    (tmp_path / "glove").mkdir()
    (tmp_path / "glove" / "small.txt").write_text(TEXT, "utf-8")
    words = vocab.Vocabulary(Counter(["café", "new"]), reserved_tokens=["<pad>"])
    glove = embedding.GloVe("small.txt", tmp_path, mx.nd.ones, words)
    glove.update_token_vectors("new", mx.nd.array([7, 8]))
    assert glove.idx_to_vec.asnumpy().tolist() == [[1, 1], [1, 1], [5, 6], [7, 8]]
    assert embedding.CompositeEmbedding(words, [glove, glove]).idx_to_vec.asnumpy()[2].tolist() == [5, 6, 5, 6]


def test_padding():
    assert utils.pad_sequences([[1, 2, 3], [4], []]).asnumpy().tolist() == [[1, 2, 3], [4, 0, 0], [0, 0, 0]]
    assert utils.pad_sequences([[1, 2, 3], [4]], 2, -1, "left").asnumpy().tolist() == [[2, 3], [-1, 4]]


def test_wikitext(tmp_path):
    (tmp_path / "wiki.train.tokens").write_text(" a b \n \n a \n")
    dataset = mx.gluon.contrib.data.text.WikiText2(tmp_path, seq_len=2)
    assert [[part.asnumpy().tolist() for part in sample] for sample in dataset] == [[[2, 3], [3, 1]], [[1, 2], [2, 1]]]
