"""Values that mean something else than they seem give the result of the plain table, or stop."""

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.errors import DataError

ROWS = 200


def draw(seed, low, high):
    return np.random.default_rng(seed).integers(low, high, ROWS, endpoint=True)


def sometimes(name, value, every=10):
    is_hit = pl.int_range(pl.len()) % every == 0
    return pl.when(is_hit).then(value).otherwise(pl.col(name)).alias(name)


@pytest.fixture
def plain():
    return pl.DataFrame(
        {
            "income": draw(1, 200, 1500) * 100,
            "age": draw(2, 18, 80),
            "job": np.array(["part time", "full time", "none at all"])[draw(3, 0, 2)],
            "race": np.array(["white", "black", "asian"])[draw(4, 0, 2)],
            "outcome": np.array(["refused", "granted"])[draw(5, 0, 1)],
        }
    )


def audit(data, **settings):
    return ifscale.audit(data, decision="outcome", **{"positive": "granted", **settings})


def scores(result):
    return result.rows.collect()["consistency"].to_list()


def awkward(plain):
    return plain.with_columns(
        sometimes("outcome", pl.col("outcome") + ".", 3),
        sometimes("job", pl.col("job").str.to_uppercase().str.replace(" ", "-") + " ", 4),
        sometimes("race", pl.col("race").str.to_titlecase(), 5),
        sometimes("age", 999),
        sometimes("income", -9, 7),
    )


def twin(plain):
    return plain.with_columns(sometimes("age", None), sometimes("income", None, 7))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_spellings_and_codes_are_read_as_meant_and_again_when_explained(plain, tmp_path, suffix):
    path = tmp_path / f"input.{suffix}"
    getattr(awkward(plain), f"write_{suffix}")(path)
    result = audit(path, groups="race", out=tmp_path / "out")
    expected = audit(twin(plain), groups="race")
    assert scores(result) == scores(expected)
    assert result.summary["groups"] == expected.summary["groups"]
    assert result.summary["spec"]["missing"] == {"income": ["-9"], "age": ["999"]}
    assert not result.summary["warnings"]
    assert ifscale.load(tmp_path / "out").explain(0).cases == expected.explain(0).cases


def test_a_code_among_amounts_in_text_stays_missing_when_explained(plain, tmp_path):
    table = plain.with_columns(sometimes("age", 999)).with_columns(age=pl.format("{} years", "age"))
    table.write_parquet(path := tmp_path / "input.parquet")
    audit(path, out=tmp_path / "out")
    expected = audit(plain.with_columns(sometimes("age", None))).explain(0).cases
    assert ifscale.load(tmp_path / "out").explain(0).cases == expected


def test_audited_rows_get_the_reading_of_their_population(plain, tmp_path):
    def parts(table):
        return table.with_row_index("id").head(150), table.with_row_index("id").tail(10)

    (theirs, own), (plain_theirs, plain_own) = parts(awkward(plain)), parts(twin(plain))
    expected = scores(audit(plain_own, id="id", against=plain_theirs))
    assert scores(audit(own, id="id", against=theirs)) == expected
    ifscale.Population.build(theirs, id="id", decision="outcome", positive="granted").save(
        tmp_path / "saved"
    )
    assert scores(audit(own, id="id", against=tmp_path / "saved")) == expected
    assert (
        scores(audit(own, id="id", against=tmp_path / "saved", missing={"age": [999]})) == expected
    )


def test_a_baseline_is_comparable_whichever_codes_and_spellings_came(plain, tmp_path):
    audit(twin(plain), out=tmp_path / "plain")
    expected = scores(audit(awkward(plain), out=tmp_path / "awkward"))
    assert scores(audit(awkward(plain), baseline=tmp_path / "plain")) == expected
    few = audit(awkward(plain).head(20), baseline=tmp_path / "awkward", positive="granted")
    assert few.summary["missing_values"]["age"] == 2


@pytest.mark.parametrize("real", [{"missing": {"age": []}}, {"ranges": {"age": [0, 999]}}])
def test_a_value_can_be_said_to_be_real(plain, real):
    result = audit(plain.with_columns(sometimes("age", 999)), **real)
    assert result.summary["missing_values"]["age"] == 0


def test_a_cap_on_a_long_tail_stays_an_amount(plain):
    gains = np.where(draw(6, 0, 3) == 0, draw(7, 100, 20_000), 0)
    result = audit(plain.with_columns(gains=gains).with_columns(sometimes("gains", 99_999, 40)))
    assert result.summary["missing_values"]["gains"] == 0


def test_doubtful_codes_stop_the_audit_once(plain):
    table = plain.with_columns(years=draw(6, 0, 40), employed=-draw(7, 0, 9000))
    with pytest.raises(DataError, match=r"(?s)missing.years = \[99\].*missing.employed = \[\]"):
        audit(table.with_columns(sometimes("years", 99), sometimes("employed", 365_243)))


@pytest.mark.parametrize("code", [-9, 99])
def test_a_code_in_a_decision_is_refused(plain, code):
    table = plain.with_columns(outcome=draw(6, 1, 10))
    coded, rule = table.with_columns(sometimes("outcome", code)), {"positive": (), "threshold": 6}
    for rows, against in ((coded, None), (coded.head(1).with_columns(age=50), table)):
        with pytest.raises(DataError, match=rf"missing.outcome = \[{code}\] and drop_undecided"):
            audit(rows, against=against, **rule)
    population = ifscale.Population.build(table, decision="outcome", threshold=6)
    with pytest.raises(DataError, match="far from its other values"):
        population.check(coded.row(0, named=True))
    assert audit(coded, missing={"outcome": []}, **rule).summary["rows"] == ROWS


@pytest.mark.parametrize(("basis", "parts"), [("Hourly", 2080), ("per month", 12)])
def test_pay_for_different_periods_is_refused(plain, basis, parts):
    table = plain.with_columns(pay_basis=pl.lit("Annual")).with_columns(
        sometimes("income", pl.col("income") / parts, 3), sometimes("pay_basis", pl.lit(basis), 3)
    )
    with pytest.raises(DataError, match="where=\"pay_basis = 'Annual'\""):
        ifscale.audit(table, decision="income", decision_type="amount", features=["age"])


def test_whole_numbers_named_as_codes_are_categories(plain):
    table = plain.with_columns(loan_purpose=draw(6, 1, 5))
    assert scores(audit(table)) == scores(audit(table.cast({"loan_purpose": pl.String})))


@pytest.mark.parametrize("prefix", ["", "is_", "race_"])
@pytest.mark.parametrize("keeps_race", [True, False])
def test_a_dummy_as_the_group_leaves_out_the_rest_of_its_set(plain, prefix, keeps_race):
    dummies = {prefix + race: pl.col("race") == race for race in ("white", "black", "asian")}
    table = plain.with_columns(**dummies).drop([] if keeps_race else ["race"])
    assert scores(audit(table, groups=prefix + "black")) == scores(audit(plain.drop("race")))


def test_spellings_in_a_column_that_chooses_the_rows_are_refused(plain):
    table, where = awkward(plain), "outcome <> 'withdrawn'"
    with pytest.raises(DataError, match=r'recode.outcome = {"granted." = "granted", "refused."'):
        audit(table, where=where)
    recode = {"outcome": {"granted.": "granted", "refused.": "refused"}}
    assert scores(audit(table, where=where, recode=recode)) == scores(audit(twin(plain)))
