import datetime as dt
from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.runtime import tuning
from ifscale.sources.files import parquet
from ifscale.sources.files.local import FileSource
from ifscale.spec.model import Reading

WRITERS = [
    lambda table, file: table.write_parquet(file, row_group_size=250),
    lambda table, file: pq.write_table(table.to_arrow(), file, row_group_size=250),
    lambda table, file: pq.write_table(
        table.to_arrow(), file, store_schema=False, use_deprecated_int96_timestamps=True
    ),
]


def read(file, columns):
    scan = FileSource([str(file)], Reading()).scan(columns)
    return pl.concat(batch.cast(scan.schema) for batch in scan.batches)


@pytest.mark.parametrize("write", WRITERS)
def test_reading_by_page_gives_the_same_table(loans, tmp_path, monkeypatch, shrink_chunks, write):
    position = pl.int_range(pl.len())
    table = loans.with_columns(
        pl.col("region").cast(pl.Categorical),
        pl.col("housing").cast(pl.Enum(sorted(set(loans["housing"]) - {None}))),
        name=pl.format("person {}", position),
        late=pl.when(position > 400).then("purpose"),
        fee=position.cast(pl.Decimal(9, 2)) * Decimal("0.01"),
        at=pl.lit(dt.datetime(9000, 1, 1)) + pl.duration(hours=position),
        zoned=position.cast(pl.Datetime("ms", "Asia/Tokyo")),
        day=position.cast(pl.Date),
        big=position.cast(pl.UInt64) + 2**63,
    )
    write(table, file := tmp_path / "t.parquet")
    expected, paged = read(file, table.columns[::-1]), []
    monkeypatch.setattr(tuning, "LARGE_FILE_VALUES", 0)
    by_page = parquet.read_by_page
    monkeypatch.setattr(parquet, "read_by_page", lambda *a: paged.append(a) or by_page(*a))
    shrink_chunks(chunk_rows=170)
    assert_frame_equal(read(file, table.columns[::-1]), expected, check_exact=True)
    assert paged


@pytest.mark.parametrize("where", [None, "region LIKE '%o%' AND housing <> 'OWN'"])
def test_coded_text_of_large_files_mixes_with_that_of_small_ones(
    loans, tmp_path, monkeypatch, shrink_chunks, where
):
    position = pl.int_range(pl.len())
    table = loans.with_columns(
        housing=pl.when(position % 50 == 0).then(pl.lit("OWN")).otherwise(pl.lit("own")),
        purpose=pl.when(position > 100).then("purpose"),
    )
    for number, (start, stop) in enumerate([(0, 290), (290, 310), (310, 600)]):
        pq.write_table(table[start:stop].to_arrow(), tmp_path / f"{number}.parquet", 140)
    options = {"decision": "approved", "id": "application_id", "groups": ["sex"], "where": where}
    expected = ifscale.audit(table, **options)
    monkeypatch.setattr(tuning, "LARGE_FILE_VALUES", 1000)
    shrink_chunks(chunk_rows=60)
    found = ifscale.audit(tmp_path, **options)
    assert_frame_equal(found.rows, expected.rows, check_exact=True)
    assert found.warnings == expected.warnings
    assert any("only in case" in guess for guess in found.summary["guesses"]) == (where is None)


def test_a_type_that_only_polars_knows(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "LARGE_FILE_VALUES", 0)
    table = pl.DataFrame({"at": [1], "x": [2]}, {"at": pl.Datetime("ns"), "x": pl.Int128})
    table.write_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read(tmp_path / "t.parquet", ["at", "x"]), table)
