"""BigQuery: one query, whose result is streamed as Arrow."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ifscale.connections.sql import name_parts
from ifscale.sources.base import Scan
from ifscale.sources.sql.decimals import with_decimals
from ifscale.sources.sql.reader import Reader

_SECONDS = {"YEAR": 31_557_600, "MONTH": 2_592_000, "DAY": 86_400, "HOUR": 3_600, "MINUTE": 60}
_SECONDS_OF_PARTS: dict[str, float] = {**_SECONDS, "SECOND": 1, "MICROSECOND": 1e-6}


class BigQueryReader(Reader):
    def describe(self) -> Any:
        everything = self._select(["*"]), self._values
        if self._table:
            fields = self._connection.describe_table(".".join(name_parts(self._table)), *everything)
        else:
            fields = self._connection.describe(*everything)
        return pa.schema(
            pa.field(field.name, pa.null(), metadata={"type": _type_of(field)}) for field in fields
        )

    def scan(self, fields: Sequence[Any]) -> Scan:
        named = [f"{self._expression(field)} AS c{place}" for place, field in enumerate(fields)]
        scan = self._scan_of(fields, *self._connection.stream(self._select(named), self._values))
        wide = [field.name for field in fields if field.metadata[b"type"] == b"BIGNUMERIC"]
        return with_decimals(scan, wide) if wide else scan

    def _expression(self, field: Any) -> str:
        name, kind = self._quote(field.name), field.metadata[b"type"]
        if kind == b"BIGNUMERIC":
            return f"CAST({name} AS STRING)"
        if kind == b"INTERVAL":
            terms = (
                f"EXTRACT({part} FROM {name}) * {by}" for part, by in _SECONDS_OF_PARTS.items()
            )
            return f"CAST({' + '.join(terms)} AS FLOAT64)"
        return f"IF({name} IS NULL, NULL, TO_JSON_STRING({name}))" if kind == b"JSON" else name


def _type_of(field: Any) -> str:
    return "ARRAY" if field.mode == "REPEATED" else str(field.field_type)
