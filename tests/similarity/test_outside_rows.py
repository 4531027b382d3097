"""Rows from another table, sought in a population, against the naive reference."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ifscale import DataError
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.outcomes.base import score_rows
from ifscale.outcomes.binary import BinaryOutcome
from ifscale.pipeline.score import Decisions
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.sources.frames import PolarsSource
from ifscale.spec.model import Similarity
from ifscale.table.table import read_table
from tests import naive

DAY = dt.date(2024, 1, 1)
# The type, what the population may hold, and what only outsiders may.
COLUMNS = {
    "job": (pl.String, ["cook", "clerk", *"abcdef", None], ["diver", "Cook"]),
    "even": (pl.Int64, [10, 12, 16, 40, None], [-5, 11, 41, 10**12]),
    "ratio": (pl.Float64, [0.0, 0.25, 0.5, 1.5, None], [-3.0, 0.375, 1e308, -1e308]),
    "tiny": (pl.Float64, [2.0**-700, 2.0**-699], [0.0, 3 * 2.0**-701, 1e300]),
    "huge": (pl.Int64, [2**60, 2**60 + 1, 2**60 + 4], [2**60 + 2, 2**60 - 1, -(2**63)]),
    "apart": (pl.Int64, [0, 2, 2**60, 2**60 + 1], [1, 5, 2**59, 2**60 - 2, 2**61, -1]),
    "day": (pl.Date, [DAY, DAY.replace(day=9), None], [DAY.replace(day=5), DAY.replace(year=1)]),
    "fixed": (pl.Int64, [7], [8, None]),
    "empty": (pl.Float64, [None], [1.0]),
    "band": (pl.Int64, [30, 45, 70], [5, 25, 99, None]),
    "grade": (pl.String, ["mid", "high"], ["low", None]),
}
TREATMENTS = {
    "bins": {"band": (25, 40, 60, 90)},
    "ordered": {"grade": ("low", "mid", "high")},
    "ranges": {"apart": (0, 4)},
    "weights": {"job": 0.5, "ratio": 2},
}
SCALES = {
    "even": "rank",
    "ratio": "log",
    "day": ((DAY, 0), (DAY.replace(day=7), 3)),
    "huge": "rank",
}
TOLERANCES = {"even": 2, "ratio": "50%", "apart": 1, "fixed": 0, "day": 4, "grade": 1}


def found_scores(known, outsiders, similarity, match, k, ties, person=None):
    with Workers() as workers:
        ours, theirs = (
            read_table(PolarsSource(one).scan(one.columns), workers, Silence())
            for one in (known, outsiders)
        )
        space = pickle.loads(pickle.dumps(Space.fit(ours, similarity, match, workers, person)))
        encoder = space.encoder(ours)
        index = build_index(encoder.measure, encoder.pack(workers), workers)
        queries = Queries.outside(index.tree.layout, space.encoder(theirs).pack(workers), workers)
    summands = known["y"].to_numpy().astype(np.uint8)[:, None]
    found = Population.of(encoder.measure, index, summands, ties).answer(queries, Gather((k,)))
    decided = Decisions([BinaryOutcome(outsiders["y"].to_numpy())], summands)
    return score_rows(found, 0, k, np.arange(len(outsiders)), decided, 0, 0.5)


def naive_scores(known, outsiders, similarity, match, k, ties, person):
    both = pl.concat([known, outsiders])
    options = {key: getattr(similarity, key) for key in ("distance", *naive.SIMILARITY_KEYS)}
    joint = naive.Similarity(both, match=match, person=person, fitted=len(known), **options)
    for row in range(len(known), len(both)):
        candidates = [one for one in joint.candidates(row) if one[1] < len(known)]
        yield naive.score_row(row, naive.neighbourhood(candidates, k), both["y"], ties=ties)


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def table(rows, is_outside):
        columns = {"shop": (pl.String, ["n", "s", None], ["e"])} | {n: COLUMNS[n] for n in names}
        columns["who"] = (pl.Int64, [1, 2, 3, None], [4])
        series = []
        for name, (dtype, usual, foreign) in columns.items():
            values = usual + foreign * is_outside
            series.append(
                pl.Series(name, [values[i] for i in rng.integers(len(values), size=rows)], dtype)
            )
        return pl.DataFrame(series).with_columns(y=rng.random(rows) < 0.5)

    similarity = Similarity(
        "test",
        draw(st.sampled_from(["gower", "euclidean", "hamming"])),
        tuple(names),
        max_distance=draw(st.sampled_from([None, None, 0.5, 1.0])),
        scale={name: SCALES[name] for name in names if name in SCALES and draw(st.booleans())},
        tolerance={n: TOLERANCES[n] for n in names if n in TOLERANCES and draw(st.booleans())},
        **TREATMENTS,
    )
    return table(draw(st.sampled_from([1, 3, 8, 20, 90])), False), table(12, True), similarity


@settings(max_examples=200)
@given(
    tables(),
    st.sampled_from([(), ("shop",)]),
    st.integers(1, 6),
    st.sampled_from(["share", "first"]),
    st.sampled_from([None, "who"]),
)
def test_outsiders_get_the_neighbours_of_the_naive_reference(drawn, match, k, ties, person):
    found = found_scores(*drawn, match, k, ties, person)
    for row, expected in enumerate(naive_scores(*drawn, match, k, ties, person)):
        assert found.neighbours[row] == expected["neighbours"]
        if expected["neighbours"]:
            keys = ("consistency", "consistency_min", "consistency_max", "kth_distance", "tied")
            ours = (found.consistency, found.lowest, found.highest, found.radius, found.tied)
            assert [one[row] for one in ours] == pytest.approx(
                [float(expected[key]) for key in keys], abs=1e-12
            )


def nearest(known, outsiders):
    frames = (pl.DataFrame({"x": one, "y": [True] * len(one)}) for one in (known, outsiders))
    return found_scores(
        *frames, Similarity("test", features=("x",)), (), 1, "share"
    ).radius.tolist()


def test_a_value_seen_once_finds_its_twin_among_hundreds():
    assert nearest([f"v{i}" for i in range(600)], ["v0", "v599", "v600", None]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("known", "outsiders"),
    [
        ([10, 20], [12.5]),
        ([10.0, 20.0], [Decimal("12.50")]),
        ([Decimal("1.0"), Decimal("2.0")], [Decimal("1.250")]),
        ([DAY, DAY.replace(day=3)], [dt.datetime(2024, 1, 1, 12)]),
    ],
)
def test_another_type_of_the_same_kind_is_converted(known, outsiders):
    assert nearest(known, outsiders) == pytest.approx([0.25])


@pytest.mark.parametrize(
    ("known", "outsiders"), [([1, 2], ["1"]), (["1", "2"], [1]), ([1, 2], [DAY])]
)
def test_another_kind_is_refused(known, outsiders):
    with pytest.raises(DataError, match="'x' holds"):
        nearest(known, outsiders)
