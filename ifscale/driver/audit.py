"""The stages of an audit, in order."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ifscale.driver.against import of_audited_rows, open_against
from ifscale.driver.cohorts import cohorts, rereadable
from ifscale.driver.opening import Opener, check_shardable
from ifscale.driver.repeat import Repetition, record_settings
from ifscale.errors import DataError, EmptyInputError
from ifscale.gates.gatekeeper import Gatekeeper
from ifscale.insights.drivers import find_drivers
from ifscale.insights.hot_spots import hot_spots
from ifscale.insights.leads import find_leads
from ifscale.pipeline.deliver import Delivery, delivery
from ifscale.pipeline.empty import empty_result
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.facilities import running
from ifscale.pipeline.score import WORST_CASES
from ifscale.pipeline.session import Session
from ifscale.pipeline.summarise import summarise, unscored_warnings
from ifscale.results.rows import KEPT_INPUT, Content, part_name
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress
from ifscale.spark.choice import chosen_engine, source_for
from ifscale.spec.model import Resources, Spec
from ifscale.spec.stored import Earlier
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.cohorts import joined
from ifscale.summary.findings import find
from ifscale.summary.types import Summary


class Given(NamedTuple):
    """What a caller hands over, and no spec can hold."""

    frame: object = None  # in place of the spec's input
    against: object = None  # a frame, or populations
    spark: object = None
    earlier: Earlier | None = None  # the result that is repeated


class Audited(NamedTuple):
    summary: Summary
    files: dict[str, Content]
    sessions: list[Session]  # for each cohort, if the input cannot be read again


def run_audit(
    given: Given, spec: Spec, resources: Resources, progress: Progress, *, in_memory: bool
) -> Audited:
    """Without `out`, the result's files are held in memory, or not made at all."""
    has_baseline = bool(resources.gates.baseline)
    repetition = Repetition(given.earlier, has_baseline=has_baseline) if given.earlier else None
    spec = repetition.adapted(spec) if repetition else spec
    gatekeeper = Gatekeeper(spec, resources, progress)
    try:
        audited = _audit(given, spec, resources, gatekeeper, repetition, progress, in_memory)
    except EmptyInputError as empty:
        with delivery(spec, resources, [], progress, in_memory=in_memory) as outputs:
            summary = _of_no_rows(spec, empty, outputs)
            summary["findings"] = []
            record_settings(summary, spec, repetition)
            gatekeeper.judge_empty(summary)
            outputs.finish(summary, [])
        audited = Audited(summary, outputs.files, [])
    gatekeeper.publish(audited.summary)
    return audited


def _audit(
    given: Given,
    spec: Spec,
    resources: Resources,
    gatekeeper: Gatekeeper,
    repetition: Repetition | None,
    progress: Progress,
    in_memory: bool,
) -> Audited:
    with ExitStack() as stack:
        facilities = stack.enter_context(running(resources, progress))
        check_shardable(spec, resources.shard_rows)
        choice = given.frame, given.spark, spec, resources, facilities.work
        engine = stack.enter_context(chosen_engine(*choice))
        against = open_against(given.against, spec, engine, stack)
        source = rereadable(source_for(given.frame, of_audited_rows(spec), engine), spec)
        stack.enter_context(closing(source))
        inputs = [*source.paths, *(Path(name) for name in spec.against or () if "://" not in name)]
        outputs = stack.enter_context(
            delivery(spec, resources, inputs, progress, in_memory=in_memory)
        )
        holds_rows = in_memory and not resources.out
        opener = Opener(facilities, progress, engine, resources.shard_rows, holds_rows)
        is_held = given.frame is not None or given.against is not None
        lent_before = repetition.lender if repetition else None
        must_part = bool(against or resources.gates.baseline or lent_before)
        specs, rows = cohorts(source, spec, must_part=must_part)
        parts, kept, cases, sessions = [], [], list[ExplainedCase](), []
        for own in specs:
            gates = gatekeeper.of_cohort(own)
            lender = lent_before.of_cohort(own) if lent_before else gates
            outputs.next_cohort()
            try:
                with gates.fitting(source.columns):
                    lent = own if against and against.is_saved else lender.lend(own)
                    executor = opener.open(source, lent, against, lender.screening)
            except EmptyInputError as empty:
                if not rows:
                    raise
                parts.append(_of_no_rows(own, empty, outputs))
            else:
                parts.append(_run_stages(executor, gates, outputs, cases, is_held=is_held))
                sessions += [executor.session] if is_held and executor.holds_rows else []
                del executor  # before the next cohort is read
            kept.append(outputs.names_in(KEPT_INPUT))
        summary = joined(parts, kept, rows) if parts[1:] else parts[0]
        summary = cast(Summary, summary | opener.described())
        summary["findings"] = find(summary)
        record_settings(summary, spec, repetition)
        gatekeeper.judge(summary)
        outputs.finish(summary, cases)
    return Audited(summary, outputs.files, sessions)


