"""Every row and every summary figure equals the exact brute-force reference."""

import datetime as dt
import random
from decimal import Decimal
from fractions import Fraction
from math import nan

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ifscale
from tests import naive

KEYS = {
    "rows": ("decision_column", "similarity", "k", "row"),
    "metrics": ("decision_column", "similarity", "k"),
    "robustness": ("decision_column", "a", "b", "k"),
    "groups": ("decision_column", "similarity", "k", "column", "value"),
    "classes": ("decision_column", "similarity", "k", "decision_class"),
}
HIDDEN_IN_SMALL_GROUPS = (
    "positive_rate",
    "consistency",
    "licc",
    "pcs",
    "bcc",
    "bcc_penalty",
    "licc_expected",
    "consistency_bounds",
    "licc_bounds",
)


def same(actual, expected):
    if isinstance(expected, list):
        return all(same(a, e) for a, e in zip(actual or [None, None], expected, strict=True))
    if isinstance(expected, Fraction) and actual is not None:
        return abs(actual - float(expected)) <= 1e-11 * max(1, abs(actual))
    return actual == expected


def assert_same_records(kind, actual, expected):
    def by_key(records):
        return {tuple(record[name] for name in KEYS[kind]): record for record in records}

    found, wanted = by_key(actual), by_key(expected)
    assert len(actual) == len(expected), kind
    assert found.keys() == wanted.keys(), kind
    for key, record in wanted.items():
        for name, value in record.items():
            got = found[key][name]
            assert same(got, value), f"{kind} {key}: {name} is {got}, not {value}"


def published_row(record):
    return {name: value for name, value in record.items() if name != "flag_chance"}


def published_group(record, min_group_size):
    record = dict(record)
    if record.pop("rows") >= min_group_size:
        return record
    return {name: record[name] for name in KEYS["groups"]} | {
        name: [None, None] if name.endswith("_bounds") else None for name in HIDDEN_IN_SMALL_GROUPS
    }


def row_records(result):
    """The per-row output, with group values as text and no counts for unscored rows."""
    rows = result.rows.with_columns(
        pl.col("^group_.*$").cast(pl.String),
        pl.when(pl.col("neighbours") > 0).then(pl.col("tied", "flagged")),
    )
    return rows.collect().to_dicts()


def assert_matches(result, expected, min_group_size=10):
    assert_same_records("rows", row_records(result), [published_row(r) for r in expected.rows])
    assert result.summary["rows"] == len({record["row"] for record in expected.rows})
    summaries = {
        "metrics": expected.metrics,
        "robustness": expected.robustness,
        "groups": [published_group(record, min_group_size) for record in expected.groups],
    }
    for kind, records in summaries.items():
        assert_same_records(kind, result.summary[kind], records)
        assert_same_records(kind, getattr(result, kind).to_dicts(), records)


# So few values to a column that ties and duplicates are the rule.
GRADES = ["low", "fair", "good", "top"]
POOLS = {
    "text": (pl.String, ["a", "b", "c", "", None]),
    "flag": (pl.Boolean, [False, True, None]),
    "grade": (pl.String, [*GRADES, None]),
    "enum": (pl.Enum(["z", "y", "unused", "x"]), ["x", "y", "z", None]),
    "whole": (pl.Int64, [0, 1, 2, 3, 4, 10, -5, None]),
    "byte": (pl.Int8, [-128, 0, 1, 127, None]),
    "tenths": (pl.Float64, [0.0, 0.1, 0.2, 0.3, 0.4, 1.0, -0.0, nan, None]),
    "single": (pl.Float32, [0.5, 1.5, 2.5, 4.0, nan, None]),
    "offset": (pl.Int64, [2**60 + step for step in (0, 1, 2, 9)] + [None]),
    "price": (pl.Decimal(9, 2), [Decimal(v) for v in ("1.25", "1.50", "1.75", "8.25")] + [None]),
    "day": (pl.Date, [dt.date(2024, 2, 27) + dt.timedelta(n) for n in (0, 2, 4, 30)] + [None]),
    "wait": (pl.Duration("us"), [dt.timedelta(hours=n) for n in (-1, 0, 1, 5)] + [None]),
}
PLAIN_NUMBERS = ("whole", "byte", "tenths", "single", "price")
CURVES = [
    [[0, 0], [1, 3], [4, 4]],
    [[-200, 5], [0.25, 1], [1.5, 2], [3, -1]],
    [[1, 7], [1.5, 7]],
]
SCALES = {
    **{name: ["log", "rank", *CURVES] for name in PLAIN_NUMBERS},
    "text": [{"a": 0, "b": 0.1, "c": 2, "": 0.1, "unused": 9}],
    "flag": [{False: 1, True: -1}],
    "enum": [{"x": 1, "y": 2, "z": 4}],
    "offset": ["rank", [[2**60, 0], [2**60 + 2, 5], [2**60 + 20, 6]]],
    "day": ["rank", [[dt.date(2024, 2, 28), 0], [dt.date(2024, 3, 3), 1]]],
    "wait": ["rank", "log"],
}
TOLERANCES = {
    **{name: [0, 0.1, 0.25, 1, 3, "0%", "25%", "50%", "90%"] for name in PLAIN_NUMBERS},
    "offset": [0, 1, 7, "1%"],
    "day": [0, 2, 26],
    "wait": [dt.timedelta(hours=1), 7200, "80%"],
}
# A type, a positive and a negative value, and the options needed to read them.
DECISION_STYLES = [
    (pl.Boolean, True, False, {}),
    (pl.Int8, 1, 0, {}),
    (pl.Int64, 1, -1, {}),
    (pl.String, "Yes", "no", {}),
    (pl.String, "grant", "refuse", {"positive": "grant"}),
    (pl.Float64, 0.5, 0.25, {"threshold": 0.5}),
]


