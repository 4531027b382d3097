"""The branches, officers or groups that have more leads than their cases explain.

Clear cases seldom become leads, so a value's leads are set against those of equally clear cases
elsewhere. Rows are sorted into strata by the model's verdict alone, never by their own decision.
"""

import math
from collections.abc import Iterator

import numpy as np

from ifscale.runtime.arrays import Array, Bytes, Doubles
from ifscale.spec.model import Spec
from ifscale.summary.types import Concentration
from ifscale.table.columns import Column
from ifscale.table.literals import as_text
from ifscale.table.people import People

_SIGNIFICANCE = 0.05
_STEP, _STEPS = 1.5, 20  # each stratum's doubt is this factor below the last one's
_STRATA = 2 * _STEPS + 1  # by the decision that the model expects, too
# No model is right everywhere, and in a large table its slightest lean would be significant.
_TOLERATED_ODDS = 1.25


def find_concentrations(spec: Spec, people: People) -> list[Concentration]:
    columns = [people.table.columns[n] for n in dict.fromkeys([*spec.carry, *spec.group_columns])]
    tried = sum(int(np.sum(one.levels.counts >= spec.min_group_size)) for one in columns)
    tried *= len(spec.decisions)
    ranked: list[tuple[float, float, Concentration]] = []
    for decision, outcomes, expected in zip(
        spec.decisions, people.outcomes, people.expected, strict=True
    ):
        spans = people.table.spans if columns else []
        parts = [slice(span.start, span.stop) for span in spans]
        kinds = [_kinds(expected[part], outcomes.positive[part], spec.lead_below) for part in parts]
        for column in columns:
            for level, leads, due, chance in _tested(column, kinds):
                rows = int(column.levels.counts[level])
                if rows >= spec.min_group_size and chance * tried <= _SIGNIFICANCE:
                    record = Concentration(
                        decision_column=decision.column,
                        column=column.name,
                        value=as_text(column.levels.values.slice(level, 1)).item(),
                        rows=rows,
                        leads=leads,
                        expected_leads=due,
                        p_value=chance * tried,
                    )
                    # The second key ranks those whose p-value is too small for a float.
                    ranked.append((chance, -leads * math.log(leads / max(due, 0.5)), record))
    return [record for *_, record in sorted(ranked, key=lambda one: one[:2])]


def _kinds(expected: Doubles, positive: Array, below: float) -> Bytes:
    """Twice each row's stratum, plus 1 for a lead. The last is of cases too doubtful to be one."""
    doubt, is_lead = np.minimum(expected, 1 - expected), expected < below
    steps = np.clip(np.log(below / doubt) / math.log(_STEP), 0, _STEPS - 1).astype(np.uint8)
    strata = np.where(doubt < below, 2 * steps + (positive ^ is_lead), _STRATA - 1)
    return np.asarray(2 * strata + is_lead, np.uint8)


def _tested(column: Column, kinds: list[Bytes]) -> Iterator[tuple[int, int, float, float]]:
    """Each value that has leads: its level, its leads, those due, and the chance of so many."""
    from scipy.special import bdtrc

    size = len(column.levels.counts)
    level_of = column.levels.translator(np.arange(size))
    of_leads = np.concatenate([level_of(chunk)[own % 2 == 1] for chunk, own in enumerate(kinds)])
    with_leads = np.flatnonzero(np.bincount(of_leads) > 1)
    starts = np.full(size, len(with_leads))  # the other values are counted together
    starts[with_leads] = np.arange(len(with_leads))
    start_of = column.levels.translator(starts * 2 * _STRATA)
    counts = np.zeros((len(with_leads) + 1, _STRATA, 2), np.int64)
    for chunk, own in enumerate(kinds):
        counts += np.bincount(start_of(chunk) + own, minlength=counts.size).reshape(counts.shape)
    cases, leads = counts.sum(axis=2), counts[:, :, 1]
    all_cases, all_leads = cases.sum(axis=0), leads.sum(axis=0)
    cases, leads = cases[:-1], leads[:-1]
    others = all_cases - cases
    # Where no such case exists elsewhere, nothing can be said against the value.
    due: Doubles = np.where(others, cases * (all_leads - leads) / np.maximum(others, 1), leads)
    # If the value does not matter, a stratum's leads fall on it as its cases do. The tail of one
    # binomial with their mean share bounds the tail of the sum over the strata.
    shares = _TOLERATED_ODDS * cases / np.maximum(_TOLERATED_ODDS * cases + others, 1)
    trials, found = (cases > 0) @ all_leads, leads.sum(axis=1)
    chances = bdtrc(found - 1, trials, np.minimum(shares @ all_leads / trials, 1))
    yield from zip(
        *(one.tolist() for one in (with_leads, found, due.sum(axis=1), chances)), strict=True
    )