def _run_stages(
    executor: Executor,
    gates: Gatekeeper,
    outputs: Delivery,
    cases: list[ExplainedCase],
    *,
    is_held: bool,
) -> Summary:
    """Adds the worst of its rows to `cases`."""
    spec, found, timing = executor.spec, dict[str, Any](), executor.progress.timing
    _check_gates(executor, gates)
    if spec.keep_input and outputs.keeps_files:
        executor.keep_input(outputs)
    if spec.leads:
        with timing("model"):
            found |= find_leads(executor)
    if history := executor.session.reference.history:
        from ifscale.insights.comparisons.shifts import find_shifts

        found["shifts"] = find_shifts(executor, history)
    if spec.drivers:
        found["drivers"] = find_drivers(executor.session, executor.workers, executor.progress)
    keeps_features = is_held or spec.wants_cases or bool(spec.reference or spec.carry)
    with timing("score"):
        summary, worst, sample = _score(executor, outputs, keeps_features)
    if spec.wants_cases and outputs.keeps_files:
        cases += executor.explain(worst)
    if spec.reference or spec.carry:
        with timing("compare"):
            from ifscale.insights.comparisons.study import study  # it loads SciPy

            found |= study(executor, sample, outputs.keep if outputs.saves_rows else None)
    return cast(Summary, summary | found)


def _check_gates(executor: Executor, gates: Gatekeeper) -> None:
    def summed(count: Any) -> Longs:
        each = executor.each(
            "read", "Comparing with the baseline", lambda p: count(p.session.table)
        )
        return np.asarray(np.sum(each, axis=0), np.int64)

    session = executor.session
    groups = {grouping.name: grouping.labels for grouping in session.people.groupings}
    rows, compared = session.people.rows, session.reference.rows(session.table)
    for warning in gates.check(session.spec, rows, summed, groups, compared):
        executor.progress.caution(warning)


def _score(
    executor: Executor, outputs: Delivery, keeps_features: bool
) -> tuple[Summary, list[int], Longs | None]:
    """Also gives the worst rows, and those of a sample. The neighbours' counts end with it."""
    scored = executor.score(outputs, keeps_features=keeps_features)
    (answers, reduced, leads, least, spotted, forecast), session = scored, executor.session
    summary = summarise(session.spec, session.people, session.provenance, answers, reduced, leads)
    for warning in unscored_warnings(summary):
        executor.progress.caution(warning)
    with executor.progress.stage("hot_spots", "Looking for hot spots"):
        spots = hot_spots(session.spec, session.people.rows, spotted, executor.workers)
    ranked = dict.fromkeys([row for _, row in least] + [row for *_, row in reduced.worst])
    summary |= {"hot_spots": spots, "forecast": forecast}
    return summary, list(ranked)[:WORST_CASES], answers.sample.rows if answers.sample else None


def _of_no_rows(spec: Spec, empty: EmptyInputError, outputs: Delivery) -> Summary:
    if not spec.allow_empty:
        raise DataError(f"{empty} If that may happen, give --allow-empty.") from empty
    outputs.progress.caution(f"{empty} Nobody was scored, and only gates on counts were judged.")
    summary, records = empty_result(spec, empty.schema)
    if outputs.keeps_rows:
        outputs.keep(part_name(0), records)
    return summary
