"""Snowflake: one type for each column, though each chunk of a result has its own."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from ifscale.sources.base import Scan
from ifscale.sources.sql.decimals import set_aside
from ifscale.sources.sql.reader import Reader
from ifscale.sources.where import typed
from ifscale.spec.values import Scalar

_NUMBER, _ZONED_TIMES = 0, (6, 7)  # type codes
_NANOSECOND_YEARS = (1678, 2261)


class SnowflakeReader(Reader):
    def describe(self) -> Any:
        cursor = self._executed(f"SELECT * FROM {self._relation} LIMIT 0")
        schema = cursor.fetch_arrow_all(force_return_table=True).schema
        return pa.schema(
            (field.name, _widest(field.type, column))
            for field, column in zip(schema, cursor.description, strict=True)
        )

    def scan(self, fields: Sequence[Any]) -> Scan:
        """A time comes in microseconds, which hold any year, and a column of what they leave."""
        columns = {f"c{n}": (self._quote(field.name), field.type) for n, field in enumerate(fields)}
        times = [name for name, (_, kind) in columns.items() if pa.types.is_timestamp(kind)]
        for name in times:
            columns[f"{name}_ns"] = _nanoseconds(columns[name][0]), pa.int64()
        schema = pa.schema((name, kind) for name, (_, kind) in columns.items())
        cursor = self._executed(
            self._select([f"{sql} AS {as_}" for as_, (sql, _) in columns.items()])
        )
        tables = cursor.fetch_arrow_batches(force_microsecond_precision=True)
        widened = (table.rename_columns(schema.names).cast(schema) for table in tables)
        scan = self._scan_of(schema, schema, widened, cursor.rowcount)
        return _narrowed(scan, times, [field.name for field in fields])

    def _bound(self, value: Scalar) -> Any:
        bound = typed(value)
        return ("TIMESTAMP_TZ", bound) if isinstance(bound, dt.datetime) and bound.tzinfo else bound

    def _executed(self, sql: str) -> Any:
        return self._cursor().execute(sql, tuple(self._values) or None)


def _nanoseconds(time: str) -> str:
    first, last = _NANOSECOND_YEARS
    return (
        f"CASE WHEN YEAR({time}) NOT BETWEEN {first} AND {last} THEN 0 "
        f"ELSE MOD(DATE_PART(NANOSECOND, {time}), 1000) END"
    )


def _widest(kind: Any, column: Any) -> Any:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if column.type_code in _ZONED_TIMES else None)
    if pa.types.is_date(kind):  # the connector's empty result has date64, a datetime to Polars
        return pa.date32()
    return pa.decimal128(38, column.scale or 0) if column.type_code == _NUMBER else kind


def _narrowed(scan: Scan, times: Sequence[str], names: Sequence[str]) -> Scan:
    """Whole numbers get 64 bits where all fit, and times their nanoseconds where all can."""
    small = {name for name, dtype in scan.schema.items() if dtype == pl.Decimal(38, 0)}
    recent, fine = set(times), set()

    def noted(batch: pl.DataFrame) -> pl.DataFrame:
        batch = batch.with_columns(pl.when(pl.col(f"{t}_ns").is_not_null()).then(t) for t in times)
        for name in list(small):
            if batch[name].cast(pl.Int64, strict=False).null_count() > batch[name].null_count():
                small.remove(name)
        for name in times:
            if not batch[name].dt.year().is_between(*_NANOSECOND_YEARS).all():
                recent.discard(name)
            if (batch[f"{name}_ns"] != 0).any():
                fine.add(name)
        return batch

    def final(batch: pl.DataFrame) -> pl.DataFrame:
        batch = batch.cast(scan.schema).with_columns(
            *(pl.col(name).cast(pl.Int64) for name in small),
            *(
                pl.col(name).dt.cast_time_unit("ns") + pl.col(f"{name}_ns").cast(pl.Duration("ns"))
                for name in fine & recent
            ),
        )
        return pl.DataFrame(dict(zip(names, batch.get_columns(), strict=False)))

    batches, rows = set_aside(map(noted, scan.batches), list(scan.schema))
    return Scan(final(pl.DataFrame(schema=scan.schema)).schema, map(final, batches), rows)
