import shutil
import sqlite3
from contextlib import chdir, closing

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.connections.stores import open_store
from ifscale.errors import DataError, ResourceError, SpecError
from ifscale.outcomes.base import score_rows
from ifscale.outcomes.binary import BinaryOutcome
from ifscale.outcomes.people import agreement
from ifscale.pipeline.score import Decisions
from ifscale.shards import sizing
from ifscale.shards.merging import Answers, found_of
from ifscale.shards.parcels import post, unpack
from tests.shards.cluster import ClusterInProcess
from tests.shards.same import assert_same_result

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"]}


def compare(data, **settings):
    sharded = ifscale.audit(data, shard_rows=130, **ROLES | settings)
    assert_same_result(sharded, ifscale.audit(data, **ROLES | settings))
    return sharded


@pytest.mark.parametrize("kind", ["folders", "store", "delta"])
def test_each_input_is_read_in_pieces(loans, kind, tmp_path, request):
    loans = loans.with_columns(pl.col("application_id").shuffle(seed=0))
    data = tmp_path / "table"
    if kind == "delta":
        loans.write_delta(data, delta_write_options={"partition_by": "region"})
    else:
        loans.write_parquet(data, partition_by="region", row_group_size=45)
    if kind == "store":
        folder, data = data, f"{request.getfixturevalue('s3')}/table"
        for file in folder.rglob("*.parquet"):
            open_store(data).put(str(file.relative_to(folder)), file)
    compare(data, where="age > :age", param={"age": 25}, ties="first", missing={"age": [40]})


def test_codes_and_spellings_are_guessed_alike(loans, tmp_path):
    is_odd = pl.int_range(600) % 7 == 0
    table = loans.with_columns(
        age=pl.when(is_odd).then(999).otherwise("age"),
        approved=pl.format(
            "{}{}",
            pl.when(pl.col("approved").cast(bool)).then(pl.lit("yes")).otherwise(pl.lit("no")),
            pl.when(is_odd).then(pl.lit(".")).otherwise(pl.lit("")),
        ),
    )
    table.head(400).write_parquet(theirs := tmp_path / "theirs.parquet")
    table.tail(200).write_parquet(own := tmp_path / "own.parquet")
    assert compare(theirs).summary["missing_values"]["age"] == 58
    assert compare(own, against=theirs).summary["missing_values"]["age"] == 28


