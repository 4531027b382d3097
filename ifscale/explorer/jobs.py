"""Work that may outlast a request. A page shows its progress, and can cancel it."""

import secrets
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, Generic, TypeVar

from ifscale.runtime.machine import return_memory
from ifscale.runtime.progress import Progress, Silence

T = TypeVar("T")


class CancelledError(Exception):
    """Ends a job at its next report of progress."""


class Job(Silence, Generic[T]):
    def __init__(self, task: Callable[[Progress], T], pool: futures.Executor) -> None:
        super().__init__()
        self.id, self.is_cancelled = secrets.token_hex(8), False
        self.description, self.total, self.done = "Getting ready", 0, 0
        self._future = pool.submit(task, self)
        self._future.add_done_callback(lambda _: return_memory())

    def begin(self, description: str, total: int | None) -> None:
        self.description, self.total, self.done = description, total or 0, 0
        self.advance(0)
        return_memory()

    def advance(self, amount: int) -> None:
        self.done += amount
        if self.is_cancelled:
            raise CancelledError

    def cancel(self) -> None:
        self.is_cancelled = not self._future.done() or self.is_cancelled
        self._future.cancel()

    def is_running(self, patience: float = 0) -> bool:
        """After waiting for so many seconds at most."""
        return not self.is_cancelled and bool(futures.wait([self._future], patience).not_done)

    def result(self) -> T:
        """Or raises what the task did."""
        return self._future.result()


class Jobs:
    """Runs one at a time, and keeps the few that were last asked for."""

    def __init__(self, most: int) -> None:
        self._most, self._pool = most, futures.ThreadPoolExecutor(1)
        self._jobs: dict[Any, Job[Any]] = {}
        self._lock = threading.Lock()

    def get(self, key: Any, task: Callable[[Progress], T], *, anew: bool = False) -> Job[T]:
        """`anew` starts a cancelled one again."""
        with self._lock:
            job = self._jobs.pop(key, None)
            if job is None or (anew and job.is_cancelled):
                job = Job(task, self._pool)
            self._jobs[key] = job
            for old in list(self._jobs)[: -self._most]:
                self._jobs.pop(old).cancel()
            return job

    def all(self) -> dict[Any, Job[Any]]:
        with self._lock:
            return dict(self._jobs)
