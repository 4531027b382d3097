"""Each group's adjusted gap from the reference, and what accounts for the rest of its raw gap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from ifscale.insights.comparisons.adjustment import Batch, Left
from ifscale.insights.comparisons.answer import Answer, Record
from ifscale.insights.comparisons.controls import stands_in
from ifscale.insights.comparisons.estimates import (
    TOO_FEW_CLUSTERS,
    Estimate,
    Tally,
    Terms,
    tidy,
    too_few,
    verdicts,
)
from ifscale.insights.comparisons.rows import Totals, share_of
from ifscale.model.smooth import Smooth
from ifscale.phrases import listed
from ifscale.runtime.arrays import Doubles

_LEAST_OVERLAP, _THIN_OVERLAP = 0.05, 0.5
_STANDS_IN = 0.5
_FIELDS = (
    *("adjusted_gap", "disparity", "raw_gap", "raw_ratio", "group_mean", "reference_mean"),
    *("adjusted_ratio", "affected", "overlap", "detectable", "sensitivity", "strongest_control"),
    *("strongest_share", "reason"),
)
_DISAGREES = "The groups have few cases in common, and the nearest of them differ the other way."


def tally_gaps(batch: Batch, left: Sequence[Left], group: int, own: Left, buckets: int) -> Totals:
    """`left` is what remains of each figure, and `own` of the group."""
    rows, at, reference = batch.rows, own.rows, batch.model.question.reference
    weights, clusters = rows.weights[at], None if rows.clusters is None else rows.clusters[at]
    shares, mass = share_of(batch.members, group)[at], np.asarray(own.mass)
    parts = shares, mass, shares**2, shares * mass, mass**2
    found: Totals = {("shares", group): np.array([weights @ part for part in parts])}
    for figure, (values, *_) in enumerate(left):
        u = (
            values[at]
            + own.values * (batch.fitted(figure, group) - batch.fitted(figure, reference))[at]
        )
        variances = batch.variances(figure, rows.values[figure][at] - u)
        terms = Terms(weights, own.values, u, variances, stretch=own.stretch)
        found["gap", figure, group] = Tally.of(
            terms, np.zeros(len(u), np.int64), 1, clusters, buckets
        )
    return found


def tally_means(batch: Batch, centres: Sequence[Doubles]) -> Totals:
    """By group: sums of the figures, of the controls, and of each control's part in a figure."""
    rows, model, is_present = batch.rows, batch.model, ~np.isnan(batch.matrix)
    by_group = batch.members.T.multiply(rows.weights).tocsr()
    sums = (
        by_group @ np.where(is_present, batch.matrix, 0),
        by_group @ is_present,
        batch.members.T @ is_present,
    )
    found: Totals = {"weight": by_group.sum(axis=1), "controls": np.array(sums)}
    for figure, (own, predicted) in enumerate(zip(model.figures, batch.predictions, strict=True)):
        values = rows.values[figure]
        found["values", figure] = by_group @ np.column_stack([values, values**2])
        terms = predicted.terms - centres[figure][:, None]
        middle = centres[figure].sum() + own.offset(rows.fits, model.question.reference or 0)
        away = terms.sum(axis=0)
        # The terms add up in log-odds. The slope of the chord makes them add up in the rate.
        chord = own.link.slope(middle)
        rise = own.link.mean(middle + away) - own.link.mean(middle)
        np.divide(rise, away, out=chord, where=np.abs(away) > 1e-6)
        terms *= chord
        for columns, means in model.codes:
            effects = batch.means_at(means[f"figure {figure}"], columns)[0]
            terms[list(columns)] += effects / len(columns)
        found["parts", figure] = by_group @ terms.T
    return found


