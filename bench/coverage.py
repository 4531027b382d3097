"""Count how often the 95% intervals of both modes hold the exact value, over many samples.

    python -m bench.coverage

One exact and one deliberately poor approximate search of a table are sampled again and again.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from bench import workloads
from ifscale.api.arguments import split_arguments
from ifscale.pipeline.facilities import running
from ifscale.pipeline.modes import approximate
from ifscale.pipeline.modes.answers import REPORTING, Answers, Sample, draw_rows
from ifscale.pipeline.modes.choice import Run
from ifscale.pipeline.modes.graph import Effort
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.pipeline.score import Reduced, score_all
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.summarise import Records
from ifscale.runtime.progress import Progress
from ifscale.sources.dispatch import open_source

SETTINGS = {
    "decision": ["decision", "rare"],
    "id": "id",
    "exclude": ["score"],
    "groups": ["group", "small"],
    "similarity": {"all": {}, "near": {"max_distance": 10}},
}


def table(rows: int) -> pl.DataFrame:
    """`wide`, with a rare decision and a small group."""
    frame = pl.DataFrame(next(workloads.blocks("wide", rows)))
    return frame.with_columns(rare=pl.col("score") > 0.995, small=pl.col("id") % 200 == 0)


def verdicts(found: dict[str, Any], exact: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    for section in ("metrics", "groups", "robustness"):
        for number, (record, truth) in enumerate(zip(found[section], exact[section], strict=True)):
            for name, (low, high) in record["intervals"].items():
                if truth.get(name) is not None:
                    yield f"{section}[{number}].{name}", low - 1e-9 <= truth[name] <= high + 1e-9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--sample-size", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=20_000)
    args = parser.parse_args()

    frame, spec, resources = split_arguments(table(args.rows), None, SETTINGS)
    approximate.LADDER[:] = [(1.0, Effort(degree=10, thoroughness=0.16, rounds=3))]
    with running(resources, progress := Progress()) as facilities:
        workers = facilities.workers
        session = prepare(WholeReader(open_source(frame, spec), workers, progress), spec)
        spec, people, searcher = session.spec, session.people, Searcher(workers, progress)
        run = Run(spec, people, searcher)
        indexed = list(searcher.indexed(session.table, session.spaces, people.summands, spec.ties))

        def reduce(answers: Answers) -> Reduced:
            return score_all(spec, people, answers, None, workers, progress)

        exact = run.in_mode(spec.mode, indexed)
        truth = Records(spec, people, exact, reduce(exact)).by_section()
        approx = run.in_mode(replace(spec.mode, mode="approx"), indexed)
        approx_totals = reduce(approx)
        covered: dict[str, Counter[str]] = {"sample": Counter(), "approx": Counter()}
        for seed in range(args.samples):
            rows = draw_rows(args.rows, args.sample_size, seed, REPORTING)
            sample = Sample(rows, [one.of_rows(rows) for one in exact.everyone])
            sampled = Answers("sample", sample=sample)
            for answers, totals in (
                (sampled, reduce(sampled)),
                (replace(approx, sample=sample), approx_totals),
            ):
                for name, holds in verdicts(
                    Records(spec, people, answers, totals).by_section(), truth
                ):
                    covered[answers.mode][name] += holds
    for mode, counts in covered.items():
        worst = min(counts, key=counts.__getitem__)
        print(
            f"{mode}: {len(counts)} intervals, {args.samples} samples. Mean coverage "
            f"{counts.total() / len(counts) / args.samples:.1%}, "
            f"lowest {counts[worst] / args.samples:.1%} ({worst})"
        )


if __name__ == "__main__":
    main()
