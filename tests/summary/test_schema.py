import json
from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest
from jsonschema import Draft202012Validator

from ifscale.catalogue import METRICS

PUBLISHED = json.loads((files("ifscale") / "summary.schema.json").read_text())


def closed(schema):
    """The same schema, but refusing any field that it does not name."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    refusing = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | refusing


def problems(summary, schema=None):
    errors = Draft202012Validator(schema or closed(PUBLISHED)).iter_errors(summary)
    return [f"{error.json_path}: {error.message}" for error in errors]


@pytest.mark.parametrize("mode", ["exact", "sample", "approx", "auto"])
def test_each_mode(audit, mode):
    settings = {"similarity": ["gower", "hamming"], "reference": "sex=male", "sample_size": 200}
    summary = audit(mode=mode, groups=["sex", "age"], fail_if=["pcs<0.7", "sric>0.2"], **settings)
    assert problems(summary) == []
    for record in [*summary["metrics"], *summary["groups"], *summary["robustness"]]:
        assert (record.get("intervals") or {}).keys() <= METRICS.keys()


def test_a_richly_optioned_audit(audit, loans, tmp_path):
    table = loans.with_columns(pl.col("sex").replace("female", None))
    (tmp_path / "in" / "year=2025").mkdir(parents=True)
    table.write_csv(tmp_path / "in" / "year=2025" / "loans.csv", separator=";")
    settings = {
        "decision": ["approved", "credit_score"],
        "decisions": {"credit_score": {"threshold": 650, "favourable": "positive"}},
        "similarity": {
            "near": {"max_distance": 0.0, "weights": {"age": 2}},
            "banded": {"bins": {"age": [40]}, "ranges": {"income": [0, 10**5]}},
        },
        "groups": ["sex", "sex+region"],
        "reference": "sex=male",
        "match": "housing",
        "k": [3, 5],
        "delimiter": ";",
        "missing": ["", "n/a"],
        "keep_input": True,
    }
    audit(tmp_path / "in", out=tmp_path / "first", **settings)
    gates = {"warn_if": ["change(pcs) < 0", "gap < 0"], "baseline": tmp_path / "first"}
    audit(tmp_path / "in", out=tmp_path / "second", run_id="7", **gates, **settings)
    assert problems(json.loads((tmp_path / "second" / "summary.json").read_text())) == []


def test_the_published_schema_allows_additions_but_no_losses(audit):
    Draft202012Validator.check_schema(PUBLISHED)
    summary = audit()
    summary["later"] = summary["metrics"][0]["later"] = 1
    assert (len(problems(summary)), problems(summary, PUBLISHED)) == (2, [])
    del summary["metrics"][0]["pcs"]
    assert problems(summary, PUBLISHED) == ["$.metrics[0]: 'pcs' is a required property"]


def test_the_released_summary_fits():
    released = Path(__file__).parents[1] / "fixtures" / "format-1" / "result" / "summary.json"
    assert problems(json.loads(released.read_text())) == []


def test_the_schema_keeps_its_bounds(audit):
    summary = audit()
    summary["metrics"][0] |= {"pcs": 1.5, "licc": -1, "licc_bounds": [1]}
    summary["mode"] = "other"
    assert len(problems(summary, PUBLISHED)) == 4
