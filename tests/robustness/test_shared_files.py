"""The cache and checkpoints, among other processes, on a full disk, and when the writer is killed."""

import sys

import pytest

from processes import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and unnamed files")


def test_a_cache_that_is_shared_damaged_full_or_read_only(tmp_path):
    script = """
    import resource, tempfile, numpy.testing
    from pathlib import Path
    from graphc._program import build, keeping

    keeping.LEAST_VALUES = 0
    model, x = mx.Model(mx.sym.var("x") * 3), random(5)
    scratch = tempfile.TemporaryDirectory()
    os.chmod(scratch.name, 0o755)
    os.environ["GRAPHC_CACHE_DIR"] = str(cache := Path(scratch.name))

    def use():
        assert_close(mx.compile(model, {"x": (5,)})(x)[0], x * 3)

    def entries():
        return {path.name: path.read_bytes() for path in cache.iterdir()}

    def on_a_full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        use()

    def read_only():
        assert_close(mx.compile(mx.Model(mx.sym.var("x") + 1), {"x": (5,)})(x)[0], x + 1)  # Imports, as the owner.
        before = entries()
        cache.chmod(0o555)
        if os.getuid() == 0:
            os.seteuid(65534)
        use()
        assert entries() == before

    assert in_child(on_a_full_disk)() == 0 and not entries()
    assert [wait() for wait in [in_child(use) for _ in range(3)]] == [0] * 3
    whole = entries()
    assert len(whole) == 3  # The kernel, the pool and the Program.
    for name, contents in whole.items():
        (cache / name).write_bytes(contents[:-9] + b"scribbled")
    assert in_child(use)() == 0 and entries() == whole
    for name in whole:
        (cache / name).unlink()
    assert in_child(read_only)() == 0
    """
    run_script(script, tmp_path)


WRITERS = {
    "checkpoint": 'module.save_checkpoint("out/m", 1, save_optimizer_states=True)',
    "model": 'model.save("out/m-symbol.json")',
    "safetensors": 'model.save("out/m.safetensors")',
    "npz": 'model.save("out/m.npz")',
    "export": 'block.export("out/m")',
    "block": 'block.save("out/m")',
    "onnx": 'model.save("out/m.onnx", {"data": (2, 3)})',
    "library": 'mx.compile(model, {"data": (2, 3)}).export_library("out/libm.so")',
}


@pytest.mark.parametrize(
    "names", [["checkpoint", "model"], pytest.param([*WRITERS][2:], marks=pytest.mark.slow("links a library"))]
)
def test_a_killed_writer_leaves_each_file_old_or_whole(tmp_path, names):
    script = f"""
    import itertools, shutil
    from pathlib import Path

    block = mx.gluon.nn.Dense(2)
    block.initialize(), block.hybridize(), block(mx.nd.ones((2, 3)))
    module = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), label_names=None)
    module.bind([("data", (2, 3))]), module.init_params(), module.init_optimizer()
    model, out = mx.Model(module.symbol, module.get_params()[0]), Path("out")

    def files():
        return {{path.name: path.read_bytes() for path in out.iterdir()}}

    def killed(write, calls):
        "Just before a file would be complete on the disk."
        counter = itertools.count()
        os.fsync = lambda _: next(counter) == calls and os.kill(os.getpid(), signal.SIGKILL)
        write()

    for write in [{", ".join(f"lambda: {WRITERS[name]}" for name in names)}]:
        shutil.rmtree(out, ignore_errors=True), out.mkdir(), write()
        whole = files()
        for calls in range(len(whole)):
            for name in whole:
                (out / name).write_bytes(b"old")
            assert in_child(lambda: killed(write, calls))() == -signal.SIGKILL
            found = files()
            assert found.keys() == whole.keys(), found.keys()
            new = [name for name in found if found[name] != b"old"]
            assert len(new) == calls and all(len(found[name]) == len(whole[name]) for name in new)
            assert not any(name.endswith(".params") for name in new), "the parameters must come last"
    """
    run_script(script, tmp_path, TMPDIR=tmp_path)
