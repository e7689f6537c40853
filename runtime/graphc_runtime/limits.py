"""How many cores and how much memory the machine and its control groups leave to this process."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from graphc_runtime.settings import whole_number

_CGROUPS = Path("/sys/fs/cgroup")
# How MPICH and Intel MPI, Open MPI, and MVAPICH tell the number of a job's processes on this host.
_WORKERS_ON_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE")


def usable_cores() -> int:
    """Under mpiexec, this worker's share."""
    cores, quota = _cores_of(0), cgroup_cores(_CGROUPS, _text("/proc/self/cgroup"))
    if (workers := max(whole_number(name, 1) for name in _WORKERS_ON_HOST)) > 1:
        # A launcher that has bound each worker to its share already has kept all the cores for itself.
        cores = min(cores, int(min(max(cores, _cores_of(os.getppid())), quota) / workers))
    return max(1, math.ceil(min(cores, quota)))


def _cores_of(process: int) -> int:
    with suppress(AttributeError, OSError):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def cgroup_cores(root: Path, memberships: str) -> float:
    """The tightest CPU quota on the control groups listed in `memberships`, and on their ancestors."""
    quotas = [math.inf]
    for group, is_unified in _groups(root, memberships, "cpu"):
        files = ("cpu.max",) if is_unified else ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        with suppress(ValueError):  # No such file, or "max".
            quota, period = map(int, " ".join(_text(group / file) for file in files).split())
            quotas += [quota / period] if quota > 0 else []
    return min(quotas)


def free_memory(granted: int) -> float:
    """The bytes that may still be written. Of those `granted` to this process, the unwritten ones count as taken."""
    resident = _fields("/proc/self/status").get("RssAnon", granted)
    if bound := whole_number("GRAPHC_MEMORY_MB", 0):
        return (bound << 20) - max(granted, resident)
    machine = _fields("/proc/meminfo")
    free = min(machine.get("MemAvailable", math.inf), cgroup_memory(_CGROUPS, _text("/proc/self/cgroup")))
    return free + machine.get("SwapFree", 0) - max(0, granted - resident)


def cgroup_memory(root: Path, memberships: str) -> float:
    """The least room under a limit of those control groups. Cached files give way, so they take none."""
    rooms = [math.inf]
    for group, is_unified in _groups(root, memberships, "memory"):
        files = ("memory.max", "memory.current") if is_unified else ("memory.limit_in_bytes", "memory.usage_in_bytes")
        with suppress(ValueError):
            limit, used = (int(_text(group / file)) for file in files)
            fields, prefix = _fields(group / "memory.stat"), "" if is_unified else "total_"
            rooms.append(limit - used + sum(fields.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive")))
    return min(rooms)


def _groups(root: Path, memberships: str, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folder of each group that may limit this, and whether it is of version 2."""
    for line in memberships.splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from ((root / controllers / group, not controllers) for group in (own, *own.parents))


def _fields(path: str | Path) -> dict[str, int]:
    lines = re.findall(r"^(\w+):?\s+(\d+)( kB)?$", _text(path), re.MULTILINE)
    return {name: int(number) << 10 * bool(unit) for name, number, unit in lines}


def _text(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="surrogateescape")
    except OSError:
        return ""
