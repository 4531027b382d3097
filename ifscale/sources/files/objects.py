"""Finds the objects that a store's URI names, and reads them as they were when listed."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from ifscale.connections.failures import Failures
from ifscale.connections.stores import STORE_ADVICE, open_store, pieces_of, split_store_uri
from ifscale.errors import DataError
from ifscale.redaction import redact
from ifscale.runtime.work_folder import WORK_FOLDER
from ifscale.sources.files.discovery import natural_order
from ifscale.sources.files.formats import SUMMARY, is_audit_summary, is_bookkeeping, is_hidden_data

_REFUSED = re.compile(r"\b40[13] ")  # the client has no error of its own for a refused listing
_TABLE_LOG = re.compile(r"(|.*/)(?:_delta_log/.*|metadata/[^/]*\.metadata\.json)")


@dataclass(frozen=True)
class StoredObject:
    store: Any
    bucket: str
    key: str
    size: int
    etag: str | None

    @property
    def uri(self) -> str:
        return f"{self.bucket}/{self.key}"

    def read(self, start: int, stop: int) -> bytes:
        with Failures("read", self.uri, STORE_ADVICE):
            return b"".join(self._pieces(range(start, min(stop, self.size))))

    def download(self, file: Path) -> None:
        with Failures("download", self.uri, STORE_ADVICE), file.open("wb") as copy:
            copy.writelines(self._pieces(range(self.size)))

    def _pieces(self, span: range) -> Iterator[Any]:
        from obstore.exceptions import PreconditionError

        try:
            yield from pieces_of(self.store, self.key, span, self.etag)
        except (PreconditionError, FileNotFoundError):
            raise DataError(
                f"{self.uri} changed while it was read. Run again once it is complete."
            ) from None


class ObjectFile(io.RawIOBase):
    """A seekable file, of which only the ranges that are read are fetched."""

    def __init__(self, stored: StoredObject) -> None:
        self._stored, self._position = stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = self._stored.size if size < 0 else self._position + size
        data = self._stored.read(self._position, stop)
        self._position += len(data)
        return data


@dataclass(frozen=True)
class Location:
    """What one URI stands for: an object, or all that lies below a prefix."""

    uri: str
    root: PurePosixPath  # partitions lie below it
    objects: list[StoredObject]  # in natural order
    is_exact: bool = False
    pattern: tuple[str, ...] = ()

    def below(self, stored: StoredObject) -> tuple[str, ...]:
        return PurePosixPath(stored.key).relative_to(self.root).parts

    def table_folders(self) -> list[str]:
        """The URIs of the Delta and Iceberg tables below the root, and of one above it."""
        keys = [*(stored.key for stored in self.objects), *self._log_above()]
        logs = filter(None, map(_TABLE_LOG.fullmatch, keys))
        return sorted({f"{self.objects[0].bucket}/{log[1]}" for log in logs})

    def _log_above(self) -> list[str]:
        """Some keys of the log of the table, if the root is one's partition or data folder."""
        table = PurePosixPath(*takewhile(lambda part: "=" not in part, self.root.parts))
        logs = [table / "_delta_log"] if table != self.root else []
        if table.name == "data":
            logs.append(table.parent / "metadata")
        keys: list[str] = []
        for log in logs:
            # A reader's rights may end at the root.
            with suppress(DataError), Failures("list", self.uri):
                keys += [entry["path"] for entry in next(self.objects[0].store.list(str(log)), [])]
        return keys

    def candidates(self) -> list[StoredObject]:
        """The objects that may be data."""
        if self.is_exact:
            return self.objects
        folders = {
            str(folder) for stored in self.objects for folder in PurePosixPath(stored.key).parents
        }
        results = {
            PurePosixPath(stored.key).parent
            for stored in self.objects
            if self.below(stored)[1:][-1:] == (SUMMARY,)
            and is_audit_summary(stored.read(0, stored.size))
        }
        return [
            stored
            for stored in self.objects
            if stored.key not in folders  # consoles mark a folder with an empty object
            and results.isdisjoint(PurePosixPath(stored.key).parents)
            and not _is_passed_over(self.below(stored))
            and _matches(self.below(stored), self.pattern)
        ]


def _is_passed_over(parts: Sequence[str]) -> bool:
    *folders, name = parts
    is_marker = is_bookkeeping(name) and not is_hidden_data(name)
    return is_marker or WORK_FOLDER in folders or any(map(is_bookkeeping, folders))


def locate(uri: str) -> Location:
    bucket, key = split_store_uri(uri)
    store, path = open_store(bucket), PurePosixPath(key)

    def stored(entry: dict[str, Any]) -> StoredObject:
        return StoredObject(store, bucket, entry["path"], entry["size"], entry["e_tag"])

    def listing(prefix: PurePosixPath) -> list[StoredObject]:
        entries = store.list("/".join(prefix.parts) or None).collect()
        below = (stored(entry) for entry in entries if entry["path"] != str(prefix))
        return sorted(below, key=lambda stored: natural_order(stored.key))

    def exact() -> Location:
        return Location(uri, path.parent, [stored(store.head(key))], is_exact=True)

    with Failures("list", uri, STORE_ADVICE):
        try:
            if objects := listing(path):
                return Location(uri, path, objects)
        except Exception as error:
            # One object can be read without the right to list. An empty one may mark a folder.
            if key and _REFUSED.search(str(error)):
                with suppress(Exception):
                    if (found := exact()).objects[0].size:
                        return found
            raise
        with suppress(FileNotFoundError):
            if key:
                return exact()
        root = PurePosixPath(*takewhile(lambda part: not re.search(r"[*?[]", part), path.parts))
        if root != path and (objects := listing(root)):
            return Location(uri, root, objects, pattern=path.relative_to(root).parts)
    raise DataError(f"There is nothing at {redact(uri)}. Check the path.")


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the pattern matches the path, or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
