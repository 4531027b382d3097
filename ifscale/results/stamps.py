"""Notices when the files behind a result are no longer the ones that it was made from."""

from collections.abc import Mapping
from pathlib import Path

from ifscale.errors import OutputError
from ifscale.results.rows import REPORT, Content


class StampedFiles:
    """Only local files need this: on a store, each run's files have names of their own."""

    def __init__(self, files: Mapping[str, Content]) -> None:
        self._files = files
        self._stamps = {
            name: _stamp(path) for name, path in files.items() if isinstance(path, Path)
        }

    def unchanged(self) -> dict[str, Content]:
        files = dict(self._files)
        for name, file in self._files.items():
            if not isinstance(file, Path):
                continue
            stamp = _stamp(file)
            if stamp is None and name == REPORT:  # it can be drawn again
                del files[name]
            elif stamp != self._stamps[name]:
                raise OutputError(
                    f"{file} was replaced or removed after its folder was opened, perhaps by a "
                    "later run. Load the folder again, or give each run a folder of its own."
                )
        return files


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
