import polars as pl
import pytest

import ifscale

NUMBER = pl.int_range(300)
TABLE = pl.select(x=NUMBER % 17, y=NUMBER / 7, approved=NUMBER % 2, w=1.0, p=0.25, q=0.75)
TABLE = TABLE.with_columns(tier=pl.format("t{}", NUMBER % 3))
AMOUNT = {"decision": "y", "decision_type": "amount"}
CLASSES = {"decision": "tier", "decision_type": "classes"}
SHARES = {"group_shares": {"race": ["p", "q"]}}


def spoilt(name, value):
    return {name: pl.when(NUMBER < 3).then(pl.lit(value)).otherwise(name)}


FAULTS = [
    ({}, {"decision": "y"}, r"'y' has 300 values.*threshold=.*decision_type=.amount"),
    ({}, CLASSES | {"decision": "y"}, "'y' has 300 classes, and the limit is 50"),
    (spoilt("y", float("-inf")), AMOUNT, "'y' is infinite in 3 rows"),
    (spoilt("y", float("nan")), AMOUNT, "'y' is missing in 3 rows. Give drop_undecided=True"),
    (spoilt("y", 1e15), AMOUNT | {"within": 0.1, "missing": {"y": []}}, "its outliers"),
    ({}, AMOUNT | {"decision": "tier"}, "'tier' holds String, and must hold numbers"),
    (spoilt("w", -1), {"row_weight": "w"}, "weight 'w' is negative in 3 rows"),
    (spoilt("w", None), {"row_weight": "w"}, "weight 'w' is missing in 3 rows"),
    (spoilt("w", float("inf")), {"row_weight": "w"}, "weight 'w' is infinite in 3 rows"),
    ({"w": 0}, {"row_weight": "w"}, "'w' is 0 in every row"),
    (spoilt("p", 0.15), SHARES, r"'race' \('p', 'q'\) do not add up to 1 in 3 rows"),
    (spoilt("p", 25), SHARES, "share 'p' is above 1 in 3 rows. Write 90% as 0.9"),
    (spoilt("q", None), SHARES, "share 'q' is missing in 3 rows"),
]


@pytest.mark.parametrize(("changes", "settings", "message"), FAULTS)
def test_bad_values_are_named_and_counted(changes, settings, message):
    with pytest.raises(ifscale.DataError, match=message):
        ifscale.audit(TABLE.with_columns(**changes), **{"decision": "approved"} | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"within": 1}, "within is for decision_type=.amount"),
        (AMOUNT | {"within": 0}, "above 0"),
        (AMOUNT | {"threshold": 1}, "threshold is for decision_type=.binary"),
        (AMOUNT | {"favourable": "positive"}, "Write high or low"),
        (AMOUNT | {"fail_if": "positive_rate<0.1"}, "no decision of the type amount has"),
        (CLASSES | {"better": {"x": "high"}}, "classes have no order"),
        ({"fail_if": "mean_excess>1"}, "is on amounts"),
        ({"fail_if": "adjusted_gap>5", "reference": "tier=t0"}, "Write 90% as 0.9"),
        ({"row_weight": "approved"}, "cannot also be a weight"),
        ({"row_weight": "v"}, "row_weight names 'v'"),
        ({"groups": "tier", "group_shares": {"tier": ["p", "q"]}}, "name of another group"),
        (SHARES | {"reference": "race=white"}, "reference names 'white'"),
    ],
)
def test_settings_that_do_not_suit_the_type(settings, message):
    with pytest.raises(ifscale.SpecError, match=message):
        ifscale.audit(TABLE, **{"decision": "approved"} | settings)


def test_a_missing_amount_is_undecided():
    table = TABLE.with_columns(**spoilt("y", None))
    result = ifscale.audit(table, **AMOUNT, features="x", drop_undecided=True)
    assert (result.summary["rows"], result.summary["dropped_undecided"]) == (297, 3)


def test_weights_and_shares_are_no_features_and_rounded_shares_pass():
    table = TABLE.select("x", "approved", "w", "q", p=0.26)
    result = ifscale.audit(table, decision="approved", row_weight="w", **SHARES)
    assert result.summary["spec"]["similarity"]["gower"]["features"] == ["x"]
