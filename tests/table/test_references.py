import polars as pl
import pytest

import ifscale

PEOPLE = pl.DataFrame(
    {
        "sex": ["male"] * 8 + ["female"] * 8 + [None] * 9 + ["other"],
        "age": ["65+"] * 7 + ["young", "65+"] * 9 + ["young"],
        "is_local": [True] * 20 + [False] * 6,
        "p": [0.3] * 26,
        "q": [0.7] * 26,
        "income": range(26),
        "approved": [True, False] * 13,
    }
)


@pytest.mark.parametrize(
    ("reference", "label"),
    [
        ("sex", "female"),  # it ties with male, and the missing are more than either
        ("sex=other", "other"),  # of one row
        ("race", "q"),
    ],
)
def test_the_group_that_a_reference_names(reference, label):
    shares = {"race": ["p", "q"]}
    result = ifscale.audit(PEOPLE, decision="approved", reference=reference, group_shares=shares)
    assert set(result.comparisons["reference"]) == {label}
    assert result.summary["spec"]["reference"].endswith(f"={label}")
