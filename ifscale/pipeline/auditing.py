"""Runs an audit from start to finish."""

import os
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import polars as pl

from ifscale.pipeline.preparing import prepare
from ifscale.pipeline.scoring import Keep, cases, lookup, score_all
from ifscale.pipeline.searching import Searcher, searchers
from ifscale.pipeline.summarising import summarise
from ifscale.results.folder import Staging, staged
from ifscale.results.result import Content, Result
from ifscale.results.rows import write_part
from ifscale.results.summary import SUMMARY
from ifscale.runtime import tuning
from ifscale.runtime.jit import cache_folder, on_first_compile
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.opening import open_source
from ifscale.spec.loading import SpecSource, load_settings
from ifscale.spec.model import Resources, Spec


def audit(data: object = None, *, spec: SpecSource | None = None, **settings: Any) -> Result:
    """Audit whether each row got the same decision as the rows most like it.

    `data` is a path, a list of paths, a Polars or pandas frame, or an Arrow stream. `spec` is a
    TOML file or a mapping. The keywords are the spec's keys, and replace its values.

        result = ifscale.audit("loans.parquet", decision="approved", id="loan_id", k=[5, 10])
    """
    frame, checked, resources = split_arguments(data, spec, settings)
    return run_audit(frame, checked, resources, Progress())


def split_arguments(
    data: object, spec: SpecSource | None, settings: dict[str, Any]
) -> tuple[object, Spec, Resources]:
    """Paths are a setting; a frame is not, and stands in for the spec's input."""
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
    rows_in_memory: bool = True,
) -> Result:
    started = time.perf_counter()
    source = open_source(frame, spec)
    with ExitStack() as stack:
        out = resources.out
        staging = stack.enter_context(staged(out, source.paths)) if out else None
        workers = stack.enter_context(Workers(resources.threads))
        stack.enter_context(on_first_compile(partial(_announce_compiling, progress)))

        prepared = prepare(source, spec, workers, progress)
        for warning in prepared.warnings:
            progress.warn(warning)
        search_all = partial(Searcher.search_all, workers=workers, progress=progress)
        neighbourhoods = list(map(search_all, searchers(prepared, workers, progress)))

        keep: Keep | None = None
        if spec.rows != "none" and (staging or rows_in_memory):
            keep = partial(_keep, staging)
        # A task holds the records of every case for its rows.
        size = max(1, tuning.CHUNK_ROWS // max(1, len(cases(spec)) // 4))
        spans = tuning.spans(prepared.table.rows, size)
        reduced, files = score_all(prepared, spans, lookup(neighbourhoods), keep, workers, progress)

        summary = summarise(prepared, reduced)
        summary["threads"] = workers.threads
        seconds = {**progress.seconds, "total": time.perf_counter() - started}
        summary["timings"] = {stage: round(value, 3) for stage, value in seconds.items()}
        if staging:
            summary["files"] = [SUMMARY, *files]
            staging.commit(summary)
    return Result(summary, files)


def _keep(staging: Staging | None, name: str, frame: pl.DataFrame) -> Content:
    if staging is None:
        return frame
    return staging.target / staging.write(name, partial(write_part, frame))


def _announce_compiling(progress: Progress) -> None:
    later = "Later runs reuse it" if cache_folder() else "Set NUMBA_CACHE_DIR to keep it"
    progress.note(f"Compiling the search for this machine, which takes a few seconds. {later}.")
