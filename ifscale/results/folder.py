"""Writes a result or a population to a folder so that it appears whole or not at all.

Files are staged in a hidden, locked folder beside the target, and one rename puts them in place.
Where the target itself must stay (it is a mount point, say, or holds the user's own files), they
are moved in one by one, with the summary away meanwhile; if that is cut short, the next run or
load finishes it.
"""

import ctypes
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ifscale.errors import OutputError
from ifscale.phrases import quoted
from ifscale.results.access import Access
from ifscale.runtime.abort import on_abort
from ifscale.summary.file import SUMMARY, read_summary, to_json

_WORK = ".ifscale-staging"
_DISCARDED = "discarded"
_LEFT_BY_DESKTOPS = {".DS_Store", "Thumbs.db", "lost+found"}


class Kind(NamedTuple):
    """What a folder holds."""

    manifest: str  # the JSON file that lists its files, and is written last
    noun: str
    is_private: bool = False


RESULT = Kind(SUMMARY, "audit")


def _stage_from_afar(new: Path, scratch: Path, name: str, content: bytes | memoryview) -> bool:
    """Stage a file whole, in any process. False if its machine does not see the folder."""
    if not new.is_dir():
        return False
    scratch.mkdir(mode=0o700, exist_ok=True)
    with (attempt := scratch / os.urandom(8).hex()).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    (new / name).parent.mkdir(exist_ok=True)
    attempt.replace(new / name)
    return True


