"""Columns that Hive-style folders such as `year=2025` stand for."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from ifscale.errors import DataError

_MISSING = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]*)"  # a leading zero marks a code


class Partitions:
    """The `others` count only for a column's type, so that pruning cannot alter it."""

    def __init__(
        self, files: Sequence[PurePath], root: PurePath, others: Iterable[PurePath] = ()
    ) -> None:
        self._files = files
        self.by_file = [_partition(file, root) for file in files]
        self._others = [_partition(file, root) for file in others]
        self.columns = list(dict.fromkeys(name for found in self.by_file for name in found))

    def values(self, name: str) -> pl.Series:
        """The column's value for each file."""
        for file, found in zip(self._files, self.by_file, strict=True):
            if name not in found:
                raise DataError(
                    f"{file} is in no {name}=... folder, as the other parts are. "
                    f"Move it into one, or leave the column out with --exclude {name}."
                )
        texts = [found[name] for found in (*self.by_file, *self._others) if name in found]
        written = pl.Series([None if text == _MISSING else text for text in texts], dtype=pl.String)
        typed = _typed(written)
        is_faithful = typed.n_unique() == written.n_unique()  # 1.1 is not 1.10
        return (typed if is_faithful else written).head(len(self._files))


def _partition(file: PurePath, root: PurePath) -> dict[str, str]:
    folders = file.relative_to(root).parts[:-1]
    pairs = (folder.partition("=") for folder in folders if "=" in folder[1:])
    return {unquote(name): unquote(value) for name, _, value in pairs}


def _typed(texts: pl.Series) -> pl.Series:
    def all_like(pattern: str) -> bool:
        return all(re.fullmatch(pattern, text) for text in texts.drop_nulls().unique())

    with suppress(pl.exceptions.PolarsError):
        if all_like(_WHOLE):
            return texts.cast(pl.Int64)
        if all_like(_WHOLE + r"(\.[0-9]+)?"):
            return texts.cast(pl.Float64)
        if all_like(r"\d{4}-\d\d-\d\d"):
            return texts.str.to_date("%F")
        if all_like(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?"):
            return texts.str.replace("T", " ").str.to_datetime("%F %T%.f", time_unit="us")
        if all_like("(?i)true|false"):
            return texts.str.to_lowercase() == "true"
    return texts
