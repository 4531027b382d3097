import base64
import gzip
import hmac
import io
import os
import pickle
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable
from polars.testing import assert_frame_equal

from ifscale.connections.stores import open_store
from ifscale.errors import DataError
from ifscale.sources.files.objects import StoredObject
from tests.servers import cutting_proxy


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def test_delta_is_read_at_the_version_that_was_opened(people, opened, tmp_path):
    people.head(7).write_delta(tmp_path)
    people.write_delta(tmp_path, mode="overwrite")
    DeltaTable(tmp_path).delete("age < 30")
    with opened(tmp_path) as source:
        people.write_delta(tmp_path, mode="append")
        found = pl.concat(source.scan(people.columns).batches)
        assert source.fingerprints()[0]["version"] == 2
    assert_frame_equal(found.sort("id"), people.filter(pl.col("age") >= 30))


def test_delta_skips_the_partitions_that_where_rules_out(people, read, tmp_path):
    people.write_delta(tmp_path, delta_write_options={"partition_by": "year"})
    shutil.rmtree(tmp_path / "year=2024")
    assert read(tmp_path, where="year = :year", param={"year": "2025"}).height == 200
    with pytest.raises(DataError, match="year=2024"):
        read(tmp_path)


def test_delta_on_a_store(people, read, opened, bucket, tmp_path):
    people.head(7).write_delta(tmp_path)
    people.write_delta(tmp_path, mode="overwrite")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        open_store(bucket).put(f"t/{file.relative_to(tmp_path)}", file)
    assert_frame_equal(read(f"{bucket}/t"), people)
    with opened(f"{bucket}/t") as source:
        task = pickle.dumps(source)
    window = pickle.loads(task).window(range(5, 9))
    assert_frame_equal(pl.concat(window.scan(people.columns).batches), people[5:9])
    secret = "AWS_SECRET_ACCESS_KEY" if bucket.startswith("s3") else "AZURE_STORAGE_ACCOUNT_KEY"
    assert os.environ[secret].encode() not in task
    with pytest.raises(DataError, match="deleted rows"):
        read(f"{bucket}/t/*.parquet")


def test_iceberg_is_read_at_the_snapshot_that_was_opened(people, catalog, opened, monkeypatch):
    monkeypatch.setattr("pyiceberg.catalog.load_catalog", {"lake": catalog}.get)
    table = catalog.create_table("db.t", people.to_arrow().schema)
    table.append(people.to_arrow())
    table.delete("age < 30")
    snapshot = str(table.current_snapshot().snapshot_id)
    with (
        opened("iceberg://lake/db.t") as by_name,
        opened(table.location()) as by_folder,
        opened(table.metadata_location) as by_file,
    ):
        table.append(people.to_arrow())
        for source in (by_name, by_folder, by_file):
            found = pl.concat(source.scan(people.columns).batches)
            assert_frame_equal(found, people.filter(pl.col("age") >= 30))
            assert source.fingerprints()[0]["version"] == snapshot


def test_a_dropped_iceberg_table_is_not_taken_for_its_successor(people, catalog, read):
    catalog.create_table("db.t", people.to_arrow().schema).append(people.to_arrow())
    catalog.load_table("db.t").append(people.to_arrow())
    catalog.drop_table("db.t")
    table = catalog.create_table("db.t", people.to_arrow().schema)
    table.append(people.head(5).to_arrow())
    with pytest.raises(DataError, match="several Iceberg tables"):
        read(table.location())
    assert read(table.metadata_location).height == 5


def test_iceberg_tables_are_told_apart_by_uuid(people, catalog, read, bucket):
    rows = people.to_arrow()
    expiry = {"delete-after-commit.enabled": "true", "previous-versions-max": "1"}
    properties = {f"write.metadata.{name}": value for name, value in expiry.items()}
    old = catalog.create_table("db.t", rows.schema, properties=properties)
    for _ in range(4):
        old.append(rows)
    assert read(old.location()).height == 1600
    catalog.drop_table("db.t")
    catalog.create_table("db.t", rows.schema).append(rows)
    for file in Path(old.location()).glob("metadata/*.json"):
        open_store(bucket).put(f"t/metadata/{file.name}", file)
        zipped = file.name.replace(".metadata", ".gz.metadata")
        open_store(bucket).put(f"z/metadata/{zipped}", gzip.compress(file.read_bytes()))
    for folder in (old.location(), f"{bucket}/t", f"{bucket}/z"):
        with pytest.raises(DataError, match="several Iceberg tables"):
            read(folder)


@pytest.mark.parametrize(
    ("log", "part"), [("_delta_log/0.json", "year=1"), ("metadata/0.metadata.json", "data/year=1")]
)
def test_a_stored_table_is_refused_in_part_and_ignored_beside(bucket, read, people, log, part):
    store = open_store(bucket)
    store.put(f"t/{log}", b"{}")
    for key in (f"t/{part}/a.parquet", f"t2/{part}/a.parquet", "day-1.parquet"):
        store.put(key, parquet(people))
    for inside in (f"t/{part}", f"t/{part}/*.parquet", "t*"):
        with pytest.raises(DataError, match=f"{bucket}/t/ is a Delta or Iceberg table"):
            read(f"{bucket}/{inside}")
    assert read(f"{bucket}/day-*.parquet").height == read(f"{bucket}/t2/{part}").height == 400


