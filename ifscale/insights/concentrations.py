"""The branches, officers or groups that have more leads than their cases explain.

Clear cases seldom become leads, so a value's leads are set against those of equally clear cases
elsewhere. Those are the strata of `model/verdicts.py`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import betainc

from ifscale.outcomes.base import STRATA
from ifscale.phrases import value_text
from ifscale.pipeline.executor import Executor, Piece
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words
from ifscale.similarity.known import levels_among, look_up
from ifscale.summary.types import Concentration
from ifscale.table.bands import banded
from ifscale.table.columns import Column, is_quantity
from ifscale.table.literals import as_text

_SIGNIFICANCE = 0.05
# No model is right everywhere, and in a large table its slightest lean would be significant.
_TOLERATED_ODDS = 1.25
_FEWEST_ELSEWHERE = 50  # rows of a category, to show what such cases get
_FEWEST_FOR_A_RULE = 10  # rows; a rarer category, such as a surname, has no rule of its own
_MOST_CAUTIONS = 5


EachPiece = Callable[[Callable[[Piece], Any]], Sequence[Any]]
Vocabularies = Mapping[str, pl.Series]  # the whole table's levels, by column


def find_concentrations(executor: Executor) -> list[Concentration]:
    """Of the whole table's columns only the levels are used, since shards give no more."""
    spec, features, progress = executor.spec, executor.session.table.columns, executor.progress
    each = partial(executor.each, "model", "Looking for concentrations of leads")
    shown = features | {name: banded(features[name], edges) for name, edges in spec.bands.items()}
    columns = [shown[name] for name in dict.fromkeys([*spec.carry, *spec.group_columns])]
    categories = [
        features[name]
        for name in sorted(set(spec.modelled) - spec.vectors)
        if name in spec.categorical or not is_quantity(features[name].dtype)
    ]
    tried = sum(int(np.sum(column.levels.counts >= spec.min_group_size)) for column in columns)
    tried *= len(spec.decisions)
    ranked: list[tuple[float, float, Concentration]] = []
    cautions: list[str] = []
    for number, decision in enumerate(spec.decisions if tried else ()):
        tally = _Tally(number, spec.lead_limit(number))
        for column, test in zip(columns, _tests(columns, tally, each), strict=True):
            chances = tried * test.chances(test.leads)
            is_large = column.levels.counts[test.levels] >= spec.min_group_size
            named = np.flatnonzero(is_large & (chances <= _SIGNIFICANCE))
            alone = _in_own_categories(column, test.levels[named], categories, tally, each)
            for feature, own in alone:
                rest = test.leads.copy()
                rest[named] -= own[test.levels[named]]
                is_clear = tried * test.chances(rest)[named] <= _SIGNIFICANCE
                cautions += [
                    f"{column.name} = {value_text(_value(column, test.levels[at]))} has "
                    f"{test.leads[at]:,} leads for {decision.column!r}, but mostly with a value of "
                    f"{feature!r} that hardly occurs elsewhere. A rule of their own for such cases "
                    "would look the same, so it is not listed as a concentration."
                    for at in named[~is_clear]
                ]
                named = named[is_clear]
            for at in named:
                found, due = int(test.leads[at]), float(test.due[at])
                record = Concentration(
                    decision_column=decision.column,
                    column=column.name,
                    value=_value(column, test.levels[at]),
                    rows=int(column.levels.counts[test.levels[at]]),
                    leads=found,
                    expected_leads=due,
                    p_value=float(chances[at]),
                )
                # The second key ranks those whose p-value is too small for a float.
                ranked.append((chances[at], -found * math.log(found / max(due, 0.5)), record))
    for caution in cautions[:_MOST_CAUTIONS]:
        progress.caution(caution)
    return [record for *_, record in sorted(ranked, key=lambda candidate: candidate[:2])]


def _value(column: Column, level: int) -> str | None:
    text: str | None = as_text(column.levels.values.slice(int(level), 1)).item()
    return text


