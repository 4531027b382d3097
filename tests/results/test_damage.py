import json
import re
from decimal import Decimal

import polars as pl
import pytest

import ifscale
from ifscale.results.past_runs import find_runs

DAMAGE = {
    "junk": lambda file: file.write_bytes(b"junk" * 99),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-50]),
    "empty": lambda file: file.write_bytes(b""),
}
USES = [
    ("rows/part-00000.parquet", lambda result: result.rows.collect()),
    ("rows/part-00000.parquet", lambda result: result.explain(worst=1)),
    ("gaps/part-00000.parquet", lambda result: result.gaps.collect()),
    ("cases.parquet", lambda result: result.report()),
    ("input/part-00000.parquet", lambda result: result.explain(1)),
]


@pytest.fixture
def out(loans, tmp_path):
    kept = {"reference": "sex=male", "keep_input": True, "out": tmp_path / "out"}
    ifscale.audit(loans, decision="approved", report=True, **kept)
    return tmp_path / "out"


def names(file):
    return pytest.raises(ifscale.OutputError, match=f"{re.escape(str(file))} is damaged")


def check_uses(out, damage, uses):
    for name, use in uses:
        whole = (out / name).read_bytes()
        damage(out / name)
        with names(out / name):
            use(ifscale.load(out))
        (out / name).write_bytes(whole)


def test_a_damaged_table_is_named(out):
    for damage in DAMAGE.values():
        check_uses(out, damage, USES)
    check_uses(out, pl.DataFrame({"other": [1]}).write_parquet, USES[:-1])


def test_damage_behind_a_whole_footer_is_named(out):
    def overwrite_pages(file):
        whole = file.read_bytes()
        end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
        file.write_bytes(whole[:4] + b"\xff" * (end - 4) + whole[end:])

    check_uses(out, overwrite_pages, [USES[1], *USES[3:]])


def test_a_damaged_summary_is_named_by_all_that_read_it(out, loans):
    file = out / "summary.json"
    whole = file.read_text()
    for damage in (
        lambda summary: summary.pop("spec"),
        lambda summary: summary.update(rows="many"),
        lambda summary: summary.update(groups=None),
        lambda summary: summary.update(metrics=[]),
        lambda summary: summary.update(timings={}),
        lambda summary: summary["metrics"][0].pop("pcs"),
        lambda summary: summary["spec"]["similarity"]["gower"].update(ranges=[]),
    ):
        summary = json.loads(whole)
        damage(summary)
        file.write_text(json.dumps(summary))
        with names(file):
            ifscale.load(out)
        with names(file):
            find_runs([str(out)])
        with names(file):
            ifscale.audit(loans, decision="approved", baseline=out)
    ifscale.audit(loans, decision="approved", out=out)
    assert ifscale.load(out).summary["rows"] == 600


@pytest.mark.parametrize(
    "settings",
    [
        {"decision": "credit_score", "threshold": Decimal("650.00000000000000000001")},
        {"decision": "approved", "max_distance": 0, "fail_if": "licc>0", "groups": ["age"]},
        {"decision": "approved", "mode": "sample", "sample_size": 9, "reference": "sex=male"},
        {"decision": "approved", "mode": "auto", "similarity": ["gower", "hamming"]},
        {"decision": "credit_score", "threshold": 650, "bins": {"age": [30, 10**30]}},
        {
            "decision": "approved",
            "mode": "sample",
            "sample_size": 9,
            "groups": ["age"],
            "max_distance": 0,
        },
        {"decision": "approved", "run_id": "caf\udce9"},
        {"decision": "approved", "id": ["application_id", "age"]},
        {"decision": "approved", "reference": ["sex=male", "sex=female"]},
    ],
)
def test_an_unusual_summary_is_not_damaged(loans, tmp_path, settings):
    summary = ifscale.audit(loans, out=tmp_path, **settings).summary
    assert ifscale.load(tmp_path).summary == summary


def test_a_damaged_table_on_a_store_is_named(loans, s3, shrink_chunks):
    shrink_chunks()
    ifscale.audit(loans, decision="approved", out=f"{s3}/out")
    result = ifscale.load(f"{s3}/out")
    for number in (1, 0):
        part = result._files[f"rows/part-{number:05}.parquet"]
        part.prefix.write(part.name, b"junk")
        with names(part):
            result.rows.collect()


def test_the_fields_of_a_later_version_are_kept(out):
    summary = json.loads((out / "summary.json").read_text())
    summary["later"] = summary["metrics"][0]["later"] = 1
    (out / "summary.json").write_text(json.dumps(summary))
    assert ifscale.load(out).summary == summary
    assert ifscale.load(out).metrics["later"].to_list() == [1]
