"""Checking rows against a Population, and its folder."""

import datetime as dt
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale import DataError, OutputError, Population, SpecError
from ifscale.results.plain_data import load_data, save_data
from ifscale.runtime.storage import Storage
from ifscale.sources.demo import loan_applications
from ifscale.spec.model import Mode

ROLES = {"decision": "approved", "id": "application_id", "groups": "sex"}
FIXTURE = Path(__file__).parents[1] / "fixtures" / "population-1"


@pytest.fixture(scope="module")
def population():
    return Population.build(loan_applications(2000), **ROLES, k=[3, 5], leads=True)


@pytest.fixture
def folder(population, tmp_path):
    population.save(tmp_path / "population")
    return tmp_path / "population"


@pytest.fixture(scope="module")
def new():
    return loan_applications(2060).tail(60).drop("application_id")


def test_a_mapping_is_checked_like_a_frame_from_any_thread(population, new):
    whole = population.check(new).filter(k=5).drop("row", "id")
    with ThreadPoolExecutor(4) as pool:
        each = pl.concat(pool.map(population.check, new.to_dicts()))
    assert each.filter(k=5).drop("row", "id").equals(whole)
    assert population.check(new.to_pandas()).equals(population.check(new.to_dicts()))
    assert population.check(new.to_pandas().iloc[0]).equals(population.check(new.head(1)))
    assert population.check([]).schema == population.check(new.clear()).schema
    approved = new["approved"].cast(pl.Boolean)
    agreeing = pl.select(
        pl.when(approved).then(whole["neighbour_rate"]).otherwise(1 - whole["neighbour_rate"])
    )
    assert agreeing.to_series().to_list() == pytest.approx(whole["consistency"].to_list())


def test_a_row_needs_no_decision_and_may_have_other_columns(population, new):
    row = new.row(0, named=True)
    undecided = {**row, "approved": None, "sex": None, "notes": [object()]}
    decided, found = population.check(row), population.check([undecided, row]).filter(row=0)
    assert found["neighbour_rate"].equals(decided["neighbour_rate"])
    assert (
        found.select("consistency", "flagged", "expected", "lead").null_count().row(0) == (2,) * 4
    )
    del undecided["approved"], undecided["sex"]
    case = population.explain(undecided).cases[-1]
    assert (case["decision"], len(case["neighbours"])) == (None, 5)
    assert f"{decided['neighbour_rate'][-1]:.0%} got the positive one" in case["sentence"]