@dataclass(frozen=True)
class _Tally:
    """What is counted in each piece, for one decision column."""

    decision: int
    below: float

    def leads(self, vocabularies: Vocabularies, piece: Piece) -> tuple[Array, ...]:
        """The leads' contents, and then their levels in each column."""
        people, workers = piece.session.people, piece.workers
        inputs = piece.session.inputs(piece.session.spec.modelled)
        rows = np.flatnonzero(people.expected[self.decision].leads(self.below))
        hashes = inputs.hashes(people.outcomes[self.decision].values, workers)
        levels = (
            levels_among(vocabulary, people.table.columns[n])[rows]
            for n, vocabulary in vocabularies.items()
        )
        return inputs.evidence(hashes, rows), *levels

    def strata(
        self, vocabularies: Vocabularies, chosen: Sequence[Longs], piece: Piece
    ) -> list[Longs]:
        """For each column: [chosen level and then the others together, stratum, lead or not]."""
        people, found = piece.session.people, []
        expected = people.expected[self.decision]
        assert expected.strata is not None
        whole = 2 * expected.strata + expected.leads(self.below)
        kinds = [whole[span.start : span.stop] for span in people.table.spans]
        for (name, values), levels in zip(vocabularies.items(), chosen, strict=True):
            places = np.full(len(values), len(levels))
            places[levels] = np.arange(len(levels))
            start_of = look_up(values, people.table.columns[name], places * 2 * STRATA, -1)
            size = (len(levels) + 1) * STRATA * 2
            counts = sum(
                np.bincount(start_of(n) + own, minlength=size) for n, own in enumerate(kinds)
            )
            found.append(np.reshape(counts, (-1, STRATA, 2)))
        return found

    def pairs(
        self, name: str, values: pl.Series, levels: Longs, features: Vocabularies, piece: Piece
    ) -> list[Longs]:
        """For each feature: the pairs of a level and a category, with their rows and leads."""
        level_of_row, found = levels_among(values, piece.session.people.table.columns[name]), []
        rows = np.flatnonzero(np.isin(level_of_row, levels))
        is_lead = piece.session.people.expected[self.decision].take(rows).leads(self.below)
        for feature in (piece.session.table.columns[name] for name in features):
            categories = levels_among(features[feature.name], feature)[rows]
            keys = level_of_row[rows].astype(np.int64) * len(features[feature.name]) + categories
            found.append(_summed_by(keys, np.ones(len(rows)), is_lead))
        return found


def _summed_by(keys: Longs, *counts: Array) -> Longs:
    distinct, places = np.unique(keys, return_inverse=True)
    return np.array([distinct, *(np.bincount(places, count).astype(np.int64) for count in counts)])


def _tests(columns: Sequence[Column], tally: _Tally, each: EachPiece) -> Iterator["_Test"]:
    vocabularies = {column.name: column.levels.values for column in columns}
    by_piece = each(partial(tally.leads, vocabularies))
    contents, *of_leads = map(np.concatenate, zip(*by_piece, strict=True))
    chosen = [np.flatnonzero(np.bincount(tally) > 1) for tally in of_leads]
    counts = map(sum, zip(*each(partial(tally.strata, vocabularies, chosen)), strict=True))
    return map(partial(_Test.of, contents=contents), chosen, counts, of_leads)


@dataclass(frozen=True)
class _Test:
    """An entry for each value of a column that has several leads."""

    levels: Longs
    leads: Longs
    due: Doubles
    trials: Longs  # the leads of the strata in which it has cases
    share: Doubles  # of those, that would fall on it if it did not matter
    copies: Doubles  # how many of its leads are equal to a typical one, itself included

    @classmethod
    def of(cls, levels: Longs, counts: Longs, of_leads: Ints, contents: Words) -> "_Test":
        cases, leads = counts[:-1].sum(axis=2), counts[:-1, :, 1]
        others, all_leads = counts.sum(axis=(0, 2)) - cases, counts[:, :, 1].sum(axis=0)
        # Where no such case exists elsewhere, nothing can be said against the value.
        due = np.where(others, cases * (all_leads - leads) / np.maximum(others, 1), leads)
        shares = _TOLERATED_ODDS * cases / np.maximum(_TOLERATED_ODDS * cases + others, 1)
        trials, found = (cases > 0) @ all_leads, leads.sum(axis=1)
        _, first, equal = np.unique(
            contents + of_leads.astype(np.uint64), return_index=True, return_counts=True
        )
        copies = np.bincount(of_leads[first], equal**2)[levels] / found
        return cls(levels, found, due.sum(axis=1), trials, shares @ all_leads / trials, copies)

    def chances(self, leads: Longs) -> Doubles:
        """Of so many leads or more. A repeated application is one piece of evidence, not several.

        The tail of one binomial with the strata's mean share bounds the tail of their sum.
        """
        found, trials = leads / self.copies, self.trials / self.copies
        tails = betainc(np.maximum(found, 1), trials - found + 1, np.minimum(self.share, 1))
        return np.where(found > 1, tails, 1.0)


def _in_own_categories(
    column: Column, levels: Longs, categories: Sequence[Column], tally: _Tally, each: EachPiece
) -> Iterator[tuple[str, Longs]]:
    """By feature and value, the leads in categories that hardly any other value has."""
    features = {
        category.name: category.levels for category in categories if category.name != column.name
    }
    if not (len(levels) and features):
        return
    sizes = column.levels.counts
    vocabularies = {name: levels.values for name, levels in features.items()}
    by_piece = each(partial(tally.pairs, column.name, column.levels.values, levels, vocabularies))
    for (name, feature), *pieces in zip(features.items(), *by_piece, strict=True):
        keys, inside, leads = _summed_by(*np.hstack(pieces))
        own, category = np.divmod(keys, len(feature.counts))
        everywhere = feature.counts[category]
        is_held = inside / everywhere > np.maximum(0.5, 2 * sizes[own] / sizes.sum())
        is_alone = is_held & (everywhere - inside < _FEWEST_ELSEWHERE)
        is_alone &= inside >= _FEWEST_FOR_A_RULE
        yield name, np.bincount(own, leads * is_alone, len(sizes)).astype(np.int64)
