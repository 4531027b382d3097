"""Rows that have no id are found, and told from each other, by their place in the files."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import planted

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

FEATURES = ["product", "credit_score", "ltv", "dti", "late_payments"]
ROLES = {"decision": "decision", "features": FEATURES, "carry": "id"}
FIGURES = ["row", "consistency", "kth_distance", "expected", "lead"]


@pytest.fixture(scope="module")
def loans():
    table = planted.plant(planted.bank(1500, 0), "flipped", 0).select(
        "month", "decision", *FEATURES
    )
    undecided = pl.when(pl.int_range(pl.len()) % 9 > 0).then("decision")
    return table.with_columns(decision=undecided).with_row_index("id")


@pytest.fixture(scope="module")
def file(loans, tmp_path_factory):
    loans.write_parquet(path := tmp_path_factory.mktemp("loans") / "loans.parquet")
    return path


@pytest.fixture(scope="module")
def lake(loans, tmp_path_factory):
    root = tmp_path_factory.mktemp("lake")
    for (month,), part in loans.partition_by("month", as_dict=True, include_key=False).items():
        (root / f"month={month}").mkdir()
        part.write_csv(root / f"month={month}" / "part.csv")
    return root


@pytest.mark.parametrize("keep_input", [False, True])
def test_an_id_is_the_row_of_the_file_whatever_is_left_out(file, tmp_path, keep_input):
    options = {"where": "month > 6", "drop_undecided": True, "leads": True, "lead_below": 0.1}
    ifscale.audit(file, **ROLES, **options, keep_input=keep_input, out=tmp_path / "out")
    result = ifscale.load(tmp_path / "out")
    rows, review = result.rows.collect(), result.review()
    assert rows["id"].to_list() == rows["row"].to_list() == rows["carry_id"].to_list()
    assert len(review)
    assert review["id"].to_list() == review["input_id"].to_list()
    lead = rows.filter(id=review["id"][0]).row(0, named=True)
    for found in (result.explain(lead["id"]), result.explain(worst=1)):
        (case,) = found.cases
        assert (case["id"], case["consistency"]) == (lead["id"], lead["consistency"])
    with pytest.raises(ifscale.SpecError, match="No audited row"):
        result.explain(min(set(range(1500)) - set(rows["id"])))


def test_a_row_of_several_files_names_its_file(lake, tmp_path, cli):
    options = {"drop_undecided": True, "leads": True, "lead_below": 0.1, "out": tmp_path / "out"}
    result = ifscale.audit(lake, **ROLES, **options, where="month > 6 AND dti > 20")
    ids = {f"month={at}/part.csv": pl.read_csv(lake / f"month={at}")["id"] for at in range(7, 13)}
    rows = result.rows.collect()
    for frame, truth in [(rows, "carry_id"), (result.review(), "input_id")]:
        found = [ids[name][row] for name, row in frame.select("source_file", "source_row").rows()]
        assert found == frame[truth].to_list() != []
    last = rows.row(-1, named=True)
    shown = f"{last['id']} (row {last['source_row']} of month=12/part.csv) under"
    assert repr(result.explain(last["id"])).startswith(shown)
    cli("review", tmp_path / "out", "--out", tmp_path / "r.xlsx")
    guide = pl.read_excel(tmp_path / "r.xlsx", sheet_name="Read me", has_header=False)
    assert "'source_file' names its file" in dict(guide.rows())["id"]


def test_a_result_that_numbered_only_the_chosen_rows_is_explained_by_its_own_numbers(
    tmp_path, monkeypatch
):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "where-without-id", tmp_path / "all")
    monkeypatch.chdir(tmp_path / "all")
    result = ifscale.load("result")
    rows = result.rows.collect()
    cases = result.explain(*rows["id"], input="loans.csv").cases
    assert [case["kth_distance"] for case in cases] == rows["kth_distance"].to_list()


@pytest.mark.parametrize(
    "population", ["file", "lake", "saved", pytest.param("rebuilt", marks=pytest.mark.slow)]
)
def test_a_row_of_the_same_files_is_not_its_own_neighbour(file, lake, tmp_path, population):
    def audited(**roles):
        options = ROLES | roles | {"drop_undecided": True, "leads": True}
        data, chosen, against = file, "month >= 10", {"against": file}
        if population == "lake":
            data, chosen, against = lake / "month=12" / "part.csv", None, {"against": lake}
        elif population != "file":
            folder = tmp_path / str(len(roles))
            ifscale.Population.build(file, **options, where="month != 11", out=folder)
            against = {"against": folder}
            if population == "rebuilt":
                (folder / "index.bin").unlink()
        return ifscale.audit(data, **options, **against, where=chosen)

    found, expected = audited(), audited(id="id")
    assert found.summary["against"]["shared_ids"] == expected.summary["against"]["shared_ids"] > 0
    assert_frame_equal(found.rows.select(FIGURES), expected.rows.select(FIGURES))
    last = found.rows.collect().row(-1, named=True)
    (case,) = found.explain(last["id"]).cases
    assert case["kth_distance"] == last["kth_distance"]
    assert case["neighbours"][0]["distance"] > 0


@pytest.mark.parametrize("share", [1, 0.1])
def test_copies_of_the_populations_rows_are_refused(loans, share):
    decided = loans.drop_nulls("decision")
    past, new = decided.head(1000), decided.slice(1000, 200)
    day = pl.concat([past.head(copies := int(200 * share)), new.slice(copies)])
    with pytest.raises(ifscale.DataError, match=rf"{share:.0%} have an exact copy.*id="):
        ifscale.audit(day, **ROLES, against=past)


@pytest.mark.parametrize("features", [["product"], ["product", "credit_score"], FEATURES])
def test_new_rows_that_have_copies_by_chance_are_not(loans, features):
    decided = loans.drop_nulls("decision")
    options = {"decision": "decision", "features": features, "against": decided.head(1000)}
    assert ifscale.audit(decided.slice(1000), **options).summary["against"]["shared_ids"] == 0