def subsets(values, **sizes):
    return st.lists(st.sampled_from(list(values)), unique=True, **sizes)


def column_of(draw, values, rows):
    return draw(st.lists(st.sampled_from(values), min_size=rows, max_size=rows))


@st.composite
def similarity_options(draw, features):
    options = {"categorical": [], "bins": {}, "ranges": {}, "ordered": {}, "weights": {}}
    options |= {"scale": {}, "tolerance": {}}
    for name in features:
        treatment = draw(st.sampled_from(["plain", "plain", "bins", "ranges", "categorical"]))
        if name == "grade" and treatment != "plain":
            options["ordered"][name] = GRADES
        elif treatment == "categorical":
            options["categorical"].append(name)
        elif treatment == "bins" and name in PLAIN_NUMBERS:
            options["bins"][name] = sorted(draw(subsets([0, 0.25, 1, 1.5, 4], min_size=1)))
        elif treatment == "ranges" and name in PLAIN_NUMBERS:
            options["ranges"][name] = draw(st.sampled_from([[0, 1], [0, 3], [1, 1.5], [-50, 50]]))
        scales = ["rank"] if name in options["ordered"] else SCALES.get(name)
        if scales and treatment in ("plain", "ranges") and draw(st.booleans()):
            options["scale"][name] = draw(st.sampled_from(scales))
        tolerances = [0, 1] if name in options["ordered"] else TOLERANCES.get(name)
        if tolerances and draw(st.sampled_from([False, False, True])):
            options["tolerance"][name] = draw(st.sampled_from(tolerances))
        if weight := draw(st.sampled_from([None, None, None, 0.001, 0.1, 0.5, 2, 3, 1000])):
            options["weights"][name] = weight
    options = {key: value for key, value in options.items() if value}
    if draw(st.sampled_from([False, False, True])):
        options["max_distance"] = draw(st.sampled_from([1, 0, 0.3, 0.5, 2]))
    return options


@st.composite
def similarity_settings(draw, features):
    """Either distances that share top-level options, or named similarities with their own."""
    if draw(st.booleans()):
        distances = draw(subsets(["gower", "hamming", "euclidean"], min_size=1))
        return {"similarity": distances} | draw(similarity_options(features))
    declared = {}
    for name in draw(subsets(["plain", "policy", "coarse"], min_size=1)):
        own = {"distance": draw(st.sampled_from(["gower", "euclidean", "hamming"]))}
        if draw(st.booleans()):
            own["features"] = draw(subsets(features, min_size=1))
        declared[name] = own | draw(similarity_options(own.get("features", features)))
    return {"similarity": declared}


