"""How many cores, and how much more memory, this process can use.

Linux grants any request and kills the process when it touches too much, so a large request is
held against what is free. Other systems refuse the request themselves, or swap.
"""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

_GROUP = Path("/sys/fs/cgroup")


def _fields(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _left_on_machine() -> int:
    fields = _fields(Path("/proc/meminfo"))
    return 1024 * (fields["MemAvailable"] + fields["SwapFree"])


def _left_in_container() -> int:
    limit, used = (int((_GROUP / name).read_text()) for name in ("memory.max", "memory.current"))
    return limit - used + _fields(_GROUP / "memory.stat")["inactive_file"]


def _left_in_older_container() -> int:
    """The same for version 1 of control groups."""
    group = _GROUP / "memory"
    limit, used = (int((group / f"memory.{x}_in_bytes").read_text()) for x in ("limit", "usage"))
    return limit - used + _fields(group / "memory.stat")["total_inactive_file"]


def available_bytes() -> float:
    left = [math.inf]
    for measure in (_left_on_machine, _left_in_container, _left_in_older_container):
        try:
            left.append(measure())
        except (OSError, ValueError, KeyError):
            continue
    return min(left)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's quota is less."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError, ZeroDivisionError):
            quota, period = (int(x) for name in names for x in (_GROUP / name).read_text().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores
