"""Every source gives the audit that the Parquet file gives."""

import io

import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.connections.stores import open_store

ROLES = {"decision": "approved", "id": "id", "features": ["age", 'net "income"', "region"]}
FILTER = {
    "where": "year = :year AND region <> :place",
    "param": {"year": "2025", "place": "o'hare"},
}


@pytest.fixture
def stored(people, database, tmp_path, request):
    kind = request.param
    if kind in ("postgres", "sqlite", "duckdb"):
        return "sql", {"input": database(kind, **{"My Loans": people}), "table": "My Loans"}
    if kind == "delta":
        people.write_delta(tmp_path / "table")
        return kind, {"input": tmp_path / "table"}
    if kind == "iceberg":
        table = request.getfixturevalue("catalog").create_table("db.t", people.to_arrow().schema)
        table.append(people.to_arrow())
        return kind, {"input": table.location()}
    bucket = request.getfixturevalue("s3")
    for (year,), part in people.group_by("year"):
        getattr(part.drop("year"), f"write_{kind}")(buffer := io.BytesIO())
        open_store(bucket).put(f"t/year={year}/part.{kind}", buffer.getvalue())
    return "object", {"input": f"{bucket}/t"}


@pytest.mark.parametrize(
    "stored", ["postgres", "sqlite", "duckdb", "delta", "iceberg", "parquet", "csv"], indirect=True
)
def test_the_audit_is_that_of_the_file(stored, people, tmp_path):
    kind, keys = stored
    chosen = people.filter((people["year"] == 2025) & (people["region"] != "o'hare"))
    for rows, choice in ((people, {}), (chosen, FILTER)):
        rows.write_parquet(tmp_path / "rows.parquet")
        expected = ifscale.audit(tmp_path / "rows.parquet", rows="all", **ROLES)
        found = ifscale.audit(rows="all", **keys, **choice, **ROLES)
        assert_frame_equal(found.metrics, expected.metrics)
        assert_frame_equal(found.rows.drop("row"), expected.rows.drop("row"))
        assert {one["kind"] for one in found.summary["inputs"]} == {kind}
