"""Data-parallel training on MPI: start the script with `mpiexec -n 4`, and give the kvstore "dist_sync".

Without mpiexec there is one worker. All workers must make the calls that exchange something in the same order.
"""

from graphc.distributed._batch_norm import sync_batch_norm
from graphc.distributed._checkpoint import Checkpoint
from graphc.distributed._collectives import allreduce, allreduce_metric, barrier, broadcast, in_step, rank, world_size

__all__ = [
    "Checkpoint",
    "allreduce",
    "allreduce_metric",
    "barrier",
    "broadcast",
    "in_step",
    "rank",
    "sync_batch_norm",
    "world_size",
]
