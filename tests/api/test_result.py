import json

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.api.report import write_report

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"]}


def test_a_saved_result_loads_whole(loans, tmp_path):
    result = ifscale.audit(loans, **ROLES, similarity=["gower", "hamming"], k=[2, 5])
    result.save(tmp_path / "one[1]")
    ifscale.load(tmp_path / "one[1]").save(tmp_path / "two")
    loaded = ifscale.load(tmp_path / "two")
    for name in ("metrics", "robustness", "groups", "rows"):
        assert_frame_equal(getattr(loaded, name), getattr(result, name))
    assert loaded.rows.collect().height == 600 * 4


def test_which_rows_are_kept(loans, tmp_path):
    everyone = ifscale.audit(loans, **ROLES).rows.collect()
    flagged = ifscale.audit(loans, **ROLES, rows="flagged", out=tmp_path / "out")
    assert_frame_equal(flagged.rows.collect(), everyone.filter("flagged"))
    nobody = ifscale.audit(loans, **ROLES, rows="flagged", delta=0, out=tmp_path / "out")
    assert_frame_equal(nobody.rows.collect(), everyone.clear())
    none = ifscale.audit(loans, **ROLES, rows="none", out=tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["summary.json"]
    with pytest.raises(ifscale.OutputError, match="kept no rows"):
        _ = none.rows


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        lambda frame: pa.RecordBatchReader.from_batches(
            frame.to_arrow().schema, frame.to_arrow().to_batches(max_chunksize=7)
        ),
    ],
)
def test_frames_give_the_result_of_the_file(loans, loans_file, convert):
    expected, found = ifscale.audit(loans_file, **ROLES), ifscale.audit(convert(loans), **ROLES)
    assert_frame_equal(found.groups, expected.groups)


def test_a_small_group_shows_its_size_only(loans):
    table = loans.with_columns(sex=pl.when(pl.int_range(pl.len()) >= 3).then("sex"))
    record = ifscale.audit(table, **ROLES).groups.row(-1, named=True)
    assert (record["value"], record["rows"], record["licc"], record["positive_rate"]) == (
        None,
        3,
        None,
        None,
    )


def test_a_damaged_or_newer_folder_is_refused(loans, tmp_path):
    summary = ifscale.audit(loans, **ROLES, out=tmp_path).summary
    (tmp_path / summary["files"][1]).unlink()
    with pytest.raises(ifscale.OutputError, match="lacks 1 of its files"):
        ifscale.load(tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps({**summary, "format": 2}))
    with pytest.raises(ifscale.OutputError, match="Upgrade"):
        ifscale.load(tmp_path)


def test_a_replaced_folder_is_never_mixed_in(loans_file, tmp_path):
    first = ifscale.audit(loans_file, **ROLES, out=tmp_path / "o")
    first.save(tmp_path / "o")
    assert first.rows.collect()["k"].unique().to_list() == [5]
    ifscale.audit(loans_file, **ROLES, out=tmp_path / "o", k=9)
    for use in (
        lambda: first.rows,
        lambda: first.gaps,
        lambda: first.save(tmp_path / "copy"),
        lambda: first.explain(worst=1),
        first.report,
    ):
        with pytest.raises(ifscale.OutputError, match="was replaced or removed"):
            use()
    assert not (tmp_path / "copy").exists()


def test_a_deleted_report_is_drawn_again(loans, tmp_path):
    result = ifscale.audit(loans, **ROLES, out=tmp_path / "o", report=True)
    page = tmp_path / "o/report.html"
    page.unlink()
    assert result.rows.collect().height == ifscale.load(page.parent).rows.collect().height == 600
    assert write_report(str(tmp_path / "o/summary.json"), None, no_cases=False) == str(page)
    assert "<html" in page.read_text()


def test_a_tilde_is_the_home_folder(loans, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "audit.toml").write_text("k = 3")
    ifscale.audit(loans, **ROLES, spec="~/audit.toml", out="~/one")
    ifscale.load("~/one").save("~/two")
    assert {file.parent.name for file in tmp_path.glob("home/*/summary.json")} == {"one", "two"}
    assert not (tmp_path / "~").exists()


def test_an_empty_frame_has_the_columns_of_a_full_one(loans):
    value = loans["sex"][0]
    full = ifscale.audit(loans, **ROLES, reference=f"sex={value}", similarity=["gower", "hamming"])
    empty = ifscale.audit(loans, decision="approved", delta=0)
    for name in ("robustness", "groups", "comparisons"):
        assert getattr(empty, name).is_empty()
        assert getattr(empty, name).schema == getattr(full, name).schema
    assert "delta" in empty.hot_spots.columns
