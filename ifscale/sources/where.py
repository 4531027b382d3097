"""SQL conditions: their parameters, and `where` for the sources that have no database."""

import datetime as dt
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ifscale.errors import EmptyInputError, Problems, SpecError
from ifscale.phrases import suggestion
from ifscale.runtime.arrays import Array
from ifscale.sources.base import Layer, Scan, Source
from ifscale.spec.model import Origin
from ifscale.spec.values import Scalar

_STANDARD_TEXT = r"""'[^']*'|"[^"]*" """
_ESCAPING_TEXT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*" """
_TOKENS = r"""
    (?<!\w)[eE]'(?:\\.|''|[^'\\])*' | {text} | `[^`]*` | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?<![\w:\]")]):(?P<name>[A-Za-z_]\w*)
    | (?P<end>;)
"""
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"  # a leading zero, or more digits, marks a code
_READERS: dict[str, Callable[[str], Scalar]] = {
    r"'.*'": lambda text: text[1:-1],
    _WHOLE: int,
    _WHOLE + r"\.[0-9]+": float,
    r"true|false": lambda text: text == "true",
    r"\d{4}-\d\d-\d\d": dt.date.fromisoformat,
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z-]*": dt.datetime.fromisoformat,
}

_POSITION = "ifscale:position"
_OPERATORS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMPARISON = re.compile(r"""(\w+|"\w+")\s*([<>]?=|[<>])\s*(?:"([\w:]+)"|'[^']*'|[\d.]+)""")


def typed(value: Scalar) -> Scalar:
    """Text as the number, boolean or time that it spells. Single quotes keep it text."""
    if isinstance(value, str):
        for pattern, read in _READERS.items():
            if re.fullmatch(pattern, value, re.DOTALL):
                with suppress(ValueError):
                    return read(value)
    return value


class Parameters:
    """Finds the :name parameters of one statement, and gathers their values in that order."""

    def __init__(
        self,
        given: Mapping[str, Scalar] | None,
        marker: Callable[[int], str],
        *,
        backslash_escapes: bool = False,
    ) -> None:
        self._given, self._marker = given or {}, marker
        text = _ESCAPING_TEXT if backslash_escapes else _STANDARD_TEXT
        self._tokens = re.compile(_TOKENS.format(text=text), re.VERBOSE | re.DOTALL)
        self._names: list[str] = []

    def mark(self, sql: str) -> str:
        """`sql` with markers for its parameters, and without a closing semicolon."""

        def marked(token: re.Match[str]) -> str:
            if token["name"]:
                self._names.append(token["name"])
                return self._marker(len(self._names))
            if token["end"] and self._tokens.sub(_code_only, sql[token.end() :]).strip():
                raise SpecError("--query and --where take one statement. Remove the semicolon.")
            return "" if token["end"] else token[0]

        return self._tokens.sub(marked, sql)

    def values(self) -> list[Scalar]:
        """The values as written. One that nothing uses is an error, since a filter is missing."""
        problems = Problems()
        for name in self._names:
            if name not in self._given:
                problems.add(SpecError(f":{name} has no value. Give --param {name}=VALUE."))
        for name in self._given:
            if name not in self._names:
                problems.add(
                    SpecError(
                        f"The parameter {name!r} is not used. "
                        f"Write :{name}, without quotes, in --query or --where."
                    )
                )
        problems.raise_any()
        return [self._given[name] for name in self._names]


def parameters_in(*statements: str | None) -> set[str]:
    tokens = re.compile(_TOKENS.format(text=_STANDARD_TEXT), re.VERBOSE | re.DOTALL)
    return {
        token["name"] for sql in statements for token in tokens.finditer(sql or "") if token["name"]
    }


def _code_only(token: re.Match[str]) -> str:
    return "" if token["comment"] or token["end"] else token[0]


def _parameter_column(number: int) -> str:
    return f"ifscale:parameter:{number}"