@dataclass(frozen=True)
class Gap:
    """One group against the reference, in one figure."""

    answer: Answer
    figure: int
    group: int
    records: list[Record]  # for each similarity and k: its names, and its neighbours' figures
    second_opinion: Callable[[], float]

    @property
    def _pair(self) -> list[int]:
        return [self.group, self.answer.question.reference or 0]

    @property
    def _is_compared(self) -> bool:
        answer = self.answer
        return self.group in answer.model.groups and answer.totals["weight"][self._pair].all()

    @property
    def _tally(self) -> Tally:
        tally: Tally = self.answer.totals["gap", self.figure, self.group]
        return tally

    @property
    def margin(self) -> float:
        return self.answer.margin(self.figure, self._pair[1])

    @cached_property
    def _stands_in(self) -> dict[str, float | None]:
        answer, grouping = self.answer, self.answer.question.grouping or 0
        names = answer.question.controls
        return {name: stands_in(answer.sampled, name, grouping, *self._pair) for name in names}

    @cached_property
    def _spread(self) -> float:
        """Of who is in the group, before the controls."""
        shares, mass, squares, products, masses = self.answer.totals["shares", self.group]
        spread = squares - 2 * shares / mass * products + (shares / mass) ** 2 * masses
        return float(spread) if spread >= 1e-9 * mass else 0.0

    @cached_property
    def _overlap(self) -> float:
        if not self._spread:
            return 0.0
        # Within a code that gives the group away, all that is left of it is the model's noise.
        most = (1 - (self._stands_in[name] or 0) for name in self.answer.model.code_names)
        return float(min(1, self._tally.at().b / self._spread, *most))

    @cached_property
    def _withheld(self) -> str | None:
        """The reason, if it must be."""
        reason = self.answer.leak(self.figure) or self.answer.too_fine
        if reason or self._overlap >= _LEAST_OVERLAP:
            return reason
        names = [name for name, share in self._stands_in.items() if (share or 0) >= _STANDS_IN]
        strengths = self._strengths_for_group()
        strongest = sorted(strengths, key=lambda name: -strengths[name])[:3]
        names = names or self.answer.model.code_names or strongest
        if not (names and self._spread):
            return "The shares hardly differ between rows, so they cannot show a gap."
        return (
            f"The group can be told from {listed(list(map(repr, names)))}, so hardly anybody has a "
            "counterpart in the reference. Make that coarser, or leave it out with --exclude or "
            "from --carry."
        )

    @cached_property
    def estimate(self) -> Estimate | None:
        if not self._is_compared or self._withheld:
            return None
        figure = self.answer.figures[self.figure]
        found = self._tally.estimate(is_rate=figure.is_rate)
        return found.times(figure.unit) if found else None

    def judged(self, verdict: Record, tests: int) -> Record:
        """All but its neighbours' figures."""
        record = dict.fromkeys(_FIELDS) | verdict
        if not self._is_compared:
            return record | {"reason": self._why_not_compared()}
        figure, totals = self.answer.figures[self.figure], self.answer.totals
        means = totals["values", self.figure][self._pair, 0] / totals["weight"][self._pair]
        own, theirs = figure.centre + figure.unit * means
        found = {"raw_gap": own - theirs, "raw_ratio": _ratio(own, theirs)}
        found |= {"group_mean": own, "reference_mean": theirs, "overlap": self._overlap}
        if self._withheld:
            record |= {"status": "withheld", "reason": self._withheld}
            record |= {"blind_gap": None, "matched_gap": None}
        elif self.estimate:
            gap, sums = self.estimate.value, self._tally.at()
            odds = sums.a**2 / max(sums.wuu * sums.b - sums.a**2, 1e-12 * sums.a**2, 1e-300)
            found |= {"adjusted_gap": gap, "adjusted_ratio": _ratio(own, own - gap)}
            found["affected"] = abs(gap) * self.records[0]["rows"]
            found["detectable"] = self.estimate.detectable(self.margin, tests)
            found["sensitivity"] = 2 / (1 + np.sqrt(1 + 4 / max(odds, 1e-300)))
            is_thin = record["status"] == "found" and self._overlap < _THIN_OVERLAP
            if is_thin and self.second_opinion() * gap < 0:
                record |= {"status": "unclear", "reason": _DISAGREES}
            record |= {"disparity": record["status"] == "found"} | self._strongest()
        else:
            record["reason"] = TOO_FEW_CLUSTERS
        return record | {name: value and tidy(value) for name, value in found.items()}

    def _why_not_compared(self) -> str:
        answer, least = self.answer, self.answer.session.spec.min_group_size
        for side, group in zip(("The group", "The reference"), self._pair, strict=True):
            if round(answer.grouping.sizes[group]) < least:
                return too_few(side, least)
        return "Every row of the group, or of the reference, has a weight of 0."

    def _strengths(self, fit: Smooth, rows: float) -> dict[str, float]:
        """The share of what the others leave that each control explains, by Wald's statistic."""
        model, found = self.answer.model, {}
        names = np.array(model.names)[model.basis.column_of_term]
        for name in model.question.controls:
            if len(terms := np.flatnonzero(names == name)):
                own = fit.coefficients[terms]
                wald = own @ np.linalg.solve(fit.covariance[np.ix_(terms, terms)], own)
                found[name] = float(wald / (wald + rows))
        return found

    def _strengths_for_group(self) -> dict[str, float]:
        members = self.answer.sampled.rows.members[self.answer.question.grouping or 0]
        rows = max(1.0, float(members[:, self._pair].sum()))
        return self._strengths(self.answer.fitted.groups[self.group], rows)

    def _strongest(self) -> Record:
        problem, fit = self.answer.fitted.figures[self.figure]
        of_figure, of_group = self._strengths(fit, len(problem.target)), self._strengths_for_group()
        shares = [(np.sqrt(share * of_group[name]), name) for name, share in of_figure.items()]
        share, name = max(shares, default=(None, None))
        return {"strongest_control": name, "strongest_share": share and tidy(share)}

    def contributions(self, explained: float) -> list[Record]:
        """The largest first, and then the rest of what is `explained`."""
        model, totals, session = self.answer.model, self.answer.totals, self.answer.session
        parts = totals["parts", self.figure][self._pair] / totals["weight"][self._pair, None]
        gaps = self.answer.figures[self.figure].unit * (parts[0] - parts[1])
        names = np.array(model.names)
        records: list[Record] = []
        for name, share in self._stands_in.items():
            column = model.names.index(name)
            is_number = (
                session.table.columns[name].dtype.is_numeric() and not model.basis.sizes[column]
            )
            record = {"feature": name, "contribution": tidy(gaps[names == name].sum())}
            for key, group in zip(("group_mean", "reference_mean"), self._pair, strict=True):
                total, weight, rows = totals["controls"][:, group, column]
                is_shown = is_number and weight and round(rows) >= session.spec.min_group_size
                record[key] = tidy(total / weight) if is_shown else None
            records.append(record | {"stands_in": share and round(share, 2)})
        records.sort(key=lambda record: -abs(record["contribution"]))
        rest = tidy(explained - sum(record["contribution"] for record in records))
        nothing = dict.fromkeys(["feature", "group_mean", "reference_mean", "stands_in"])
        return [*records, nothing | {"contribution": rest}]


