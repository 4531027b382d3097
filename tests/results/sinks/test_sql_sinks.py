import json
import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import polars as pl
import pytest

import ifscale
from ifscale.connections.sql import connect
from ifscale.errors import IfscaleError, OutputError, SpecError
from ifscale.pipeline.deliver import delivery
from ifscale.results.sinks.databases import SQLite
from ifscale.results.sinks.sink import Sink
from ifscale.results.sinks.tables import TABLES, flagged_rows
from ifscale.results.sinks.warehouses import BigQuery, Snowflake, Warehouse
from ifscale.runtime.progress import Silence
from ifscale.spec.load import load_settings
from tests.emulators import SECRET, WAREHOUSES
from tests.servers import cutting_proxy


@pytest.fixture
def contents(sql):
    def read(uri):
        plain = filter(None, (table.foreseen({}) for table in TABLES))
        columns = {t.name: ", ".join(c for c in t.columns if c != "created") for t in plain}
        found = {name: sql(uri, f"SELECT {columns[name]} FROM {name}") for name in columns}
        return {name: sorted(rows, key=repr) for name, rows in found.items()}

    return read


def test_the_sink_holds_the_result(audit, sink, sql, shrink_chunks):
    shrink_chunks()
    result = audit(sink=sink, k=[3, 5])
    run_id = result.summary["run_id"]

    found = sql(sink, "SELECT run_id, k, consistency, licc, licc_max FROM ifscale_metrics")
    assert sorted(found) == [
        (run_id, one["k"], one["consistency"], one["licc"], one["licc_bounds"][1])
        for one in result.summary["metrics"]
    ]
    found = sql(sink, "SELECT group_column, group_value, k, row_count FROM ifscale_group_metrics")
    assert sorted(found) == sorted(result.groups.select("column", "value", "k", "rows").rows())
    flagged = result.rows.filter("flagged").with_columns(pl.col("id").cast(pl.String)).collect()
    found = sql(sink, "SELECT id, row_position, k, positive, consistency FROM ifscale_flagged_rows")
    assert len(found) > 20
    assert sorted(found) == sorted(flagged["id", "row", "k", "positive", "consistency"].rows())
    [(summary,)] = sql(sink, "SELECT summary FROM ifscale_runs")
    assert json.loads(summary)["metrics"] == result.summary["metrics"]


def test_a_retry_replaces_its_own_rows_alone(audit, sink, contents):
    audit(sink=sink, run_id="mon'day")
    monday = contents(sink)
    audit(sink=sink, run_id="tuesday", k=[3, 7])
    audit(sink=sink, run_id="tuesday")
    for name, rows in contents(sink).items():
        assert [row for row in rows if row[0] == "mon'day"] == monday[name]
        assert len(rows) == 2 * len(monday[name]) > 0


@pytest.mark.parametrize("sink", ["postgres", "sqlite"], indirect=True)
def test_tries_at_the_same_time_do_not_double(audit, sink, sql):
    result = audit(run_id="r")
    flagged = [flagged_rows(result.rows.collect(), "r")]

    def write(_):
        with Sink(sink).writing(result.summary, flagged):
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))
    assert sql(sink, "SELECT count(*) FROM ifscale_flagged_rows") == [(len(flagged[0]),)]


def test_rows_none_still_sends_flagged_rows(audit, sink, sql, tmp_path):
    result = audit(sink=sink, rows="none", groups=[], mode="sample", out=tmp_path / "out")
    assert sql(sink, "SELECT count(*) FROM ifscale_flagged_rows") == [(result.metrics["licc"][0],)]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["summary.json"]
    assert sql(sink, "SELECT run_id FROM ifscale_runs") == [
        (ifscale.load(tmp_path / "out").summary["run_id"],)
    ]
    with pytest.raises(OutputError, match="kept no rows"):
        result.rows.collect()


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        (["DROP COLUMN pcs", "ADD COLUMN note DATE"], "pcs is missing, note is not ifscale's"),
        (
            ["DROP COLUMN licc", "ADD COLUMN licc DATE"],
            "licc is .* and must be (BIGINT|INTEGER|INT64|NUMBER)",
        ),
    ],
)
def test_a_wrong_shape_is_found_before_the_search(audit, sink, sql, no_search, changes, fault):
    audit(sink=sink)
    for change in changes:
        sql(sink, f"ALTER TABLE ifscale_metrics {change}")
    no_search()
    with pytest.raises(OutputError, match=f"ifscale_metrics has the wrong shape: {fault}"):
        audit(sink=sink)


