import datetime as dt
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale import DataError, SpecError
from ifscale.sources.files.local import FileSource
from ifscale.spec.model import Reading

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"], "ties": "first"}


def scores(data, **options):
    return ifscale.audit(data, **ROLES | options).rows.collect()


def write_parts(table, folder, change=lambda part: part, name="part-{}.parquet"):
    """Twelve parts, of which the third is changed."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(table.iter_slices(50)):
        (change(part) if number == 2 else part).write_parquet(folder / name.format(number))
    return folder


def test_a_folder_is_read_in_natural_order_without_its_bookkeeping(loans, tmp_path):
    folder = write_parts(loans, tmp_path / "prêts [2025] *")
    write_parts(loans, folder / "_temporary/0")
    for name in ("_SUCCESS", ".part-0.parquet.crc", "part-1.crc", "README.md", "manifest.json"):
        (folder / name).write_text("x")
    pl.DataFrame({"other": []}).write_parquet(folder / "part-00.parquet")
    loans.clear().write_parquet(folder / "part-99.parquet")
    result = ifscale.audit(folder, **ROLES)
    assert_frame_equal(result.rows.collect(), scores(loans))
    assert "Skipped 2 files" in result.summary["guesses"][0]
    assert_frame_equal(scores(f"{folder}/**/*.parquet"), scores(loans))


def test_lists_and_files_without_a_suffix(loans, tmp_path):
    write_parts(loans, tmp_path, name="{:06}_0")
    assert_frame_equal(scores(tmp_path), scores(loans))
    assert_frame_equal(scores(sorted(tmp_path.iterdir())), scores(loans))


def test_brackets_in_a_real_name_are_no_pattern(loans, tmp_path):
    loans.write_parquet(tmp_path / "g[1].parquet")
    loans.head(50).write_parquet(tmp_path / "g1.parquet")
    assert len(scores(tmp_path / "g[1].parquet")) == 600


def test_hive_partitions(loans, tmp_path):
    position = pl.int_range(pl.len())
    table = loans.with_columns(
        branch=pl.Series(["007", "7", None, "a/b é"]).gather([0, 1, 2, 3] * 150),
        year=2020 + position % 3 * 2,
        day=pl.lit(dt.date(2025, 1, 1)) + pl.duration(days=position % 5 // 3),
    )
    keys = ["branch", "year", "day"]
    pq.write_to_dataset(table.to_arrow(), tmp_path, partition_cols=keys)
    options = {"ties": "share", "groups": ["branch"]}
    expected = scores(table, **options).drop("row").sort("id")
    for data in (tmp_path, f"{tmp_path}/*/*/*/*", sorted(tmp_path.rglob("*.parquet"))):
        assert_frame_equal(scores(data, **options).drop("row").sort("id"), expected)
    loans.write_parquet(tmp_path / "stray.parquet")
    with pytest.raises(DataError, match=r"stray.parquet is in no branch=\.\.\. folder"):
        scores(tmp_path)


def test_names_like_patterns_or_like_ours(loans, tmp_path):
    names = {"age": "*", "income": "^.*$", "region": "row", "purpose": "id", "housing": "âge [a] b"}
    names |= {"approved": "flagged", "application_id": "^id$", "sex": "^s.*$"}
    write_parts(loans.rename(names), tmp_path)
    found = scores(tmp_path, decision="flagged", id="^id$", groups=["^s.*$"])
    assert "group_^s.*$" in found.columns
    assert found["consistency"].to_list() == scores(loans)["consistency"].to_list()


def test_int96_times_keep_their_far_dates(tmp_path):
    times = [dt.datetime(year, 1, 1) for year in (2000, 2001, 9000, 9999)]
    table = pa.table({"at": times, "d": [1, 1, 0, 0]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    found, expected = (ifscale.audit(t, decision="d", k=1) for t in (tmp_path / "t.parquet", table))
    assert_frame_equal(found.rows, expected.rows)
    assert found.summary["spec"]["similarity"]["gower"]["ranges"]["at"][1].startswith("9999-01-01")


@pytest.mark.parametrize(
    "change",
    [
        pl.col("age").cast(pl.Int8),
        pl.col("age").cast(pl.UInt64),
        pl.col("age").cast(pl.Float32),
        pl.col("age").cast(pl.Decimal(9, 2)),
        pl.col("region").cast(pl.Categorical),
        pl.col("fee").cast(pl.Decimal(20, 4)),
        pl.col("at").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"),
        pl.lit(None).alias("note"),
        pl.lit(float("nan")).alias("note"),
        pl.lit([1, 2]).alias("unused"),
    ],
    ids=str,
)
def test_compatible_drift_is_unified(loans, tmp_path, change):
    position = pl.int_range(pl.len())
    table = loans.with_columns(
        fee=(position % 7).cast(pl.Decimal(6, 2)) * Decimal("0.25"),
        at=(position % 11 * 10**9).cast(pl.Datetime("us", "UTC")),
        note=pl.when(position // 50 != 2).then("purpose"),
    )
    write_parts(table, tmp_path, lambda part: part.with_columns(change)[:, ::-1])
    features = ["age", "region", "fee", "at", "note"]
    assert_frame_equal(scores(tmp_path, features=features), scores(table, features=features))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.drop("age"), r"'age' is absent from 1 of 12 files, such as .*part-2\."),
        (lambda p: p.cast({"age": pl.String}), r"'age' is Int64 in 11 .*String in 1 .*part-2\."),
        (lambda p: p.with_columns(extra=1), "'extra' is absent from 11 of 12.*exclude="),
    ],
)
def test_incompatible_parts_are_named(loans, tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        scores(write_parts(loans, tmp_path, change))


def test_widening_never_rounds(tmp_path):
    pl.DataFrame({"x": [2**60 + 1, 2**60 + 2], "d": [0, 1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"x": [0.5], "d": [0]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(DataError, match=r"'x' is Int64 in .*a\.parquet"):
        ifscale.audit(tmp_path, decision="d", k=1)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:4] + bytes(900) + b[904:]]
)
def test_a_damaged_part_is_named(loans, tmp_path, damage):
    part = write_parts(loans, tmp_path) / "part-7.parquet"
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(DataError, match=r"part-7\.parquet.*damaged"):
        scores(tmp_path)


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream])
@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_ipc(loans, tmp_path, write, compression):
    file = tmp_path / "loans.arrow"
    write(loans, file, compression=compression)
    assert_frame_equal(scores(file), scores(loans))
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(DataError, match=r"loans\.arrow"):
        scores(file)


def test_inputs_that_would_mislead(loans, loans_file, tmp_path):
    with pytest.raises(DataError, match="twice"):
        scores([loans_file, tmp_path])
    with pytest.raises(DataError, match=r"Did you mean 'loans\.parquet'"):
        scores(tmp_path / "loan.parquet")
    with pytest.raises(DataError, match="No file matches"):
        scores(tmp_path / "*.csv")
    loans.write_ipc(tmp_path / "copy.arrow")
    with pytest.raises(DataError, match="mixes formats"):
        scores(tmp_path)
    assert len(scores(tmp_path, input_format="arrow")) == 600
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="Delta table"):
        scores(tmp_path / "*.parquet")


@pytest.mark.parametrize(
    ("log", "part", "kind"),
    [
        ("_delta_log/0.json", "year=2024/month=1", "a Delta"),
        ("metadata/v1.metadata.json", "data/year=2024", "an Iceberg"),
    ],
)
def test_a_partition_of_a_lakehouse_table_is_not_plain_files(loans, tmp_path, log, part, kind):
    files = [tmp_path / part / name for name in ("a.parquet", "b.parquet")]
    for file in (*files, tmp_path / log):
        file.parent.mkdir(parents=True, exist_ok=True)
        loans.write_parquet(file)
    for named in (tmp_path / part, tmp_path / part / "*.parquet", files):
        with pytest.raises(DataError, match=f"is {kind} table"):
            scores(named)
    assert len(scores(files[0])) == 600


def test_an_input_given_twice_is_refused(loans, loans_file):
    for first in (loans, loans_file):
        with pytest.raises(SpecError, match="given twice"):
            scores(first, input="other.parquet")


def test_a_file_that_changes_while_it_is_read(loans, loans_file):
    batches = FileSource([str(loans_file)], Reading()).scan(["age"]).batches
    next(batches)
    loans.head(9).write_parquet(loans_file)
    with pytest.raises(DataError, match="changed while it was read"):
        list(batches)


def test_parts_are_known_by_content_unless_unfinished(loans, tmp_path):
    write_parts(loans, tmp_path, name="part-{:05}-ab.c000")
    (tmp_path / "part-00000-ab.c000").rename(tmp_path / "part-00000-ab.parquet")
    for name in ("late.parquet.tmp", "late.inprogress", "part-1.parquet.bak"):
        loans.write_parquet(tmp_path / name)
    assert_frame_equal(scores(tmp_path), scores(loans))


@pytest.mark.parametrize("suffix", ["bz2", "zst", "xz", "zip"])
@pytest.mark.parametrize("name", ["", "feb.csv.{}", "*.csv*"])
def test_a_part_in_an_unread_compression_is_refused(loans, tmp_path, suffix, name):
    loans.write_csv(tmp_path / "jan.csv")
    (tmp_path / f"feb.csv.{suffix}").write_bytes(b"packed")
    with pytest.raises(DataError, match=rf"feb\.csv\.{suffix} is compressed"):
        scores(tmp_path / name.format(suffix))


def test_parquet_may_be_named_after_its_codec(loans, tmp_path):
    loans.write_parquet(file := tmp_path / "loans.parquet.snappy", compression="snappy")
    assert_frame_equal(scores(file), scores(loans))
    assert_frame_equal(scores(tmp_path), scores(loans))


@pytest.mark.parametrize(
    ("name", "pattern"), [("feb.txt", ""), ("feb.dat", ""), ("_b.parquet", ""), ("_b.csv", "*.csv")]
)
def test_a_skipped_file_that_may_be_data_is_a_warning(loans, tmp_path, name, pattern):
    for file in ("jan.csv", name, "README.txt"):
        loans.write_csv(tmp_path / file)
    (warning,) = ifscale.audit(tmp_path / pattern, **ROLES, where="age > 0").warnings
    assert "leaves out 1 file" in warning
    assert name in warning


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_our_own_folders_are_no_input(loans, tmp_path, pattern):
    write_parts(loans, tmp_path / "data")
    (tmp_path / "data/summary.json").write_text('{"rows": 600}')
    write_parts(loans, tmp_path / "ifscale-work")
    ifscale.audit(loans, **ROLES, out=tmp_path / "earlier")
    result = ifscale.audit(tmp_path / pattern, **ROLES)
    assert (result.summary["rows"], result.warnings) == (600, [])


def values_read(folder, column):
    return pl.concat(FileSource([str(folder)], Reading()).scan([column]).batches)[column].to_list()


def test_narrow_floats_keep_their_decimal(tmp_path):
    for dtype in (pl.Float32, pl.Float64):
        table = pl.DataFrame({"x": [0.7, None, float("inf")]}, {"x": dtype})
        table.write_parquet(tmp_path / f"{dtype}.parquet")
    assert values_read(tmp_path, "x") == [0.7, None, float("inf")] * 2


@pytest.mark.parametrize("values", [["1.1", "1.10"], ["-0", "0"], ["1", "1.0"]])
def test_folder_values_are_never_merged(tmp_path, values):
    for value in values:
        write_parts(pl.DataFrame({"x": [1]}), tmp_path / f"v={value}")
    assert sorted(values_read(tmp_path, "v")) == values
