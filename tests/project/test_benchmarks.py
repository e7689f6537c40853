"""The benchmarks run, and refuse to time wrong results. No time is judged here."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

DRIVER = """
import os
import numpy as np

def job():
    print("engines may print")
    return {"output": np.full(3, float(os.environ["ANSWER"]))}, lambda: None
"""


def test_a_training_step_is_timed():
    command = [sys.executable, BENCHMARKS / "compare.py", "--alone", "-k", "mlp", "--rounds", "1", "--seconds", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(r"\| mlp +\| +\d+\.\d\d \|", done.stdout)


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
