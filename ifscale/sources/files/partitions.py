"""Columns that Hive-style folders such as `year=2025` stand for, and skipping files by them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from urllib.parse import unquote

import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.sources.where import Condition
from ifscale.spec.model import Reading

_MISSING = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]*)"  # a leading zero marks a code

_JOINS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {"AND": pl.Expr.and_, "OR": pl.Expr.or_}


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


@dataclass(frozen=True)
class Pruning:
    """Finds the files that `where` rules out by the names of their folders alone."""

    condition: Condition | None = None
    spared: Sequence[Mapping[str, str]] = ()  # partitions to read whatever the condition says
    stored: Collection[str] = ()  # columns in the files, which win over a folder's name
    reading: Reading = field(default_factory=Reading)  # `where` sees what its options make
    only: int | None = None  # the place of the one folder that is wanted

    def ruled_out(self, files: Sequence[Path], root: Path) -> set[Path]:
        if not self.condition:
            return set()
        if self.only is not None:
            depth = max(len(file.parts) for file in files)  # a stray file lacks some columns
            folders = sorted({file.parent for file in files if len(file.parts) == depth})
            return {file for file in files if file.parent != folders[self.only]}
        every = Partitions(files, root)
        names = {*self.condition.named}.intersection(every.columns).difference(self.stored)
        names -= self.reading.named
        if not names:
            return set()
        spared = {frozenset(at.items()) for at in self.spared}
        tested = [
            file
            for file, at in zip(files, every.by_file, strict=True)
            if names <= at.keys()
            and frozenset(at.items()) not in spared
            and not any(at[name] in self.reading.markers(name) for name in names)
        ]
        partitions = Partitions(tested, root, files)
        values = pl.DataFrame({name: partitions.values(name) for name in names})
        kept = _rows_that_may_meet(self.condition.sql, values, self.condition)
        found = {file for row, file in enumerate(tested) if row not in kept}
        if found.issuperset(files):  # only a file can tell which columns are stored
            return {file for file in files if file.parent != files[0].parent}
        return found


def _rows_that_may_meet(
    sql: str, values: pl.DataFrame, condition: Condition, *, negated: bool = False
) -> set[int]:
    """A term that needs a column besides `values` may be true or false in any row.

    The text is cut only where Polars parses the pieces to the same expression as the whole.
    """
    every, sql = set(range(values.height)), sql.strip()
    if (whole := _parsed(sql)) is None:
        return every
    named = set(condition.named).intersection(whole.meta.root_names())
    if named.isdisjoint(values.columns):
        return every
    if named.issubset(values.columns):
        try:
            return set(condition.rows_of(values, f"NOT ({sql}\n)" if negated else sql))
        except SpecError:  # it may suit a stored column, and otherwise the scan reports it
            return every
    if sql[0] == "(" and _same(_parsed(inner := sql[1 : sql.rfind(")")]), whole):
        return _rows_that_may_meet(inner, values, condition, negated=negated)
    if sql[:3].upper() == "NOT" and _same(_parsed(f"NOT ({sql[3:]}\n)"), whole):
        return _rows_that_may_meet(sql[3:], values, condition, negated=not negated)
    for word in reversed(list(re.finditer(r"(?i)\b(AND|OR)\b", sql))):
        sides, join = (sql[: word.start()], sql[word.end() :]), word[0].upper()
        left, right = map(_parsed, sides)
        if left is not None and right is not None and _same(_JOINS[join](left, right), whole):
            with suppress(RecursionError):  # hundreds of terms
                a, b = (_rows_that_may_meet(s, values, condition, negated=negated) for s in sides)
                return a & b if (join == "AND") != negated else a | b
    return every


def _parsed(sql: str) -> pl.Expr | None:
    try:
        return pl.sql_expr(sql)
    except pl.exceptions.PolarsError:
        return None


def _same(part: pl.Expr | None, whole: pl.Expr) -> bool:
    return part is not None and part.meta.eq(whole)
