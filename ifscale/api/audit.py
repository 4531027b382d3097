"""Runs an audit from start to finish."""

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from ifscale.api.result import Result, draw_report
from ifscale.errors import SpecError
from ifscale.gates.gatekeeper import Gatekeeper
from ifscale.insights.comparisons import SituationTest
from ifscale.insights.explain import explain_rows
from ifscale.pipeline.deliver import Delivery, delivery
from ifscale.pipeline.facilities import Facilities, running
from ifscale.pipeline.modes.choice import Run
from ifscale.pipeline.prepare import Prepared, prepare
from ifscale.pipeline.reread import keep_input
from ifscale.pipeline.score import score_all
from ifscale.pipeline.spotting import hot_spots
from ifscale.pipeline.summarise import summarise
from ifscale.results.cases import CASES, cases_frame
from ifscale.results.rows import REPORT, Content
from ifscale.runtime.progress import Progress
from ifscale.spark.choice import chosen_engine, source_for
from ifscale.spec.load import SpecSource, load_settings
from ifscale.spec.model import Resources, Spec
from ifscale.summary.file import Summary

if TYPE_CHECKING:
    from ifscale.spark.engine import SparkEngine


def audit(
    data: object = None, *, spec: SpecSource | None = None, spark: object = None, **settings: Any
) -> Result:
    """Audit whether each row got the same decision as the rows most like it.

    `data` is a path, a list of paths, a Polars, pandas or Spark frame, or an Arrow stream.
    `spec` is a TOML file or a mapping, and `spark` a SparkSession to run on. The other keywords
    are the spec's keys, and replace its values.

        result = ifscale.audit("loans.parquet", decision="approved", id="loan_id", k=[5, 10])
    """
    return run_audit(*split_arguments(data, spec, settings), Progress(), spark=spark)


def split_arguments(
    data: object, spec: SpecSource | None, settings: dict[str, Any]
) -> tuple[object, Spec, Resources]:
    """Paths are a setting; a frame is not, and stands in for the spec's input."""
    if data is not None and settings.get("input"):
        raise SpecError("The input is given twice, as the first argument and as input=. Drop one.")
    if isinstance(data, str | os.PathLike | list | tuple):
        data, settings = None, {**settings, "input": data}
    elif data is not None:
        settings = {**settings, "input": ()}
    return data, *load_settings(spec, settings)


def run_audit(
    frame: object,
    spec: Spec,
    resources: Resources,
    progress: Progress,
    *,
    in_memory: bool = True,
    spark: object = None,
) -> Result:
    """Without `out`, the result's files are held in memory, or not made at all."""
    gatekeeper = Gatekeeper(spec, resources, progress)
    spec = gatekeeper.spec
    with ExitStack() as stack:
        facilities = stack.enter_context(running(resources, progress))
        workers, work = facilities.workers, facilities.work
        engine = stack.enter_context(chosen_engine(frame, spark, spec, resources, work))
        source = stack.enter_context(closing(source_for(frame, spec, engine)))
        outputs = stack.enter_context(delivery(spec, resources, source.paths, in_memory=in_memory))
        with gatekeeper.fitting(source.columns):
            prepared = prepare(
                source,
                spec,
                workers,
                progress,
                hold_features=frame is not None,
                holds_rows=in_memory and not resources.out,
                keeps_work=work is not None,
            )
        groups = {grouping.name: grouping.labels for grouping in prepared.groupings}
        for warning in gatekeeper.check(prepared.spec, prepared.table, groups):
            prepared.warnings.append(warning)
            progress.warn(warning)

        summary, files = _compute(prepared, outputs, facilities, engine, progress)
        summary |= {
            "run_id": outputs.pending.run_id if outputs.pending else resources.run_id,
            "engine": "spark" if engine else "local",
            "resumed": bool(work and work.resumed),
            "work": work and {"folder": str(work.path.parent), "indexes": prepared.index_keys},
            "threads": workers.threads,
            "timings": progress.timings(),
        }
        gatekeeper.judge(summary)
        if outputs.keeps_files and spec.report:
            with progress.stage("report", "Drawing the report"):
                page = draw_report(summary, files.get(CASES), outputs.history(summary))
                files[REPORT] = outputs.keep(REPORT, page)
        outputs.finish(summary, files)
    gatekeeper.publish(summary)
    return Result(summary, files, None if frame is None else prepared)


def _compute(
    prepared: Prepared,
    outputs: Delivery,
    facilities: Facilities,
    engine: "SparkEngine | None",
    progress: Progress,
) -> tuple[Summary, dict[str, Content]]:
    spec, workers = prepared.spec, facilities.workers
    keep = outputs.keep if outputs.keeps_files else None
    keep_rows = outputs.keep if outputs.keeps_rows else None
    answers, forecast = Run(
        prepared, workers, progress, facilities.work, engine.search if engine else None
    ).answer()
    reduced, files = score_all(
        prepared,
        answers,
        keep_rows,
        workers,
        progress,
        engine.score if engine and answers.everyone else None,
    )
    summary: Summary = summarise(prepared, answers, reduced) | {"forecast": forecast}
    with progress.stage("hot_spots", "Looking for hot spots"):
        summary["hot_spots"] = hot_spots(prepared, answers, workers)
    gaps: dict[str, Content] = {}
    for reference in prepared.references:
        sample = answers.sample.rows if answers.sample else None
        test = SituationTest(prepared, reference, workers, progress, sample)
        summary["comparisons"] += test.run(None if spec.rows == "none" else keep, gaps)
    summary["warnings"], files = list(prepared.warnings), files | gaps
    if keep and spec.keep_input:
        with progress.stage("keep_input", "Saving the input"):
            files |= keep_input(prepared, keep, workers)
    if keep and spec.wants_cases:
        with progress.stage("report", "Explaining the worst cases"):
            cases = explain_rows(prepared, [row for *_, row in reduced.worst], workers)
            files[CASES] = keep(CASES, cases_frame(cases))
    return summary, files
