"""Allocates the large arrays: in memory while the budget lasts, and then in mapped files."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from ifscale.errors import ResourceError
from ifscale.phrases import size
from ifscale.runtime.arrays import Array, aligned_zeros

_SMALL = 1 << 16
# Arrays that are read in order lose little in a file, so they leave the memory to the others.
_SHARE_FOR_SEQUENTIAL = 0.25


class Storage:
    def __init__(
        self, limit: float = math.inf, folder: Path | None = None, resident: float = math.inf
    ) -> None:
        """Arrays beyond `resident` bytes go to files even if the limit has room."""
        self.limit, self._resident = limit, resident
        self.folder = folder or Path(tempfile.gettempdir())
        self.spilled = 0  # the most bytes in files at one time
        self._reservations: dict[str, int] = {}
        self._in_memory = self._in_files = 0
        self._counting = threading.RLock()

    def reserve(self, amount: int, purpose: str, fix: str) -> None:
        """Set aside memory for what cannot go to a file, for the rest of the run.

        It replaces what was set aside for the same purpose.
        """
        self.require(amount - self._reservations.get(purpose, 0), purpose, fix)
        self._reservations = self._reservations | {purpose: amount}

    @property
    def _reserved(self) -> int:
        return sum(self._reservations.values())

    def release(self) -> None:
        """End the reservations of one stage, before the next makes its own."""
        self._reservations = {}

    def require(self, amount: int, purpose: str, fix: str) -> None:
        needed = self._reserved + self._in_memory + amount
        if needed > self.limit:
            raise ResourceError(
                f"{purpose} needs about {size(needed)} of memory, and the limit is "
                f"{size(self.limit)}. Raise --memory-limit, or {fix}."
            )

    def fits(self, amount: int, *, sequential: bool = False) -> bool:
        room = (self.limit - self._reserved) * (_SHARE_FOR_SEQUENTIAL if sequential else 1)
        return self._in_memory + amount <= min(room, self._resident)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any, *, sequential: bool = False) -> Array:
        shape = (shape,) if isinstance(shape, int) else shape
        amount = math.prod(shape) * np.dtype(dtype).itemsize
        if amount < _SMALL:
            return aligned_zeros(shape, dtype)
        with self._counting:
            if self.fits(amount, sequential=sequential):
                array = aligned_zeros(shape, dtype)
                self.count(array.base, amount)
                return array
        return np.frombuffer(self._map(amount), dtype).reshape(shape)

    def count(self, owner: object, amount: int) -> None:
        """Count memory against the budget for as long as `owner` lives."""
        self._add(amount, 0)
        weakref.finalize(owner, self._add, -amount, 0)

    def _add(self, in_memory: int, in_files: int) -> None:
        with self._counting:
            self._in_memory += in_memory
            self._in_files += in_files
            self.spilled = max(self.spilled, self._in_files)

    def _map(self, amount: int) -> mmap.mmap:
        # The file has no name, so nobody else can open it, and even a kill leaves nothing.
        try:
            with tempfile.TemporaryFile(dir=self.folder) as file:
                if hasattr(os, "posix_fallocate"):  # a full disk is then an error, not a SIGBUS
                    os.posix_fallocate(file.fileno(), 0, amount)
                else:
                    file.truncate(amount)
                mapped = mmap.mmap(file.fileno(), amount)
        except OSError as error:
            raise ResourceError(
                f"Cannot put {size(amount)} more in {self.folder}: {error.strerror}. "
                "Name a larger disk with --work-dir, or raise --memory-limit."
            ) from error
        self._add(0, amount)
        weakref.finalize(mapped, self._add, 0, -amount)
        return mapped
