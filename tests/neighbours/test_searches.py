"""Each way to search, forced on tables small enough for a reference."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import cliff_tables
from bench.brute_force import BruteForce, disagreements
from ifscale.neighbours import agreement, narrowing, sieves, walk
from tests import naive
from tests.pipeline.test_against_naive import assert_matches

pytestmark = pytest.mark.usefixtures("smooth_adjustments")


@pytest.fixture
def each_sieve(monkeypatch):
    """Yields what a call gives with the tree alone, and then with each sieve that is offered."""

    def run(call):
        offered = []

        def pick(index, options, trial):
            offered[:] = options
            return index._replace(sieve=[None, *options][turn])

        monkeypatch.setattr("ifscale.runtime.tuning.SLOW_VISITS", (0, 0))
        monkeypatch.setattr(sieves, "_quickest", pick)
        turn = 0
        while turn <= len(offered):
            yield call()
            turn += 1
        assert offered

    return run


def coded_table(rows, seed=0):
    """Small categories, codes that few rows share, and numbers, all with gaps."""
    rng = np.random.default_rng(seed)
    codes = {
        f"c{j}": rng.integers(0, levels, rows) for j, levels in enumerate([2, 3, 3, 4, 9, 120])
    }
    codes["rare"] = np.where(rng.random(rows) < 0.3, 0, np.arange(rows) * 5 // 6 % 700)
    table = pl.DataFrame(codes).select(pl.format("v{}", name).alias(name) for name in codes)
    table = table.with_columns(
        age=rng.integers(18, 40, rows), pay=rng.lognormal(0, 2, rows).round(1)
    )
    table = pl.DataFrame(c.scatter(np.flatnonzero(rng.random(rows) < 0.04), None) for c in table)
    return table.with_columns(d=rng.random(rows) < 0.5, who=rng.integers(0, rows // 3, rows))


FEATURES = coded_table(9).columns[:-2]
OPTIONS = {
    "plain": {"k": [1, 5]},
    "first, large k": {"ties": "first", "k": [3, 70]},
    "hamming": {"similarity": "hamming"},
    "weights": {
        "weights": {"rare": 1000, "c0": 0.01, "c1": 3, "pay": 7},
        "ranges": {"pay": [0, 2]},
    },
    "limits": {"person": "who", "tolerance": {"age": 6}, "match": ["c0"], "max_distance": 4},
}


@pytest.mark.parametrize(
    "name",
    [name if name == "plain" else pytest.param(name, marks=pytest.mark.slow) for name in OPTIONS],
)
def test_every_sieve_gives_the_references_rows(name, each_sieve):
    table, spec = coded_table(420), {"decision": "d", "features": FEATURES} | OPTIONS[name]
    spec["features"] = [one for one in FEATURES if one not in spec.get("match", [])]
    expected = naive.audit(table, **spec)
    for result in each_sieve(lambda: ifscale.audit(table, **spec)):
        assert_matches(result, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_against"),
    [("plain", False), ("limits", False), *((name, True) for name in OPTIONS)],
)
def test_every_sieve_agrees_with_the_tree_over_many_blocks(name, is_against, each_sieve):
    table, spec = coded_table(20_000), {"decision": "d", "features": FEATURES} | OPTIONS[name]
    spec["features"] = [one for one in FEATURES if one not in spec.get("match", [])]
    if is_against:
        table, spec["against"] = coded_table(900, seed=1), table
    plain, *sifted = each_sieve(lambda: ifscale.audit(table, **spec).rows.collect())
    for rows in sifted:
        assert_frame_equal(rows, plain, check_exact=True)


@pytest.mark.slow
def test_a_saved_population_keeps_its_sieve_and_its_answers(each_sieve, tmp_path):
    past, today = coded_table(3_000), coded_table(200, seed=1)
    folders = (tmp_path / str(number) for number in range(99))

    def audit():
        population = ifscale.Population.build(past, decision="d", features=FEATURES)
        population.save(folder := next(folders))
        return ifscale.audit(today, against=folder).rows.collect()

    plain, *sifted = each_sieve(audit)
    for rows in sifted:
        assert_frame_equal(rows, plain, check_exact=True)


@pytest.mark.slow
def test_approx_mode_does_not_hang_on_the_choice_of_sieve(each_sieve):
    table, spec = coded_table(4_000), {"decision": "d", "features": FEATURES, "mode": "approx"}
    plain, *sifted = each_sieve(lambda: ifscale.audit(table, **spec, target_recall=0.5))
    for result in sifted:
        assert_frame_equal(result.rows.collect(), plain.rows.collect(), check_exact=True)


@pytest.fixture
def precise_queries(monkeypatch):
    counts, search = [], walk.search_precisely

    def counted(index, question, queries, *others):
        counts.append(len(queries))
        search(index, question, queries, *others)

    monkeypatch.setattr(walk, "search_precisely", counted)
    return counts


@pytest.mark.parametrize(
    "options",
    [
        {"k": [1, 30]},
        pytest.param({"ties": "first"}, marks=pytest.mark.slow),
        pytest.param({"person": "who", "tolerance": {"x": "40%"}}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_gaps_too_fine_for_float32(options, precise_queries):
    rng, rows = np.random.default_rng(0), 600
    x = 2**29 * rng.integers(0, 2, rows) + rng.integers(0, 900, rows) / 32
    table = pl.DataFrame({"x": x, "c": rng.random(rows) < 0.1, "d": rng.random(rows) < 0.5})
    table = table.with_columns(who=rng.integers(0, 90, rows))
    spec = {"decision": "d", "features": ["x", "c"]} | options
    assert_matches(ifscale.audit(table, **spec), naive.audit(table, **spec))
    assert sum(precise_queries) > rows / 4


@pytest.mark.slow
@pytest.mark.parametrize("shape", [shape for shape in cliff_tables.SHAPES if shape != "tolerance"])
@pytest.mark.parametrize("k", [5, 300])
def test_awkward_shapes_match_brute_force(shape, k):
    table, options = cliff_tables.table(shape, 30_000, seed=3), cliff_tables.OPTIONS[shape]
    audited = ifscale.audit(table, decision="decision", id="id", k=k, **options).rows.collect()
    distance, weights = options.get("similarity", "gower"), options.get("weights")
    scan = BruteForce(table, table.columns[2:], distance=distance, weights=weights)
    expected = scan.score(np.arange(0, 30_000, 499), table["decision"].to_numpy() == 1, k=k)
    assert len(disagreements(audited, expected)) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": {"income": "30%"}, "k": [1, 5]},
        {"tolerance": {"income": 9000, "age": 2}, "person": "who", "ties": "first"},
    ],
    ids=["one", "several"],
)
def test_whole_nodes_are_counted_within_a_tolerance(options):
    rng, table = np.random.default_rng(0), cliff_tables.table("tolerance", 700)
    income = table["income"].round_sig_figs(3).scatter(rng.integers(700, size=90), None)
    table = table.with_columns(
        income, age=rng.integers(20, 25, 700), who=rng.integers(600, size=700)
    )
    table = table.with_columns(pl.col("grade") // 2)
    spec = {"decision": "decision", "features": ["grade"]} | options
    assert_matches(ifscale.audit(table, **spec), naive.audit(table, **spec))


@pytest.mark.parametrize(
    "options",
    [
        {"k": [1, 5, 12]},
        {"match": ["c0"], "max_distance": 4, "features": FEATURES[1:]},
        {"weights": dict.fromkeys(FEATURES, 0.1), "decision_type": "classes", "decision": "who"},
        {"against": coded_table(500, seed=1), "decision": "who", "decision_type": "amount"},
    ],
    ids=["plain", "limited", "classes", "against"],
)
def test_counting_agreements_gives_what_the_tree_does(options, monkeypatch):
    table = coded_table(900).with_columns(pl.col("who") % 4)
    spec = {"decision": "d", "features": FEATURES, "similarity": "hamming"} | options
    searched, answered = ifscale.audit(table, **spec).rows.collect(), []

    def counted(*arguments):
        answered.append(np.mean(~(is_left := agreement.count_agreeing(*arguments))))
        return is_left

    monkeypatch.setattr("ifscale.pipeline.search.count_agreeing", counted)
    monkeypatch.setattr("ifscale.runtime.tuning.FEWEST_COUNTED", 1)
    for cost in ("_TO_PASS_A_POINT", "_TO_COUNT_A_QUERY"):
        monkeypatch.setattr(agreement, cost, 0)
    assert_frame_equal(ifscale.audit(table, **spec).rows.collect(), searched, check_exact=True)
    assert min(answered) > 0.01


@pytest.mark.parametrize("name", [*OPTIONS, "euclidean", "no width"])
def test_a_scan_for_a_few_rows_explains_them_as_the_index_does(name, monkeypatch):
    others = {"euclidean": {"similarity": name}, "no width": {"ranges": {"pay": [1, 1]}}}
    spec = {"decision": "d", "features": FEATURES} | (OPTIONS | others)[name]
    spec["features"] = [one for one in FEATURES if one not in spec.get("match", [])]
    table = coded_table(6_000)
    result, kept, among = ifscale.audit(table, **spec), [], narrowing.population_among
    monkeypatch.setattr("ifscale.runtime.tuning.LEAST_NARROWING", 1)
    monkeypatch.setattr(
        narrowing, "population_among", lambda *given: kept.append(len(given[2])) or among(*given)
    )
    rows = [3, *table.with_row_index().filter(pl.col("pay").is_null())["index"][:2], 5_999]
    scanned = [result.explain(row).cases for row in rows] + [result.explain(*rows).cases]
    assert len(kept) == 10
    assert min(kept[1::2]) < len(table) / 2
    monkeypatch.setattr("ifscale.runtime.tuning.LEAST_NARROWING", 10**9)
    assert [result.explain(row).cases for row in rows] + [result.explain(*rows).cases] == scanned
