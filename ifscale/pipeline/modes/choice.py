"""Runs the mode that was asked for, or picks one that fits the time budget."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ifscale.phrases import duration
from ifscale.pipeline.budget import approx_memory
from ifscale.pipeline.modes import forecast
from ifscale.pipeline.modes.answers import REPORTING, Answers, Sample, draw_rows
from ifscale.pipeline.modes.approximate import approximate_all
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.search import SearchEngine, Searcher, searchers
from ifscale.runtime.progress import Progress
from ifscale.runtime.work_folder import WorkFolder
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Mode

SAMPLE_SIZE = 20_000
AUTO_BUDGET = 600.0
_LONG_SECONDS = 60
_FEWEST_SAMPLED = 500
# Scattered rows share less of their walk than neighbouring ones do.
_SCATTERED_COST = 2


@dataclass(frozen=True)
class Run:
    prepared: Prepared
    workers: Workers
    progress: Progress
    work: WorkFolder | None = None
    engine: SearchEngine | None = None

    def answer(self) -> tuple[Answers, dict[str, Any]]:
        """The neighbour counts, and the forecast for the summary."""
        mode = self.prepared.spec.mode
        indexed: Iterable[Searcher] = searchers(
            self.prepared, self.workers, self.progress, self.work
        )
        if mode.mode == "exact":
            return self._exact_with_forecast(indexed)
        if mode.mode != "auto":
            return self.in_mode(mode, indexed), {}
        indexed = list(indexed)
        mode, decided = self._choose(mode, indexed)
        self.progress.note(f"Using {mode.mode} mode: {decided['reason']}.")
        return self.in_mode(mode, indexed), decided

    def in_mode(self, mode: Mode, indexed: Iterable[Searcher], stream: int = REPORTING) -> Answers:
        if mode.mode == "approx":
            return approximate_all(self.prepared, mode, indexed, self.workers, self.progress)
        if mode.mode == "exact":
            return Answers(
                "exact",
                [one.search_all(self.workers, self.progress, self.engine) for one in indexed],
            )
        rows = draw_rows(
            self.prepared.table.rows, mode.sample_size or SAMPLE_SIZE, mode.seed, stream
        )
        found = [one.search_rows(rows, self.workers, self.progress, self.engine) for one in indexed]
        return Answers("sample", sample=Sample(rows, found))

    def search_seconds(self, indexed: Iterable[Searcher]) -> float:
        with self.progress.stage("forecast", "Timing a pilot search"):
            return sum(
                forecast.exact_search_seconds(one, self.workers, self.progress) for one in indexed
            )

    def _other_seconds(self) -> float:
        """The time so far apart from searching, and the time to score."""
        spec = self.prepared.spec
        records = self.prepared.table.rows * len(spec.decisions) * len(spec.k)
        scoring = forecast.scoring_seconds(records * len(spec.similarities), self.workers)
        return self.progress.clock() - self.progress.seconds.get("search", 0) + scoring

    def _exact_with_forecast(self, indexed: Iterable[Searcher]) -> tuple[Answers, dict[str, Any]]:
        everyone, predicted = [], 0.0
        remaining = len(self.prepared.spec.similarities)
        for searcher in indexed:
            seconds = self.search_seconds([searcher])
            if seconds * remaining > _LONG_SECONDS and not self.engine:
                self.progress.warn(
                    f"The exact search will take about {duration(seconds * remaining)}. For a "
                    "faster answer that states its error, use --mode sample (the metrics) or "
                    "--mode approx (a score for every row)."
                )
            predicted, remaining = predicted + seconds, remaining - 1
            everyone.append(searcher.search_all(self.workers, self.progress, self.engine))
            del searcher  # frees its tree before the next is built
        return Answers("exact", everyone), {"exact_seconds": predicted + self._other_seconds()}

    def _choose(self, mode: Mode, indexed: list[Searcher]) -> tuple[Mode, dict[str, Any]]:
        budget, search = mode.time_budget or AUTO_BUDGET, self.search_seconds(indexed)
        other = self._other_seconds()
        exact, approx = other + search, other + forecast.approximate_seconds(indexed, self.workers)
        reason = f"exact would take about {duration(exact)}"
        if exact <= budget:
            mode, reason = replace(mode, mode="exact"), f"{reason}, within"
        elif approx <= budget and self.can_approximate():
            mode = replace(mode, mode="approx")
            reason = f"{reason} and approx about {duration(approx)}, against"
        else:
            size = mode.sample_size or self.affordable_rows(budget - other, search)
            mode = replace(mode, mode="sample", sample_size=size)
            slow = (
                f"approx about {duration(approx)}, both"
                if approx > budget
                else "approx has no room,"
            )
            reason = f"{reason} and {slow} beyond"
        return mode, {
            "exact_seconds": exact,
            "approx_seconds": approx,
            "time_budget": budget,
            "reason": f"{reason} the budget of {duration(budget)}",
        }

    def can_approximate(self) -> bool:
        needed = approx_memory(self.prepared.spec, self.prepared.table.rows)
        return not self.engine and self.workers.storage.fits(needed)

    def affordable_rows(self, seconds: float, whole_search_seconds: float) -> int:
        share = seconds / (_SCATTERED_COST * max(whole_search_seconds, 1e-9))
        return max(_FEWEST_SAMPLED, int(share * self.prepared.table.rows))