class Condition:
    """A condition in Polars' SQL. Parameters enter as constant columns, never as text."""

    def __init__(self, origin: Origin) -> None:
        parameters = Parameters(origin.param, lambda number: f'"{_parameter_column(number)}"')
        self._written = origin.where
        self.sql = parameters.mark(origin.where or "TRUE")
        self._constants = {
            _parameter_column(number): pl.lit(typed(value))
            for number, value in enumerate(parameters.values(), 1)
        }

    @cached_property
    def named(self) -> list[str]:
        with self._explaining_errors():
            named = pl.sql_expr(self.sql).meta.root_names()
        return [name for name in dict.fromkeys(named) if name not in self._constants]

    def columns(self, available: Sequence[str]) -> list[str]:
        for name in self.named:
            if name not in available:
                raise SpecError(
                    f"where names no column {name!r}. {suggestion(name, available)} "
                    "Text values take single quotes."
                )
        return self.named

    def apply(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The rows that meet the condition. A mistake in it is raised now, not while reading."""
        with self._explaining_errors():
            self._filter(pl.LazyFrame(schema=frame.collect_schema())).collect()
            for comparison in self._comparisons(frame.collect_schema()):
                frame = frame.filter(comparison)
            return self._filter(frame)

    def _comparisons(self, schema: pl.Schema) -> Iterator[pl.Expr]:
        """Restate `a = :x AND b < :y` with constants, as Polars skips files only by those."""
        terms = re.split(r"(?i)\s+AND\s+", self.sql.strip())
        matches = [found for term in terms if (found := _COMPARISON.fullmatch(term))]
        if len(matches) == len(terms):
            for written, sign, parameter in (found.groups() for found in matches):
                if parameter in self._constants and (name := written.strip('"')) in schema:
                    yield _OPERATORS[sign](pl.col(name), self._constants[parameter])

    def rows_of(self, batch: pl.DataFrame, term: str = "") -> pl.Series:
        """The rows that meet the condition, or else one `term` of its `sql`."""
        with self._explaining_errors():
            kept = self._filter(batch.lazy().with_row_index(_POSITION), term)
            return kept.select(_POSITION).collect().to_series().sort()

    def _filter(self, frame: pl.LazyFrame, term: str = "") -> pl.LazyFrame:
        context = pl.SQLContext(input=frame.with_columns(**self._constants))
        return context.execute(f"SELECT * FROM input WHERE ({term or self.sql}\n)", eager=False)

    def check_matched(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        return check_matched(batches, self._written)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise SpecError(
                f"Cannot apply where {self._written!r}: {cause}. "
                "Write a SQL condition, such as: age >= 18 AND region = 'north'."
            ) from error


def check_matched(batches: Iterator[pl.DataFrame], where: str | None) -> Iterator[pl.DataFrame]:
    rows = 0
    for batch in batches:
        rows += batch.height
        yield batch
    if where and not rows:
        raise EmptyInputError(f"No row meets where {where!r}, so there is nothing to audit.")


class FilteredSource(Layer):
    def __init__(
        self,
        source: Source,
        condition: Condition,
        guard: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        super().__init__(source)
        self._condition, self._guard = condition, guard

    def scan(self, columns: Sequence[str]) -> Scan:
        tested = self._condition.columns(self.columns) or [columns[0]]
        with self._guard():
            scan = self._source.scan(list(dict.fromkeys([*columns, *tested])))
        self._condition.apply(pl.LazyFrame(schema={name: scan.schema[name] for name in tested}))

        places: list[Array] = []

        def batches() -> Iterator[pl.DataFrame]:
            first = 0
            for batch in scan.batches:
                series = {column.name: column for column in batch.get_columns()}
                plain = {name: series[name].alias("").cast(scan.schema[name]) for name in tested}
                rows = self._condition.rows_of(pl.DataFrame(plain))
                narrowest = np.min_scalar_type(first + batch.height)
                places.append(rows.to_numpy().astype(narrowest) + first)
                first += batch.height
                yield pl.DataFrame({name: series[name].alias("").gather(rows) for name in columns})

        schema = pl.Schema({name: scan.schema[name] for name in columns})
        matched = self._condition.check_matched(batches())
        return replace(scan, schema=schema, batches=matched, rows=None, places=places)
