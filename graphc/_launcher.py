"""What a worker can tell from its environment, before it has loaded MPI or anything else."""

import atexit
import os
import sys

# What the launchers of MPICH, Intel MPI, Open MPI, MVAPICH and Slurm give each process.
_RANK_VARIABLES = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def is_launched() -> bool:
    """Whether an MPI launcher started this process. Under one that is not listed here, a script can load MPI itself."""
    return "mpi4py.MPI" in sys.modules or any(name in os.environ for name in _RANK_VARIABLES)


def stated_sizes() -> set[str]:
    """The number of workers, if the launcher tells it."""
    return {os.environ[name] for name in _SIZE_VARIABLES if name in os.environ}


def report_early_failure() -> None:
    """MPICH's launcher overlooks a worker that exits before it has joined, and the others would wait for ever."""
    if is_launched():
        atexit.register(_die_after_an_exception)


def _die_after_an_exception() -> None:
    if hasattr(sys, "last_value"):
        import signal

        sys.stdout.flush()
        signal.raise_signal(signal.SIGTERM)  # A death by a signal does end the job.
