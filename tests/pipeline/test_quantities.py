"""Cells as people spell them give the result of the same people stored plainly."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest

import ifscale

ROWS = 120
BASE = pl.DataFrame(
    {
        "pay": np.random.default_rng(1).integers(200, 900, ROWS) * 50,
        "ok": np.random.default_rng(2).integers(0, 2, ROWS),
    }
)
DAYS = [dt.date(1945 + 2 * n, 1 + n % 12, 13 + n % 15) for n in range(27)]
MOMENTS = [dt.datetime(2020, 1, 1, 9) + dt.timedelta(hours=701 * n) for n in range(20)]
DOLLARS = {f"${n * 1500:,}": n * 1500 for n in range(1, 30)}
HEIGHTS = {f"{n // 12}'{n % 12}\"": n for n in range(58, 78)}
SPELLED = {
    "applied": {f"{moment:%d%b%Y:%H:%M:%S}".upper(): moment for moment in MOMENTS},
    "height": HEIGHTS | {"6 ft": 72, "5 ft 3 in": 63, "5′ 4″": 64, "5'": 60},
    "DOB": {f"{day:%m/%d/%y}": day for day in DAYS},
    "debt": {f" £{n * 812.25:,.2f} ": n * 812.25 for n in range(1, 20)} | {" £-   ": 0},
    "owed": {f" {n * 812.25:,.2f} ": n * 812.25 for n in range(1, 20)} | {" -   ": 0},
    "loan": DOLLARS,
    "wait": {f"{n} days": n for n in range(20)} | {"9999 days": None},
    "term": {"< 1 year": 0, "1 year": 1, "4 years": 4, "10+ years": 10, "Unknown": None},
    "age": {"<25": 25, "25-34": 30, "35-44": 40, ">74": 74, "8888": None},
}


def table(name, values):
    picks = np.random.default_rng(3).integers(0, len(values), ROWS)
    return BASE.with_columns(pl.Series(name, list(values), strict=False).gather(picks))


def scores(data, **options):
    result = ifscale.audit(data, decision="ok", **options)
    return result.rows.lazy().collect()["consistency"].to_list()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", SPELLED)
def test_the_twins_result(tmp_path, name, kind):
    getattr(table(name, SPELLED[name]), f"write_{kind}")(file := tmp_path / f"t.{kind}")
    assert scores(file) == scores(table(name, SPELLED[name].values()))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("zip5", [str(10001 + 37 * n) for n in range(30)]),
        ("office", [f"{7 * n:04}" for n in range(30)]),
        ("seat", [f"{n}A" for n in range(1, 30)]),
        ("line", [f"555-{1200 + n}" for n in range(30)]),
        ("rooms", ["Studio", "1 bed", "2 bed"]),
    ],
)
def test_codes_and_short_scales_stay_text(name, values):
    assert scores(table(name, values)) == scores(table(name, values), text_columns=name)


def test_one_stop_lists_every_doubt_with_its_ways_out():
    area = table("area", [str(201 + 13 * n) for n in range(30)])["area"]
    frame = table("rate", [*(f"{n}.5" for n in range(20)), "prime"]).with_columns(area)
    with pytest.raises(ifscale.DataError) as raised:
        scores(frame)
    for line in ('number_columns = ["area"]', 'text_columns = ["rate"]', '{"prime" = ""}'):
        assert line in str(raised.value)
    assert scores(frame, text_columns="area", number_columns="rate", recode={"rate": {"prime": ""}})


def test_a_century_that_nothing_settles(tmp_path):
    table("seen", SPELLED["DOB"]).write_csv(file := tmp_path / "t.csv")
    with pytest.raises(ifscale.DataError, match=r"'seen'.*earliest_year=1945 "):
        scores(file)
    assert scores(file, earliest_year=1945) == scores(table("seen", DAYS))


@pytest.mark.parametrize("form", [str, lambda row: str(np.array(row))])
def test_vectors_as_text(tmp_path, form):
    vectors = np.random.default_rng(4).normal(size=(ROWS, 12)).round(4).tolist()
    BASE.with_columns(cv=pl.Series(map(form, vectors))).write_csv(file := tmp_path / "t.csv")
    twin, options = BASE.with_columns(cv=pl.Series(vectors)), {"vectors": {"cv": "cosine"}}
    assert scores(file, **options) == scores(twin, **options)


@pytest.mark.parametrize("name", ["height", "term", "age", "DOB"])
def test_a_saved_population_reads_applicants_its_way(tmp_path, name):
    spelled, twin = table(name, SPELLED[name]), table(name, SPELLED[name].values())
    ifscale.Population.build(spelled[8:], decision="ok").save(tmp_path / "saved")
    assert scores(spelled[:8], against=tmp_path / "saved") == scores(twin[:8], against=twin[8:])


def test_explain_leaves_out_the_codes_that_the_audit_did(tmp_path):
    table("wait", SPELLED["wait"]).write_parquet(file := tmp_path / "t.parquet")
    row = table("wait", SPELLED["wait"].values())["wait"].is_null().arg_max()
    audited = ifscale.audit(file, decision="ok", out=tmp_path / "out").explain(row).cases
    assert ifscale.load(tmp_path / "out").explain(row).cases == audited


@pytest.mark.parametrize(
    ("name", "as_released"),
    [
        ("height", {"text_columns": "height"}),
        ("applied", {"text_columns": "applied"}),
        ("DOB", {"earliest_year": 1969}),
    ],
)
def test_explain_reads_as_the_audit_did(tmp_path, name, as_released):
    table(name, SPELLED[name]).write_csv(file := tmp_path / "t.csv")
    now = ifscale.audit(file, decision="ok", out=tmp_path / "now").explain(3).cases
    assert ifscale.load(tmp_path / "now").explain(3).cases == now
    then = ifscale.audit(file, decision="ok", out=tmp_path / "then", **as_released).explain(3).cases
    summary = json.loads((path := tmp_path / "then" / "summary.json").read_text())
    del summary["left_out"], summary["spec"][next(iter(as_released))]
    path.write_text(json.dumps(summary))
    assert ifscale.load(tmp_path / "then").explain(3).cases == then != now
