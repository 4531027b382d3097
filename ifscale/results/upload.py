"""Writes a result to an object store, which cannot rename, so that it appears whole or not at all.

Each file's name carries a mark of its run, so nothing of an earlier result is overwritten. The
summary lists those names and is written last. Only then are other runs' files removed.
"""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from ifscale.errors import IfscaleError, OutputError
from ifscale.phrases import quoted
from ifscale.results.cases import CASES
from ifscale.results.prefix import Prefix, StoredFile
from ifscale.results.retries import Run, check_retry
from ifscale.results.rows import REPORT, Content, as_bytes
from ifscale.runtime.abort import on_abort
from ifscale.summary.file import SUMMARY, to_json
from ifscale.summary.types import Summary

_MARK = re.compile(r"\.run-[0-9a-f]{16}(?=\.\w+$)")
_PART = re.compile(r"\w+/part-\d+\.parquet")


def plain_name(name: str) -> str:
    """A file's name without the mark of its run."""
    return _MARK.sub("", name)


def _is_from_a_run(name: str) -> bool:
    plain = plain_name(name)
    return plain != name and (plain in (CASES, REPORT) or bool(_PART.fullmatch(plain)))


class Upload:
    def __init__(self, prefix: Prefix) -> None:
        self._prefix = prefix
        self._mark = f".run-{secrets.token_hex(8)}"
        self._earlier = prefix.summary()
        self._names: set[str] = set()
        self._ending = threading.Lock()

    def check_target(self) -> None:
        if self._earlier is None:
            others = [name for name in self._prefix.names() if not _is_from_a_run(name)]
            if others:
                raise OutputError(
                    f"{self._prefix.shown} is neither empty nor an earlier audit: it holds "
                    f"{quoted(sorted(others), 3)}. Choose a new or empty prefix for --out."
                )
        # So that a store which may only be read is found before the search.
        probe = self._marked(REPORT)
        self._prefix.write(probe, b"")
        self._prefix.remove([probe])

    def add(self, name: str, content: Content) -> Content:
        stored = self._marked(name)
        self._names.add(stored)  # first, since a write that seems to fail may have arrived
        self._prefix.write(stored, as_bytes(content))
        return StoredFile(self._prefix, stored)

    def outlet(
        self, names: Iterable[str]
    ) -> tuple[Callable[[str, bytes | memoryview], bool], dict[str, Content]]:
        stored, prefix = {name: self._marked(name) for name in names}, self._prefix
        self._names.update(stored.values())

        def write(name: str, content: bytes | memoryview) -> bool:
            prefix.write(stored[name], content)
            return True

        return write, {name: StoredFile(prefix, entry) for name, entry in stored.items()}

    def check_retry(self, run: Run) -> None:
        if self._earlier:
            check_retry(run, self._earlier.content, self._prefix.shown, "delete its files.")

    def commit(self, summary: Summary) -> None:
        self.check_retry(summary)
        summary["files"] = [SUMMARY, *sorted(self._names)]
        # Listed before the summary is replaced: a run that wrote any of these began under the
        # old summary, so it can no longer commit.
        present = self._prefix.names()
        with self._ending:
            if not self._names <= present or not self._prefix.replace(
                SUMMARY, to_json(summary).encode(), self._earlier.version if self._earlier else None
            ):
                raise OutputError(
                    f"Another run wrote to {self._prefix.shown} meanwhile, and its result was "
                    "kept. Run again, or choose another --out."
                )
            self._names = set()
        listed = self._earlier.content["files"] if self._earlier else ()
        stale = {*filter(_is_from_a_run, present), *present.intersection(listed)}
        with suppress(IfscaleError):  # the result is complete, and the next run removes these
            self._prefix.remove(sorted(stale.difference(summary["files"])))

    def discard(self) -> None:
        """Remove what was uploaded and not committed."""
        with self._ending, suppress(IfscaleError):
            if self._names:
                # The summary may have arrived even though its answer did not.
                current = self._prefix.summary()
                committed = current.content["files"] if current else ()
                self._prefix.remove(sorted(self._names.difference(committed)))

    def _marked(self, name: str) -> str:
        path = PurePosixPath(name)
        return str(path.with_stem(path.stem + self._mark))


@contextmanager
def uploading(prefix: Prefix) -> Iterator[Upload]:
    """Unless the upload is committed, any earlier result stays as it was."""
    upload = Upload(prefix)
    upload.check_target()
    try:
        with on_abort(upload.discard):
            yield upload
    finally:
        upload.discard()
