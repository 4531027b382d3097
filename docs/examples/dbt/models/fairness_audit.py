"""A row for each verdict of the audit's gates."""

import polars as pl

import ifscale


def model(dbt, session):
    result = ifscale.audit(
        dbt.ref("decisions"),
        decision="approved",
        id="application_id",
        reference="sex",
        fail_if=["findings > 0"],
        out="audit",
    )
    return pl.DataFrame(result.summary["gates"]).rename({"when": "gate"}).to_arrow()
