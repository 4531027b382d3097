"""Runs an audit from start to finish."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Unpack

from ifscale.api.against import check_exists, of_audited_rows, open_precedents
from ifscale.api.arguments import is_frame, split_input
from ifscale.api.population import Population
from ifscale.api.result import Result, draw_report
from ifscale.api.sharding import check_shardable, try_shards
from ifscale.errors import DataError, EmptyInputError, SpecError
from ifscale.gates.baseline import Summed
from ifscale.gates.gatekeeper import Gatekeeper
from ifscale.insights import hot_spots, leads
from ifscale.insights.comparisons.groups import compare_groups
from ifscale.insights.drivers import find_drivers
from ifscale.insights.explain import explain_rows
from ifscale.insights.kept_cases import keep_cases
from ifscale.insights.segments import band_rows
from ifscale.insights.within import with_default_within
from ifscale.pipeline.deliver import Delivery, delivery
from ifscale.pipeline.empty import empty_result
from ifscale.pipeline.facilities import running
from ifscale.pipeline.modes.choice import Run
from ifscale.pipeline.neighbour_lists import writing_neighbours
from ifscale.pipeline.precedents import Precedents
from ifscale.pipeline.prepare import Prepared, prepare
from ifscale.pipeline.reread import keep_input
from ifscale.pipeline.score import WORST_CASES, score_all, score_cases
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.summarise import summarise, unscored_warnings
from ifscale.results.cases import CASES, cases_frame
from ifscale.results.rows import REPORT, Content, part_name
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress
from ifscale.spark.choice import chosen_engine, source_for
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import SpecSource, load_settings
from ifscale.spec.model import Resources, Spec
from ifscale.spec.naming import in_keywords
from ifscale.spec.resolve import as_keys
from ifscale.spec.saved import saved_folder
from ifscale.summary.types import Comparison, Summary
from ifscale.table.table import Table


@in_keywords
def audit(
    data: object = None,
    *,
    spec: SpecSource | None = None,
    spark: object = None,
    **settings: Unpack[AuditSettings],
) -> Result:
    """Audit whether each row got the same decision as the rows most like it.

    `data` is a path, a list of paths, a Polars, pandas or Spark frame, or an Arrow stream.
    `spec` is a TOML file or a mapping, and `spark` a SparkSession to run on. The other keywords
    are the spec's keys, and replace its values.

        result = ifscale.audit("loans.parquet", decision="approved", id="loan_id", k=[5, 10])
    """
    frame, overrides = split_input(data, settings)
    against, brought = settings.get("against"), None
    if isinstance(against, Population):
        against = against._precedents
        brought = as_keys(against.spec)
    if not (brought or is_frame(against)):
        against = None
    else:
        overrides = {**overrides, "against": ()}
    checked = load_settings(spec, overrides, brought)
    return run_audit(frame, *checked, Progress(), spark=spark, against=against)


def run_audit(
    frame: object,
    spec: Spec,
    resources: Resources,
    progress: Progress,
    *,
    in_memory: bool = True,
    spark: object = None,
    against: object = None,
) -> Result:
    """Without `out`, the result's files are held in memory, or not made at all.

    `frame` stands in for the spec's input, and `against` for its population.
    """
    if spec.against == () and against is None:
        raise SpecError("against is empty. Name a table, or a folder that ifscale index saved.")
    is_saved = isinstance(against, Precedents) or bool(saved_folder(spec.against or ()))
    gatekeeper = Gatekeeper(spec, resources, progress, lends_ranges=not is_saved)
    try:
        result = _audit(frame, against, spark, gatekeeper, resources, progress, in_memory)
    except EmptyInputError as empty:
        if not spec.allow_empty:
            raise DataError(f"{empty} If that may happen, give --allow-empty.") from empty
        if against is None and not is_saved:
            check_exists(spec)
        progress.caution(f"{empty} Nobody was scored, and only gates on counts were judged.")
        with delivery(spec, resources, [], progress, in_memory=in_memory) as outputs:
            summary, rows = empty_result(spec, empty.schema)
            gatekeeper.judge_empty(summary)
            name = part_name(0)
            files = {name: outputs.keep(name, rows)} if outputs.keeps_rows else {}
            _deliver(summary, files, outputs, resources, progress)
        result = Result(summary, files)
    gatekeeper.publish(result.summary)
    return result


def _audit(
    frame: object,
    against: object,
    spark: object,
    gatekeeper: Gatekeeper,
    resources: Resources,
    progress: Progress,
    in_memory: bool,
) -> Result:
    spec, is_held = gatekeeper.spec, frame is not None or against is not None
    with ExitStack() as stack:
        facilities = stack.enter_context(running(resources, progress))
        workers, work = facilities.workers, facilities.work
        check_shardable(spec, resources)
        engine = stack.enter_context(chosen_engine(frame, spark, spec, resources, work))
        source = stack.enter_context(closing(source_for(frame, of_audited_rows(spec), engine)))
        inputs = [*source.paths, *(Path(one) for one in spec.against or () if "://" not in one)]
        outputs = stack.enter_context(
            delivery(spec, resources, inputs, progress, in_memory=in_memory)
        )
        context = (gatekeeper, resources, outputs, workers, progress)
        if engine and (sharded := try_shards(engine, source, against, *context)):
            summary, files = sharded
            gatekeeper.judge(summary)
            _deliver(summary, files, outputs, resources, progress)
            return Result(summary, files)
        with gatekeeper.fitting(source.columns):
            precedents = open_precedents(against, spec, workers, progress)
            holds_rows, keeps_work = in_memory and not resources.out, work is not None
            whole, provenance = prepare(
                source,
                spec,
                workers,
                progress,
                precedents,
                holds_rows=holds_rows,
                keeps_work=keeps_work,
                earlier=gatekeeper.screening,
            )
        whole, guesses = with_default_within(whole, workers, progress)
        provenance.guesses.extend(guesses)
        spec, people, table, spaces, _ = whole
        groups = {grouping.name: grouping.labels for grouping in people.groupings}
        compared = precedents.described["rows"] if precedents else table.rows
        for warning in gatekeeper.check(spec, table.rows, _counted_in(table), groups, compared):
            progress.caution(warning)

        people, models, concentrations = (
            leads.expect(whole, workers, progress) if spec.leads else (people, [], [])
        )
        drivers = find_drivers(whole, workers, progress) if spec.drivers else []
        searcher = Searcher(workers, progress, work, engine.search if engine else None)
        if precedents:
            indexed = precedents.indexed(table, spec.ties, workers, progress)
        else:
            indexed = searcher.indexed(table, spaces, people.summands, spec.ties)
        files = {}
        if spec.neighbours and outputs.keeps_files:
            indexed = writing_neighbours(
                indexed, spec, people, precedents, searcher, outputs.keep, files
            )
        with progress.stage("hot_spots", "Preparing to look for hot spots"):
            spotted = table.sample(hot_spots.SAMPLE_SIZE)
            bands = band_rows(spec, table, spotted, workers)
        is_needed = is_held or spec.reference or spec.wants_cases or spec.keep_input
        is_needed = is_needed or spec.mode.mode in ("sample", "auto")
        prepared = whole._replace(people=people) if is_needed else None
        del whole, table, spaces  # the index can have the memory of the features
        answers, forecast = Run(spec, people, searcher).answer(indexed)

        keep_rows = outputs.keep if outputs.keeps_rows else None
        scorer = engine.score if engine and answers.everyone else None
        reduced, parts = score_all(spec, people, answers, keep_rows, workers, progress, scorer)
        files |= parts
        summary = summarise(spec, people, provenance, answers, reduced)
        for warning in unscored_warnings(summary):
            progress.caution(warning)
        with progress.stage("hot_spots", "Looking for hot spots"):
            found = [one.of_rows(spotted) for one in answers.everyone]
            if prepared and answers.sample and not found:
                spotted, found = answers.sample
                bands = band_rows(spec, prepared.table, spotted, workers)
            scored = score_cases(spec, people, spotted, found)
            summary["hot_spots"] = hot_spots.hot_spots(
                spec, people.rows, scored, bands, workers, people.weights_at(spotted)
            )
        sample = answers.sample.rows if answers.sample else None
        if prepared and precedents and spec.keep_input and outputs.keeps_files:
            files |= keep_cases(prepared, answers, outputs.keep, searcher)
        del answers, indexed
        if prepared:
            least = leads.least_expected(spec, people, WORST_CASES) if spec.leads else []
            ranked = [row for _, row in least] + [row for *_, row in reduced.worst]
            worst = list(dict.fromkeys(ranked))[:WORST_CASES]
            summary["comparisons"], more = _follow_up(prepared, sample, worst, outputs, searcher)
            files |= more
        summary |= {
            "drivers": drivers,
            "models": models,
            "concentrations": concentrations,
            "forecast": forecast,
            "engine": "spark" if engine else "local",
            "resumed": bool(work and work.resumed),
            "work": {"folder": str(work.path.parent), "indexes": searcher.index_keys}
            if work
            else None,
            "threads": workers.threads,
        }
        gatekeeper.judge(summary)
        _deliver(summary, files, outputs, resources, progress)
    return Result(summary, files, prepared if is_held else None)


def _counted_in(table: Table) -> Summed:
    return lambda count: count(table)


def _deliver(
    summary: Summary,
    files: dict[str, Content],
    outputs: Delivery,
    resources: Resources,
    progress: Progress,
) -> None:
    summary["warnings"], summary["timings"] = progress.cautions, progress.timings()
    summary["run_id"] = outputs.pending.run_id if outputs.pending else resources.run_id
    if outputs.keeps_files and outputs.spec.report:
        with progress.stage("report", "Drawing the report"):
            page = draw_report(summary, files.get(CASES), outputs.history(summary))
            files[REPORT] = outputs.keep(REPORT, page)
    outputs.finish(summary, files)


def _follow_up(
    prepared: Prepared,
    sample: Longs | None,
    worst: list[int],
    outputs: Delivery,
    searcher: Searcher,
) -> tuple[list[Comparison], dict[str, Content]]:
    """The steps that need the features again: the comparisons, and the files that they add."""
    spec, workers, progress = prepared.spec, searcher.workers, searcher.progress
    keep = outputs.keep if outputs.keeps_files else None
    keep_gaps = None if spec.rows == "none" else keep
    comparisons, files = compare_groups(prepared, sample, keep_gaps, workers, progress)
    if keep and spec.keep_input:
        with progress.stage("keep_input", "Saving the input"):
            files |= keep_input(prepared.table, keep, workers)
    if keep and spec.wants_cases:
        with progress.stage("report", "Explaining the worst cases"):
            files[CASES] = keep(CASES, cases_frame(explain_rows(prepared, worst, workers)))
    return comparisons, files
