"""Real MPI jobs, kept to this machine: loopback for the launcher, and shared memory for the data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_LOCAL = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
_ENVIRONMENT = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm", "GRAPHC_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def mpiexec(workers, *arguments, folder=None, timeout=300):
    """Run Python with `arguments`. A job that hangs is ended by mpiexec, and fails the test."""
    if not (launcher := shutil.which("mpiexec", path=Path(sys.executable).parent)):
        pytest.skip("needs the mpiexec of MPICH's wheel: pip install '.[dist]'")
    command = [launcher, *_LOCAL, "-n", str(workers), sys.executable, *map(str, arguments)]
    environment = os.environ | _ENVIRONMENT | {"MPIEXEC_TIMEOUT": str(timeout)}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert "TIMED OUT" not in (done.stdout + done.stderr).upper(), done.stdout + done.stderr
    return done
