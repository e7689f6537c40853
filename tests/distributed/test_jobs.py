"""What the workers of a real MPI job do together, and how a job ends when one of them fails."""

import re
from pathlib import Path

import numpy as np
import pytest

from mpi_jobs import mpiexec

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "tests" / "support"
slow = pytest.mark.slow(reason="starts and compiles in several processes")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["collectives", "store", "metrics", "overlap_in_module"], id="small"),
        pytest.param(
            ["mismatches", "randomness", "overflow", "fit", "estimator", "overlap_in_trainer", "unfinished_step"],
            id="rest",
            marks=slow,
        ),
    ],
)
def test_checks_within_a_job(names, tmp_path):
    done = mpiexec(2, SUPPORT / "worker_checks.py", *names, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(re.findall(r"(\w+) passed", done.stdout)) == sorted(names * 2)


@slow
@pytest.mark.parametrize("api", ["trainer", "module"])
def test_a_killed_job_resumes_to_the_weights_of_an_unbroken_one(api, tmp_path):
    def run(folder, fatal_epoch=-1):
        (tmp_path / folder).mkdir(exist_ok=True)
        return mpiexec(2, SUPPORT / "worker_resuming.py", api, fatal_epoch, folder=tmp_path / folder)

    assert "began at epoch 0" in (done := run("unbroken")).stdout, done.stderr
    assert run("broken", fatal_epoch=2).returncode != 0
    assert [path.name for path in (tmp_path / "broken").iterdir()] == ["checkpoint.zip"]
    assert "began at epoch 2" in (done := run("broken")).stdout, done.stderr
    want = np.load(tmp_path / "unbroken" / "weights-0.npz")
    for rank in range(2):
        np.testing.assert_equal(dict(np.load(tmp_path / "broken" / f"weights-{rank}.npz")), dict(want))


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("world(), 1 / 0", "ZeroDivisionError"),
        pytest.param("1 / 0", "ZeroDivisionError", marks=slow),
        pytest.param("world(), exit()", "rank 1 is at the end of the script", marks=slow),
    ],
)
def test_a_worker_that_fails_ends_the_job(failure, message):
    script = f"""
import os
from graphc._world import world
if os.environ["PMI_RANK"] == "1":
    {failure}
world().meet("a barrier")
"""
    done = mpiexec(2, "-c", script)
    assert done.returncode != 0
    assert message in done.stderr


@slow
def test_the_script_of_the_manual_learns(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "distributed.md").read_text(), re.DOTALL)
    done = mpiexec(2, "-c", code, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.85
