import io
import json
import random
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.connections.stores import open_store
from ifscale.errors import DataError, SpecError
from ifscale.sources.files.partitions import Pruning

NULL = "__HIVE_DEFAULT_PARTITION__"
ROWS = pl.DataFrame({"x": [1, 2, None], "s": ["a", "b AND day = 1", None]})
ROLES = {"decision": "approved", "id": "id", "features": ["age", "region"]}


@pytest.fixture(params=["local", "s3"])
def lake(request, tmp_path):
    """A function that writes frames or bytes under their names, and gives the folder."""
    s3 = request.getfixturevalue("s3") if request.param == "s3" else None

    def write(files):
        for name, content in files.items():
            if isinstance(content, pl.DataFrame):
                content.write_parquet(buffer := io.BytesIO())
                content = buffer.getvalue()
            if s3:
                open_store(s3).put(f"t/{name}", content)
            else:
                (tmp_path / "t" / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / "t" / name).write_bytes(content)
        return f"{s3 or tmp_path}/t"

    return write


@pytest.mark.parametrize("lake", ["local"], indirect=True)
@pytest.mark.parametrize(
    ("where", "days"),
    [
        ("day = 1", "1"),
        ("day <> 1", "23"),
        ("day IS NULL", "_"),
        ("NOT day = 1", "23"),
        ("x = 1 and day between 2 and 3", "23"),
        ("(x BETWEEN 1 AND 2 AND (day IN (1, 3))) -- AND day = 2", "13"),
        ("day = 1 OR x = 2", "123_"),
        ("day = 1 AND x = 1 OR x = 2", "123_"),
        ("day = 1 AND x = 1 OR day = 2 AND x IS NULL", "12"),
        ("(day = 1 OR x = 1) AND (day > 1 OR day IS NULL)", "23_"),
        ("NOT (day = 1 AND x = 1)", "123_"),
        ("NOT (day = 1 OR x = 1)", "23"),
        ("NOT x = 1 AND day = 3", "3"),
        ("(day = 1 AND x = 1) IS NOT TRUE", "123_"),
        ("s = 'b AND day = 1'", "123_"),
        ("day = x", "123_"),
        ("CASE WHEN x = 1 AND day = 1 THEN FALSE ELSE TRUE END", "123_"),
    ],
)
def test_only_partitions_without_a_match_are_ruled_out(lake, opened, read, where, days):
    folder = lake({f"day={day}/a.parquet": ROWS for day in (1, 2, 3, NULL)})
    with opened(folder, where=where) as source:
        assert "".join(one["partition"]["day"][0] for one in source.fingerprints()) == days
    assert_frame_equal(read(folder, where=where), read(frame=read(folder), where=where))


@pytest.mark.parametrize("lake", ["local"], indirect=True)
def test_random_conditions_keep_the_rows_that_a_frame_does(lake, read):
    days = (1, 2, NULL)
    folder = lake({f"day={day}/at={at}/a.parquet": ROWS for day in days for at in ("n", NULL)})
    whole, draw = read(folder), random.Random(0)
    terms = ["day = 1", "day IS NULL", "at = 'n'", "x = 1", "x IS NULL", "day < x"]
    forms = ["{} AND {}", "{} OR {}", "({} OR {})", "NOT ({} AND {})", "NOT {} OR {}"]

    def condition(depth):
        if not depth:
            return draw.choice(terms)
        return draw.choice(forms).format(condition(depth - 1), condition(draw.randrange(depth)))

    for where in (f"{condition(3)} OR day = 2 AND x = 2" for _ in range(60)):
        assert_frame_equal(read(folder, where=where), read(frame=whole, where=where))


@pytest.mark.parametrize(
    ("where", "param"), [("day < '2025-01-02' AND x > 0", None), ("day = :d", {"d": "2025-01-01"})]
)
def test_files_that_are_ruled_out_are_not_opened(lake, opened, where, param):
    junk = ["a.parquet", "a.c000", "a.csv", "a.csv.zst", "a.parquet.tmp", "_b.parquet"]
    files = {f"day=2025-01-02/{name}": b"junk" for name in junk}
    folder = lake({"day=2025-01-01/a.parquet": ROWS.head(2), **files})
    for name in (folder, f"{folder}/*/*"):
        with opened(name, where=where, param=param) as source:
            scan = source.scan(["x"])
            assert (pl.concat(scan.batches)["x"].to_list(), scan.warnings) == ([1, 2], [])
            assert [one["partition"] for one in source.fingerprints()] == [{"day": "2025-01-01"}]


@pytest.mark.parametrize("where", ["day = 1", "day = 7", "day = 1 AND at = 'n'"])
def test_a_stored_column_wins_over_the_folders_name(lake, read, where):
    stored = pl.DataFrame({"day": [1, 7]})
    folder = lake({f"day={day}/at=n/a.parquet": stored for day in (1, 2)})
    assert read(folder, where=where).height == 2


def test_pruning_keeps_the_type_of_a_folders_column(lake, read):
    folder = lake({f"code={code}/a.parquet": ROWS for code in ("7", "007")})
    assert read(folder, where="code = '7'")["code"].to_list() == ["7"] * 3


def test_mistakes_are_still_named(lake, read):
    folder = lake({f"day={day}/a.parquet": ROWS for day in (1, 2)})
    with pytest.raises(DataError, match="No row meets"):
        read(folder, where="day = 9")
    with pytest.raises(SpecError, match="no column 'y'"):
        read(folder, where="day = 9 AND y = 1")
    lake({"day=3/notes.md": b"to come"})
    with pytest.raises(DataError, match="no data files in the partitions that where keeps"):
        read(folder, where="day = 3")
    lake({"stray.parquet": ROWS})
    with pytest.raises(DataError, match=r"stray\.parquet is in no day="):
        read(folder, where="day = 1")


@pytest.mark.parametrize("lake", ["local"], indirect=True)
@pytest.mark.parametrize("listed", [1, 2], ids=["pruned", "as in 0.1.0"])
def test_a_result_explains_after_partitions_are_added(lake, people, tmp_path, monkeypatch, listed):
    folder = lake({f"day={day}/a.parquet": people for day in (1, 2)})
    with monkeypatch.context() as patch:
        if listed == 2:
            patch.setattr(Pruning, "ruled_out", lambda *_: set())
        ifscale.audit(folder, **ROLES, where="day = 1", out=tmp_path / "out")
    assert len(json.loads((tmp_path / "out/summary.json").read_text())["inputs"]) == listed
    expected = str(ifscale.audit(people, **ROLES).explain(1))
    lake({"day=3/a.parquet": b"junk"})
    assert str(ifscale.load(tmp_path / "out").explain(1)) == expected
    shutil.copy(f"{folder}/day=1/a.parquet", f"{folder}/day=1/b.parquet")
    with pytest.raises(DataError, match=f"and these are {listed + 1}"):
        ifscale.load(tmp_path / "out").explain(1)
