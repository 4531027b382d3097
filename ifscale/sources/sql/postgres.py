"""PostgreSQL: small batches with or without parameters, and the types that Arrow lacks."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from ifscale.sources.base import Scan
from ifscale.sources.sql.decimals import with_decimals
from ifscale.sources.sql.reader import BATCH_ROWS, Reader

_BATCH_BYTES = 1 << 20


class PostgresReader(Reader):
    def scan(self, fields: Sequence[Any]) -> Scan:
        money = self._money(fields)
        select = self._select(
            [
                f"CAST(CAST({self._quote(field.name)} AS numeric) AS text)"
                if field.name in money
                else self._expression(field)
                for field in fields
            ]
        )
        if self._values:
            batches = self._fetched(select)
            first = next(batches)
            scan = self._scan_of(fields, first.schema, chain([first], batches))
        else:
            stream = self._run(select)
            scan = self._scan_of(fields, stream.schema, stream)
        numeric = [field.name for field in fields if _foreign_type(field) == "numeric"]
        return with_decimals(scan, numeric + money) if numeric or money else scan

    def _money(self, fields: Sequence[Any]) -> list[str]:
        """The driver gives money as a count of cents, which only the server can tell apart."""
        names = [field.name for field in fields if pa.types.is_int64(field.type)]
        if not names:
            return []
        # COALESCE looks through a domain.
        kinds = (f"pg_typeof(COALESCE(t.{self._quote(name)}, NULL))::text" for name in names)
        no_rows = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {self._relation} LIMIT 0) AS t"
        found = self._run(f"SELECT {', '.join(kinds)} FROM {no_rows} ON true", self._values)
        pairs = zip(names, found.read_all().columns, strict=True)
        return [name for name, kind in pairs if kind[0].as_py() == "money"]

    def _expression(self, field: Any) -> str:
        name = self._quote(field.name)
        if pa.types.is_interval(field.type):
            return f"CAST(EXTRACT(EPOCH FROM {name}) AS float8)"
        is_text = _foreign_type(field) or pa.types.is_string(field.type)  # char(n) is padded
        return f"CAST({name} AS text)" if is_text else name

    def _fetched(self, select: str) -> Iterator[Any]:
        """Given parameters, the driver would hold the whole result. A cursor leaves it there."""
        self._cursor().execute("CLOSE ALL")
        self._cursor().execute(f"DECLARE input NO SCROLL CURSOR FOR {select}", tuple(self._values))
        while True:
            table = self._run(f"FETCH {BATCH_ROWS} FROM input", copy=False).read_all()
            yield table
            if table.num_rows < BATCH_ROWS:
                return

    def _run(self, sql: str, values: Sequence[Any] = (), *, copy: bool = True) -> Any:
        cursor = self._cursor()
        options = {"batch_size_hint_bytes": str(_BATCH_BYTES), "use_copy": str(copy).lower()}
        cursor.adbc_statement.set_options(**{f"adbc.postgresql.{k}": v for k, v in options.items()})
        cursor.execute(sql, tuple(values) or None)
        return cursor.fetch_record_batch()


def _foreign_type(field: Any) -> str | None:
    """The name of a type that the driver passes on undecoded, such as numeric or uuid."""
    name: bytes = (field.metadata or {}).get(b"ADBC:postgresql:typname", b"")
    extension = getattr(field.type, "extension_name", None)
    return getattr(field.type, "type_name", None) or extension or name.decode() or None
