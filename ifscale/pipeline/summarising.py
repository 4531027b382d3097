"""Assembles summary.json from the reducers."""

import datetime as dt
import platform
from typing import Any

import numba
import numpy as np
import polars as pl

import ifscale
from ifscale.pipeline.preparing import Prepared
from ifscale.pipeline.scoring import Reduced
from ifscale.results.summary import FORMAT, Summary
from ifscale.spec.resolving import as_keys


def summarise(prepared: Prepared, reduced: Reduced) -> Summary:
    spec = prepared.spec
    return {
        "format": FORMAT,
        "rows": prepared.table.rows,
        "dropped_undecided": len(prepared.table.dropped),
        "mode": "exact",
        "warnings": list(prepared.warnings),
        "guesses": list(prepared.guesses),
        "files": [],
        "decisions": [
            {
                "decision_column": decision.column,
                "positive": outcomes.positive_label,
                "negative": outcomes.negative_label,
                "favourable": decision.favourable,
            }
            for decision, outcomes in zip(spec.decisions, prepared.outcomes, strict=True)
        ],
        "metrics": [
            case.names(spec) | totals[0].finish(spec.penalty)
            for case, totals in reduced.totals.items()
        ],
        "robustness": [
            {
                "decision_column": spec.decisions[a.decision].column,
                "a": spec.similarities[a.similarity].name,
                "b": spec.similarities[b.similarity].name,
                "k": spec.k[a.size],
                "delta": spec.delta,
                **changes.finish(),
            }
            for (a, b), changes in reduced.changes.items()
        ],
        "groups": _group_records(prepared, reduced),
        "spec": as_keys(spec),
        "inputs": list(prepared.fingerprints),
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "versions": {
            "ifscale": ifscale.__version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "numba": numba.__version__,
            "polars": pl.__version__,
        },
    }


def _group_records(prepared: Prepared, reduced: Reduced) -> list[dict[str, Any]]:
    spec, records = prepared.spec, []
    for case, totals in reduced.totals.items():
        for grouping, by_group in zip(prepared.groupings, totals[1:], strict=True):
            for group, label in enumerate(grouping.labels):
                metrics = by_group.finish(spec.penalty, group)
                if metrics["rows"] < spec.min_group_size:
                    metrics = dict.fromkeys(metrics) | {"rows": metrics["rows"]}
                names = {"column": grouping.name, "value": label} | case.names(spec)
                records.append(names | metrics)
    return records