def test_bands_and_pieces_without_a_row_or_a_value(loans, tmp_path):
    number = pl.int_range(600)
    table = loans.with_columns(
        age=pl.when(number > 270).then("age"), approved=pl.when(number // 130 != 3).then("approved")
    )
    table.write_parquet(file := tmp_path / "t.parquet")
    compare(file, groups=["age", "age+sex"], bands={"age": [30, 50]}, drop_undecided=True)


def test_column_options_a_saved_population_and_the_kept_input(loans, tmp_path):
    table = loans.with_columns(age=pl.col("age").replace(40, -1))
    options = {"recode": {"housing": {"own": "rent"}}, "missing": {"age": [-1]}}
    ifscale.Population.build(table.head(400), **ROLES, **options, out=tmp_path / "population")
    table.tail(300).write_parquet(file := tmp_path / "t.parquet")
    sharded = compare(file, **options, against=tmp_path / "population")
    assert sharded.summary["missing_values"]["age"] == (loans["age"].tail(300) == 40).sum() > 0
    cases = compare(file, **options).explain(worst=3).cases
    ifscale.audit(file, **ROLES, **options, shard_rows=130, keep_input=True, out=tmp_path / "out")
    file.unlink()
    assert ifscale.load(tmp_path / "out").explain(worst=3).cases == cases


def test_each_decision_keeps_its_own_rows(loans, tmp_path):
    appealed = pl.when(~pl.col("approved").cast(bool)).then(pl.col("age") % 2 == 0)
    loans.with_columns(appealed=appealed).write_parquet(file := tmp_path / "t.parquet")
    sharded = compare(file, decision=["approved", "appealed"], drop_undecided=True)
    assert sharded.metrics["rows"].to_list() == [600, 600 - loans["approved"].sum()]


def test_gates_and_a_baseline(loans, loans_file, tmp_path):
    ifscale.audit(loans_file, **ROLES, out=tmp_path / "base")
    loans.with_columns(pl.col("age") + 30).write_parquet(file := tmp_path / "later.parquet")
    result = compare(file, baseline=tmp_path / "base", fail_if=["change(pcs) < -0.5", "licc > 0"])
    assert not result.passed
    assert any("outside the baseline's range" in one for one in result.warnings)


@pytest.mark.parametrize("place", ["folder", "unseen folder", "store"])
def test_executors_write_the_rows(loans_file, place, tmp_path, request, monkeypatch):
    out = f"{request.getfixturevalue('s3')}/out" if place == "store" else tmp_path / "out"
    if place == "unseen folder":
        monkeypatch.setattr("ifscale.results.folder.Staging.outlet", lambda _: lambda *_: False)
    else:
        monkeypatch.setattr("ifscale.shards.scoring.shared", only_for_the_sink)
    sink = f"sqlite:///{tmp_path}/sink.db"
    ifscale.audit(loans_file, **ROLES, shard_rows=130, out=out, sink=sink)
    assert_same_result(saved := ifscale.load(out), ifscale.audit(loans_file, **ROLES))
    with closing(sqlite3.connect(tmp_path / "sink.db")) as database:
        (count,) = database.execute("select count(*) from ifscale_flagged_rows").fetchone()
    assert count == saved.metrics["licc"][0] > 0


def only_for_the_sink(files, name):
    assert name.startswith("sink-")
    return pl.read_parquet(files.get(name.replace("/", "-"), None))


@pytest.mark.parametrize("on_store", [False, True])
def test_a_failure_after_rows_were_written_leaves_the_earlier_result(
    loans_file, on_store, tmp_path, request, monkeypatch
):
    def names():
        if on_store:
            return sorted(one["path"] for one in open_store(out).list().collect())
        return sorted(tmp_path.rglob("*"))

    out = f"{request.getfixturevalue('s3')}/out" if on_store else tmp_path / "out"
    ifscale.audit(loans_file, **ROLES, out=out, k=3)
    before = names()
    monkeypatch.setattr("ifscale.shards.scoring.merged", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ifscale.audit(loans_file, **ROLES, shard_rows=130, out=out)
    assert names() == before
    assert ifscale.load(out).metrics["k"].to_list() == [3]


@pytest.mark.parametrize(
    ("change", "settings"),
    [
        ({"application_id": pl.int_range(600) % 599}, {}),
        ({"application_id": pl.when(pl.int_range(600) % 200 > 0).then("application_id")}, {}),
        ({"approved": pl.int_range(600) // 200}, {}),
        ({"approved": pl.when(pl.int_range(600) % 200 > 0).then("approved")}, {}),
        ({"age": 1 / (pl.int_range(600) % 200)}, {}),
        ({}, {"ordered": {"region": ["north"]}}),
        ({}, {"bins": {"age": [50, 30]}}),
        ({}, {"k": 600}),
        ({}, {"where": "age < 0"}),
    ],
)
def test_a_fault_is_worded_as_on_one_machine(loans, tmp_path, change, settings):
    loans.with_columns(**change).write_parquet(file := tmp_path / "t.parquet")
    errors = []
    for more in ({}, {"shard_rows": 130}):
        with pytest.raises((DataError, SpecError)) as caught:
            ifscale.audit(file, **ROLES, **settings, **more)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"mode": "sample"}, 'mode="sample"'),
        ({"drivers": True, "neighbours": True}, "drivers=.*neighbours="),
        ({"engine": "local"}, "needs the spark engine"),
    ],
)
def test_what_cannot_be_sharded_is_refused_before_spark_starts(
    loans_file, settings, name, clusters
):
    before = len(clusters)
    with pytest.raises(SpecError, match=name):
        ifscale.audit(loans_file, **ROLES, shard_rows=100, **settings)
    assert len(clusters) == before


def test_the_driver_says_that_it_will_hold_the_table_and_refuses_too_much(
    loans_file, monkeypatch, caplog
):
    monkeypatch.setattr("ifscale.pipeline.prepare.read_table", lambda *_, **__: pytest.fail("read"))
    with pytest.raises(ResourceError, match="600 rows needs about"):
        ifscale.audit(loans_file, **ROLES, engine="spark", drivers=True, memory_limit="100MB")
    assert "drivers=True cannot be sharded, so the driver will hold" in caplog.text


def test_other_inputs_and_sizes_are_refused(loans, loans_file, tmp_path, monkeypatch):
    loans.write_csv(tmp_path / "t.csv")
    for data, more in [(loans, {}), (tmp_path / "t.csv", {}), (loans_file, {"against": loans})]:
        with pytest.raises(SpecError, match="other than Parquet"):
            ifscale.audit(data, **ROLES, shard_rows=100, **more)
    monkeypatch.setattr("ifscale.spec.limits.SHARDED_VALUES", 300)
    with pytest.raises(DataError, match="too many values"):
        ifscale.audit(loans_file, **ROLES, shard_rows=100, similarity="hamming")
    monkeypatch.setattr("ifscale.spec.limits.SHARDS", 5)
    with pytest.raises(SpecError, match="shard_rows= at least 120"):
        ifscale.audit(loans_file, **ROLES, shard_rows=100)