def test_objects_are_found_as_files_are(bucket, read):
    store = open_store(bucket)
    for number, key in enumerate(["a b/p-2", "a b/p-10.parquet", "g[1].parquet", "_temporary/1"]):
        store.put(f"t/{key}", parquet(pl.DataFrame({"n": [number]})))
    store.put("t/_SUCCESS", b"")
    store.put("t/notes.md", b"notes")
    expected = {"t/": [0, 1, 2], "t/**/*.parquet": [1, 2], "t/a*": [0, 1], "t/g[1].parquet": [2]}
    assert {key: read(f"{bucket}/{key}")["n"].to_list() for key in expected} == expected
    with pytest.raises(DataError, match="There is nothing at"):
        read(f"{bucket}/none")
    with pytest.raises(DataError, match="twice"):
        read([f"{bucket}/t", f"{bucket}/t/a b"])


def test_only_the_columns_in_use_are_fetched(bucket, read, monkeypatch):
    data = parquet(pl.DataFrame({"n": 1, "wide": np.random.default_rng(0).random(100_000)}))
    open_store(bucket).put("t.parquet", data)
    fetched, fetch = [], StoredObject.read
    monkeypatch.setattr(StoredObject, "read", lambda *a: fetched.append(a[2] - a[1]) or fetch(*a))
    assert read(f"{bucket}/t.parquet", columns=["n"]).height == 100_000
    assert sum(fetched) < len(data) / 5


def test_an_object_that_changes_is_refused(bucket, opened, people):
    open_store(bucket).put("t.parquet", parquet(people))
    with opened(f"{bucket}/t.parquet") as source:
        open_store(bucket).put("t.parquet", parquet(people.reverse()))
        with pytest.raises(DataError, match="changed while it was read"):
            list(source.scan(["age"]).batches)


def test_a_cut_download_is_an_error(s3, read, people, monkeypatch):
    monkeypatch.setattr("ifscale.connections.stores._RETRIES", {"max_retries": 0})
    open_store(s3).put("t.csv", people.write_csv().encode())
    with cutting_proxy(os.environ["AWS_ENDPOINT_URL"], 5_000) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        with pytest.raises(DataError, match="Cannot download"):
            read(f"{s3}/t.csv")


def test_a_download_is_named_by_its_uri_and_removed(bucket, read, tmp_path, monkeypatch):
    open_store(bucket).put("t.arrow", b"ARROW1 and nothing more")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(DataError, match=f"Cannot read {bucket}/t.arrow"):
        read(f"{bucket}/t.arrow")
    assert not list(tmp_path.iterdir())


def test_iceberg_on_a_store(people, catalog, read, bucket):
    if bucket.startswith("s3"):
        properties = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    else:
        bucket, address = bucket.replace("az:", "abfs:"), os.environ["AZURE_STORAGE_ENDPOINT"]
        properties = {
            f"adls.account-{one}": os.environ[f"AZURE_STORAGE_ACCOUNT_{one.upper()}"]
            for one in ("name", "key")
        }
        for kind in ("blob", "dfs"):
            properties[f"adls.{kind}-storage-authority"] = address.split("/")[2]
            properties[f"adls.{kind}-storage-scheme"] = "http"
    catalog.properties |= properties | {"py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}
    table = catalog.create_table("db.t", people.to_arrow().schema, f"{bucket}/t")
    table.append(people.to_arrow())
    table.delete("age < 30")
    for name in (f"{bucket}/t", table.metadata_location):
        assert_frame_equal(read(name), people.filter(pl.col("age") >= 30))


def test_no_request_asks_for_more_than_a_piece(s3, read, people, monkeypatch):
    monkeypatch.setattr("ifscale.connections.stores.PIECE_BYTES", 1_000)
    open_store(s3).put("t.csv", people.write_csv().encode())
    open_store(s3).put("t.parquet", parquet(people))
    with cutting_proxy(os.environ["AWS_ENDPOINT_URL"], 10**9, seen := bytearray()) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        for name in ("t.csv", "t.parquet"):
            assert_frame_equal(read(f"{s3}/{name}"), people)
    spans = re.findall(rb"\r\nrange: bytes=(\d+)-(\d+)", seen)
    assert len(spans) == len(re.findall(rb"GET \S+/t\.\w+ ", seen)) > 10
    assert max(int(last) - int(first) for first, last in spans) == 999


@pytest.mark.slow
def test_one_object_is_read_without_the_right_to_list(azure, read, people, monkeypatch):
    open_store(azure).put("t/a.parquet", parquet(people))
    end, container = "2999-01-01T00:00:00Z", azure.removeprefix("az://")
    signed = ["r", "", end, f"/blob/loopback/{container}", "", "", "", "2020-12-06", "c", *[""] * 7]
    key = base64.b64decode(os.environ["AZURE_STORAGE_ACCOUNT_KEY"])
    signature = base64.b64encode(hmac.digest(key, "\n".join(signed).encode(), "sha256"))
    only_reading = {"sp": "r", "se": end, "sv": "2020-12-06", "sr": "c", "sig": signature}
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", urlencode(only_reading))
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    assert_frame_equal(read(f"{azure}/t/a.parquet"), people)
    with pytest.raises(DataError, match=r"Cannot list.*403") as caught:
        read(f"{azure}/t")
    assert quote_plus(signature) not in str(caught.value)
