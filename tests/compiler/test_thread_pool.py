import os
import subprocess
import sys

import pytest

from graphc_runtime.limits import cgroup_cores
from graphc_runtime.threads import thread_count

PRELUDE = """
import hashlib, os, threading, time
import numpy as np
import graphc as mx

def bound():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=300, name="fc")
    rng = np.random.default_rng(0)
    shapes = {"data": (200, 300), "fc_weight": (300, 300), "fc_bias": (300,)}
    args = {name: mx.nd.array(rng.normal(size=shape)) for name, shape in shapes.items()}
    return mx.sym.sum(mx.sym.tanh(net), axis=0).bind(mx.cpu(), args)

def digest(executor):
    return hashlib.sha256(executor.forward()[0].asnumpy()).hexdigest()

executor = bound()
first = digest(executor)
"""


def run(script, threads=5):
    environment = os.environ | {"GRAPHC_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True).stdout


def test_every_run_gives_the_same_bits_whoever_has_the_pool():
    script = """
found = set()
def work(executor):
    found.update(digest(executor) for _ in range(100))
callers = [threading.Thread(target=work, args=(bound(),)) for _ in range(4)]
[caller.start() for caller in callers], [caller.join() for caller in callers]
print(found == {first})
"""
    assert run(script) == "True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_forked_child_starts_workers_of_its_own():
    script = """
if os.fork() == 0:
    print(digest(executor) == first, len(os.listdir("/proc/self/task")), flush=True)
    os._exit(0)
os.wait()
print(digest(executor) == first)
"""
    assert run(script, threads=3) == "True 3\nTrue\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads thread states in /proc")
def test_idle_workers_sleep_and_wake_again():
    script = """
def busy():
    tasks = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    return [task for task in tasks if open(f"/proc/self/task/{task}/stat").read().split()[2] != "S"]
for _ in range(3):
    while busy():
        time.sleep(0.01)
    print(digest(executor) == first)
"""
    assert run(script) == "True\n" * 3


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.delenv("GRAPHC_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert thread_count() == 7
    monkeypatch.setenv("GRAPHC_NUM_THREADS", "3")
    assert thread_count() == 3
    monkeypatch.setenv("GRAPHC_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="GRAPHC_NUM_THREADS is 'many'"):
        thread_count()


def test_the_tightest_cgroup_quota_counts(tmp_path):
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/cpu.max").write_text("250000 100000\n")
    (tmp_path / "pod/job/cpu.max").write_text("max 100000\n")
    assert cgroup_cores(tmp_path, "0::/pod/job\n") == 2.5
    (tmp_path / "cpu,cpuacct").mkdir()
    (tmp_path / "cpu,cpuacct/cpu.cfs_quota_us").write_text("50000\n")
    (tmp_path / "cpu,cpuacct/cpu.cfs_period_us").write_text("100000\n")
    assert cgroup_cores(tmp_path, "5:memory:/x\n4:cpu,cpuacct:/docker/abc\n") == 0.5
