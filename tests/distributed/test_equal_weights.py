"""Real MPI processes against one process on the joined batch."""

import numpy as np
import pytest

import worker_trainings
from mpi_jobs import mpiexec

slow = pytest.mark.slow(reason="compiles in several processes")
MAIN = ["trainer", "module", "trainer_batch_norm", "module_batch_norm"]
OTHERS = [name for name in worker_trainings.TRAININGS if name not in [*MAIN, "gpu"]]


def check(workers, names, folder):
    wanted = {name: worker_trainings.train(name) for name in names}
    done = mpiexec(workers, worker_trainings.__file__, *names, folder=folder)
    assert done.returncode == 0, done.stderr
    for name, weights in wanted.items():
        first, *others = (list(np.load(folder / f"{name}-{rank}.npz").values()) for rank in range(workers))
        for position, (got, want) in enumerate(zip(first, weights, strict=True)):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6, err_msg=f"{name}, array {position}")
            for other in others:
                np.testing.assert_array_equal(other[position], got, err_msg=f"{name}, array {position}")


@pytest.mark.parametrize(
    ("workers", "names"),
    [
        pytest.param(2, MAIN[:1], id="2-trainer"),
        pytest.param(2, MAIN[1:], id="2-main", marks=slow),
        pytest.param(4, MAIN, id="4-main", marks=slow),
        pytest.param(2, OTHERS, id="2-others", marks=slow),
    ],
)
def test_workers_train_as_one_process(workers, names, tmp_path):
    check(workers, names, tmp_path)


@slow
def test_workers_on_gpus_train_as_one_process(gpu, tmp_path):
    check(2, ["gpu"], tmp_path)
