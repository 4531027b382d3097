import numpy as np
import pytest

from ifscale.metrics.changes import Changes
from ifscale.metrics.scores import Scores
from ifscale.metrics.totals import Totals
from ifscale.outcomes.binary import BinaryOutcome
from ifscale.table.groups import Members

FIRST, SECOND = [0.67, 0.59, 0.65, 0.81, 0.48], [0.96, 0.89, 0.45, 0.42, 0.48]


def totals(values):
    c, counts = np.array(values, float), np.full(len(values), 5, np.int32)
    scores = Scores(c, c, c, (c < 0.5).astype(float), c, counts, counts, np.empty((len(c), 0)))
    tallied = BinaryOutcome(np.ones(len(c), bool)).tallied(scores, np.arange(len(c)), c, c[:0])
    return Totals.of(scores, tallied, 5, 0.5, [Members.everyone(len(c))])


@pytest.mark.parametrize(
    ("values", "table_9"), [(FIRST, (0.64, 0.8, 0.544, 0.344)), (SECOND, (0.64, 0.4, 0.37, -0.23))]
)
def test_the_papers_example(values, table_9):
    metrics = totals(values).finish(penalty=-1)
    found = [metrics[name] for name in ("consistency", "pcs", "bcc", "bcc_penalty")]
    assert found == pytest.approx(table_9, abs=1e-12)


def test_changes_in_the_papers_example():
    changes = Changes.of(np.array(FIRST), np.array(SECOND), 0.5).finish()
    found = [changes[name] for name in ("sric", "prop_change", "max_change")]
    assert found == pytest.approx([0.4, 0.8, 0.39])


def test_merging_in_any_order_changes_no_digit():
    values = np.random.default_rng(0).random(1000)
    merged = totals(values[700:]).merge(totals(values[:13])).merge(totals(values[13:700][::-1]))
    assert merged.finish(-1) == totals(values).finish(-1)
