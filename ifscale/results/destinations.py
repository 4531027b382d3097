"""Where a result's files go."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from ifscale.errors import OutputError
from ifscale.results.folder import Staging, finish_interrupted, staged
from ifscale.results.rows import Content, write_content
from ifscale.results.summary import FORMAT, SUMMARY, Summary, read_summary


class Destination(Protocol):
    def add(self, name: str, content: Content) -> Content:
        """Stage a file, from any thread. Gives its place once committed."""

    def staged(self, name: str) -> Content:
        """A file that was added, as it can be read before the commit."""

    def commit(self, summary: Summary) -> None:
        """Set the summary's `files`, and replace any earlier result with this one."""


class _Folder:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._written: dict[str, Path] = {}

    def add(self, name: str, content: Content) -> Content:
        self._written[name] = self._staging.write(name, partial(write_content, content))
        return self._staging.target / name

    def staged(self, name: str) -> Content:
        return self._written[name]

    def commit(self, summary: Summary) -> None:
        summary["files"] = [SUMMARY, *sorted(self._written)]
        self._staging.commit(summary)


@contextmanager
def open_destination(out: str, inputs: Iterable[Path] = ()) -> Iterator[Destination]:
    with staged(out, inputs) as staging:
        yield _Folder(staging)


def open_stored(location: str) -> tuple[Summary, dict[str, Content]]:
    """The summary of a saved result, and its other files by name."""
    folder = Path(location).absolute()
    if folder.name == SUMMARY and folder.is_file():
        folder = folder.parent
    finish_interrupted(folder)
    summary = read_summary(folder / SUMMARY)
    if summary["format"] > FORMAT:
        raise OutputError(
            f"{folder} has format {summary['format']}, and this ifscale reads up to {FORMAT}. "
            "Upgrade ifscale."
        )
    files = {name: folder / name for name in summary["files"] if name != SUMMARY}
    if lost := [name for name, file in files.items() if not file.is_file()]:
        raise OutputError(
            f"{folder} lacks {len(lost)} of its files, such as {lost[0]}. "
            "Copy the whole folder, or run the audit again."
        )
    return summary, dict(files)
