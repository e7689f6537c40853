"""`mx.profiler` and `graphc profile`: names, counts and operations are exact. Times are bounded from below alone."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
from graphc._cli import main
from graphc.profiler import _recording, _stopwatch

BATCH, WIDTH, HIDDEN = 6, 40, 24
RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((BATCH, WIDTH), np.float32), RNG.standard_normal((HIDDEN, WIDTH), np.float32)
FLOPS = 2 * BATCH * WIDTH * HIDDEN

SCRIPT = """
import sys, time
import graphc as mx

class Slow(mx.io.DataIter):
    def __next__(self):
        time.sleep(0.03)
        return mx.io.DataBatch([mx.nd.ones((6, 40))])

print("arguments:", *sys.argv[1:])
net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=24, no_bias=True, name="scripted")
executor = net.simple_bind(mx.cpu(), data=(6, 40), grad_req="null")
for _, batch in zip(range(2), Slow()):
    executor.forward(data=batch.data[0])
assert "fail" not in sys.argv
"""


def dense(name):
    return mx.sym.FullyConnected(mx.sym.var("data"), mx.sym.var("w"), num_hidden=HIDDEN, no_bias=True, name=name)


def bound(name):
    return dense(name).bind(mx.cpu(), {"data": mx.nd.array(X), "w": mx.nd.array(W)}, grad_req="null")


def totals():
    return json.loads(mx.profiler.dumps(format="json"))


def rows(text):
    return [row for name, row in totals()["Time"]["operator"].items() if text in name]


def trace(path="profile.json"):
    return json.loads(Path(path).read_text())["traceEvents"]


@pytest.fixture(autouse=True)
def _fresh_profiler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mx.profiler.set_config()
    mx.profiler.dump()  # Starts a new trace.
    yield
    mx.profiler.dump()
    mx.profiler.dumps(reset=True)


@pytest.fixture
def graphc(capsys):
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_kernels_are_counted_under_each_networks_own_names_while_it_runs():
    first, second = bound("first"), bound("second")  # These share a Program.
    first.forward()
    mx.profiler.resume()  # It was never started.
    first.forward()
    mx.profiler.set_state("run")
    for _ in range(3):
        first.forward()
    mx.profiler.pause()
    first.forward()
    mx.profiler.resume()
    np.testing.assert_allclose(second.forward()[0].asnumpy(), X @ W.T, atol=1e-4)
    mx.profiler.set_state("stop")
    second.forward()
    (row,) = rows("forward: first matmul")
    assert (row["Count"], rows("forward: second matmul")[0]["Count"]) == (3, 1)
    assert 0 < row["Min"] <= row["Avg"] <= row["Max"] < row["Total"] < totals()["Split"]["kernels"]
    assert row["GFLOP/s"] * row["Avg"] * 1e6 == pytest.approx(FLOPS)
    assert row["GB/s"] * row["Avg"] * 1e6 == pytest.approx(X.nbytes + W.nbytes + 4 * BATCH * HIDDEN)
    assert "forward: first matmul" in mx.profiler.dumps(reset=True)
    assert not rows("first")


def test_the_trace_nests_kernels_in_their_stage():
    executor = bound("layer")
    mx.profiler.set_state("run")
    executor.forward()
    mx.profiler.dump()
    mx.profiler.dump()  # Must not replace the trace with an empty one.
    (stage,) = (event for event in trace() if event["name"] == "forward")
    (kernel,) = (event for event in trace() if event["name"].startswith("layer matmul"))
    assert stage["ts"] <= kernel["ts"] < kernel["ts"] + kernel["dur"] <= stage["ts"] + stage["dur"]
    assert kernel["tid"] == stage["tid"]


def test_every_turn_of_a_loop_is_counted_when_the_trace_is_full(monkeypatch):
    monkeypatch.setattr(_stopwatch, "MOST_LOGGED", 4)
    monkeypatch.setattr(_recording, "MOST_EVENTS", 10)
    mx.profiler.dump()

    def turn(item, state):
        return [], mx.sym.tanh(item + state, name="squash")

    _, last = mx.sym.contrib.foreach(turn, mx.sym.var("data"), mx.sym.var("state"))
    executor = last.bind(mx.cpu(), {"data": mx.nd.array(W), "state": mx.nd.zeros(WIDTH)}, grad_req="null")
    want = np.zeros(WIDTH)
    for item in W:
        want = np.tanh(item + want)
    mx.profiler.set_state("run")
    for _ in range(2):
        np.testing.assert_allclose(executor.forward()[0].asnumpy(), want, atol=1e-5)
    with pytest.warns(UserWarning, match="the totals have all"):
        mx.profiler.dump()
    assert [row["Count"] for row in rows("tanh")] == [2 * HIDDEN]


def test_array_functions_are_counted_and_name_their_kernels():
    large = mx.nd.ones((300, 300))
    mx.profiler.set_state("run")
    for _ in range(3):
        assert mx.nd.dot(large, large).asnumpy().min() == 300
    assert totals()["Time"]["operator"]["dot"]["Count"] == rows("forward: dot matmul")[0]["Count"] == 3
    assert totals()["Split"]["operators"] > totals()["Split"]["kernels"] == 0
    large.attach_grad()
    with mx.autograd.record():
        y = mx.nd.tanh(large)
    y.backward()
    assert totals()["Time"]["operator"]["_backward_tanh"]["Count"] == 1


def test_threads_lose_no_counts():
    compiled = mx.compile(mx.Model(dense("served"), {"w": W}), {"data": X.shape})
    mx.profiler.set_state("run")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compiled, [X] * 100))
    assert rows("forward: served matmul")[0]["Count"] == 100


def test_users_entries():
    domain = mx.profiler.Domain("mine")
    with domain.new_task("unseen"):
        counter = domain.new_counter("items", 5)
    mx.profiler.set_state("run")
    task = domain.new_task("work")
    task.start()
    with mx.profiler.scope("outer"), mx.profiler.scope("inner"), domain.new_frame("frame"), mx.profiler.Event("\x1b"):
        time.sleep(0.002)
    task.stop()
    counter += 2
    counter.decrement(3)
    domain.new_marker("here").mark()
    mx.profiler.set_state("stop")
    times = {title: list(section) for title, section in totals()["Time"].items() if section}
    assert times == {"mine": ["work"], "mine,frame": ["frame"], "event": ["\x1b"], "scope": ["outer", "outer:inner"]}
    assert totals()["Time"]["mine"]["work"]["Total"] >= 2
    assert "\x1b" not in mx.profiler.dumps()
    assert [event["args"]["items"] for event in trace() if event["name"] == "items"] == [7, 4]
    assert [event["ph"] for event in trace() if event["name"] in ("work", "here")] == ["b", "e", "i"]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: mx.profiler.set_config(profile_everything=True), "profile_all"),
        (lambda: mx.profiler.set_config(profile_all="maybe"), "'true'"),
        (lambda: mx.profiler.set_config(filename="nowhere/trace.json"), "folder that exists"),
        (lambda: mx.profiler.set_state("go"), "'run'"),
        (lambda: mx.profiler.dumps(sort_by="name"), "'total'"),
        (lambda: mx.profiler.pause("server"), "no parameter server"),
    ],
)
def test_mistakes_are_named(call, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        call()


def test_a_trace_that_was_never_dumped_is_written_at_exit():
    code = "import graphc as mx; mx.profiler.set_state('run'); mx.profiler.Domain('d').new_marker('last').mark()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    assert trace()[-1]["name"] == "last"


def test_the_command_reports_one_call_of_a_model(graphc):
    mx.model.save_checkpoint("net", 0, dense("fc"), {"w": mx.nd.array(W)}, {})
    status, out, _ = graphc(f"profile net --shape {BATCH},{WIDTH} --runs 4 --json --trace t.json")
    (row,) = json.loads(out)["kernels"]
    assert (status, row["layers"], row["launches"], row["flops"]) == (0, ["fc"], 1, FLOPS)
    assert row["share_of_peak"] == pytest.approx(row["gflops_per_second"] / json.loads(out)["peak_gflops"])
    assert sum(event["name"].startswith("fc matmul") for event in trace("t.json")) == 4
    assert "forward  fc\n" in graphc(f"profile net --shape {BATCH},{WIDTH} --runs 2 --by layer")[1]


def test_the_command_splits_a_scripts_time(graphc):
    Path("train.py").write_text(SCRIPT)
    status, out, err = graphc("profile train.py --json -- --top -x")
    split = json.loads(out)["split_seconds"]
    assert status == 0 and "arguments: --top -x" in err
    assert split["data"] >= 0.06 and split["compiling"] > 0 and split["kernels"] > 0

    status, out, err = graphc("profile train.py fail")
    assert status == 1 and "scripted" in out and "train.py raised AssertionError" in err
    assert graphc("profile train.py --runs 2")[0] == 2
    assert graphc("profile absent.py")[0] == 1