def test_rows_are_read_with_the_populations_options():
    days = [dt.date(2025, 1, n) for n in (1, 11, 21)]
    known = pl.DataFrame({"day": days, "job": ["a", "B", None], "y": [0, 1, 1]})
    built = Population.build(
        known, decision="y", k=1, recode={"job": {"B": "b"}}, missing={"job": "?"}
    )
    rows = [{"day": "2025-01-12", "job": "B"}, {"day": "2025-01-21", "job": "?"}]
    assert built.check(rows)["kth_distance"].to_list() == pytest.approx([0.05, 0])
    assert built.check(pl.DataFrame(rows).to_pandas()).equals(built.check(rows))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda row: {k: v for k, v in row.items() if k != "age"}, SpecError, "lack 'age'"),
        (lambda row: {**row, "age": "old"}, DataError, "'age' of the input holds numbers"),
        (lambda row: {**row, "age": [1, 2]}, DataError, "'age' must hold one value"),
        (lambda row: {**row, "income": float("inf")}, DataError, "infinite"),
        (lambda row: [row, {**row, "age": "old"}], DataError, "'age' must be of one type"),
        (lambda row: "loans.parquet", SpecError, "a mapping"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(population, new, change, error, message):
    with pytest.raises(error, match=message):
        population.check(change(new.row(0, named=True)))


def test_opening_rebuilds_nothing_and_runs_no_pickle(population, folder, new, monkeypatch):
    checked, cases = population.check(new), population.explain(new).cases  # loads the kernels
    monkeypatch.setattr("ifscale.driver.saved_population.index_rows", None)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    loaded = Population.load(folder)
    assert loaded.check(new).equals(checked)
    assert loaded.explain(new).cases == cases
    assert folder.stat().st_mode & 0o777 == 0o700


def test_copying_over_a_loaded_population_changes_no_answer(population, folder, new):
    loaded = Population.load(folder)
    index = folder / "index.bin"
    index.write_bytes(bytes(index.stat().st_size))
    new.write_parquet(folder / "columns/part-00000.parquet")
    assert loaded.check(new).equals(population.check(new))
    with pytest.raises(OutputError, match="was replaced"):
        loaded.explain(new)


def test_a_large_index_stays_out_of_memory(tmp_path):
    save_data(np.arange(100_000), "key", tmp_path / "a")
    loaded = load_data(tmp_path / "a", "key", [], storage := Storage(1_000_000, tmp_path))
    (tmp_path / "a").write_bytes(b"")
    assert storage.spilled > loaded.nbytes
    assert np.array_equal(loaded, np.arange(100_000))


def test_a_stale_index_is_rebuilt_once(population, folder, new, monkeypatch):
    monkeypatch.setattr("ifscale.driver.saved_population._made_by", lambda: "a later version")
    assert Population.load(folder).check(new).equals(population.check(new))
    monkeypatch.setattr("ifscale.driver.saved_population.index_rows", None)
    assert Population.load(folder).rows == 2000


@pytest.mark.parametrize("name", ["population.json", "index.bin", "columns/part-00000.parquet"])
@pytest.mark.parametrize("harm", ["flip", "cut", "empty"])
def test_a_damaged_file_is_named(folder, name, harm):
    content = bytearray((folder / name).read_bytes())
    content[content.find(b"gower") if name == "population.json" else len(content) // 2] ^= 1
    content = {"flip": content, "cut": content[:-9], "empty": b""}[harm]
    (folder / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name} is damaged"):
        Population.load(folder)


def test_a_later_format_and_a_lost_file_are_refused(folder):
    (folder / "columns/part-00000.parquet").unlink()
    with pytest.raises(DataError, match=r"part-00000\.parquet is damaged"):
        Population.load(folder)
    manifest = json.loads((folder / "population.json").read_text())
    (folder / "population.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(DataError, match=r"format 99.*Upgrade"):
        Population.load(folder)


def test_an_index_names_no_class_but_the_listed(tmp_path):
    save_data([np.arange(3), Mode()], "key", tmp_path / "a")
    with pytest.raises(ValueError, match="what no index does"):
        load_data(tmp_path / "a", "key", [], Storage())


def test_a_failed_save_leaves_the_earlier_population(population, folder, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    monkeypatch.setattr("ifscale.driver.saved_population.save_data", fail)
    for target in (folder, folder.with_name("new")):
        with pytest.raises(OutputError, match="No space"):
            population.save(target)
    assert {path: path.read_bytes() for path in folder.parent.rglob("*.*")} == before


def test_a_population_and_a_result_never_replace_each_other(population, folder, loans, tmp_path):
    with pytest.raises(OutputError, match="neither empty nor an earlier audit"):
        ifscale.audit(loans, **ROLES, out=folder)
    ifscale.audit(loans, **ROLES, out=tmp_path / "result")
    with pytest.raises(OutputError, match="neither empty nor an earlier population"):
        population.save(tmp_path / "result")


def test_the_command_saves_it_and_explains_its_members(cli, loans, tmp_path):
    table = loans.with_columns(approved=pl.when(pl.int_range(pl.len()) % 7 > 0).then("approved"))
    table.write_parquet(tmp_path / "t.parquet")
    flags = ["t.parquet", "--decision=approved", "--id=application_id", "--drop-undecided"]
    assert "--out" in cli("index", *flags, code=2).stderr
    assert "population of 514 rows" in cli("index", *flags, "--out=p").stdout
    ids = table["application_id"].gather([599, 3]).cast(pl.String).to_list()
    own = ifscale.audit(table, decision="approved", id="application_id", drop_undecided=True)
    cases = json.loads(cli("explain", "p", *ids, "--json").stdout)["cases"]
    for case, due in zip(cases, own.explain(*ids).cases, strict=True):
        assert (case["row"], case["sentence"]) == (due["row"], due["sentence"])
        assert [one["row"] for one in case["neighbours"]] == [
            one["row"] for one in due["neighbours"]
        ]


def test_format_1_opens_whole(tmp_path):
    population = Population.load(shutil.copytree(FIXTURE / "population", tmp_path / "copy"))
    rows, due = (pl.read_parquet(FIXTURE / f"{name}.parquet") for name in ("rows", "checked"))
    assert population.check(rows).drop("expected", "lead").equals(due.drop("expected", "lead"))
    assert population.check(rows)["expected"].is_between(0, 1).all()
    assert len(population.explain(rows).cases) == len(due)
