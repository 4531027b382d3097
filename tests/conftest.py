from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The same examples on every run and machine. The first one may wait for the kernels to compile.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared_data():
    """The real tables, which are kept beside the checkout because of their licences."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the real tables are not in {folder}")
    return folder


@pytest.fixture
def shrink_chunks(monkeypatch):
    """A function that makes a small table span many chunks, subtrees and search tasks."""

    def shrink(chunk_rows=37, subtree_rows=70, search_points=45):
        monkeypatch.setattr("ifscale.runtime.tuning.CHUNK_ROWS", chunk_rows)
        monkeypatch.setattr("ifscale.runtime.tuning.SUBTREE_ROWS", subtree_rows)
        monkeypatch.setattr("ifscale.runtime.tuning.SEARCH_POINTS", search_points)

    return shrink
