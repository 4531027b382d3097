"""`explain` under one similarity, and in the form for the person concerned."""

import json
import pickle

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale import SpecError

ROWS = 40
SETTINGS = {
    "id": "id",
    "features": ["income", "street"],
    "similarity": ["gower", "hamming"],
    "k": [2, 5, 6],
    "decisions": {"approved": {}, "price": {"decision_type": "amount"}},
}


@pytest.fixture
def table():
    """No value but a yes or a no occurs twice, so any that leaks can be found."""
    rng = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "id": [f"case-{number}x" for number in range(ROWS)],
            "income": rng.choice(800_000, ROWS, replace=False) + 100_000,
            "street": [f"street-{number}x" for number in range(ROWS)],
            "secret": [f"key-{number}x" for number in range(ROWS)],
            "approved": rng.random(ROWS) < 0.5,
            "price": rng.choice(8000, ROWS, replace=False) + 1000.25,
        }
    )


@pytest.mark.parametrize("kind", ["audit", "kept", "population"])
def test_nobody_else_is_shown_and_the_figures_are_right(kind, table, tmp_path, cli):
    file, folder = tmp_path / "all.parquet", tmp_path / "result"
    table.write_parquet(file)
    settings = SETTINGS | {"person": "secret", "exclude": ["secret"], "out": folder}
    if kind == "population":
        ifscale.Population.build(file, **settings)
    else:
        kept = {"against": file, "keep_input": True, "delta": 1} if kind == "kept" else {}
        result = ifscale.audit(file, **settings, **kept)
    if kind == "kept":
        file.unlink()
    me, others = table.row(0, named=True), table[1:]
    text = cli("explain", folder, me["id"], "--for-person").stdout
    as_json = cli("explain", folder, me["id"], "--for-person", "--json").stdout
    shown = text + as_json
    if kind != "population":
        explanation = result.explain(me["id"], for_person=True)
        assert f"{explanation}\n" == text
        shown += pickle.dumps(explanation, 0).decode()
    hidden = [me["secret"], *(value for column in others.drop("approved") for value in column)]
    assert not [value for value in [*hidden, "distance", '"tie"'] if str(value) in shown]
    assert f"income: {me['income']}" in text

    nearest = others.sort((pl.col("income") - me["income"]).abs()).head(5)
    same = (nearest["approved"] == me["approved"]).sum()
    approved, price = json.loads(as_json)["cases"]
    assert approved["same_decision"] == {0: [0, 1], 1: [0, 1], 4: [4, 5], 5: [4, 5]}.get(
        same, [same, same]
    )
    assert price["mean_amount"] == round(nearest["price"].mean())

    cases = json.loads(cli("explain", folder, me["id"], "--json").stdout)["cases"]
    only = cli("explain", folder, me["id"], "--similarity", "hamming", "--json").stdout
    assert json.loads(only)["cases"] == [case for case in cases if case["similarity"] == "hamming"]
    wrong = cli("explain", folder, me["id"], "--similarity", "haming", code=2)
    assert "Did you mean 'hamming'?" in wrong.stderr


def first_of(amounts, people="abcdef", **settings):
    size = len(amounts)
    table = pl.DataFrame({"x": range(size), "who": list(people[:size]), "got": amounts})
    usual = {"decision": "got", "features": ["x"], "k": size - 1, "person": "who"}
    return ifscale.audit(table, **usual | settings).explain(0, for_person=True)


def test_a_figure_that_would_give_somebody_away_is_withheld():
    amount = {"decision_type": "amount"}
    assert first_of([5, 10, 20, 60], **amount).cases[0]["mean_amount"] == 30
    for explanation in (
        first_of([5, 10, 20], **amount),
        first_of([5, 70, 70, 70], **amount),
        first_of([5, 0, 0, 90], **amount),
        first_of([5, 10, 20, 60], "abbc", **amount),
        first_of([True, False, True, False], max_distance=0.7),
    ):
        (case,) = explanation.cases
        assert case["mean_amount"] is case["same_decision"] is None
        assert "withheld" in repr(explanation)
    assert "Nobody else" in repr(first_of([True, False, True], max_distance=0.1))
    none, single = (first_of([True, False, False, last]) for last in (False, True))
    assert none.cases == single.cases
    assert "0 or 1 had the same result" in repr(none)


def test_it_is_for_one_person(table):
    result = ifscale.audit(table, **SETTINGS)
    for ids, worst in ([(), None], [table["id"][:2], None], [table["id"][:1], 1]):
        with pytest.raises(SpecError, match="takes one id"):
            result.explain(*ids, worst=worst, for_person=True)


def test_the_worst_are_those_of_the_chosen_similarity(table):
    result = ifscale.audit(table, **SETTINGS)
    flagged = result.rows.filter("flagged", similarity="hamming").collect()
    cases = result.explain(worst=ROWS, similarity="hamming").cases
    assert {case["id"] for case in cases} == set(flagged["id"])
