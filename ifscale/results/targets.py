"""Guards and writes each single file that a command is told to write."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ifscale.errors import OutputError, SpecError
from ifscale.results.access import Access
from ifscale.results.page_checksum import is_untouched_page
from ifscale.summary.file import SUMMARY, read_summary


@dataclass(frozen=True)
class Kind:
    noun: str
    suffixes: tuple[str, ...]
    # Whether ifscale wrote this file, as one of this kind. None for a kind that people work on:
    # such a file must match, byte for byte, the checksum that is kept beside it.
    is_earlier: Callable[[Path], bool] | None = None
    any_place: bool = False  # it may have another suffix, and its folders are made
    proviso: str = ""  # what else must hold of an earlier file
    is_table: bool = False  # so it would be read as data, if it were among the inputs


def starts_like(pattern: bytes) -> Callable[[Path], bool]:
    def matches(file: Path) -> bool:
        with file.open("rb") as opened:
            return bool(re.match(pattern, opened.read(1024), re.DOTALL))

    return matches


PAGE = Kind("an HTML page", (".html", ".htm"), is_untouched_page, proviso=" and nobody has edited")
JUNIT = Kind(
    "a JUnit file", (".xml",), starts_like(rb'<\?xml[^>]*>\s*<testsuites name="ifscale"'), True
)


class Target:
    """Made before any work, so that a bad name costs no time.

    `in_use` has the files and folders that the command reads, or writes in other ways.
    """

    def __init__(
        self, kind: Kind, flag: str, location: str, in_use: Iterable[str | None] = ()
    ) -> None:
        if "://" in location:
            raise SpecError(f"{flag} takes a local file, not a URI.")
        self._kind, self._flag, self._given = kind, flag, Path(location)
        self._file = Path(os.path.realpath(location))
        self._checksums = self._file.parent / f".{self._file.name}.ifscale"
        self._in_use = [Path(os.path.realpath(used)) for used in in_use if used]
        self._guarded(self._check)

    def write(self, content: bytes, access: Access | None = None) -> None:
        """Replace the file whole, or not at all. Personal data comes with its `access`."""
        self._guarded(self._check)  # the work may have put something there
        self._guarded(lambda: self._write(content, access or Access()))

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except OSError as error:
            raise self._refusal(str(error.strerror)) from error

    def _refusal(self, reason: str) -> OutputError:
        return OutputError(f"Cannot write {self._given}: {reason}. Give {self._flag} another name.")

    def _is_stream(self) -> bool:
        is_device = self._given.parent in (Path("/dev"), Path("/dev/fd")) and self._given.exists()
        return is_device or self._given.is_fifo()

    def _check(self) -> None:
        if self._is_stream():
            return
        file, kind = self._file, self._kind
        is_inside = any(file.is_relative_to(used) for used in self._in_use)
        if self._given.suffix.lower() not in kind.suffixes and (is_inside or not kind.any_place):
            where = " within an input or a result" if kind.any_place else ""
            raise SpecError(
                f"{self._flag} writes {kind.noun}, which {self._given} is no name for{where}. "
                f"End the name with {kind.suffixes[0]}."
            )
        if file in self._in_use or _is_of_a_result(file):
            raise self._refusal("it is an input, or part of a result")
        if kind.is_table and (is_inside or any(file.match(str(used)) for used in self._in_use)):
            raise self._refusal("it would be read as part of the input or of the result")
        if file.is_dir() or (file.exists() and file.stat().st_size and not self._is_earlier()):
            raise self._refusal(
                f"it exists, and is not {kind.noun} that ifscale wrote{kind.proviso}"
            )
        folder = next(parent for parent in file.parents if parent.exists() or not kind.any_place)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise self._refusal(f"{folder} is not a folder that can be written to")
        if file.exists() and not os.access(file, os.W_OK):
            raise self._refusal("it is read-only")

    def _is_earlier(self) -> bool:
        if self._kind.is_earlier:
            return self._kind.is_earlier(self._file)
        return self._checksums.exists() and _checksum(self._file) in self._checksums.read_bytes()

    def _write(self, content: bytes, access: Access) -> None:
        if self._is_stream():
            self._given.write_bytes(content)
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._file.parent, prefix=".ifscale-") as staging:
            draft = Path(staging, "draft")
            draft.write_bytes(content)
            if self._file.exists():  # a page with personal rows may have been made private
                draft.chmod(self._file.stat().st_mode)
            access.restrict(draft, self._file)
            if not self._kind.is_earlier:
                # The earlier file's too, in case this run ends before it is replaced.
                files = filter(Path.exists, (draft, self._file))
                (checksums := Path(staging, "checksums")).write_bytes(
                    b"".join(map(_checksum, files))
                )
                checksums.replace(self._checksums)
            draft.replace(self._file)


def _checksum(file: Path) -> bytes:
    with file.open("rb") as opened:
        return f"{hashlib.file_digest(opened, 'sha256').hexdigest()}\n".encode()


def _is_of_a_result(file: Path) -> bool:
    for folder in file.parents[:2]:
        with suppress(OutputError):
            if file.relative_to(folder).as_posix() in read_summary(folder / SUMMARY)["files"]:
                return True
    return False
