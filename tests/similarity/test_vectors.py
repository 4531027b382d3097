"""Vectors, alone and beside other features, against the reference and in every mode."""

import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import ifscale
from bench.vectors import clustered
from tests import naive, naive_outcomes
from tests.pipeline.test_against_naive import (
    assert_matches,
    assert_same_records,
    audits,
    column_of,
    published_row,
    row_records,
)

# Copies, multiples, opposites, equidistant ones, and some that float32 cannot tell apart.
POOL = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 0], [-1, 0, 0], [1, 1, 1], [0.1, 0.1, 0.1], None]
POOL += [[1, 1e-4, 0], [1, 1.001e-4, 0], [1 + 1e-8, 0, -0.0], [1000, 1000.5, 1000]]
TYPES = [pl.List(pl.Float64), pl.Array(pl.Float64, 3), pl.List(pl.Float32), pl.Array(pl.Float32, 3)]
COSINE = {"decision": "decision", "id": "id", "vectors": {"embedding": "cosine"}}


@st.composite
def with_vectors(draw):
    table, spec = draw(audits())
    names = draw(st.sampled_from([["cv"], ["cv"], ["cv", "claim"]]))
    spec["vectors"] = {name: draw(st.sampled_from(["cosine", "euclidean"])) for name in names}
    for name in names:
        values = pl.Series(name, column_of(draw, POOL, table.height), pl.List(pl.Float64))
        table = table.with_columns(values.cast(draw(st.sampled_from(TYPES))))
    named = spec["similarity"].values() if isinstance(spec["similarity"], dict) else []
    for own in (spec, *named):
        own |= {"features": own["features"] + names} if "features" in own else {}
    if not named and draw(st.booleans()):
        spec["weights"] = spec.get("weights", {}) | {"cv": draw(st.sampled_from([0.01, 5]))}
        if spec["vectors"]["cv"] == "euclidean":
            spec["ranges"] = spec.get("ranges", {}) | {"cv": [0, 2]}
    return table, spec


@settings(max_examples=50)
@given(with_vectors())
def test_small_tables_under_any_options(case):
    table, spec = case
    assert_matches(ifscale.audit(table, **spec), naive.audit(table, **spec), spec["min_group_size"])


@pytest.fixture
def small_blocks(monkeypatch, shrink_chunks):
    shrink_chunks()
    monkeypatch.setattr("ifscale.runtime.tuning.SCANNED_POINTS", 23)
    monkeypatch.setattr("ifscale.runtime.tuning.SCANNED_QUERIES", 19)


