"""SQLite, where types belong to values and the driver guesses a column's from its first rows."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any

from ifscale.errors import DataError, Problems
from ifscale.sources.base import Scan
from ifscale.sources.parameters import typed
from ifscale.sources.sql.reader import BATCH_ROWS, Reader
from ifscale.spec.values import Scalar

_COPY = "temp.ifscale_input"
_EXAMPLES = {"integer": "0", "real": "0.5", "text": "''", "blob": "x'00'"}


class SQLiteReader(Reader):
    def scan(self, fields: Sequence[Any]) -> Scan:
        """Run the query once into a temporary table, whose types can then be found."""
        copies = [f"c{number}" for number in range(len(fields))]
        named = [f"{self._quote(f.name)} AS {c}" for f, c in zip(fields, copies, strict=True)]
        self._run(f"DROP TABLE IF EXISTS {_COPY}").read_all()
        self._run(f"CREATE TABLE {_COPY} AS {self._select(named)}", self._values).read_all()

        surveys = ", ".join(f"group_concat(DISTINCT typeof({copy}))" for copy in copies)
        survey = self._run(f"SELECT {surveys} FROM {_COPY}").read_all()
        kinds, problems = [], Problems()
        for field, found in zip(fields, survey.columns, strict=True):
            with problems:
                kinds.append(_one_kind(field.name, found[0].as_py() or "null"))
        problems.raise_any()

        # A first row of examples leaves the driver nothing to guess.
        examples = ", ".join(_EXAMPLES[kind] for kind in kinds)
        casts = ", ".join(f"CAST({c} AS {kind})" for c, kind in zip(copies, kinds, strict=True))
        rows = self._run(f"SELECT count(*) FROM {_COPY}").read_all()[0][0].as_py()
        stream = self._run(f"SELECT {examples} UNION ALL SELECT {casts} FROM {_COPY}")
        batches = chain([stream.read_next_batch().slice(1)], stream)
        return replace(self._scan_of(fields, stream.schema, batches), rows=rows)

    def _bound(self, value: Scalar) -> Scalar:
        """SQLite keeps times as text, so they are compared as they were written."""
        if isinstance(bound := typed(value), dt.date | dt.time):
            return str(value)
        return float(bound) if isinstance(bound, Decimal) else bound

    def _cursor(self) -> Any:
        cursor = super()._cursor()
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(BATCH_ROWS)})
        return cursor


def _one_kind(column: str, found: str) -> str:
    kinds = set(found.split(",")) - {"null"}
    if kinds == {"integer", "real"}:
        return "real"
    if len(kinds) > 1:
        raise DataError(
            f"The column {column!r} mixes {' and '.join(sorted(kinds))} values. Give it one type "
            "with CAST in --query; NULLIF(column, '') makes empty text missing."
        )
    return next(iter(kinds), "text")
