"""Where a result's files go."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.redaction import redact
from ifscale.results.access import Access
from ifscale.results.folder import Staging, finish_interrupted, staged
from ifscale.results.prefix import Prefix, StoredFile
from ifscale.results.retries import Run, check_retry
from ifscale.results.rows import REPORT, Content, write_content
from ifscale.results.upgrade import add_findings
from ifscale.results.upload import plain_name, uploading
from ifscale.summary.file import SUMMARY, check_format, read_summary
from ifscale.summary.types import Summary

# Stages a file from another process, if it can reach the destination. A second try does no harm.
Outlet = Callable[[str, bytes | memoryview], bool]


class Destination(Protocol):
    def outlet(self, names: Iterable[str]) -> tuple[Outlet, dict[str, Content]]:
        """For these files, and their places once committed. Any that it refuses need `add`."""

    def add(self, name: str, content: Content) -> Content:
        """Stage a file, from any thread. Gives its place once committed."""

    def check_retry(self, run: Run) -> None:
        """Raise if the earlier result has the run's id, and is of another audit."""

    def commit(self, summary: Summary) -> None:
        """Set the summary's `files`, and replace any earlier result with this one."""


class _Folder:
    def __init__(self, staging: Staging, access: Access | None) -> None:
        self._staging, self._access = staging, access
        self._written: set[str] = set()

    def add(self, name: str, content: Content) -> Content:
        self._staging.write(name, partial(write_content, content))
        self._written.add(name)
        return self._staging.target / name

    def outlet(self, names: Iterable[str]) -> tuple[Outlet, dict[str, Content]]:
        places: dict[str, Content] = {name: self._staging.target / name for name in names}
        self._written.update(places)
        return self._staging.outlet(), places

    def check_retry(self, run: Run) -> None:
        folder = self._staging.target
        if (folder / SUMMARY).exists():
            check_retry(run, read_summary(folder / SUMMARY), str(folder), "delete the folder.")

    def commit(self, summary: Summary) -> None:
        self.check_retry(summary)
        summary["files"] = [SUMMARY, *sorted(self._written)]
        self._staging.commit(summary, self._access)


@contextmanager
def open_destination(
    out: str, inputs: Iterable[Path] = (), access: Access | None = None
) -> Iterator[Destination]:
    """Without `access`, a local result is no more open than its summary's inputs."""
    if _on_store(out):
        with uploading(Prefix(out)) as upload:
            yield upload
    else:
        with staged(out, inputs) as staging:
            yield _Folder(staging, access)


def open_stored(location: str) -> tuple[Summary, dict[str, Content]]:
    """The summary of a saved result, and its other files by name."""
    if _on_store(location):
        return _open_prefix(Prefix(location.removesuffix(f"/{SUMMARY}")))
    folder = Path(location).absolute()
    if folder.name == SUMMARY and folder.is_file():
        folder = folder.parent
    finish_interrupted(folder)
    summary = read_summary(folder / SUMMARY)
    names = _listed_files(summary, str(folder), lambda name: (folder / name).is_file())
    return summary, {plain_name(name): folder / name for name in names}


def stored_access(location: str, files: Iterable[Content]) -> Access:
    """Who may read all of a saved result."""
    summary = f"{location}/{SUMMARY}" if Path(location).is_dir() else location
    return Access.of([summary, *(file for file in files if isinstance(file, Path))])


def _open_prefix(prefix: Prefix) -> tuple[Summary, dict[str, Content]]:
    found = prefix.summary()
    if found is None:
        raise OutputError(
            f"There is no {SUMMARY} in {prefix.shown}. Name a place that an audit wrote with --out."
        )
    names = _listed_files(found.content, prefix.shown, prefix.names().__contains__)
    return found.content, {plain_name(name): StoredFile(prefix, name) for name in names}


def _listed_files(summary: Summary, where: str, exists: Callable[[str], bool]) -> list[str]:
    add_findings(check_format(summary, where))
    names = [name for name in summary["files"] if name != SUMMARY]
    # The report can be drawn again from the rest.
    names = [name for name in names if plain_name(name) != REPORT or exists(name)]
    if lost := [name for name in names if not exists(name)]:
        raise OutputError(
            f"{where} lacks {len(lost)} of its files, such as {lost[0]}. "
            "Copy the whole folder, or run the audit again."
        )
    return names


def _on_store(location: str) -> bool:
    if "://" in location and not is_store_uri(location):
        raise OutputError(
            f"{redact(location)} is neither a folder nor on an object store. Give a path, or a "
            "URI that starts with s3://, gs:// or az://. A database is named with --sink."
        )
    return is_store_uri(location)
