"""A prefix on an object store, as the folder of a result."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ifscale.connections.failures import Failures
from ifscale.connections.stores import STORE_ADVICE, open_store, pieces_of
from ifscale.errors import OutputError
from ifscale.redaction import redact
from ifscale.summary.file import SUMMARY, parse_summary
from ifscale.summary.types import Summary

_REPLACED_ADVICE = "If a later run has replaced the result, load it again."

Version = dict[str, Any] | None  # by which the store can tell that a file is still the same


@dataclass(frozen=True)
class StoredSummary:
    content: Summary
    version: Version


class Prefix:
    def __init__(self, uri: str) -> None:
        self._uri = uri.rstrip("/")
        self.shown = redact(self._uri)
        self._store = open_store(self._uri)
        self._reading = Failures("read", self._uri, STORE_ADVICE, OutputError)
        self._writing = Failures("write to", self._uri, STORE_ADVICE, OutputError)

    def names(self) -> set[str]:
        with self._reading:
            found = [entry for page in self._store.list() for entry in page]
        # A console marks a new folder with an empty object, which is listed without a name.
        return {entry["path"] for entry in found} - {""}

    def folders(self) -> list[str]:
        with self._reading:
            return sorted(self._store.list_with_delimiter()["common_prefixes"])

    def read(self, name: str) -> bytes:
        with Failures("read", f"{self._uri}/{name}", _REPLACED_ADVICE, OutputError):
            return b"".join(pieces_of(self._store, name))

    def write(self, name: str, content: bytes | memoryview) -> None:
        with self._writing:
            self._store.put(name, io.BytesIO(content))

    def remove(self, names: Sequence[str]) -> None:
        with self._writing:
            if names:
                self._store.delete(list(names))

    def summary(self, name: str = SUMMARY) -> StoredSummary | None:
        content, version = self.versioned(name)
        if content is None:
            return None
        return StoredSummary(parse_summary(content, f"{self.shown}/{name}"), version)

    def versioned(self, name: str) -> tuple[bytes | None, Version]:
        """A file's content, or None if there is none."""
        with self._reading:
            try:
                reply = self._store.get(name)
            except FileNotFoundError:
                return None, None
            version = {key: reply.meta[key] for key in ("e_tag", "version") if reply.meta[key]}
            return bytes(reply.bytes()), version

    def replace(self, name: str, content: bytes, earlier: Version) -> bool:
        """Write a file, unless another has taken the place of the `earlier` one."""
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with self._writing:
            try:
                self._store.put(name, content, mode="create" if earlier is None else earlier)
            except (AlreadyExistsError, PreconditionError):
                # If only the answer was lost, the client's retry is refused by our own file.
                return self.read(name) == content
        return True


@dataclass(frozen=True)
class StoredFile:
    prefix: Prefix
    name: str

    def read_bytes(self) -> bytes:
        return self.prefix.read(self.name)

    def __str__(self) -> str:
        return f"{self.prefix.shown}/{self.name}"
