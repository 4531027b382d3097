import numpy as np
import polars as pl
import pytest


@pytest.fixture
def people():
    """A small table of duplicates, ties, missing values and values that occur only once."""
    rng, rows = np.random.default_rng(3), 90

    def draw(*values):
        return [values[place] for place in rng.integers(len(values), size=rows)]

    table = pl.DataFrame(
        {
            "id": rng.permutation(rows) + 1000,
            "age": draw(20, 21, 23, 30, 47, None),
            "job": draw("cook", "clerk", "nurse"),
            "shop": draw("north", "south", None),
            "group": draw("A", "A", "B", None),
            "approved": draw(True, False),
        }
    )
    table[4, "job"], table[9, "job"], table[11, "shop"] = "diver", "judge", "east"
    table[20, "group"] = "C"
    return table


@pytest.fixture(params=["share", "first"])
def ties(request):
    return request.param


@pytest.fixture(
    params=[{}, {"match": ["shop"]}, {"max_distance": 0.2}, {"similarity": "hamming"}],
    ids=["plain", "match", "max_distance", "hamming"],
)
def limits(request):
    return request.param
