"""Whom a review list is about, in which order, and among whom their comparators are sought."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from ifscale.outcomes.base import Outcome
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Silence
from ifscale.spec.scales import allowed_gap
from ifscale.summary.terms import members, unit_name
from ifscale.summary.types import Finding
from ifscale.table.bands import banded
from ifscale.table.groups import Grouping
from ifscale.table.literals import as_text
from ifscale.table.table import usual_sample

_LEAST_CHANCE = 0.001  # the light model cannot tell smaller ones apart
_FOR_SCALE = 200, 60_000  # the fewest and the most rows
_ROUNDING = 1e-9  # of an amount


@dataclass(frozen=True)
class Subjects:
    role: str
    decision: int
    rows: Longs  # in the list's order
    # Against a population, the audited rows are numbered on from its last.
    pool: Array  # for each of those: whether it may be a comparator
    pool_name: str  # to follow "Nobody"
    least_gaps: Doubles  # for each of the rows: a comparator's outcome is farther from theirs
    way: int = 0  # 1 if comparators got more, -1 if less, and 0 for either
    figures: Mapping[str, Doubles] = field(default_factory=dict)  # for each of the rows
    totals: pl.DataFrame | None = None  # of shortfalls

    def take(self, places: Longs | slice) -> Self:
        figures = {name: own[places] for name, own in self.figures.items()}
        return replace(
            self, rows=self.rows[places], least_gaps=self.least_gaps[places], figures=figures
        )


def of_leads(session: Session, decision: int, finding: Finding | None = None) -> Subjects:
    """All of them, or those of a concentration."""
    spec, people, reference = session.spec, session.people, session.reference
    expected, limit = people.expected[decision], spec.lead_limit(decision)
    is_listed = expected.leads(limit) & (_members(session, finding) if finding else True)
    rows = np.flatnonzero(is_listed)
    rows = rows[np.argsort(expected.chances[rows], kind="stable")]
    pool, name = ~reference.decided(session).expected[decision].leads(limit), "who is not a lead"
    if not reference.is_own:
        pool, name = np.r_[pool, np.zeros(people.rows, bool)], f"in the population {name}"
    elif people.references:
        grouping, group = people.references[0]
        pool &= grouping.holds(group)
        name = f"among {members(grouping.name, grouping.labels[group])} {name}"
    return Subjects("lead", decision, rows, pool, name, _alike(people.outcomes[decision], rows))


def of_rows(session: Session, decision: int, rows: Longs) -> Subjects:
    """Any people, beside whoever fared otherwise."""
    count, is_own = session.reference.rows(session.table), session.reference.is_own
    pool = np.arange(count if is_own else count + session.people.rows) < count
    name, least_gaps = (
        "else" if is_own else "in the population",
        _alike(session.people.outcomes[decision], rows),
    )
    return Subjects("person", decision, rows, pool, name, least_gaps)


def of_finding(
    session: Session, finding: Finding, elsewhere: Callable[[Finding, Longs], Doubles]
) -> Subjects:
    """Those who got the outcome that their group, unit or day gets too often."""
    decision = session.spec.decision_columns.index(finding["decision_column"])
    way = -1 if (finding["estimate"] or 0) > 0 else 1
    is_member, (pool, name) = _members(session, finding), _pool(session, finding)
    nobody = Subjects("person", decision, np.empty(0, np.int64), pool, name, np.empty(0), way)
    if session.spec.decisions[decision].type.is_numeric:
        return _of_amounts(session, nobody, is_member, lambda rows: elsewhere(finding, rows))

    def has_outcome(outcome: Outcome) -> Array:
        figures = {label: own for own, label in outcome.compared()}
        return figures[finding["decision_class"]].values

    got = stacked(session, lambda decided: has_outcome(decided[decision]))
    is_other = got if way > 0 else ~got
    rows = np.flatnonzero(is_member & ~is_other[-len(is_member) :])
    chances = elsewhere(finding, rows)
    chances = 1 - chances if way > 0 else chances
    order = np.argsort(chances, kind="stable")
    figures = {"expected_elsewhere": chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)}
    found = replace(nobody, rows=rows, least_gaps=np.zeros(len(rows)), figures=figures)
    return replace(found.take(order), pool=pool & is_other, way=0)


def stacked(session: Session, of_outcomes: Callable[[list[Outcome]], Array]) -> Array:
    """Of the population's rows, if there is one, and then of the audited rows."""
    own = of_outcomes(session.people.outcomes)
    if session.reference.is_own:
        return own
    return np.concatenate([of_outcomes(list(session.reference.decided(session).outcomes)), own])


def _alike(outcomes: Outcome, rows: Longs) -> Doubles:
    return np.full(len(rows), allowed_gap(outcomes.within, outcomes.values[rows]), float)