def test_the_default_size_follows_the_executors_memory(loans_file, monkeypatch, clusters):
    for name, value in {"FEWEST_ROWS": 10, "_SMALLEST_SHARD": 10, "_LIBRARIES": 0}.items():
        monkeypatch.setattr(sizing, name, value)
    shards = []
    for overhead in ("100k", "40K"):
        settings = {"spark.master": "yarn", "spark.executor.memoryOverhead": overhead}
        monkeypatch.setattr(ClusterInProcess, "settings", settings)
        ifscale.audit(loans_file, **ROLES, engine="spark")
        shards.append(clusters[-1].stages[-2].tasks)
    assert 2 <= shards[0] < shards[1]


def changed_after_the_first_job(monkeypatch, change):
    tally, pending = ClusterInProcess.tally, [change]

    def changing(*arguments):
        found = tally(*arguments)
        while pending:
            pending.pop()()
        return found

    monkeypatch.setattr(ClusterInProcess, "tally", changing)


def test_a_commit_during_the_audit_is_not_read(loans, tmp_path, monkeypatch):
    loans.write_delta(tmp_path)
    expected = ifscale.audit(tmp_path, **ROLES)
    later = loans.with_columns(pl.col("approved").shuffle(seed=0))
    changed_after_the_first_job(monkeypatch, lambda: later.write_delta(tmp_path, mode="overwrite"))
    assert_same_result(ifscale.audit(tmp_path, **ROLES, shard_rows=300), expected)
    assert ifscale.audit(tmp_path, **ROLES).summary["inputs"][0]["version"] == 1


def test_a_table_that_is_made_again_during_the_audit_is_refused(loans, tmp_path, monkeypatch):
    def make_again():
        shutil.rmtree(table)
        loans.reverse().write_delta(table)

    loans.write_delta(table := tmp_path / "table")
    changed_after_the_first_job(monkeypatch, make_again)
    with pytest.raises(DataError, match="rewritten while version 0 was read"):
        ifscale.audit(table, **ROLES, shard_rows=300)


def test_executors_have_another_working_folder(loans_file, tmp_path, monkeypatch):
    def elsewhere(method):
        def run(*arguments):
            with chdir(tmp_path.parent):
                return method(*arguments)

        return run

    for name in ("exchange", "tally"):
        monkeypatch.setattr(ClusterInProcess, name, elsewhere(getattr(ClusterInProcess, name)))
    monkeypatch.chdir(tmp_path)
    compare(loans_file.name)


def test_rows_and_counts_beyond_32_bits():
    many, row = 2**31 - 5, 2**33
    answers = Answers(
        np.zeros((1, 1)),
        np.zeros((1, 1, 3, 2), np.int64),
        np.zeros((1, 1), int),
        np.zeros((1, 1, 1), np.uint8),
    )
    counted = {
        "point": np.zeros(3, np.int32),
        "radii": np.zeros((3, 1)),
        "counts": np.tile(np.int32([[0, 0], [many, many - 1]]), (3, 1, 1, 1)),
        "earliest": row + np.array([[[5, 6]], [[0, 9]], [[3, 4]]]),
        "summands": np.uint8([[[1, 1]], [[1, 1]], [[0, 1]]])[..., None],
    }
    answers.replace_by(counted, [2])
    own = np.ones((1, 1), np.uint8)
    [(_, message)] = post("found", 0, answers.of_rows(np.array([0]), np.array([row]), own))
    parcel = unpack([message], "found", "row")
    scores = score_rows(
        found_of(parcel),
        0,
        1,
        np.array([0]),
        Decisions([BinaryOutcome(np.ones(1, bool))], own),
        0,
        0.5,
    )
    assert (parcel["row"][0], scores.tied[0], scores.consistency[0]) == (row, 3 * many - 1, 0)
    assert agreement(np.full((2, 1), 3 * 10**9)) == pytest.approx(0.5)


def test_rows_without_an_id_are_told_by_place(loans, tmp_path):
    loans.drop("application_id").write_parquet(data := tmp_path / "table", partition_by="region")
    options = {"id": None, "against": data, "against_where": "age < 60", "leads": True}
    sharded = compare(data, **options, where="age > 30", report=True)
    assert sharded.summary["against"]["shared_ids"] == loans["age"].is_between(31, 59).sum()
    loans.drop("application_id").head(200).write_parquet(day := tmp_path / "day.parquet")
    with pytest.raises(DataError, match="have an exact copy in the population"):
        ifscale.audit(day, shard_rows=130, **ROLES | options)
