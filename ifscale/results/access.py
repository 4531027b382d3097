"""Keeps what holds personal data no more open than the local files that it came from."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from ifscale.connections.sql import database_file, is_sql_uri


class _Barrier(NamedTuple):
    """A mode that keeps some users from the data."""

    group: int | None  # that it lets through
    folder: Path | None = None  # set if the mode is that of a folder above the data


@dataclass(frozen=True)
class Access:
    """Who may read some data. By default, whoever the umask allows."""

    _barriers: frozenset[_Barrier] = frozenset()

    @classmethod
    def of(cls, places: Iterable[str | Path]) -> Self:
        """Those who can read all of these places. Only the local ones count."""
        if not hasattr(os, "getuid"):  # on Windows, a file takes its folder's rights
            return cls()
        paths = {Path(os.path.realpath(path)) for path in filter(None, map(_local_path, places))}
        above = {folder for path in paths for folder in path.parents}
        barriers = {_barrier(entry) for path in paths for entry in _entries(path)}
        barriers |= {_barrier(folder, is_above=True) for folder in above}
        return cls(frozenset(filter(None, barriers)))

    @classmethod
    def of_inputs(cls, summary: Mapping[str, Any]) -> Self:
        """Those who can read what an audit read. A population's manifest will do too."""
        access = cls.of(places_read(summary))
        if "fingerprint" in (summary.get("against") or {}) and not summary["spec"].get("against"):
            return access & cls(frozenset({_Barrier(None)}))  # as a population's folder is made
        return access

    def __and__(self, other: Self) -> Self:
        return type(self)(self._barriers | other._barriers)

    def restrict(self, path: Path, home: Path | None = None) -> None:
        """Take rights away from a file or folder, which will end up at `home` or within it."""
        above = (home or path).resolve().parents  # these guard it as they guard the data
        groups = {barrier.group for barrier in self._barriers if barrier.folder not in above}
        if not groups:
            return
        group = groups.pop() if len(groups) == 1 else None
        status = path.stat()
        mode = stat.S_IMODE(status.st_mode) & ~stat.S_IRWXO
        if group is None or not (status.st_gid == group or _give_to_group(path, group)):
            mode &= ~stat.S_IRWXG
        if mode != stat.S_IMODE(status.st_mode):
            path.chmod(mode)


def places_read(summary: Mapping[str, Any]) -> list[str]:
    """Where an audit's rows came from. A saved population stands in for its own inputs."""
    against = summary.get("against") or {"inputs": []}
    is_saved = "fingerprint" in against
    inputs = [*summary.get("inputs", ()), *(() if is_saved else against["inputs"])]
    folders = summary["spec"].get("against") if is_saved else None
    return [*(record["path"] for record in inputs if "path" in record), *(folders or ())]


def _local_path(place: str | Path) -> Path | None:
    name = str(place).removeprefix("file://")
    if is_sql_uri(name):
        file = database_file(name)
        return None if str(file) == ":memory:" else file
    return None if "://" in name else Path(name)


def _entries(path: Path) -> Iterator[Path]:
    yield path
    for folder, subfolders, files in os.walk(path):
        yield from (Path(folder, name) for name in (*subfolders, *files))


def _barrier(path: Path, *, is_above: bool = False) -> _Barrier | None:
    try:
        status = path.stat()
    except OSError:  # it is gone, so nobody can say who was allowed
        return _Barrier(None)
    right = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    admits_group = status.st_mode & right << 3
    if admits_group and status.st_mode & right:
        return None
    group = status.st_gid if admits_group and not _has_acl(path) else None
    return _Barrier(group, path if is_above else None)


def _has_acl(path: Path) -> bool:
    """The group's bits are then a ceiling for the users listed, and not the group's rights."""
    with suppress(OSError, AttributeError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def _give_to_group(path: Path, group: int) -> bool:
    with suppress(OSError):
        os.chown(path, -1, group)
    return path.stat().st_gid == group
