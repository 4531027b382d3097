"""Finds the hot spots of each decision column and similarity, at the smallest k."""

from typing import Any

from ifscale.insights.hot_spots import find_hot_spots
from ifscale.metrics.scores import flagged
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.score import Case, score_cases
from ifscale.runtime.workers import Workers


def hot_spots(prepared: Prepared, answers: Answers, workers: Workers) -> list[dict[str, Any]]:
    spec = prepared.spec
    if answers.everyone:
        rows, columns = prepared.banded_sample or prepared.band_sample(workers)
        found = [one.of_rows(rows) for one in answers.everyone]
    else:
        rows, found = answers.at(range(answers.size))
        columns = prepared.band_rows(rows, workers)
    scored = score_cases(prepared, rows, found)

    def search(case: Case) -> list[dict[str, Any]]:
        is_flagged = flagged(scored[case].consistency, spec.delta)
        sizes = (prepared.table.rows, spec.min_group_size, spec.mode.seed)
        spots = find_hot_spots(columns, is_flagged, scored[case].flag_chance, *sizes)
        # By lift, since the wide band where a sound rule is undecided has the most flags.
        return [case.names(spec) | spot for spot in sorted(spots, key=lambda one: -one["lift"])]

    by_case = workers.map(search, [case for case in scored if case.size == 0])
    return [spot for spots in by_case for spot in spots]
