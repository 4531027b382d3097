"""Files that the driver and the executors share: in a folder, a volume or an object store."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from ifscale.connections.stores import is_store_uri, open_store, pieces_of
from ifscale.runtime.abort import scratch_folder
from ifscale.runtime.snapshots import load_snapshot, save_snapshot

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class SharedFiles:
    location: str  # of this run's files alone
    is_remote: bool = False  # then files are written and mapped on a local disk, and copied

    def put(self, name: str, write: Writer) -> None:
        """Store a file whole or not at all, so that two attempts at one task do no harm."""
        if not self.is_remote:
            self._put_in_folder(name, write)
            return
        with scratch_folder() as folder:
            write(file := folder / name)
            if is_store_uri(self.location):
                open_store(self.location).put(name, file)
            else:
                self._put_in_folder(name, partial(shutil.copyfile, file))

    def _put_in_folder(self, name: str, write: Writer) -> None:
        attempt = Path(self.location, f".{uuid.uuid4().hex}")
        write(attempt)
        attempt.replace(Path(self.location, name))

    def get(self, name: str, scratch: Path) -> Path:
        """A local path. A remote file is fetched once for all who share `scratch`."""
        if not self.is_remote:
            return Path(self.location, name)
        folder = scratch / f"ifscale-{hashlib.sha256(self.location.encode()).hexdigest()[:16]}"
        folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder / f"{name}.lock"):
            if not (folder / name).exists():
                self._fetch(name, folder / f"{name}.partial")
                (folder / f"{name}.partial").replace(folder / name)
        return folder / name

    def _fetch(self, name: str, copy: Path) -> None:
        if is_store_uri(self.location):
            with copy.open("wb") as file:
                file.writelines(pieces_of(open_store(self.location), name))
        else:
            shutil.copyfile(Path(self.location, name), copy)

    @contextmanager
    def borrowed(self, name: str) -> Iterator[Path]:
        """A local path for the block alone."""
        if not self.is_remote:
            yield Path(self.location, name)
            return
        with scratch_folder() as scratch:
            yield self.get(name, scratch)

    def save(self, name: str, value: object) -> None:
        self.put(name, partial(save_snapshot, value))

    def load(self, name: str) -> Any:
        with self.borrowed(name) as file:
            return load_snapshot(file)  # its mapping outlasts the file

    def names(self, start: str) -> list[str]:
        if is_store_uri(self.location):
            found = [entry["path"] for entry in open_store(self.location).list().collect()]
        else:
            found = [path.name for path in Path(self.location).iterdir()]
        return [name for name in found if name.startswith(start)]

    def clear(self) -> None:
        if not is_store_uri(self.location):
            shutil.rmtree(self.location, ignore_errors=True)
            return
        store = open_store(self.location)
        for listed in list(store.list()):
            store.delete([entry["path"] for entry in listed])
