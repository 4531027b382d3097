"""Each feature's share of the distances, beside its share of the decisions."""

from collections.abc import Mapping

import numpy as np

from ifscale.model.inputs import Inputs
from ifscale.model.sample import NoModelError, Sample
from ifscale.pipeline.session import Session
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.summary.types import Driver

_PAIRED_ROWS, _PAIRS_A_ROW = 10_000, 8


def find_drivers(session: Session, workers: Workers, progress: Progress) -> list[Driver]:
    with progress.stage("model", "Finding what drives distances and decisions"):
        return _drivers(session, workers, progress)


def _drivers(session: Session, workers: Workers, progress: Progress) -> list[Driver]:
    from ifscale.model.effects import fit_effects

    spec, people, table = session.spec, session.people, session.table
    finite = [name for name in spec.features if not table.columns[name].infinite]
    inputs = Inputs.of(table, spec, {*finite, *spec.alike})
    distances, records = _distance_shares(session, inputs, workers), []
    for decision, outcomes in zip(spec.decisions, people.outcomes, strict=True):
        try:
            effects = fit_effects(inputs, outcomes.targets(), workers)
            decided = _shares({name: effects.influence[name] for name in finite})
        except NoModelError as obstacle:
            progress.caution(f"What drives {decision.column!r} cannot be shown: {obstacle}.")
            decided = {}
        records += [
            Driver(
                decision_column=decision.column,
                similarity=similarity.name,
                feature=name,
                distance_share=shares.get(name, 0.0) if shares else None,
                decision_share=decided.get(name),
            )
            for similarity, shares in zip(spec.similarities, distances, strict=True)
            for name in sorted(finite, key=lambda name: (-shares.get(name, 0), name))
        ]
    return records


def _distance_shares(session: Session, inputs: Inputs, workers: Workers) -> list[dict[str, float]]:
    """For each similarity, between rows paired at random. Such terms choose the neighbours."""
    everyone = np.ones(session.table.rows, bool)
    sample = Sample.draw(inputs, everyone, workers, size=_PAIRED_ROWS, folds=2)
    rows, points = np.unique(sample.rows, return_inverse=True)
    others = np.random.default_rng(0).choice(points, (len(points), _PAIRS_A_ROW))
    some, shares = session.table.subset(rows), []
    for space in session.spaces:
        encoder = space.encoder(some)
        parts = encoder.parts(encoder.pack(workers), points, others)
        shares.append(_shares({name: float(part.sum()) for name, part in parts.items()}))
    return shares


def _shares(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(sorted(amounts.values()))
    return {name: round(amount / total, 4) for name, amount in amounts.items() if total}
