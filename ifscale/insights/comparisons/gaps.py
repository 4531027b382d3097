"""Each group's adjusted gap from the reference, and what accounts for the rest of its raw gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ifscale.insights.comparisons import controls
from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Left, Whole
from ifscale.insights.comparisons.estimates import (
    TOO_FEW_CLUSTERS,
    Estimate,
    Sums,
    Tally,
    Terms,
    tidy,
    too_few,
    usual_margin,
)
from ifscale.insights.comparisons.rows import Figure, Sampled, Totals, share_of
from ifscale.model.smooth import Smooth, slope
from ifscale.phrases import listed
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles

Record = dict[str, Any]

LEAST_OVERLAP = 0.05
_STANDS_IN = 0.5
_ADJUSTED = ("adjusted_gap", "adjusted_ratio", "affected", "detectable", "sensitivity")
_RAW = ("raw_gap", "raw_ratio", "group_mean", "reference_mean", "overlap")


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
    rows, model, by_group = (
        batch.rows,
        batch.model,
        batch.members.T.multiply(batch.rows.weights).tocsr(),
    )
    is_present = ~np.isnan(batch.matrix)
    found: Totals = {"weight": by_group.sum(axis=1)}
    found["controls"] = np.array([by_group @ np.nan_to_num(batch.matrix), by_group @ is_present])
    for figure, (own, predicted) in enumerate(zip(model.figures, batch.predictions, strict=True)):
        values = rows.values[figure]
        found["values", figure] = by_group @ np.column_stack([values, values**2])
        terms = predicted.terms - centres[figure][:, None]
        middle = centres[figure].sum() + own.offset(rows.fits, model.question.reference or 0)
        away = terms.sum(axis=0)
        # The terms add up in log-odds. The slope of the chord makes them add up in the rate.
        chord = slope(middle, own.is_logistic)
        np.divide(
            own.link(middle + away) - own.link(middle), away, out=chord, where=np.abs(away) > 1e-6
        )
        terms *= chord
        for column, means in model.codes:
            terms[column] += means[f"figure {figure}"].at(batch.keys(column))[0]
        found["parts", figure] = by_group @ terms.T
    return found


def margin_of(
    session: Session, figure: Figure, totals: Totals, at: int, reference: int | None
) -> float:
    """By the reference's rate, or else by everybody's."""
    if (given := session.spec.decisions[figure.decision].margin) is not None:
        return given
    sums, weights = totals["values", at], totals["weight"]
    mean, square = sums.sum(axis=0) / max(weights.sum(), 1e-300)
    rate = (
        sums[reference, 0] / weights[reference]
        if reference is not None and weights[reference]
        else mean
    )
    return usual_margin(
        rate, figure.unit * np.sqrt(max(0, square - mean**2)), is_rate=figure.is_rate
    )


@dataclass(frozen=True)
class Gap:
    """One group against the reference, in one figure."""

    session: Session
    sampled: Sampled
    model: Adjustment
    totals: Totals
    figure: Figure
    at: int  # the figure's number
    group: int
    leaks: Sequence[str]  # the default features that give it away
    fits: tuple[Whole, Smooth | None]  # of the figure and of the group, to the whole sample

    @property
    def reference(self) -> int:
        return self.model.question.reference or 0

    @property
    def is_compared(self) -> bool:
        return (
            self.group in self.model.groups
            and self.totals["weight"][[self.group, self.reference]].all()
        )

    @property
    def _sums(self) -> Sums:
        tally: Tally = self.totals["gap", self.at, self.group]
        return tally.at()

    @property
    def margin(self) -> float:
        return margin_of(self.session, self.figure, self.totals, self.at, self.reference)

    @cached_property
    def overlap(self) -> float:
        shares, mass, squares, products, masses = self.totals["shares", self.group]
        spread = squares - 2 * shares / mass * products + (shares / mass) ** 2 * masses
        # Within a code that gives the group away, all that is left of it is the model's noise.
        most = min(
            (1 - (self._stands_in(self.model.names[at]) or 0) for at, _ in self.model.codes),
            default=1,
        )
        return float(min(most, self._sums.b / spread)) if spread > 1e-9 * mass else 0.0

    def _mean(self, group: int) -> float:
        mean = self.totals["values", self.at][group, 0] / self.totals["weight"][group]
        return float(self.figure.centre + self.figure.unit * mean)

    def _stands_in(self, name: str) -> float | None:
        grouping = self.model.question.grouping or 0
        return controls.stands_in(self.sampled, name, grouping, self.group, self.reference)

    def withheld(self) -> str | None:
        """The reason, if it must be."""
        if not self.is_compared:
            return None
        if self.leaks:
            return leak_reason(self.leaks[0])
        if self.overlap >= LEAST_OVERLAP:
            return None
        shares = {name: self._stands_in(name) or 0 for name in self.model.question.controls}
        names = [name for name, share in shares.items() if share >= _STANDS_IN]
        names = names or [self.model.names[column] for column, _ in self.model.codes]
        strengths = self._strengths(self.fits[1], self._rows_learned)
        names = names or sorted(strengths, key=lambda name: -strengths[name])[:3]
        if not names:
            return "The shares hardly differ between rows, so they cannot show a gap."
        return (
            f"The group can be told from {listed(list(map(repr, names)))}, so hardly anybody has a "
            "counterpart in the reference. Make that coarser, or leave it out with "
            "--exclude or from --carry."
        )

    def estimate(self) -> Estimate | None:
        if not self.is_compared or self.withheld():
            return None
        found = self.totals["gap", self.at, self.group].estimate(is_rate=self.figure.is_rate)
        return found and found.times(self.figure.unit)

    def figures(self, estimate: Estimate | None, rows: int, tests: int) -> Record:
        """All but the verdict on its estimate."""
        record: Record = dict.fromkeys([*_RAW, *_ADJUSTED, "strongest_control", "strongest_share"])
        if not self.is_compared:
            least = self.session.spec.min_group_size
            return record | {
                "reason": too_few("The group" if rows < least else "The reference", least)
            }
        own, theirs = self._mean(self.group), self._mean(self.reference)
        found = {"raw_gap": own - theirs, "raw_ratio": _ratio(own, theirs), "overlap": self.overlap}
        found |= {"group_mean": own, "reference_mean": theirs}
        if not estimate:
            reason = self.withheld()
            record |= {"status": "withheld"} if reason else {}
            record["reason"] = reason or TOO_FEW_CLUSTERS
        else:
            gap, sums = estimate.value, self._sums
            odds = sums.a**2 / max(sums.wuu * sums.b - sums.a**2, 1e-12 * sums.a**2, 1e-300)
            found |= {"adjusted_gap": gap, "adjusted_ratio": _ratio(own, own - gap)}
            found |= {
                "affected": abs(gap) * rows,
                "detectable": estimate.detectable(self.margin, tests),
            }
            found["sensitivity"] = 2 / (1 + np.sqrt(1 + 4 / max(odds, 1e-300)))
            record |= {"reason": None} | self._strongest()
        return record | {
            name: None if value is None else tidy(value) for name, value in found.items()
        }

    @property
    def _rows_learned(self) -> float:
        members = self.sampled.rows.members[self.model.question.grouping or 0]
        return float(members[:, [self.group, self.reference]].sum())

    def _strengths(self, fit: Smooth | None, rows: float) -> dict[str, float]:
        """The share of what the others leave that each control explains, by Wald's statistic."""
        found, names = {}, np.array(self.model.names)[self.model.basis.column_of_term]
        for name in self.model.question.controls:
            if fit and len(terms := np.flatnonzero(names == name)):
                own = fit.coefficients[terms]
                wald = own @ np.linalg.solve(fit.covariance[np.ix_(terms, terms)], own)
                found[name] = float(wald / (wald + rows))
        return found

    def _strongest(self) -> Record:
        of_figure = self._strengths(self.fits[0][1], len(self.sampled.places))
        of_group = self._strengths(self.fits[1], self._rows_learned)
        shares = {name: np.sqrt(share * of_group[name]) for name, share in of_figure.items()}
        if not shares:
            return {}
        name = max(shares, key=lambda name: shares[name])
        return {"strongest_control": name, "strongest_share": tidy(shares[name])}

    def contributions(self, explained: float) -> Iterator[Record]:
        """The largest first, and then the rest of what is `explained`."""
        pair, names = [self.group, self.reference], np.array(self.model.names)
        parts = self.totals["parts", self.at][pair] / self.totals["weight"][pair, None]
        sums, present = self.totals["controls"][:, pair]
        records = []
        for name in self.model.question.controls:
            first, share = self.model.names.index(name), self._stands_in(name)
            is_number = (
                self.session.table.columns[name].dtype.is_numeric()
                and not self.model.basis.sizes[first]
            )
            means = [
                tidy(total / weight) if is_number and weight else None
                for total, weight in zip(sums[:, first], present[:, first], strict=True)
            ]
            part = self.figure.unit * (parts[0] - parts[1])[names == name].sum()
            record = {"feature": name, "contribution": tidy(part), "group_mean": means[0]}
            records.append(
                record | {"reference_mean": means[1], "stands_in": share and tidy(share)}
            )
        records.sort(key=lambda record: -abs(record["contribution"]))
        rest = tidy(explained - sum(record["contribution"] for record in records))
        yield from records
        yield dict.fromkeys(["feature", "group_mean", "reference_mean", "stands_in"]) | {
            "contribution": rest
        }


def leak_reason(feature: str) -> str:
    return (
        f"The feature {feature!r} alone gives the decision away. If it was recorded with or after "
        "the decision, leave it out with --exclude. If it is the rule, name it in --features."
    )


def _ratio(first: float, second: float) -> float | None:
    return first / second if first >= 0 and second > 0 else None