def awkward(rows, seed=0):
    """Far from the origin, in clusters that are far tighter than float32's precision."""
    rng = np.random.default_rng(seed)
    vectors = 1e3 + rng.normal(size=(4, 5))[rng.integers(0, 4, rows)]
    vectors += rng.normal(size=(rows, 5)) * 10.0 ** rng.integers(-7, 0, (rows, 1))
    vectors[::7] = vectors[3]
    embedding = pl.Series(vectors).cast(pl.List(pl.Float64))
    return pl.DataFrame({"id": range(rows), "decision": rng.random(rows) < 0.5}).with_columns(
        embedding=pl.when(pl.col("id") % 11 > 0).then(embedding), block=pl.col("id") % 3
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("more", [{"exclude": "block"}, {"match": ["block"], "ties": "first"}])
def test_near_ties_over_many_blocks(metric, more, small_blocks):
    spec = COSINE | more | {"vectors": {"embedding": metric}, "k": [1, 6]}
    assert_matches(ifscale.audit(awkward(110), **spec), naive.audit(awkward(110), **spec))


def test_amounts_and_classes(small_blocks):
    table, decisions = awkward(60), {"id": {"decision_type": "amount", "within": 20}}
    decisions["block"] = {"decision_type": "classes"}
    spec = {"decisions": decisions, "features": ["embedding"], "vectors": COSINE["vectors"]}
    expected = list(map(published_row, naive_outcomes.audit(table, **spec)["rows"]))
    assert_same_records("rows", row_records(ifscale.audit(table, **spec)), expected)


def test_a_thousand_multiples_of_one_vector_are_one_tie():
    lengths = np.random.default_rng(0).uniform(1, 9, (1_000, 1))
    table = pl.DataFrame({"id": range(1_000), "embedding": lengths * np.arange(1, 40)})
    rows = ifscale.audit(table.with_columns(decision=pl.col("id") % 2), **COSINE).rows.collect()
    assert rows.select("tied", "kth_distance").unique().rows() == [(999, 0)]


def test_no_order_threads_or_memory_limit_changes_a_digit(tmp_path):
    table = clustered(6_000, 96)
    whole = ifscale.audit(table, **COSINE, threads=2)
    table.reverse().write_parquet(tmp_path / "t.parquet")
    tight = {"threads": 1, "memory_limit": "375MB", "work_dir": tmp_path, "out": tmp_path / "out"}
    for _ in range(2):
        again = ifscale.audit(tmp_path / "t.parquet", **COSINE, **tight)
        rows = (one.rows.drop("row").sort("id") for one in (again, whole))
        assert_frame_equal(*rows, check_exact=True)
    assert again.summary["resumed"]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_a_saved_population_answers_as_its_own_audit(metric, tmp_path, small_blocks):
    table, spec = awkward(150), COSINE | {"vectors": {"embedding": metric}}
    own = ifscale.audit(table, **spec)
    ifscale.Population.build(table, **spec).save(tmp_path / "saved")
    (tmp_path / "saved" / "index.bin").unlink()
    for _ in range(2):  # rebuilt from its columns, and then as stored
        against = ifscale.audit(table, against=tmp_path / "saved")
        assert_frame_equal(against.rows, own.rows, check_exact=True)
    population = ifscale.Population.load(tmp_path / "saved")
    for row in (0, 5):
        applicant = table.row(row, named=True)
        assert (
            population.check(applicant)["consistency"][0] == own.rows.collect()["consistency"][row]
        )
        ours, theirs = population.explain(applicant).cases[0], own.explain(row).cases[0]
        assert ours["neighbours"] == theirs["neighbours"]
    with pytest.raises(ifscale.DataError, match="does not have 5 numbers in row 0"):
        population.check({"embedding": [1, 2], "block": 0})


def test_the_command_line_samples_explains_and_keeps_vectors(cli, tmp_path):
    awkward(300).write_parquet(tmp_path / "t.parquet")
    audit = ["audit", "t.parquet", "--decision=decision", "--id=id"]
    assert "--vectors embedding=cosine" in cli(*audit, code=1).stderr
    audit.append("--vectors=embedding=euclidean")
    exact = json.loads(cli(*audit, "--out=a", "--keep-input", "--report", "--json").stdout)
    sample = json.loads(cli(*audit, "--mode=sample", "--json").stdout)
    cli(*audit, "--baseline=a", "--fail-if=change(pcs)<0")
    assert sample["metrics"][0]["consistency"] == exact["metrics"][0]["consistency"]
    (tmp_path / "t.parquet").unlink()
    assert "embedding (5 numbers) (+" in cli("explain", "a", "1").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {"exclude": "grade"},
        {"similarity": "euclidean", "weights": {"grade": 0.01}},
        {"match": "grade", "vectors": {"embedding": "euclidean"}},
    ],
    ids=str,
)
def test_approx_meets_its_recall_and_holds_the_exact_figure(more):
    table = clustered(9_000, 48).with_columns(grade=pl.col("id") % 3)
    table = table.with_columns(pl.when(pl.col("id") % 50 > 0).then("embedding"))
    (exact,), (approx,) = (
        ifscale.audit(table, **COSINE | more, mode=mode).summary["metrics"]
        for mode in ("exact", "approx")
    )
    low, high = approx["intervals"]["consistency"]
    assert approx["recall"] >= 0.95
    assert low <= exact["consistency"] <= high


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([1.0, 2.0], r"does not have 3 numbers in row 7 \(counting from 0\), as in 1 other row"),
        ([], "does not have 3 numbers in row 7"),
        ([1.0, float("nan"), 0.0], "holds NaN or null in row 7"),
        ([1.0, None, 0.0], "holds NaN or null in row 7"),
        ([1.0, float("-inf"), 0.0], "infinite or huge number in row 7"),
        ([0.0, 0.0, 0.0], "is zero, and so has no cosine, in row 7"),
    ],
)
def test_a_bad_vector_is_named_by_its_row_in_the_input(vector, message, shrink_chunks):
    shrink_chunks(chunk_rows=4)
    vectors = [None, *[[1.0, 2.0, 3.0]] * 6, vector, None, vector]
    decisions = [1, None, *[0, 1] * 4]
    table = pl.DataFrame({"id": range(10), "decision": decisions, "embedding": vectors})
    with pytest.raises(ifscale.DataError, match=f"'embedding' .*{message}"):
        ifscale.audit(table, **COSINE, drop_undecided=True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"match": "embedding"}, "can only be a vector"),
        ({"ranges": {"embedding": [0, 1]}}, "no meaning for a cosine"),
        ({"shard_rows": 5}, "shard_rows cannot be used with vectors"),
        (
            {"vectors": {"embedding": "cosine", "block": "cosine"}},
            "'block' holds Int64, which is no",
        ),
    ],
)
def test_what_cannot_go_with_vectors_is_refused(more, message):
    with pytest.raises(ifscale.IfscaleError, match=message):
        ifscale.audit(awkward(20), **COSINE | more)