class Staging:
    def __init__(self, target: Path, kind: Kind) -> None:
        self.target, self._kind, self._manifest = target.resolve(), kind, kind.manifest
        parent = self.target.parent
        stays = self.target.is_dir() and (self.target.is_mount() or not os.access(parent, os.W_OK))
        self._work = self.target / _WORK if stays else parent / f".{self.target.name}{_WORK}"
        self._new = self._work / "new"
        self._replaced = self._work / "replaced.json"
        self._lock = FileLock(self._work / "lock", thread_local=False)
        self._moving = threading.RLock()

    def write(self, name: str, write_to: Callable[[Path], object]) -> Path:
        """Stage one file, from any thread. Gives its place until the commit."""
        path = self._new / name
        with self._failing():
            if path.parent != self._new:
                path.parent.mkdir(exist_ok=True)
            write_to(path)
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        return path

    def outlet(self) -> Callable[[str, bytes | memoryview], bool]:
        return partial(_stage_from_afar, self._new, self._work / _DISCARDED)

    def commit(self, summary: Mapping[str, Any], access: Access | None = None) -> None:
        """Add the summary, which lists every file, and replace the earlier result.

        By default, the files are no more open than the summary's inputs.
        """
        self.write(self._manifest, lambda path: path.write_text(to_json(summary), encoding="utf-8"))
        access = access or Access.of_inputs(summary)
        with self._moving, self._failing():
            for path in self._new.rglob("*"):
                access.restrict(path, self.target)
            if not self._kind.is_private:
                shutil.copymode(self._work, self._new)  # what a new folder gets here
                access.restrict(self._new, self.target)
            if not self.target.exists():
                self._new.rename(self.target)
                return
            earlier = self._earlier_files()
            if self._kind.is_private:
                self.target.chmod(0o700)
            if not (others := self._other_files(earlier)):
                with suppress(PermissionError):  # somebody else's, such as a mounted volume
                    access.restrict(self.target)
            if taken := sorted(others.intersection(summary["files"])):
                raise OutputError(
                    f"{self.target} holds {quoted(taken)}, which ifscale did not write and will "
                    "not replace. Move it away, or choose another --out."
                )
            if not others and self._can_swap():
                shutil.copymode(self.target, self._new)
                if _exchange(self._new, self.target):
                    ours = {name.partition("/")[0] for name in earlier}
                    for late in (path for path in self._new.iterdir() if path.name not in ours):
                        late.rename(self.target / late.name)  # verdicts, say, recorded just now
                    return
            if earlier:
                (self.target / self._manifest).rename(self._replaced)
            else:
                shutil.copy(self._new / self._manifest, self._new / ".copy")
                (self._new / ".copy").rename(self._replaced)
            self._finish_moving()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._failing():
            self._acquire()
        try:
            with on_abort(self._release):
                with self._failing():
                    self._finish_moving()
                    self._clear()
                    self._new.mkdir(mode=0o700)
                yield
        finally:
            self._release()

    def check_target(self, inputs: Iterable[Path]) -> None:
        for path in inputs:
            if path.resolve().is_relative_to(self.target):
                raise OutputError(f"{self.target} holds the input {path}. Choose another --out.")
            if self.target.is_relative_to(path.resolve()):
                raise OutputError(
                    f"{self.target} is inside the input {path}, where the next audit would read "
                    "it as data. Choose another --out."
                )
        with self._failing():
            if not self.interrupted:
                self._earlier_files()

    @property
    def interrupted(self) -> bool:
        """Whether a run stopped while it was moving its files in."""
        return self._replaced.exists()

    def _acquire(self) -> None:
        self._work.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except (Timeout, FileNotFoundError) as error:
            raise OutputError(
                f"Another run is writing to {self.target}. Wait for it, or choose another --out."
            ) from error

    def _release(self) -> None:
        with self._moving:
            if not self._lock.is_locked:
                return
            with suppress(OSError):
                self._finish_moving()
                self._clear()
                Path(self._lock.lock_file).unlink()
            self._lock.release()
            with suppress(OSError):
                self._work.rmdir()

    def _clear(self) -> None:
        discarded = self._work / _DISCARDED
        shutil.rmtree(discarded, ignore_errors=True)
        with suppress(FileNotFoundError):
            self._new.rename(discarded)  # first, so that no thread can add to it
        shutil.rmtree(discarded, ignore_errors=True)

    def _earlier_files(self) -> set[str]:
        if self.target.exists() and not self.target.is_dir():
            raise OutputError(f"{self.target} is a file. Name a folder for --out.")
        with suppress(OutputError):
            return set(read_summary(self.target / self._manifest)["files"])
        found = {path.name for path in self.target.glob("*")} - {_WORK, *_LEFT_BY_DESKTOPS}
        if found:
            raise OutputError(
                f"{self.target} is neither empty nor an earlier {self._kind.noun}: it holds "
                f"{quoted(sorted(found), 3)}. Choose a new or empty folder for --out."
            )
        return set()

    def _other_files(self, ours: set[str]) -> set[str]:
        found = {path.relative_to(self.target).as_posix() for path in self.target.rglob("*")}
        return found - ours - {name.rpartition("/")[0] for name in ours}

    def _can_swap(self) -> bool:
        old, new = self.target.stat(), self._new.stat()
        same_owner = (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)
        return same_owner and not Path.cwd().is_relative_to(self.target)

    def _finish_moving(self) -> None:
        """Complete a file-by-file replacement. Every step can be repeated."""
        if not self.interrupted:
            return
        if (self._new / self._manifest).exists():
            names = read_summary(self._new / self._manifest)["files"]
            for name in set(read_summary(self._replaced)["files"]).difference(names):
                (self.target / name).unlink(missing_ok=True)
                if "/" in name:
                    with suppress(OSError):
                        (self.target / name).parent.rmdir()
            for name in sorted(names, key=lambda name: name == self._manifest):
                if (self._new / name).exists():
                    mode = (self._new / name).parent.stat().st_mode
                    (self.target / name).parent.mkdir(mode, parents=True, exist_ok=True)
                    (self._new / name).replace(self.target / name)
        self._replaced.unlink()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"Cannot write to {self.target}: {error.strerror or error}. Free some space, or "
                "choose another --out. Any earlier result there is untouched."
            ) from error


@contextmanager
def staged(
    target: str | os.PathLike[str], inputs: Iterable[Path] = (), kind: Kind = RESULT
) -> Iterator[Staging]:
    """Claim a folder for a result. Unless it is committed, the folder stays as it was."""
    staging = Staging(Path(target), kind)
    staging.check_target(inputs)
    with staging.held():
        yield staging


def finish_interrupted(target: Path, kind: Kind = RESULT) -> None:
    staging = Staging(target, kind)
    if staging.interrupted:
        with staging.held():
            pass


def _exchange(first: Path, other: Path) -> bool:
    """Swap two folders in one step, if the system can."""
    if sys.platform == "win32":
        return False
    library, paths = ctypes.CDLL(None), (os.fsencode(first), os.fsencode(other))
    relative_to_cwd, swap = -100, 2
    if hasattr(library, "renameat2"):
        status = library.renameat2(relative_to_cwd, paths[0], relative_to_cwd, paths[1], swap)
        return bool(status == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(*paths, swap) == 0
