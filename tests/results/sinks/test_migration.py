"""A column and a table that a later version might add, which `ties="first"` fills here."""

import re
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from ifscale import catalogue
from ifscale.catalogue import Metric, Need, Use
from ifscale.errors import OutputError
from ifscale.results.history import history_records
from ifscale.results.sinks import tables
from ifscale.results.sinks.sink import Sink, transaction

FROZEN = Path(__file__).parents[2] / "fixtures" / "format-1" / "sink.sqlite"
NEW = {"ties": "first"}
NEED = Need(lambda keys: keys["ties"] == "first")


def is_new(summary):
    return NEED.is_met(summary["spec"])


def metric_rows(summary):
    return tables.RUN_METRICS.rows(summary).with_columns(extra=7 if is_new(summary) else None)


LATER_METRICS = replace(
    tables.RUN_METRICS,
    columns={**tables.RUN_METRICS.columns, "extra": tables.INTEGER},
    later={**tables.RUN_METRICS.later, "extra": NEED},
    rows=metric_rows,
)
NOTES = tables.Table(
    "ifscale_notes",
    {"run_id": tables.TEXT, "note": tables.TEXT},
    rows=lambda summary: pl.DataFrame({"note": ["seen"]}).head(int(is_new(summary))),
    needs=NEED,
)


@pytest.fixture(autouse=True)
def later_version(monkeypatch):
    known = [LATER_METRICS if one is tables.RUN_METRICS else one for one in tables.TABLES]
    monkeypatch.setattr(tables, "TABLES", (*known, NOTES))
    extra = Metric("extra", "Extra", "count", Use.SINK | Use.HISTORY, needs=NEED)
    monkeypatch.setitem(catalogue.METRICS, "extra", extra)


def shape(uri):
    with transaction(uri, read_only=True) as database:
        found = {table.name: database.columns(table) for table in tables.TABLES}
    return {name: list(columns.items()) for name, columns in found.items() if columns}


@pytest.fixture
def released(tmp_path):
    return f"sqlite:///{shutil.copy(FROZEN, tmp_path / 'released.sqlite')}"


def test_a_run_with_nothing_new_makes_the_released_shape(audit, sink, released):
    def outline(uri):
        return {t: [(name, one.required) for name, one in c] for t, c in shape(uri).items()}

    audit(sink=sink)
    assert outline(sink) == outline(released)
    assert not sink.startswith("sqlite") or shape(sink) == shape(released)


def test_a_released_sink_is_migrated_only_for_a_run_that_needs_it(audit, released, sql):
    before, rows = shape(released), sql(released, "SELECT * FROM ifscale_metrics")
    audit(sink=released, run_id="plain")
    assert shape(released) == before
    audit(sink=released, run_id="new", **NEW)
    assert shape(released).keys() - before.keys() == {"ifscale_notes"}
    earlier = "SELECT * FROM ifscale_metrics WHERE run_id NOT IN ('plain', 'new')"
    assert sql(released, earlier) == [(*row, None) for row in rows]


def test_leads_migrate_a_released_sink(audit, released, sql):
    before, rows = shape(released), sql(released, "SELECT * FROM ifscale_metrics")
    audit(sink=released, run_id="new", leads=True)
    added = {"ifscale_leads", "ifscale_concentrations", "ifscale_findings"}
    assert shape(released).keys() - before.keys() == added
    earlier = sql(released, "SELECT * FROM ifscale_metrics WHERE run_id <> 'new'")
    assert earlier == [(*row, *[None] * 5) for row in rows]


def test_a_migrated_sink_takes_both_kinds_of_run_and_their_retries(audit, sink, sql):
    def extras():
        return {one["run_id"]: one.get("extra", "-") for one in history_records(Sink(sink).runs())}

    audit(sink=sink, run_id="a")
    assert extras() == {"a": "-"}
    for run_id, settings in [("b", NEW), ("b", NEW), ("c", NEW), ("d", {})]:
        audit(sink=sink, run_id=run_id, **settings)
    assert extras() == {"a": None, "b": 7, "c": 7, "d": None}
    assert sorted(sql(sink, "SELECT * FROM ifscale_notes")) == [("b", "seen"), ("c", "seen")]
    audit(sink=sink, run_id="b")
    assert extras() == {"a": None, "b": None, "c": 7, "d": None}
    assert sql(sink, "SELECT * FROM ifscale_notes") == [("c", "seen")]


@pytest.mark.parametrize("sink", ["postgres", "duckdb", "sqlite"], indirect=True)
def test_a_failed_run_leaves_the_sink_unmigrated(audit, sink):
    audit(sink=sink)
    before, summary = shape(sink), audit(run_id="r", **NEW).summary
    with pytest.raises(KeyboardInterrupt), Sink(sink).writing(summary, []):
        raise KeyboardInterrupt
    Sink(sink).rehearse([], summary)
    assert shape(sink) == before


def test_a_restricted_role_is_told_what_an_owner_should_run(audit, postgres, sql, monkeypatch):
    audit(sink=postgres)
    role = f"writer_{uuid.uuid4().hex}"
    grant = f"GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
    sql(postgres, f"CREATE ROLE {role} LOGIN PASSWORD 'only-for-this-test'")
    sql(postgres, grant)
    restricted = re.sub("//.*@", f"//{role}:only-for-this-test@", postgres)
    audit(sink=restricted, run_id="plain")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="owner") as caught:
        patch.setattr(Sink, "writing", lambda *_: pytest.fail("the search ran"))
        audit(sink=restricted, **NEW)
    statements = str(caught.value).splitlines()[2:]
    assert statements == [
        "ALTER TABLE ifscale_metrics ADD COLUMN extra BIGINT;",
        "CREATE TABLE ifscale_notes (run_id TEXT NOT NULL, note TEXT NOT NULL);",
    ]
    for statement in [*statements, grant]:
        sql(postgres, statement)
    audit(sink=restricted, run_id="new", **NEW)
    assert sql(postgres, "SELECT * FROM ifscale_notes") == [("new", "seen")]