def gap_records(gaps: Sequence[Gap]) -> dict[str, list[Record]]:
    """The summary's comparisons and contributions."""
    tests, comparisons, contributions = sum(bool(gap.estimate) for gap in gaps), [], []
    for gap, verdict in zip(
        gaps, verdicts([(own.estimate, own.margin) for own in gaps]), strict=True
    ):
        found, parts = gap.judged(verdict, tests), []
        if gap.estimate:
            parts = gap.contributions(found["raw_gap"] - found["adjusted_gap"])
        spec = gap.answer.session.spec
        references = [(own.name, group) for own, group in gap.answer.session.people.references]
        place = references.index((gap.answer.grouping.name, gap.answer.question.reference or 0))
        for record in gap.records:
            slot = [own.name for own in spec.similarities].index(record["similarity"])
            comparisons.append(((place, slot, gap.figure, record["k"], gap.group), record | found))
            if record["k"] == spec.k[0]:
                names = {key: record[key] for key in ("similarity", "column", "value", "reference")}
                contributions += [gap.answer.named(gap.figure) | names | part for part in parts]
    comparisons.sort(key=itemgetter(0))
    return {"comparisons": [record for _, record in comparisons], "contributions": contributions}


def _ratio(first: float, second: float) -> float | None:
    return first / second if first >= 0 and second > 0 else None
