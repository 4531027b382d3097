"""Tables that strain a compact index, checked against brute force on a sample of rows."""

import numpy as np
import polars as pl
import pytest

import ifscale
from bench import workloads
from bench.brute_force import BruteForce, disagreements

pytestmark = pytest.mark.slow

BOTH_TIE_RULES = pytest.mark.parametrize("ties", ["share", "first"])
BOTH_DISTANCES = pytest.mark.parametrize("distance", ["gower", "hamming"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(columns, *, distance="gower", ties="share", sample=150, **options):
    """Audit the columns with random decisions, and return the rows once a sample is right."""
    table = pl.DataFrame(columns)
    features = [name for name in table.columns if name not in options.get("match", [])]
    rng = np.random.default_rng(1)
    table = table.with_columns(decision=rng.random(table.height) < 0.6)

    literal = {"features": features, "person": "", "missing": {name: [] for name in features}}
    result = ifscale.audit(
        table, decision="decision", similarity=distance, ties=ties, **literal, **options
    )
    rows = result.rows.collect()
    reference = BruteForce(table, features, distance=distance, **options)
    sampled = rng.choice(table.height, sample, replace=False)
    expected = reference.score(sampled, table["decision"].to_numpy(), k=5, ties=ties)
    assert rows.height == table.height
    assert disagreements(rows, expected).to_dicts() == []
    return rows


def labels(codes):
    return "v" + digits(codes)


def digits(numbers):
    return pl.Series(numbers).cast(pl.String)


def test_a_category_with_a_million_values(rng):
    rows = 1_050_000
    customer = labels(rng.permutation(rows) % 1_000_000)
    check({"customer": customer, "x": rng.random(rows), "y": rng.random(rows)}, sample=60)


@BOTH_TIE_RULES
def test_a_category_whose_every_value_occurs_twice_beside_small_ones(rng, ties):
    # More values than 16 bits can tell apart, and nearly every row in a tie of thousands.
    rows = 200_000
    small = {f"c{levels}": labels(rng.integers(levels, size=rows)) for levels in (2, 3, 5)}
    check({"household": labels(rng.permutation(rows) // 2)} | small, ties=ties)


@BOTH_DISTANCES
def test_five_hundred_columns(rng, distance):
    rows = 700
    numbers = {f"x{j}": rng.normal(size=rows).round(1) for j in range(300)}
    categories = {f"c{j}": labels(rng.integers(2 + j % 7, size=rows)) for j in range(200)}
    check(numbers | categories, distance=distance, sample=60)


@BOTH_DISTANCES
@pytest.mark.parametrize("heaviest", ["numbers", "categories"])
def test_weights_from_a_thousandth_to_a_thousand(rng, distance, heaviest):
    rows = 8000
    numbers = {f"x{j}": rng.integers(40, size=rows) for j in range(3)}
    categories = {f"c{j}": labels(rng.integers(6, size=rows)) for j in range(4)}
    columns = categories | numbers if heaviest == "numbers" else numbers | categories
    weights = dict(zip(columns, [0.001, 0.01, 0.1, 1, 10, 100, 1000], strict=True))
    check(columns, distance=distance, weights=weights)


def test_a_light_column_settles_what_a_heavy_one_leaves_tied(rng):
    rows = 8000
    columns = {"heavy": labels(rng.integers(3, size=rows)), "light": rng.random(rows)}
    check(columns, weights={"heavy": 1000, "light": 0.001})


def test_heavy_tails(rng):
    rows = 10_000
    check(
        {
            "wealth": rng.pareto(0.7, rows),
            "swing": rng.standard_cauchy(rows),
            "claims": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(5, 4, rows)),
        }
    )


def test_distances_so_small_that_the_tolerance_makes_the_ties(rng):
    rows = check({"x": np.append(rng.random(3000), 1e10)})
    assert rows["tied"].median() > 20


def test_a_third_of_all_values_missing(rng):
    rows = 8000
    columns = {f"x{j}": pl.Series(rng.normal(size=rows).round(1)) for j in range(4)}
    columns |= {f"c{j}": labels(rng.integers(5, size=rows)) for j in range(2)}
    check({name: c.set(pl.Series(rng.random(rows) < 1 / 3), None) for name, c in columns.items()})


@BOTH_TIE_RULES
def test_fixed_ranges_far_narrower_than_the_data(rng, ties):
    # Clusters lie up to a billion ranges from zero, yet steps of a seventh must still tie.
    rows = 6000
    clustered = rng.integers(-40, 40, rows) * 123_456_789 + rng.integers(12, size=rows)
    columns = {"clustered": clustered, "spread": rng.normal(0, 50, rows).round()}
    check(columns, ties=ties, ranges={"clustered": [0, 7], "spread": [0, 3]})


def test_a_fixed_range_far_wider_than_the_data(rng):
    columns = {"x": rng.integers(100, size=5000), "y": rng.integers(100, size=5000)}
    check(columns, ranges={"x": [0, 10**7], "y": [-(10**6), 10**6]})


@BOTH_TIE_RULES
def test_more_match_blocks_than_sixteen_bits_can_number(rng, ties):
    rows = 300_000
    columns = {
        "branch": labels(rng.integers(300, size=rows)),
        "day": rng.integers(300, size=rows),
        "x": rng.integers(10, size=rows),
    }
    assert pl.DataFrame(columns).n_unique(["branch", "day"]) > 2**16
    scored = check(columns, ties=ties, match=["branch", "day"])
    assert set(scored["neighbours"]) == {0, 1, 2, 3, 4, 5}


@BOTH_TIE_RULES
def test_huge_ties_among_distinct_rows_under_hamming(rng, ties):
    rows = 150_000
    columns = {"amount": rng.random(rows), "kind": labels(rng.integers(2, size=rows))}
    scored = check(columns, distance="hamming", ties=ties)
    assert scored["tied"].min() > 2**16


@BOTH_TIE_RULES
def test_huge_ties_among_duplicates_under_hamming(rng, ties):
    rows = 150_000
    columns = {f"x{j}": rng.geometric(0.9, rows) for j in range(5)}
    scored = check(columns, distance="hamming", ties=ties)
    assert scored["tied"].max() > 2**16


NANOSECONDS_TO_2025 = 1_735_689_600 * 10**9
FROM_STEPS = {
    "date": lambda steps: (steps - 100).cast(pl.Date),
    "nanoseconds": lambda steps: (steps + NANOSECONDS_TO_2025).cast(pl.Datetime("ns")),
    "zoned": lambda steps: (steps * 3_600_000).cast(pl.Datetime("ms", "Europe/London")),
    "duration": lambda steps: (steps - 2**61).cast(pl.Duration("ns")),
    "cents": lambda steps: ("0." + digits(steps % 100).str.zfill(2)).cast(pl.Decimal(9, 2)),
    "long decimal": lambda steps: (f"{10**25}." + digits(steps + 100)).cast(pl.Decimal(38, 3)),
    "above 2^60": lambda steps: steps + 2**60,
    "lowest int64": lambda steps: steps + -(2**63),
    "highest uint64": lambda steps: steps.cast(pl.UInt64) + (2**64 - 300),
    "all of int64": lambda steps: (steps - 150) * (2**63 // 151),
}


@BOTH_DISTANCES
@pytest.mark.parametrize("kind", FROM_STEPS)
def test_times_decimals_and_huge_integers_lose_nothing(rng, kind, distance):
    rows = 1500
    steps = pl.Series(rng.integers(300, size=rows)).scatter(range(0, rows, 50), None)
    columns = {"value": FROM_STEPS[kind](steps), "kind": labels(rng.integers(3, size=rows))}
    check(columns, distance=distance)


def test_many_numbers_that_the_tree_never_cuts():
    table = pl.DataFrame(next(workloads.blocks("wide", 6000))).drop("id", "group", "score")
    rows = ifscale.audit(table, decision="decision").rows.collect()
    brute = BruteForce(table, table.columns[:-1])
    expected = brute.score(range(0, 6000, 20), table["decision"].to_numpy() == 1, k=5)
    assert disagreements(rows, expected).is_empty()


@pytest.mark.parametrize("stray", [0, 1, 32])
@pytest.mark.parametrize("ranges", [{}, {"round": [5, 5]}, {"round": [0, 1000]}])
def test_round_numbers_keep_a_rare_finer_one(rng, shrink_chunks, stray, ranges):
    shrink_chunks()
    amounts = pl.Series(rng.integers(-40, 87, 3000) * 64 + 3).scatter([5, 900, 901], None)
    amounts[2999] += stray
    check({"round": amounts, "kind": rng.integers(30, size=3000)}, sample=3000, ranges=ranges)