def test_columns_may_be_in_any_order(audit, sink, sql):
    audit(sink=sink, run_id="r")
    sql(sink, "ALTER TABLE ifscale_metrics DROP COLUMN licc")
    kind = "INTEGER" if sink.startswith("sqlite") else "BIGINT"
    sql(sink, f"ALTER TABLE ifscale_metrics ADD COLUMN licc {kind}")
    metrics = audit(sink=sink, run_id="r").metrics
    assert sql(sink, "SELECT licc, pcs FROM ifscale_metrics") == metrics["licc", "pcs"].rows()


def test_a_missing_right_is_found_before_the_search(audit, postgres, sql, no_search):
    audit(sink=postgres)
    sql(postgres, "CREATE ROLE no_insert LOGIN PASSWORD 'only-for-this-test'")
    sql(postgres, "GRANT SELECT, DELETE ON ALL TABLES IN SCHEMA public TO no_insert")
    no_search()
    with pytest.raises(OutputError, match="permission denied"):
        audit(sink=re.sub("//.*@", "//no_insert:only-for-this-test@", postgres))


def test_the_search_path_chooses_the_schema(audit, postgres, sql):
    audit(sink=postgres, run_id="public")
    sql(postgres, "CREATE SCHEMA fairness")
    audit(sink=f"{postgres}?options=-csearch_path%3Dfairness,public", run_id="own")
    assert sql(postgres, "SELECT run_id FROM fairness.ifscale_metrics") == [("own",)]
    assert sql(postgres, "SELECT run_id FROM public.ifscale_metrics") == [("public",)]


@pytest.mark.parametrize("sink", ["duckdb", "sqlite"], indirect=True)
def test_the_sink_may_be_the_file_that_is_read(audit, sink, sql):
    audit(sink=sink, run_id="a")
    query = "SELECT row_position, positive FROM ifscale_flagged_rows"
    ifscale.audit(sink, query=query, decision="positive", sink=sink, run_id="b")
    assert sorted(sql(sink, "SELECT run_id FROM ifscale_runs")) == [("a",), ("b",)]


def test_files_that_cannot_be_committed_undo_the_sink(audit, sink, contents, tmp_path):
    audit(sink=sink, run_id="r", out=tmp_path / "out", rows="none")
    before = contents(sink)
    (tmp_path / "out/rows").mkdir()
    (tmp_path / "out/rows/part-00000.parquet").write_text("the user's own")
    with pytest.raises(OutputError, match="did not write"):
        audit(sink=sink, run_id="r", out=tmp_path / "out", k=3)
    assert contents(sink) == before


@pytest.mark.parametrize("sink", ["postgres", *WAREHOUSES], indirect=True)
def test_a_cut_during_the_write_changes_nothing(sink, contents, cli_process, loans, tmp_path):
    loans = loans.with_columns(key=pl.int_range(600).hash())
    loans.write_parquet(file := tmp_path / "many.parquet")
    ifscale.audit(file, decision="approved", id="key", sink=sink, run_id="r", out=tmp_path / "out")
    before, saved = contents(sink), (tmp_path / "out/summary.json").read_text()
    many = loans.sample(60_000, with_replacement=True, seed=1).drop("application_id")
    many = many.with_columns(approved=pl.int_range(60_000) % 2, key=pl.int_range(60_000).hash())
    many.write_parquet(file)
    flags = ["--decision", "approved", "--id", "key", "--run-id", "r", "--out", "out"]
    with cutting_proxy(sink, after_bytes=400_000) as uri:
        done = cli_process("audit", "many.parquet", *flags, "--sink", uri, "--debug", code=1)
    assert "Cannot write to the sink" in done.stderr
    assert "in replacing" in done.stderr  # the traceback shows that the write had begun
    assert (urlsplit(sink).password or SECRET) not in done.stdout + done.stderr
    assert contents(sink) == before
    assert (tmp_path / "out/summary.json").read_text() == saved


