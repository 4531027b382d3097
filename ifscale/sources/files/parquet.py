"""Opens one Parquet file, with Polars or with pyarrow, whichever reads it better."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import counted
from ifscale.runtime import tuning
from ifscale.sources.base import text_bytes

_FIXED_OFFSET = re.compile(rb"[+-]\d\d:\d\d\0")
_BYTES_OF_A_CODE = 3
_MEASURED_ROWS = 256


def needs_pyarrow(file: Path) -> bool:
    """Polars cannot open a file that has a time zone such as +05:30."""
    written_as = base64.b64decode(pl.read_parquet_metadata(file).get("ARROW:schema", ""))
    return bool(_FIXED_OFFSET.search(written_as))


def footer(file: Path) -> Any:
    """pyarrow's view of the file, or None if it has a type that only Polars knows."""
    import pyarrow.parquet as pq

    try:
        return pq.read_metadata(file)
    except NotImplementedError:
        return None


def splits_decimals(file: Path, schema: pl.Schema) -> bool:
    """Polars cannot decode BYTE_STREAM_SPLIT in values of a fixed length."""
    if not any(isinstance(dtype, pl.Decimal | pl.Float16) for dtype in schema.values()):
        return False
    metadata = footer(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups)) if metadata else ()
    return any(
        chunk.physical_type == "FIXED_LEN_BYTE_ARRAY" and "BYTE_STREAM_SPLIT" in chunk.encodings
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
    )


def stated_rows(name: object, metadata: Any) -> int:
    held = sum(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
    check_rows(name, metadata.num_rows, held)
    return int(held)


def check_rows(name: object, stated: int, held: int) -> None:
    if stated != held:
        raise DataError(
            f"The footer of {name} says {counted(stated, 'row')}, but its row groups hold "
            f"{held:,}. Write the file again."
        )


def scan(file: Path) -> pl.LazyFrame:
    frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema = frame.collect_schema()
    if not any(
        isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" for dtype in schema.values()
    ):
        return frame
    # As nanoseconds, an Int96 time after 2262 would be read as the last one that fits.
    for column in metadata.schema if (metadata := footer(file)) else ():
        if column.physical_type == "INT96" and column.path in schema:
            zone = getattr(schema[column.path], "time_zone", None)
            schema[column.path] = pl.Datetime("us", zone)
    return pl.scan_parquet(file, glob=False, hive_partitioning=False, schema=schema)


def read_by_page(file: Path, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Polars decodes several whole row groups at a time, in some three times the memory."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from ifscale.sources.arrow import series_from_arrow

    coded = {name: pl.Categorical(pl.Categories.random()) for name in columns}

    def convert(name: str, array: Any) -> pl.Series:
        if not pa.types.is_dictionary(array.type):
            return series_from_arrow(array)
        values = series_from_arrow(array.dictionary)
        values = values.cast(coded[name]) if values.dtype == pl.String else values
        return values.gather(pl.Series(array.indices.cast(pa.uint32(), safe=False)))

    size = min(tuning.CHUNK_ROWS, tuning.CHUNK_VALUES // len(columns))
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    with pq.ParquetFile(file, read_dictionary=_repetitive_text(file), **options) as opened:

        def batches(rows: int) -> Iterator[pl.DataFrame]:
            for batch in opened.iter_batches(rows, columns=columns, use_threads=False):
                yield pl.DataFrame({name: convert(name, batch[name]) for name in columns})

        size = tuning.rows_of_text(size, stored_text(file, columns), opened.metadata.num_rows)
        # The footer counts a repeated text once.
        for first in islice(batches(_MEASURED_ROWS), 1):
            size = tuning.rows_of_text(size, text_bytes(first.get_columns()), first.height)
        yield from batches(size)
    pa.default_memory_pool().release_unused()


def stored_text(file: Path, columns: Sequence[str]) -> int:
    """The bytes of these columns' text, before compression."""
    if not (metadata := footer(file)):
        return 0
    texts = [
        at
        for at, column in enumerate(metadata.schema)
        if column.physical_type == "BYTE_ARRAY" and column.path in columns
    ]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(at).total_uncompressed_size for group in groups for at in texts)


def _repetitive_text(file: Path) -> list[str]:
    metadata = footer(file)
    if not metadata.num_row_groups:
        return []
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.total_uncompressed_size < _BYTES_OF_A_CODE * chunk.num_values
    ]
