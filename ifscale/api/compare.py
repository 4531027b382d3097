"""Runs one audit in every mode, and measures each against the exact answer."""

from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ifscale.api.arguments import split_arguments
from ifscale.catalogue import Use, names_for
from ifscale.driver.cohorts import cohorts, rereadable
from ifscale.driver.local import open_here
from ifscale.errors import SpecError
from ifscale.metrics.scores import flagged
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case, cases
from ifscale.pipeline.facilities import running
from ifscale.pipeline.modes.answers import REFERENCE, REPORTING, Answers
from ifscale.pipeline.modes.choice import Run
from ifscale.pipeline.prepare import WholeReader
from ifscale.pipeline.score import reduce_scores, score_all, score_cases
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.pipeline.summarise import Records
from ifscale.results.comparison import Comparison, recommend
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array
from ifscale.runtime.machine import watched_peak
from ifscale.runtime.progress import Progress
from ifscale.sources.dispatch import open_source
from ifscale.spec import rules
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import SpecSource
from ifscale.spec.model import Mode, Resources, Spec
from ifscale.spec.naming import in_keywords

_BUDGET = 120.0
_TARGETS = (0.8, 0.95, 0.99)
_MOST_REFERENCE_ROWS = 100_000

Record = dict[str, Any]


@in_keywords
def compare(
    data: object = None, *, spec: SpecSource | None = None, **settings: Unpack[AuditSettings]
) -> Comparison:
    """Time the exact, approximate and sampled modes, and measure their errors.

    The arguments are those of `audit`, except `spark`. If the exact search would take more than
    `time_budget` seconds, an exact sample is the reference.
    """
    return run_comparison(*split_arguments(data, spec, settings), Progress())


def run_comparison(
    frame: object, spec: Spec, resources: Resources, progress: Progress
) -> Comparison:
    rules.check("compare", spec, resources)
    used = Resources(threads=resources.threads, memory_limit=resources.memory_limit)
    if used != resources:  # a spec that is written for `audit` may well have more
        progress.note("Comparing runs on this machine, writes nothing and judges no gates.")
    with closing(open_source(frame, spec)) as source, running(used, progress) as facilities:
        workers = facilities.workers
        if cohorts(source := rereadable(source, spec), spec, must_part=False)[0][1:]:
            raise SpecError(
                "These decisions are missing in different rows, so each needs a search of its "
                "own. Compare one, with --decision."
            )
        session = open_here(WholeReader(source, workers, progress), spec).session
        spec, people, searcher = session.spec, session.people, Searcher(workers, progress)
        indexed = list(session.reference.indexed(session, searcher))
        benchmark = _Benchmark(Run(spec, people, searcher), people, indexed)
        asked, budget = spec.mode, spec.mode.time_budget or _BUDGET
        forecast = benchmark.run.search_seconds(benchmark.indexed)
        if forecast <= budget:
            modes = [benchmark.add(replace(asked, mode="exact"))]
        else:
            size = min(_MOST_REFERENCE_ROWS, benchmark.run.affordable_rows(budget, forecast))
            modes = [benchmark.add(replace(asked, mode="sample", sample_size=size))]
            seconds = benchmark.shared_seconds + forecast
            modes[0] |= {"mode": "exact", "seconds": seconds, "search_seconds": forecast}
        modes[0]["forecast"] = forecast > budget
        targets = sorted({*_TARGETS, asked.target_recall})
        if not benchmark.run.can_approximate():
            targets = []
            progress.caution("Approx mode was left out: it needs a higher --memory-limit.")
        modes += [benchmark.add(replace(asked, mode="approx", target_recall=t)) for t in targets]
        modes.append(benchmark.add(replace(asked, mode="sample")))
    summary = {
        "rows": people.rows,
        "reference": "sample" if forecast > budget else "exact",
        "reference_rows": modes[0]["rows_scored"],
        "time_budget": budget,
        "warnings": progress.cautions,
        "modes": modes,
    }
    return Comparison(summary | {"recommendation": recommend(modes, budget, asked.target_recall)})


