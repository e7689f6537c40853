import os

import pytest

from graphc_kernels import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_built_once():
    assert [cache.cached("key", lambda n=n: b"code %d" % n) for n in range(2)] == [b"code 0"] * 2
    assert cache.cached("other key", lambda: b"other") == b"other"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"!", lambda b: b + b"more"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cache.cached("key", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cache.cached("key", lambda: b"second"), cache.cached("key", lambda: b"third")] == [b"second"] * 2


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file in the folder's place")
    assert cache.cached("key", lambda: b"code") == b"code"


def test_the_entries_used_longest_ago_are_evicted(folder, monkeypatch):
    monkeypatch.setenv("GRAPHC_CACHE_MB", "1")
    folder.mkdir()
    (folder / "notes.txt").write_text("not ours")
    for n in range(30):
        for path in folder.iterdir():  # File times are too coarse to tell these writes apart.
            os.utime(path, (0, path.stat().st_mtime - 10))
        cache.cached("favourite", lambda n=n: b"%d" % n)
        cache.cached(f"key {n}", lambda: bytes(100_000))
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 1 << 20
    assert cache.cached("favourite", lambda: b"evicted") == b"0"
    assert (folder / "notes.txt").exists()