@pytest.mark.parametrize("sink", WAREHOUSES, indirect=True)
def test_a_failure_while_publishing_undoes_it(audit, sink, contents, monkeypatch):
    audit(sink=sink, run_id="r")
    before, stage = contents(sink), Warehouse._staged

    def losing_the_last(self, table, *others):
        place = stage(self, table, *others)
        return self.place("lost") if table.name == "ifscale_flagged_rows" else place

    monkeypatch.setattr(Warehouse, "_staged", losing_the_last)
    with pytest.raises(OutputError, match=r"(?i)lost"):
        audit(sink=sink, run_id="r", k=3)
    assert contents(sink) == before


@pytest.mark.slow
def test_bigquery_keeps_no_staging_table(audit, bigquery):
    audit(sink=bigquery)
    with closing(connect(bigquery)[0]) as connection:
        names = [one.table_id for one in connection._client.list_tables(connection._dataset)]
    assert sorted(names) == sorted(table.name for table in TABLES[:4])


@pytest.mark.parametrize("sink", ["sqlite", *WAREHOUSES], indirect=True)
def test_no_rows_wait_in_a_file_that_a_kill_would_leave(audit, sink, sql, tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    listings = []

    def listing(method):
        def call(*arguments):
            listings.append([path for path in folder.rglob("*") if path.is_file()])
            return method(*arguments)

        return call

    for kind, name in [(SQLite, "append"), (BigQuery, "_load"), (Snowflake, "_load")]:
        monkeypatch.setattr(kind, name, listing(getattr(kind, name)))
    flags = audit(sink=sink).metrics["licc"][0]
    assert listings
    assert not any(listings)
    assert sql(sink, "SELECT count(*) FROM ifscale_flagged_rows") == [(flags,)]


@pytest.mark.slow
def test_snowflake_takes_rows_in_several_files(audit, snowflake, sql, shrink_chunks, monkeypatch):
    shrink_chunks(chunk_rows=200)
    monkeypatch.setattr(Snowflake, "_file_bytes", 1)
    flagged = audit(sink=snowflake).rows.filter("flagged").select("row").collect().rows()
    assert sorted(sql(snowflake, "SELECT row_position FROM ifscale_flagged_rows")) == flagged


@pytest.mark.slow
def test_bigquery_alters_each_table_once(audit, bigquery, monkeypatch):
    audit(sink=bigquery)
    sent, run = [], BigQuery.run
    monkeypatch.setattr(BigQuery, "run", lambda self, sql: sent.append(sql) or run(self, sql))
    audit(sink=bigquery, leads=True)
    assert [sql.count("ADD COLUMN") for sql in sent if sql.startswith("ALTER")] == [5, 5]


def test_history_lists_each_run_once(audit, sink, cli):
    results = {
        name: audit(sink=sink, run_id=name, k=k) for name, k in zip("abb", (3, 5, 7), strict=True)
    }
    shown = json.loads(cli("history", sink, "--json").stdout)["history"]
    assert [(one["run_id"], one["created"], one["k"], one["pcs"]) for one in shown] == [
        (name, one.summary["created"], *one.metrics["k", "pcs"].row(0))
        for name, one in results.items()
    ]


DASHBOARD = {"reference": "sex=female", "fail_if": ["pcs < 0.01", "licc > 0"]}


def test_comparisons_and_verdicts_have_tables(audit, sink, sql):
    audit(sink=sink, run_id="plain")
    for _ in range(2):
        result = audit(sink=sink, run_id="r", **DASHBOARD)
    columns = "group_value, reference_value, adjusted_gap, interval_low, interval_high, disparity"
    assert sql(sink, f"SELECT {columns} FROM ifscale_comparisons") == [
        (one["value"], "female", one["adjusted_gap"], *one["interval"], one["disparity"])
        for one in result.summary["comparisons"]
    ]
    found = sql(sink, "SELECT gate, verdict, metric_value FROM ifscale_gate_verdicts")
    licc, pcs = result.metrics["licc", "pcs"].row(0)
    assert sorted(found) == [("licc > 0", "fail", licc), ("pcs < 0.01", "pass", pcs)]


def test_a_job_needs_the_right_to_the_dashboards_tables_that_it_fills(audit, postgres, sql):
    audit(sink=postgres)
    sql(postgres, "CREATE ROLE released LOGIN PASSWORD 'only-for-this-test'")
    sql(postgres, "GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA public TO released")
    restricted = re.sub("//.*@", "//released:only-for-this-test@", postgres)
    with pytest.raises(OutputError, match="CREATE TABLE ifscale_gate_verdicts"):
        audit(sink=restricted, **DASHBOARD)
    audit(sink=postgres, **DASHBOARD)
    [warning] = audit(sink=restricted).summary["warnings"]
    assert "permission denied" in warning
    assert sql(postgres, "SELECT count(*) FROM ifscale_runs") == [(3,)]


def test_a_passing_fault_does_not_leave_out_the_dashboards_tables(audit, tmp_path, monkeypatch):
    faults = [OutputError("The database is busy.")]

    def failing_once(*_):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(Sink, "_rehearse", failing_once)
    with pytest.raises(OutputError, match="busy"):
        audit(sink=f"sqlite:///{tmp_path}/sink.db", **DASHBOARD)


def test_the_callers_duckdb_keeps_its_limits(audit, tmp_path):
    import duckdb

    with duckdb.connect(tmp_path / "sink.db") as own:
        own.execute("SET memory_limit = '2GiB'; SET threads = 3")
        audit(sink=f"duckdb:///{tmp_path}/sink.db")
        limits = own.sql("SELECT current_setting('memory_limit'), current_setting('threads')")
        assert limits.fetchall() == [("2.0 GiB", 3)]


@pytest.mark.slow
def test_a_misspelt_dataset_is_named(audit, bigquery):
    with pytest.raises(OutputError, match=r"(?s)Not found: dataset(?!.*CREATE)"):
        audit(sink=bigquery.replace("/test_", "/tset_"))


def test_the_command_needs_no_out_and_keeps_no_password(
    postgres, contents, cli_process, loans_file
):
    done = cli_process("audit", loans_file, "--decision", "approved", "--sink", postgres, "--json")
    stored = contents(postgres)
    assert len(stored["ifscale_flagged_rows"]) == json.loads(done.stdout)["metrics"][0]["licc"]
    assert urlsplit(postgres).password not in f"{done.stdout}{done.stderr}{stored}"


def test_a_refused_password_is_not_shown(audit, postgres):
    wrong = postgres.replace(urlsplit(postgres).password, "a-mistyped-one")
    with pytest.raises(IfscaleError, match="Cannot connect") as caught:
        audit(sink=wrong)
    assert "mistyped" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("snowflake://me:word@account/db", "needs a schema"),
        ("bigquery://project", "needs a dataset"),
        ("results.db", "is no database URI"),
        ("sqlite:///:memory:", "Name a file"),
    ],
)
def test_what_cannot_be_a_sink_is_refused_unopened(audit, monkeypatch, uri, message):
    monkeypatch.delattr("ifscale.results.sinks.sink.connect")
    with pytest.raises(SpecError, match=message):
        audit(sink=uri)


def test_history_leaves_out_an_earlier_try_of_this_run(audit, sink):
    spec, resources = load_settings(None, {"decision": "approved", "sink": sink, "run_id": "b"})
    with delivery(spec, resources, (), Silence(), in_memory=False) as outputs:
        assert outputs.history() == []
        first, second = (audit(sink=sink, run_id=name).summary for name in "ab")
        [record] = outputs.history()
        assert [one["run_id"] for one in outputs.history(second)] == ["a", "b"]
    assert (record["run_id"], record["created"], record["rows"]) == ("a", first["created"], 600)
    assert record["pcs"] == first["metrics"][0]["pcs"]
