"""Runs the mode that was asked for, or picks one that fits the time budget."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ifscale.neighbours.population import Gather
from ifscale.outcomes.people import People
from ifscale.phrases import duration
from ifscale.pipeline.budget import approx_memory
from ifscale.pipeline.modes import forecast
from ifscale.pipeline.modes.answers import REPORTING, Answers, Sample, draw_rows
from ifscale.pipeline.modes.approximate import approximate_all
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.results.comparison import WORTHWHILE
from ifscale.spec.model import Mode, Spec
from ifscale.summary.types import Forecast

SAMPLE_SIZE = 20_000
AUTO_BUDGET = 600.0
_LONG_SECONDS = 60
_FEWEST_SAMPLED = 500
# Scattered rows share less of their walk than neighbouring ones do.
_SCATTERED_COST = 2


@dataclass(frozen=True)
class Run:
    spec: Spec
    people: People
    searcher: Searcher

    @property
    def rows(self) -> int:
        return self.people.rows

    def answer(self, indexed: Iterable[Indexed]) -> tuple[Answers, Forecast]:
        """The neighbour counts, and the forecast for the summary."""
        mode = self.spec.mode
        if mode.mode == "exact":
            return self._exact_with_forecast(indexed)
        if mode.mode != "auto":
            return self.in_mode(mode, indexed), {}
        indexed = list(indexed)
        mode, decided = self._choose(mode, indexed)
        self.searcher.progress.note(f"Using {mode.mode} mode: {decided['reason']}.")
        return self.in_mode(mode, indexed), decided

    def in_mode(self, mode: Mode, indexed: Iterable[Indexed], stream: int = REPORTING) -> Answers:
        searcher, gather = self.searcher, Gather(self.spec.k)
        if mode.mode == "approx":
            return approximate_all(replace(self.spec, mode=mode), self.people, indexed, searcher)
        if mode.mode == "exact":
            return Answers("exact", [searcher.search_all(index, gather) for index in indexed])
        rows = draw_rows(self.rows, mode.sample_size or SAMPLE_SIZE, mode.seed, stream)
        found = [searcher.search_sample(index, rows, gather) for index in indexed]
        return Answers("sample", sample=Sample(rows, found))

    def search_seconds(self, indexed: Iterable[Indexed]) -> float:
        means = Gather(self.spec.k), self.searcher.workers, self.searcher.progress
        with self.searcher.progress.stage("forecast", "Timing a pilot search"):
            return sum(forecast.exact_search_seconds(index, *means) for index in indexed)

    def _other_seconds(self) -> float:
        """The time so far apart from searching, and the time to score."""
        spec = self.spec
        records = self.rows * len(spec.decisions) * len(spec.k)
        scoring = forecast.scoring_seconds(records * len(spec.similarities), self.searcher.workers)
        return (
            self.searcher.progress.clock()
            - self.searcher.progress.seconds.get("search", 0)
            + scoring
        )

    def _exact_with_forecast(self, indexed: Iterable[Indexed]) -> tuple[Answers, Forecast]:
        everyone, predicted = [], 0.0
        remaining = len(self.spec.similarities)
        for index in indexed:
            seconds = self.search_seconds([index])
            if seconds * remaining > _LONG_SECONDS and not self.searcher.engine:
                approx = forecast.approximate_seconds(
                    [index], self.spec.k[-1], self.searcher.workers
                )
                pays = WORTHWHILE * approx < seconds and self.can_approximate()
                self.searcher.progress.warn(
                    f"The exact search will take about {duration(seconds * remaining)}. For a "
                    "faster answer that states its error, use --mode sample (the metrics)"
                    f"{' or --mode approx (a score for every row)' * pays}."
                )
            predicted, remaining = predicted + seconds, remaining - 1
            everyone.append(self.searcher.search_all(index, Gather(self.spec.k)))
            del index  # frees its tree before the next is built
        return Answers("exact", everyone), {"exact_seconds": predicted + self._other_seconds()}

    def _choose(self, mode: Mode, indexed: list[Indexed]) -> tuple[Mode, Forecast]:
        budget, search = mode.time_budget or AUTO_BUDGET, self.search_seconds(indexed)
        other = self._other_seconds()
        exact, approx = (
            other + search,
            other + forecast.approximate_seconds(indexed, self.spec.k[-1], self.searcher.workers),
        )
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
        needed = approx_memory(self.spec, self.rows)
        is_alone = not self.searcher.engine and self.spec.against is None
        return is_alone and self.searcher.workers.storage.fits(needed)

    def affordable_rows(self, seconds: float, whole_search_seconds: float) -> int:
        share = seconds / (_SCATTERED_COST * max(whole_search_seconds, 1e-9))
        return max(_FEWEST_SAMPLED, int(share * self.rows))
