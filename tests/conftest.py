"""Keeps the tests out of the user's kernel cache, and the slow ones out of the everyday run."""

import os
import shutil
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that need downloads or minutes")


def pytest_configure(config):
    os.environ.setdefault("GRAPHC_CUDA", "simulator")  # With "driver", the same tests run on a real GPU.
    if hasattr(config, "workerinput"):  # Parallel workers inherit the cache, and so share their kernels.
        return
    cache = tempfile.TemporaryDirectory(prefix="graphc-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["GRAPHC_CACHE_DIR"] = cache.name


def pytest_collection_modifyitems(config, items):
    if config.getoption("--slow") or os.environ.get("CI", "").lower() not in ("", "0", "false"):
        return
    for item in items:
        if marker := item.get_closest_marker("slow"):
            reason = marker.kwargs.get("reason") or next(iter(marker.args), "is slow")
            item.add_marker(pytest.mark.skip(reason=f"{reason}; run it with --slow"))


@pytest.fixture(params=["auto", "compiled"])
def eager_mode(request, monkeypatch):
    """Runs a test with small calls on the interpreter, and again as generated code."""
    from graphc.ndarray._computation import forget_plans

    monkeypatch.setenv("GRAPHC_EAGER", request.param)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(scope="session")
def gpu():
    """The first CUDA device."""
    from graphc_runtime import cuda

    if cuda.simulated() and not shutil.which("cc") and not os.environ.get("CI"):
        pytest.skip("the GPU simulator needs cc")
    return cuda.device(0)


@pytest.fixture(scope="session")
def simulated_gpu(gpu):
    """For tests of faults, which a real GPU would miss or not recover from."""
    if "simulator" not in gpu.name:
        pytest.skip("needs the GPU simulator")
    return gpu


@pytest.fixture
def second_gpu(gpu):
    from graphc_runtime import cuda

    if cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    return cuda.device(1)