def _of_amounts(
    session: Session, nobody: Subjects, is_member: Array, elsewhere: Callable[[Longs], Doubles]
) -> Subjects:
    from ifscale.model.tails import fit_tails, spread_by_size  # it loads SciPy

    outcomes, way = session.people.outcomes[nobody.decision], nobody.way
    peers = np.flatnonzero(nobody.pool[-len(is_member) :])
    peers = peers if len(peers) >= _FOR_SCALE[0] else np.arange(len(is_member))
    is_peer = np.zeros(len(is_member), bool)
    is_peer[peers[usual_sample(len(peers), _FOR_SCALE[1])]] = True
    rows = np.flatnonzero(is_member | is_peer)
    fair, amounts, is_peer, is_member = (
        elsewhere(rows),
        outcomes.values[rows],
        is_peer[rows],
        is_member[rows],
    )
    rounding = _ROUNDING * (np.abs(amounts).mean() or 1)
    errors = np.abs(amounts - fair - np.median((amounts - fair)[is_peer])).clip(min=rounding)
    scores = (amounts - fair) / np.exp(spread_by_size(fair[is_peer], errors[is_peer]).at(fair))
    good_way = {"high": 1, "low": -1}.get(session.spec.decisions[nobody.decision].favourable or "")
    shortfalls, apart = (good_way or way) * (fair - amounts), way * (fair - amounts)
    is_listed, alike = is_member & (apart > rounding), _alike(outcomes, rows)
    figures = {
        "expected_elsewhere": np.exp(np.interp(scores, *fit_tails(scores[is_peer]))),
        "fair_amount": fair,
        "shortfall": shortfalls,
    }
    # Beyond `within` of a small shortfall, there may be only people who are not alike at all.
    least_gaps = np.where(apart > alike, alike, 0)
    totals = _totals(session, rows[is_member], shortfalls[is_member], is_listed[is_member])
    found = replace(nobody, rows=rows, least_gaps=least_gaps, figures=figures, totals=totals)
    places = np.flatnonzero(is_listed)
    return found.take(places[np.argsort(way * scores[places], kind="stable")])


def _totals(session: Session, rows: Longs, shortfalls: Doubles, is_listed: Array) -> pl.DataFrame:
    """For everybody whom the finding is about, and by each group and unit among them."""
    from ifscale.insights.comparisons.controls import unit_columns  # it loads SciPy

    parts: list[tuple[str | None, list[str | None], Array]] = [
        (None, [None], np.zeros(len(rows), int))
    ]
    for grouping in session.people.groupings:
        if grouping.shares is None:
            parts.append((grouping.name, grouping.labels, grouping.group_of_row[rows]))
    for name in unit_columns(session, Silence()):
        column = session.table.columns[name]
        parts.append((name, as_text(column.levels.values).to_list(), column.level_of_rows()[rows]))
    sums = {
        "people": None,
        "people_with_shortfall": is_listed,
        "shortfall": shortfalls * is_listed,
        "net_shortfall": shortfalls,
    }
    frames = (
        pl.DataFrame({key: np.bincount(cells, own, len(labels)) for key, own in sums.items()})
        .select(
            pl.lit(name, pl.String).alias("column"), pl.Series("value", labels, pl.String), pl.all()
        )
        .filter(pl.col("people") > 0)
        .sort(pl.col("shortfall").abs(), descending=True, maintain_order=True)
        for name, labels, cells in parts
    )
    return pl.concat(frames).cast({"people_with_shortfall": pl.Int64})


def _members(session: Session, finding: Finding) -> Array:
    name, people = finding["column"], session.people
    if name is None:
        return np.ones(people.rows, bool)
    if finding["kind"] != "unit" and (grouping := _grouping(session, name)):
        return grouping.holds(grouping.labels.index(finding["value"]))
    is_member = _in_unit(session, finding)
    if finding["group"]:
        grouping, group, _ = _within_unit(session, finding)
        is_member &= grouping.holds(group)
    return is_member


def _within_unit(session: Session, finding: Finding) -> tuple[Grouping, int, int]:
    """The group of a gap within a unit, and its reference."""
    return next(
        (grouping, group, reference)
        for grouping, reference in session.people.references
        for group in range(len(grouping.labels))
        if group != reference and grouping.label_of(group) == finding["group"]
    )


def _grouping(session: Session, name: str | None) -> Grouping | None:
    return next((own for own in session.people.groupings if own.name == name), None)


def _in_unit(session: Session, finding: Finding) -> Array:
    column = session.table.columns[str(finding["column"])]
    if finding["kind"] == "concentration" and column.name in session.spec.bands:
        column = banded(column, session.spec.bands[column.name])
    level = as_text(column.levels.values).to_list().index(finding["value"])
    return np.asarray(column.level_of_rows() == level)


def _pool(session: Session, finding: Finding) -> tuple[Array, str]:
    reference, column = session.reference, str(finding["column"])
    earlier = np.zeros(0 if reference.is_own else reference.rows(session.table), bool)
    if finding["kind"] == "shift":
        return np.r_[~earlier, np.zeros(session.people.rows, bool)], "in the population"
    if finding["kind"] == "unit":
        unit, is_there = unit_name(column, finding["value"]), _in_unit(session, finding)
        if not finding["group"]:
            return np.r_[earlier, ~is_there], f"away from {unit}"
        sides, _, other = _within_unit(session, finding)
        name = f"among {members(sides.name, sides.labels[other])} at {unit}"
        return np.r_[earlier, is_there & sides.holds(other)], name
    grouping = _grouping(session, column)
    assert grouping
    is_reference = grouping.holds(grouping.labels.index(finding["reference"]))
    return np.r_[earlier, is_reference], f"among {members(column, finding['reference'])}"
