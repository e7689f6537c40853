"""The benchmarks run, and refuse to time wrong results. No time is judged here."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

DRIVER = """
import os
import numpy as np

def job():
    print("engines may print")
    return {"output": np.full(3, float(os.environ["ANSWER"]))}, lambda: None
"""


def script(name, *words):
    return subprocess.run(
        [sys.executable, BENCHMARKS / name, *words], capture_output=True, text=True, timeout=300, check=False
    )


def test_a_run_is_printed_saved_and_published(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))
    done = script("run.py", "--alone", "-k", "training mlp,memory mlp", "--rounds", "1", "--seconds", "0")
    assert re.search(r"\| mlp +\| +[\d.]+ \|", done.stdout), done.stderr
    assert done.returncode == ("MISSED" in done.stdout)
    run = json.loads((tmp_path / "results.json").read_text())
    arena, live_set, _, once = run["sections"]["memory"]["tables"][0]["rows"]["mlp backward"]
    assert 0 < once < live_set
    assert arena >= live_set >= 128 * (512 + 256) * 4 / 2**20  # The backward pass needs both hidden layers.

    page = Path(shutil.copy(BENCHMARKS.parent / "docs" / "performance.md", tmp_path))
    assert "unchecked" in script("publish.py", "--page", page).stderr
    table = {"title": "step (ms)", "columns": ["graphc", "peer", "speed-up"], "rows": {"a<b": [2.0, 3.0, 1.5]}}
    target = {"name": "mean", "figure": 1.5, "relation": "at least", "bound": 1.6}
    section = {"tables": [table], "targets": [target], "error": None, "disturbance": 0.5}
    run |= {"alone": False, "sections": {"inference": section, "training": section}}
    (tmp_path / "results.json").write_text(json.dumps(run))
    for _ in range(2):
        assert script("publish.py", "--page", page).returncode == 0
        assert page.read_text().count("| a<b | 2.00 | 3.00 | 1.50 |") == 2
    assert "Other processes took 50%" in page.read_text()
    assert "| mean | 1.50 | at least 1.6 | MISSED |" in page.read_text()
    assert "a<b" in ElementTree.parse(page.with_suffix(".svg")).getroot().itertext()


@pytest.mark.parametrize(("answer", "complaint"), [("1.1", "differs"), ("nan", "differs"), ("text", "ValueError")])
def test_a_wrong_or_failing_engine_stops_the_benchmark(answer, complaint, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import harness

    (tmp_path / "constant.py").write_text(DRIVER)
    peer = harness.Engine("peer", sys.executable, "constant", {"PYTHONPATH": str(tmp_path), "ANSWER": "1"})
    faulty = replace(peer, name="faulty", environment=peer.environment | {"ANSWER": answer})
    job = harness.Job("job", {}, {"output": 1e-3})
    with harness.Worker(peer) as first, harness.Worker(peer) as second, harness.Worker(faulty) as third:
        harness.start_and_check(job, [first, second])
        with pytest.raises(SystemExit, match=f"(?s)faulty.*{complaint}"):
            harness.start_and_check(job, [third, first])
