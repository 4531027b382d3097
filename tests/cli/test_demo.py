import zipfile

import polars as pl

import ifscale
from ifscale.sources.demo import HARSH_BRANCH, branch_applications, loan_applications

SPEC_OF_FIRST_RELEASE = b"""\
# Written by `ifscale demo`. Edit it, then: ifscale audit --spec audit.toml

input = "loans.parquet"
out = "result"
decision = "approved"
favourable = "positive"
id = "application_id"
groups = ["sex", "ethnicity"]
reference = "sex=male"
report = true

[similarity.gower]

[similarity.age_bands]
bins.age = [25, 40, 60]
"""


def test_only_the_harsh_branch_departs_from_the_rule():
    plain, branched = loan_applications(5000), branch_applications(5000)
    assert branched.drop("approved", "branch").equals(plain.drop("approved"))
    changed = branched.filter(pl.col("approved") != plain["approved"])
    assert changed.select("branch", "approved").unique().rows() == [(HARSH_BRANCH, False)]


def test_the_smallest_demo_replaces_one_of_the_first_release(cli, tmp_path):
    folder = tmp_path / "ifscale-demo"
    folder.mkdir()
    (folder / "audit.toml").write_bytes(SPEC_OF_FIRST_RELEASE)
    cli("demo", "--size", 100)
    assert ifscale.load(folder / "result").summary["spec"]["leads"]
    assert zipfile.is_zipfile(folder / "review.xlsx")
