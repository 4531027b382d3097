"""The cores and memory that this process may use within its container's limits, and does use."""

import ctypes
import math
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_SECONDS_BETWEEN_LOOKS = 0.02


def available_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for folder in _control_groups("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def available_memory() -> int:
    """What is free now or already this process's, in bytes."""
    limits = [psutil.virtual_memory().available + psutil.Process().memory_info().rss]
    for folder in _control_groups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return int(min(limits))


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's groups under either version of cgroups, and those above them."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (CGROUPS / controllers / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):  # no such limit, or "max"
        return []


@contextmanager
def watched_peak() -> Iterator[Callable[[], int]]:
    """Gives a function for the most resident bytes seen during the block."""
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        done.set()


def return_memory() -> None:
    """glibc keeps what each thread has freed, which adds up in a process that goes on."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