class _Benchmark:
    """The first mode added is the reference for the others."""

    def __init__(self, run: Run, people: People, indexed: list[Indexed]) -> None:
        self.run, self.people, self.indexed = run, people, indexed
        self.shared_seconds = run.searcher.progress.clock()
        self._index_seconds = run.searcher.progress.seconds["build"]
        self._compiled = 0.0
        self._reference: tuple[Array, dict[Case, Array], list[Record]] | None = None

    def add(self, mode: Mode) -> Record:
        spec, people, progress = self.run.spec, self.people, self.run.searcher.progress
        before, started = progress.timings(), progress.clock()
        with watched_peak() as peak:
            stream = REPORTING if self._reference else REFERENCE
            answers = self.run.in_mode(mode, self.indexed, stream)
            reduced = score_all(spec, people, answers, None, self.run.searcher.workers, progress)
            metrics = Records(spec, people, answers, reduced).by_section()["metrics"]
        after = progress.timings()
        spent = {stage: seconds - before.get(stage, 0) for stage, seconds in after.items()}
        seconds = self.shared_seconds + progress.clock() - started - spent.get("import", 0)
        compiled, self._compiled = after["compile"] - self._compiled, after["compile"]
        self._measure(answers, metrics)
        return {
            "mode": mode.mode,
            "target_recall": mode.target_recall if mode.mode == "approx" else None,
            "rows_scored": answers.size,
            "seconds": seconds,
            "compile_seconds": compiled + spent.get("import", 0),
            "build_seconds": self._index_seconds + spent.get("graph", 0),
            "search_seconds": spent.get("search", 0),
            "peak_memory": peak(),
            "recall": min(record.get("recall", 1.0) for record in metrics),
            "missed_flags": sum(record["missed_flags"] for record in metrics),
            "false_flags": sum(record["false_flags"] for record in metrics),
            "metrics": metrics,
        }

    def _measure(self, answers: Answers, metrics: list[Record]) -> None:
        """Add each record's errors. Against a sample, both sides are taken on the same rows."""
        rows, scores = self._consistencies(answers)
        self._reference = self._reference or (rows, scores, metrics)
        exact_rows, exact_scores, exact_metrics = self._reference
        spec, scale = self.run.spec, self.people.rows / len(exact_rows)
        for case, record, exact in zip(cases(spec), metrics, exact_metrics, strict=True):
            ours = np.full(self.people.rows, np.nan)
            ours[rows] = scores[case]
            ours, theirs = ours[exact_rows], exact_scores[case]
            raised, due = flagged(ours, spec.delta), flagged(theirs, spec.delta)
            record["missed_flags"] = round(scale * np.count_nonzero(due & ~raised))
            record["false_flags"] = round(scale * np.count_nonzero(raised & ~due))
            for name in ("missed_flags", "false_flags"):
                record.get("intervals", {}).pop(name, None)
            is_paired = answers.mode == "approx" and scale > 1
            found = self._metrics_at(exact_rows, answers, case) if is_paired else record
            record["errors"] = {
                name: None if None in (found[name], exact[name]) else found[name] - exact[name]
                for name in names_for(Use.SCORER)
            }

    def _consistencies(self, answers: Answers) -> tuple[Array, dict[Case, Array]]:
        spec, rows = self.run.spec, []
        pieces: dict[Case, list[Array]] = {case: [] for case in cases(spec)}
        for span in tuning.spans(answers.size, tuning.CHUNK_ROWS):
            some, found = answers.at(span)
            rows.append(some)
            for case, scores in score_cases(spec, self.people, some, found).items():
                pieces[case].append(scores.consistency.copy())
        return np.concatenate(rows), {case: np.concatenate(piece) for case, piece in pieces.items()}

    def _metrics_at(self, rows: Array, answers: Answers, case: Case) -> Record:
        spec, people = self.run.spec, self.people
        scored = score_cases(
            spec, people, rows, [answer.of_rows(rows) for answer in answers.everyone]
        )
        totals = reduce_scores(spec, people, rows, scored).totals[case][0]
        return totals.pooled().finish(spec.penalty, 0, people.rows)
