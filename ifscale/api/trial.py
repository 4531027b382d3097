"""Scores a result's people under another similarity, k or delta, beside its own."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ifscale.api.result import Result
from ifscale.driver.reread import reopen
from ifscale.metrics.scores import flagged
from ifscale.pipeline.cases import Case
from ifscale.pipeline.facilities import running
from ifscale.pipeline.modes.choice import SAMPLE_SIZE, Run
from ifscale.pipeline.score import score_all, score_cases
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.summarise import Records
from ifscale.results.rows import KEPT_INPUT
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Progress
from ifscale.spec.model import Origin, Reading, Resources
from ifscale.summary.cohorts import of_decision
from ifscale.summary.types import Metrics, Summary, field

Keys = dict[str, Any]

_OTHER_WORK = (
    *("reference", "carry", "better", "drivers", "lead_below"),
    *("neighbours", "report", "keep_input"),
)
_ESTIMATING = ("sample_size", "target_recall", "confirm_flags", "time_budget")


class Choice(NamedTuple):
    similarity: Mapping[str, Any]  # its table in a spec
    k: int
    delta: float


class Changed(NamedTuple):
    """The people who are flagged under just one of the two."""

    rows: Longs
    before: Doubles  # their consistency
    after: Doubles
    is_flagged: Array  # now


class Trial(NamedTuple):
    keys: Keys  # of a spec that gives these figures
    metrics: Metrics  # with `sric`, if the similarity is not the audit's
    changed: Changed
    sampled: int | None  # rows
    notes: list[str]


def is_fixed(summary: Summary) -> bool:
    """A saved population answers by its own similarities, whichever are asked for."""
    return bool((against := summary.get("against")) and against.get("fingerprint"))


def trial_keys(summary: Summary, own: Metrics, choice: Choice, *, is_exact: bool) -> Keys:
    """A spec with the audit's setting `own` and the chosen one, and no other work."""
    stored = of_decision(summary, own["decision_column"])["spec"]
    keys: Keys = {key: stored[key] for key in stored if key not in (*_OTHER_WORK, *_ESTIMATING)}
    similarities: Keys = {own["similarity"]: stored["similarity"][own["similarity"]]}
    if is_fixed(summary):
        similarities = dict(stored["similarity"])
    elif choice.similarity != similarities[own["similarity"]]:
        similarities["yours_too" if "yours" in similarities else "yours"] = choice.similarity
    keys |= {"similarity": similarities, "k": sorted({own["k"], choice.k}), "delta": choice.delta}
    keys["exclude"] = [
        name for name in keys["exclude"] if name not in choice.similarity["features"]
    ]
    keys |= {"person": keys.get("person") or "", "leads": False, "rows": "all"}
    return keys | (
        {"mode": "exact"} if is_exact else {"mode": "sample", "sample_size": SAMPLE_SIZE}
    )


def portable_keys(result: Result, moved: Sequence[str], keys: Keys) -> Keys:
    """They name the rows that the trial read, wherever their spec is put."""
    part = of_decision(result.summary, keys["decision"][0])
    names = field(part, "input") if "by_decision" in result.summary else result._files
    kept = [result._files[name] for name in names if name.startswith(f"{KEPT_INPUT}/")]
    if is_fixed(result.summary):  # an audit must ask for all that the population has
        whole = result.summary["spec"]
        keys = keys | {key: whole[key] for key in ("decision", "decisions", "similarity")}
    if moved:
        keys = keys | {"input": moved}
    elif kept and all(isinstance(file, Path) for file in kept) and not keys.get("against"):
        # They are already parsed and chosen, and a row that was left out is there as nulls.
        spent = {own.name for kind in (Reading, Origin) for own in fields(kind)} - {"missing"}
        keys = {key: keys[key] for key in keys if key not in spent}
        keys |= {"input": list(map(str, kept)), "exclude": [], "drop_undecided": True}
    return keys | {
        key: [name if "://" in name else str(Path(name).absolute()) for name in keys[key]]
        for key in ("input", "against")
        if keys.get(key)
    }


def run_trial(
    result: Result,
    moved: Sequence[str],
    own: Metrics,
    choice: Choice,
    progress: Progress,
    *,
    is_exact: bool,
    resident: float,
) -> Trial:
    """It reads and checks the input as an audit of its spec would, and so gets the same figures."""
    keys = trial_keys(result.summary, own, choice, is_exact=is_exact)
    names = list(keys["similarity"])
    tried = own["similarity"] if is_fixed(result.summary) else names[-1]
    with running(Resources(), progress, resident) as facilities:
        workers, stored = facilities.workers, (result.summary, result._files, moved)
        (session,) = reopen(*stored, workers, own["decision_column"], keys, progress)
        spec, people, searcher = session.spec, session.people, Searcher(workers, progress)
        indexed = session.reference.indexed(session, searcher)
        del session  # so that the indexes can have the features' memory
        answers = Run(spec, people, searcher).in_mode(spec.mode, indexed)
        reduced = score_all(spec, people, answers, None, workers, progress)
        records = Records(spec, people, answers, reduced).by_section()
        sides = (names.index(own["similarity"]), own["k"]), (names.index(tried), choice.k)
        cases = [Case(decision=0, similarity=slot, size=spec.k.index(k)) for slot, k in sides]

        def changed(span: range) -> Changed:
            rows, found = answers.at(span)
            scored = score_cases(spec, people, rows, found)
            before, after = (scored[case].consistency for case in cases)
            is_flagged = flagged(after, choice.delta)
            at = np.flatnonzero(flagged(before, own["delta"]) != is_flagged)
            return Changed(rows[at], before[at], after[at], is_flagged[at])

        parts = workers.map(changed, tuning.spans(answers.size, tuning.CHUNK_ROWS))
    (metrics,) = (
        record
        for record in records["metrics"]
        if (record["similarity"], record["k"]) == (tried, choice.k)
    )
    pairs = records["robustness"] if tried != own["similarity"] else []
    for pair in (record for record in pairs if record["k"] == choice.k):
        intervals = metrics.get("intervals", {}) | pair.get("intervals", {})
        metrics |= {"sric": pair["sric"], "intervals": intervals}
    return Trial(
        keys,
        cast(Metrics, metrics),
        Changed(*map(np.concatenate, zip(*parts, strict=True))),
        None if is_exact else answers.size,
        [*progress.guesses, *progress.cautions],
    )