def embedded(vectors):
    rows = np.arange(len(vectors))
    return pl.DataFrame({"id": rows, "decision": rows % 3 == 0, "embedding": vectors})


NORMAL = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)


@pytest.mark.parametrize("form", ["tensor", "tensor file", "view"])
def test_arrows_other_lists_are_vectors_too(form, tmp_path):
    plain = embedded(NORMAL)
    if form == "view":
        vectors = pa.array(NORMAL.tolist(), pa.list_view(pa.float32()))
    else:
        vectors = pa.FixedShapeTensorArray.from_numpy_ndarray(NORMAL)
    table = plain.drop("embedding").to_arrow().append_column("embedding", vectors)
    if form == "tensor file":
        pq.write_table(table, table := tmp_path / "tensors.parquet")
    assert_frame_equal(ifscale.audit(table, **COSINE).rows, ifscale.audit(plain, **COSINE).rows)


def test_vectors_that_tell_nobody_apart_are_named():
    constant = ifscale.audit(embedded(NORMAL * 0 + 1), **COSINE)
    assert any("'embedding' is constant" in one for one in constant.warnings)
    sparse = ifscale.audit(embedded([None] * 150 + NORMAL[:50].tolist()), **COSINE)
    assert any("'embedding' has no value in 75%" in one for one in sparse.warnings)
    with pytest.raises(ifscale.DataError, match="'embedding' is null in every row"):
        ifscale.audit(embedded([None] * 20), **COSINE)


@pytest.mark.parametrize(
    ("vectors", "warning"),
    [
        (NORMAL[::-1], None),
        (NORMAL * 100, "'embedding' has a value outside the population's range in 200 rows"),
        ([None] * 50 + NORMAL[:150].tolist(), "'embedding' is missing in 25% of the rows"),
    ],
)
def test_a_broken_feed_of_vectors_is_warned_of(vectors, warning):
    roles = COSINE | {"vectors": {"embedding": "euclidean"}}
    found = ifscale.audit(embedded(vectors), against=embedded(NORMAL), **roles).warnings
    assert [warning in one for one in found if "'embedding'" in one] == [True] * bool(warning)


def test_an_applicants_vector_is_one_flat_list_or_missing():
    population = ifscale.Population.build(embedded(NORMAL), **COSINE)
    missing, nan = (population.check({"embedding": one}) for one in (None, float("nan")))
    assert_frame_equal(nan, missing)
    for wrong, message in [(NORMAL[:1], r"has the shape \(1, 4\)"), ("[1, 2, 3, 4]", r"is '\[1")]:
        with pytest.raises(ifscale.DataError, match=f"'embedding' {message}"):
            population.check({"embedding": wrong})
