"""Finds the files that `where` rules out by the names of their Hive folders alone."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ifscale.errors import SpecError
from ifscale.sources.files.partitions import Partitions
from ifscale.sources.where import Condition

_JOINS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {"AND": pl.Expr.and_, "OR": pl.Expr.or_}


@dataclass(frozen=True)
class Pruning:
    condition: Condition | None = None
    spared: Sequence[Mapping[str, str]] = ()  # partitions to read whatever the condition says
    stored: Collection[str] = ()  # columns in the files, which win over a folder's name

    def ruled_out(self, files: Sequence[Path], root: Path) -> set[Path]:
        if not self.condition:
            return set()
        every = Partitions(files, root)
        names = {*self.condition.named}.intersection(every.columns).difference(self.stored)
        if not names:
            return set()
        spared = {frozenset(at.items()) for at in self.spared}
        tested = [
            file
            for file, at in zip(files, every.by_file, strict=True)
            if names <= at.keys() and frozenset(at.items()) not in spared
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
