from typing import get_args, get_type_hints

import pytest

import ifscale
from ifscale.catalogue import METRICS, Metric, Need, Use, shown_in
from ifscale.summary.types import Summary

NEED = Need(lambda keys: keys["ties"] == "first", "needs the earliest rows. Give --ties first.")


def fields(section):
    return get_type_hints(*get_args(get_type_hints(Summary)[section]))


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_each_metric_is_a_field_of_its_section(metric):
    assert (metric.key or metric.name) in fields(metric.section)
    if metric.section == "metrics":
        assert (metric.name in fields("groups")) == metric.by_group
    assert bool(metric.caption) == (Use.HISTORY in metric.uses)


def test_a_metric_that_needs_a_setting_is_neither_gated_nor_shown_without_it(loans, monkeypatch):
    extra = Metric("extra", "Extra", "count", Use.GATE | Use.TERMINAL, needs=NEED)
    monkeypatch.setitem(METRICS, "extra", extra)
    with pytest.raises(ifscale.SpecError, match="'extra > 0' needs the earliest rows"):
        ifscale.audit(loans, decision="approved", fail_if="extra > 0")
    assert "extra" not in shown_in(Use.TERMINAL, [{"extra": None}, {}])
    assert "extra" in shown_in(Use.TERMINAL, [{"extra": None}, {"extra": 0}])