@st.composite
def audits(draw):
    """A table and the keywords to audit it with."""
    rows = draw(st.integers(4, 45))
    features = draw(subsets(POOLS, min_size=1, max_size=4))
    columns = []
    for name in features:
        dtype, pool = POOLS[name]
        values = pool if draw(st.booleans()) else draw(subsets(pool, min_size=1, max_size=3))
        columns.append(pl.Series(name, column_of(draw, values, rows), dtype))
    spec = draw(similarity_settings(features))
    if "text" in features:  # "" is a value to the reference
        spec["missing"] = {"text": []}

    spec["decision"] = draw(subsets(["model", "rule"], min_size=1))
    undecided = draw(st.sampled_from([[], [], [None]]))
    for name in spec["decision"]:
        dtype, positive, negative, rule = draw(st.sampled_from(DECISION_STYLES))
        values = column_of(draw, [positive, negative] * 3 + undecided, rows - 2)
        columns.append(pl.Series(name, [*values, positive, negative], dtype))
        if len(spec["decision"]) == 1:
            spec |= rule
        elif rule:
            spec.setdefault("decisions", {})[name] = rule
    if undecided:
        spec["drop_undecided"] = True

    for role, names in [("match", ["product", "month"]), ("groups", ["sex", "band"])]:
        if chosen := draw(subsets(names)):
            spec[role] = chosen
        for name in chosen:
            dtype, pool = (pl.String, ["F", "M"]) if name == names[0] else (pl.Int32, [1, 2])
            columns.append(pl.Series(name, column_of(draw, [*pool, None], rows), dtype))
    if draw(st.booleans()):
        spec["id"] = "person"
        columns.append(pl.Series("person", [f"p{rows - row}" for row in range(rows)]))
    if draw(st.booleans()):
        spec["person"] = "applicant"
        people = [None, *range(draw(st.sampled_from([1, 3, 20])))]
        columns.append(pl.Series("applicant", column_of(draw, people, rows), pl.Int64))
    if draw(st.booleans()):
        columns.append(pl.Series("note", range(rows)))
        spec |= draw(st.sampled_from([{"exclude": ["note"]}, {"features": features}]))

    table = pl.DataFrame(columns)
    largest_k = 12 if "match" in spec else min(12, table.drop_nulls(spec["decision"]).height - 1)
    return table, spec | {
        "k": sorted(draw(subsets(range(1, largest_k + 1), min_size=1, max_size=3))),
        "ties": draw(st.sampled_from(["share", "first"])),
        "delta": draw(st.sampled_from([0.5, 0.5, 0.2, 1 / 3, 0.6, 0.0, 1.0])),
        "penalty": draw(st.sampled_from([-1, -0.25, 0])),
        "min_group_size": draw(st.sampled_from([1, 1, 5])),
    }


@settings(max_examples=120)
@given(audits())
def test_small_tables_under_any_options(case):
    table, spec = case
    assert_matches(ifscale.audit(table, **spec), naive.audit(table, **spec), spec["min_group_size"])


def seeded_table(rows):
    """Mostly distinct rows, to fill several levels of a tree, with some repeated many times."""
    rng = random.Random(rows)

    def sometimes_missing(value):
        return None if rng.random() < 0.07 else value

    def person():
        return {
            "age": sometimes_missing(rng.randint(18, 45)),
            "ratio": sometimes_missing(rng.randint(0, 10) / 10),
            "grade": sometimes_missing(rng.choice(GRADES)),
            "region": sometimes_missing(f"r{int(rng.expovariate(0.4))}"),
        }

    common = [person() for _ in range(6)]
    return pl.DataFrame(
        (rng.choice(common) if rng.random() < 0.2 else person())
        | {
            "product": "rare" if rng.random() < 0.01 else rng.choice(["card", "loan", None]),
            "sex": sometimes_missing(rng.choice("FM")),
            "who": sometimes_missing(f"p{rng.randrange(rows // 4) * (rng.random() < 0.8)}"),
            "model": rng.random() < 0.6,
            "rule": sometimes_missing(rng.random() < 0.3),
        }
        for _ in range(rows)
    )


SEEDED_CASES = {
    "gower": (260, {"k": [1, 5, 40]}),
    "hamming, first": (260, {"similarity": "hamming", "ties": "first", "k": [3, 10]}),
    "both distances with shared options, first": (
        180,
        {
            "similarity": ["hamming", "gower"],
            "ties": "first",
            "ranges": {"age": [20, 26]},
            "ordered": {"grade": GRADES},
            "weights": {"region": 0.1, "ratio": 3},
        },
    ),
    "a person and tolerances": (
        260,
        {"person": "who", "tolerance": {"age": 3, "ratio": "25%"}, "k": [1, 6]},
    ),
    "a person among large ties, first": (
        400,
        {"person": "who", "features": ["grade", "product"], "ties": "first", "k": [2, 40]},
    ),
    "a tolerance on no feature, among large ties": (
        400,
        {"features": ["grade"], "tolerance": {"age": 12}, "person": "who", "k": 3},
    ),
    "euclidean on scales, first": (
        220,
        {
            "similarity": "euclidean",
            "ties": "first",
            "scale": {"age": "rank", "ratio": CURVES[1]},
            "weights": {"region": 0.1, "ratio": 3},
        },
    ),
    "matched, within a distance, two decisions": (
        300,
        {
            "decision": ["model", "rule"],
            "drop_undecided": True,
            "match": ["product"],
            "max_distance": 1.2,
            "k": [2, 8],
            "similarity": {
                "plain": {},
                "banded": {"bins": {"age": [25, 35]}, "max_distance": 0.5},
            },
        },
    ),
}


@pytest.mark.parametrize("name", SEEDED_CASES)
def test_tables_that_fill_a_tree_whole_and_in_chunks(name, shrink_chunks):
    rows, options = SEEDED_CASES[name]
    table = seeded_table(rows)
    features = ["age", "ratio", "grade", "region"]
    spec = {"decision": "model", "features": features, "groups": ["sex"]} | options
    expected = naive.audit(table, **spec)

    assert_matches(ifscale.audit(table, **spec), expected)
    shrink_chunks()
    assert_matches(ifscale.audit(table, **spec), expected)
