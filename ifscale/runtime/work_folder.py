"""The folder that keeps an audit's index and finished searches, so that a rerun can carry on."""

import os
import shutil
import stat
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ifscale.errors import ResourceError
from ifscale.runtime.arrays import Array
from ifscale.runtime.snapshots import DamagedSnapshotError, load_snapshot, save_snapshot

WORK_FOLDER = "ifscale-work"
_ENTRY = struct.Struct("<QQ")  # the span of points
_CHECKSUM = struct.Struct("<I")


@contextmanager
def _failing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResourceError(
            f"Cannot write to the work folder {folder}: {error.strerror}. "
            "Free some space, or choose another --work-dir."
        ) from error


class WorkFolder:
    """Work is filed under a key: a digest of all that it depends on. Other keys are stale."""

    def __init__(self, parent: str) -> None:
        self.path = Path(parent).absolute() / WORK_FOLDER
        self.resumed = False

    @contextmanager
    def held(self) -> Iterator["WorkFolder"]:
        with _failing(self.path):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            if not self._is_private():
                raise ResourceError(
                    f"Others can use {self.path}, which would hold personal data. "
                    "Delete it, or choose another --work-dir."
                )
            lock = FileLock(self.path / "lock")
            try:
                lock.acquire(timeout=0)
            except Timeout as error:
                raise ResourceError(
                    f"Another run is using {self.path}. Wait for it, or choose another --work-dir."
                ) from error
        try:
            yield self
        finally:
            lock.release()

    def _is_private(self) -> bool:
        if not hasattr(os, "getuid"):
            return True
        status = self.path.lstat()
        # Kubernetes' fsGroup opens a volume to the pod's group, and marks its folders like this.
        if status.st_mode & stat.S_ISGID and status.st_gid in (os.getgid(), *os.getgroups()):
            return status.st_uid in (os.getuid(), 0) and not status.st_mode & 0o007
        return status.st_uid == os.getuid() and not status.st_mode & 0o077

    def find(self, slot: int, key: str) -> Any:
        """What was kept under the key, or None if nothing sound was."""
        with suppress(OSError, DamagedSnapshotError):
            if self._is_private():
                found = load_snapshot(self.path / f"{slot}-{key}" / "index")
                self.resumed = True
                return found
        return None

    def keep(self, slot: int, key: str, value: object) -> None:
        folder = self.path / f"{slot}-{key}"
        with _failing(self.path):
            for stale in self.path.glob(f"{slot}-*"):
                shutil.rmtree(stale)
            folder.mkdir(mode=0o700)
            (folder / "index").touch(0o600)
            save_snapshot(value, folder / "index")

    def journal(self, slot: int, key: str, question: str) -> "Journal":
        folder = self.path / f"{slot}-{key}"
        for stale in set(folder.glob("answers-*")) - {folder / f"answers-{question}"}:
            stale.unlink()
        return Journal(folder / f"answers-{question}")


class Journal:
    """The leading rows of some arrays, appended span by span, each with a checksum."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def replay(self, arrays: Sequence[Array]) -> int:
        """Fill in the rows that are intact, drop the rest, and count the former."""
        done = sound = 0
        with _failing(self._path.parent), open(self._path, "a+b", opener=_private) as file:
            file.seek(0)
            while len(header := file.read(_ENTRY.size)) == _ENTRY.size:
                start, stop = _ENTRY.unpack(header)
                if start != done or not start < stop <= len(arrays[0]):
                    break
                checksum = zlib.crc32(header)
                for piece in _pieces(arrays, start, stop):
                    file.readinto(piece)
                    checksum = zlib.crc32(piece, checksum)
                if file.read(_CHECKSUM.size) != _CHECKSUM.pack(checksum):
                    break
                done, sound = stop, file.tell()
            file.truncate(sound)
        return done

    def append(self, arrays: Sequence[Array], span: range) -> None:
        entry = b"".join(
            [_ENTRY.pack(span.start, span.stop), *_pieces(arrays, span.start, span.stop)]
        )
        with _failing(self._path.parent), open(self._path, "ab", opener=_private) as file:
            file.write(entry + _CHECKSUM.pack(zlib.crc32(entry)))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _pieces(arrays: Sequence[Array], start: int, stop: int) -> list[memoryview]:
    return [array[start:stop].data.cast("B") for array in arrays if array.size]
