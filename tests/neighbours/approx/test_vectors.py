import numpy as np
import polars as pl
import pytest

from ifscale.neighbours.approx.vectors import order_links, to_vectors
from ifscale.neighbours.distances import measure_candidates
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.dispatch import open_source
from ifscale.spec.load import load_settings

ROWS = 900


@pytest.fixture(scope="module")
def packed():
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=ROWS) for i in range(40)}
    columns |= {f"c{i}": rng.integers(4, size=ROWS).astype(str) for i in range(35)}
    columns["gaps"] = np.where(rng.random(ROWS) < 0.3, np.nan, rng.random(ROWS))
    columns["rare"] = rng.zipf(2, ROWS).astype(str)
    columns["many"] = rng.integers(500, size=ROWS).astype(str)
    columns["approved"] = rng.integers(2, size=ROWS)
    settings = {"weights": {"x0": 3, "c0": 0.5, "gaps": 2}, "ranges": {"x1": [0, 0.5]}}
    spec, _ = load_settings(None, {"decision": "approved", **settings})
    with Workers() as workers:
        source = open_source(pl.DataFrame(columns), spec)
        session = prepare(WholeReader(source, workers, Silence()), spec)
        encoder = session.spaces[0].tight_encoder(session.table)
        return encoder.measure.layout, encoder.pack(workers)


def measured(packed, near):
    points = np.arange(ROWS, dtype=np.int32)
    links = (points[:, None] + np.arange(1, 21, dtype=np.int32)) % ROWS
    links[:, 7] = -1
    given, distances = links.copy(), np.empty(links.shape, np.float32)
    with Workers() as workers:
        vectors = to_vectors(*packed, near, workers)
    order_links(vectors, 0, ROWS, links, distances)
    assert (np.sort(links) == np.sort(given)).all()
    assert (distances[:, :-1] >= distances[:, 1:]).all()
    return vectors, distances, measure_candidates(*packed, points, links)


def test_numbers_stay_floats_where_neighbours_are_close(packed):
    _, distances, exact = measured(packed, near=1)
    np.testing.assert_allclose(distances, exact, rtol=1e-5)


def test_rounded_numbers_are_smaller_and_nearly_right(packed):
    vectors, distances, exact = measured(packed, near=25)
    assert vectors.nbytes < measured(packed, near=1)[0].nbytes
    np.testing.assert_allclose(distances, exact, atol=0.15)
